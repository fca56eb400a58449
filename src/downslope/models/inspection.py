"""Looking inside: every layer's numbers for a batch, the Jacobian, and a check of the gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Feed
from downslope.engine.lowering.function import Function
from downslope.engine.lowering.program import Program
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value
from downslope.errors import InputError, suggestion
from downslope.memory import require_memory
from downslope.nn import notes
from downslope.nn.graph import Graph
from downslope.nn.operations import broadcast, gradients
from downslope.training.examples import Examples, Form
from downslope.training.full_batch import FullBatch
from downslope.training.objective import Goal, Objective

_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """The numbers of one call of a layer. Without targets the last three are None."""

    name: str
    z: Array
    """(rows, units): a dense layer's weighted sums, before any normalization; a normalization's x̂."""
    a: Array
    """(rows, units): what the next layer gets, or the prediction."""
    delta: Array | None = None
    """(rows, units): ∂J/∂z, where J is that row's own loss, times its share of the mean weight."""
    weight_gradient: Array | None = None
    """(inputs, units): the mean over the rows of the outer product of the layer's input and δ.

    A layer that is called several times has the sum over its calls.
    """
    bias_gradient: Array | None = None


@dataclass(frozen=True, eq=False)
class Trace:
    inputs: Array
    calls: list[LayerTrace]
    """Of every layer, in order."""
    layers: list[LayerTrace]
    """Those of the dense layers."""
    loss: float | None = None
    gradients: dict[str, Array] | None = None
    """Every parameter's gradient by name, those of layer normalization too."""

    def __getitem__(self, name: str) -> LayerTrace:
        """The last call of this layer."""
        by_name = {call.name: call for call in self.calls}
        if name not in by_name:
            raise InputError(f'There is no layer "{name}". {suggestion(str(name), by_name)}')
        return by_name[name]


def _z_and_a(graph: Graph) -> list[Value]:
    return [value for _, note in graph.layer_outputs() for value in (note.operands[1], note)]


def _trace(graph: Graph, X: Array, numbers: Sequence[Sequence[Array | None]], *rest: Any) -> Trace:
    names = [name for name, _ in graph.layer_outputs()]
    calls = [LayerTrace(name, *found) for name, found in zip(names, numbers, strict=True)]  # type: ignore[arg-type]
    dense = {p.name.rpartition(".")[0] for p in graph.parameters if len(p.shape) == 2 and not p.by_rows}
    return Trace(X, calls, [call for call in calls if call.name in dense], *rest)


@lru_cache(maxsize=32)
def _forward(graph: Graph) -> tuple[Program, Value]:
    x = notes.input_rows(setting=(graph.n_inputs, None))
    return Program(graph.on(x, _z_and_a(graph))), x


def trace_forward(graph: Graph, parameters: Tensors, X: Array) -> Trace:
    (program, x), plan = _forward(graph), Plan(parameters.dtype, len(X))
    batches = program.record(plan, {**graph.feeds(parameters), x: Feed(ByRows.of(X))}).rows
    plan.run()
    rows = [batch.to_rows(len(X)) for batch in batches]
    return _trace(graph, X, list(zip(rows[::2], rows[1::2], strict=True)))


@lru_cache(maxsize=32)
def _backward(graph: Graph, goal: Goal, form: Form) -> tuple[Objective, Program]:
    objective = Objective(graph, goal, form, is_training=False, also=_z_and_a(graph))
    zs = objective.also[::2]
    found = gradients(objective.J, zs)
    deltas = [found[z] if z in found else broadcast(0, setting=z.shape) for z in zs]
    return objective, Program([*objective.also, *deltas], [objective.row_loss], objective.gradients())


def trace_backward(graph: Graph, parameters: Tensors, goal: Goal, data: Examples) -> Trace:
    objective, program = (_backward if goal.is_built_in else _backward.__wrapped__)(graph, goal, data.form)
    plan, out, n_rows = Plan(parameters.dtype, len(data)), parameters.zeros(), len(data)
    recording, scale = objective.record(program, plan, parameters, data, None, out)
    scale[:] = 1 / (n_rows * data.mean_weight())
    plan.add(*recording.jobs.values())
    plan.run()
    rows, names = [batch.to_rows(n_rows) for batch in recording.rows], [name for name, _ in graph.layer_outputs()]
    found = {p.name: out[p.name].copy() for p in graph.parameters if p.is_learned}
    numbers = [
        (*rows[2 * i : 2 * i + 2], delta * n_rows, found.get(f"{name}.weights"), found.get(f"{name}.biases"))
        for i, (name, delta) in enumerate(zip(names, rows[2 * len(names) :], strict=True))
    ]
    return _trace(graph, data.dense_sources[0].array, numbers, float(recording.totals.sum() * scale[0, 0]), found)


@lru_cache(maxsize=32)
def _slopes_in_inputs(graph: Graph) -> tuple[Program, Value, Value]:
    """∂(mixture · outputs)/∂x"""
    x, mixture = notes.input_rows(setting=(graph.n_inputs, None)), notes.setting(setting=(1, graph.n_outputs))
    found = gradients(ops.concat(graph.on(x)), [x], mixture)
    return Program([found[x] if found else broadcast(0, setting=x.shape)]), x, mixture


def jacobian(graph: Graph, parameters: Tensors, X: Array) -> Array:
    """∂output/∂input for each row, as (rows, outputs, inputs): one backward pass for each output."""
    require_memory(X.nbytes * (graph.n_outputs + 1), "This Jacobian", "Pass fewer rows at a time.")
    (program, x, mixture), picked = _slopes_in_inputs(graph), np.zeros((1, graph.n_outputs), parameters.dtype)
    slopes = Function(program, x, {**graph.feeds(parameters), mixture: picked}, parameters.dtype)
    out = np.empty((graph.n_outputs, *X.shape), parameters.dtype)
    for output in range(graph.n_outputs):
        picked[0] = np.arange(graph.n_outputs) == output
        out[output] = slopes(X)
    return out.transpose(1, 0, 2)


@dataclass(frozen=True)
class GradientCheck:
    """True if backpropagation agrees with finite differences."""

    errors: dict[str, float]
    """For each parameter, the largest difference between the two, relative to the largest gradient of any."""
    tolerance: float

    @property
    def max_error(self) -> float:
        return float(np.max([0, *self.errors.values()]))

    def __bool__(self) -> bool:
        return self.max_error <= self.tolerance


def check_gradients(backprop: FullBatch, parameters: Tensors, n_samples: int, tolerance: float) -> GradientCheck:
    """Compare up to `n_samples` elements of each learned parameter, in float64."""
    rounding = 8 * np.finfo(np.float64).eps * abs(backprop.run()) / _STEP  # in a difference of two losses
    analytic, generator, differences = backprop.gradients.copy(), np.random.default_rng(0), {}
    largest = 0.0
    for name in (name for name, parameter in parameters.parameters.items() if parameter.is_learned):
        array = parameters[name]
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


def _slopes(backprop: FullBatch, array: Array, index: tuple[int, ...]) -> tuple[float, float]:
    """The loss's slopes just below and just above one element. Their mean is the central difference."""
    original, step, losses = array[index], _STEP, []
    for offset in (-step, 0, step):
        array[index] = original + offset
        losses.append(backprop.run())
    array[index] = original
    return (losses[1] - losses[0]) / step, (losses[2] - losses[1]) / step
