"""Saved mechanisms, and mechanisms in a user's own Python file."""

import sys
from dataclasses import fields
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from mechopt.files.archive import read_archive, write_archive
from mechopt.files.disk import PathLike, reading
from mechopt.formulations.errors import InputError, suggestion
from mechopt.formulations.mechanisms.affine import AffineMaximiser, SideBySide
from mechopt.formulations.mechanisms.assignment import AssignmentAuction
from mechopt.formulations.mechanisms.base import Mechanism
from mechopt.formulations.mechanisms.menus import LotteryMenus
from mechopt.formulations.mechanisms.neural import NeuralAuction
from mechopt.formulations.mechanisms.posted import PostedPrices
from mechopt.formulations.mechanisms.scoring import ScoreAuction
from mechopt.formulations.mechanisms.table import TableMechanism
from mechopt.formulations.mechanisms.tariffs import TariffMenus
from mechopt.formulations.offloading.maximiser import AssignmentMaximiser
from mechopt.formulations.offloading.menus import SequentialMenus
from mechopt.formulations.offloading.network import OffloadingNetwork
from mechopt.formulations.offloading.table import OffloadingTable

# These names, and each class's fields, are the file format.
KINDS: dict[str, type[Mechanism]] = {
    "affine-maximiser": AffineMaximiser,
    "assignment": AssignmentAuction,
    "lottery-menus": LotteryMenus,
    "neural": NeuralAuction,
    "offloading-maximiser": AssignmentMaximiser,
    "offloading-menus": SequentialMenus,
    "offloading-network": OffloadingNetwork,
    "offloading-table": OffloadingTable,
    "posted-prices": PostedPrices,
    "scores": ScoreAuction,
    "side-by-side": SideBySide,
    "table": TableMechanism,
    "tariffs": TariffMenus,
}


def save_mechanism(mechanism: Mechanism, path: PathLike) -> None:
    """Write a mechanism that a solver or a model returned. A failed write leaves any earlier file as it was."""
    if type(mechanism) not in KINDS.values():
        raise InputError(f"only mechopt's own mechanisms can be saved, not {type(mechanism).__name__}")
    write_archive(path, "mechanism", _encoded(mechanism))


def load_mechanism(path: PathLike) -> Mechanism:
    """Read what `save_mechanism` or `solve --out` wrote."""
    content = read_archive(path, "mechanism")
    try:
        mechanism: Mechanism = _decoded(content)
    except (KeyError, TypeError):
        raise InputError(f"{path}: holds a kind of mechanism that needs a newer mechopt") from None
    return mechanism


def _encoded(value: Any) -> Any:
    if isinstance(value, Mechanism):
        kind = next(name for name, cls in KINDS.items() if cls is type(value))
        return {"kind": kind, "fields": {field.name: _encoded(getattr(value, field.name)) for field in fields(value)}}
    return list(map(_encoded, value)) if isinstance(value, tuple) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return KINDS[value["kind"]](**{name: _decoded(field) for name, field in value["fields"].items()})
    return tuple(map(_decoded, value)) if isinstance(value, list) else value


def find_mechanism(reference: str) -> Any:
    """A saved mechanism, or the object that `file.py:name` names. The second runs the user's file."""
    file, colon, name = reference.rpartition(":")
    if reference.endswith(".py"):
        raise InputError(f"{reference}: name the mechanism too, as {reference}:NAME")
    if not colon or not file.endswith(".py"):
        if Path(reference).suffix in (".pt", ".pth", ".pt2", ".pkl"):
            raise InputError(f"{reference}: such files can run code; load it in a Python file and pass file.py:name")
        return load_mechanism(reference)
    path = Path(file)
    with reading(path):
        path.stat()
        spec = spec_from_file_location(f"mechopt_user_{path.stem}", path)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[spec.name] = module_from_spec(spec)
        sys.path.append(str(path.resolve().parent))  # For its own imports, and last so that it shadows nothing.
        try:
            spec.loader.exec_module(module)
        except (Exception, SystemExit) as error:
            raise InputError(f"running it raised {type(error).__name__}: {error}") from error
        if not hasattr(module, name):
            choices = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
            raise InputError(f"defines no {name!r}; {suggestion(name, choices)}")
    return getattr(module, name)
