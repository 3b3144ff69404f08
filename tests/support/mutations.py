"""Seeded ways to spoil a file: its bytes, its cells, or the structure that it holds."""

import json
from copy import deepcopy
from datetime import date

import numpy as np

JUNK = [*"\0\t\n\r \"'\\/,;|.-+e09{}[]()=#$€é²٣\ufeff", '""', "1e999", "nan", "9" * 5000]
NUMBERS = [0, 1, -1, 2, 7, 0.5, -0.5, 1.5, 1e-300, 5e-324, 1e29, 1e308, -1e308, 10**5, 10**9, 2**63, 10**400]
NUMBERS += [float("nan"), float("inf"), -float("inf")]
OTHERS = [True, False, "", " ", "x", "1", "1/0", ".", "a\nb", "\0", "y" * 3000, [], [[]], {}, [{}], ["a"], {"a": 1}]
CELLS = ["", " ", "-1", "0", "1e999", "1e300", "1e-320", "nan", "inf", "1,5", "1.234", "(2)", "$", "x", "total", "²"]
CELLS += ['"', '"a\nb"', "9" * 5000, "y" * 200_000, "2.5", "1.2E+11"]


def spoil_bytes(rng, data):
    """Cut short, or with a byte or a line flipped, replaced, dropped or repeated."""
    parts = data.splitlines(keepends=True) if rng.random() < 0.3 else [bytes([byte]) for byte in data[:20_000]]
    place = rng.randrange(len(parts))
    before, part = b"".join(parts[:place]), parts[place]
    after = data[len(before) + len(part) :]
    flipped = bytes([part[0] ^ (1 << rng.randrange(8))]) + part[1:]
    if rng.random() < 0.2:
        return data[: rng.randrange(len(data))]
    return before + rng.choice([b"", part * 2, part * 40, flipped, rng.choice(JUNK).encode()]) + after


def spoil_cells(rng, text):
    """With one cell, or a whole column below the header, changed, dropped or repeated."""
    rows = [line.split(",") for line in text.splitlines()]
    column, cell = rng.randrange(len(rows[0])), rng.choice(CELLS)
    cells = rng.choice([[cell], [cell], [cell], [], [cell, cell]])
    for row in rng.choice([rows, rows[1:]]) if rng.random() < 0.3 else [rng.choice(rows)]:
        row[column : column + 1] = cells
    return "\n".join(map(rng.choice(",,;\t").join, rows)).encode()


def spoil_structure(rng, document, *, extra=()):
    """A copy in which one entry is missing, repeated, renamed or of another value, type or shape."""
    spoilt = deepcopy(document)
    # Each key is as likely as the next, however many numbers it holds.
    holder, key = rng.choice(rng.choice(list(_places(spoilt, (), {}).values())))
    value, action = holder[key], rng.random()
    if action < 0.08:
        del holder[key]
    elif action < 0.16 and isinstance(holder, list):
        holder.insert(key, deepcopy(value))
    elif action < 0.16:
        holder[rng.choice([key + "s", "extra", "a\nb", ""])] = value
    elif action < 0.8 and isinstance(value, np.ndarray):
        holder[key] = _spoil_array(rng, value)
    elif action < 0.6 and isinstance(value, int | float):
        holder[key] = rng.choice(NUMBERS)
    else:
        deep = json.loads("[" * (depth := rng.choice([3, 40, 200])) + "1" + "]" * depth)
        holder[key] = deepcopy(rng.choice([*NUMBERS, *OTHERS, *extra, deep, [value], [value, value], [1, value]]))
    return spoilt


def _places(holder, route, found):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        step = (*route, key if isinstance(holder, dict) else 0)
        found.setdefault(step, []).append((holder, key))
        if isinstance(value, dict | list):
            _places(value, step, found)
    return found


def _spoil_array(rng, array):
    edited = array.astype(int if array.dtype.kind == "i" and rng.random() < 0.7 else float)
    if edited.size:
        numbers = NUMBERS[:5] + NUMBERS[13:15] if edited.dtype.kind == "i" else NUMBERS[:16] + NUMBERS[17:]
        edited.flat[rng.randrange(edited.size)] = rng.choice(numbers)
    array = np.atleast_1d(array)
    with np.errstate(all="ignore"):
        recast = array.astype(rng.choice(["f2", "f4", "i1", "i8", "u1", "?", "c8"]))
    shapes = [array.T, array.ravel(), array[None], array[1:], array[..., 1:], array[:0], np.concatenate([array] * 2)]
    return rng.choice([edited] * 6 + [recast] * 2 + shapes + [np.zeros_like(array), np.array(1.0)])


def as_toml(document):
    return "".join(f"{json.dumps(key)} = {_toml_value(value)}\n" for key, value in document.items()).encode()


def _toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml_value(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    return str(value) if isinstance(value, float | date) else json.dumps(value)
