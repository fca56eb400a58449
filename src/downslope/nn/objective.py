"""The forward pass and its end: the loss of a batch, and the output δ from which backpropagation starts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from downslope.engine import Array
from downslope.engine.kernels.transfer import Rows
from downslope.engine.language.words import Block, Part, View, real, simd
from downslope.engine.runtime.buffers import Batch, aligned_zeros
from downslope.engine.runtime.passes import Sweep
from downslope.engine.runtime.plan import Plan
from downslope.nn.activations import Softmax
from downslope.nn.layers import SoftmaxLayer, activation_layers
from downslope.nn.losses import CrossEntropy, Loss
from downslope.nn.sources import Examples
from downslope.nn.stack import Stack
from downslope.nn.tape import Tape

_FACTOR, _LOSS = 0, 1


class Scale(Block):
    value: float


class Scores(NamedTuple):
    """What the loss kernels read and write besides the outputs and targets."""

    weights: Batch | View
    scale: Scale  # on δ. Whoever replays the plan sets it to 1 / rows, to make the gradient a mean.
    delta: Batch | View
    rows: Batch | View  # each row's factor on δ, and its loss
    totals: Any  # each slab's weighted sum of losses, in column 0 of a cache line of its own


class Objective:
    """Records the loss of `model` on a batch of `data`. After it, `tape.backward(objective.delta, ...)` can follow."""

    def __init__(self, tape: Tape, model: Stack, loss: Loss, data: Examples, order: Rows | None) -> None:
        plan = tape.plan
        y = data.targets.record(plan, order)
        if y.n_units == 1 and isinstance(model.output, Softmax):
            y, labels = plan.batch(model.n_outputs), y
            plan.call(_one_hot, labels, y)
        weights = plan.ones() if data.weights is None else data.weights.record(plan, order)
        z = tape.forward(model.layers, data.inputs.record(plan, order))
        if z.n_units != y.n_units:
            raise TypeError(f"Cannot score {z.n_units} outputs against {y.n_units} targets.")
        self.scale, self.delta = Scale(1.0), plan.batch(z.n_units)
        self.totals: Array = aligned_zeros((plan.n_slabs, 8), np.float64)
        scores, cycles = Scores(weights, self.scale, self.delta, plan.batch(2), self.totals), 15 * plan.n_vectors(z)
        if isinstance(loss, CrossEntropy) and loss.is_from_logits() and isinstance(model.output, Softmax):
            a, (_, sums) = SoftmaxLayer().forward(tape, z)  # It is not on the tape: δ = a − y already includes it.
            plan.call(_score_softmax, type(loss).of_softmax, loss.settings(), z, a, sums, y, scores, cycles=cycles // 4)
        elif (rule := loss.logit_rule(model.output)) is not None:
            plan.call(_score, rule, loss.settings(), z, y, scores, cycles=cycles)
        else:
            a = tape.forward(activation_layers(model.output), z)
            plan.call(_score, type(loss).rule, loss.settings(), a, y, scores, cycles=cycles)


def _one_hot(part: Part, labels: View, y: View) -> None:
    for unit in range(y.shape[0]):
        for row in simd(part.size):
            y[unit, row] = 1.0 if labels[0, row] == unit else 0.0


def _score(part: Part, rule: Callable[..., Any], settings: Any, a: View, y: View, scores: Any) -> None:
    _begin(part, scores)
    for unit in range(a.shape[0]):
        for row in simd(part.size):
            loss, slope = rule(settings, a[unit, row], y[unit, row])
            scores.rows[_LOSS, row] += loss
            scores.delta[unit, row] = scores.rows[_FACTOR, row] * slope
    _finish(part, scores)


def _score_softmax(
    part: Part, rule: Callable[..., Any], settings: Any, z: View, a: View, sums: View, y: View, scores: Any
) -> None:
    _begin(part, scores)
    for unit in range(a.shape[0]):
        for row in simd(part.size):
            loss, slope = rule(settings, a[unit, row], z[unit, row] - sums[0, row], y[unit, row], real(a.shape[0]))
            scores.rows[_LOSS, row] += loss
            scores.delta[unit, row] = scores.rows[_FACTOR, row] * slope
    _finish(part, scores)


def _begin(part: Part, scores: Any) -> None:
    """The lanes past the last row get a factor of 0, as the backward pass needs."""
    scale = real(scores.scale.value)
    for row in simd(part.size):
        factor = scale * scores.weights[0, row]
        scores.rows[_FACTOR, row] = factor if row < part.size else 0.0
        scores.rows[_LOSS, row] = 0.0


def _finish(part: Part, scores: Any) -> None:
    total = 0.0
    for row in simd(part.size):
        loss = scores.weights[0, row] * scores.rows[_LOSS, row]
        total += loss if row < part.size else 0.0
    scores.totals[part.number, 0] = total


def take_total(totals: View) -> float:
    """In a driver: add up what the tasks of the last replay left, in a fixed order, and clear it for the next."""
    total = 0.0
    for task in range(totals.shape[0]):
        total += totals[task, 0]
        totals[task, 0] = 0.0
    return total


def mean_loss(model: Stack, loss: Loss, data: Examples, threads: int | None = None) -> float:
    """The weighted mean loss over all the rows, a batch at a time and without dropout."""
    plan, total = Plan(model.dtype, min(len(data), model.bulk_rows), threads), np.zeros(1)
    plan.once(_add_total, Objective(Tape(plan, model.parameters), model, loss, data, data.rows).totals, total)
    Sweep(plan).run(len(data))
    return float(total[0]) / (len(data) * data.mean_weight())


def _add_total(part: Part, totals: View, total: View) -> None:
    total[0] += take_total(totals)
