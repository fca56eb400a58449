"""From Gymnasium's observations to rows of numbers, and from the network's outputs to Gymnasium's actions."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from downslope.engine import Array
from downslope.errors import InputError

Description = Mapping[str, Any]
MOST_ACTIONS = 2**16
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


def _leaves(space: Description, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Description]]:
    if "items" not in space:
        yield path, space
    for key, item in space.get("items", ()):
        yield from _leaves(item, (*path, key))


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
        if ends[1] != self.n_columns:
            raise InputError("The observation space's shape and sizes disagree.")

    def is_code(self) -> Array:
        """For each entry of `gymnasium.spaces.flatten(space, observation)`, whether it is part of a one-hot code."""
        leaves = [leaf for _, leaf in _leaves(self.description)]
        lengths = [sum(leaf["sizes"]) if "sizes" in leaf else math.prod(leaf["shape"]) for leaf in leaves]
        return np.repeat(["sizes" in leaf for leaf in leaves], lengths)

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
        """This runs at every step of a Python environment, so `fault` is left to look at the values."""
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

    def __init__(self, description: Description) -> None:
        self.description = description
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

    def __getitem__(self, index: int) -> Any:
        if self._start is not None:
            return self._start + index
        return _assemble(self.description, iter(np.unravel_index(index, self._sizes)))

    def flat_mask(self, mask: Any) -> Array:
        """From a flag for each action or, as Gymnasium has it for compound actions, flags for each part."""
        try:
            if self._start is None and [np.size(part) for part in mask] == self._sizes and np.ndim(mask[0]):
                mask = reduce(np.multiply.outer, map(np.asarray, mask)).ravel()
            flags = np.asarray(mask)
            if flags.size == self.n and flags.dtype.kind in "biuf":
                flags = flags.ravel()
                if flags.dtype.kind == "b" or {*flags.tolist()} <= {0, 1}:
                    return flags
        except (TypeError, ValueError, LookupError):
            pass
        raise InputError(f"An action mask must have a 0 or 1 for each of the {self.n} actions, and this is {mask!r}.")


def _assemble(space: Description, digits: Iterator[Any]) -> Any:
    if "items" in space:
        parts = {key: _assemble(item, digits) for key, item in space["items"]}
        return parts if space["kind"] == "Dict" else tuple(parts.values())
    values = np.array([next(digits) for _ in range(math.prod(space["shape"]))]) + space.get("starts", 0)
    if space["kind"] == "Discrete":
        return int(values[0])
    return values.reshape(space["shape"]).astype(np.int8 if space["kind"] == "MultiBinary" else np.int64)
