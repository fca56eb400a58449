"""How the arguments of a kernel call are written into a plan, as 64-bit words.

An argument's kind decides its type in the kernel, and kernels are compiled by kind, never by size:

| recorded | the kernel gets |
| --- | --- |
| int, bool | an int |
| float | a number in the plan's precision |
| array, `Slot` | a `View` |
| `Batch` | a `View` of the current slab; a kernel that writes to it must not get it twice |
| `Block`, `Plan` | that block; the plan's `Control` |
| `Settings` | a named tuple of numbers in the plan's precision |
| function | that function, inlined |
| None | None; branches on it are compiled away |
| tuple, named tuple | the same, item by item |

`compiler/entry.py` reads the words back.
"""

import ctypes
import struct
from collections.abc import Mapping
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine import Array
from downslope.engine.language.words import Block, Kind
from downslope.engine.runtime.buffers import Batch, start_of


class Settings:
    """Named numbers that a kernel reads at each call, so that changing one records nothing."""

    def __init__(self, numbers: Mapping[str, float]) -> None:
        self.names = tuple(numbers)
        self.values = np.array([*numbers.values()], np.float64)

    def view(self, name: str) -> Array:
        """An array of one number, which follows the setting. It is 0 if there is none of that name."""
        return self.values[self.names.index(name) :][:1] if name in self.names else np.zeros(1)

    def update(self, numbers: Mapping[str, float]) -> None:
        for name, number in numbers.items():
            self.values[self.names.index(name)] = number


@lru_cache(maxsize=256)
def _no_rows(dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> Array:
    return np.zeros((0, *row_shape), dtype)


class Slot:
    """Stands for a contiguous array that is supplied later, and can be swapped between replays.

    Its first axis may have any length. `row_shape` fixes the others.
    """

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self.array = self._empty = _no_rows(np.dtype(dtype), row_shape)
        self.uses: list[tuple[Any, int]] = []  # (table, position)

    def bind(self, array: Array) -> None:
        like = self._empty
        fits = array.dtype == like.dtype and array.ndim == like.ndim and array.shape[1:] == like.shape[1:]
        if not (fits and array.flags.c_contiguous and array.flags.aligned):
            raise TypeError(f"Expected contiguous {like.dtype} rows of shape {like.shape[1:]}.")
        self.array = array
        address = start_of(array) if self.uses else 0
        for table, position in self.uses:
            table[position] = address
            table[position + 1] = len(array)

    def release(self) -> None:
        """Let go of the array, so that a cached plan keeps no data alive."""
        if self.array is not self._empty:
            self.array = self._empty
            for table, position in self.uses:
                table[position + 1] = 0

    def take_over(self, other: "Slot") -> None:
        """Stand in its place in every plan."""
        self.uses, other.uses = other.uses, []
        self.bind(self.array)


class Table:
    """The words of a plan while they are being written."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.address_places: list[int] = []  # of the words that hold the address of an array or a block
        self._slots: list[tuple[Slot, int]] = []

    def add(self, value: Any) -> Kind:
        """Append one argument and return its kind."""
        words = self.words
        if isinstance(value, int | np.integer):
            words.append(int(value))
            return ("int",)
        if isinstance(value, tuple):
            return ("tuple", type(value), *[self.add(item) for item in value])
        if isinstance(value, np.ndarray):
            self.address_places.append(len(words))
            return self._add_array(value)
        if isinstance(value, Batch):
            words += start_of(value.padded), value.padded.strides[0], value.n_units, value.padded.shape[2]
            return ("slab", value.padded.dtype.char)
        if isinstance(value, float | np.floating):
            words += struct.unpack("q", struct.pack("d", value))
            return ("real",)
        if isinstance(value, Slot):
            self._slots.append((value, len(words)))
            return self._add_array(value.array)
        if isinstance(value, Settings):
            words.append(start_of(value.values))
            return ("settings", value.names)
        if isinstance(value, Block):
            self.address_places.append(len(words))
            words.append(ctypes.addressof(value))
            return ("block", type(value))
        if isinstance(value, FunctionType):
            return ("function", value)
        if value is None:
            return ("none",)
        raise TypeError(f"A kernel cannot take a {type(value).__name__}.")

    def _add_array(self, array: Array) -> Kind:
        size = array.itemsize
        if array.size and array.shape[-1] > 1 and array.strides[-1] != size:
            raise TypeError("A kernel needs an array whose last axis is contiguous.")
        strides = array.strides if array.size else np.empty((1, *array.shape[1:]), array.dtype).strides
        self.words += start_of(array), *array.shape, *[stride // size for stride in strides[:-1]]
        return ("view", array.dtype.char, array.ndim)

    def finish(self) -> "ctypes.Array[ctypes.c_int64]":
        table = (ctypes.c_int64 * len(self.words)).from_buffer(np.array(self.words, np.int64))  # type: ignore[arg-type]
        for slot, position in self._slots:
            slot.uses.append((table, position))
        return table
