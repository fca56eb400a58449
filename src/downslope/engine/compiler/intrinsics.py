"""The compiled forms of the primitives of `language` and `machine`, apart from the tiles."""

import math
import struct
from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import callconv, cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from downslope.engine.compiler.views import I64, ViewType, load_element, store_element
from downslope.engine.cpu import TARGET

I32, BYTES = ir.IntType(32), ir.IntType(8).as_pointer()
IMPLEMENTATIONS: dict[str, Any] = {}


def implements(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Make this the compiled form of the primitive of the same name."""
    IMPLEMENTATIONS[typer.__name__] = intrinsic(prefer_literal=True)(typer)
    return typer


def call_llvm(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def block_type(kind: type) -> Any:
    return numba.from_dtype(np.dtype(kind))


class BlockClass(types.Dummy):  # type: ignore[misc]
    """The type of a `Block` subclass that a kernel names."""

    def __init__(self, kind: type) -> None:
        self.record = block_type(kind)
        super().__init__(f"BlockClass({self.record})")


numba.extending.register_model(BlockClass)(numba.extending.models.OpaqueModel)


def _word(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I64.as_pointer())


def _procedure(arguments: list[Any], emit: Callable[..., Any]) -> tuple[Any, Any]:
    """An intrinsic without a result, whose `emit` takes the builder and the arguments."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        emit(builder, *args)
        return context.get_dummy_value()

    return types.none(*arguments), codegen


def _function(sig: Any, emit: Callable[..., Any]) -> tuple[Any, Any]:
    return sig, lambda context, builder, _, args: emit(builder, *args)


# Tuples and settings


@implements
def read(typing: Any, views: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        values = [load_element(builder, view, [args[1]]) for view in cgutils.unpack_tuple(builder, args[0], len(views))]
        return context.make_tuple(builder, sig.return_type, values)

    return types.Tuple([view.dtype for view in views])(views, types.int64), codegen


@implements
def write(typing: Any, views: Any, index: Any, values: Any) -> Any:
    is_tuple = isinstance(values, types.BaseTuple)
    kinds = list(values) if is_tuple else [values]
    if len(kinds) != len(views):
        raise numba.TypingError(f"expected {len(views)} values, not {len(kinds)}")

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        items = cgutils.unpack_tuple(builder, args[2], len(kinds)) if is_tuple else [args[2]]
        for i, view in enumerate(cgutils.unpack_tuple(builder, args[0], len(kinds))):
            store_element(builder, view, [args[1]], context.cast(builder, items[i], kinds[i], views[i].dtype))
        return context.get_dummy_value()

    return types.none(views, types.int64, values), codegen


@implements
def add_up(typing: Any, values: Any, like: Any) -> Any:
    is_tuple = isinstance(values, types.BaseTuple)
    kinds = list(values) if is_tuple else [values]

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        items = cgutils.unpack_tuple(builder, args[0], len(kinds)) if is_tuple else [args[0]]
        numbers = [context.cast(builder, item, kind, like) for item, kind in zip(items, kinds, strict=True)]
        return reduce(builder.fadd, reversed(numbers))  # An optimizer's first result is the last to be ready.

    return like(values, like), codegen


@implements
def scaled(typing: Any, settings: Any, name: Any, factor: Any) -> Any:
    def emit(builder: Any, values: Any, _: Any, by: Any) -> Any:
        if name.literal_value not in settings.fields:
            return values
        i = settings.fields.index(name.literal_value)
        return builder.insert_value(values, builder.fmul(builder.extract_value(values, i), by), i)

    return _function(settings(settings, name, settings[0]), emit)


def _with_arrays(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types([_with_arrays(item) for item in kind], getattr(kind, "instance_class", None))
    return types.Array(kind.dtype, kind.ndim, "C") if isinstance(kind, ViewType) else kind


def _to_arrays(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        items = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        return context.make_tuple(builder, _with_arrays(kind), [_to_arrays(context, builder, *item) for item in items])
    if not isinstance(kind, ViewType):
        return value
    data, shape, strides = cgutils.unpack_tuple(builder, value, 3)
    size = I64(kind.dtype.bitwidth // 8)
    array = context.make_array(_with_arrays(kind))(context, builder)
    byte_strides = [builder.mul(stride, size) for stride in cgutils.unpack_tuple(builder, strides)]
    populate_array(array, data, shape, byte_strides, size, meminfo=None)
    return array._getvalue()


@implements
def as_array(typing: Any, view: Any) -> Any:
    return _with_arrays(view)(view), lambda context, builder, _, args: _to_arrays(context, builder, view, args[0])


# Addresses and threads


@implements
def block_at(typing: Any, kind: Any, address: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], context.get_value_type(kind.record))

    return kind.record(kind, types.int64), codegen


@implements
def load(typing: Any, address: Any) -> Any:
    return _function(types.int64(types.int64), lambda b, at: b.load_atomic(_word(b, at), "acquire", 8))


@implements
def store(typing: Any, address: Any, word: Any) -> Any:
    return _procedure([types.int64] * 2, lambda b, at, value: b.store_atomic(value, _word(b, at), "release", 8))


@implements
def atomic_add(typing: Any, address: Any, amount: Any) -> Any:
    return _procedure([types.int64] * 2, lambda b, at, value: b.atomic_rmw("add", _word(b, at), value, "acq_rel"))


@implements
def compare_and_swap(typing: Any, address: Any, expected: Any, word: Any) -> Any:
    def emit(builder: Any, at: Any, old: Any, new: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_word(builder, at), old, new, "acq_rel", "acquire"), 1)

    return _function(types.boolean(*[types.int64] * 3), emit)


@implements
def pause(typing: Any) -> Any:
    def emit(builder: Any) -> None:
        if TARGET.is_x86:
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif TARGET.is_arm:
            call_llvm(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))

    return _procedure([], emit)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


@implements
def prefetch(typing: Any, address: Any) -> Any:
    return _procedure([types.int64], lambda b, at: emit_prefetch(b, b.inttoptr(at, BYTES)))


@implements
def call_c(typing: Any, function: Any) -> Any:
    return _procedure([types.int64], lambda b, at: b.call(b.inttoptr(at, ir.FunctionType(I32, []).as_pointer()), []))


@implements
def call_kernel(typing: Any, function: Any, arguments: Any, number: Any, start: Any, size: Any, control: Any) -> Any:
    def emit(builder: Any, address: Any, *values: Any) -> Any:
        result, exception = cgutils.alloca_once(builder, I64), cgutils.alloca_once(builder, I64)
        kind = ir.FunctionType(I32, [value.type for value in (result, exception, *values)])
        code = builder.call(builder.inttoptr(address, kind.as_pointer()), [result, exception, *values])
        return builder.select(builder.icmp_signed("==", code, I32(0)), I64(0), builder.load(exception))

    return _function(types.int64(*[types.int64] * 5, control), emit)


@implements
def raise_status(typing: Any, status: Any) -> Any:
    def emit(builder: Any, word: Any) -> None:
        with builder.if_then(builder.icmp_signed("!=", word, I64(0)), likely=False):
            exception = builder.function.args[1]
            builder.store(builder.inttoptr(word, exception.type.pointee), exception)
            builder.ret(callconv.RETCODE_USEREXC)

    return _procedure([types.int64], emit)


def _set_float_mode(builder: Any, mode: Any) -> None:
    if TARGET.is_x86:
        register = cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
        call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), register)
    elif TARGET.is_arm:
        call_llvm(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


@implements
def flush_subnormals(typing: Any) -> Any:
    def emit(builder: Any) -> Any:
        mode, flush = I64(0), 0
        if TARGET.is_x86:
            register = cgutils.alloca_once(builder, I32)
            call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), register)
            mode, flush = builder.zext(builder.load(register), I64), 0x8040  # FTZ and DAZ
        elif TARGET.is_arm:
            mode, flush = call_llvm(builder, "llvm.aarch64.get.fpcr", I64), 1 << 24  # FZ
        _set_float_mode(builder, builder.or_(mode, I64(flush)))
        return mode

    return _function(types.int64(), emit)


@implements
def set_float_mode(typing: Any, mode: Any) -> Any:
    return _procedure([types.int64], _set_float_mode)


# Numbers and their bits


def _format(x: Any) -> tuple[Any, int, int]:
    """The integer type of a float's bits, the length of its fraction and the bias of its exponent."""
    return (I32, 23, 127) if x == types.float32 else (I64, 52, 1023)


@implements
def where(typing: Any, condition: Any, x: Any, y: Any) -> Any:
    real = types.float32 if types.float32 in (x, y) else types.float64
    return _function(real(types.boolean, real, real), lambda builder, *operands: builder.select(*operands))


@implements
def larger(typing: Any, a: Any, b: Any) -> Any:
    flags = "nnan", "nsz"
    return _function(
        a(a, a), lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y, flags=flags), x, y, flags=flags)
    )


@implements
def polynomial(typing: Any, x: Any, single: Any, double: Any) -> Any:
    def emit(builder: Any, value: Any, short: Any, long: Any) -> Any:
        coefficients = cgutils.unpack_tuple(builder, short if x == types.float32 else long)
        first, *terms = [builder.fptrunc(c, value.type) for c in coefficients]

        def line(low: Any, high: Any, at: Any) -> Any:
            return call_llvm(builder, f"llvm.fmuladd.f{x.bitwidth}", value.type, high, at, low)

        # Estrin's scheme pairs the terms up, so that the CPU waits for log n steps and not for n. The largest term
        # comes last, which keeps the rounding error that of Horner's.
        power = value
        while len(terms) > 1:
            pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
            terms = [line(pair[0], pair[1], power) if len(pair) == 2 else pair[0] for pair in pairs]
            power = builder.fmul(power, power)
        return line(first, terms[0], value)

    return _function(x(x, single, double), emit)


@implements
def by_precision(typing: Any, x: Any, single: Any, double: Any) -> Any:
    return _function(x(x, x, x), lambda builder, _, short, long: short if x == types.float32 else long)


@implements
def power_of_two(typing: Any, shifted: Any) -> Any:
    bits, fraction, bias = _format(shifted)
    return _function(
        shifted(shifted), lambda b, n: b.bitcast(b.shl(b.add(b.bitcast(n, bits), bits(bias)), bits(fraction)), n.type)
    )


@implements
def negate_if_odd(typing: Any, x: Any, shifted: Any) -> Any:
    bits = _format(x)[0]

    def emit(builder: Any, value: Any, n: Any) -> Any:
        sign = builder.shl(builder.bitcast(n, bits), bits(bits.width - 1))
        return builder.bitcast(builder.xor(builder.bitcast(value, bits), sign), value.type)

    return _function(x(x, x), emit)


@implements
def split_exponent(typing: Any, x: Any) -> Any:
    bits, fraction, _ = _format(x)
    root_of_half = int.from_bytes(struct.pack("<f" if bits is I32 else "<d", math.sqrt(0.5)), "little")

    def emit(builder: Any, value: Any) -> Any:
        word = builder.bitcast(value, bits)
        n = builder.ashr(builder.sub(word, bits(root_of_half)), bits(fraction))
        m = builder.bitcast(builder.sub(word, builder.shl(n, bits(fraction))), value.type)
        return cgutils.pack_array(builder, [m, builder.sitofp(builder.trunc(n, I32), value.type)])

    return _function(types.UniTuple(x, 2)(x), emit)


@implements
def pair(typing: Any, first: Any, second: Any) -> Any:
    def emit(builder: Any, *numbers: Any) -> Any:
        low, high = (builder.add(builder.bitcast(number, I32), I32(0x8000)) for number in numbers)
        return builder.bitcast(
            builder.or_(builder.lshr(low, I32(16)), builder.and_(high, I32(-0x10000))), ir.FloatType()
        )

    return _function(types.float32(types.float32, types.float32), emit)


@implements
def hash32(typing: Any, key: Any, index: Any) -> Any:
    def emit(builder: Any, whole_key: Any, counter: Any) -> Any:
        # MurmurHash3's finalizer over a Weyl sequence, with one half of the key going in before each round.
        halves = builder.trunc(whole_key, I32), builder.trunc(builder.lshr(whole_key, I64(32)), I32)
        x = builder.mul(builder.trunc(counter, I32), I32(0x9E3779B9))
        for half, shift, factor in zip(halves, (16, 13), (0x85EBCA6B, 0xC2B2AE35), strict=True):
            x = builder.add(x, half)
            x = builder.mul(builder.xor(x, builder.lshr(x, I32(shift))), I32(factor))
        return builder.lshr(builder.xor(x, builder.lshr(x, I32(16))), I32(8))

    return _function(types.int32(types.int64, types.int64), emit)
