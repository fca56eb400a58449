"""Reading columns chunk by chunk, and counting the cells that a user should hear about."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InputError
from downslope.tables.reading.table import Cells, as_text, counted, holds
from downslope.tables.schema.columns import Column, Floats, Reading

_MOST_NAMED = 20
_OUTCOMES = {
    "number": ("Not a number", "treated as missing"),
    "date": ("Not a date", "treated as missing"),
    "time": ("Not a time", "treated as missing"),
    "category": ("A category that is new to the model", "treated as unknown"),
}


class Tally:
    """Mentions each column and kind of trouble once, however many chunks there were."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._examples: dict[tuple[str, str, str], str] = {}
        self._notes: dict[str, None] = {}

    def read(self, column: Column, cells: Cells, reach: float | None = None) -> Reading:
        """The column's values. A category that it does not list gets the code after the last.

        `reach` is the largest size that its values had in training.
        """
        values, unread = column.read(cells)
        if column.kind != "text":
            self.add(column, *_OUTCOMES[column.kind], cells, unread)
        if column.kind == "category":
            values[unread] = len(column.categories)
        elif column.kind == "number" and (column.unit == "%" or (not column.unit and holds(cells, "%"))):
            self._check_percent_signs(column, cells, np.abs(values), reach)
        return Reading(values, unread)

    def _check_percent_signs(self, column: Column, cells: Cells, sizes: Floats, reach: float | None) -> None:
        """25% is 0.25, as spreadsheets store it. Where it would fit the column only as 25, it is refused."""
        texts = as_text(cells)
        is_odd = np.array([("%" in text) != bool(column.unit) for text in texts], dtype=bool) & (sizes > 0)
        if not is_odd.any():
            return
        reach = reach or float(np.nanmax(sizes[~is_odd], initial=2 * abs(column.origin)))
        size = float(np.median(sizes[is_odd]))
        if reach and (size > 2 * reach if column.unit else reach > 1 and size < reach / 10):
            example = texts[int(np.argmax(is_odd))].strip()[:40]
            usual, other = ("with", f"{example}%") if column.unit else ("without", example.replace("%", "").strip())
            raise InputError(
                f'Column "{column.name}" has "{example}", and its numbers are otherwise written {usual} a percent '
                f'sign. Write "{other}" if that is meant: the two differ by a factor of 100.'
            )
        trouble = "A number without a percent sign" if column.unit else "A percentage among bare numbers"
        self.add(column, trouble, 'read so that "25%" is "0.25", not "25"', cells, is_odd)

    def note(self, text: str) -> None:
        self._notes[text] = None

    def add(self, column: Column, trouble: str, outcome: str, cells: Cells, where: NDArray[np.bool_]) -> None:
        if count := np.count_nonzero(where):
            key = column.name, trouble, outcome
            self._counts[key] += int(count)
            self._examples.setdefault(key, as_text(cells[where][:1])[0].strip()[:40])

    def notices(self) -> list[str]:
        """Columns with the same trouble and the same example share a line."""
        places: dict[tuple[str, str, str], list[str]] = {}
        for key, count in self._counts.items():
            name, trouble, outcome = key
            places.setdefault((trouble, self._examples[key], outcome), []).append(
                f'"{name}" ({counted(count, "cell")})'
            )
        notices = list(self._notes)
        for (trouble, example, outcome), columns in places.items():
            shown = f', such as "{example}",' if example else ""
            more = f" and {len(columns) - _MOST_NAMED:,} more columns" if len(columns) > _MOST_NAMED else ""
            notices.append(f"{trouble}{shown} in {', '.join(columns[:_MOST_NAMED])}{more}: {outcome}.")
        return notices


def centred_matrix(columns: Sequence[Column], values: Sequence[Floats]) -> NDArray[np.float32]:
    return np.stack([column.centred(part) for column, part in zip(columns, values, strict=True)], axis=1)
