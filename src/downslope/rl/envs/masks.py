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
from downslope.rl.envs.spaces import Actions
from downslope.rl.envs.wrappers import Env, Tap, is_gymnasiums, layers

_SHOW_THE_PAST = wrappers.DelayObservation, wrappers.FrameStackObservation


class Masks:
    """A mask is in `info`, in a Dict observation, or given by `action_masks()`. The outermost layer's counts."""

    def __init__(self, env: Env) -> None:
        stack = layers(env)
        self.actions = Actions.of(env.action_space)
        self.taps: list[Tap] = []
        """To be entered while the environment is stepped."""
        self.key: str | None = None
        """Where the agent's own observation holds the mask, if it does."""
        depth = next(depth for depth, layer in enumerate(stack) if not is_gymnasiums(layer))
        places = [_Place(stack[: depth + 1], self.actions, _in_info, by_part=False)]
        if in_observation := self._in_observation(stack):
            places.append(in_observation)
        places += [
            _Place(stack[: depth + 1], self.actions, _by_method(layer), by_part=True)
            for depth, layer in enumerate(stack)
            if hasattr(layer, "action_masks")
        ][:1]
        self.by_part = len(places) > 1
        """How this environment means a flat mask that would fit both ways: see `Actions.flat_mask`."""
        self._places = sorted(places, key=lambda place: len(place.stack))
        self.needs_info = len(places) == 1
        """Whether an empty `info` means that there is no mask."""
        if self.key and (places[1].is_translated or any(len(p.stack) < len(places[1].stack) for p in places[2:])):
            self.key = None

    def _in_observation(self, stack: list[Env]) -> "_Place | None":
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
        key, tap = _mask_key(stack[depth]), Tap(stack[depth])
        self.key, self.taps = (key, []) if is_seen else (None, [tap])

        def find(observation: Any, info: Any) -> Any:
            return (observation if is_seen else tap.observation)[key]

        return _Place(stack[: depth + 1], self.actions, find, by_part=True)

    def allowed(self, observation: Any, info: Any) -> Array | None:
        """A flag for each action, from the latest answer of an episode that has not terminated."""
        for place in self._places:
            if (mask := place.find(observation, info)) is not None:
                return place.flags(mask)
        return None


class _Place:
    """Where a mask may be found. `stack` runs from the outermost layer to the one that gives it."""

    def __init__(self, stack: list[Env], actions: Actions, find: Callable[[Any, Any], Any], by_part: bool) -> None:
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
    def _translation(self) -> tuple[Actions, Array]:
        """The layer's own actions, and which of them each of the agent's becomes."""
        inner, outer = Actions.of(self.stack[-1].action_space), self._actions
        numbers, again = (
            [inner.number_of(reduce(lambda action, f: f(action), self._maps, outer[i])) for i in range(outer.n)]
            for _ in range(2)
        )
        is_noise = numbers != again and inner.description == outer.description  # such as a slip of the hand
        return inner, np.arange(outer.n) if is_noise else np.array(numbers)


def _reorders_actions(layer: Env) -> bool:
    """Whether a user's wrapper always turns some action into the same other one. One that slips by chance does not."""
    if not isinstance(layer, gymnasium.ActionWrapper) or type(layer).__module__.startswith("gymnasium."):
        return False
    actions, twin = Actions.of(layer.action_space), copy(layer)
    chance = layer.np_random.bit_generator.state
    outcomes = [{actions.number_of(twin.action(actions[i])) for _ in range(20)} for i in range(min(actions.n, 64))]
    layer.np_random.bit_generator.state = chance
    return any(len(numbers) == 1 and i not in numbers for i, numbers in enumerate(outcomes))


def _in_info(observation: Any, info: Any) -> Any:
    return info.get("action_mask" if "action_mask" in info else "action_masks") if isinstance(info, dict) else None


def _by_method(layer: Any) -> Callable[[Any, Any], Any]:
    """As sb3-contrib has it."""
    return lambda *_: mask() if callable(mask := layer.action_masks) else mask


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
