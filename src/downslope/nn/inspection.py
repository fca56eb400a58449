"""Looking inside: every layer's numbers for a batch, the Jacobian, and a check of the gradients."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from downslope.engine import Array
from downslope.engine.kernels import elementwise
from downslope.engine.kernels.transfer import gather, scatter
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.passes import Sweep
from downslope.engine.runtime.plan import Plan
from downslope.memory import require_memory
from downslope.nn.layers import Dense
from downslope.nn.losses import Loss
from downslope.nn.objective import Objective
from downslope.nn.sources import Examples
from downslope.nn.stack import Stack
from downslope.nn.tape import Layer, Tape

_STEP = 1e-6


class Backprop:
    """The loss and the gradients of all of `data` as one batch, at whatever the model's parameters are when it runs."""

    def __init__(self, tape: Tape, model: Stack, loss: Loss, data: Examples) -> None:
        self.plan, self.gradients = tape.plan, model.parameters.zeros()
        self.objective = Objective(tape, model, loss, data, data.rows)
        self.objective.scale.value = 1 / (len(data) * data.mean_weight())
        self.plan.add(*tape.backward(self.objective.delta, self.gradients).values())

    def run(self) -> float:
        self.plan.run()
        return float(self.objective.totals[:, 0].sum() * self.objective.scale.value)


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """One dense layer's numbers. Without targets the last three are None."""

    z: Array
    """(rows, units): the weighted sums, before any normalization."""
    a: Array
    """(rows, units): what the next layer gets, or the prediction."""
    delta: Array | None = None
    """(rows, units): ∂J/∂z, where J is that row's own loss, times its share of the mean weight."""
    weight_gradient: Array | None = None
    """(inputs, units): the mean over the rows of the outer product of the layer's input and δ."""
    bias_gradient: Array | None = None


@dataclass(frozen=True, eq=False)
class Trace:
    inputs: Array
    layers: list[LayerTrace]
    loss: float | None = None
    gradients: dict[str, Array] | None = None
    """Every parameter's gradient by name, those of layer normalization too."""


class _Probes:
    """Records a copy of each dense layer's z and δ, and of the output of the last layer before the next dense one."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.z: dict[Dense, Batch] = {}
        self.a: dict[Dense, Batch] = {}
        self.delta: dict[Layer, Batch] = {}

    def forward(self, layer: Layer, output: Batch) -> None:
        copy = elementwise.copy(self.plan, output)
        if isinstance(layer, Dense):
            self.z[layer] = copy
        self.a[next(reversed(self.z))] = copy

    def backward(self, layer: Layer, delta: Batch) -> None:
        if isinstance(layer, Dense):
            self.delta[layer] = elementwise.copy(self.plan, delta)


def trace_forward(model: Stack, X: Array) -> Trace:
    plan = Plan(model.dtype, len(X))
    probes = _Probes(plan)
    Tape(plan, model.parameters, forward_probe=probes.forward).forward(model.all_layers, gather(plan, X))
    plan.run()
    return Trace(X, [LayerTrace(z.to_rows(len(X)), probes.a[layer].to_rows(len(X))) for layer, z in probes.z.items()])


def trace_backward(model: Stack, X: Array, loss: Loss, data: Examples) -> Trace:
    plan = Plan(model.dtype, len(X))
    probes = _Probes(plan)
    backprop = Backprop(Tape(plan, model.parameters, True, backward_probe=probes.backward), model, loss, data)
    value = backprop.run()
    gradients = {name: array.copy() for name, array in backprop.gradients.items()}
    dense = [layer for layer in model.layers if isinstance(layer, Dense)]
    layers = [
        LayerTrace(
            seen.z,
            seen.a,
            probes.delta[layer].to_rows(len(X)) * len(X),
            gradients[layer.weights],
            gradients[layer.biases],
        )
        for layer, seen in zip(dense, trace_forward(model, X).layers, strict=True)
    ]
    return Trace(X, layers, value, gradients)


def jacobian(model: Stack, X: ArrayLike) -> Array:
    """∂output/∂input for each row, as (rows, outputs, inputs): one backward pass for each output."""
    inputs = model.checked_inputs(X)
    require_memory(inputs.nbytes * (model.n_outputs + 1), "This Jacobian", "Pass fewer rows at a time.")
    out = np.empty((model.n_outputs, *inputs.shape), model.dtype)
    if len(inputs):
        plan, target = Plan(model.dtype, min(len(inputs), model.bulk_rows), None), Slot(model.dtype, model.n_inputs)
        tape = Tape(plan, model.parameters, for_backward=True)
        tape.forward(model.all_layers, gather(plan, inputs))
        picked = plan.batch(model.n_outputs)
        scatter(plan, tape.backward_to_inputs(elementwise.copy(plan, picked)), target)
        sweep = Sweep(plan)
        for output in range(model.n_outputs):
            picked.slabs[:] = (np.arange(model.n_outputs) == output)[:, None]
            target.bind(out[output])
            sweep.run(len(inputs))
    return out.transpose(1, 0, 2)


@dataclass(frozen=True)
class GradientCheck:
    """True if backpropagation agrees with finite differences."""

    errors: dict[str, float]
    """For each parameter, the largest difference between the two, relative to the largest gradient of any."""
    tolerance: float

    @property
    def max_error(self) -> float:
        return float(np.max(list(self.errors.values())))

    def __bool__(self) -> bool:
        return self.max_error <= self.tolerance


def check_gradients(model: Stack, loss: Loss, data: Examples, n_samples: int, tolerance: float) -> GradientCheck:
    """Compare up to `n_samples` elements of each parameter of a float64 model, with dropout on and its mask fixed."""
    plan = Plan(model.dtype, len(data))
    backprop = Backprop(Tape(plan, model.parameters, for_backward=True, is_training=True), model, loss, data)
    rounding = 8 * np.finfo(np.float64).eps * abs(backprop.run()) / _STEP  # in a difference of two losses
    analytic, generator, differences = backprop.gradients.copy(), np.random.default_rng(0), {}
    largest = 0.0
    for name, array in model.parameters.items():
        picks = generator.permutation(array.size)[:n_samples]
        indices = list(zip(*np.unravel_index(picks, array.shape), strict=True))
        slopes = np.array([_slopes(backprop, array, index) for index in indices])
        exact = np.array([analytic[name][index] for index in indices])[:, None]
        # At a kink, such as ReLU's at 0, any slope between those on its two sides is right.
        differences[name] = np.abs(
            exact - np.clip(exact, slopes.min(1)[:, None] - rounding, slopes.max(1)[:, None] + rounding)
        ).max()
        largest = max(largest, float(np.abs(slopes).max()))
    return GradientCheck({name: float(d / max(largest, 1e-6)) for name, d in differences.items()}, tolerance)


def _slopes(backprop: Backprop, array: Array, index: tuple[int, ...]) -> tuple[float, float]:
    """The loss's slopes just below and just above one element. Their mean is the central difference."""
    original, step, losses = array[index], _STEP, []
    for offset in (-step, 0, step):
        array[index] = original + offset
        losses.append(backprop.run())
    array[index] = original
    return (losses[1] - losses[0]) / step, (losses[2] - losses[1]) / step
