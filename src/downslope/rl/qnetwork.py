"""The network that maps an observation to one value for each action."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.engine import Array
from downslope.engine.kernels import elementwise
from downslope.engine.kernels.transfer import gather
from downslope.engine.language.words import Part, View, simd
from downslope.engine.products.batch_sums import row_sum
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.plan import Job, Plan
from downslope.nn.architecture import Architecture
from downslope.nn.initializers import Constant, Glorot
from downslope.nn.layers import Dense
from downslope.nn.network import Network
from downslope.nn.parameters import Parameter, Tensors
from downslope.nn.tape import Layer, Tape
from downslope.rl.envs.spaces import Observations
from downslope.rl.settings import DQNSettings

CENTRE, GAIN, TABLE = "inputs.centre", "inputs.gain", "inputs.table"


class QNetwork:
    """The layers alone. The online network, the target and the best policy are each a `Tensors` for them."""

    def __init__(self, observations: Observations, n_actions: int, settings: DQNSettings) -> None:
        self.observations, self.n_actions, self.settings = observations, n_actions, settings
        sizes = [max(1, observations.n_numbers), *settings.hidden, n_actions + settings.dueling]
        first, *rest = Architecture.of(sizes, settings.activation, 0, False, "identity", "glorot").layers()
        assert isinstance(first, Dense)
        self._inputs = Inputs(replace(first, n_inputs=observations.n_numbers), observations)
        self.layers = [self._inputs, *rest, *([Dueling()] if settings.dueling else [])]
        self.parameters = [parameter for layer in self.layers for parameter in layer.parameters()]

    def record(self, tape: Tape, rows: Array, order: Array | None = None) -> Batch:
        """Q for the observations `rows[order]`."""
        q: Batch = tape.forward(self.layers, (rows, order))
        return q

    def one_row(self, values: Tensors, row: Array) -> tuple[Plan, Array]:
        """A plan that computes Q for `row`, and where it leaves it: in the first column."""
        plan = Plan(np.float32, row_wise=True)
        return plan, self.record(Tape(plan, values), row.reshape(1, -1)).slabs[0]

    def as_network(self, values: Tensors) -> Network:
        """The same function of the flattened observation. Scaling and dueling are linear, so they fold into weights."""
        is_code, first = self.observations.is_code(), self._inputs.dense
        weights, biases = np.zeros((len(is_code), first.n_outputs)), values[first.biases].astype(float)
        if first.n_inputs:
            weights[~is_code] = values[GAIN][:, None].astype(float) * values[first.weights]
            biases -= values[CENTRE] @ weights[~is_code]
        if is_code.any():
            weights[is_code] = values[TABLE]
        later = [layer for layer in self.layers if isinstance(layer, Dense)]
        pairs = [(weights, biases), *((values[layer.weights], values[layer.biases]) for layer in later)]
        if self.settings.dueling:
            W, b = (x[..., :-1] - x[..., :-1].mean(axis=-1, keepdims=True) + x[..., -1:] for x in pairs[-1])
            pairs[-1] = W, b
        network = Network([len(is_code), *self.settings.hidden, self.n_actions], self.settings.activation)
        network.weights, network.biases = zip(*pairs, strict=True)
        return network


@dataclass(frozen=True)
class Inputs(Layer):
    """The first dense layer: z = W (x − centre) gain + b for the numbers x, plus a row of a table for each code.

    Picking a row is what a product with a one-hot vector does, without the work on its zeros.
    """

    dense: Dense
    observations: Observations

    def parameters(self) -> Sequence[Parameter]:
        weights, biases = self.dense.parameters()
        n_numbers, n_values = self.dense.n_inputs, int(self.observations.sizes.sum())
        numbers = weights, Parameter(CENTRE, (n_numbers,)), Parameter(GAIN, (n_numbers,), Constant(1.0))
        table = Parameter(TABLE, (n_values, self.dense.n_outputs), Glorot(), by_rows=True)
        return [*(numbers if n_numbers else ()), *([table] if n_values else ()), biases]

    def _offsets(self) -> Array:
        """What to add to each code to get its row of the table."""
        sizes = self.observations.sizes
        return np.cumsum(sizes) - sizes - self.observations.starts

    def forward(self, tape: Tape, source: tuple[Array, Array | None]) -> tuple[Batch, Any]:
        (rows, order), plan, values, n_numbers = source, tape.plan, tape.values, self.dense.n_inputs
        x = codes = None
        if n_numbers:
            x = gather(plan, rows[:, :n_numbers], order)
            plan.call(_scale, x, values[CENTRE], values[GAIN])
            z, _ = self.dense.forward(tape, x)
        else:
            z = plan.batch(self.dense.n_outputs)
            plan.call(_clear, z)
            elementwise.add_bias(plan, z, values.matrix(self.dense.biases))
        if TABLE in values:
            codes = gather(plan, rows[:, n_numbers:], order)
            plan.call(_look_up, codes, self._offsets(), values.matrix(TABLE).storage, z)
        return z, (x, codes)

    def gradients(self, tape: Tape, saved: Any, delta: Batch, out: Tensors) -> dict[str, Job]:
        x, codes = saved
        if x is None:
            jobs = {self.dense.biases: row_sum(tape.plan, delta, out.matrix(self.dense.biases))}
        else:
            jobs = self.dense.gradients(tape, x, delta, out)
        if codes is not None:
            table = out.matrix(TABLE).storage
            jobs[TABLE] = Job(len(table), 32)
            jobs[TABLE].call(_table_gradient, codes.slabs, self._offsets(), delta.slabs, table, cycles=table.size // 8)
        return jobs


def _scale(part: Part, x: View, centre: View, gain: View) -> None:
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            x[unit, row] = (x[unit, row] - centre[unit]) * gain[unit]


def _clear(part: Part, z: View) -> None:
    for unit in range(z.shape[0]):
        for row in simd(part.size):
            z[unit, row] = 0.0


def _look_up(part: Part, codes: View, offsets: View, table: View, z: View) -> None:
    for column in range(codes.shape[0]):
        for row in range(part.size):
            entry = offsets[column] + int(codes[column, row])
            for unit in range(z.shape[0]):
                z[unit, row] += table[entry, unit]


def _table_gradient(part: Part, codes: View, offsets: View, delta: View, gradient: View) -> None:
    for entry in range(part.start, part.start + part.size):
        for unit in simd(gradient.shape[1]):
            gradient[entry, unit] = 0.0
    n_slabs, n_units, width = delta.shape
    for slab in range(n_slabs):
        for column in range(codes.shape[1]):
            for row in range(min(width, part.control.rows - slab * width)):
                entry = offsets[column] + int(codes[slab, column, row])
                if part.start <= entry < part.start + part.size:
                    for unit in range(n_units):
                        gradient[entry, unit] += delta[slab, unit, row]


@dataclass(frozen=True)
class Dueling(Layer):
    """Q = V + A − mean(A), where the last input is the state's value V and the others are the advantages A."""

    def forward(self, tape: Tape, z: Batch) -> tuple[Batch, None]:
        q = tape.plan.batch(z.n_units - 1)
        tape.plan.call(_combine, z, q)
        return q, None

    def backward(self, tape: Tape, saved: None, delta: Batch) -> Batch:
        split = tape.plan.batch(delta.n_units + 1)
        tape.plan.call(_split, delta, split)
        return split


def _combine(part: Part, z: View, q: View) -> None:
    n = q.shape[0]
    for action in range(n):
        for row in simd(part.size):
            z[n, row] -= z[action, row] / n
    for action in range(n):
        for row in simd(part.size):
            q[action, row] = z[n, row] + z[action, row]


def _split(part: Part, delta: View, out: View) -> None:
    n = delta.shape[0]
    for row in simd(part.size):
        out[n, row] = 0.0
    for action in range(n):
        for row in simd(part.size):
            out[n, row] += delta[action, row]
    for action in range(n):
        for row in simd(part.size):
            out[action, row] = delta[action, row] - out[n, row] / n
