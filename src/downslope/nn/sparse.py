"""A first layer for sparse rows. Its products touch only the weights of the inputs that are not 0."""

from dataclasses import dataclass
from typing import Any

from downslope.engine.kernels import elementwise
from downslope.engine.language.words import LANES, Part, View, simd
from downslope.engine.products.batch_sums import row_sum
from downslope.engine.runtime.buffers import Batch, aligned_zeros
from downslope.engine.runtime.plan import Job
from downslope.nn.layers import Dense
from downslope.nn.layouts import SparseBatch
from downslope.nn.parameters import Tensors
from downslope.nn.tape import Tape

_BLOCK_BYTES = 64 * 1024  # of the gradient. It stays in L2 with the weights and the optimizer's memory.
_ENTRIES_PER_ROW = 30  # a guess, by which threads are given their shares


@dataclass(frozen=True)
class SparseDense(Dense):
    """`Dense`, with the same parameters, for a `SparseBatch`.

    The weights of a wide layer are stored with a row for each input, and those of a narrow one with a row for each
    unit. So each product comes in two forms.
    """

    def forward(self, tape: Tape, x: Any) -> tuple[Batch, Any]:
        plan, W = tape.plan, tape.values.matrix(self.weights)
        z, cycles = plan.batch(self.n_outputs), _ENTRIES_PER_ROW * plan.capacity * (2 + self.n_outputs // plan.lanes)
        if W.transposed:
            plan.call(_narrow_product, x, W.storage, z, cycles=cycles)
        else:
            sums = aligned_zeros((plan.n_slabs, W.storage.shape[1]), plan.dtype)
            plan.call(_wide_product, x, W.storage, sums, z, cycles=cycles)
        elementwise.add_bias(plan, z, tape.values.matrix(self.biases))
        return z, x

    def gradients(self, tape: Tape, x: Any, delta: Batch, out: Tensors) -> dict[str, Job]:
        plan, gradient = tape.plan, out.matrix(self.weights)
        storage = gradient.storage
        by_rows = aligned_zeros((plan.capacity, delta.padded.shape[1]), plan.dtype)
        plan.call(_to_rows, delta, by_rows, cycles=plan.capacity * self.n_outputs)
        cycles = storage.size // plan.lanes + _ENTRIES_PER_ROW * by_rows.size // plan.lanes
        # Each block searches every row for its columns, so it should have more work than that.
        job = Job(len(storage), 1 if gradient.transposed else max(plan.capacity, _BLOCK_BYTES // storage.strides[0]))
        if gradient.transposed:
            job.call(_narrow_gradient, x, by_rows, storage, cycles=cycles)
        else:
            job.call(_wide_gradient, x, by_rows, self.n_outputs, storage, cycles=cycles)
        return {self.weights: job, self.biases: row_sum(plan, delta, out.matrix(self.biases))}


def _entries(x: SparseBatch, row: int) -> tuple[int, int]:
    number = x.numbers[row]
    return x.starts[number], x.starts[number + 1]


def _fill_vector(part: Part, z: View) -> None:
    """The lanes past the last row hold copies of it, as in a dense batch."""
    for unit in range(z.shape[0]):
        for row in range(part.size, (part.size + LANES - 1) & -LANES):
            z[unit, row] = z[unit, part.size - 1]


def _wide_product(part: Part, x: SparseBatch, W: View, sums: View, z: View) -> None:
    for row in range(part.size):
        for unit in simd(z.shape[0]):
            sums[part.number, unit] = 0.0
        start, stop = _entries(x, part.start + row)
        for entry in range(start, stop):
            column, value = x.columns[entry], x.values[entry]
            for unit in simd(z.shape[0]):
                sums[part.number, unit] += value * W[column, unit]
        for unit in range(z.shape[0]):
            z[unit, row] = sums[part.number, unit]
    _fill_vector(part, z)


def _narrow_product(part: Part, x: SparseBatch, W: View, z: View) -> None:
    for row in range(part.size):
        start, stop = _entries(x, part.start + row)
        for unit in range(z.shape[0]):
            total = 0.0
            for entry in range(start, stop):
                total += x.values[entry] * W[unit, x.columns[entry]]
            z[unit, row] = total
    _fill_vector(part, z)


def _to_rows(part: Part, delta: View, by_rows: View) -> None:
    for row in range(part.size):
        for unit in range(delta.shape[0]):
            by_rows[part.start + row, unit] = delta[unit, row]


def _wide_gradient(part: Part, x: SparseBatch, delta: View, n_units: int, gradient: View) -> None:
    """For the inputs in this block."""
    _clear(part, gradient)
    for row in range(part.control.rows):
        entry, stop = _entries(x, row)
        entry = _first_from(x.columns, entry, stop, part.start)
        while entry < stop and x.columns[entry] < part.start + part.size:
            column, value = x.columns[entry], x.values[entry]
            for unit in simd(n_units):
                gradient[column, unit] += value * delta[row, unit]
            entry += 1


def _narrow_gradient(part: Part, x: SparseBatch, delta: View, gradient: View) -> None:
    """For one unit."""
    _clear(part, gradient)
    for row in range(part.control.rows):
        start, stop = _entries(x, row)
        for entry in range(start, stop):
            gradient[part.start, x.columns[entry]] += x.values[entry] * delta[row, part.start]


def _clear(part: Part, gradient: View) -> None:
    for i in range(part.start, part.start + part.size):
        for j in simd(gradient.shape[1]):
            gradient[i, j] = 0.0


def _first_from(columns: View, start: int, stop: int, column: int) -> int:
    """The first entry of a row that is in this column or a later one, by bisection."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if columns[middle] < column else (start, middle)
    return start
