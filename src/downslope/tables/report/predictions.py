"""Predictions as CSV, a chunk at a time, which a spreadsheet opens without running anything."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

import numpy as np

from downslope import checks
from downslope.options import option
from downslope.tables.fit.encoding import Matrix, blocks
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.intervals import check_coverage
from downslope.tables.fit.model import TabularModel
from downslope.tables.fit.shapley import Shapley
from downslope.tables.reading.numbers import parse_number
from downslope.tables.reading.table import Table, as_text, unused_name
from downslope.tables.schema.columns import Floats
from downslope.workers.threads import ahead

_CELLS_AT_ONCE = 200_000
Columns = list[tuple[str, list[str]]]


@dataclass(frozen=True)
class Extras:
    """What to write beside each prediction."""

    probabilities: bool = False
    interval: float | None = None
    copy: tuple[str, ...] = ()
    copy_all: bool = False
    explain: int = 0


def write_predictions(model: TabularModel, table: Table, extras: Extras, file: BinaryIO) -> list[str]:
    """Write a row for each row of the table, and return notices about it."""
    _check(model, extras)
    rows = model.new_rows(replace(table, chunks=lambda: ahead(table.chunks())))
    ids = [table.find(out.name) for out in model.schema.left_out if out.is_id]
    copied = [position for position in ids if position is not None] + table.positions(extras.copy)
    copied = list(range(len(table.columns)) if extras.copy_all else dict.fromkeys(copied))
    results_for = partial(_results, model, extras, model.shapley() if extras.explain else None)
    names = [name for name, _ in results_for(model.marginals[:0])]
    header = [[*(unused_name(table.columns[position], names) for position in copied), *names]]
    width = len(header[0]) + len(model.head.baseline)
    width += len(model.features) * len(model.schema.targets) if extras.explain else 0
    for chunk, values in rows:
        for block in blocks(len(values), width, _CELLS_AT_ONCE):
            results = [cells for _, cells in results_for(values[block])]
            copies = [[inert(cell) for cell in as_text(chunk[position][block])] for position in copied]
            _write(file, header, zip(*copies, *results, strict=True))
            header = []
    _write(file, header, [])
    return table.notices + rows.tally.notices()


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula. A number is left as it is."""
    start = text.lstrip()
    if len(start) < 2 or start[0] not in "=+-@＝＋－＠":
        return text
    number = parse_number(start.rstrip())
    return text if number and not re.search(r"[ .\d]", number.unit) else f"'{text}"


def _check(model: TabularModel, extras: Extras) -> None:
    checks.whole(option("explain"), extras.explain, least=0)
    if extras.probabilities:
        model.class_head("Probabilities")
    if extras.interval is not None:
        model.number_head("Intervals")
        check_coverage(extras.interval)


def _results(model: TabularModel, extras: Extras, shapley: Shapley | None, values: Matrix) -> Columns:
    head, answers, targets = model.head, model.answers(values), model.schema.targets
    endings = [f"_{target.name}" for target in targets] if len(targets) > 1 else [""]
    if isinstance(head, ClassHead):
        labels = targets[0].categories
        safe = [inert(label) for label in labels]
        columns = [("prediction", [safe[code] for code in head.decide(answers)])]
        if extras.probabilities:
            columns += [(f"probability_{label}", _spelled(p, 6)) for label, p in zip(labels, answers.T, strict=True)]
    else:
        parts = {"prediction": answers}
        if extras.interval is not None:
            parts["lower"], parts["upper"] = model.intervals(values).bounds(extras.interval)
        # Enough digits to resolve a millionth of a target's spread, however far from zero it lies.
        digits = [7 + int(min(8, np.log10(1 + abs(m) / s))) for m, s in zip(head.means, head.scales, strict=True)]
        columns = [
            (name + ending, _spelled(part[:, i], digits[i]))
            for i, ending in enumerate(endings)
            for name, part in parts.items()
        ]
    return columns + (_reasons(model, model.effects(values, shapley), extras.explain, endings) if shapley else [])


def _reasons(model: TabularModel, effects: Floats, count: int, endings: list[str]) -> Columns:
    names = [inert(name) for name in model.features]
    columns = []
    for ending, moves in zip(endings, effects.transpose(1, 0, 2), strict=True):
        order = np.argsort(-np.abs(moves), axis=1, kind="stable")
        for rank, positions in enumerate(order.T[:count], 1):
            columns.append((f"reason_{rank}{ending}", [names[position] for position in positions]))
            columns.append((f"effect_{rank}{ending}", _spelled(moves[np.arange(len(moves)), positions], 4)))
    return columns


def _spelled(numbers: Floats, digits: int) -> list[str]:
    return [f"{number:.{digits}g}" for number in numbers.tolist()]


def _write(file: BinaryIO, header: list[list[str]], rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([inert(name) for name in names] for names in header)
    writer.writerows(rows)
    file.write(text.getvalue().encode(errors="backslashreplace"))
