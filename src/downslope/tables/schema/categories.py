"""A column's categories: which cells are blanks, and which spellings are one."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.tables.reading.numbers import SPREADSHEET_ERRORS
from downslope.tables.reading.table import Cells, as_text, tidy
from downslope.tables.schema.columns import Column, Floats, category_key, loose_key

MAX_CATEGORIES = 10_000
"""The most frequent categories of a column are kept. The others count as one."""

_MOST_SPELLINGS = 20 * MAX_CATEGORIES
_BLANK_MARKS = ("NA", "?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *SPREADSHEET_ERRORS)


def blank_marks(texts: Iterable[str]) -> tuple[str, ...]:
    """What programs write for a blank, in a column with these labels. Beside EU and APAC, NA is a label too."""
    others = set(texts) - {"", *_BLANK_MARKS}
    na_is_a_code = all(re.fullmatch("[A-Z]{2,5}", text) for text in others - {"TRUE", "FALSE"})
    return _BLANK_MARKS[1:] if na_is_a_code and any(len(text) == 2 for text in others) else _BLANK_MARKS


def filled_counts(counts: Iterable[tuple[str, int]], missing: Sequence[str]) -> Counter[str]:
    """How often each tidy cell occurs, without the blanks."""
    filled: Counter[str] = Counter()
    for text, count in counts:
        filled[tidy(text)] += count
    for text in ("", *blank_marks(filled), *missing):
        filled.pop(text, None)
    return +filled


def categorical(name: str, counts: Counter[str], missing: Sequence[str]) -> tuple[Column, list[str]]:
    """The column, and notices. A word in another letter case joins its commonest spelling.

    Short codes, as Aa and AA, do so only if rare, and so do all in a column whose case has a meaning.
    """
    kept: dict[str, str] = {}
    commonest: dict[str, str] = {}
    merged, frequent = [], counts.most_common(MAX_CATEGORIES)
    are_words = not _has_meaningful_case(frequent)
    for text, count in frequent:
        key = category_key(text)
        usual = commonest.setdefault(loose_key(key), text)
        is_retyped = usual != text and not key.isdigit() and ((are_words and len(key) > 2) or count * 5 < counts[usual])
        if is_retyped and key not in kept:
            merged.append(f'"{text}" as "{usual}"')
        else:
            kept.setdefault(key, text)
    more = f" and {len(merged) - 3:,} more alike" if len(merged) > 3 else ""
    notices = [f'In column "{name}", read {", ".join(merged[:3])}{more}.'] if merged else []
    if len(counts) > MAX_CATEGORIES:
        notices.append(f'Column "{name}" has over {MAX_CATEGORIES:,} categories, so the rarer ones count as one.')
    categories = tuple(kept[key] for key in sorted(kept))
    return Column(name, "category", categories=categories, missing=(*blank_marks(counts), *missing)), notices


def _has_meaningful_case(frequent: list[tuple[str, int]]) -> bool:
    """People retype a word in lower, upper or title case. Keys, and genotypes such as AaBb, have other spellings."""
    spellings: dict[str, list[tuple[str, int]]] = {}
    for text, count in frequent:
        spellings.setdefault(text.lower(), []).append((text, count))
    for word, found in spellings.items():
        common = {text for text, count in found if count * 5 >= found[0][1] and count > 1}
        if len(common) > 1 and len(common - {word, word.upper(), word.title(), word.capitalize()}) > (len(common) < 4):
            return True
    return False


class Settled(NamedTuple):
    column: Column
    variants: set[str]
    """The other ways in which its categories and blanks were spelled."""
    notices: list[str]


class Spellings:
    """Numbers the cells of a column as they turn up, so that its categories come from every row and not a sample."""

    def __init__(self, column: Column, missing: Sequence[str]) -> None:
        self.name, self.missing = column.name, missing
        # What the sample showed comes first, since only so many are told apart.
        self._numbers = {text: number for number, text in enumerate(dict.fromkeys(("", *column.categories)))}

    def read(self, cells: Cells) -> Floats:
        texts, numbers = as_text(cells), self._numbers
        for text in dict.fromkeys(texts) if len(numbers) < _MOST_SPELLINGS else ():
            numbers.setdefault(text, len(numbers))
        return np.fromiter(map(numbers.get, texts, repeat(len(numbers))), np.float64, len(texts))

    def settle(self, numbers: NDArray[np.float32]) -> Settled:
        """`numbers`, which are all that `read` gave, become the column's codes in place."""
        rows, texts = numbers.astype(np.intp), list(self._numbers)
        counts = zip(texts, np.bincount(rows, minlength=len(texts)).tolist(), strict=False)
        column, notices = categorical(self.name, filled_counts(counts, self.missing), self.missing)
        codes, unread = column.read(np.array(texts, dtype=object))
        other = len(column.categories)
        numbers[:] = np.append(np.where(unread, other, codes), other)[rows]
        return Settled(column, set(compress(texts, ~unread)).difference(column.categories, [""]), notices)
