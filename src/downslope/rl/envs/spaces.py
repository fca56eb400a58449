"""From Gymnasium's observations to rows of numbers, and from the network's outputs to Gymnasium's actions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from msgspec import Meta

from downslope.described import Count, restore
from downslope.engine import Array
from downslope.errors import InputError

Description = Mapping[str, Any]
WholeType = Literal["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
MOST_ACTIONS = 2**16
_FLAGS = frozenset((0, 1))
_MOST_EXACT = 2**24  # Rows are float32, which holds every whole number up to this.


def describe(space: spaces.Space[Any], role: str) -> dict[str, Any]:
    """What an agent needs to know of a space, as JSON."""
    match space:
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
    elif kind in ("Box", "MultiBinary"):
        return {"kind": kind, "shape": restore(list[Count], space["shape"])}
    elif kind in ("Discrete", "MultiDiscrete"):
        shape, sizes = restore(list[Count], space["shape"]), restore(list[Count], space["sizes"])
        starts = restore(list[Annotated[int, Meta(ge=-(2**62), le=2**62)]], space["starts"])
        if len(sizes) == len(starts) == math.prod(shape) and not (kind == "Discrete" and shape):
            return {"kind": kind, "shape": shape, "sizes": sizes, "starts": starts}
    raise InputError("it describes a space wrongly")


def _leaves(space: Description, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Description]]:
    if "items" not in space:
        yield path, space
    for key, item in space.get("items", ()):
        yield from _leaves(item, (*path, key))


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
        leaves = list(_leaves(description))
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
        leaves = [leaf for _, leaf in _leaves(self.description)]
        return np.repeat(["sizes" in leaf for leaf in leaves], [*map(_flattened_size, leaves)])

    def flag_columns(self, key: str) -> list[Array]:
        """For each array of 0s and 1s in this entry of a Dict, its columns in the flattened observation."""
        start, found = 0, []
        for path, leaf in _leaves(self.description):
            if path[0] == key:  # Of a one-hot code, the second column is the flag.
                ones = np.cumsum(leaf["sizes"]) - 1 if "sizes" in leaf else np.arange(_flattened_size(leaf))
                found.append(start + ones.reshape(leaf["shape"]))
            start += _flattened_size(leaf)
        return found

    def is_batch(self, observation: Any) -> bool:
        """Whether this is many observations along a first axis, which spaces of one array allow."""
        path, shape, _ = self._fields[0]
        try:
            return not path and np.ndim(observation) == len(shape) + 1
        except ValueError:  # It is ragged, which `write` reports.
            return False

    def is_answer(self, observation: Any) -> bool:
        """Whether this is all that `reset` or `step` returned, and not just its observation."""
        is_pair = isinstance(observation, tuple) and len(observation) in (2, 5) and isinstance(observation[-1], dict)
        return is_pair and self.description["kind"] != "Tuple"

    def write(self, observation: Any, row: Array) -> None:
        """`fault` is left to look at the values, which in a run the compiled turn does."""
        for path, shape, columns in self._fields:
            try:
                value = np.asarray(reduce(getitem, path, observation) if path else observation)
                if value.shape != shape or value.dtype.kind not in "biuf":
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                wanted = f"numbers of shape {shape}" if shape else "one number"
                where = " at " + "".join(f"[{key!r}]" for key in path) if path else ""
                raise InputError(f"An observation must have {wanted}{where}, and this is {observation!r}.") from None
            row[columns] = value if len(shape) < 2 else value.ravel()

    def writer(self, row: Array) -> Callable[[Any], None]:
        """`write` into this row. For the usual array or number it takes a third of the time."""
        path, shape, _ = self._fields[0]
        view = row if path else row.reshape(shape)

        def write(observation: Any) -> None:
            kind = type(observation)
            if kind is np.ndarray and observation.shape == shape and observation.dtype.kind in "biuf":
                view[...] = observation
            elif kind is int and not shape and -_MOST_EXACT < observation < _MOST_EXACT:
                row[0] = observation
            else:
                self.write(observation, row)

        return partial(self.write, row=row) if path else write

    def fault(self, row: Array) -> str | None:
        """What is wrong with the values in a row, if anything."""
        if not np.isfinite(row).all():
            return f"holds {row[~np.isfinite(row)][0]}, and every value must be finite in float32"
        for code, start, size in zip(row[self.n_numbers :], self.starts, self.sizes, strict=True):
            if not (start <= code < start + size and code == int(code)):
                return f"holds {code:g}, where its space has whole numbers from {start} to {start + size - 1}"
        return None


class Actions:
    """The network has one output for each action. The parts of a compound action count like the digits of a number."""

    def __init__(self, description: Description, dtypes: Sequence[WholeType] = ()) -> None:
        """`dtypes` are those of the MultiDiscrete spaces in it, in order, and by default int64."""
        self.description, self.dtypes = description, tuple(dtypes)
        self._sizes: list[int] = []
        for _, leaf in _leaves(description):
            if leaf["kind"] == "Box":
                raise InputError(
                    "This environment has continuous actions (a Box), and DQN needs a finite set of them. "
                    "Cut them into steps with gymnasium.wrappers.DiscretizeAction, or use another algorithm."
                )
            self._sizes += leaf.get("sizes") or [2] * min(math.prod(leaf["shape"]), 64)
        self.n = math.prod(self._sizes)
        if not 1 <= self.n <= MOST_ACTIONS:
            raise InputError(f"There are {self.n:,} actions, and DQN has an output for each: {MOST_ACTIONS:,} at most.")
        self._start: int | None = description["starts"][0] if description["kind"] == "Discrete" else None

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> Self:
        description = describe(space, "action")
        parts: list[Any] = [reduce(getitem, path, space) for path, _ in _leaves(description)]  # type: ignore[arg-type]
        dtypes: list[Any] = [part.dtype.name for part in parts if isinstance(part, spaces.MultiDiscrete)]
        return cls(description, dtypes)

    def __getitem__(self, number: int) -> Any:
        if self._start is not None:
            return self._start + number
        return _assemble(self.description, iter(np.unravel_index(number, self._sizes)), iter(self.dtypes))

    def listed(self) -> "range | Actions":
        """To be indexed at every step, for which a range is the quickest."""
        return self if self._start is None else range(self._start, self._start + self.n)

    def number_of(self, action: Any) -> int:
        try:
            leaves = _leaves(self.description)
            digits = [np.ravel(reduce(getitem, path, action)) - leaf.get("starts", 0) for path, leaf in leaves]
            return int(np.ravel_multi_index(tuple(np.concatenate(digits).astype(int)), self._sizes))
        except (TypeError, ValueError, LookupError):
            raise InputError(f"A wrapper makes the action {action!r}, which is outside the action space.") from None

    def flat_mask(self, mask: Any, by_part: bool = False) -> Array:
        """From a flag for each action or, for compound actions, for each value of each part.

        Those come nested as for Gymnasium's `sample`, or end to end as sb3-contrib has them. Two parts of two values
        have four flags either way, and then `by_part` decides.
        """
        try:
            if self._start is None and (parts := self._parts(mask, by_part)):
                return np.ravel(reduce(np.multiply.outer, map(_flags, parts)))
            if (flags := _flags(mask)).size == self.n:
                return flags
        except (TypeError, ValueError, LookupError):
            pass
        ways = "" if self._start is not None else f", or for each value of its parts {self._sizes}"
        raise InputError(
            f"An action mask must have a 0 or 1 for each of the {self.n} actions{ways}, and this is {mask!r}."
        )

    def spread(self, places: list[Array], by_part: bool) -> list[Array]:
        """From where a mask's flags are, to where each action finds its own: in one place, or one for each part."""
        mask = places[0] if len(places) == 1 else places
        if self._start is None and (parts := self._parts(mask, by_part)):
            return [grid.ravel() for grid in np.meshgrid(*parts, indexing="ij")]
        return [places[0].ravel()] if len(places) == 1 and places[0].size == self.n else []

    def _parts(self, mask: Any, by_part: bool) -> Sequence[Any] | None:
        with suppress(TypeError, ValueError, LookupError):
            if [*map(len, parts := _nested(self.description, mask))] == self._sizes:
                return parts
        with suppress(TypeError, ValueError, LookupError):
            if [*map(len, parts := _rows(mask))] == self._sizes:
                return parts
        with suppress(ValueError):
            if np.size(mask) == sum(self._sizes) and (by_part or sum(self._sizes) != self.n):
                return np.split(np.ravel(mask), np.cumsum(self._sizes)[:-1])
        return None


def _flags(mask: Any) -> Array:
    flags = np.asarray(mask).ravel()
    kind = flags.dtype.kind
    if kind == "b" or (kind in "iuf" and _FLAGS.issuperset(flags.tolist())):
        return flags
    raise ValueError


def _nested(space: Description, mask: Any) -> list[Any]:
    """The flags of each part, from a mask in the space's own shape."""
    if "items" in space and len(mask) == len(space["items"]):
        return [part for key, item in space["items"] for part in _nested(item, mask[key])]
    is_gymnasiums = isinstance(mask, np.ndarray) and mask.dtype == np.int8 and list(mask.shape) == space.get("shape")
    if space["kind"] == "MultiBinary" and is_gymnasiums:  # 0 and 1 stand for themselves, and 2 for either.
        return [{0: (1, 0), 1: (0, 1), 2: (1, 1)}[value] for value in mask.ravel().tolist()]
    return _rows(mask)


def _rows(mask: Any) -> list[Any]:
    return [mask] if np.isscalar(mask[0]) else [row for part in mask for row in _rows(part)]


def _assemble(space: Description, digits: Iterator[Any], dtypes: Iterator[str]) -> Any:
    if "items" in space:
        parts = {key: _assemble(item, digits, dtypes) for key, item in space["items"]}
        return parts if space["kind"] == "Dict" else tuple(parts.values())
    values = np.array([next(digits) for _ in range(math.prod(space["shape"]))]) + space.get("starts", 0)
    if space["kind"] == "Discrete":
        return int(values[0])
    return values.reshape(space["shape"]).astype("int8" if space["kind"] == "MultiBinary" else next(dtypes, "int64"))
