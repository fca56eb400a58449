"""Which columns matter: to one row's prediction, and to a model's loss."""

import numpy as np

from downslope.tables.fit.encoding import Matrix
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.model import TabularModel
from downslope.tables.schema.columns import Floats

_CELLS_FOR_IMPORTANCE = 200_000
_N_SHUFFLES = 3


def effects(model: TabularModel, values: Matrix) -> Floats:
    """How far each column moves each prediction from where a typical value would leave it: (rows, targets, features).

    For regression that is in the target's units, and for classification in the log-odds of the predicted class.
    """
    head, outputs = model.head, model.outputs(values)
    if isinstance(head, ClassHead):
        is_chosen = np.arange(outputs.shape[1]) == head.decide(head.finish(outputs))[:, None]

    def measured(outputs: Floats) -> Floats:
        if not isinstance(head, ClassHead):
            return head.finish(outputs)
        return np.asarray(outputs[is_chosen] - np.logaddexp.reduce(np.where(is_chosen, -np.inf, outputs), axis=1))[
            :, None
        ]

    actual, changed, moves = measured(outputs), values.copy(), []
    for position, seen in enumerate(model.encoder.seen):
        changed[:, position] = seen.typical
        moves.append(actual - measured(model.outputs(changed)))
        changed[:, position] = values[:, position]
    return np.stack(moves, axis=-1)


def permutation_importance(evaluation: Evaluation) -> Floats:
    """For each feature, how much the loss rises when it is shuffled: log loss, or squared error over the variance."""
    model, generator = evaluation.model, np.random.default_rng(0)
    n_rows = np.clip(_CELLS_FOR_IMPORTANCE // len(model.features), 200, 5000)
    if evaluation.weights is None:
        sample = generator.permutation(len(evaluation.y))[:n_rows]
    else:
        sample = generator.choice(len(evaluation.y), n_rows, p=evaluation.weights / evaluation.weights.sum())
    rows = np.tile(sample, _N_SHUFFLES)
    values, y = evaluation.values[rows], evaluation.y[rows]

    def loss() -> float:
        answers = model.answers(values)
        if isinstance(model.head, ClassHead):  # A class that is new to the model has no chance.
            answers = np.pad(answers, ((0, 0), (0, 1)))
        return float(model.head.losses(answers, y).mean())

    intact, rises = loss(), []
    for position in range(values.shape[1]):
        values[:, position] = generator.permutation(values[:, position])
        rises.append(loss() - intact)
        values[:, position] = evaluation.values[rows, position]
    return np.array(rises)
