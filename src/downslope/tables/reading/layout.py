"""Finding the table on a page: its header, and the titles, units and totals around its rows."""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from downslope.errors import InputError
from downslope.tables.reading.numbers import MISSING_MARKS, parse_number
from downslope.tables.reading.table import Chunk, ReadOptions, Table, check_width, counted, fold, rows_per_chunk, tidy

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""

Page = Callable[[], Generator[Row, None, None]]

HEAD_ROWS = 300
_TOTAL = re.compile(r"(grand |overall )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def table_on(page: Page, name: str, wanted: Sequence[str], options: ReadOptions) -> Table:
    """The table whose header holds the most of the `wanted` names."""
    head = _head(page, name)
    if not options.header:
        width = len(head[0][1])
        body = _Body(page, name, head[0][0], None, width, {width}, options.labels)
        return Table(name, [f"column{i + 1}" for i in range(width)], body.chunks, options, notices=body.notices)

    index = header_index([cells for _, cells in head], wanted)
    line, header = head[index]
    below = [cells for _, cells in head[index + 1 :]]
    width = max(_used_width(cells[: len(header)]) for cells in [header, *below])
    lengths = {width, len(header)} | ({min(len(cells) for cells in below)} if below else set())
    body = _Body(page, name, line + 1, header, width, {length for length in lengths if length >= width}, options.labels)
    if index:
        body.notices.append(f"Skipped {counted(index, 'line')} above the header on line {line}.")
    if below and options.labels.isdisjoint(map(fold, below[0])) and _is_units_row(below[0], below[1:]):
        body.first_line = head[index + 1][0] + 1
        body.notices.append(f"Skipped line {body.first_line - 1}, which holds units and no data.")
    columns = [tidy(cell) or f"column{i + 1}" for i, cell in enumerate(header[:width])]
    return Table(name, columns, body.chunks, options, notices=body.notices, hint=_hint(header))


def header_index(rows: Sequence[list[str]], wanted: Sequence[str]) -> int:
    """The first well-filled row among those with the most wanted names. A title fills few cells."""
    names = {fold(name) for name in wanted}
    matches = [len(names.intersection(map(fold, cells))) for cells in rows]
    filled = [sum(1 for cell in cells if cell.strip()) for cells in rows]
    usual = Counter(filled).most_common(1)[0][0]
    best = [i for i, count in enumerate(matches) if count == max(matches)]
    return next((i for i in best if filled[i] > usual * 0.6), best[0])


def _head(page: Page, name: str) -> list[Row]:
    head = []
    with closing(page()) as rows:
        for row in islice((row for row in rows if not _is_blank(row[1])), HEAD_ROWS):
            check_width(_used_width(row[1]), name)
            head.append(row)
    if not head:
        raise InputError(f"{name} is empty.")
    return head


def _is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def _used_width(cells: list[str]) -> int:
    return next((i + 1 for i in reversed(range(len(cells))) if cells[i].strip()), 0)


def _is_number(cell: str) -> bool:
    return parse_number(tidy(cell)) is not None


def _is_units_row(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has words above numbers, and nothing that the rows below have."""
    words_above_numbers = False
    for position, cell in enumerate(row):
        if fold(cell) in MISSING_MARKS:
            continue
        column = [cells[position] for cells in below[:30] if position < len(cells) and cells[position].strip()]
        if _is_number(cell) or any(cell in cells[position : position + 1] for cells in below):
            return False
        words_above_numbers |= len(column) > 1 and sum(map(_is_number, column)) > len(column) * 0.8
    return words_above_numbers


def _hint(header: list[str]) -> str:
    """Why a header may not be what it seems."""
    words = header[0].split() if len(header) == 1 else header
    hints = []
    if len(header) == 1 and len(words) > 1:
        hints.append("Each line was read as one cell: if spaces separate the cells, give --separator space.")
    if sum(map(_is_number, words)) > len(words) / 2:
        hints.append("The first row holds numbers: if the file has no header, give --no-header.")
    return " ".join(hints)


@dataclass
class _Body:
    """The rows below a header."""

    page: Page
    name: str
    first_line: int
    header: list[str] | None
    width: int
    lengths: set[int]
    """The cells that a row may have: a separator at the end of each line adds an empty one."""
    labels: frozenset[str]
    notices: list[str] = field(default_factory=list)

    def chunks(self) -> Iterator[Chunk]:
        rows = self._rows()
        while batch := list(islice(rows, rows_per_chunk(self.width))):
            yield list(np.array(batch, dtype=object).T)

    def _rows(self) -> Iterator[list[str]]:
        """Rows such as "Total" and "Average" are held back: they are summaries if they end the table."""
        held: list[Row] = []
        words: set[str] = set()
        has_data = totals_are_data = False
        for line, cells in self._filled():
            first = next(filter(None, map(str.strip, cells)), "")
            if not totals_are_data and _TOTAL.fullmatch(first) and fold(first) not in self.labels:
                totals_are_data = not has_data or fold(first) in words
                words.add(fold(first))
                held.append((line, cells))
            elif not held:
                has_data = True
                yield self._fitted(line, cells)
                continue
            elif self.width > 2 and len(held) < HEAD_ROWS and _used_width(cells) == 1:
                held.append((line, cells))  # a footnote
            else:
                totals_are_data = True
                held.append((line, cells))
                words.clear()
            if totals_are_data or not words:
                yield from (self._fitted(*row) for row in held)
                held, has_data = [], True
        if len(held) == 1:
            self._notice(f"Skipped line {held[0][0]}, which holds totals.")
        elif held:
            self._notice(f"Skipped lines {held[0][0]} to {held[-1][0]}, which hold totals and the like.")

    def _filled(self) -> Iterator[Row]:
        """A blank row between others gets a notice, since the rows after it move up."""
        n_between = n_pending = 0
        has_begun = False
        for line, cells in self.page():
            if line < self.first_line:
                continue
            if _is_blank(cells) and not (self.width == 1 and cells == [""]):
                n_pending += has_begun or len(cells) > 1
            elif cells == self.header:
                self._notice("Skipped the lines that repeat the header.")
            else:
                n_between, n_pending, has_begun = n_between + n_pending, 0, True
                yield line, cells
        if n_between:
            self._notice(f"Skipped {counted(n_between, 'blank row')} inside the table.")

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        if len(cells) == self.width:
            return cells
        if len(cells) in self.lengths and _is_blank(cells[self.width :]):
            return cells[: self.width]
        raise InputError(
            f'Line {line} of {self.name}, which starts with "{cells[0][:30]}", has {counted(len(cells), "cell")} '
            f"where the table has {self.width}. Mend or remove it, or give --separator."
        )

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
