"""The loops that cover a matrix with register tiles. Strides are in bytes."""

from typing import Any, NamedTuple

from downslope.engine.language.machine import dot_tiles, product_tile, transpose_tile
from downslope.engine.language.tile_shapes import (
    CONTINUE,
    DOT_COLUMNS,
    DOT_ROWS,
    FLAT_DOT_COLUMNS,
    TILE_ROWS,
    TILE_VECTORS,
)
from downslope.engine.language.words import LANES, PAIRED, Part, View, simd

# An axis is a fixed length, or one of these:
PART = -1  # the call's range of work
ROWS = -2  # the rows of the batch


class Axes(NamedTuple):
    m: int
    n: int
    k: int


class Scalars(NamedTuple):
    """a[m, k], read a number at a time. k comes in runs, since the rows of a batch come in slabs."""

    data: Any
    m_stride: int
    k_stride: int
    run: int
    run_stride: int
    ahead: int  # where to start prefetching what the next tile reads, from the start of a run
    ahead_stride: int


class Vectors(NamedTuple):
    """Rows that are read or written a vector at a time. They come in panels: a slab, or a strip of a matrix."""

    data: Any
    stride: int
    panel_stride: int
    group_stride: int = 0  # in a result whose k is PART: between the sums of one group of rows and the next


class Finish(NamedTuple):
    """What to do to the sums while they are still in registers."""

    steps: int
    bias: Any
    factors: Any  # laid out like the result


def span(part: Part, axis: int) -> tuple[int, int]:
    if axis == PART:
        return part.start, part.start + part.size
    return 0, part.control.rows if axis == ROWS else axis


def _result(part: Part, axes: Axes, c: Vectors) -> Any:
    return c.data.address + (part.number * c.group_stride if axes.k == PART else 0)


def product(part: Part, axes: Axes, width: int, depth: int, a: Scalars, b: Vectors, c: Vectors, finish: Finish) -> None:
    """c[m, n] = Σₖ a[m, k] b[k, n]. A block of b, `width` by `depth`, stays in the cache while all of a meets it.

    Each sum runs in the order of k, so its bits depend on neither the blocks nor the range of work.
    """
    m_start, m_stop = span(part, axes.m)
    n_start, n_stop = span(part, axes.n)
    k_start, k_stop = span(part, axes.k)
    if PAIRED and axes.k < 0:  # The sum is over the rows of the batch.
        k_start, k_stop = k_start >> 1, (k_stop + 1) >> 1
    result, panel = _result(part, axes, c), part.number if axes.n == PART else 0
    while n_start < n_stop:
        k, at_a = k_start, a.data.address + (k_start // a.run * a.run_stride if k_start else 0)
        while k < k_stop:
            length = min(depth, k_stop - k)
            steps = (CONTINUE if k > k_start else 0) | (finish.steps if k + length == k_stop else 0)
            starts = at_a, b.data.address + panel * b.panel_stride + k * b.stride, result + panel * c.panel_stride
            cover((m_start, m_stop), min(width, n_stop - n_start), length, steps, starts, a, b.stride, c, finish)
            k += depth
            if k < k_stop:
                at_a += depth // a.run * a.run_stride
        n_start += width
        panel += 1


def small_product(part: Part, m: int, k: int, a: Scalars, b: Vectors, c: Vectors, finish: Finish) -> None:
    """`product` for one slab and a matrix that needs no blocks. What cannot happen here is compiled away.

    b and c are both batches, so they have one stride.
    """
    starts = (
        a.data.address,
        b.data.address + part.number * b.panel_stride,
        c.data.address + part.number * c.panel_stride,
    )
    in_one_run = Scalars(a.data, a.m_stride, a.k_stride, k, 0, 0, 0)
    cover((0, m), part.size, k, finish.steps & ~CONTINUE, starts, in_one_run, c.stride, c, finish)


def cover(
    rows: tuple[int, int],
    n: int,
    k: int,
    steps: int,
    starts: tuple[int, int, int],
    a: Scalars,
    b_stride: int,
    c: Vectors,
    finish: Finish,
) -> None:
    """Cover these rows of one block with tiles. `starts` are the block's addresses in a, b and c."""
    (m, m_stop), (at_a, at_b, at_c), size = rows, starts, c.data.itemsize
    n_vectors, factors = (n + LANES - 1) // LANES, finish.factors.address - c.data.address
    while m < m_stop:
        left = m_stop - m
        height = TILE_ROWS if left >= TILE_ROWS and left != 8 else 4 if left >= 4 else 2 if left >= 2 else 1
        v = 0
        while v < n_vectors:
            left = n_vectors - v  # The last two tiles share evenly, since a narrow one is slow.
            breadth = left if left <= TILE_VECTORS else min(TILE_VECTORS, (left + 1) >> 1)
            product_tile(
                c.data,
                (height, breadth, k, steps),
                (at_a + m * a.m_stride, a.m_stride, a.k_stride, a.run, a.run_stride, a.ahead, a.ahead_stride),
                (at_b + v * LANES * size, b_stride),
                (at_c + m * c.stride + v * LANES * size, c.stride, finish.bias.address + m * size, factors),
            )
            v += breadth
        m += height


def dots(part: Part, axes: Axes, width: int, strip: int, a: Vectors, b: Vectors, c: Vectors) -> None:
    """c[m, n] = Σₖ a[m, k] b[n, k], where k comes in panels of `width`.

    Each strip of b's rows stays in the cache while every row of a meets it.
    """
    k_start, k_stop = span(part, axes.k)
    first, n_stop = span(part, axes.n)
    size, panel = b.data.itemsize, k_start // width if k_start else 0
    at_a, at_b = a.data.address + panel * a.panel_stride, b.data.address + panel * b.panel_stride
    at_c = _result(part, axes, c)
    while first < n_stop:
        last = min(first + strip, n_stop)
        m, m_stop = span(part, axes.m)
        while m < m_stop:
            height, widest = (DOT_ROWS, DOT_COLUMNS) if m_stop - m >= DOT_ROWS else (1, FLAT_DOT_COLUMNS)
            n = first
            while n < last:
                breadth = widest if last - n >= widest else DOT_COLUMNS if last - n >= DOT_COLUMNS else 1
                n_columns = (last - n) & -breadth
                dot_tiles(
                    b.data,
                    (height, breadth, n_columns, (k_stop - k_start) * size, width * size),
                    (at_a + m * a.stride, a.stride, a.panel_stride),
                    (at_b + n * b.stride, b.stride, b.panel_stride),
                    (at_c + m * c.stride + n * size, c.stride),
                )
                n += n_columns
            m += height
        first = last


def add_groups(part: Part, sums: View, bounds: View, stride: int, out: View) -> None:
    """Add up, in their order, the sums of the groups that this batch reaches. The range is rows of `stride` numbers."""
    first, group = part.start * stride, 1
    for i in simd(part.size * stride):
        out[first + i] = sums[0, first + i]
    while bounds[group] < part.control.rows:
        for i in simd(part.size * stride):
            out[first + i] += sums[group, first + i]
        group += 1


def transpose(part: Part, n_rows: int, n_columns: int, width: int, source: Vectors, target: Vectors) -> None:
    """target[j, i] = source[i, j], with i in panels of `width`, for one slab of the batch.

    One of the two counts is PART. If it is the columns, the source is a batch; otherwise the target is.
    """
    size = source.data.itemsize
    at_source, at_target = source.data.address, target.data.address
    if n_columns == PART:
        n_columns = ((part.size + LANES - 1) & -LANES) >> PAIRED  # with the padding, lest an earlier batch's rows stay
        at_source += part.number * source.panel_stride
        at_target += (part.start >> PAIRED) * target.stride
    else:
        n_rows = part.size
    i = in_panel = 0
    while i < n_rows:
        j = 0
        while j < n_columns:
            transpose_tile(
                source.data,
                (n_rows - i, n_columns - j),
                (at_source + i * source.stride + j * size, source.stride),
                None,
                (at_target + j * target.stride + in_panel * size, target.stride),
            )
            j += LANES
        i += LANES
        in_panel += LANES
        if in_panel == width:
            in_panel, at_target = 0, at_target + target.panel_stride
