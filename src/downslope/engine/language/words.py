"""The words that kernels are written in.

A kernel is a plain function whose first argument is a `Part`. A plan compiles it when it is first replayed, with
every plain function that it calls. Importing this module does not import Numba: the compiler puts its own
implementation in the place of each word that is marked `@primitive`.

In a kernel, arithmetic that involves a float is done in the plan's precision, so a bare `0.9` widens nothing, and
`math.exp` and its kin are the vector forms of `vector_math`.
"""

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar, get_type_hints

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Real = float
Kind = tuple[Any, ...]
"""What sort of argument a kernel gets. `runtime/arguments.py` lists the kinds."""


def primitive(function: F) -> F:
    """Mark a word that exists in compiled code only."""
    function.is_primitive = True  # type: ignore[attr-defined]
    return function


class Lanes(int):
    """The type of `LANES`, by which the compiler knows it."""


LANES = Lanes(1)
"""In a kernel, how many numbers of the plan's precision fill a vector register; in a row-wise mode, 1."""


class Pairing(int):
    """The type of `PAIRED`."""


PAIRED = Pairing(0)
"""In a kernel, 1 in a paired mode and otherwise 0."""


class Mode(NamedTuple):
    """What a kernel is compiled for, besides the kinds of its arguments.

    In a row-wise mode a slab is one row, so a loop over its rows disappears, and the loop around it vectorizes.
    """

    precision: str = "float64"
    is_row_wise: bool = False
    is_paired: bool = False  # whether the operands of its products hold pairs of bfloat16


class View(Protocol):
    """An array as a kernel sees it. Indices are unchecked and never negative, and the last axis is contiguous."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...  # in elements
    @property
    def address(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    def __getitem__(self, index: int | tuple[int, ...]) -> Any: ...
    def __setitem__(self, index: int | tuple[int, ...], value: float) -> None: ...


class _Layout(type(ctypes.Structure)):  # type: ignore[misc]
    """Lays a block out from its annotations. ctypes allows this nowhere but in a metaclass."""

    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        hints = [(name, kind) for name, kind in get_type_hints(cls).items() if kind in (int, float)]
        if hints:
            cls._fields_ = [(name, ctypes.c_int64 if kind is int else ctypes.c_double) for name, kind in hints]


if TYPE_CHECKING:

    class Block(ctypes.Structure):
        _fields_: ClassVar[list[tuple[str, Any]]]

        def clear(self) -> None: ...

else:

    class Block(ctypes.Structure, metaclass=_Layout):
        """A few `int` and `float` fields, declared as annotations, that Python and kernels both read and write."""

        def clear(self) -> None:
            ctypes.memset(ctypes.addressof(self), 0, ctypes.sizeof(self))


class Control(Block):
    """What varies between replays of a plan, so that changing it records nothing."""

    rows: int  # in this batch, up to the plan's capacity
    first: int  # where the batch starts in the row order
    step: int  # counts replays, for random numbers and optimizers
    seed: int
    # The rest is the executor's.
    address: int  # of this block
    capacity: int
    stages: int
    n_stages: int
    replay: int
    team: int


class Part(NamedTuple):
    """The range of work that one call of a kernel does: rows of the batch, or a block of a job."""

    number: int
    start: int
    size: int
    control: Control


def simd(n: int) -> range:
    """A loop whose turns are independent, and run a vector at a time.

    It rounds `n` up to whole `LANES`, so it is for the engine's padded buffers only. Sums are allowed in it.
    """
    return range((n + LANES - 1) & -LANES)


@primitive
def real(number: float) -> Real:
    """The number in the plan's precision."""
    return float(number)


@primitive
def where(condition: bool, x: Real, y: Real) -> Real:
    """`x if condition else y`, without a branch."""
    raise NotImplementedError


@primitive
def larger(a: Real, b: Real) -> Real:
    """`max`, but either number if one is NaN. That lets a running maximum vectorize."""
    raise NotImplementedError


@primitive
def read(views: tuple[View, ...], index: int) -> tuple[Any, ...]:
    """The element at `index` of each view."""
    raise NotImplementedError


@primitive
def write(views: tuple[View, ...], index: int, values: Any) -> None:
    """Store one value in each view. A bare number counts as a tuple of one."""
    raise NotImplementedError


@primitive
def add_up(values: Any, like: Real) -> Real:
    """`sum` of a tuple or a bare number, in the type of `like`, without a loop that would stop vectorizing."""
    raise NotImplementedError


@primitive
def scaled(settings: T, name: str, factor: Real) -> T:
    """The settings, with the one of this name multiplied by `factor` if it is there."""
    raise NotImplementedError


@primitive
def as_array(view: Any) -> Any:
    """A contiguous view, or each one in a tuple, as a NumPy array, whose indices are checked in users' functions."""
    raise NotImplementedError
