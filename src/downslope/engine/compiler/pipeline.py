"""Numba's compiler, with the three changes that let plain scalar Python run a vector at a time.

1. Names are swapped: a plain function for its compiled form, `math.exp` for the vector one, a primitive for its
   intrinsic.
2. Arithmetic on floats stays in the plan's precision, where Numba would widen `1 + x` to float64.
3. A loop over `simd` tells LLVM that its turns are independent.
"""

import copy
import math
import operator
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import codegen, compiler, ir, ir_utils, lowering, typed_passes, types, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.utils import BINOPS_TO_OPERATORS, INPLACE_BINOPS_TO_OPERATORS

from downslope.engine.compiler import tiles
from downslope.engine.compiler.fingerprint import fingerprint, is_built_into_numba, is_ours
from downslope.engine.compiler.intrinsics import IMPLEMENTATIONS, BlockClass
from downslope.engine.compiler.views import Node, access_group
from downslope.engine.cpu import VECTOR_BYTES
from downslope.engine.language import machine, words
from downslope.engine.language.vector_math import VECTOR_FORMS, power
from downslope.engine.language.words import Mode

_ARITHMETIC = {*BINOPS_TO_OPERATORS.values(), *INPLACE_BINOPS_TO_OPERATORS.values(), min, max}
_ARITHMETIC |= {math.copysign, np.maximum, np.minimum}
_TO_FLOAT = {operator.truediv, operator.itruediv, math.sqrt, np.sqrt}
_compiled: dict[tuple[Any, ...], Any] = {}


def compiled(function: Callable[..., Any], mode: Mode, inline: bool = True) -> Any:
    """A plain function as one that kernels of this mode can call."""
    ours = is_ours(function)
    key = (function, mode, None if ours else fingerprint(function))
    if key not in _compiled:
        # "nnan" and "ninf" would delete the checks for NaN. "reassoc" lets sums vectorize, but would undo the careful
        # order of `vector_math`, so only the functions with a simd loop get it.
        flags = {"contract", "nsz", "arcp"} | ({"reassoc"} if "simd" in function.__code__.co_names else set())
        _compiled[key] = numba.njit(
            function,
            pipeline_class=_pipeline(mode, inline and ours),
            fastmath=flags,
            error_model="numpy",
            boundscheck=not ours,
            forceinline=inline,
            no_cpython_wrapper=True,
            no_cfunc_wrapper=True,
            _nrt=not ours,  # Users' functions may allocate.
        )
    return _compiled[key]


def _where(condition: bool, x: float, y: float) -> float:
    return x if condition else y


def _log_to_base(x: float, base: float) -> float:
    return math.log(x) / math.log(base)


def _clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


# Each library function that has a form of ours for scalars, by its identity and its number of arguments.
_SCALAR_FORMS: dict[tuple[int, int], Callable[..., float]] = {
    (id(getattr(module, name)), 1): form
    for name, form in VECTOR_FORMS.items()
    for module in (math, np)
    if hasattr(module, name)
} | {(id(math.log), 2): _log_to_base, (id(np.where), 3): _where, (id(np.clip), 3): _clip}


@cache
def _scalar_form(original: Any, n_arguments: int, mode: Mode) -> Any:
    """Scalars take our form, in the plan's precision. Arrays, in a user's function, take the original."""

    def resolve(typing: Any, *arguments: Any) -> Any:
        callee = typing.resolve_value_type(original)
        if all(isinstance(argument, types.Number | types.Boolean) for argument in arguments):
            callee = types.Dispatcher(compiled(_SCALAR_FORMS[id(original), n_arguments], mode))
            arguments = (
                (getattr(types, mode.precision),) if n_arguments == 1 else tuple(map(types.unliteral, arguments))
            )
        found = typing.resolve_function_type(callee, arguments, {})
        return found, lambda context, builder, _, args: context.get_function(callee, found)(builder, args)

    by_arity = {
        1: lambda typing, x: resolve(typing, x),
        2: lambda typing, x, y: resolve(typing, x, y),
        3: lambda typing, x, y, z: resolve(typing, x, y, z),
    }
    return numba.extending.intrinsic(by_arity[n_arguments])


class _BlockName:
    def __init__(self, kind: type) -> None:
        self._numba_type_ = BlockClass(kind)


def _substitute(value: Any, n_arguments: int | None, mode: Mode) -> Any:
    """What a name stands for in a kernel. It has a number of arguments if it is called, without keywords."""
    if isinstance(value, words.Lanes):
        return 1 if mode.is_row_wise else VECTOR_BYTES // np.dtype(mode.precision).itemsize
    if isinstance(value, words.Pairing):
        return int(mode.is_paired)
    if value is machine.product_tile and mode.is_paired:
        return IMPLEMENTATIONS["paired_product_tile"]
    if value is words.real or (value is float and n_arguments == 1):
        return np.dtype(mode.precision).type
    if (id(value), n_arguments) in _SCALAR_FORMS:
        return _scalar_form(value, n_arguments, mode)
    if isinstance(value, type) and issubclass(value, words.Block):
        return _BlockName(value)
    if isinstance(value, FunctionType):
        if hasattr(value, "is_primitive"):
            return IMPLEMENTATIONS[value.__name__]
        if not is_built_into_numba(value):
            return compiled(value, mode)
    return value


def _call_for_powers(function: Any) -> None:
    """`x ** t` becomes our own function. The C library's differs between systems, and even between its copies."""
    for block in function.blocks.values():
        for statement in list(block.find_insts(ir.Assign)):
            node = statement.value
            if isinstance(node, ir.Expr) and node.op == "binop" and node.fn is operator.pow:
                exponent = ir_utils.guard(ir_utils.get_definition, function, node.rhs)
                if not isinstance(getattr(exponent, "value", None), int):
                    callee = ir.Var(block.scope, ir_utils.mk_unique_var("$power"), node.loc)
                    block.body.insert(
                        block.body.index(statement), ir.Assign(ir.Global("power", power, node.loc), callee, node.loc)
                    )
                    statement.value = ir.Expr.call(callee, [node.lhs, node.rhs], (), node.loc)


@register_pass(mutates_CFG=False, analysis_only=False)
class _SwapNames(FunctionPass):  # type: ignore[misc]
    _name = "downslope_swap_names"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        if is_ours(function.func_id.func):
            _call_for_powers(function)
        calls = (call for block in function.blocks.values() for call in block.find_exprs("call"))
        arities = {call.func.name: len(call.args) for call in calls if not (call.kws or call.vararg)}
        for block in function.blocks.values():
            for statement in block.find_insts(ir.Assign):
                node = statement.value
                if isinstance(node, ir.Global | ir.FreeVar):
                    name, value = node.name, node.value
                elif isinstance(node, ir.Expr) and node.op == "getattr":
                    source = ir_utils.guard(ir_utils.get_definition, function, node.value)
                    owner = source.value if isinstance(source, ir.Global | ir.FreeVar) else None
                    name, value = node.attr, getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
                else:
                    continue
                if (swapped := _substitute(value, arities.get(statement.target.name), state.mode)) is not value:
                    statement.value = ir.Global(name, swapped, node.loc)
        function._definitions = ir_utils.build_definitions(function.blocks)
        state.typingctx.refresh()  # A vector form may be new.
        return True


class _SinglePrecision(numba.core.typing.Context):  # type: ignore[misc]
    """Types arithmetic as float32 where a float takes part. Lowering then converts the operands."""

    def resolve_function_type(self, func: Any, args: Any, kws: Any) -> Any:
        key = getattr(func, "typing_key", func)
        if args and all(isinstance(arg, types.Integer | types.Float | types.Boolean) for arg in args):
            has_float = any(isinstance(arg, types.Float) for arg in args)
            if key in (operator.pow, operator.ipow) and has_float and isinstance(args[1], types.IntegerLiteral):
                args = (types.float32, args[1])
            elif key in _TO_FLOAT or (has_float and key in _ARITHMETIC):
                args = (types.float32,) * len(args)
        return super().resolve_function_type(func, args, kws)

    def unify_pairs(self, first: Any, second: Any) -> Any:
        unified = super().unify_pairs(first, second)
        return types.float32 if unified == types.float64 and types.float32 in (first, second) else unified


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        # LLVM holds many CPUs to half their vector width unless it is told otherwise.
        set.add(self.function.attributes, f'"prefer-vector-width"="{8 * VECTOR_BYTES}"')
        self._loop_ends = {}
        for header, loop in compute_cfg_from_blocks(self.blocks).loops().items():
            hints = self._hints(self._is_simd(self.blocks[header]))
            for label in loop.body:
                if header in self.blocks[label].terminator.get_targets():
                    self._loop_ends[id(self.blocks[label])] = hints

    def post_block(self, block: Any) -> None:
        super().post_block(block)
        if id(block) in self._loop_ends:
            self.builder.block.terminator.set_metadata("llvm.loop", self._loop_ends[id(block)])

    def _is_simd(self, header: Any) -> bool:
        for turn in header.find_exprs("iternext"):
            iterator = ir_utils.guard(ir_utils.get_definition, self.func_ir, turn.value)
            if getattr(iterator, "op", None) != "getiter":
                continue
            source = ir_utils.guard(ir_utils.get_definition, self.func_ir, iterator.value)
            if getattr(source, "op", None) == "call":
                dispatcher = getattr(self.typeof(source.func.name), "dispatcher", None)
                return getattr(dispatcher, "py_func", None) is words.simd
        return False

    def _hints(self, is_simd: bool) -> Node:
        hints: list[list[Any]] = [["llvm.loop.unroll.runtime.disable"]]
        if is_simd:  # Such a loop is a few vectors long, so unrolling it only adds remainders.
            hints = [["llvm.loop.unroll.disable"], ["llvm.loop.parallel_accesses", access_group(self.module)]]
        return tiles.loop_hints(self.module, hints)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "downslope_lowering"
    lowering_class = _Lower


class _InlinedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The code of a function that is always inlined. It is optimized there, once its callers' constants are known."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba would write into the machine code, of which there is none."""
        stand_in = copy.copy(self._codegen)
        stand_in.set_env = lambda name, env: None
        return stand_in


@cache
def _pipeline(mode: Mode, is_inlined: bool) -> type:
    class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
        def define_pipelines(self) -> list[Any]:
            self.state.mode = mode
            if is_inlined:
                self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), "inlined")
            if mode.precision == "float32":  # The copy shares Numba's registries.
                self.state.typingctx = copy.copy(self.state.typingctx)
                self.state.typingctx.__class__ = _SinglePrecision
            manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            manager.add_pass_after(_SwapNames, untyped_passes.IRProcessing)
            manager.passes = [(_Lowering if p is typed_passes.NativeLowering else p, d) for p, d in manager.passes]
            manager.finalize()
            return [manager]

    return Pipeline
