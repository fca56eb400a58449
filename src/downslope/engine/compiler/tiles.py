"""The three register tiles under every matrix product, in LLVM vectors as wide as the CPU's.

Addresses and strides are in bytes. The first argument of each tile only gives its precision.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from downslope.engine.compiler.intrinsics import BYTES, I32, call_llvm, emit_prefetch, implements
from downslope.engine.compiler.views import I64, Node
from downslope.engine.cpu import VECTOR_BYTES
from downslope.engine.language import tile_shapes


def loop_hints(module: Any, hints: list[list[Any]]) -> Node:
    node = Node(module)
    node.operands = (node, *(module.add_metadata(hint) for hint in hints))
    return node


class _BFloat(ir.Type):  # type: ignore[misc]
    """llvmlite lacks this type."""

    def __str__(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


class _Vectors:
    """An IR builder that speaks of vectors and byte addresses."""

    def __init__(self, builder: Any, number: Any) -> None:
        self.builder, self.number = builder, number
        self.itemsize = 4 if number == ir.FloatType() else 8
        self.lanes = VECTOR_BYTES // self.itemsize
        self.vector = ir.VectorType(number, self.lanes)
        self.name = f"v{self.lanes}f{8 * self.itemsize}"
        self.zero = self.vector(None)

    def pointer(self, address: Any) -> Any:
        return self.builder.inttoptr(address, BYTES)

    def step(self, pointer: Any, stride: Any, times: int = 1) -> Any:
        offset = I64(stride * times) if isinstance(stride, int) else self.builder.mul(stride, I64(times))
        return self.builder.gep(pointer, [offset])

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.vector.as_pointer()), align=self.itemsize)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=self.itemsize)

    def shuffle(self, x: Any, y: Any, picks: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(x, y, ir.VectorType(I32, len(picks))([I32(pick) for pick in picks]))

    def splat(self, value: Any) -> Any:
        one = self.builder.insert_element(ir.VectorType(value.type, self.lanes)(ir.Undefined), value, I32(0))
        return self.shuffle(one, one, [0] * self.lanes)

    def broadcast(self, pointer: Any) -> Any:
        return self.splat(self.builder.load(self.builder.bitcast(pointer, self.number.as_pointer())))

    def multiply_add(self, x: Any, y: Any, total: Any) -> Any:
        return call_llvm(self.builder, f"llvm.fmuladd.{self.name}", self.vector, x, y, total)

    def multiply_add_pairs(self, x: Any, y: Any, total: Any) -> Any:
        halves = [self.builder.bitcast(one, ir.VectorType(_BFloat(), 2 * self.lanes)) for one in (x, y)]
        return call_llvm(self.builder, "llvm.x86.avx512bf16.dpbf16ps.512", self.vector, total, *halves)

    def minimum(self, x: Any, y: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", x, y), x, y)

    def loop(self, n: Any, stride: Any, values: list[Any], body: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
        """`for i in range(0, n, stride): values = body(i, values)`, where n > 0."""
        builder = self.builder
        before, top = builder.block, builder.append_basic_block()
        builder.branch(top)
        builder.position_at_end(top)
        index, *carried = phis = [builder.phi(value.type) for value in (n, *values)]
        results = body(index, carried)
        following = builder.add(index, stride)
        for phi, first, later in zip(phis, (I64(0), *values), (following, *results), strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, builder.block)
        after = builder.append_basic_block()
        jump = builder.cbranch(builder.icmp_signed("<", following, n), top, after)
        jump.set_metadata("llvm.loop", loop_hints(builder.module, [["llvm.loop.unroll.disable"]]))
        builder.position_at_end(after)
        return results

    def when(self, condition: Any, values: list[Any], change: Callable[[], list[Any]]) -> list[Any]:
        """`change() if condition else values`, as a branch."""
        builder, before = self.builder, self.builder.block
        with builder.if_then(condition):
            changed, inside = change(), builder.block
        phis = [builder.phi(value.type) for value in values]
        for phi, old, new in zip(phis, values, changed, strict=True):
            phi.add_incoming(old, before)
            phi.add_incoming(new, inside)
        return phis

    def for_shape(self, rows: Any, columns: Any, shapes: Sequence[tuple[int, int]], emit: Callable[..., None]) -> None:
        """Emit each shape's code, and jump to the one that is asked for."""
        builder, after = self.builder, self.builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(rows, I64(16)), columns), after)
        for shape in shapes:
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(I64(16 * shape[0] + shape[1]), builder.block)
            emit(*shape)
            builder.branch(after)
        builder.position_at_end(after)


def _tile(like: Any, arguments: list[Any], emit: Callable[..., None]) -> tuple[Any, Any]:
    """An intrinsic whose arguments are tuples of integers."""
    kinds = [types.UniTuple(types.int64, len(a)) if isinstance(a, types.BaseTuple) else a for a in arguments]

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        values = [cgutils.unpack_tuple(builder, a) if isinstance(a.type, ir.ArrayType) else a for a in args[1:]]
        emit(_Vectors(builder, context.get_value_type(like.dtype)), *values)
        return context.get_dummy_value()

    return types.none(like, *kinds), codegen


@implements
def product_tile(typing: Any, like: Any, shape: Any, a: Any, b: Any, c: Any) -> Any:
    """c[m, n] = Σₖ a[m, k] b[k, n], with n in the lanes. Each a[m, k] is broadcast, so `a` can have any strides.

    shape: rows, vectors, length of k, steps (flags from `tile_shapes`)
    a: address, m stride, k stride, length of a run of k, stride between runs; how far beyond a run to start
       prefetching, and by how much to move on at each k
    b: address, k stride
    c: address, m stride, address of the bias by m, distance to a matrix of c's layout to multiply or gate by
    """
    return _tile(like, [shape, a, b, c], _product)


@implements
def paired_product_tile(typing: Any, like: Any, shape: Any, a: Any, b: Any, c: Any) -> Any:
    """The same, where each number of a and of b is a pair of bfloat16."""
    return _tile(like, [shape, a, b, c], partial(_product, is_paired=True))


def _product(v: _Vectors, shape: Any, a: Any, b: Any, c: Any, is_paired: bool = False) -> None:
    builder, multiply_add = v.builder, v.multiply_add_pairs if is_paired else v.multiply_add
    depth, steps = shape[2:]
    a_start, m_stride, k_stride, run, run_stride, ahead, ahead_stride = a

    def asked(step: int) -> Any:
        return builder.icmp_signed("!=", builder.and_(steps, I64(step)), I64(0))

    def emit(n_rows: int, n_vectors: int) -> None:
        cells = list(product(range(n_rows), range(n_vectors)))

        def places(distance: Any = 0) -> list[Any]:
            rows = [v.step(v.step(v.pointer(c[0]), distance), c[1], m) for m in range(n_rows)]
            return [v.step(rows[m], VECTOR_BYTES, n) for m, n in cells]

        def one_k(_: Any, values: list[Any]) -> list[Any]:
            coming, at_a, at_b, *sums = values
            emit_prefetch(builder, coming)
            xs = [v.broadcast(v.step(at_a, m_stride, m)) for m in range(n_rows)]
            ys = [v.load(v.step(at_b, VECTOR_BYTES, n)) for n in range(n_vectors)]
            sums = [multiply_add(xs[m], ys[n], total) for (m, n), total in zip(cells, sums, strict=True)]
            return [v.step(coming, ahead_stride), v.step(at_a, k_stride), v.step(at_b, b[1]), *sums]

        def one_run(k: Any, values: list[Any]) -> list[Any]:
            length = v.minimum(run, builder.sub(depth, k))
            results = v.loop(length, I64(1), [v.step(values[0], ahead), *values], one_k)
            return [v.step(values[0], run_stride), *results[2:]]

        def add_bias() -> list[Any]:
            biases = [v.broadcast(v.step(v.pointer(c[2]), v.itemsize, m)) for m in range(n_rows)]
            return [builder.fadd(total, biases[m]) for (m, _), total in zip(cells, sums, strict=True)]

        def rectify() -> list[Any]:
            return [builder.select(builder.fcmp_ordered("<", total, v.zero), v.zero, total) for total in sums]

        def multiply() -> list[Any]:
            return [builder.fmul(total, v.load(place)) for total, place in zip(sums, places(c[3]), strict=True)]

        def gate() -> list[Any]:
            is_open = [builder.fcmp_ordered(">", v.load(place), v.zero) for place in places(c[3])]
            return [builder.select(*pair, v.zero) for pair in zip(is_open, sums, strict=True)]

        sums = v.when(asked(tile_shapes.CONTINUE), [v.zero] * len(cells), lambda: [v.load(p) for p in places()])
        sums = v.loop(depth, run, [v.pointer(a_start), v.pointer(b[0]), *sums], one_run)[2:]
        sums = v.when(asked(tile_shapes.ADD_BIAS), sums, add_bias)
        sums = v.when(asked(tile_shapes.RECTIFY), sums, rectify)
        sums = v.when(asked(tile_shapes.MULTIPLY), sums, multiply)
        sums = v.when(asked(tile_shapes.GATE), sums, gate)
        for total, place in zip(sums, places(), strict=True):
            v.store(total, place)

    v.for_shape(shape[0], shape[1], tile_shapes.PRODUCT_TILES, emit)


@implements
def pair_neighbours(typing: Any, like: Any, source: Any, target: Any, n: Any) -> Any:
    def emit(v: _Vectors, source: Any, target: Any, n: Any) -> None:
        def one_vector(i: Any, _: list[Any]) -> list[Any]:
            numbers, halves = v.load(v.step(v.pointer(source), i, 4)), ir.VectorType(_BFloat(), v.lanes)
            rounded = call_llvm(v.builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", halves, numbers)
            v.store(rounded, v.step(v.pointer(target), i, 2))
            return []

        v.loop(n, I64(v.lanes), [], one_vector)

    return _tile(like, [types.int64] * 3, emit)


@implements
def dot_tiles(typing: Any, like: Any, shape: Any, a: Any, b: Any, c: Any) -> Any:
    """c[m, n] = Σₖ a[m, k] b[n, k], with k in the lanes and rounded up to whole vectors.

    shape: rows of a, rows of b in one tile and in all, length of k in bytes, length of a run of k in bytes
    a, b: address, row stride, stride between runs
    c: address, m stride
    """
    return _tile(like, [shape, a, b, c], _dots)


def _dots(v: _Vectors, shape: Any, a: Any, b: Any, c: Any) -> None:
    builder = v.builder
    n_in_all, depth, run = shape[2:]

    def emit(n_rows: int, n_columns: int) -> None:
        starts = [v.pointer(b[0]), v.pointer(c[0])]
        v.loop(n_in_all, I64(n_columns), starts, lambda _, starts: one_tile(n_rows, n_columns, *starts))

    def one_tile(n_rows: int, n_columns: int, b_start: Any, c_start: Any) -> list[Any]:
        cells = list(product(range(n_rows), range(n_columns)))

        def one_run(k: Any, values: list[Any]) -> list[Any]:
            at_a, at_b, *sums = values

            def one_vector(offset: Any, sums: list[Any]) -> list[Any]:
                xs = [v.load(v.step(v.step(at_a, a[1], m), offset)) for m in range(n_rows)]
                ys = [v.load(v.step(v.step(at_b, b[1], n), offset)) for n in range(n_columns)]
                return [v.multiply_add(xs[m], ys[n], total) for (m, n), total in zip(cells, sums, strict=True)]

            sums = v.loop(v.minimum(run, builder.sub(depth, k)), I64(VECTOR_BYTES), sums, one_vector)
            return [v.step(at_a, a[2]), v.step(at_b, b[2]), *sums]

        sums = v.loop(depth, run, [v.pointer(a[0]), b_start, *[v.zero] * len(cells)], one_run)[2:]
        for evens, odds in _halvings(v.lanes, 16 // v.itemsize):
            pairs = zip(sums[::2], sums[1::2] or sums, strict=True)
            sums = [builder.fadd(v.shuffle(x, y, evens), v.shuffle(x, y, odds)) for x, y in pairs]
        piece = min(n_columns, v.lanes)
        for cell in range(0, len(cells), piece):
            (m, n), (vector, lane) = cells[cell], divmod(cell, v.lanes)
            place = v.step(v.step(c_start, c[1], m), v.itemsize, n)
            v.store(v.shuffle(sums[vector], sums[vector], range(lane, lane + piece)), place)
        return [v.step(b_start, b[1], n_columns), v.step(c_start, v.itemsize, n_columns)]

    v.for_shape(shape[0], shape[1], tile_shapes.DOT_TILES, emit)


def _halvings(lanes: int, block: int) -> Iterator[tuple[list[int], list[int]]]:
    """Picks that add neighbouring lanes of two vectors into one, again and again until each sum is a single lane.

    The first rounds, which have the most vectors, stay within blocks of 16 bytes, where shuffles are cheapest.
    """
    starts = range(0, lanes, block)
    within = [vector + start + lane for start in starts for vector in (0, lanes) for lane in range(0, block, 2)]
    across = [start + lane for start in range(0, 2 * lanes, 2 * block) for lane in range(block)]
    for picks, step, size in ((within, 1, block), (across, block, lanes // block)):
        for _ in range(size.bit_length() - 1):
            yield picks, [pick + step for pick in picks]


@implements
def transpose_tile(typing: Any, like: Any, shape: Any, source: Any, offsets: Any, target: Any) -> Any:
    """target[j, i] = source[i, j], for a square of one vector a side.

    shape: rows and columns of the source that exist. Its last row stands in for the missing ones, and missing
    columns are neither read nor written.
    source, target: address, row stride
    offsets: None, or the address of a vector's worth of offsets from the source, which pick its rows
    """
    return _tile(like, [shape, source, offsets, target], _transpose)


def _transpose(v: _Vectors, shape: Any, source: Any, offsets: Any, target: Any) -> None:
    builder, lanes = v.builder, v.lanes
    n_rows, n_columns = shape

    def start(i: int) -> Any:
        if offsets.type == I64:
            offset = builder.load(builder.gep(builder.inttoptr(offsets, I64.as_pointer()), [I64(i)]))
        else:
            offset = builder.mul(v.minimum(I64(i), builder.sub(n_rows, I64(1))), source[1])
        return v.step(v.pointer(source[0]), offset)

    def row(i: int, width: int, is_whole: bool) -> Any:
        kind = ir.VectorType(v.number, width)
        if is_whole:
            return builder.load(builder.bitcast(start(i), kind.as_pointer()), align=v.itemsize)
        positions = ir.VectorType(I32, lanes)([I32(j) for j in range(lanes)])
        mask = builder.icmp_signed("<", positions, v.splat(builder.trunc(n_columns, I32)))
        name, mask = f"llvm.masked.load.v{width}f{8 * v.itemsize}.p0", v.shuffle(mask, mask, range(width))
        return call_llvm(builder, name, kind, start(i), I32(v.itemsize), mask, kind(None))

    def emit(width: int, is_whole: bool) -> None:
        """Narrow rows are laid side by side, so that a few vectors hold all the squares of that width."""
        rows = []
        for first in range(width):
            pieces = [row(i, width, is_whole) for i in range(first, lanes, width)]
            while len(pieces) > 1:
                pieces = [
                    v.shuffle(x, y, range(2 * x.type.count)) for x, y in zip(pieces[::2], pieces[1::2], strict=True)
                ]
            rows += pieces
        for half in (1 << bit for bit in range(width.bit_length() - 1)):  # Swap the off-diagonal blocks of each size.
            upper = [lanes + j - half if j & half else j for j in range(lanes)]
            lower = [lanes + j if j & half else j + half for j in range(lanes)]
            rows = [v.shuffle(rows[i & ~half], rows[i | half], lower if i & half else upper) for i in range(width)]
        for j, column in enumerate(rows):
            with builder.if_then(cgutils.true_bit if is_whole else builder.icmp_signed("<", I64(j), n_columns)):
                v.store(column, v.step(v.pointer(target[0]), target[1], j))

    after = builder.append_basic_block()
    narrow = [width for width in (1, 2, 4) if width < lanes and offsets.type == I64]  # Only a gather meets them.
    for width in (*narrow, lanes):
        with builder.if_then(builder.icmp_signed("<=", n_columns, I64(min(width, lanes - 1)))):
            emit(width, is_whole=width <= 2 and width < lanes)
            builder.branch(after)
    emit(lanes, is_whole=True)
    builder.branch(after)
    builder.position_at_end(after)
