"""Reading a table for training: one pass to learn what the columns mean, and one to turn them into numbers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InputError, TooLargeError
from downslope.options import advice, option
from downslope.tables.reading.table import Cells, Chunk, Table, as_strings, as_text, counted, tidy
from downslope.tables.schema.categories import Spellings
from downslope.tables.schema.columns import LARGEST, Column, Floats, Kind, category_key
from downslope.tables.schema.inference import Inference
from downslope.tables.schema.kinds import MOST_LABELS
from downslope.tables.schema.sample import sample_of
from downslope.tables.schema.tally import Tally, centred_matrix
from downslope.tables.schema.usefulness import LeftOut, feature, is_id_name
from downslope.tables.settings import Task
from downslope.tables.targets import Classes, blank_labels, choose_task, numeric_target

LEAST_ROWS = 4
MOST_SPELLINGS = 100_000
_LISTS = "drop", "numeric", "categorical", "dates", "text"
_SINGLE_ROLES = "weight", "group", "time", "exposure"
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Roles:
    """The part that each named column plays. Every other column is a feature, if it can be."""

    targets: tuple[str, ...]
    task: Task | None = None
    drop: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    exposure: str | None = None
    """A feature that predictions are proportional to, such as the years for which a policy ran."""
    beside: tuple[str, ...] = ()
    """Columns that came beside the data, as an estimator's arguments do, and so will not come with new rows."""
    coded: tuple[str, ...] = ()
    """Columns that a data frame stores as categories. Unlike `categorical` ones, they may prove to be IDs."""

    def __post_init__(self) -> None:
        if self.task == "classification" and len(self.targets) > 1:
            raise InputError("Classification takes one target. Several targets must all be numbers.")
        if not isinstance(self.exposure, str | None):
            raise InputError("exposure must be the name of a column of the data, since new rows need one too.")
        if self.group and self.time:
            raise InputError("Split by group or by time, not by both.")

    @classmethod
    def of(cls, targets: Any, task: Task | None, *lists: Any, **single: Any) -> "Roles":
        """From a user's arguments, in the order of the fields. Each list names no column, one or several."""
        named: dict[str, Any] = dict(zip(_LISTS, map(as_strings, lists), strict=True))
        return cls(as_strings(targets), task, **named, **single)

    def spelled_as_in(self, table: Table) -> "Roles":
        def many(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(table.columns[i] for i in table.positions(names)))

        lists = {key: many(getattr(self, key)) for key in ("targets", *_LISTS)}
        single = {key: many((name,))[0] for key in _SINGLE_ROLES if (name := getattr(self, key))}
        for role, name in single.items():
            if name in lists["targets"]:
                raise InputError(f'Column "{name}" cannot be both a target and the {role}.')
        others = [name for key in _LISTS if key != "numeric" for name in lists[key]]
        others += [single.get("weight", ""), single.get("group", "")]
        if (name := single.get("exposure")) and name in others:
            raise InputError(f'Column "{name}" is the exposure, so it cannot have another part as well.')
        for name in lists["targets"]:
            if any(name in lists[key] for key in _LISTS):
                raise InputError(
                    f'Column "{name}" is a target, so it cannot be dropped or read as a feature.'
                    + advice("Give {} to say whether it holds classes or numbers.", option("task"))
                )
        return replace(self, **lists, **single)  # type: ignore[arg-type]

    def kind_of(self, name: str) -> Kind | None:
        given: dict[Kind, tuple[str, ...]] = {"number": self.numeric, "category": self.categorical, "date": self.dates}
        given["text"] = self.text
        return next((kind for kind, names in given.items() if name in names), None)


@dataclass(frozen=True)
class Schema:
    """How a table's columns are read."""

    task: Task
    targets: tuple[Column, ...]
    features: tuple[Column, ...]
    left_out: tuple[LeftOut, ...]
    inputs: tuple[str, ...]
    """The names of all columns but the targets, in order, for data that comes without names."""
    spellings: tuple[tuple[str, str], ...] = ()
    """A column's name and a cell, for other ways in which training spelled its categories. Exports cannot parse."""

    def __post_init__(self) -> None:
        names = [column.name for column in self.features] + [out.name for out in self.left_out]
        if sorted(names) != sorted(set(self.inputs)):
            raise InputError("its columns do not fit together")


@dataclass
class Dataset:
    """The rows that have a target, as numbers."""

    schema: Schema
    task_reason: str
    values: NDArray[np.float32]
    """(rows, features), each less its column's origin."""
    y: Floats
    """(rows, targets): class codes, or numbers in their own units."""
    weights: Floats | None = None
    times: Floats | None = None
    ids: dict[str, Integers] = field(default_factory=dict)
    """For each column that may tie rows together, a number that is equal where the cells are."""
    notices: list[str] = field(default_factory=list)
    labels: NDArray[Any] | None = None
    """Each class as it was given, for data that came from Python."""
    exposure: int | None = None
    """Its position among the features."""
    texts: dict[int, list[str]] = field(default_factory=dict)
    """The cells of free text, by their column's position among the features."""

    def weights_of(self, rows: NDArray[np.intp]) -> Floats | None:
        return None if self.weights is None else self.weights[rows]


def read_dataset(table: Table, roles: Roles) -> Dataset:
    roles = roles.spelled_as_in(table)
    sample, n_rows = sample_of(table)
    reader = _Reader(table, roles, sample, n_rows)
    try:
        values = np.empty((n_rows, len(reader.features)), np.float32)
    except MemoryError as error:
        raise TooLargeError(f"{table.name} has too many rows for this machine's memory.") from error
    is_whole = len(sample[0]) == n_rows
    chunks = [sample] if is_whole else table.chunks()
    del sample
    n_kept = 0
    for chunk in chunks:
        part = reader.read(chunk)
        if n_kept + len(part) > n_rows:
            raise InputError(f"{table.name} changed while it was being read.")
        values[n_kept : n_kept + len(part)] = part
        n_kept += len(part)
    return reader.finish(values[:n_kept], n_rows - n_kept)


def check_enough(n_rows: int) -> None:
    if n_rows < LEAST_ROWS:
        raise InputError(
            f"There is too little to learn from: {counted(n_rows, 'sample')}. Give {LEAST_ROWS} rows or more."
        )


class _Reader:
    """Settles each column's meaning on a sample, and then collects what the chunks hold."""

    def __init__(self, table: Table, roles: Roles, sample: list[Cells], n_rows: int) -> None:
        self.table, self.roles, self.tally = table, roles, Tally()
        self.parts: dict[tuple[str, str], list[np.ndarray]] = {}
        self.texts: dict[int, list[str]] = {}
        inference = Inference(table, sample, n_rows)
        cells = dict(zip(table.columns, sample, strict=True))
        self._settle_targets(inference, [cells[name] for name in roles.targets])
        labelled = np.isfinite(self._targets(cells, Tally())).all(axis=1)
        if not labelled.any():
            raise InputError(f'No row of {table.name} has a value for "{roles.targets[0]}".')
        if labelled.sum() == 1 and inference.is_whole:  # Every column would be left out as constant.
            check_enough(1)
        cells = {name: column[labelled] for name, column in cells.items()}
        self._settle_features(inference, cells)
        categories = (column for column in self.features if column.kind == "category")
        self.spellings = {column.name: Spellings(column, table.options.missing) for column in categories}
        self.weight = numeric_target(inference, roles.weight, cells[roles.weight]) if roles.weight else None
        self.time = inference.column(roles.time, cells[roles.time], roles.kind_of(roles.time)) if roles.time else None
        if self.time and self.time.kind in ("category", "text"):
            raise InputError(f'Column "{roles.time}" must hold dates or numbers to split by time.')
        # Dropping an ID does not make its rows independent.
        dropped = [name for name in roles.drop if is_id_name(name) and len(set(as_text(cells[name]))) > MOST_LABELS]
        ids = [out.name for out in self.left_out if out.is_id or out.name in dropped]
        self.id_names = [roles.group] if roles.group else ids

    def _settle_targets(self, inference: Inference, samples: list[Cells]) -> None:
        names, task = self.roles.targets, self.roles.task
        self.task, self.reason = (task, "as asked") if task else choose_task(inference, names, samples)
        self.classes, self.targets = None, []
        if self.task == "classification":
            marks = () if self.table.has_nulls else blank_labels(samples[0])
            self.classes = Classes(names[0], frozenset(("", *marks, *self.table.options.missing)))
        else:
            self.targets = [numeric_target(inference, *pair) for pair in zip(names, samples, strict=True)]

    def _settle_features(self, inference: Inference, cells: dict[str, Cells]) -> None:
        roles = self.roles
        reasons = {roles.weight: "the row weights", roles.group: "the groups"} | dict.fromkeys(roles.drop, "dropped")
        columns = [
            LeftOut(name, reasons[name])
            if name in reasons
            else replace(numeric_target(inference, name, column), origin=0.0)
            if name == roles.exposure
            else feature(inference, name, column, roles.kind_of(name), name in roles.coded)
            for name, column in cells.items()
            if name not in roles.targets + roles.beside
        ]
        self.features = [column for column in columns if isinstance(column, Column)]
        self.left_out = [column for column in columns if isinstance(column, LeftOut)]
        if all(column.name == roles.exposure for column in self.features):
            why = "".join(f' "{out.name}" is {out.reason}.' for out in self.left_out[:5])
            remedy = advice("Give {} or {} to use an ID.", option("numeric"), option("categorical"))
            has_ids = any(out.is_id for out in self.left_out)
            raise InputError(f"{self.table.name} has no column to predict from.{why}{remedy if has_ids else ''}")

    def _targets(self, cells: dict[str, Cells], tally: Tally) -> Floats:
        if self.classes:
            return self.classes.read(cells[self.classes.name])[:, None]
        return np.stack([tally.read(column, cells[column.name]).values for column in self.targets], axis=1)

    def read(self, chunk: Chunk) -> NDArray[np.float32]:
        """The features of the chunk's rows that have a target. The rest of each row is kept for `finish`."""
        cells = dict(zip(self.table.columns, chunk, strict=True))
        y = self._targets(cells, self.tally)
        labelled = np.isfinite(y).all(axis=1)
        cells = {name: column[labelled] for name, column in cells.items()}
        self.parts.setdefault(("y", ""), []).append(y[labelled])
        for role, column in (("weight", self.weight), ("time", self.time)):
            if column:
                self.parts.setdefault((role, column.name), []).append(column.read(cells[column.name]).values)
        for name in self.id_names:
            self.parts.setdefault(("id", name), []).append(_hashed(cells[name]))
        values = []
        for position, column in enumerate(self.features):
            if column.kind == "text":
                self.texts.setdefault(position, []).extend(column.texts(cells[column.name]))
            if column.kind == "category":
                values.append(self.spellings[column.name].read(cells[column.name]))
                continue
            values.append(self.tally.read(column, cells[column.name]).values)
            self.tally.add(column, "An infinite value", "treated as extreme", cells[column.name], np.isinf(values[-1]))
        return centred_matrix(self.features, values)

    def _settle_categories(self, values: NDArray[np.float32]) -> tuple[tuple[str, str], ...]:
        """Their lists and codes, now that every row has been seen. Returns the schema's `spellings`."""
        variants: list[tuple[str, str]] = []
        for position, column in enumerate(self.features):
            if column.kind == "category":
                self.features[position], texts, notices = self.spellings[column.name].settle(values[:, position])
                variants += ((column.name, text) for text in texts)
                self.table.notices += notices
        return tuple(sorted(variants)[:MOST_SPELLINGS])

    def finish(self, values: NDArray[np.float32], n_dropped: int) -> Dataset:
        spellings = self._settle_categories(values)
        whole = {key: np.concatenate(parts) for key, parts in self.parts.items()}
        y, targets = whole["y", ""], self.targets
        if self.classes:
            target, y = self.classes.in_order(y)
            targets = [target]
        notices = self.table.notices + self.tally.notices() + (self.classes.notices() if self.classes else [])
        if n_dropped:
            notices.append(f"Left out {counted(n_dropped, 'row')} with no value for the target.")
        kept = slice(None)
        for place, row, others in () if self.classes else (("last", -1, slice(-1)), ("first", 0, slice(1, None))):
            if _is_total(y[row], y[others]):
                notices.append(f"Left out the {place} row, whose target is the total of all the others.")
                kept = others
        values, y, whole = values[kept], y[kept], {key: part[kept] for key, part in whole.items()}
        inputs = tuple(name for name in self.table.columns if name not in self.roles.targets + self.roles.beside)
        schema = Schema(self.task, tuple(targets), tuple(self.features), tuple(self.left_out), inputs, spellings)
        dataset = Dataset(schema, self.reason, values, y, notices=notices)
        dataset.texts = {position: texts[kept] for position, texts in self.texts.items()}
        dataset.ids = {name: _numbered(whole["id", name]) for name in self.id_names}
        if self.weight:
            dataset.weights = checked_weights(whole["weight", self.weight.name], self.weight.name)
        if name := self.roles.exposure:
            dataset.exposure = [column.name for column in self.features].index(name)
            _check_exposures(values[:, dataset.exposure], y, name)
        if self.time:
            dataset.times = whole["time", self.time.name]
            if n_blank := int(np.isnan(dataset.times).sum()):
                raise InputError(f'Cannot split by time: "{self.time.name}" has no time in {counted(n_blank, "row")}.')
        return dataset


def _is_total(row: Floats, others: Floats) -> bool:
    stands_out = len(others) >= 5 and np.all(np.abs(row) > 2 * np.abs(others).max(axis=0))
    return bool(stands_out and np.allclose(row, others.sum(axis=0), rtol=1e-4, atol=0))


def _hashed(cells: Cells) -> Integers:
    """A hash takes 8 bytes however long the ID. Blanks get 0."""
    keys = (category_key(tidy(text)) for text in as_text(cells))
    return np.array([hash(key) if key else 0 for key in keys], dtype=np.int64)


def _numbered(hashes: Integers) -> Integers:
    """The first row of each ID, which unlike its hash is the same in every run. A blank ties no rows together."""
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return np.where(hashes == 0, np.arange(len(hashes)), first[inverse])


def _check_exposures(exposures: NDArray[np.float32], y: Floats, name: str) -> None:
    is_sound = (exposures < LARGEST) & np.where(y.any(axis=1), exposures > 0, exposures >= 0)
    if n_bad := int((~is_sound).sum()):
        raise InputError(
            f'An exposure must be a number above 0, or 0 where the target is 0, and "{name}" has none in '
            f"{counted(n_bad, 'row')}. Mend or remove those rows."
        )


def checked_weights(weights: Floats, name: str) -> Floats:
    if n_bad := int((~(np.isfinite(weights) & (weights >= 0))).sum()):
        raise InputError(f'Weights must be numbers from zero up, and "{name}" has none in {counted(n_bad, "row")}.')
    if not weights.any():
        raise InputError(f'All weights in "{name}" are zero. At least one weight must be non-zero.')
    return weights
