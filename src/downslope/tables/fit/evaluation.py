"""A model's scores on labelled rows, beside those of a baseline that ignores the features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.errors import InputError
from downslope.tables.dataset import checked_weights
from downslope.tables.fit.encoding import Matrix
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.intervals import Intervals
from downslope.tables.fit.metrics import Scores, classification_scores, regression_scores
from downslope.tables.fit.model import TabularModel
from downslope.tables.reading.table import Table, counted
from downslope.tables.schema.columns import Column, Floats

UNKNOWN = "(new to the model)"
COVERAGE = 0.9


@dataclass
class Evaluation:
    model: TabularModel
    values: Matrix
    y: Floats
    """Numbers, or class codes. The code after the last stands for a class that the model does not know."""
    weights: Floats | None

    @cached_property
    def answers(self) -> Floats:
        return self.model.answers(self.values) if isinstance(self.model.head, ClassHead) else self.intervals.predictions

    @cached_property
    def intervals(self) -> Intervals:
        return self.model.intervals(self.values)

    @cached_property
    def metrics(self) -> Scores:
        scores, head = self._scores(self.answers, is_baseline=False), self.model.head
        if not isinstance(head, ClassHead):
            low, high = self.intervals.bounds(COVERAGE)
            covered = np.average((low <= self.y) & (self.y <= high), axis=0, weights=self.weights)
            for target, share in zip(scores["targets"].values(), covered.tolist(), strict=True):
                target["coverage_90"] = share
            scores["coverage_90"] = float(covered.mean())
        return scores

    @cached_property
    def baseline(self) -> Scores:
        """The training rows' commonest class, with their class shares as probabilities; or their best constant."""
        return self._scores(self.model.baselines(self.values), is_baseline=True)

    @property
    def labels(self) -> list[str]:
        known = self.model.schema.targets[0].categories
        return [*known, UNKNOWN] if self.y.max() == len(known) else list(known)

    def _scores(self, answers: Floats, is_baseline: bool) -> Scores:
        head = self.model.head
        if not isinstance(head, ClassHead):
            names = [column.name for column in self.model.schema.targets]
            return regression_scores(self.y, answers, names, self.weights, head.criterion)
        predicted = np.full(len(self.y), head.baseline.argmax()) if is_baseline else head.decide(answers)
        padded = np.pad(answers, ((0, 0), (0, 1))) if len(self.labels) > answers.shape[1] else answers
        codes = self.y[:, 0].astype(np.intp)
        return classification_scores(codes, padded, predicted, self.labels, head.positive, self.weights)


def evaluate_table(model: TabularModel, table: Table, weight: str | None = None) -> tuple[Evaluation, list[str]]:
    """The evaluation on the rows of a table that have a target, and notices about the table."""
    marks = (column.decimal for column in (*model.schema.targets, *model.schema.features) if column.kind == "number")
    extras = [*model.schema.targets, *([Column(weight, "number", decimal=next(marks, "."))] if weight else [])]
    positions = table.positions([*model.features, *(column.name for column in extras)])[-len(extras) :]
    rows = model.new_rows(table)
    value_parts, extra_parts, n_targets, n_rows = [], [], len(model.schema.targets), 0
    for chunk, values in rows:
        read = np.stack([rows.read(column, chunk[i]) for column, i in zip(extras, positions, strict=True)], axis=1)
        labelled = np.isfinite(read[:, :n_targets]).all(axis=1)
        value_parts.append(values[labelled])
        extra_parts.append(read[labelled])
        n_rows += len(values)
    if not sum(map(len, value_parts)):
        raise InputError(f'No row of {table.name} has a value for "{extras[0].name}".')
    read = np.concatenate(extra_parts)
    notices = table.notices + rows.tally.notices()
    if len(read) < n_rows:
        notices.append(f"Left out {counted(n_rows - len(read), 'row')} with no value for the target.")
    if extras[0].kind == "category" and np.all(read[:, 0] == len(extras[0].categories)):
        raise InputError(
            f'No label in "{extras[0].name}" is known to the model, whose target is a {extras[0].describe()}.'
        )
    weights = checked_weights(read[:, -1], weight) if weight else None
    return Evaluation(model, np.concatenate(value_parts), read[:, :n_targets], weights), notices
