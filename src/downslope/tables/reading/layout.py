"""Finding the table on a page: its header, and the titles, units and totals around its rows."""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, takewhile

import numpy as np

from downslope.errors import InputError
from downslope.options import advice, option
from downslope.tables.reading.dates import parse_date
from downslope.tables.reading.numbers import MISSING_MARKS, parse_number
from downslope.tables.reading.plain import Run
from downslope.tables.reading.table import (
    Cell,
    Chunk,
    EmptyFileError,
    ReadOptions,
    Table,
    check_width,
    counted,
    fold,
    rows_per_chunk,
    text_of,
    tidy,
)

Row = tuple[int, Sequence[Cell]]
"""A line number and the cells on that line."""

Page = Callable[[], Generator[Row, None, None]]

HEAD_ROWS = 300
_TOTAL = re.compile(r"(?i)(grand |overall )?(totals?|sum|summe|gesamt|average|mean)( \(.*\))?:?")
_STATISTIC = re.compile(r"(?i)(median|min(imum)?|max(imum)?|count|n|s[de]|sem|std?\.? ?(dev)?|standard deviation)[.:]?")
_SUBTOTAL = re.compile(r"(?i)sub-?total:?|(.+) total")
_SURVEY_MONKEY = {"Response", "Open-Ended Response"}
_QUALTRICS = '{"ImportId"'


def table_on(
    page: Page, name: str, wanted: Sequence[str], options: ReadOptions, notices: list[str], is_like_r: bool = False
) -> Table:
    """The table whose header holds the most of the `wanted` names. A page that `is_like_r` may have row names."""
    lines, head = _head(page, name)
    if not options.header:
        body = _Body(page, name, lines[0], [], len(head[0]), {len(head[0])}, options.labels, notices)
        return Table(name, [f"column{i + 1}" for i in range(body.width)], body.chunks, options, notices=body.notices)

    top = header_index(head, wanted)
    end = top + 1 + _n_subheaders(head[top], head[top + 1 :], options.labels)
    header, below = head[top], head[end:]
    if header[0] == "#" and {len(cells) for cells in below} == {len(header) - 1}:  # as NumPy's savetxt writes it
        header = header[1:]
    if has_row_names := is_like_r and _has_row_names(header, below):
        header = ["", *header]
    width = max(_used_width(cells[: len(header)]) for cells in [header, *below])
    lengths = {width, len(header), min(map(len, below), default=width)}
    body = _Body(page, name, lines[end - 1] + 1, head[top:end], width, lengths, options.labels, notices)
    if has_row_names:
        body.notices.append("Each row has one cell more than the header, so the first is taken for the row's name.")
    if top:
        body.notices.append(f"Skipped {counted(top, 'line')} above the header on line {lines[top]}.")
    for line in lines[top + 1 : end]:
        body.notices.append(f"Skipped line {line}, which holds units or more of the header, and no data.")
    columns = [tidy(cell) or f"column{i + 1}" for i, cell in enumerate(header[:width])]
    unnamed = frozenset(columns[: len(list(takewhile(lambda cell: not tidy(cell), header)))])
    return Table(name, columns, body.chunks, options, unnamed=unnamed, notices=body.notices, hint=_hint(header))


def header_index(rows: Sequence[list[str]], wanted: Sequence[str]) -> int:
    """The first well-filled row among those with the most wanted names. A title fills few cells.

    A comment counts only if no other row will do.
    """
    names = {fold(name) for name in wanted}
    matches = [len(names.intersection(map(fold, cells))) for cells in rows]
    filled = list(map(_n_filled, rows))
    usual = Counter(filled).most_common(1)[0][0]
    best = [i for i, count in enumerate(matches) if count == max(matches)]
    return min(best, key=lambda i: (filled[i] <= usual * 0.6, max(matches) > 0 and rows[i][0].startswith("#")))


def is_blank(cells: Iterable[Cell]) -> bool:
    return not _first_filled(cells)


def _first_filled(cells: Iterable[Cell]) -> str:
    for cell in cells:
        if text := str(cell).strip():
            return text
    return ""


def _n_filled(cells: Sequence[Cell]) -> int:
    return sum(1 for cell in cells if str(cell).strip())


def _used_width(cells: Sequence[Cell]) -> int:
    return next((i + 1 for i in reversed(range(len(cells))) if str(cells[i]).strip()), 0)


def _single(rows: Iterator[Row], may_stay: Callable[[Run], bool] = lambda run: False) -> Iterator[Row]:
    for row in rows:
        if isinstance(row[1], Run) and not may_stay(row[1]):
            yield from row[1].one_by_one(row[0])
        else:
            yield row


def _head(page: Page, name: str) -> tuple[list[int], list[list[str]]]:
    """The first filled rows as text, and their line numbers."""
    lines, head = [], []
    with closing(page()) as rows:
        for line, cells in islice((row for row in _single(rows) if not is_blank(row[1])), HEAD_ROWS):
            check_width(_used_width(cells), name)
            lines.append(line)
            head.append(list(map(text_of, cells)))
    if not head:
        raise EmptyFileError(f"{name} is empty.")
    return lines, head


def _has_row_names(header: list[str], below: list[list[str]]) -> bool:
    """R starts each row with its name, which is unique, and leaves no room for that in the header."""
    is_longer = all(len(cells) == len(header) + 1 for cells in below) and any(cells[-1].strip() for cells in below)
    return is_longer and len({cells[0] for cells in below}) == len(below)


def _n_subheaders(header: list[str], below: list[list[str]], labels: frozenset[str]) -> int:
    """How many rows below the names hold units, types or a survey's questions."""
    below = list(takewhile(lambda row: row[-1:] != header[-1:], below))  # Where the header repeats, so do they.
    for count, row in enumerate(below[:2], 1):
        if row[0].startswith(_QUALTRICS):
            return count
    count = 0
    while count < min(2, len(below)) and labels.isdisjoint(map(fold, below[count])):
        if not _is_subheader(below[count], below[count + 1 :]):
            break
        count += 1
    return count


def _is_subheader(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has words above numbers or dates, and nothing that the rows below have."""
    is_telling = False
    for position, cell in enumerate(row):
        if fold(cell) in MISSING_MARKS:
            continue
        column = [cells[position] for cells in below if position < len(cells) and cells[position].strip()]
        if _is_value(cell) or cell in column:
            return False
        values = [_is_value(cell) for cell in column[:30]]
        is_telling |= cell in _SURVEY_MONKEY or (len(values) > 1 and sum(values) > len(values) * 0.8)
    return is_telling


def _is_value(cell: str) -> bool:
    return bool(parse_number(tidy(cell)) or parse_date(tidy(cell)))


def _hint(header: list[str]) -> str:
    """Why a header may not be what it seems."""
    words = header[0].split() if len(header) == 1 else header
    hint = ""
    if len(header) == 1 and len(words) > 1:
        hint += " Each line was read as one cell."
        hint += advice("If spaces separate the cells, give {}.", option("separator", "space"))
    if sum(map(_is_value, words)) >= len(words) / 2:
        hint += " The first row holds values." + advice("If the file has no header, give {}.", option("header", False))
    return hint.strip()


@dataclass
class _Body:
    """The rows below a header."""

    page: Page
    name: str
    first_line: int
    headers: list[list[str]]
    """The row of names, and any below it that hold no data."""
    width: int
    lengths: set[int]
    """The cells that a row may have: a separator at the end of each line adds an empty one."""
    labels: frozenset[str]
    notices: list[str]

    def chunks(self) -> Iterator[Chunk]:
        for is_run, group in groupby(self._data(), lambda row: isinstance(row[1], Run)):
            if is_run:
                yield from (run.rows[: self.width] for _, run in group if isinstance(run, Run))
                continue
            rows = (cells if len(cells) == self.width else self._cut(line, cells) for line, cells in group)
            while batch := list(islice(rows, rows_per_chunk(self.width))):
                yield list(np.array(batch, dtype=object).T)

    def _is_data(self, starts: set[str], run: Run) -> bool:
        """Whether none of these rows would be skipped, held back or refused."""
        fits = len(run) in self.lengths and len(run) >= self.width
        if not fits or (len(run) > self.width and not run.rows[self.width :].is_blank()):
            return False
        is_summary = run.rows.starts_with(f"{_TOTAL.pattern}|{_SUBTOTAL.pattern}", starts)
        return not is_summary and not self._may_follow_totals(run, _first_filled(run))

    def _data(self) -> Iterator[Row]:
        """Rows such as "Total" and "Average" are held back: they are summaries if only their like follows them."""
        held: list[Row] = []
        words: set[str] = set()
        has_data = totals_are_data = False
        for row, first in self._without_subtotals(self._filled()):
            is_total = _TOTAL.fullmatch(first) and fold(first) not in self.labels
            if is_total and has_data and not totals_are_data and fold(first) not in words:
                words.add(fold(first))
                held.append(row)
            elif 0 < len(held) < HEAD_ROWS and not is_total and self._may_follow_totals(row[1], first):
                held.append(row)
            else:
                if held or is_total:
                    yield from held
                    held, totals_are_data = [], True
                has_data = True
                yield row
        if len(held) == 1:
            self._notice(f"Skipped line {held[0][0]}, which holds totals.")
        elif held:
            self._notice(f"Skipped lines {held[0][0]} to {held[-1][0]}, which hold totals and the like.")

    def _may_follow_totals(self, cells: Sequence[Cell], first: str) -> bool:
        """A footnote, or a statistic. Anywhere else "Max" and "SD" are names."""
        is_statistic = _STATISTIC.fullmatch(first) is not None and fold(first) not in self.labels
        return is_statistic or (self.width > 2 and _used_width(cells) == 1)

    def _without_subtotals(self, rows: Iterator[tuple[Row, str]]) -> Iterator[tuple[Row, str]]:
        """A row "Subtotal", or "East Total" below one of "East", that fills fewer cells than the row above it."""
        above: Sequence[Cell] = ()
        n_skipped = 0
        for row, first in rows:
            match = (
                first[-3:].lower() in ("tal", "al:") and fold(first) not in self.labels and _SUBTOTAL.fullmatch(first)
            )
            if match and match[1] in (None, *map(text_of, above)) and _n_filled(row[1]) < _n_filled(above):
                n_skipped += 1
            else:
                above = row[1]
                yield row, first
        if n_skipped:
            self._notice(f"Skipped {counted(n_skipped, 'row')} of subtotals.")

    def _filled(self) -> Iterator[tuple[Row, str]]:
        """Each row with its first filled cell. Only empty lines around the table go without a notice."""
        starts = {tidy(cell) for header in self.headers for cell in header}
        n_blank = n_empty_lines = 0
        has_begun = False
        for row in _single(self.page(), partial(self._is_data, starts)):
            line, cells = row
            if line < self.first_line:
                continue
            first = _first_filled(cells)
            if not first and not (self.width == 1 and cells == [""]):
                n_blank += len(cells) > 1 or self.width == 1
                n_empty_lines += len(cells) <= 1 < self.width and has_begun
            elif first.lstrip('\ufeff"').rstrip('"') in starts and self._is_header(line, cells):
                self._notice("Skipped the lines that repeat the header.")
            else:
                n_blank, n_empty_lines, has_begun = n_blank + n_empty_lines, 0, True
                yield row, first
        if n_blank:
            self._notice(f"Skipped {counted(n_blank, 'blank row')}.")

    def _is_header(self, line: int, cells: Sequence[Cell]) -> bool:
        """Files that were joined end to end repeat it, with a byte-order mark before its first quote."""
        texts = [tidy(text_of(cell)).strip('"') for cell in cells]
        headers = [[tidy(cell).strip('"') for cell in header] for header in self.headers]
        if texts not in headers and sorted(texts) == sorted(headers[0]):
            raise InputError(f"Line {line} of {self.name} repeats the header in another order. Put the columns in one.")
        return texts in headers

    def _cut(self, line: int, cells: Sequence[Cell]) -> Sequence[Cell]:
        if len(cells) > self.width and len(cells) in self.lengths and is_blank(cells[self.width :]):
            return cells[: self.width]
        raise InputError(
            f'Line {line} of {self.name}, which starts with "{text_of(cells[0])[:30]}", has '
            f"{counted(len(cells), 'cell')} where the table has {self.width}. Mend or remove it."
            + advice("If the cells are separated in another way, give {}.", option("separator"))
        )

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
