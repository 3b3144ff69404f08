"""What every kind of problem has in common."""

from abc import ABC, abstractmethod
from typing import ClassVar


class Problem(ABC):
    """Immutable, and checked when built. `kind` is the word in its file, and names the module of its verbs."""

    kind: ClassVar[str]
    name: str

    @abstractmethod
    def describe(self) -> str:
        """Its size and sort, in a line."""
