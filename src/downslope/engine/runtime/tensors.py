"""Named tensors in one flat buffer: a model's parameters, their gradients, or an optimizer's memory of them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from downslope import checks
from downslope.engine import Array
from downslope.engine.runtime.buffers import Matrix, aligned_zeros, storage_for
from downslope.engine.tracing import Parameter
from downslope.errors import InputError, suggestion
from downslope.memory import require_memory
from downslope.model_file import ModelFile


class _UnknownName(InputError, KeyError):
    """A mapping must raise KeyError, which by itself would put the message in quotes."""

    __str__ = InputError.__str__


class _Layout:
    """Where each tensor lies in the flat buffer."""

    def __init__(self, parameters: tuple[Parameter, ...], dtype: np.dtype[Any]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.shapes: dict[str, Any] = {name: (1, *p.shape)[-2:] for name, p in self.parameters.items()}
        self.stored = {
            name: storage_for(self.shapes[name], dtype, p.by_rows or len(p.shape) == 1)
            for name, p in self.parameters.items()
        }
        sizes = {name: math.prod(shape) for name, (shape, _) in self.stored.items()}
        self.size = sum(sizes.values())
        # Small tensors with the same factors lie side by side, so that an update can take them as one.
        order = sorted(sizes, key=lambda name: (self.parameters[name].rate, self.parameters[name].decay, sizes[name]))
        self.starts = dict(zip(order, accumulate(map(sizes.__getitem__, order), initial=0), strict=False))

    def matrix(self, flat: Array, name: str) -> Matrix:
        shape, transposed = self.stored[name]
        return Matrix(
            np.ndarray(shape, flat.dtype, flat, self.starts[name] * flat.itemsize), self.shapes[name], transposed
        )


class Tensors(Mapping[str, Array]):
    """Maps each parameter's name to a writable array. All start at 0."""

    def __init__(self, parameters: "Iterable[Parameter] | Tensors", dtype: DTypeLike) -> None:
        """Other tensors of this precision stand for their parameters."""
        self.dtype = np.dtype(dtype)
        self._layout: _Layout = (
            parameters._layout if isinstance(parameters, Tensors) else _Layout(tuple(parameters), self.dtype)
        )
        self.parameters, self.starts, size = self._layout.parameters, self._layout.starts, self._layout.size
        # Four times their size, since weights are drawn in float64, and are of no use without their gradients.
        require_memory(4 * size * self.dtype.itemsize, f"A network of {size:,} weights", "Use narrower layers.")
        self.flat = aligned_zeros((size,), dtype)

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        views = ((name, len(p.shape), self.matrix(name).array) for name, p in self.parameters.items())
        return {name: array[0] if n_axes == 1 else array for name, n_axes, array in views}

    @classmethod
    def from_file(cls, file: ModelFile, parameters: Iterable[Parameter], dtype: DTypeLike, prefix: str) -> "Tensors":
        parameters = list(parameters)
        file.check_parameters(parameters, dtype, prefix)
        tensors = cls(parameters, dtype)
        tensors.assign(file.tensors, prefix)
        return tensors

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            raise _UnknownName(f'There is no parameter "{name}". {suggestion(str(name), self._arrays)}')
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.parameters

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        self[name][...] = self.checked(name, values)

    def checked(self, name: str, values: ArrayLike, called: str | None = None) -> Array:
        """These values, if they fit the tensor."""
        shape, given = self[name].shape, checks.numbers(called or name, values, self.dtype)
        if given.shape != shape:
            raise InputError(f"{called or name} must have shape {shape}, not {given.shape}.")
        return given

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def matrix(self, name: str) -> Matrix:
        """The tensor as the engine takes it. A vector is a matrix of one row."""
        return self._layout.matrix(self.flat, name)

    def initialize(self, seed: int) -> None:
        generator = np.random.default_rng(seed)
        for name, parameter in self.parameters.items():
            self[name][...] = parameter.initializer.draw(generator, parameter.shape) if parameter.initializer else 0

    def assign(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        for name, array in self.items():
            array[...] = arrays[prefix + name]

    def zeros(self) -> "Tensors":
        return Tensors(self, self.dtype)

    def copy(self) -> "Tensors":
        twin = self.zeros()
        twin.flat[:] = self.flat
        return twin

    def __getstate__(self) -> tuple[Any, ...]:
        return tuple(self.parameters.values()), self.dtype.name, {name: array.copy() for name, array in self.items()}

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """The arrays are copied in, since what a pickle or a memory map gives may be unaligned or read-only."""
        Tensors.__init__(self, state[0], state[1])
        self.assign(state[2])
