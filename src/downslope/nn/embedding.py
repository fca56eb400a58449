"""The first layer for a table: it turns each number and each category into a few learned numbers.

A number x becomes Σₖ wₖ rampₖ(x), four times over. A ramp is flat, rises between two knots and is flat again, so the
sum is any piecewise-linear function of x (Gorishniy, Rubachev and Babenko, 2022). A category picks a row of a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from downslope.engine import Array
from downslope.engine.language.words import Part, Real, View, simd
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.plan import Job
from downslope.nn.initializers import Initializer, SmallRandom
from downslope.nn.parameters import Parameter, Tensors
from downslope.nn.tape import Layer, Tape

PER_NUMBER = 4  # The kernels spell the four out, so that each ramp is computed once and the sums stay in registers.
PER_CATEGORY = 8
CENTRE, SLOPE, LOW, HIGH = range(4)


class _FirstRampOnly(Initializer):
    """Random weights on the first ramp and zeros on the others, so that each function starts as a straight line."""

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        weights = np.zeros(shape)
        weights[:, :PER_NUMBER] = generator.normal(0, 0.5, (shape[0], PER_NUMBER))
        return weights


class _Ramps(NamedTuple):
    shapes: Any  # (numbers, ramps, 4)
    counts: Any  # the ramps in use, for each number


@dataclass(frozen=True, eq=False)
class Embedding(Layer):
    """Its inputs are numbers to embed, then numbers to pass on, then category codes. Its outputs keep that order."""

    suits_row_wise = False
    name: str
    ramps: Array
    """(numbers, ramps, 4), where ramp(x) = clip((x − CENTRE) SLOPE, LOW, HIGH). Unused ramps are zeros, and last."""
    n_passed: int
    category_sizes: tuple[int, ...]
    rate: float = 1.0

    @property
    def weights(self) -> str:
        return f"{self.name}.weights"

    def table(self, category: int) -> str:
        return f"{self.name}.table{category}"

    @property
    def n_inputs(self) -> int:
        return len(self.ramps) + self.n_passed + len(self.category_sizes)

    @property
    def n_outputs(self) -> int:
        return PER_NUMBER * len(self.ramps) + self.n_passed + PER_CATEGORY * len(self.category_sizes)

    def parameters(self) -> Sequence[Parameter]:
        factors: dict[str, Any] = {"rate": self.rate, "decay": 1 / self.rate, "by_rows": True}
        shape = len(self.ramps), self.ramps.shape[1] * PER_NUMBER
        weights = [Parameter(self.weights, shape, _FirstRampOnly(), **factors)] if len(self.ramps) else []
        sizes = enumerate(self.category_sizes)
        start = SmallRandom(0.1)  # From zeros, a network of categories alone would get no gradient.
        return weights + [Parameter(self.table(i), (size, PER_CATEGORY), start, **factors) for i, size in sizes]

    def forward(self, tape: Tape, x: Batch) -> tuple[Batch, Batch]:
        if x.n_units != self.n_inputs:
            raise TypeError(f"{self.name} takes {self.n_inputs} inputs, not {x.n_units}.")
        plan, n_numbers = tape.plan, len(self.ramps)
        out = plan.batch(self.n_outputs)
        if n_numbers:
            plan.call(_embed, x, self._ramps(tape), tape.values[self.weights], out, cycles=self._cycles(tape))
        plan.call(_copy_units, x, n_numbers, out, PER_NUMBER * n_numbers, self.n_passed)
        for name, source, first in self._categories():
            plan.call(_look_up, x, source, tape.values[name], out, first, cycles=PER_CATEGORY * plan.capacity)
        return out, x

    def gradients(self, tape: Tape, x: Batch, delta: Batch, out: Tensors) -> dict[str, Job]:
        jobs = {}
        if n_numbers := len(self.ramps):
            job = jobs[self.weights] = Job(n_numbers, -(-n_numbers // 8))
            operands = x.padded, self._ramps(tape), delta.padded, out[self.weights]
            job.call(_ramp_gradients, *operands, cycles=2 * self._cycles(tape))
        for name, source, first in self._categories():
            job = jobs[name] = Job(len(out[name]), len(out[name]))
            cycles = PER_CATEGORY * (tape.plan.capacity + job.size)
            job.call(_table_gradients, x.padded, source, delta.padded, first, out[name], cycles=cycles)
        return jobs

    def backward(self, tape: Tape, x: Batch, delta: Batch) -> Batch:
        """A code has no slope, so its δ stays 0."""
        out, n_numbers = tape.plan.batch(self.n_inputs), len(self.ramps)
        if n_numbers:
            operands = x, self._ramps(tape), tape.values[self.weights], delta, out
            tape.plan.call(_ramp_slopes, *operands, cycles=self._cycles(tape))
        tape.plan.call(_copy_units, delta, PER_NUMBER * n_numbers, out, n_numbers, self.n_passed)
        return out

    def _ramps(self, tape: Tape) -> _Ramps:
        return _Ramps(self.ramps.astype(tape.plan.dtype), np.count_nonzero(self.ramps[..., SLOPE], axis=1))

    def _cycles(self, tape: Tape) -> int:
        return 6 * int(np.count_nonzero(self.ramps[..., SLOPE])) * -(-tape.plan.capacity // tape.plan.lanes)

    def _categories(self) -> list[tuple[str, int, int]]:
        """For each category: its table, its input and its first output."""
        n = len(self.category_sizes)
        return [(self.table(i), self.n_inputs - n + i, self.n_outputs - PER_CATEGORY * (n - i)) for i in range(n)]


def _shape(ramps: _Ramps, unit: int, k: int) -> tuple[Real, Real, Real, Real]:
    shapes = ramps.shapes
    return shapes[unit, k, CENTRE], shapes[unit, k, SLOPE], shapes[unit, k, LOW], shapes[unit, k, HIGH]


def _four(weights: View, unit: int, k: int) -> tuple[Real, Real, Real, Real]:
    return weights[unit, 4 * k], weights[unit, 4 * k + 1], weights[unit, 4 * k + 2], weights[unit, 4 * k + 3]


def _embed(part: Part, x: View, ramps: _Ramps, weights: View, out: View) -> None:
    for unit in range(weights.shape[0]):
        first = 4 * unit
        for j in range(first, first + 4):
            for row in simd(part.size):
                out[j, row] = 0.0
        for k in range(ramps.counts[unit]):
            centre, slope, low, high = _shape(ramps, unit, k)
            w0, w1, w2, w3 = _four(weights, unit, k)
            for row in simd(part.size):
                ramp = min(max((x[unit, row] - centre) * slope, low), high)
                out[first, row] += w0 * ramp
                out[first + 1, row] += w1 * ramp
                out[first + 2, row] += w2 * ramp
                out[first + 3, row] += w3 * ramp


def _ramp_gradients(part: Part, x: View, ramps: _Ramps, delta: View, out: View) -> None:
    """∂J/∂wₖ = Σ δ rampₖ(x), over the rows of all slabs."""
    n_rows, width = part.control.rows, x.shape[2]
    for unit in range(part.start, part.start + part.size):
        first = 4 * unit
        for k in range(ramps.counts[unit]):
            centre, slope, low, high = _shape(ramps, unit, k)
            g0 = g1 = g2 = g3 = 0.0
            for slab in range((n_rows + width - 1) // width):
                for row in simd(min(width, n_rows - slab * width)):
                    ramp = min(max((x[slab, unit, row] - centre) * slope, low), high)
                    g0 += ramp * delta[slab, first, row]
                    g1 += ramp * delta[slab, first + 1, row]
                    g2 += ramp * delta[slab, first + 2, row]
                    g3 += ramp * delta[slab, first + 3, row]
            out[unit, 4 * k], out[unit, 4 * k + 1], out[unit, 4 * k + 2], out[unit, 4 * k + 3] = g0, g1, g2, g3


def _ramp_slopes(part: Part, x: View, ramps: _Ramps, weights: View, delta: View, out: View) -> None:
    """∂J/∂x = Σₖ (δ · wₖ) rampₖ'(x)."""
    for unit in range(weights.shape[0]):
        first = 4 * unit
        for row in simd(part.size):
            out[unit, row] = 0.0
        for k in range(ramps.counts[unit]):
            centre, slope, low, high = _shape(ramps, unit, k)
            w0, w1, w2, w3 = _four(weights, unit, k)
            for row in simd(part.size):
                pull = w0 * delta[first, row] + w1 * delta[first + 1, row]
                pull += w2 * delta[first + 2, row] + w3 * delta[first + 3, row]
                line = (x[unit, row] - centre) * slope
                out[unit, row] += slope * pull if (low <= line) & (line < high) else 0.0


def _copy_units(part: Part, source: View, first_source: int, target: View, first_target: int, n_units: int) -> None:
    for unit in range(n_units):
        for row in simd(part.size):
            target[first_target + unit, row] = source[first_source + unit, row]


def _table_row(code: Real, table: View) -> int:
    """A code outside the table counts as 0, so no input reads other memory."""
    return int(code) if 0 <= code < table.shape[0] else 0


def _look_up(part: Part, x: View, source: int, table: View, out: View, first: int) -> None:
    for row in range(part.size):
        code = _table_row(x[source, row], table)
        for j in range(PER_CATEGORY):
            out[first + j, row] = table[code, j]


def _table_gradients(part: Part, x: View, source: int, delta: View, first: int, out: View) -> None:
    """Each row of the table gets the δ of the rows that picked it."""
    for code in range(out.shape[0]):
        for j in range(PER_CATEGORY):
            out[code, j] = 0.0
    n_rows, width = part.control.rows, x.shape[2]
    for slab in range((n_rows + width - 1) // width):
        for row in range(min(width, n_rows - slab * width)):
            code = _table_row(x[slab, source, row], out)
            for j in range(PER_CATEGORY):
                out[code, j] += delta[slab, first + j, row]
