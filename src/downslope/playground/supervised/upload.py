"""A file from the page, read as `downslope fit` reads it, and three of its columns as points in the plane."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from downslope.datasets import Array
from downslope.errors import InputError
from downslope.options import only, spelling
from downslope.playground.links import Leg
from downslope.playground.model import Meaning
from downslope.playground.supervised.points import Points
from downslope.playground.supervised.settings import MAX_CLASSES, MAX_ROWS, NetworkSettings
from downslope.playground.views.view import QuestionError
from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.reading.files import open_table
from downslope.tables.reading.numbers import parse_number
from downslope.tables.reading.table import ReadOptions, Table, counted
from downslope.tables.reading.workbooks import sheet_titles
from downslope.tables.schema.columns import Column
from downslope.tables.schema.inference import Inference
from downslope.tables.schema.usefulness import feature

MAX_COLUMNS = 200
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

Answers = dict[str, dict[str, Any]]
"""For each button, the settings that it changes."""

_HEADER: Answers = {"No header": {"header": "no"}, "It is the header": {"header": "yes"}}
_ANSWERS: dict[tuple[str, object], Answers] = {
    ("decimal", "."): {"Decimal point": {"decimal": "point"}},
    ("decimal", ","): {"Decimal comma": {"decimal": "comma"}},
    ("header", False): _HEADER,
    ("separator", "space"): {"Spaces separate the cells": {"separator": "space"}},
}
"""The reader's options that the page has."""


class Upload:
    def __init__(self, name: str, content: bytes, settings: NetworkSettings) -> None:
        self._settings = settings
        self._offered: Answers = {}
        self._has_sheets = False
        with self._asking():
            self.table = self._read(name, content)
            cells = next(self.table.chunks())
            inference = Inference(replace(self.table, notices=[]), cells, len(cells[0]))
            found = [feature(inference, *pair) for pair in zip(self.table.columns, cells, strict=True)]
        usable = {position: column for position, column in enumerate(found) if isinstance(column, Column)}
        self.numeric = [position for position, column in usable.items() if column.kind == "number"]
        if settings.header == "ask" and any(parse_number(self.table.columns[position]) for position in self.numeric):
            raise self._question(f"The first row of {name} holds numbers. Are they data, or names?", _HEADER)
        self.targets = [
            position
            for position, column in usable.items()
            if column.kind == "number" or 2 <= len(column.categories) <= MAX_CLASSES
        ]
        if len(self.numeric) < 2 or len(self.targets) < 3:
            raise self._question(
                f"{name} needs two columns of numbers for the axes and a third to predict, which holds numbers or up "
                f"to {MAX_CLASSES} classes. IDs and constant columns do not count. {self.table.hint}".strip(),
                self._offered,
            )
        self._is_filled = {at: np.isfinite(usable[at].read(cells[at]).values) for at in self.targets}
        self._last: tuple[tuple[int, ...], Points, tuple[Column, Column]] | None = None

    # Reading, and asking what is ambiguous

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Where the reader's advice names an option, the page offers it as a button."""

        def speller(option: str, value: object) -> str:
            self._has_sheets |= option == "sheet"
            answers = _ANSWERS.get((option, value), {})
            if not answers or getattr(self._settings, option) != "ask":
                return ""
            self._offered |= answers
            return f'the answer "{next(iter(answers))}"'

        try:
            with spelling(speller):
                yield
        except QuestionError:
            raise
        except InputError as error:
            raise self._question(str(error), self._offered) from error

    def _question(self, text: str, answers: Answers) -> QuestionError:
        return QuestionError(
            text, {label: (Leg(self._settings.changed(changes)),) for label, changes in answers.items()}
        )

    def _read(self, name: str, content: bytes) -> Table:
        """The table in memory, with at most `MAX_ROWS` rows. All but a workbook is read as text, and not unpacked."""
        settings, suffix = self._settings, PurePath(name).suffix.lower()
        options = ReadOptions(
            separator="space" if settings.separator == "space" else None,
            header=settings.header != "no",
            sheet=str(settings.sheet) if settings.sheet else None,
            decimal="." if settings.decimal == "point" else "," if settings.decimal == "comma" else None,
            dates="day-first",  # Dates are no axes, so how they are read cannot matter.
        )
        with TemporaryDirectory() as folder:
            path = Path(folder, f"upload{suffix if suffix in _WORKBOOKS else '.csv'}")
            path.write_bytes(content)
            try:
                with open_table(path, options=options) as table:
                    return _in_memory(table, name, path.name)
            except InputError as error:
                if self._has_sheets:
                    sheets = {title[:30]: {"sheet": n} for n, title in enumerate(sheet_titles(path)[:20], 1)}
                    raise self._question(f"Which sheet of {name} holds the table?", sheets) from error
                raise InputError(str(error).replace(path.name, name)) from error

    # Three columns

    def usual_columns(self) -> tuple[int, ...]:
        """The target is the last column, unless that holds numbers and another holds labels.

        A column that is mostly blank, as comments are, is used only if there is no other.
        """
        most = max(filled.sum() for filled in self._is_filled.values())
        full = [position for position in self.targets if 2 * self._is_filled[position].sum() >= most]
        targets = full if len(full) >= 3 and len(set(full) & set(self.numeric)) >= 2 else self.targets
        labels = [position for position in targets if position not in self.numeric]
        target = labels[0] if labels and targets[-1] not in labels else targets[-1]
        return (*[position for position in targets if position in self.numeric and position != target][:2], target)

    def points(self, columns: tuple[int, ...]) -> Points:
        return self._chosen(columns)[1]

    def meaning(self, settings: NetworkSettings) -> Meaning:
        (_, points, axes), options = self._chosen(settings.columns), self.table.options
        across, up, target = points.ranges
        reading = options.header, options.separator, options.sheet
        return Meaning(axes, points.names[2], (across, up, target), points.classes, settings.features, *reading)

    def _chosen(self, columns: tuple[int, ...]) -> tuple[tuple[int, ...], Points, tuple[Column, Column]]:
        columns = columns or self.usual_columns()
        if len(set(columns)) != 3 or not set(columns[:2]) <= set(self.numeric) or columns[2] not in self.targets:
            raise InputError("Choose three different columns: two of numbers for the axes, and one to predict.")
        if self._last is None or self._last[0] != columns:
            with spelling(only({})):
                self._last = columns, *_points(self.table, tuple(self.table.columns[at] for at in columns))
        return self._last


def _in_memory(table: Table, name: str, alias: str) -> Table:
    if len(table.columns) > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS} columns, which is the limit.")
    cells = [np.concatenate(parts) for parts in zip(*table.chunks(), strict=True)]
    if not cells or not len(cells[0]):
        raise InputError(f"{name} has no rows of data.")
    notices = [note.replace(alias, "the file") for note in table.notices]
    if len(cells[0]) > MAX_ROWS:
        notices.append(f"Using {MAX_ROWS:,} of the {len(cells[0]):,} rows, drawn at random.")
        kept = np.sort(np.random.default_rng(0).permutation(len(cells[0]))[:MAX_ROWS])
        cells = [column[kept] for column in cells]
    return replace(table, name=name, chunks=lambda: iter([cells]), notices=notices)


def _points(table: Table, names: tuple[str, ...]) -> tuple[Points, tuple[Column, Column]]:
    roles = Roles(names[2:], numeric=names[:2], drop=tuple(name for name in table.columns if name not in names))
    data = read_dataset(replace(table, notices=[*table.notices]), roles)
    if len(data.schema.targets[0].categories) > MAX_CLASSES:
        data = read_dataset(replace(table, notices=[*table.notices]), replace(roles, task="regression"))
    for column in data.schema.left_out:
        if column.name in names:
            raise InputError(f'Column "{column.name}" is {column.reason} where "{names[2]}" has a value.')
    read = {column.name: (column, data.values[:, i]) for i, column in enumerate(data.schema.features)}
    (across, xs), (up, ys) = read[names[0]], read[names[1]]
    is_whole = (np.abs(xs) < 1e29) & (np.abs(ys) < 1e29)
    X, y = np.stack([across.uncentred(xs), up.uncentred(ys)], axis=1)[is_whole], data.y[is_whole]
    classes = data.schema.targets[0].categories
    if len(X) < 2 or len(classes) == 1:
        raise InputError(f"{table.name} has too few rows with a value in all three columns.")
    notes = list(data.notices)
    if n_gaps := len(is_whole) - len(X):
        notes.append(f"Left out {counted(n_gaps, 'row')} with no finite number for an axis.")
    (X, axis_ranges), (heights, target_range) = _scaled(X, 0.95), _scaled(y, 1)
    y = y[:, 0].astype(int) if classes else heights[:, 0]
    return Points(X, y, classes, names, axis_ranges + target_range, notes=tuple(notes)), (across, up)


def _scaled(table: Array, bound: float) -> tuple[Array, tuple[tuple[float, float], ...]]:
    """Each column within ±bound, rounded so that exported code can hold it exactly, and what ±1 stand for."""
    low, high = table.min(axis=0), table.max(axis=0)
    middle, reach = (low + high) / 2, np.where(high > low, (high - low) / (2 * bound), 1)
    ranges = zip((middle - reach).tolist(), (middle + reach).tolist(), strict=True)
    return ((table - middle) / reach).round(4), tuple(ranges)
