"""Which columns matter to a model's loss, and how its predictions move with each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.splits import Rows
from downslope.tables.schema.columns import Floats

_CELLS_FOR_IMPORTANCE = 200_000
_N_SHUFFLES = 3
MOST_CATEGORIES = 10


def permutation_importance(evaluation: Evaluation) -> Floats:
    """For each feature, how much the loss rises when it is shuffled: log loss, or that of the criterion."""
    model, generator = evaluation.model, np.random.default_rng(0)
    rows = np.tile(_sample(evaluation, np.clip(_CELLS_FOR_IMPORTANCE // len(model.features), 200, 5000)), _N_SHUFFLES)
    values, y = evaluation.values[rows], evaluation.y[rows]

    def loss() -> float:
        answers = model.answers(values)
        if isinstance(model.head, ClassHead):  # A class that is new to the model has no chance.
            answers = np.pad(answers, ((0, 0), (0, 1)))
        return float(model.head.losses(answers, y).mean())

    intact, rises, owners = loss(), [], model.encoder.value_owners
    for position in range(len(model.features)):
        own = np.flatnonzero(owners == position)  # A text has several.
        kept = values[:, own]
        values[:, own] = generator.permutation(kept)
        rises.append(loss() - intact)
        values[:, own] = kept
    return np.array(rises)


def partial_dependence(evaluation: Evaluation, position: int) -> tuple[Floats, Floats]:
    """Values of one feature, and for each the mean answers if all rows had it: (values, classes or targets)."""
    column, cells = evaluation.model.schema.features[position], evaluation.values[:, position]
    cells = cells[~np.isnan(cells)]
    grid: NDArray[Any]
    if column.kind == "category":
        counts = np.bincount(cells.astype(np.intp))[: len(column.categories)]
        grid = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_CATEGORIES)])
    else:
        grid = np.quantile(cells, np.linspace(0.02, 0.98, 25), method="lower") if len(cells) else cells
    if column.kind == "date" and len(grid) and np.ptp(grid) > 100:  # On one weekday, or the week would hide the trend.
        grid = grid[0] + (grid - grid[0]) // 7 * 7
    grid, values, means = np.unique(grid).astype(np.float64), evaluation.values[_sample(evaluation, 300)], []
    for value in grid:
        values[:, position] = value
        means.append(evaluation.model.answers(values).mean(axis=0))
    return column.uncentred(grid), np.array(means)


def _sample(evaluation: Evaluation, n_rows: int) -> Rows:
    generator, weights = np.random.default_rng(0), evaluation.weights
    if weights is None:
        return generator.permutation(len(evaluation.y))[:n_rows]
    return generator.choice(len(weights), n_rows, p=weights / weights.sum())
