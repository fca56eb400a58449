"""Reading columns chunk by chunk, and counting the cells that a user should hear about."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from downslope.tables.reading.table import Cells, as_text, counted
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

    def read(self, column: Column, cells: Cells) -> Reading:
        """The column's values. A category that it does not list gets the code after the last."""
        values, unread = column.read(cells)
        self.add(column, *_OUTCOMES[column.kind], cells, unread)
        if column.kind == "category":
            values[unread] = len(column.categories)
        return Reading(values, unread)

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
        notices = []
        for (trouble, example, outcome), columns in places.items():
            shown = f', such as "{example}",' if example else ""
            more = f" and {len(columns) - _MOST_NAMED:,} more columns" if len(columns) > _MOST_NAMED else ""
            notices.append(f"{trouble}{shown} in {', '.join(columns[:_MOST_NAMED])}{more}: {outcome}.")
        return notices


def centred_matrix(columns: Sequence[Column], values: Sequence[Floats]) -> NDArray[np.float32]:
    return np.stack([column.centred(part) for column, part in zip(columns, values, strict=True)], axis=1)
