"""The loss over a whole data set, and its gradient, a piece at a time so that memory does not grow with the rows."""

import numpy as np

from downslope.engine.language.words import Part, View
from downslope.engine.runtime.passes import Pass, take_total
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.nn.graph import Graph
from downslope.training.examples import Examples
from downslope.training.objective import Goal, objective_of

_ROWS = 1024


def mean_loss(graph: Graph, parameters: Tensors, goal: Goal, data: Examples, threads: int | None = None) -> float:
    """The weighted mean, without dropout."""
    objective, total = objective_of(graph, goal, data.form), np.zeros(1)
    plan = Plan(parameters.dtype, min(len(data), objective.for_scoring.bulk_rows(parameters.dtype)), threads)
    recording, _ = objective.record(objective.for_scoring, plan, parameters, data, data.rows)
    plan.once(_add_total, recording.totals, total)
    Pass(plan).run(len(data))
    return float(total[0]) / (len(data) * data.mean_weight())


def _add_total(part: Part, totals: View, total: View) -> None:
    total[0] += take_total(totals)


class FullBatch:
    """`run` returns the weighted mean loss at the present parameters, and leaves its gradient in `gradients`.

    With `is_training`, all the rows are one batch, and dropout is on, with the same mask each time.
    """

    def __init__(
        self,
        graph: Graph,
        parameters: Tensors,
        goal: Goal,
        data: Examples,
        threads: int | None = None,
        is_training: bool = False,
    ) -> None:
        objective = objective_of(graph, goal, data.form, is_training)
        plan = Plan(parameters.dtype, len(data) if is_training and graph.has_modes else min(len(data), _ROWS), threads)
        piece, self.gradients, self._loss = parameters.zeros(), parameters.zeros(), np.zeros(1)
        recording, self._scale = objective.record(objective.for_gradients, plan, parameters, data, data.rows, piece)
        self._scale[:] = 1 / (len(data) * data.mean_weight())
        plan.add(*recording.jobs.values())
        plan.once(_add_piece, recording.totals, piece.flat, self._loss, self.gradients.flat)
        self._pass, self._n_rows = Pass(plan), len(data)

    def run(self) -> float:
        self._loss[0] = self.gradients.flat[:] = 0
        self._pass.run(self._n_rows)
        return float(self._loss[0] * self._scale[0, 0])


def _add_piece(part: Part, totals: View, gradient: View, loss_sum: View, gradient_sum: View) -> None:
    loss_sum[0] += take_total(totals)
    for i in range(gradient.shape[0]):
        gradient_sum[i] += gradient[i]
