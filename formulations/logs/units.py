"""Columns that cannot be in one unit, such as bids in cents beside estimates in euros."""

from collections.abc import Mapping

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError

_APART = 20
_FACTORS = (100, 1000, 1_000_000)  # Cents, thousands and millionths.
_TOKEN = 50


class Units:
    """`names` has what messages call the bids, prices, appraisals and reserves. Amounts are by auction, or NaN."""

    def __init__(self, names: Mapping[str, str], procurement: bool) -> None:
        self.names = names
        self._procurement = procurement

    def check_appraisals(self, usual: float) -> None:
        if not 1 / _APART <= usual <= _APART:
            remedy = ", or set per_unit if the appraisal is a quantity, such as a volume"
            raise self._mismatch("bids", "typically", usual, "appraisals", remedy)

    def check_prices(self, best: Floats, prices: Floats) -> None:
        """In some auctions rivals are close, and the price comes near the best bid."""
        if len(ratios := _ratios(prices, best)):
            nearest = float(np.quantile(ratios, 0.1 if self._procurement else 0.9))
            if not 1 / _APART <= nearest <= _APART:
                raise self._mismatch("prices", "typically", float(np.median(ratios)), "bids")

    def check_reserves(self, bids: Floats, reserves: Floats) -> bool:
        """Whether any bid comes near enough to its reserve to show that those are the reserves that were in force.

        Here there is a pair for each row.
        """
        power = -1 if self._procurement else 1
        if not len(margins := _ratios(bids, reserves) ** power):
            return True
        if np.quantile(margins, 0.75) < 1 / _APART:
            raise self._mismatch("bids", "typically", float(np.median(margins)) ** power, "reserves")
        nearest = float(np.quantile(margins, 0.002))
        if any(0.99 <= nearest / factor <= 1.2 for factor in _FACTORS):
            remedy = ", or leave out a reserve that was a mere token"
            raise self._mismatch("bids", "at their nearest", nearest**power, "reserves", remedy)
        return nearest < _TOKEN

    def check_fallback(self, best: Floats, fallback: float, appraised: bool) -> None:
        """A fallback far better than nearly every bid would have nothing awarded."""
        margins = _ratios(best, np.full(len(best), fallback)) ** (-1 if self._procurement else 1)
        if len(margins) and np.quantile(margins, 0.99) < 1 and np.median(margins) < 1 / 3:
            unit = f" times {self.names['appraisals']}" if appraised else ""
            raise InputError(
                f"the best of {self.names['bids']} are typically {np.median(best):.3g}{unit} and the fallback is "
                f"{fallback:g}{unit}, so nothing would be awarded; state them in one unit"
            )

    def _mismatch(self, role: str, how: str, ratio: float, other: str, remedy: str = "") -> InputError:
        return InputError(
            f"{self.names[role]} are {how} {ratio:.3g} times {self.names[other]}, so they seem to be in different "
            f"units; convert them to one unit{remedy}"
        )


def _ratios(amounts: Floats, others: Floats) -> Floats:
    both = (amounts > 0) & (others > 0)
    with np.errstate(over="ignore"):
        return np.clip(amounts[both] / others[both], 1e-150, 1e150)
