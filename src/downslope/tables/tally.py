"""Reading columns chunk by chunk, and counting the cells that a user should hear about."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from downslope.tables.columns import Column, Floats
from downslope.tables.reading.table import Cells, as_text, counted

_OUTCOMES = {
    "number": ("not a number", "treated as missing"),
    "date": ("not a date", "treated as missing"),
    "time": ("not a time", "treated as missing"),
    "category": ("new to the model", "treated like a rare category"),
}


class Tally:
    """Gives one notice for each column and kind of trouble, however many chunks there were."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._examples: dict[tuple[str, str, str], str] = {}

    def read(self, column: Column, cells: Cells) -> Floats:
        """The column's values. A category that it does not list gets the code after the last."""
        values, unread = column.read(cells)
        self.add(column, *_OUTCOMES[column.kind], cells, unread)
        if column.kind == "category":
            values[unread] = len(column.categories)
        return values

    def add(self, column: Column, trouble: str, outcome: str, cells: Cells, where: NDArray[np.bool_]) -> None:
        if where.any():
            key = column.name, trouble, outcome
            self._counts[key] += int(where.sum())
            self._examples.setdefault(key, as_text(cells[where][:1])[0].strip()[:40])

    def notices(self) -> list[str]:
        notices = []
        for (name, trouble, outcome), count in self._counts.items():
            example = self._examples[name, trouble, outcome]
            shown = f' ("{example}")' if example else ""
            verb = "is" if count == 1 else "are"
            notices.append(f'Column "{name}": {counted(count, "cell")} {verb} {trouble}{shown}, {outcome}.')
        return notices


def centred_matrix(columns: Sequence[Column], values: Sequence[Floats]) -> NDArray[np.float32]:
    return np.stack([column.centred(part) for column, part in zip(columns, values, strict=True)], axis=1)
