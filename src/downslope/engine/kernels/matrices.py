"""Jobs on matrices of a fixed shape. The padding of an operand or a result may hold anything."""

from math import sqrt

from downslope.engine.language.tile_shapes import TILE_ROWS
from downslope.engine.language.words import Part, View, larger, real, simd
from downslope.engine.products.loops import PART, Axes, Scalars, product, transpose
from downslope.engine.products.operands import BLOCK_BYTES, even_block, flat, no_finish, strips, task_block
from downslope.engine.runtime.buffers import Matrix, aligned_zeros, line_length
from downslope.engine.runtime.jobs import Job, Kernel
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.slabs import SLAB_BYTES

_NEGLIGIBLE = 1e-30  # as a sum of squares, among numbers that were at most 1


def by_stored_rows(plan: Plan, out: Matrix, kernel: Kernel, *arguments: object, cycles: int) -> Job:
    """Blocks are long, since the next job will want their results in one core."""
    job = Job(len(out.storage), task_block(len(out.storage), cycles // 16, 2 * TILE_ROWS))
    job.call(kernel, *arguments, cycles=cycles, mode=plan.padded_mode)
    return job


def _in_one_piece(plan: Plan, size: int, kernel: Kernel, *arguments: object, cycles: int) -> Job:
    job = Job(size, size)
    job.call(kernel, *arguments, cycles=cycles, mode=plan.padded_mode)
    return job


def multiply(plan: Plan, a: Matrix, b: Matrix, out: Matrix) -> Job:
    """out = a @ b, where b and out are stored by rows."""
    (m, k), n, size = a.shape, b.shape[1], plan.dtype.itemsize
    m_stride, k_stride = (size, a.storage.strides[0]) if a.transposed else (a.storage.strides[0], size)
    width = even_block(n, SLAB_BYTES // size, line_length(plan.dtype))
    depth = even_block(k, BLOCK_BYTES // (width * size), 1)
    scalars = Scalars(flat(a.storage), m_stride, k_stride, depth, depth * k_stride, 0, 0)
    operands = scalars, strips(b.storage, width), strips(out.storage, width), no_finish(out.storage)
    cycles = m * (k + 2) * -(-n // plan.lanes) // 2
    return by_stored_rows(plan, out, product, Axes(PART, n, k), width, depth, *operands, cycles=cycles)


def restack(plan: Plan, x: Matrix, out: Matrix) -> Job:
    """Copy a matrix that is stored by rows to one that is stored by columns, or the other way round."""
    arguments = PART, len(out.storage), 0, strips(x.storage, 0), strips(out.storage, 0)
    return _in_one_piece(plan, len(x.storage), transpose, *arguments, cycles=4 * x.storage.size // plan.lanes)


def column_maxima(plan: Plan, x: Matrix, out: Matrix, _: None) -> Job:
    return _in_one_piece(plan, x.shape[1], _column_maxima, x.storage, out.storage, cycles=x.storage.size // plan.lanes)


def _column_maxima(part: Part, x: View, out: View) -> None:
    for j in simd(part.size):
        out[0, j] = x[0, j]
    for i in range(1, x.shape[0]):
        for j in simd(part.size):
            out[0, j] = larger(out[0, j], x[i, j])


def power_iteration(plan: Plan, a: Matrix, q: Matrix, out: Matrix, every: int) -> Job:
    """out = the orthogonal factor of a @ q when that is due, and else q. All are stored by rows, and out may be q.

    LAPACK would share large matrices among threads of its own, whose number changes the last bits.
    """
    n, length = out.storage.shape
    scratch = aligned_zeros((n + 1, length), plan.dtype)
    cycles = 4 * n * n * length // (plan.lanes * every)
    return _in_one_piece(plan, n, _power_iteration, a.storage, q.storage, out.storage, scratch, every, cycles=cycles)


def _power_iteration(part: Part, a: View, q: View, out: View, s: View, every: int) -> None:
    n, t = part.size, part.control.step
    if t > every and t % every:
        for i in range(0 if out.address == q.address else n):
            for j in simd(n):
                out[i, j] = q[i, j]
        return
    _multiply_and_scale(a, q, s, n)
    for k in range(n):  # Householder's reflections make s triangular. Each is kept in the column that it has cleared.
        _find_reflection(s, k, n)
        _reflect(s, s, k, k + 1, n)
    for i in range(n):
        for j in simd(n):
            out[i, j] = 0.0
        out[i, i] = 1.0
    for k in range(n - 1, -1, -1):
        _reflect(out, s, k, k, n)


def _multiply_and_scale(a: View, q: View, s: View, n: int) -> None:
    """s = a @ q, or a if q is still 0. Columns are scaled to a largest number of 1, so that squares stay in range."""
    is_first = True
    for j in range(n):
        is_first &= q[0, j] == 0
        s[n, j] = 0.0
    for i in range(n):
        for j in simd(n):
            s[i, j] = a[i, j] if is_first else 0.0
        for k in range(n):
            factor = a[i, k]
            for j in simd(n):
                s[i, j] += factor * q[k, j]
        for j in simd(n):
            s[n, j] = larger(s[n, j], abs(s[i, j]))
    for i in range(n):
        for j in simd(n):
            s[i, j] = s[i, j] / s[n, j] if s[n, j] > 0 else 0.0


def _find_reflection(s: View, k: int, n: int) -> None:
    """Replace column k, from row k down, by the u for which 1 − u uᵀ takes it to a multiple of its first axis."""
    squares = real(0)
    for i in range(k, n):
        squares += s[i, k] * s[i, k]
    length = sqrt(squares)
    scale = 1 / sqrt(length * (length + abs(s[k, k]))) if squares > _NEGLIGIBLE else 0.0
    s[k, k] += length if s[k, k] >= 0 else -length
    for i in range(k, n):
        s[i, k] *= scale


def _reflect(x: View, s: View, k: int, first: int, n: int) -> None:
    """x −= u (uᵀ x) in the columns from `first` on, for the u in column k of s. The last row of s is scratch."""
    for j in simd(n):
        s[n, j] = 0.0
    for i in range(k, n):
        u = s[i, k]
        for j in simd(n):
            s[n, j] += u * x[i, j]
    for j in range(first):
        s[n, j] = 0.0
    for i in range(k, n):
        u = s[i, k]
        for j in simd(n):
            x[i, j] -= u * s[n, j]
