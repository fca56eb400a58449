"""Gymnasium's spaces as JSON, and its observations as rows of numbers."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from typing import Annotated, Any, NamedTuple

import numpy as np
from gymnasium import spaces
from msgspec import Meta

from downslope.described import Count, restore
from downslope.engine import Array
from downslope.errors import InputError

Description = Mapping[str, Any]
_MOST_EXACT = 2**24  # Rows are float32, which holds every whole number up to this.


def describe(space: spaces.Space[Any], role: str) -> dict[str, Any]:
    """What an agent needs to know of a space, as JSON."""
    match space:
        case spaces.Box() if role == "action":  # Its bounds are text, since JSON has no infinity.
            ends = {end: [repr(float(n)) for n in getattr(space, end).ravel()] for end in ("low", "high")}
            return {"kind": "Box", "shape": list(space.shape), "dtype": np.dtype(space.dtype).name, **ends}
        case spaces.Box():
            return {"kind": "Box", "shape": list(space.shape)}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "shape": list(space.shape)}
        case spaces.Discrete():
            return {"kind": "Discrete", "shape": [], "sizes": [int(space.n)], "starts": [int(space.start)]}
        case spaces.MultiDiscrete():
            sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
            return {"kind": "MultiDiscrete", "shape": list(space.shape), "sizes": sizes, "starts": starts}
        case spaces.Tuple():
            return {"kind": "Tuple", "items": [[i, describe(item, role)] for i, item in enumerate(space.spaces)]}
        case spaces.Dict():
            return {"kind": "Dict", "items": [[key, describe(item, role)] for key, item in space.spaces.items()]}
    raise InputError(
        f"The {role} space holds {space}, which has no fixed size in numbers. "
        "Use Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them."
    )


def restored(space: Any) -> dict[str, Any]:
    """What `describe` has written into a file, if that is what it could have written."""
    kind = space["kind"]
    if kind in ("Tuple", "Dict"):
        items = [
            [key, restored(item)] for key, item in restore(list[tuple[str | int | float | None, Any]], space["items"])
        ]
        keys = [key for key, _ in items]
        if keys == (list(range(len(keys))) if kind == "Tuple" else list(dict.fromkeys(keys))):
            return {"kind": kind, "items": items}
    elif kind == "Box" and "dtype" in space:
        ends = {end: restore(list[str], space[end]) for end in ("low", "high")}
        if np.dtype(dtype := restore(str, space["dtype"])).kind in "biuf":
            return {"kind": kind, "shape": restore(list[Count], space["shape"]), "dtype": dtype, **ends}
    elif kind in ("Box", "MultiBinary"):
        return {"kind": kind, "shape": restore(list[Count], space["shape"])}
    elif kind in ("Discrete", "MultiDiscrete"):
        shape, sizes = restore(list[Count], space["shape"]), restore(list[Count], space["sizes"])
        starts = restore(list[Annotated[int, Meta(ge=-(2**62), le=2**62)]], space["starts"])
        if len(sizes) == len(starts) == math.prod(shape) and not (kind == "Discrete" and shape):
            return {"kind": kind, "shape": shape, "sizes": sizes, "starts": starts}
    raise InputError("it describes a space wrongly")


def leaves_of(space: Description, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Description]]:
    if "items" not in space:
        yield path, space
    for key, item in space.get("items", ()):
        yield from leaves_of(item, (*path, key))


def _flattened_size(leaf: Description) -> int:
    return int(sum(leaf["sizes"]) if "sizes" in leaf else math.prod(leaf["shape"]))


class _Field(NamedTuple):
    path: tuple[Any, ...]
    shape: tuple[int, ...]
    columns: slice


class Observations:
    """An observation is kept as a row: first its numbers, then its codes, each of which picks one of `sizes` values."""

    def __init__(self, description: Description) -> None:
        self.description = description
        leaves = list(leaves_of(description))
        self.n_numbers = sum(math.prod(leaf["shape"]) for _, leaf in leaves if "sizes" not in leaf)
        self.sizes = np.array([size for _, leaf in leaves for size in leaf.get("sizes", ())], np.int64)
        self.starts = np.array([start for _, leaf in leaves for start in leaf.get("starts", ())], np.int64)
        self.n_columns = self.n_numbers + len(self.sizes)
        if self.n_columns == 0 or (self.sizes < 1).any() or (np.abs(self.starts) + self.sizes > _MOST_EXACT).any():
            raise InputError(f"The observation space must not be empty, nor have discrete values past {_MOST_EXACT:,}.")
        self._fields: list[_Field] = []
        ends = [0, self.n_numbers]  # of the numbers and of the codes so far
        for path, leaf in leaves:
            start, size = ends["sizes" in leaf], math.prod(leaf["shape"])
            self._fields.append(_Field(path, tuple(leaf["shape"]), slice(start, start + size)))
            ends["sizes" in leaf] += size

    def is_code(self) -> Array:
        """For each entry of `gymnasium.spaces.flatten(space, observation)`, whether it is part of a one-hot code."""
        leaves = [leaf for _, leaf in leaves_of(self.description)]
        return np.repeat(["sizes" in leaf for leaf in leaves], [*map(_flattened_size, leaves)])

    def flag_columns(self, key: str) -> list[Array]:
        """For each array of 0s and 1s in this entry of a Dict, its columns in the flattened observation."""
        start, found = 0, []
        for path, leaf in leaves_of(self.description):
            if path[0] == key:  # Of a one-hot code, the second column is the flag.
                ones = np.cumsum(leaf["sizes"]) - 1 if "sizes" in leaf else np.arange(_flattened_size(leaf))
                found.append(start + ones.reshape(leaf["shape"]))
            start += _flattened_size(leaf)
        return found

    def rows(self, given: Any) -> tuple[Array, bool]:
        """The checked rows of one observation or of many, and whether they are many.

        Many lie along a first axis, in a Tuple or Dict within each entry, as vector environments give them.
        """
        path, shape, _ = self._fields[0]
        is_plain = type(given) is np.ndarray and given.dtype == np.float32 and not path and self.n_numbers
        if is_plain and shape in (given.shape, given.shape[1:]) and np.isfinite(given).all():  # It needs no copy.
            return np.ascontiguousarray(given).reshape(-1, self.n_columns), given.shape != shape
        many: tuple[int, ...] = ()
        with suppress(LookupError, TypeError, ValueError):  # `write` reports it.
            first = np.shape(reduce(getitem, path, given))
            many = first[:1] if len(first) == len(shape) + 1 else ()
        rows = np.empty((*many, self.n_columns), np.float32)
        with np.errstate(over="ignore"):
            self.write(given, rows)
        rows = rows.reshape(-1, self.n_columns)
        if fault := self.fault(rows):
            raise InputError(f"The observation {fault}.")
        return rows, bool(many)

    def is_answer(self, observation: Any) -> bool:
        """Whether this is all that `reset` or `step` returned, and not just its observation."""
        is_pair = isinstance(observation, tuple) and len(observation) in (2, 5) and isinstance(observation[-1], dict)
        return is_pair and self.description["kind"] != "Tuple"

    def write(self, observation: Any, row: Array) -> None:
        """Into one row, or many. `fault` is left to look at the values, which in a run the compiled turn does."""
        for path, shape, columns in self._fields:
            try:
                value = np.asarray(reduce(getitem, path, observation) if path else observation)
                if value.shape != row.shape[:-1] + shape or value.dtype.kind not in "biuf":
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                wanted = f"numbers of shape {shape}" if shape else "one number"
                where = " at " + "".join(f"[{key!r}]" for key in path) if path else ""
                raise InputError(f"An observation must have {wanted}{where}, and this is {observation!r}.") from None
            row[..., columns] = value.reshape(*row.shape[:-1], columns.stop - columns.start)

    def writer(self, row: Array) -> Callable[[Any], None]:
        """`write` into this row. For the usual array or number it takes a third of the time."""
        path, shape, _ = self._fields[0]
        view, usual = row if path else row.reshape(shape), row.dtype

        def write(observation: Any) -> None:
            kind = type(observation)
            is_array = kind is np.ndarray and observation.shape == shape
            if is_array and (observation.dtype is usual or observation.dtype.kind in "biuf"):
                view[...] = observation
            elif kind is int and not shape and -_MOST_EXACT < observation < _MOST_EXACT:
                row[0] = observation
            else:
                self.write(observation, row)

        return partial(self.write, row=row) if path else write

    def fault(self, row: Array) -> str | None:
        """What is wrong with the values in a row, or in many, if anything."""
        if not np.isfinite(row).all():
            return f"holds {row[~np.isfinite(row)][0]}, and every value must be finite in float32"
        for codes, start, size in zip(row[..., self.n_numbers :].T, self.starts, self.sizes, strict=True):
            if (is_odd := (codes < start) | (codes >= start + size) | (codes % 1 != 0)).any():
                code = np.extract(is_odd, codes)[0]
                return f"holds {code:g}, where its space has whole numbers from {start} to {start + size - 1}"
        return None
