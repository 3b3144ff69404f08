"""Checking the tables of a problem file."""

from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from mechopt.formulations.errors import InputError, suggestion


class Schema(BaseModel):
    """The keys that one table may hold."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class ProblemSchema(Schema):
    kind: str
    name: str | None = None


class TextSchema(Schema):
    """How a table that a problem names was saved."""

    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    summaries: Literal["skip", "data"] | None = None

    @property
    def table_settings(self) -> dict[str, Any]:
        """These keys, as `read_table` takes them."""
        return {key: getattr(self, key) for key in TextSchema.model_fields}


T = TypeVar("T", bound=Schema)
Location = tuple[int | str, ...]


def parsed(schema: type[T], entry: dict[str, Any]) -> T:
    try:
        return schema.model_validate(entry)
    except ValidationError as invalid:
        errors = invalid.errors()
    # A misspelt key is also a missing one, and the misspelling is the cause. Failing that, the deepest fault is.
    error = min(errors, key=lambda error: (error["type"] != "extra_forbidden", -len(_path(entry, error["loc"]))))
    path, key = _path(entry, error["loc"]), error["loc"][-1]
    if error["type"] == "extra_forbidden":
        raise InputError(f"{_place(path[:-1], ': ')}unknown key {key!r}; {suggestion(key, _keys(schema, path[:-1]))}")
    if error["type"] == "missing" and isinstance(key, str):
        raise InputError(f"{_place(path, ': ')}the key {key!r} is missing")
    # Where several forms are allowed, each has its own complaint.
    complaints = [other["msg"].removeprefix("Input ") for other in errors if _path(entry, other["loc"]) == path]
    first, *others = dict.fromkeys(complaints)
    wanted = " or ".join([first, *(complaint.removeprefix("should be ") for complaint in others)])
    raise InputError(f"{_place(path, ' ')}{wanted}, not {error['input']!r:.60}")


def _path(entry: Any, location: Location) -> Location:
    """The keys and positions in pydantic's location, without its names for the members of a union."""
    path: Location = ()
    for step in location:
        if step in (entry if isinstance(entry, dict) else range(len(entry)) if isinstance(entry, list) else ()):
            entry, path = entry[step], (*path, step)
    return path


def _place(path: Location, end: str) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
    return place and place + end


def _keys(schema: Any, path: Location) -> list[str]:
    """The keys allowed in the table that `path` leads to."""
    if not (isinstance(schema, type) and get_origin(schema) is None and issubclass(schema, BaseModel)):
        return [key for member in get_args(schema) for key in _keys(member, path)]
    for position, step in enumerate(path):
        if step in schema.model_fields:
            return _keys(schema.model_fields[str(step)].annotation, path[position + 1 :])
    return [field.alias or name for name, field in schema.model_fields.items()]
