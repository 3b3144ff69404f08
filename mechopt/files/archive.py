"""Nested data with arrays, stored as safetensors with versioned JSON metadata. Opening a file runs no code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mechopt.files.disk import PathLike, reading, replacing
from mechopt.formulations.errors import InputError

FORMAT_VERSION = 1


def write_archive(path: PathLike, kind: str, content: Any) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        arrays[name := str(len(arrays))] = np.array(array, order="C")
        return {"$array": name}

    text = json.dumps(content, default=set_aside)
    metadata = {"mechopt": kind, "version": str(FORMAT_VERSION), "content": text, "sha256": _digest(text, arrays)}
    with replacing(path) as draft:
        draft.write_bytes(save(arrays, metadata))


def read_archive(source: PathLike, kind: str) -> Any:
    path = Path(source)
    with reading(path):
        path.open("rb").close()  # safetensors words a missing file badly.
        try:
            with safe_open(path, framework="numpy") as file:
                metadata = file.metadata() or {}
                if metadata.get("mechopt") != kind:
                    raise InputError(f"is not a {kind} saved by mechopt")
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, TypeError, AttributeError, ValueError):  # The last three are arrays that NumPy lacks.
            raise InputError(f"is not a {kind} saved by mechopt, or is damaged or cut short") from None
        if (version := metadata.get("version")) != str(FORMAT_VERSION):
            raise InputError(f"has format version {version!s:.20}, so it needs a newer mechopt or is damaged")
        if metadata.get("sha256") != _digest(text := metadata.get("content", ""), arrays):
            raise InputError("is damaged: its checksum does not match")
        try:
            return json.loads(text, object_hook=lambda part: arrays[part["$array"]] if "$array" in part else part)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError("is damaged: its description of the arrays cannot be read") from None


def _digest(text: str, arrays: dict[str, Any]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.ravel())
    return digest.hexdigest()
