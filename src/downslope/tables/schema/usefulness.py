"""Which columns cannot help to predict: empty and constant ones, row indexes and IDs."""

import re
from dataclasses import dataclass

import numpy as np

from downslope.options import advice, option
from downslope.tables.reading.table import Cells
from downslope.tables.schema.columns import Column, Floats, Kind
from downslope.tables.schema.inference import Inference, are_whole
from downslope.tables.schema.kinds import MOST_LABELS
from downslope.tables.schema.prose import is_prose

LEAST_ROWS_PER_ID = 10
"""An ID with more rows than this for each value, as a store has, is a category."""

_INDEX_NAME = re.compile(r"(?i)|unnamed: 0(\.\d+|_level_\d+)?|__index_level_\d+__|\.\.\.1|level_0")
_ROW_NAME = re.compile(r"(?i)index|row[\W_]?(id|no\.?|nr|number|names?)")  # A plain "row" may be one of seats.
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(row|customer|patient|user|subject|client|participant"
    r"|account|order|record)[\W_]?(id|no\.?|nr|number)$|^(index|row|customer|patient|user|participant)$)|[a-z]I[dD]$"
)
_COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(n|no|nr|#|idx|obs|case)\.?$|(num|number|key|ref|code|serial|index|record)$")
_MEASUREMENT_NAME = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # at the start of a word, so not in "image" or "candidate"
    r"(?i:year|yr|month|week|day|date|hour|minute|second|time|age|step|period|cycle|epoch|iteration|generation|dose"
    r"|size|dist(?!rict)|depth|height|(wave)?length|weight|temp|speed|angle|level|amount|quantity|price)|(?i:^[txyz]\d*$)"
)
_SHORT_NUMBER = re.compile(r"\d{1,4}")


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str
    is_id: bool = False


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def feature(
    inference: Inference, name: str, cells: Cells, kind: Kind | None = None, is_coded: bool = False
) -> Column | LeftOut:
    """A column to learn from, or the reason to leave it out. One whose `kind` the user gives is no index or ID."""
    if kind is None and (index := _as_index(inference, name, cells)):
        return index
    is_coded = is_coded or name in inference.table.coded
    column, values = inference.read(name, cells, kind or ("category" if is_coded else None))
    if kind is None and column.kind == "number" and _are_long_codes(inference, cells, values):
        column, values = inference.read(name, cells, "category")
    filled = values[~np.isnan(values)]
    if not len(filled):
        return LeftOut(name, "empty")
    if inference.is_whole and len(filled) == len(values) and filled.min() == filled.max():
        return LeftOut(name, "the same in every row")
    if kind or column.kind in ("date", "time") or not are_whole(filled):
        return column
    if is_id_name(name) and not column.unit:
        return _named_id(inference, name, cells)
    if column.kind == "number":
        return _unless_row_numbers(inference, column, values)
    if is_prose(inference.counts(cells)):
        return inference.column(name, cells, "text")
    if not is_coded and (mix := inference.mix_of(column, cells)):
        remedy = advice("Or give {} to count them as missing.", option("numeric", name))
        inference.table.notices.append(f"{mix} Mend those cells.{remedy}")
    return _unless_nearly_unique(inference, column, cells)


def _are_long_codes(inference: Inference, cells: Cells, values: Floats) -> bool:
    """Whole numbers, such as those of SIM cards, which differ in more digits than a float has."""
    sizes = np.abs(values[~np.isnan(values)])
    return bool((sizes >= 2**53).all()) and len(np.unique(sizes)) < 0.9 * len(inference.counts(cells))


def _as_index(inference: Inference, name: str, cells: Cells) -> LeftOut | None:
    """A saved row index tells how the file was sorted. Labels that repeat are a column that lacks its name."""
    if not (name in inference.table.unnamed or _INDEX_NAME.fullmatch(name)) or not (counts := inference.counts(cells)):
        return None
    if inference.rows_per_value(counts.values()) > 2 and not all(map(str.isdigit, counts)):
        return None
    return LeftOut(name, "the row index", is_id=max(counts.values()) == 1)


def _named_id(inference: Inference, name: str, cells: Cells) -> Column | LeftOut:
    counts = inference.counts(cells).values()
    if len(counts) > min(MOST_LABELS, len(cells) * 0.8):
        if _ROW_NAME.fullmatch(name) or inference.rows_per_value(counts) <= LEAST_ROWS_PER_ID:
            return LeftOut(name, "an ID", is_id=True)
        inference.table.notices.append(
            f'Column "{name}" is named like an ID but repeats often, so it is read as a category.'
            + advice("If new rows will bring new values of it, give it as {}.", option("group"))
        )
    return inference.column(name, cells, "category")


def _unless_nearly_unique(inference: Inference, column: Column, cells: Cells) -> Column | LeftOut:
    counts = inference.counts(cells)
    is_few = len(counts) <= min(2 * MOST_LABELS, len(cells) - 1)
    n_blank = len(cells) - counts.total()  # A blank is a value like any other.
    if is_few or inference.rows_per_value([*counts.values(), n_blank]) > 2:
        return column
    if all(map(_SHORT_NUMBER.fullmatch, counts)):  # The zeros of a bearing such as 062 only pad it.
        return _unless_row_numbers(inference, *inference.read(column.name, cells, "number"))
    return LeftOut(column.name, "nearly unique", is_id=True)


def _unless_row_numbers(inference: Inference, column: Column, values: Floats) -> Column | LeftOut:
    """Those are whole numbers that hardly repeat or leave a gap, and are named or ordered as row numbers are."""
    name, names, numbers = column.name, inference.table.columns, values[~np.isnan(values)]
    distinct = np.unique(numbers)
    span = (distinct[-1] - distinct[0]) * len(inference.sample[0]) / inference.n_rows
    if len(distinct) < max(20, 0.9 * len(numbers), 0.95 * span):
        return column
    is_from_r = name == "X" and "Y" not in names  # what read.csv calls the row names that write.csv saved
    if _MEASUREMENT_NAME.search(name) and not is_from_r:
        return column
    are_years = distinct[0] >= 1700 and distinct[-1] <= 2100
    is_rising = np.mean(np.diff(numbers) > 0) > 0.9 and len(names) > 2 and not are_years
    return LeftOut(name, "an ID", is_id=True) if is_rising or _COUNTER_NAME.search(name) else column
