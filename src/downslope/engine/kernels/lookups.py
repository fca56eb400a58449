"""The kernels of `ops.lookup`: the sum of the rows of a table that a row's codes pick."""

from downslope.engine.language.words import LANES, Part, View, simd
from downslope.engine.runtime.buffers import Batch, Matrix
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan
from downslope.errors import InputError

_LEAST_BLOCK = 256  # rows of a table. Each block of a gradient goes through all the codes.


def look_up(plan: Plan, codes: Batch, table: Matrix, out: Batch, _: None) -> None:
    plan.call(_look_up, codes, table.array, out, cycles=plan.capacity * codes.n_units * out.n_units)


def gradient(plan: Plan, codes: Batch, delta: Batch, out: Matrix, _: object) -> Job:
    """Each row of the table gets the δ of the rows that picked it. `look_up` has checked the codes."""
    job = Job(out.shape[0], max(_LEAST_BLOCK, -(-out.shape[0] // 8)))
    cycles = plan.capacity * codes.n_units * delta.n_units + out.storage.size // plan.lanes
    job.call(_add_to_rows, codes.slabs, delta.slabs, out.storage, cycles=cycles, mode=plan.padded_mode)
    return job


def _look_up(part: Part, codes: View, table: View, out: View) -> None:
    for unit in range(out.shape[0]):
        for row in simd(part.size):
            out[unit, row] = 0.0
    for column in range(codes.shape[0]):
        for row in range((part.size + LANES - 1) & -LANES):
            code = codes[column, min(row, part.size - 1)]
            if not (0 <= code < table.shape[0] and code == int(code)):
                raise InputError("An Embedding got a code that is not a whole number from 0 to its categories less 1.")
            for unit in range(out.shape[0]):
                out[unit, row] += table[int(code), unit]


def _add_to_rows(part: Part, codes: View, delta: View, gradient: View) -> None:
    for code in range(part.start, part.start + part.size):
        for unit in simd(gradient.shape[1]):
            gradient[code, unit] = 0.0
    n_slabs, n_units, width = delta.shape
    for slab in range(n_slabs):
        for column in range(codes.shape[1]):
            for row in range(min(width, part.control.rows - slab * width)):
                code = int(codes[slab, column, row])
                if part.start <= code < part.start + part.size:
                    for unit in range(n_units):
                        gradient[code, unit] += delta[slab, unit, row]
