"""Reading rows for a fitted model: by its types and formats, with a word about what it has never seen."""

from collections.abc import Iterator, Sequence

import numpy as np

from downslope.errors import InputError
from downslope.tables.fit.encoding import Matrix, Seen
from downslope.tables.reading.dates import date_order
from downslope.tables.reading.numbers import MISSING_MARKS
from downslope.tables.reading.table import Cells, Chunk, Decimal, Table, as_text, fold
from downslope.tables.schema.columns import Column, Floats, distinct_texts, file_decimal
from downslope.tables.schema.tally import Tally, centred_matrix

FAR = 3
"""A value is far out when it is this many times a column's whole range beyond that range."""


class NewRows:
    """Yields each chunk with the values of its features. `tally` then has the notices."""

    def __init__(self, table: Table, features: Sequence[Column], seen: Sequence[Seen]) -> None:
        self.table, self.features, self.seen, self.tally = table, features, seen, Tally()
        self.positions = table.positions([column.name for column in features])
        self._adapted: dict[str, Column] = {}
        self._shows_decimal: Decimal | None = None

    def __iter__(self) -> Iterator[tuple[Chunk, Matrix]]:
        for chunk in self.table.chunks():
            if not self._adapted:
                numbers = (
                    i for i, column in zip(self.positions, self.features, strict=True) if column.kind == "number"
                )
                shown = file_decimal(chunk[i][:200] for i in numbers)
                self._shows_decimal = shown or ("." if self.table.is_typed else None)
            values = []
            for column, seen, position in zip(self.features, self.seen, self.positions, strict=True):
                values.append(self.read(column, chunk[position], seen))
            yield chunk, centred_matrix(self.features, values)

    def read(self, column: Column, cells: Cells, seen: Seen | None = None) -> Floats:
        is_first = column.name not in self._adapted
        if is_first:
            self._adapted[column.name] = column.adapted(cells, self.table.options, self._shows_decimal)
        column = self._adapted[column.name]
        if not is_first and column.order and not self.table.options.dates:
            self._refuse_if_order_changes(column, cells)
        values, unread = self.tally.read(column, cells)
        if is_first and column.kind != "category" and np.count_nonzero(unread):
            self._refuse_if_unreadable(column, cells[unread], int(np.sum(~np.isnan(values))))
        if seen is not None and not seen.has_blanks:
            blank = np.isnan(values) & ~unread
            self.tally.add(column, "A blank", "training had none, so these predictions are less sure", cells, blank)
        if seen is not None and column.kind == "number":
            reach, centred = FAR * (seen.high - seen.low), column.centred(values)
            far = (centred < seen.low - reach) | (centred > seen.high + reach)
            self.tally.add(column, "A value far outside those in training", "treated as extreme", cells, far)
        return values

    def _refuse_if_order_changes(self, column: Column, cells: Cells) -> None:
        """The rows before these have been read already, perhaps with day and month exchanged."""
        shown = date_order(column.name, distinct_texts(cells), column.order)
        if shown != column.order:
            raise InputError(
                f'Column "{column.name}" of {self.table.name} was read as {column.order}, but later rows are {shown}. '
                f"Give --dates {shown}, or write its dates in one way."
            )

    def _refuse_if_unreadable(self, column: Column, unread: Cells, n_read: int) -> None:
        strange = [text for text in as_text(unread) if fold(text) not in MISSING_MARKS]
        if len(strange) > max(2, n_read):
            raise InputError(
                f'Column "{column.name}" of {self.table.name} has cells such as "{strange[0][:40]}", '
                f"but the model reads it as a {column.describe()}."
            )
