"""Checks on the single numbers that describe a federation."""

from numbers import Real
from typing import Any

from mechopt.formulations.arrays import LARGEST_AMOUNT
from mechopt.formulations.errors import InputError


def require_within(
    name: str, number: object, high: float = LARGEST_AMOUNT, *, above_zero: bool = False, below_high: bool = False
) -> None:
    """A number from 0 to `high`. The flags leave out either end."""
    value: Any = number if isinstance(number, Real) and not isinstance(number, bool) else float("nan")
    if not ((value > 0 if above_zero else value >= 0) and (value < high if below_high else value <= high)):
        ends = f"{'above' if above_zero else 'at least'} 0 and {'below' if below_high else 'at most'} {high:g}"
        raise InputError(f"{name} must be a number that is {ends}, not {number!r:.60}")


def require_type(name: str, value: object, expected: type) -> None:
    if not isinstance(value, expected):
        raise InputError(f"{name} must be a {expected.__name__}, not {value!r:.60}")
