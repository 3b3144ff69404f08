"""Step bids and offers for one good, and the program that maximises their gains from trade."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mechopt.formulations.arrays import Bools, Floats, Ints, amounts, frozen
from mechopt.formulations.errors import InputError, require_count
from mechopt.formulations.markets.double_auction import flags
from mechopt.formulations.problem import Problem
from mechopt.formulations.words import counted

if TYPE_CHECKING:
    from mechopt.formulations.models.blocks import Program

MAX_ORDERS = 50_000_000


@dataclass(frozen=True, init=False, eq=False, repr=False)
class OrderBook(Problem):
    """Order i buys, or else sells, up to `quantities[i]` at a unit price no worse than `prices[i]`.

    Orders with the same label in `traders` belong to one trader, which matters to VCG. An order with none stands alone.
    `owners` numbers the traders from 0, and `trader_names` has their labels.
    """

    kind: ClassVar[str] = "order-book"

    buying: Bools
    quantities: Floats
    prices: Floats
    all_or_nothing: Bools
    owners: Ints
    trader_names: tuple[str, ...] | None
    name: str

    def __init__(
        self,
        buying: ArrayLike,
        quantities: ArrayLike,
        prices: Any,
        *,
        all_or_nothing: ArrayLike = False,
        traders: Any = None,
        name: str = "order book",
    ) -> None:
        sides, whole = flags("buying", buying), flags("all_or_nothing", all_or_nothing)
        require_count("the number of orders", sides.size, MAX_ORDERS)
        owners, names = (np.arange(sides.size), None) if traders is None else _numbered(traders)
        columns: dict[str, Any] = {
            "buying": sides,
            "quantities": amounts("quantities", quantities),
            "prices": amounts("prices", prices, signed=True),
            "all_or_nothing": whole if whole.ndim else np.full(sides.size, whole),
            "owners": owners,
        }
        for field, column in columns.items():
            if column.shape != (sides.size,):
                called = "traders" if field == "owners" else field
                raise InputError(f"{called} must have one entry for each of the {sides.size:,} orders")
        vars(self).update({field: frozen(column) for field, column in columns.items()}, trader_names=names, name=name)

    @classmethod
    def of(
        cls, bids: Sequence[tuple[float, float]], offers: Sequence[tuple[float, float]], **settings: Any
    ) -> "OrderBook":
        """From (quantity, price) pairs. The bids come first among the orders."""
        try:
            quantities, prices = zip(*bids, *offers, strict=True)
        except (TypeError, ValueError):
            raise InputError("a book needs one or more orders, each a pair (quantity, price)") from None
        return cls(np.arange(len(prices)) < len(bids), quantities, prices, **settings)

    def __len__(self) -> int:
        return len(self.buying)

    @cached_property
    def signs(self) -> Floats:
        """1 for a bid and -1 for an offer."""
        return frozen(2.0 * self.buying - 1)

    def margins(self, price: float) -> Floats:
        """What each order gains on a unit traded at this price."""
        return self.signs * (self.prices - price)

    def welfare(self, filled: Floats) -> float:
        """Gains from trade of balanced fills. They are measured from a traded price, so that nothing large cancels."""
        return float((filled * self.margins(self.prices[filled.argmax()])).sum())

    def program(self, lot: float = 1.0, money: float = 1.0, origin: float = 0.0) -> "Program":
        """Maximise welfare in units of `money`, with purchases equal to sales, and prices measured from `origin`.

        `fill[i, side]` is what order i trades, in units of `lot`, and `accept[i, side]` is 1 if an all-or-nothing
        order does. The side is 1 for a bid and 0 for an offer.
        """
        from scipy.sparse import csr_array

        from mechopt.formulations.models.blocks import Columns, Program, Rows

        parts, wholes = np.flatnonzero(~self.all_or_nothing), np.flatnonzero(self.all_or_nothing)
        labels = np.column_stack([np.arange(len(self)), self.buying])
        columns = (
            Columns("fill", labels[parts], np.zeros(len(parts)), self.quantities[parts] / lot),
            Columns("accept", labels[wholes], np.zeros(len(wholes)), np.ones(len(wholes)), integer=True),
        )
        order, lots = np.append(parts, wholes), np.append(np.ones(len(parts)), self.quantities[wholes] / lot)
        bought = csr_array((self.signs[order] * lots)[None])
        balance = Rows("balance", np.zeros((1, 2), dtype=int), bought, np.zeros(1), np.zeros(1))
        objective = self.margins(origin)[order] * lots * (lot / money)
        return Program("welfare", objective, tuple(block for block in columns if len(block)), (balance,))

    def fills(self, point: Floats, lot: float = 1.0) -> Floats:
        """What each order trades at a solution of `program`."""
        filled, whole = np.empty(len(self)), self.all_or_nothing
        parts, wholes = np.split(point, [len(self) - whole.sum()])
        filled[~whole], filled[whole] = parts * lot, wholes.round() * self.quantities[whole]
        return filled.clip(0, self.quantities)

    def describe(self) -> str:
        bids, whole = int(self.buying.sum()), int(self.all_or_nothing.sum())
        offers = len(self) - bids
        text = f"{counted(bids, 'bid')} and {counted(offers, 'offer')}"
        return f"{text}, {whole:,} of them all-or-nothing" if whole else text

    def __repr__(self) -> str:
        return f"<OrderBook {self.name!r}: {self.describe()}>"


def _numbered(traders: Any) -> tuple[Ints, tuple[str, ...]]:
    codes: dict[object, int] = {}
    labels = np.atleast_1d(np.asarray(traders, dtype=object)).tolist()
    # A missing label (None, "" or NaN) gets a key that nothing else equals.
    keys = (object() if label in (None, "") or label != label else str(label) for label in labels)
    owners = np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=int)
    return owners, tuple(key if isinstance(key, str) else "" for key in codes)
