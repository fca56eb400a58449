"""Finds which actions an environment allows, by whichever convention it follows and behind whatever wrappers."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from downslope.engine import Array
from downslope.errors import InputError
from downslope.rl.envs.actions import Actions, Choices, actions_of
from downslope.rl.envs.wrappers import Env, Tap, is_gymnasiums, layers

_SHOW_THE_PAST = wrappers.DelayObservation, wrappers.FrameStackObservation


class Masks:
    """A mask is in `info`, in a Dict observation, or given by `action_masks()`. The outermost layer's counts."""

    def __init__(self, env: Env, actions: Actions, ask: Callable[[], Any] | None = None) -> None:
        """`ask` stands in for `action_masks()`, where `env` only shows what the one that is stepped is like."""
        stack = layers(env)
        self.taps: list[Tap] = []
        """To be entered while the environment is stepped."""
        self.key: str | None = None
        """Where the agent's own observation holds the mask, if it does."""
        places = self._find(stack, actions, ask) if isinstance(actions, Choices) else []
        self.by_part = len(places) > 1
        """How this environment means a flat mask that would fit both ways: see `Choices.flat_mask`."""
        self._places = sorted(places, key=lambda place: len(place.stack))
        self.needs_info = len(places) <= 1
        """Whether an empty `info` means that there is no mask."""
        if self.key and (places[1].is_translated or any(len(p.stack) < len(places[1].stack) for p in places[2:])):
            self.key = None

    def _find(self, stack: list[Env], actions: Choices, ask: Callable[[], Any] | None) -> "list[_Place]":
        depth = next(depth for depth, layer in enumerate(stack) if not is_gymnasiums(layer))
        places = [_Place(stack[: depth + 1], actions, _in_info, by_part=False)]
        if in_observation := self._in_observation(stack, actions):
            places.append(in_observation)
        by_method = [
            _Place(stack[: depth + 1], actions, _by_method(layer, ask), by_part=True)
            for depth, layer in enumerate(stack)
            if hasattr(layer, "action_masks")
        ]
        return places + by_method[:1]

    def _in_observation(self, stack: list[Env], actions: Choices) -> "_Place | None":
        """In the outermost layer that may have written it, short of any wrapper that shows earlier observations."""
        depth, is_seen = None, _mask_key(stack[0]) is not None
        for at, layer in reversed(list(enumerate(stack))):
            if depth is not None and isinstance(layer, _SHOW_THE_PAST):
                is_seen = False
                break
            if _mask_key(layer) and (depth is None or _may_write_observations(layer)):
                depth = at
        if depth is None:
            return None
        key, tap = _mask_key(stack[depth]), Tap(stack[depth], stack[0])
        self.key, self.taps = (key, []) if is_seen else (None, [tap])

        def find(observation: Any, info: Any) -> Any:
            return (observation if is_seen else tap.observation)[key]

        return _Place(stack[: depth + 1], actions, find, by_part=True)

    def allowed(self, observation: Any, info: Any) -> Array | None:
        """A flag for each action, from the latest answer of an episode that has not terminated."""
        for place in self._places:
            if (mask := place.find(observation, info)) is not None:
                return place.flags(mask)
        return None


class _Place:
    """Where a mask may be found. `stack` runs from the outermost layer to the one that gives it."""

    def __init__(self, stack: list[Env], actions: Choices, find: Callable[[Any, Any], Any], by_part: bool) -> None:
        self.stack, self.find, self._actions, self._by_part = stack, find, actions, by_part
        self._maps = [layer.action for layer in stack[:-1] if isinstance(layer, wrappers.TransformAction)]
        self.is_translated = bool(self._maps) and not isinstance(stack[-1].action_space, spaces.Box)
        """Whether the mask is for other actions than the agent's."""

    @cached_property
    def _others(self) -> list[Env]:
        """The wrappers that change the actions in a way that the mask cannot follow."""
        return [
            layer
            for layer, inner in pairwise(self.stack)
            if not isinstance(layer, wrappers.TransformAction)
            and (layer.action_space != inner.action_space or _reorders_actions(layer))
        ]

    def flags(self, mask: Any) -> Array:
        if self._others:
            raise InputError(
                f"{type(self._others[0]).__name__} changes the actions, and the mask from within it is for the old "
                "ones. Give that wrapper a method action_masks(), which returns a flag for each action, or None."
            )
        if not self.is_translated:
            return self._actions.flat_mask(mask, self._by_part)
        inner, numbers = self._translation
        return inner.flat_mask(mask, self._by_part)[numbers]

    @cached_property
    def _translation(self) -> tuple[Choices, Array]:
        """The layer's own actions, and which of them each of the agent's becomes."""
        inner, outer = actions_of(self.stack[-1].action_space, joint=True), self._actions
        if not (isinstance(inner, Choices) and outer.is_joint):
            raise InputError(
                "TransformAction changes the actions, and the mask from within it says nothing of the parts of the new "
                "ones. Give that wrapper a method action_masks(), which returns a flag for each value of each part."
            )
        actions = [outer.of_row([number]) for number in range(outer.n_flags)]
        numbers, again = (
            [inner.number_of(reduce(lambda action, f: f(action), self._maps, one)) for one in actions] for _ in range(2)
        )
        is_noise = numbers != again and inner.description == outer.description  # such as a slip of the hand
        return inner, np.arange(outer.n_flags) if is_noise else np.array(numbers)


def _reorders_actions(layer: Env) -> bool:
    """Whether a user's wrapper always turns some action into the same other one. One that slips by chance does not."""
    if not isinstance(layer, gymnasium.ActionWrapper) or type(layer).__module__.startswith("gymnasium."):
        return False
    actions, twin = actions_of(layer.action_space, joint=False), copy(layer)
    assert isinstance(actions, Choices)
    tried = {*map(tuple, np.random.default_rng(0).integers(actions.parts, size=(256, len(actions.parts))).tolist())}
    chance = layer.np_random.bit_generator.state
    outcomes = {
        row: {actions.digits_of(twin.action(actions.of_row(np.array(row)))) for _ in range(20)} for row in sorted(tried)
    }
    layer.np_random.bit_generator.state = chance
    return any(len(rows) == 1 and row not in rows for row, rows in outcomes.items())


def _in_info(observation: Any, info: Any) -> Any:
    return info.get("action_mask" if "action_mask" in info else "action_masks") if isinstance(info, dict) else None


def _by_method(layer: Any, ask: Callable[[], Any] | None) -> Callable[[Any, Any], Any]:
    """As sb3-contrib has it."""
    return lambda *_: mask() if callable(mask := ask or layer.action_masks) else mask


def _mask_key(layer: Env) -> str | None:
    """PettingZoo, RLlib and TorchRL say "action_mask". Tianshou has "mask" beside "obs"."""
    if not isinstance(space := layer.observation_space, spaces.Dict):
        return None
    keys, actions = ["action_mask", "action_masks"], layer.action_space
    if {"obs", "mask"} <= space.spaces.keys() and isinstance(actions, spaces.Discrete):
        keys += ["mask"] * (space["mask"].shape == (actions.n,))
    return next((key for key in keys if key in space.spaces), None)


def _may_write_observations(layer: Env) -> bool:
    is_own = isinstance(layer, gymnasium.ObservationWrapper) and not type(layer).__module__.startswith("gymnasium.")
    return is_own or type(layer) is wrappers.TransformObservation or not is_gymnasiums(layer)
