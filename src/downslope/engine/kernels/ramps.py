"""The kernels of `ops.ramps`, which turns each number into four piecewise-linear functions of it.

They spell the four out, so that each ramp is computed once and the sums stay in registers.
"""

from typing import Any, NamedTuple

import numpy as np

from downslope.engine import Array
from downslope.engine.language.words import Part, Real, View, real, simd
from downslope.engine.runtime.buffers import Batch, Matrix
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan
from downslope.engine.shapes import CENTRE, HIGH, LOW, SLOPE


class _Ramps(NamedTuple):
    shapes: Any  # (numbers, ramps, 4)
    counts: Any  # the ramps in use, for each number

    @classmethod
    def of(cls, plan: Plan, shapes: Array) -> "_Ramps":
        return cls(shapes.astype(plan.dtype), np.count_nonzero(shapes[..., SLOPE], axis=1))


def _cycles(plan: Plan, shapes: Array) -> int:
    return 6 * int(np.count_nonzero(shapes[..., SLOPE])) * -(-plan.capacity // plan.lanes)


def embed(plan: Plan, x: Batch, weights: Matrix, out: Batch, shapes: Array) -> None:
    plan.call(_embed, x, _Ramps.of(plan, shapes), weights.array, out, cycles=_cycles(plan, shapes))


def gradient(plan: Plan, x: Batch, delta: Batch, out: Matrix, shapes: Array) -> Job:
    job, ramps = Job(x.n_units, -(-x.n_units // 8)), _Ramps.of(plan, shapes)
    job.call(_ramp_gradients, x.slabs, ramps, delta.slabs, out.array, cycles=2 * _cycles(plan, shapes))
    return job


def slopes(plan: Plan, x: Batch, weights: Matrix, delta: Batch, out: Batch, shapes: Array) -> None:
    plan.call(_ramp_slopes, x, _Ramps.of(plan, shapes), weights.array, delta, out, cycles=_cycles(plan, shapes))


def _shape(ramps: _Ramps, unit: int, k: int) -> tuple[Real, Real, Real, Real]:
    shapes = ramps.shapes
    return shapes[unit, k, CENTRE], shapes[unit, k, SLOPE], shapes[unit, k, LOW], shapes[unit, k, HIGH]


def _four(weights: View, unit: int, k: int) -> tuple[Real, Real, Real, Real]:
    return weights[unit, 4 * k], weights[unit, 4 * k + 1], weights[unit, 4 * k + 2], weights[unit, 4 * k + 3]


def _piece(ramps: _Ramps, weights: View, unit: int, k: int) -> tuple[Any, Any]:
    """A ramp's shape and weights. Past the last one in use, the ramp is 0."""
    at, is_used = min(k, ramps.counts[unit] - 1), real(k < ramps.counts[unit])
    centre, slope, low, high = _shape(ramps, unit, at)
    return (centre, slope, is_used * low, is_used * high), _four(weights, unit, at)


def _ramp(x: Real, shape: Any) -> Real:
    centre, slope, low, high = shape
    return min(max((x - centre) * slope, low), high)  # type: ignore[no-any-return]


def _embed(part: Part, x: View, ramps: _Ramps, weights: View, out: View) -> None:
    """Three ramps at a time, since storing the sums costs more than a ramp does."""
    for unit in range(weights.shape[0]):
        first = 4 * unit
        for j in range(first, first + 4):
            for row in simd(part.size):
                out[j, row] = 0.0
        for k in range(0, ramps.counts[unit], 3):
            shape_a, u = _piece(ramps, weights, unit, k)
            shape_b, v = _piece(ramps, weights, unit, k + 1)
            shape_c, w = _piece(ramps, weights, unit, k + 2)
            for row in simd(part.size):
                a, b, c = _ramp(x[unit, row], shape_a), _ramp(x[unit, row], shape_b), _ramp(x[unit, row], shape_c)
                out[first, row] += u[0] * a + v[0] * b + w[0] * c
                out[first + 1, row] += u[1] * a + v[1] * b + w[1] * c
                out[first + 2, row] += u[2] * a + v[2] * b + w[2] * c
                out[first + 3, row] += u[3] * a + v[3] * b + w[3] * c


def _ramp_gradients(part: Part, x: View, ramps: _Ramps, delta: View, out: View) -> None:
    """∂J/∂wₖ = Σ δ rampₖ(x), over the rows of all slabs."""
    n_rows, width = part.control.rows, x.shape[2]
    for unit in range(part.start, part.start + part.size):
        first = 4 * unit
        for k in range(ramps.counts[unit]):
            shape = _shape(ramps, unit, k)
            g0 = g1 = g2 = g3 = 0.0
            for slab in range((n_rows + width - 1) // width):
                for row in simd(min(width, n_rows - slab * width)):
                    ramp = _ramp(x[slab, unit, row], shape)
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
