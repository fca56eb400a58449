"""The loss and its gradient over a whole data set, for an optimizer that takes no minibatches."""

import numpy as np

from downslope.engine.language.words import Part, View
from downslope.engine.runtime.passes import Sweep
from downslope.engine.runtime.plan import Plan
from downslope.nn.inspection import Backprop
from downslope.nn.losses import Loss
from downslope.nn.objective import take_total
from downslope.nn.sources import Examples
from downslope.nn.stack import Stack
from downslope.nn.tape import Tape

_ROWS = 1024  # at a time, so that memory does not grow with the data


class FullBatch:
    """`run` returns the weighted mean loss at the present parameters, and leaves its gradient in `gradients`."""

    def __init__(self, model: Stack, loss: Loss, data: Examples, threads: int | None = None) -> None:
        plan = Plan(model.dtype, min(len(data), _ROWS), threads)
        self._piece = piece = Backprop(Tape(plan, model.parameters, for_backward=True), model, loss, data)
        self.gradients, self._loss = model.parameters.zeros(), np.zeros(1)
        plan.once(_add_piece, piece.objective.totals, piece.gradients.flat, self._loss, self.gradients.flat)
        self._sweep, self._n_rows = Sweep(plan), len(data)

    def run(self) -> float:
        self._loss[0] = self.gradients.flat[:] = 0
        self._sweep.run(self._n_rows)
        return float(self._loss[0] * self._piece.objective.scale.value)


def _add_piece(part: Part, totals: View, gradient: View, loss_sum: View, gradient_sum: View) -> None:
    loss_sum[0] += take_total(totals)
    for i in range(gradient.shape[0]):
        gradient_sum[i] += gradient[i]
