"""The columns to predict, and the task that they set."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from downslope.errors import InputError
from downslope.options import advice, option
from downslope.tables.reading.numbers import MISSING_MARKS, parse_number
from downslope.tables.reading.table import Cells, as_text, tidy
from downslope.tables.schema.categories import blank_marks
from downslope.tables.schema.columns import Column, Floats, category_key, distinct_texts
from downslope.tables.schema.inference import Inference
from downslope.tables.settings import Task

Label = str | int | float | bool

MAX_CLASSES = 1_000
MOST_NUMBERED_CLASSES = 10


def choose_task(inference: Inference, names: Sequence[str], samples: Sequence[Cells]) -> tuple[Task, str]:
    """The task that the targets suggest, and the reason."""
    if len(names) > 1:
        return "regression", "there are several targets"
    column = inference.column(names[0], samples[0])
    if column.kind in ("date", "time"):
        raise InputError(
            f'The target "{names[0]}" holds {column.kind}s. Write it as a number, such as the days from a start.'
            + advice("Or give {} to make each one a class.", option("task", "classification"))
        )
    if mix := inference.mix_of(column, samples[0]):
        remedy = advice("Or give {} to leave their rows out.", option("task", "regression"))
        inference.table.notices.append(f"{mix} Mend those cells.{remedy}")
    if column.kind != "number":
        return "classification", "the target holds labels"
    reading = column.read(samples[0])
    values = reading.values[~np.isnan(reading.values)]
    distinct = np.unique(values)
    is_whole = np.array_equal(distinct, np.round(distinct))
    if len(distinct) == 2:
        return "classification", "the target has two values"
    if is_whole and len(distinct) <= min(MOST_NUMBERED_CLASSES, len(values) / 2):
        return "classification", f"the target has only {len(distinct)} values, all whole numbers"
    return "regression", f"the target has {'many different' if is_whole else 'fractional'} numbers"


def numeric_target(inference: Inference, name: str, sample: Cells) -> Column:
    column = inference.column(name, sample, "number")
    reading = column.read(sample)
    words = [text for text in as_text(sample[reading.unread]) if tidy(text).lower() not in MISSING_MARKS]
    numbers = reading.values[np.isfinite(reading.values)]
    if len(words) > len(numbers) and len(set(words)) >= len(np.unique(numbers)):
        raise InputError(f'Column "{name}" must hold numbers, but it has cells such as "{words[0][:40]}".')
    return column


def blank_labels(sample: Cells) -> tuple[str, ...]:
    """Among numbered classes, a dash is a blank as it is among any numbers. "None" may well be a class."""
    texts = distinct_texts(sample)
    marks = {text for text in texts if text.lower() in MISSING_MARKS - {"none"}}
    labels = set(texts) - marks
    is_numbered = len(labels) > 1 and all(map(parse_number, labels))
    return (*blank_marks(texts), *(marks if is_numbered else ()))


@dataclass
class Classes:
    """Numbers the labels of a target as they turn up, so that a class of one row in a million is kept."""

    name: str
    blanks: frozenset[str]
    codes: dict[str, int] = field(default_factory=dict)
    spellings: list[str] = field(default_factory=list)
    variants: dict[str, str] = field(default_factory=dict)
    """Other spellings of a class, such as "yes" beside "Yes"."""

    def read(self, cells: Cells) -> Floats:
        texts = as_text(cells)
        codes = {text: self._code(tidy(text)) for text in dict.fromkeys(texts)}
        return np.array([codes[text] for text in texts], dtype=np.float64)

    def in_order(self, codes: Floats) -> tuple[Column, Floats]:
        """The target with its classes sorted, numbers by value, and the codes renumbered to match."""
        numbers = [parse_number(text) for text in self.spellings]
        keys = [(0, n.value("."), "") if n else (1, 0.0, text) for n, text in zip(numbers, self.spellings, strict=True)]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        blanks = tuple(sorted(self.blanks))
        column = Column(self.name, "category", categories=tuple(self.spellings[i] for i in order), missing=blanks)
        return column, np.argsort(order)[codes.astype(np.intp)].astype(np.float64)

    def notices(self) -> list[str]:
        pairs = [f'"{variant}" as "{usual}"' for variant, usual in self.variants.items()]
        notices = [f'In the target "{self.name}", read {", ".join(pairs[:5])}.'] if pairs else []
        for mark in sorted(set(blank_labels(np.array(self.spellings, object))).intersection(self.spellings)):
            remedy = advice("If it stands for a missing value, give {}.", option("missing", mark))
            notices.append(f'"{mark}" counts as a class of "{self.name}".{remedy}')
        return notices

    def _code(self, text: str) -> float:
        if text in self.blanks:
            return np.nan
        code = self.codes.setdefault(category_key(text), len(self.codes))
        if code == len(self.spellings):
            self.spellings.append(text)
        if text != self.spellings[code]:
            self.variants[text] = self.spellings[code]
        if code >= MAX_CLASSES:
            raise InputError(
                f'The target "{self.name}" has more than {MAX_CLASSES:,} classes, which is the limit. '
                "If it is a quantity, write it as numbers."
                + advice("Then give {}.", option("task", "regression"), otherwise="Then use TabularRegressor.")
            )
        return code
