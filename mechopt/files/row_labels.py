"""What a row's text says about it: whether it has a word for a total or a mean, or lacks a label that others have."""

import re
from enum import IntEnum
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.uint8]


class Label(IntEnum):
    """The sorts of label. Later ones say more."""

    ORDINARY = 0
    MISSING = 1
    STATISTIC = 2
    MEAN = 3
    TOTAL = 4
    SURE_TOTAL = 5  # A form that nobody has as a name.


_WORDS = {
    Label.STATISTIC: r"^(m[eé]dian[ae]?|min(imum)?|max(imum)?|highest|lowest|std|std?[. ]*dev|standard deviation|count)"
    r"(\.? (bid|price|value|amount|offer)s?)?(?=\.?$|:| \()",
    Label.MEAN: "means?|averages?|avg|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde?|medel(värde)?|"
    "gennemsnit|gjennomsnitt|keskiarvo|średnia|průměr|átlag|ortalama|среднее|平均值?|평균|ø",
    Label.TOTAL: "(sub|grand)?tota(l[esit]?|les|ux|al|is)|tot|ttl|sum(s|m[ae])?|som(me|ma|a)?|suma|all|overall|"
    "\u03c3|∑|(gesamt|zwischen|end)(summe|betrag|ergebnis)|(ins)?gesamt|ergebnis|eindtotaal|i alt|"
    "yhteensä|razem|ogółem|celkem|összesen|toplam|jumlah|итого?|всего|сумма|σύνολο|[合总總総小][计計]|합계|총계|소계|المجموع|कुल",
    Label.SURE_TOTAL: r"grand[ _]total|(sub|sous)[- ]?totals?|^weighted (average|avg|mean)|"
    r"totals? *(?=:$|\((in )?[km]?(eur|usd|gbp|chf|[$€£]|wh?)\)$)",
}
_PATTERNS = {label: re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])") for label, words in _WORDS.items()}
_ANY_WORD = re.compile(rf"(?<![^\W_])(?:{'|'.join(_WORDS.values())})(?![^\W_])")
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)
_LONGEST = 40  # A longer text is a description.


def cell_labels(texts: list[str]) -> Labels:
    """The sort of label that each text would be."""
    # Numbers and codes have few shapes, so a million of them are cleared by a few searches.
    shapes = "\0".join(texts).translate(_DIGITS_ALIKE).lower().split("\0")
    worded = {shape: _label(shape) for shape in set(shapes) if len(shape) <= _LONGEST and _ANY_WORD.search(shape)}
    worded[""] = Label.MISSING
    return np.fromiter(map(worded.get, shapes, repeat(0)), np.uint8, len(texts))


def _label(text: str) -> Label:
    return max(label for label, pattern in _PATTERNS.items() if pattern.search(text))


def row_labels(by_column: Labels) -> Labels:
    """Each row's most telling label. One that most of a column has, such as a gap among remarks, tells nothing."""
    labels = np.zeros(by_column.shape[1], dtype=np.uint8)
    for column in filter(np.any, by_column):
        usual = 2 * np.bincount(column) > max(len(column), 4)
        labels = np.maximum(labels, column * ~usual[column])
    return labels
