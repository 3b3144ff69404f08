"""File access with clear errors, and writes that never damage what was there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mechopt.formulations.errors import InputError, TooLargeError, located, printable

PathLike = str | os.PathLike[str]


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
            if limit is not None and (size := path.stat().st_size) > limit:
                raise TooLargeError(f"the file has {size:,} bytes; the limit is {limit:,}")
            yield
        except (OSError, EOFError) as error:
            raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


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
