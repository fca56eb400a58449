"""A CSV file from the page, read as `downslope fit` reads it, and three of its columns as points in the plane."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from downslope.datasets import Array
from downslope.errors import InputError
from downslope.playground.supervised.points import Points
from downslope.playground.supervised.settings import MAX_CLASSES, MAX_ROWS
from downslope.playground.wire import MAX_UPLOAD_BYTES
from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.reading.files import open_table
from downslope.tables.reading.table import Table, counted
from downslope.tables.schema.columns import Column
from downslope.tables.schema.inference import Inference

MAX_COLUMNS = 200


class Upload:
    def __init__(self, name: str, content: bytes) -> None:
        if len(content) > MAX_UPLOAD_BYTES:
            raise InputError(f"The file is over the limit of {MAX_UPLOAD_BYTES // 10**6} MB.")
        with _without_options():
            self.table = _read(name[:80] or "The file", content)
            cells = next(self.table.chunks())
            inference = Inference(self.table, cells, len(cells[0]))
            found = [inference.feature(*pair) for pair in zip(self.table.columns, cells, strict=True)]
        self._usable = {position: column for position, column in enumerate(found) if isinstance(column, Column)}
        self.numeric = [position for position, column in self._usable.items() if column.kind == "number"]
        self.targets = [
            position
            for position, column in self._usable.items()
            if column.kind == "number" or 2 <= len(column.categories) <= MAX_CLASSES
        ]
        if len(self.numeric) < 2 or len(self.targets) < 3:
            raise InputError(
                f"{self.table.name} needs two columns of numbers for the axes and a third to predict, under a header "
                f"row. The third holds numbers or up to {MAX_CLASSES} classes. IDs and constant columns do not count."
            )
        self._last: tuple[tuple[int, ...], Points] | None = None

    def usual_columns(self) -> tuple[int, ...]:
        """The target is the last column, unless that holds numbers and another holds labels."""
        labels = [position for position in self.targets if position not in self.numeric]
        target = labels[0] if labels and self.targets[-1] not in labels else self.targets[-1]
        return (*[position for position in self.numeric if position != target][:2], target)

    def points(self, columns: tuple[int, ...]) -> Points:
        if len(set(columns)) != 3 or not set(columns[:2]) <= set(self.numeric) or columns[2] not in self.targets:
            raise InputError("Choose three different columns: two of numbers for the axes, and one to predict.")
        if self._last is None or self._last[0] != columns:
            with _without_options():
                self._last = columns, self._points(columns)
        return self._last[1]

    def _points(self, columns: tuple[int, ...]) -> Points:
        names = tuple(self.table.columns[position] for position in columns)
        others = tuple(name for name in self.table.columns if name not in names)
        roles = Roles(names[2:], numeric=names[:2], drop=others)
        data = read_dataset(self.table, roles)
        if len(data.schema.targets[0].categories) > MAX_CLASSES:
            data = read_dataset(self.table, replace(roles, task="regression"))
        for column in data.schema.left_out:
            if column.name in names:
                raise InputError(f'Column "{column.name}" is {column.reason} where "{names[2]}" has a value.')
        read = {
            column.name: data.values[:, i] + np.float64(column.origin) for i, column in enumerate(data.schema.features)
        }
        table = np.stack([read[names[0]], read[names[1]], data.y[:, 0]], axis=1)
        whole = table[(np.abs(table) < 1e29).all(axis=1)]
        classes = data.schema.targets[0].categories
        if len(whole) < 2 or len(classes) == 1:
            raise InputError(f"{self.table.name} has too few rows with a value in all three columns.")
        notes = [_plain(note) for note in data.notices]
        if n_gaps := len(table) - len(whole):
            notes.append(f"Left out {counted(n_gaps, 'row')} with no finite number for an axis.")
        scaled, ranges = _fitted_to_square(whole)
        y = whole[:, 2].astype(int) if classes else scaled[:, 2]
        return Points(scaled[:, :2], y, classes, names, ranges, notes=tuple(notes))


def _read(name: str, content: bytes) -> Table:
    """The table in memory, with at most `MAX_ROWS` rows. It is always read as text, so nothing gets unpacked."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "upload.csv")
        path.write_bytes(content)
        try:
            with open_table(path) as table:
                if len(table.columns) > MAX_COLUMNS:
                    raise InputError(f"upload.csv has more than {MAX_COLUMNS} columns, which is the limit.")
                cells = [np.concatenate(parts) for parts in zip(*table.chunks(), strict=True)]
                if not cells or not len(cells[0]):
                    raise InputError("upload.csv has no rows of data.")
        except InputError as error:
            message = re.sub(r"Give a CSV.*", "Save the table as CSV.", str(error))
            raise InputError(message.replace(path.name, name)) from error
    notices = [note.replace(path.name, "the file") for note in table.notices]
    if len(cells[0]) > MAX_ROWS:
        notices.append(f"Using {MAX_ROWS:,} of the {len(cells[0]):,} rows, drawn at random.")
        kept = np.sort(np.random.default_rng(0).permutation(len(cells[0]))[:MAX_ROWS])
        cells = [column[kept] for column in cells]
    return replace(table, name=name, chunks=lambda: iter([cells]), notices=notices)


def _fitted_to_square(table: Array) -> tuple[Array, tuple[tuple[float, float], ...]]:
    """Each column within ±0.95, rounded so that exported code can hold it exactly, and what ±1 stand for."""
    low, high = table.min(axis=0), table.max(axis=0)
    middle, reach = (low + high) / 2, np.where(high > low, (high - low) / 1.9, 1)
    ranges = zip((middle - reach).tolist(), (middle + reach).tolist(), strict=True)
    return ((table - middle) / reach).round(4), tuple(ranges)


def _plain(text: str) -> str:
    """A message of the reader's, without its advice about command-line options."""
    return " ".join(sentence for sentence in re.split(r"(?<=\.) (?=[A-Z])", text) if " --" not in sentence) or text


@contextmanager
def _without_options() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_plain(str(error))) from error
