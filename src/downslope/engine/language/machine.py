"""Primitives for the engine's own kernels: addresses, atomics, bits and register tiles.

`compiler/intrinsics.py` and `compiler/tiles.py` implement them.
"""

from typing import Any, TypeVar

from downslope.engine.language.words import Block, Control, Real, View, primitive

B = TypeVar("B", bound=Block)


@primitive
def block_at(kind: type[B], address: int) -> B:
    raise NotImplementedError


@primitive
def load(address: int) -> int:
    """The 64-bit word at an address. What its writer stored earlier is visible too."""
    raise NotImplementedError


@primitive
def store(address: int, word: int) -> None:
    """Write a word, after everything that was written before it."""
    raise NotImplementedError


@primitive
def atomic_add(address: int, amount: int) -> None:
    raise NotImplementedError


@primitive
def compare_and_swap(address: int, expected: int, word: int) -> bool:
    raise NotImplementedError


@primitive
def pause() -> None:
    """Tell the CPU that this is a spin loop."""
    raise NotImplementedError


@primitive
def prefetch(address: int) -> None:
    """Start to bring a cache line in. Any address is safe."""
    raise NotImplementedError


@primitive
def call_c(function: int) -> None:
    """Call a C function without arguments."""
    raise NotImplementedError


@primitive
def call_kernel(function: int, arguments: int, number: int, start: int, size: int, control: Control) -> int:
    """Call a compiled kernel. The result is its status word: 0, or the address of the exception that it raised."""
    raise NotImplementedError


@primitive
def raise_status(status: int) -> None:
    """Raise the exception of a status word again, unless the word is 0."""
    raise NotImplementedError


@primitive
def flush_subnormals() -> int:
    """Make this thread treat subnormal numbers, which are up to 100 times slower, as 0. Returns the earlier mode."""
    raise NotImplementedError


@primitive
def set_float_mode(mode: int) -> None:
    raise NotImplementedError


@primitive
def polynomial(x: Real, single: tuple[float, ...], double: tuple[float, ...]) -> Real:
    """c₀ + c₁x + c₂x² + ..., with the coefficients for the precision of x."""
    raise NotImplementedError


@primitive
def by_precision(x: Real, single: float, double: float) -> Real:
    """The constant for the precision of x."""
    raise NotImplementedError


@primitive
def power_of_two(shifted: Real) -> Real:
    """2ⁿ, for an integer n that sits in the lowest bits of `shifted`."""
    raise NotImplementedError


@primitive
def negate_if_odd(x: Real, shifted: Real) -> Real:
    """(−1)ⁿ x, for an integer n that sits in the lowest bits of `shifted`."""
    raise NotImplementedError


@primitive
def split_exponent(x: Real) -> tuple[Real, Real]:
    """m and n of a positive x = m 2ⁿ, with m between √½ and √2."""
    raise NotImplementedError


@primitive
def hash32(key: int, index: int) -> Any:
    """24 well-mixed bits as an int32. It is all 32-bit arithmetic, which every vector unit has."""
    raise NotImplementedError


@primitive
def pair(first: Real, second: Real) -> Real:
    """Two float32, rounded to bfloat16, in the bits of one."""
    raise NotImplementedError


@primitive
def pair_neighbours(like: View, source: int, target: int, n: int) -> None:
    """Round n float32 at an address, and those to the end of their vector, to as many bfloat16."""
    raise NotImplementedError


@primitive
def product_tile(
    like: View, shape: tuple[int, ...], a: tuple[int, ...], b: tuple[int, ...], c: tuple[int, ...]
) -> None:
    """Multiply one tile in registers. See `compiler/tiles.py`."""
    raise NotImplementedError


@primitive
def dot_tiles(like: View, shape: tuple[int, ...], a: tuple[int, ...], b: tuple[int, ...], c: tuple[int, ...]) -> None:
    """Take the dot products of a few rows with many others. See `compiler/tiles.py`."""
    raise NotImplementedError


@primitive
def transpose_tile(
    like: View, shape: tuple[int, ...], source: tuple[int, ...], offsets: int | None, target: tuple[int, ...]
) -> None:
    """Transpose a square of vectors in registers. See `compiler/tiles.py`."""
    raise NotImplementedError
