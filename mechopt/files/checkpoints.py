"""Training checkpoints on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mechopt.files.archive import read_archive, write_archive
from mechopt.files.disk import PathLike, require_writable


@dataclass(frozen=True)
class CheckpointFile:
    """A file that holds the latest state of one training run. Each save replaces it whole, or not at all."""

    path: PathLike

    def load(self) -> dict[str, Any] | None:
        require_writable(self.path)
        return read_archive(self.path, "checkpoint") if Path(self.path).exists() else None

    def save(self, state: dict[str, Any]) -> None:
        write_archive(self.path, "checkpoint", state)
