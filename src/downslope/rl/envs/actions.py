"""From a policy's outputs to Gymnasium's actions, and from an environment's masks to a flag for each output."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from downslope.engine import Array
from downslope.errors import InputError
from downslope.rl.envs.spaces import Description, describe, leaves_of

WholeType = Literal["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
MOST_OUTPUTS = 2**16
CENTRE, REACH, LOW, HIGH = range(4)  # the rows of `Actions.bounds`
_FLAGS = frozenset((0, 1))
_UNBOUNDED = 1e30  # Some write the largest float for infinity.


class Actions:
    """An action as an agent has it is a row: a choice from each of `sizes`, or else continuous numbers."""

    def __init__(self, description: Description, sizes: Sequence[int], bounds: Array, dtypes: Sequence[str]) -> None:
        self.description, self.sizes, self.bounds = description, np.array(sizes, np.int64), bounds
        self.dtypes = tuple(dtypes)
        self.n_columns, self.n_flags = bounds.shape[1], sum(sizes)
        self.n_outputs = self.n_flags or self.n_columns

    def of_row(self, row: Array) -> Any:
        """The action as the environment takes it, from a row that has been through `within`."""
        raise NotImplementedError

    def reader(self, row: Array) -> Callable[[], Any]:
        """`of_row` for this row, to be called at every step."""
        return lambda: self.of_row(row)

    def of_rows(self, rows: Array) -> Any:
        """An array of actions, or for a Tuple or Dict a list."""
        return [self.of_row(row) for row in rows]

    def best(self, outputs: Array, allowed: Array | None) -> Array:
        """The rows of the actions that these rows of a policy's outputs stand for."""
        raise NotImplementedError


def within(u: Any, centre: Any, reach: Any, low: Any, high: Any) -> Any:
    """For numbers or arrays."""
    return np.minimum(np.maximum(centre + reach * u, low), high)


class Ranges(Actions):
    """Continuous actions. To the agent each lies between −1 and 1, unless it lacks a bound."""

    def __init__(self, description: Description) -> None:
        self._shape, self._dtype = tuple(description["shape"]), np.dtype(description["dtype"])
        low, high = (np.array(description[end], float) for end in ("low", "high"))
        if not (0 < math.prod(self._shape) == len(low) == len(high) and (low <= high).all()):
            raise InputError("The action space must not be empty, nor have a low bound above its high one.")
        has_low, has_high = low > -_UNBOUNDED, high < _UNBOUNDED
        start = np.where(has_low, low, np.where(has_high, high - 2, -1))
        end = np.where(has_high, high, start + 2)
        self.is_bounded, self.is_whole = bool((has_low & has_high).all()), self._dtype.kind != "f"
        super().__init__(description, (), np.array([(start + end) / 2, (end - start) / 2, low, high]), ())

    def of_row(self, row: Array) -> Any:
        return self.of_rows(row[None])[0, ...]

    def reader(self, row: Array) -> Callable[[], Any]:
        view, dtype = row.reshape(self._shape), self._dtype
        return super().reader(row) if self.is_whole else partial(view.astype, dtype)

    def of_rows(self, rows: Array) -> Any:
        return (np.floor(rows + 0.5) if self.is_whole else rows).reshape(-1, *self._shape).astype(self._dtype)

    def best(self, outputs: Array, allowed: Array | None) -> Array:
        return np.asarray(within(outputs, *self.bounds))


class Choices(Actions):
    """Discrete actions. A policy has an output for each value of each part.

    If they are `joint` it has one for each combination instead, and the parts count like the digits of a number.
    """

    def __init__(self, description: Description, dtypes: Sequence[str], joint: bool) -> None:
        """`dtypes` are those of the MultiDiscrete spaces in it, in order, and by default int64."""
        self.parts: list[int] = []
        for _, leaf in leaves_of(description):
            self.parts += leaf.get("sizes") or [2] * min(math.prod(leaf["shape"]), 64 if joint else MOST_OUTPUTS)
        sizes = [math.prod(self.parts)] if joint else self.parts
        if not (self.parts and min(self.parts) >= 1 and sum(sizes) <= MOST_OUTPUTS):
            need = "DQN has an output for each" if joint else "the policy has an output for each"
            raise InputError(f"There are {sum(sizes):,} actions, and {need}: {MOST_OUTPUTS:,} at most.")
        bounds = np.array([[0, 1, 0, size - 1] for size in sizes], float).T.copy()
        super().__init__(description, sizes, bounds, dtypes)
        self.is_joint, self._firsts = len(sizes) == 1, np.cumsum(sizes) - sizes
        self._start: int | None = description["starts"][0] if description["kind"] == "Discrete" else None

    def of_row(self, row: Any) -> Any:
        if self._start is not None:
            return self._start + int(row[0])
        digits = np.unravel_index(int(row[0]), self.parts) if self.is_joint else row.astype(int)
        return _assemble(self.description, iter(digits), iter(self.dtypes))

    def reader(self, row: Array) -> Callable[[], Any]:
        start, view = self._start, row.data
        return super().reader(row) if start is None else lambda: start + int(view[0])

    def of_rows(self, rows: Array) -> Any:
        if self._start is not None:
            return self._start + rows[:, 0].astype(np.int64)
        return super().of_rows(rows) if "items" in self.description else np.array(super().of_rows(rows))

    def best(self, outputs: Array, allowed: Array | None) -> Array:
        if allowed is not None:
            if not np.logical_or.reduceat(allowed, self._firsts, axis=1).all():
                raise InputError("The action mask allows no action.")
            outputs = np.where(allowed, np.maximum(outputs, np.finfo(np.float32).min), -np.inf)
        if self.is_joint:
            return np.asarray(outputs.argmax(axis=1)[:, None])
        return np.column_stack([part.argmax(axis=1) for part in np.split(outputs, self._firsts[1:], axis=1)])

    def digits_of(self, action: Any) -> tuple[int, ...]:
        """Each part's value, counted from 0."""
        with suppress(TypeError, ValueError, LookupError):
            leaves = leaves_of(self.description)
            each = [np.ravel(reduce(getitem, path, action)) - leaf.get("starts", 0) for path, leaf in leaves]
            digits = tuple(np.concatenate(each).astype(int).tolist())
            if all(0 <= digit < size for digit, size in zip(digits, self.parts, strict=True)):
                return digits
        raise InputError(f"A wrapper makes the action {action!r}, which is outside the action space.")

    def number_of(self, action: Any) -> int:
        return int(np.ravel_multi_index(self.digits_of(action), self.parts))

    def flat_mask(self, mask: Any, by_part: bool = False) -> Array:
        """From a flag for each action or, for compound actions, for each value of each part.

        Those come nested as for Gymnasium's `sample`, or end to end as sb3-contrib has them. Two parts of two values
        have four flags either way, and then `by_part` decides.
        """
        with suppress(TypeError, ValueError, LookupError):
            if self._start is None and (parts := self._by_parts(mask, by_part)):
                flags = [*map(_flags, parts)]
                return np.ravel(reduce(np.multiply.outer, flags)) if self.is_joint else np.concatenate(flags)
            if self.is_joint and (each := _flags(mask)).size == self.n_flags:
                return each
        ways = [f"for each of the {self.n_flags} actions"] * self.is_joint
        ways += [f"for each value of its parts {self.parts}"] * (self._start is None)
        raise InputError(f"An action mask must have a 0 or 1 {', or '.join(ways)}, and this is {mask!r}.")

    def flat_masks(self, masks: Any, by_part: bool) -> Array:
        """A row for each. An array of the plain kind is read at once."""
        if self._start is not None and isinstance(masks, np.ndarray) and masks.shape[1:] == (self.n_flags,):
            with suppress(ValueError):
                return _flags(masks).reshape(masks.shape)
        return np.array([self.flat_mask(mask, by_part) for mask in masks])

    def spread(self, places: list[Array], by_part: bool) -> list[Array]:
        """From where a mask's flags are, to where each output finds its own: in one place, or one for each part."""
        mask = places[0] if len(places) == 1 else places
        if self._start is None and (parts := self._by_parts(mask, by_part)):
            grids = np.meshgrid(*parts, indexing="ij") if self.is_joint else [np.concatenate(parts)]
            return [grid.ravel() for grid in grids]
        return [places[0].ravel()] if len(places) == 1 and places[0].size == self.n_flags else []

    def _by_parts(self, mask: Any, by_part: bool) -> Sequence[Any] | None:
        with suppress(TypeError, ValueError, LookupError):
            if [*map(len, parts := _nested(self.description, mask))] == self.parts:
                return parts
        with suppress(TypeError, ValueError, LookupError):
            if [*map(len, parts := _rows(mask))] == self.parts:
                return parts
        with suppress(ValueError):
            if np.size(mask) == sum(self.parts) and (by_part or sum(self.parts) != math.prod(self.parts)):
                return np.split(np.ravel(mask), np.cumsum(self.parts)[:-1])
        return None


def actions_from(description: Description, dtypes: Sequence[str], joint: bool) -> Actions:
    if description["kind"] == "Box":
        return Ranges(description)
    if any(leaf["kind"] == "Box" for _, leaf in leaves_of(description)):
        raise InputError(
            "This environment has continuous actions (a Box) within a Tuple or Dict. Actions must be all discrete, or "
            "one Box. Give it such a space with gymnasium.wrappers.TransformAction."
        )
    return Choices(description, dtypes, joint)


def actions_of(space: spaces.Space[Any], joint: bool) -> Actions:
    description = describe(space, "action")
    parts: list[Any] = [reduce(getitem, path, space) for path, _ in leaves_of(description)]  # type: ignore[arg-type]
    dtypes = [np.dtype(part.dtype).name for part in parts if isinstance(part, spaces.MultiDiscrete)]
    return actions_from(description, dtypes, joint)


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
