"""The loss over a whole data set, and its gradient, a piece at a time so that memory does not grow with the rows."""

import numpy as np

from downslope.engine.language.words import Part, View
from downslope.engine.lowering.program import Feeds, Program
from downslope.engine.lowering.reuse import Reusable
from downslope.engine.runtime.passes import Pass, take_total
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.nn.graph import Graph
from downslope.training.examples import Examples
from downslope.training.objective import Goal, Objective, objective_of

_ROWS = 1024


class Means(Reusable):
    """`run` takes a program through all the rows at the present parameters, and returns the weighted mean loss.

    It leaves the sums of the program's totals in `totals`, and those of its tensors in `gradients`.
    """

    def __init__(
        self,
        objective: Objective,
        program: Program,
        parameters: Tensors,
        data: Examples,
        threads: int | None = None,
        others: Feeds | None = None,
        capacity: int | None = None,
    ) -> None:
        plan = Plan(parameters.dtype, capacity or min(len(data), _ROWS, program.bulk_rows(parameters.dtype)), threads)
        piece, self.totals = parameters.zeros(), np.zeros(max(1, program.n_totals))
        recording, self._scale = objective.record(program, plan, parameters, data, data.rows, piece, others)
        plan.add(*recording.jobs.values())
        self.gradients = parameters.zeros()
        self._sums = self.gradients.flat[: None if recording.jobs else 0]
        plan.once(_add_piece, recording.totals, piece.flat, self.totals, self._sums)
        self._pass = Pass(plan)
        self._attach([plan], [parameters.flat], data.sources)
        self.n_bytes += 3 * parameters.flat.nbytes
        self.use(data)

    def use(self, data: Examples) -> None:
        self._data, self._scale[:] = data, 1 / (len(data) * data.mean_weight())

    def run(self) -> float:
        self.totals[:] = self._sums[:] = 0
        for n_rows in self._data.windows():
            self._pass.run(n_rows)
        return float(self.totals[0] * self._scale[0, 0])

    def put_away(self, key: object) -> None:
        del self._data
        super().put_away(key)


def _add_piece(part: Part, totals: View, gradient: View, total_sums: View, gradient_sum: View) -> None:
    for column in range(totals.shape[1]):
        total_sums[column] += take_total(totals, column)
    for i in range(gradient_sum.shape[0]):
        gradient_sum[i] += gradient[i]


def mean_loss(graph: Graph, parameters: Tensors, goal: Goal, data: Examples) -> float:
    """The weighted mean over all the rows, without dropout."""
    objective = objective_of(graph, goal, data.form)
    key = (objective, parameters.dtype, min(len(data), _ROWS)) if goal.is_built_in and data.rows is None else None
    if means := Means.take(key, [parameters.flat], data.sources):
        means.use(data)
    else:
        means = Means(objective, objective.for_scoring, parameters, data)
    loss = means.run()
    means.put_away(key)
    return loss


class FullBatch(Means):
    """For the loss and its gradient.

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
        capacity = len(data) if is_training and graph.has_modes else min(len(data), _ROWS)
        super().__init__(objective, objective.for_gradients, parameters, data, threads, capacity=capacity)
