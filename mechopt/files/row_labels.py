"""What a row's text says about it: whether it has a word for a total or a mean, or lacks a label that others have."""

import re
from enum import IntEnum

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
    Label.STATISTIC: r"^(m[eé]dian[ae]?|min(imum)?|max(imum)?|std|std?[. ]*dev|standard deviation|count)(?=$|:| \()",
    Label.MEAN: "means?|averages?|avg|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde?|medel(värde)?|"
    "gennemsnit|gjennomsnitt|keskiarvo|średnia|průměr|átlag|ortalama|среднее|平均值?|평균|ø",
    Label.TOTAL: "(sub|grand)?tota(l[esit]?|les|ux|al|is)|tot|ttl|sum(s|m[ae])?|som(me|ma|a)?|suma|all|overall|"
    "\u03c3|∑|(gesamt|zwischen|end)(summe|betrag|ergebnis)|(ins)?gesamt|ergebnis|eindtotaal|i alt|"
    "yhteensä|razem|ogółem|celkem|összesen|toplam|jumlah|итого?|всего|сумма|σύνολο|[合总總総小][计計]|합계|총계|소계|المجموع|कुल",
    Label.SURE_TOTAL: r"grand[ _]total|(sub|sous)[- ]?totals?|totals? *(?=:$|\((eur|usd|gbp|chf|[$€£])\)$)",
}
_PATTERNS = {label: re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])") for label, words in _WORDS.items()}
_ANY_WORD = re.compile(rf"(?<![^\W_])(?:{'|'.join(_WORDS.values())})(?![^\W_])")
_LETTER = re.compile(r"[^\0-@]")
_LONGEST = 40  # A longer text is a description.


def cell_labels(texts: list[str]) -> Labels:
    """The sort of label that each text would be."""
    labels = np.zeros(len(texts), dtype=np.uint8)
    if "" in texts:
        labels[[not text for text in texts]] = Label.MISSING
    if _LETTER.search("".join(texts)):
        for position, text in enumerate(texts):
            if len(text) <= _LONGEST and _ANY_WORD.search(words := text.lower()):
                labels[position] = max(label for label, pattern in _PATTERNS.items() if pattern.search(words))
    return labels


def row_labels(by_column: Labels) -> Labels:
    """Each row's most telling label. One that most of a column has, such as a gap among remarks, tells nothing."""
    labels = np.zeros(by_column.shape[1], dtype=np.uint8)
    for column in filter(np.any, by_column):
        usual = 2 * np.bincount(column) > max(len(column), 4)
        labels = np.maximum(labels, column * ~usual[column])
    return labels
