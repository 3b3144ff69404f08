"""Words that users write and read."""

import re
from typing import Any


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,.15g} {noun if count == 1 else plural or noun + 's'}"


def as_choice(word: object) -> Any:
    """A choice as it is listed, whatever its case and spacing. Whatever takes it checks it."""
    return re.sub(r"[\s_]+", "-", str(word).strip().lower())
