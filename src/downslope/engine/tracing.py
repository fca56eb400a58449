"""Tracing: arithmetic on a `Value` computes nothing, and notes which operation makes which value from which others.

The operations themselves, with their derivatives, are in `nn/operations.py`.
"""

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

import numpy as np

from downslope.errors import InputError

Shape = tuple[Any, Any]
"""(rows, units). A side of None is the rows of a batch, however many those are."""

OPERATIONS: dict[str, "Operation"] = {}
OPERAND = re.compile(r"\b[xyz]\b")  # in a formula
_LIBRARIES = tuple(str(Path(file).parents[depth]) for file, depth in ((__file__, 1), (np.__file__, 0)))


def mistake(message: str) -> InputError:
    """The error for a fault in an equation, with the user's line that is being traced."""
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_LIBRARIES)]
    place = f"\n  {Path(frames[-1].filename).name}, line {frames[-1].lineno}: {frames[-1].line or ''}" if frames else ""
    return InputError(message + place.rstrip(": "))


def spelled(shape: Shape) -> str:
    return f"({', '.join('rows' if side is None else str(side) for side in shape)})"


def common_shape(*shapes: Shape, setting: Any = None) -> Shape:
    """As in NumPy, a side of 1 is repeated to fit the others."""
    sides = [{shape[axis] for shape in shapes} - {1} or {1} for axis in (0, 1)]
    if len(sides[0]) > 1 or len(sides[1]) > 1:
        listed = " and ".join(spelled(shape) for shape in shapes if shape != (1, 1))
        raise mistake(f"The shapes {listed} do not fit together. Each side must be equal, or 1.")
    return sides[0].pop(), sides[1].pop()


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    name: str
    formula: str | None = None
    """One number of the result from one number of each operand, x, y and z. It reads the same in Python and in C.

    An operation without a formula mixes numbers, or has no operands, and the engine has a kernel for it.
    """
    derivative: Callable[..., Sequence["Value | None"]] | None = None
    """From δ = ∂J/∂result, the result and the operands: ∂J/∂operand for each. None means that nothing flows back."""
    shape: Callable[..., Shape] = common_shape
    """Of the result, from the operands' shapes and the setting. It refuses what does not fit."""

    def __post_init__(self) -> None:
        OPERATIONS[self.name] = self

    @cached_property
    def n_operands(self) -> int | None:
        """As many as its derivative names, or else its formula. None if that does not tell."""
        if self.derivative is None:
            return len(set(OPERAND.findall(self.formula or ""))) or None
        code = self.derivative.__code__
        return None if code.co_flags & inspect.CO_VARARGS else code.co_argcount - 2

    def __call__(self, *operands: Any, setting: Any = None) -> "Value":
        if self.n_operands not in (None, len(operands)):
            raise mistake(f"{self} takes {self.n_operands} operand{'s' * (self.n_operands != 1)}, not {len(operands)}.")
        values = tuple(map(as_value, operands))
        return Value(self, values, self.shape(*[value.shape for value in values], setting=setting), setting)

    def __repr__(self) -> str:
        return f"ops.{self.name}"


def _operator(name: str, is_swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda x, y: OPERATIONS[name](y, x) if is_swapped else OPERATIONS[name](x, y)


def _product(x: Any, y: Any) -> "Value":
    is_vector = not isinstance(y, Value) and np.ndim(y) == 1
    x, y = as_value(x), as_value(np.reshape(y, (-1, 1)) if is_vector else y)
    if x.is_whole or y.is_whole:
        return OPERATIONS["matrix_product"](x, y)
    if None not in y.shape and y.op.formula:
        raise mistake("Rows can be multiplied by an array, and not by a result of ops. Work the matrix out in NumPy.")
    return OPERATIONS["matmul"](x, y)


class Value:
    """A (rows, units) array whose numbers are not there yet."""

    __slots__ = "op", "operands", "setting", "shape"

    def __init__(self, op: Operation, operands: tuple["Value", ...], shape: Shape, setting: Any) -> None:
        self.op, self.operands, self.shape, self.setting = op, operands, shape, setting

    @property
    def n_units(self) -> int:
        return int(self.shape[1])

    @property
    def is_whole(self) -> bool:
        """Whether it is a matrix in an optimizer's rule, whose rows may mix as those of data may not."""
        return None not in self.shape and any(value.op.name == "whole" for value in walk([self]))

    @property
    def T(self) -> "Value":
        if not self.is_whole:
            raise mistake("Rows of data never mix, so only the matrices in an optimizer's matrix_rule have a .T.")
        return OPERATIONS["transpose"](self)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __matmul__, __rmatmul__ = _product, lambda y, x: _product(x, y)
    __rpow__ = _operator("power", True)
    # A comparison gives 1 or 0.
    __gt__, __lt__ = _operator("greater"), _operator("greater", True)
    __ge__, __le__ = _operator("greater_equal"), _operator("greater_equal", True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__ = __rand__ = _operator("minimum")
    __or__ = __ror__ = _operator("maximum")
    __hash__ = object.__hash__

    def __invert__(self) -> "Value":
        return OPERATIONS["equal"](self, 0)

    def __neg__(self) -> "Value":
        return self * -1

    def __abs__(self) -> "Value":
        return OPERATIONS["absolute"](self)

    def __pow__(self, exponent: Any) -> "Value":
        if isinstance(exponent, int | float) and exponent in (0.5, 1, 2, 3, 4):  # Exact, and far quicker.
            return (
                OPERATIONS["sqrt"](self) if exponent < 1 else self if exponent == 1 else self ** (exponent - 1) * self
            )
        return OPERATIONS["power"](self, exponent)

    def __getitem__(self, index: Any) -> "Value":
        """`x[:, 2:5]`, `x[:, [0, 3]]` or `x[:, 0]`. The last keeps its two axes."""
        rows, units = index if isinstance(index, tuple) and len(index) == 2 else (None, None)
        if units is None or not (rows is Ellipsis or (isinstance(rows, slice) and rows == slice(None))):
            raise mistake("A traced value is indexed by its units, as in x[:, 0] or x[:, 2:5]. Its rows stay together.")
        try:
            picks = range(self.n_units)[units] if isinstance(units, slice) else np.r_[: self.n_units][units].reshape(-1)
        except (IndexError, TypeError, ValueError):
            raise mistake(f"A value of shape {spelled(self.shape)} has no units {units!r}.") from None
        if isinstance(picks, range) and picks.step == 1:
            return OPERATIONS["columns"](self, setting=(picks.start, picks.stop))
        parts = [self[:, pick : pick + 1] for pick in picks]
        return parts[0] if len(parts) == 1 else OPERATIONS["concat"](*parts)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc.__name__ in ("less", "less_equal"):
            return OPERATIONS[ufunc.__name__.replace("less", "greater")](*reversed(operands))
        if method == "__call__" and not options and ufunc.__name__ in OPERATIONS:
            return _product(*operands) if ufunc is np.matmul else OPERATIONS[ufunc.__name__](*operands)
        return self._refuse()

    def __bool__(self) -> bool:
        raise mistake(
            "A traced value has no numbers yet, so Python's if, and, or, min and max cannot look at it. "
            "Use ops.where(condition, a, b), & and |, ops.minimum or ops.maximum."
        )

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise mistake(
            "A traced value has no numbers yet, so math, NumPy and loops cannot read it. "
            "Use the functions of downslope.ops, such as ops.exp or ops.sum."
        )

    __float__ = __int__ = __iter__ = __array__ = __array_function__ = _refuse

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(
                f'A traced value has no "{name}". Use the functions of downslope.ops, as in ops.sum(x).'
            )

    def __repr__(self) -> str:
        return f"Value({self.op.name}, shape {spelled(self.shape)})"


constant = Operation("constant", shape=lambda setting: np.shape(setting) or (1, 1))


def as_value(given: Any) -> Value:
    """A number stands for itself, a vector for one number a unit, and a matrix for something to multiply by."""
    if isinstance(given, Value):
        return given
    if isinstance(given, int | float):
        return Value(constant, (), (1, 1), float(given))
    numbers = np.array(given)
    if numbers.dtype.kind not in "biuf" or numbers.ndim > 2 or numbers.size == 0:
        raise mistake(f"Expected a traced value, a number or an array of numbers, not {given!r:.60}.")
    return constant(setting=float(numbers.item()) if numbers.size == 1 else np.atleast_2d(numbers.astype(float)))


def whole_number(number: Any) -> int:
    """A count of units in a setting."""
    if isinstance(number, bool) or not isinstance(number, Integral) or not 0 < int(number) < 2**31:
        raise mistake(f"A number of units must be a whole number of at least 1, not {number!r}.")
    return int(number)


@dataclass(frozen=True)
class Parameter:
    """What a layer says about one of its tensors, which is a vector or a matrix."""

    name: str
    shape: tuple[int] | tuple[int, int]
    initializer: Any = None  # with a method `draw`; without one it starts at 0
    rate: float = 1.0  # its factor on the learning rate
    decay: float = 1.0  # its factor on weight decay and on the L1 and L2 penalties
    is_learned: bool = True  # or else it is set by other means, as running statistics are
    by_rows: bool = False  # whether it is read a row at a time, as a table of categories is
    is_hidden: bool = False  # whether it is the matrix of a dense layer that another one follows


class _HasOperands(Protocol):
    @property
    def operands(self) -> Sequence[Any]: ...


V = TypeVar("V", bound=_HasOperands)


def walk(outputs: Iterable[V], until: Iterable[V] = ()) -> list[V]:
    """All that the outputs are made from, each after its operands. It does not look behind the values in `until`."""
    order, seen, ends = [], set(), set(until)
    stack = [(value, False) for value in outputs][::-1]
    while stack:
        value, is_ready = stack.pop()
        if is_ready:
            order.append(value)
        elif value not in seen:
            seen.add(value)
            stack.append((value, True))
            stack += [] if value in ends else [(operand, False) for operand in reversed(value.operands)]
    return order


Change = Callable[[Value, list[Value]], Value | None]


def retraced(outputs: Sequence[Value], instead: Mapping[Value, Value], change: Change | None = None) -> list[Value]:
    """The same operations on other values. `change` sees each value with its new operands, and may give another."""
    new = dict(instead)
    for value in walk(outputs, until=instead):
        if value not in new:
            operands = [new[operand] for operand in value.operands]
            changed = change(value, operands) if change else None
            if changed is None:
                is_same = all(now is before for now, before in zip(operands, value.operands, strict=True))
                changed = value if is_same else value.op(*operands, setting=value.setting)
            new[value] = changed
    return [new[output] for output in outputs]
