"""Problem files in TOML."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from mechopt.files.disk import PathLike, reading
from mechopt.files.examples import find_example
from mechopt.formulations.auction.bidder import Bidder
from mechopt.formulations.auction.problem import Auction, Demand
from mechopt.formulations.errors import InputError, located, require_choice, suggestion
from mechopt.formulations.priors.building import Prior, as_prior, levels, mixture
from mechopt.formulations.priors.continuous import uniform
from mechopt.formulations.priors.finite import Finite, samples

MAX_BYTES = 20_000_000


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _AuctionTable(_Table):
    kind: str
    items: int
    name: str | None = None
    demand: str = "additive"
    costs: Any = 0.0
    subsidies: bool = False
    bidders: list[dict[str, Any]] = []
    prior: dict[str, Any] | None = None


class _BidderTable(_Table):
    count: int = 1
    values: Any = None
    budget: Any = None


class _PriorTable(_Table):
    levels: int | None = None


class _ListedTable(_PriorTable):
    support: list[float] | None = None
    types: list[list[float]] | None = None
    profiles: list[list[list[float]]] | None = None
    probabilities: list[float] | None = None
    weights: list[float] | None = None


class _MixtureTable(_PriorTable):
    mixture: list[dict[str, Any]]
    weights: list[float] | None = None


class _NamedTable(_PriorTable):
    model_config = ConfigDict(extra="allow")
    distribution: str


class _SampleTable(_PriorTable):
    file: str
    column: str | None = None
    columns: list[Any] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"


T = TypeVar("T", bound=_Table)


def load_problem(source: PathLike) -> Auction:
    """Read a problem from a TOML file, or from the bundled example of that name."""
    path = Path(source)
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        path = find_example(path.name)
    with reading(path, MAX_BYTES):
        try:
            return _auction(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
        except UnicodeError:
            raise InputError("is not UTF-8 text; save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"is not valid TOML: {error}") from None


def _auction(document: dict[str, Any], path: Path) -> Auction:
    if "kind" in document:
        require_choice("kind", str(document["kind"]).lower(), ["auction"])
    table, reader = _parsed(_AuctionTable, document), _PriorReader(path.parent)
    bidders = []
    for position, entry in enumerate(table.bidders):
        with located(f"bidders[{position}]"):
            bidder = _parsed(_BidderTable, entry)
            values, budget = reader.field("values", bidder.values), reader.field("budget", bidder.budget)
            bidders.append(Bidder(values, budget=budget, count=bidder.count))
    if isinstance(table.costs, bool | str):
        raise InputError("costs must be a number or a list of numbers")
    demand: Demand = table.demand.lower()  # type: ignore[assignment]  # Auction checks it.
    return Auction(
        bidders,
        items=table.items,
        demand=demand,
        costs=table.costs,
        prior=reader.field("prior", table.prior),
        subsidies=table.subsidies,
        name=table.name or path.stem,
    )


def _parsed(schema: type[T], entry: dict[str, Any]) -> T:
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


class _PriorReader:
    """Builds priors from their tables, and an entry that is repeated only once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._built: dict[str, Prior] = {}

    def field(self, name: str, entry: Any) -> Any:
        if isinstance(entry, list) and name == "values":
            return [self.field(f"{name}[{position}]", part) for position, part in enumerate(entry)]
        if entry is None or (name == "budget" and type(entry) in (int, float)):
            return entry
        with located(name):
            if not isinstance(entry, dict):
                raise InputError(f"expected a prior such as {{ support = [1, 2] }}, not {entry!r:.60}")
            if (key := repr(entry)) not in self._built:
                prior = self._prior(entry)
                self._built[key] = prior if "levels" not in entry else levels(prior, entry["levels"])
            return self._built[key]

    def _prior(self, entry: dict[str, Any]) -> Prior:
        leading = ("support", "types", "profiles", "distribution", "mixture", "file")
        if len(present := [key for key in leading if key in entry]) != 1:
            known = {*leading, *_ListedTable.model_fields, *_SampleTable.model_fields, "low", "high"}
            if not present and (unknown := [key for key in entry if key not in known]):
                raise InputError(f"unknown key {unknown[0]!r}; {suggestion(unknown[0], leading)}")
            raise InputError(f"a prior needs exactly one of the keys {', '.join(leading)}")
        if "distribution" in entry:
            return _named(_parsed(_NamedTable, entry))
        if "file" in entry:
            return self._sampled(_parsed(_SampleTable, entry))
        if "mixture" in entry:
            mixed = _parsed(_MixtureTable, entry)
            return mixture([self.field(f"mixture[{k}]", part) for k, part in enumerate(mixed.mixture)], mixed.weights)
        listed = _parsed(_ListedTable, entry)
        return Finite(getattr(listed, present[0]), listed.probabilities, weights=listed.weights)

    def _sampled(self, table: _SampleTable) -> Finite:
        from mechopt.files.tables import read_table

        if (table.column is None) == (table.columns is None):
            raise InputError("name one `column` of the file, or `columns` with one for each item")
        layout = np.array(table.columns if table.column is None else table.column, dtype=object)
        names = layout.ravel().tolist()
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError("columns must be a list of names, or for a joint prior one such list for each bidder")
        sheet = read_table(self.folder / table.file, names, decimal=table.decimal, encoding=table.encoding)
        return samples(sheet.numbers(names).reshape(-1, *layout.shape))


def _named(table: _NamedTable) -> Prior:
    """A scipy.stats distribution by name. The uniform one also takes `low` and `high`."""
    name, given = table.distribution.lower(), table.model_extra or {}
    for key, number in given.items():
        if type(number) not in (int, float) or number != number:
            raise InputError(f"{key} must be a number, not {number!r:.60}")
    if name == "uniform" and not {"loc", "scale"} & set(given):
        _require_keys(given, ["low", "high"], [])
        return uniform(**given)

    from scipy import stats

    families = {n: f for n, f in vars(stats).items() if isinstance(f, stats.rv_continuous | stats.rv_discrete)}
    name = {"normal": "norm", "lognormal": "lognorm", "exponential": "expon"}.get(name, name)
    require_choice("distribution", name, families)
    shapes = re.findall(r"\w+", families[name].shapes or "")
    _require_keys(given, [*shapes, "loc", *["scale"] * isinstance(families[name], stats.rv_continuous)], shapes)
    return as_prior(families[name](**given))


def _require_keys(given: dict[str, Any], known: list[str], required: list[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"unknown key {key!r}; this distribution takes {', '.join(known)} and levels")
    for key in required:
        if key not in given:
            raise InputError(f"the key {key!r} is missing; this distribution takes {', '.join(known)}")
