"""Wraps a kernel in the one signature that the executor calls, with code that reads its arguments from the plan."""

import gc
import re
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import combinations, count
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic

from downslope.engine.compiler.cache import ObjectCode
from downslope.engine.compiler.fingerprint import users_functions
from downslope.engine.compiler.intrinsics import block_type
from downslope.engine.compiler.pipeline import compiled
from downslope.engine.compiler.views import I64, ViewType, make_view
from downslope.engine.language.words import Control, Kind, Mode, Part
from downslope.errors import RuleError

_ENTRY = (types.int64,) * 4 + (block_type(Control),)


@cache
def _settings_class(names: tuple[str, ...]) -> type:
    return namedtuple("Settings", names)


class _AssumeSeparate(ir.Instruction):  # type: ignore[misc]
    """Tells LLVM that two buffers do not overlap, without which it could not keep a row's sum in a register."""

    def __init__(self, builder: Any, pointers: tuple[Any, Any]) -> None:
        builder.module.declare_intrinsic("llvm.assume")
        super().__init__(builder.block, ir.VoidType(), "call", pointers)

    def descr(self, buffer: list[str]) -> None:
        pointers = ", ".join(f"ptr {pointer.get_reference()}" for pointer in self.operands)
        buffer.append(f'call void @llvm.assume(i1 true) ["separate_storage"({pointers})]\n')


class _Reader:
    """Emits the loads that undo `arguments.Table.add`."""

    def __init__(self, context: Any, builder: Any, mode: Mode, table: Any, slab: Any) -> None:
        self.context, self.builder, self.mode, self.slab = context, builder, mode, slab
        self.real = numba.from_dtype(np.dtype(mode.precision))
        self.words = self._words_at(table)
        self.rows: list[Any] = []  # where each batch starts, if its slabs are single rows

    def _words_at(self, address: Any) -> Iterator[Any]:
        start = self.builder.inttoptr(address, I64.as_pointer())
        return (self.builder.load(self.builder.gep(start, [I64(i)])) for i in count())

    def _real(self, word: Any) -> Any:
        return self.context.cast(self.builder, self.builder.bitcast(word, ir.DoubleType()), types.float64, self.real)

    def read(self, kind: Kind) -> Any:
        context, builder, words, typed = self.context, self.builder, self.words, _type_of(kind, self.mode)
        match kind:
            case ("int",):
                return next(words)
            case ("real",):
                return self._real(next(words))
            case ("view", _, ndim):
                address, *sizes = [next(words) for _ in range(2 * ndim)]
                return make_view(context, builder, typed, address, sizes[:ndim], sizes[ndim:])
            case ("slab", _):
                address, slab_bytes, n_units, width = [next(words) for _ in range(4)]
                address = builder.add(address, builder.mul(self.slab, slab_bytes))
                width = I64(1) if self.mode.is_row_wise else width
                view = make_view(context, builder, typed, address, [n_units, width], [width])
                self.rows += [builder.extract_value(view, 0)] if self.mode.is_row_wise else []
                return view
            case ("block", _):
                return builder.inttoptr(next(words), context.get_value_type(typed))
            case ("settings", names):
                values = self._words_at(next(words))
                return context.make_tuple(builder, typed, [self._real(next(values)) for _ in names])
            case ("tuple", _, *items):
                return context.make_tuple(builder, typed, [self.read(item) for item in items])
            case _:  # A function, like None, is all in its type.
                return context.get_dummy_value()


def _type_of(kind: Kind, mode: Mode) -> Any:
    real = numba.from_dtype(np.dtype(mode.precision))
    match kind:
        case ("int",):
            return types.int64
        case ("real",):
            return real
        case ("view", dtype, ndim):
            return ViewType(numba.from_dtype(np.dtype(dtype)), ndim)
        case ("slab", dtype):
            return ViewType(numba.from_dtype(np.dtype(dtype)), 2)
        case ("block", block):
            return block_type(block)
        case ("settings", names):
            return types.BaseTuple.from_types([real] * len(names), _settings_class(names))
        case ("tuple", tuple_class, *items):
            return types.BaseTuple.from_types([_type_of(item, mode) for item in items], tuple_class)
        case ("none",):
            return types.none
        case _:
            return types.Dispatcher(compiled(kind[1], mode))


def _entry(kernel: Callable[..., None], mode: Mode, kinds: tuple[Kind, ...]) -> Any:
    body = types.Dispatcher(compiled(kernel, mode))
    part = types.BaseTuple.from_types(_ENTRY[1:], Part)

    @intrinsic
    def call_body(typing: Any, table: Any, number: Any, start: Any, size: Any, control: Any) -> Any:
        body_signature = typing.resolve_function_type(body, (part, *(_type_of(k, mode) for k in kinds)), {})

        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            reader = _Reader(context, builder, mode, args[0], args[1])
            values = [reader.read(kind) for kind in kinds]
            for pair in combinations(reader.rows, 2):
                builder._insert(_AssumeSeparate(builder, pair))
            fields = [*args[1:3], I64(1) if reader.rows else args[3], args[4]]
            context.get_function(body, body_signature)(builder, [context.make_tuple(builder, part, fields), *values])
            return I64(0)

        return types.int64(*_ENTRY), codegen

    def entry(table: int, number: int, start: int, size: int, control: Control) -> Any:
        return call_body(table, number, start, size, control)

    return compiled(entry, mode, inline=False)


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for debugging a user's own code. Kernels exist only as machine code."""
    before, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = before


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects that looking for garbage among them takes a tenth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def compile_kernel(
    kernel: Callable[..., None], mode: Mode, kinds: tuple[Kind, ...]
) -> tuple[int, ObjectCode | None, Any]:
    """The kernel's address, its code unless that holds addresses of this process, and the library that owns it."""
    with global_compiler_lock, _jit_enabled(), _collector_paused():
        entry = _entry(kernel, mode, kinds)
        try:
            entry.compile(_ENTRY)
        except (NumbaError, UnsupportedBytecodeError) as error:
            if not (functions := users_functions((kernel, kinds))):
                raise
            names = " and ".join(function.__qualname__ for function in functions)
            raise RuleError(f"Cannot compile {names}: {_cause(error)}") from error
        result = entry.overloads[_ENTRY]
        library, name = result.library, result.fndesc.llvm_func_name
        address = library.get_pointer_to_function(name)
        if library.has_dynamic_globals:
            return address, None, library
        return address, ObjectCode(name, _imports(library), library._get_compiled_object()), library


def _imports(library: Any) -> list[str]:
    """The symbols that the code takes from outside: those it declares, and those that LLVM's intrinsics become."""
    module = library._final_module
    names = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    of_intrinsics = [call[1] for name in names if (call := re.match(r"llvm\.(memcpy|memmove|memset)\.", name))]
    return [name for name in names if not name.startswith("llvm.")] + of_intrinsics


def _cause(error: Exception) -> str:
    """The innermost of Numba's nested complaints, up to the line of source that it points at."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    text = re.split(r"Failed in nopython mode pipeline \(step: [^)]*\)", text)[-1]
    cause = text.partition("During:")[0].strip()
    if (
        re.match(r"failed to unpack|wrong tuple length|NRT required", cause)
        or "<intrinsic write>" in text.partition("\n\n")[0]
    ):
        return "it must return the numbers that its base class describes, as a tuple, no more and no fewer."
    return cause
