"""Sweep files, and the folder in which a sweep keeps what it has finished."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from mechopt.files.disk import PathLike, make_folder, reading, replacing
from mechopt.files.problems import MAX_BYTES, load_problem, locate_problem, parse_toml, problem_from, read_text
from mechopt.files.schema import Schema, parsed
from mechopt.formulations.errors import InputError, located, require_count, require_positive, suggestion

FORMAT_VERSION = 1
MAX_JOBS = 100_000


class _SweepTable(Schema):
    name: str | None = None
    problems: list[Any]
    solvers: list[str] = ["exact", "learned"]
    seeds: list[int] = [0]
    options: dict[str, Any] = {}
    ceiling: bool = True
    time_limit: float = 60.0
    memory_gb: float = 4.0


class _FamilyTable(Schema):
    base: Any
    name: str | None = None
    vary: dict[str, Any] = {}


@dataclass(frozen=True)
class Case:
    """One problem of a sweep. `document` is its file with the `settings` made, or None for a file of another format."""

    family: str
    settings: dict[str, Any]
    path: str
    document: dict[str, Any] | None

    @property
    def name(self) -> str:
        return ", ".join([self.family, *(f"{key}={value}" for key, value in self.settings.items())])

    def load(self) -> Any:
        return load_problem(self.path) if self.document is None else problem_from(self.document, Path(self.path))

    @cached_property
    def digest(self) -> str:
        """It changes with the problem, and with any file that the problem names, but not with their folder."""
        path = Path(self.path)
        files = [path] if self.document is None else [path.parent / name for name in _named_files(self.document)]
        return _digest([self.document, *map(_file_digest, files)])


@dataclass(frozen=True)
class Job:
    case: Case
    solver: str
    seed: int
    options: dict[str, Any]
    time_limit: float
    memory_gb: float

    @cached_property
    def key(self) -> str:
        return _digest([self.case.digest, self.solver, self.seed, self.options, self.time_limit, self.memory_gb])

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)  # A filter may hold a date, which it compares as text.

    @classmethod
    def from_json(cls, text: str) -> "Job":
        fields = json.loads(text)
        return cls(**fields | {"case": Case(**fields["case"])})


@dataclass(frozen=True)
class Plan:
    name: str
    cases: list[Case]
    solvers: list[str]
    seeds: list[int]
    options: dict[str, Any]
    ceiling: bool
    time_limit: float
    memory_gb: float

    def job(self, case: Case, solver: str, seed: int) -> Job:
        return Job(case, solver, seed, self.options, self.time_limit, self.memory_gb)


def load_plan(source: PathLike) -> Plan:
    path = Path(source).resolve()
    with reading(Path(source), MAX_BYTES):
        table = parsed(_SweepTable, parse_toml(read_text(path)))
        require_positive("time_limit", table.time_limit)
        require_positive("memory_gb", table.memory_gb)
        for seed in table.seeds:
            require_count("each seed", seed, least=0)
        solvers, seeds = list(dict.fromkeys(map(str.lower, table.solvers))), list(dict.fromkeys(table.seeds))
        cases: list[Case] = []
        for position, entry in enumerate(table.problems):
            with located(f"problems[{position}]"):
                family = parsed(_FamilyTable, entry if isinstance(entry, dict) else {"base": entry})
                cases += _cases(family, path, len(cases), len(solvers) * len(seeds))
        require_count("the number of jobs", len(cases) * len(solvers) * len(seeds))
        if len({case.name for case in cases}) < len(cases):
            raise InputError("two problems have the same name; give each entry a `name` of its own")
    limits = table.time_limit, table.memory_gb
    return Plan(table.name or path.stem, cases, solvers, seeds, table.options, table.ceiling, *limits)


def _cases(family: _FamilyTable, sweep: Path, earlier: int, jobs_each: int) -> list[Case]:
    document, path = family.base, sweep
    if isinstance(family.base, str):
        path = locate_problem(family.base, sweep.parent)
        with reading(path, MAX_BYTES):
            document = None if path.suffix.lower() == ".nfg" else parse_toml(read_text(path))
    elif not isinstance(document, dict):
        raise InputError("base must be a problem's file, the name of an example, or a table that states the problem")
    axes = dict(_axes(family.vary))
    if axes and document is None:
        raise InputError("only a TOML problem has keys to vary")
    require_count("the number of jobs", (earlier + prod(map(len, axes.values()))) * jobs_each, MAX_JOBS)
    cases = []
    for values in product(*axes.values()):
        settings, changed = dict(zip(axes, values, strict=True)), deepcopy(document)
        for key, value in settings.items():
            _assign(changed, key, value)
        cases.append(Case(family.name or path.stem, settings, str(path), changed))
    return cases


def _axes(vary: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """TOML reads an unquoted dotted key as nested tables, and both spellings mean the same here."""
    for key, values in vary.items():
        if isinstance(values, dict):
            yield from _axes(values, f"{prefix}{key}.")
        elif isinstance(values, list) and values:
            yield prefix + key, values
        else:
            raise InputError(f"vary: {prefix}{key} must be a list of the values to try")


def _assign(place: Any, key: str, value: Any) -> None:
    """Set a dotted key. In a list of tables, a number picks one, and a name applies to all."""
    head, _, rest = key.partition(".")
    if isinstance(place, list) and not head.isdecimal():
        for entry in place:
            _assign(entry, key, value)
        return
    if not isinstance(place, dict | list) or (isinstance(place, list) and int(head) >= len(place)):
        raise InputError(f"vary: the problem has no place for {key!r}")
    index: Any = int(head) if isinstance(place, list) else head
    if not rest:
        place[index] = value
    elif isinstance(place, dict) and head not in place:
        raise InputError(f"vary: the problem has no key {head!r}; {suggestion(head, place)}")
    else:
        _assign(place[index], rest, value)


def _named_files(entry: Any) -> list[str]:
    if isinstance(entry, list):
        return [name for part in entry for name in _named_files(part)]
    if not isinstance(entry, dict):
        return []
    return [entry[key] for key in ("file", "data") if isinstance(entry.get(key), str)] + _named_files([*entry.values()])


def _file_digest(path: Path) -> Any:
    if path.is_dir():
        return sorted((file.name, file.stat().st_size) for file in path.iterdir())
    if not path.is_file():
        return None
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:24]


class Journal:
    """A JSON file for each finished job, named by its key, and written whole or not at all."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = make_folder(Path(folder) / "jobs")

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Two sweeps in one folder would do every job twice."""
        from filelock import FileLock, Timeout

        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.folder.parent}: another sweep is running in this folder") from None
        with lock:
            yield

    def read(self, job: Job) -> dict[str, Any] | None:
        if not (path := self.folder / f"{job.key}.json").exists():
            return None
        with reading(path):
            try:
                stored = json.loads(path.read_bytes())
                version, figures = stored["version"], dict(stored["figures"])
            except (ValueError, KeyError, TypeError):
                raise InputError("is damaged; delete it, and its job will run again") from None
            if version != FORMAT_VERSION:
                raise InputError(f"has format version {version}, which needs a newer mechopt")
        return figures

    def write(self, job: Job, figures: dict[str, Any]) -> None:
        stored = {"version": FORMAT_VERSION, "problem": job.case.name, "solver": job.solver, "seed": job.seed}
        with replacing(self.folder / f"{job.key}.json") as draft:
            draft.write_text(json.dumps(stored | {"figures": figures}), encoding="utf-8")
