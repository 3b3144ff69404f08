"""Checking the tables of a problem file."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mechopt.formulations.errors import InputError, suggestion


class Schema(BaseModel):
    """The keys that one table may hold."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class ProblemSchema(Schema):
    kind: str
    name: str | None = None


T = TypeVar("T", bound=Schema)


def parsed(schema: type[T], entry: dict[str, Any]) -> T:
    try:
        return schema.model_validate(entry)
    except ValidationError as invalid:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key, *inner = error["loc"]
        if error["type"] == "extra_forbidden":
            raise InputError(f"unknown key {key!r}; {suggestion(key, schema.model_fields)}") from None
        if error["type"] == "missing":
            raise InputError(f"the key {key!r} is missing") from None
        place = f"{key}{''.join(f'[{index}]' for index in inner)}"
        raise InputError(f"{place} {error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}") from None
