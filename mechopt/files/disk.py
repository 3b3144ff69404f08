"""File access with clear errors, and writes that never damage what was there."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from mechopt.formulations.errors import InputError, TooLargeError, located, printable

PathLike = str | os.PathLike[str]

_watchers: ContextVar[tuple[Callable[[Path], None], ...]] = ContextVar("watchers", default=())


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Messages quote files, which may hold any characters at any length."""
    try:
        yield
    except InputError as error:
        text = str(error)
        text = text if len(text) <= 800 else f"{text[:450]} ... {text[-300:]}"
        raise type(error)(printable(text)) from error.__cause__


@contextmanager
def reading(path: Path, limit: int | None = None) -> Iterator[None]:
    """Name the file in every error. `limit` is in bytes."""
    with one_line_errors(), located(path):
        try:
            for watcher in _watchers.get():
                watcher(path)
            if limit is not None and (size := path.stat().st_size) > limit:
                raise TooLargeError(f"the file has {size:,} bytes; the limit is {limit:,}")
            yield
        except (OSError, EOFError) as error:
            raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def watching_reads(watcher: Callable[[Path], None]) -> Iterator[None]:
    """Inside this block, `watcher` is given each file just before it is read."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def reserved_for_output(*paths: Path | None) -> AbstractContextManager[None]:
    """Inside this block, reading any of `paths` is refused, since the results would overwrite it."""
    require_distinct(*paths)

    def refuse(source: Path) -> None:
        if source.is_file() and any(_same_file(source, output) for output in filter(None, paths)):
            raise InputError("is an input, and the output would overwrite it; write to another file")

    return watching_reads(refuse)


def require_distinct(*outputs: Path | None) -> None:
    for first, second in combinations(filter(None, outputs), 2):
        if _same_file(first, second):
            raise InputError(f"{second}: is named for two outputs, and one would overwrite the other")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()


def require_writable(path: PathLike) -> None:
    """Fail now, rather than after a long solve."""
    target = Path(path).resolve()
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        cause = "it is a folder" if target.is_dir() else "its folder is missing or read-only"
        raise InputError(f"{path}: cannot be written: {cause}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write to. It takes the place of `path` only once it is complete."""
    require_writable(path)
    target = Path(path).resolve()
    try:
        if target.exists() and not target.is_file():  # A device or a pipe cannot be replaced.
            yield target
            return
        with TemporaryDirectory(dir=target.parent, prefix=".mechopt-") as folder:
            draft = Path(folder) / target.name
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def make_folder(path: PathLike) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be used as a folder: {error.strerror}") from None
    return Path(path)
