"""The quick way to read new rows: columns whose cells are all like those in training need no check and no notice."""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter

import numpy as np

from downslope.tables.fit.encoding import Encoder, Matrix, Seen
from downslope.tables.reading.table import Cell, Cells, text_of
from downslope.tables.schema.columns import LARGEST, Column

FAR = 3
"""A value is far out when it is this many times a column's whole range beyond that range."""


def near_range(seen: Seen) -> tuple[float, float]:
    margin = FAR * (seen.high - seen.low)
    return seen.low - margin, seen.high + margin


class Familiar:
    """Stored numbers that are not far out, and categories as training spelled them."""

    def __init__(self, features: Sequence[Column], encoder: Encoder) -> None:
        exposure = encoder.offset and encoder.offset.position
        self._numbers = [
            position
            for position, column in enumerate(features)
            if column.kind == "number" and column.unit != "%" and not column.missing_numbers and position != exposure
        ]
        rows = [(features[i].origin, features[i].magnitude, *near_range(encoder.seen[i])) for i in self._numbers]
        self._origins, self._magnitudes, *limits = np.reshape(rows, (-1, 4)).T
        self._lows, self._highs = np.clip(limits, -LARGEST, LARGEST)
        self._have_blanks = np.array([encoder.seen[i].has_blanks for i in self._numbers], bool)
        self._codes = {i: _codes(one, encoder.seen[i]) for i, one in enumerate(features) if one.kind == "category"}
        self._others = sorted(set(range(len(features))).difference(self._numbers, self._codes))

    def read(self, columns: Sequence[Cells], out: Matrix) -> list[int]:
        """Fill `out` with centred values, and return the positions of the columns for which that failed."""
        if not len(out):
            return list(range(len(columns)))
        left = self._others + self._read_numbers(columns, out)
        for position, codes in self._codes.items():
            try:
                found = itemgetter(*columns[position].tolist())(codes)
                out[:, position] = np.frombuffer(b"".join(found) if len(out) > 1 else found, np.float32)
            except KeyError:
                left.append(position)
        return sorted(left)

    def _read_numbers(self, columns: Sequence[Cells], out: Matrix) -> list[int]:
        if not self._numbers:
            return []
        # Text stands in as numbers that are far out.
        rows = [np.full(len(out), np.inf) if columns[i].dtype == object else columns[i] for i in self._numbers]
        x = np.array(rows, np.float64)
        with np.errstate(over="ignore"):
            x -= self._origins[:, None]
            x /= self._magnitudes[:, None]
            x = x.astype(np.float32)
        out[:, self._numbers] = x.T
        is_odd = (np.fmin.reduce(x, axis=1) < self._lows) | (np.fmax.reduce(x, axis=1) > self._highs)
        is_odd |= np.isnan(x).any(axis=1) & ~self._have_blanks
        return [self._numbers[i] for i in is_odd.nonzero()[0]]


def _codes(column: Column, seen: Seen) -> dict[Cell, bytes]:
    """As the bytes of a float32, which are joined more quickly than NumPy collects numbers."""
    texts = [*column.categories, "", *column.missing]
    values, unread = column.read(np.array(texts, dtype=object))
    codes: dict[Cell, bytes] = {}
    for text, code, is_unread in zip(texts, column.centred(values), unread, strict=True):
        if not is_unread and (seen.has_blanks or code == code):
            codes[text] = code.tobytes()
            with suppress(ValueError):
                if (number := float(text)).is_integer() and abs(number) < 1e6 and text_of(number) == text:
                    codes[number] = codes[text]  # whichever type of number stores it
    if "-0" in texts:  # which equals 0 as a key
        codes.pop(0.0, None)
    return codes
