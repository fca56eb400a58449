"""`Environment`: a Gymnasium environment made of plain functions, which the learner compiles into its loop."""

import dis
import random
import sys
import threading
from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from numbers import Integral, Real
from types import FunctionType
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.model_file import ModelFile
from downslope.pickling import ModelData, PickledAsData

Function = Callable[..., Any]
_GENERATORS = random.Random, np.random.RandomState, np.random.Generator
# Threads never see half a step. One lock serves all, as these calls hold the interpreter and a lock cannot be copied.
_ONE_CALL = threading.RLock()


class Environment(PickledAsData, gymnasium.Env[Any, Any]):
    """An environment whose whole state is an array of float64, which its functions change in place.

    Gymnasium's `reset` and `step` call the functions as they are, so they can be debugged like any Python.

    Args:
        reset: `reset(state, noise, settings)` fills in the state, which starts as zeros.
        step: `step(state, action, noise, settings)` advances the state and returns `(reward, terminated)`.
        n_state: The length of the state.
        n_actions: Actions are 0 to `n_actions - 1`.
        action_space: In its place, a `Box` of continuous actions. `step` gets them as a flat array.
        observe: `observe(state, observation, settings)` fills in a flat array. By default the agent sees the state.
        observation_space: A `Box` or `Discrete`; by default a `Box` of the state's length.
        mask: `mask(state, allowed, settings)` sets the entries of forbidden actions to 0.
        draw: `draw(state, settings)` returns a (height, width, 3) picture. It is not compiled.
        settings: Numbers and arrays by name, which the functions read as attributes.
        n_noise: The length of `noise`, which holds new uniform numbers in [0, 1) at each call.
        max_steps: Episodes are truncated at this length.
        reward_threshold: The mean return at which the task counts as solved.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012 (Gymnasium's own declaration)
    name = "Environment"
    """Picks the preset."""
    length_threshold: int | None = None
    """If set, the task counts as solved only when no episode is longer."""
    _gymnasium_names: tuple[str, ...] = ()
    """For a twin, the attributes by which Gymnasium's own environment is changed."""
    _n_calls = 0
    """Of `reset` and `step`, by which an agent sees that its episode has been taken over."""
    _start_range: tuple[float, float] | None = None
    """For a twin, where its first `n_noise` numbers start, unless the options "low" and "high" of `reset` say else."""

    def __init__(
        self,
        reset: Function,
        step: Function,
        *,
        n_state: int,
        n_actions: int | None = None,
        action_space: spaces.Box | None = None,
        observe: Function | None = None,
        observation_space: spaces.Space[Any] | None = None,
        mask: Function | None = None,
        draw: Function | None = None,
        settings: Mapping[str, Any] | None = None,
        n_noise: int = 8,
        max_steps: int | None = None,
        reward_threshold: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.reset_rule = _checked_function("reset", reset, "state, noise, settings")
        self.step_rule = _checked_function("step", step, "state, action, noise, settings")
        self.observe_rule = _checked_function("observe", observe or _observe_state, "state, observation, settings")
        self.mask_rule = mask and _checked_function("mask", mask, "state, allowed, settings")
        self.draw = draw
        self.state = np.zeros(checks.whole("n_state", n_state))
        self.n_actions = None if n_actions is None else checks.whole("n_actions", n_actions)
        self.action_space = _checked_actions(self.n_actions, action_space, mask is not None)
        self.observation_space = _checked_space(observation_space, n_state, observe is not None)
        self.n_noise = checks.whole("n_noise", n_noise, least=0)
        self.max_steps = None if max_steps is None else checks.whole("max_steps", max_steps)
        self.reward_threshold = reward_threshold and checks.number("reward_threshold", reward_threshold)
        if render_mode not in (None, "rgb_array"):
            raise InputError(f'render_mode must be "rgb_array" or None, not {render_mode!r}.')
        self.render_mode = render_mode
        if draw is None:
            self.metadata = {**self.metadata, "render_modes": []}
        self._length = 0
        self._settings = {name: _checked_setting(name, value) for name, value in (settings or {}).items()}

    def __setattr__(self, name: str, value: Any) -> None:
        """Gymnasium's environments are changed like this, and here the functions would never see it."""
        self._refuse_if_fixed(name, value)
        if name == "state" and "_settings" in vars(self):  # Gymnasium's may be a tuple, or an array of any type.
            value = _checked_state(value, len(self.state))
        super().__setattr__(name, value)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """A wrapper would keep for itself a value that this environment has no attribute for."""
        self._refuse_if_fixed(name, value)
        return super().set_wrapper_attr(name, value, force=force)

    def _refuse_if_fixed(self, name: str, value: Any) -> None:
        settings = vars(self).get("_settings", {})
        if name in settings and not np.array_equal(value, settings[name]):
            raise InputError(f"The setting {name} is fixed. Make a new environment with it, and attach that one.")
        if name in self._gymnasium_names and name not in settings:
            other = f", or make a new {type(self).__name__} with other {', '.join(settings)}" if settings else ""
            raise InputError(
                f"{self.name} is compiled here, and has no {name} to change. "
                f"Set it on Gymnasium's own environment, from gymnasium.make, and pass that{other}."
            )

    @property
    def settings(self) -> Any:
        """A named tuple."""
        return _settings_class(tuple(self._settings))(**self._settings)

    def arguments(self) -> dict[str, Any]:
        """For a built-in environment, the JSON arguments from which an agent's file can make it again."""
        return {"max_steps": self.max_steps, "reward_threshold": self.reward_threshold}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with _ONE_CALL:
            bounds = self._start_bounds(options)
            super().reset(seed=seed)
            self.state[:], self._length = 0, 0
            self._n_calls += 1
            noise = self.np_random.random(self.n_noise)
            _check_filled("reset", "state", self.state, self.reset_rule(self.state, noise, self.settings))
            if bounds:
                self.state[: self.n_noise] = bounds[0] + (bounds[1] - bounds[0]) * noise
            return self.observation(), self._info()

    def _start_bounds(self, options: dict[str, Any] | None) -> tuple[Any, Any] | None:
        if not (options and self._start_range):
            return None
        from gymnasium.envs.classic_control.utils import maybe_parse_reset_bounds

        return maybe_parse_reset_bounds(options, *self._start_range)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = self._checked_action(action)
        with _ONE_CALL:
            answer = self.step_rule(self.state, action, self.np_random.random(self.n_noise), self.settings)
            if not (isinstance(answer, tuple) and [np.shape(item) for item in answer] == [(), ()]):
                raise InputError(f"{self.step_rule.__name__} must return (reward, terminated), not {answer!r}.")
            reward, terminated = answer
            self._length += 1
            self._n_calls += 1
            truncated = self.max_steps is not None and self._length >= self.max_steps
            return self.observation(), float(reward), bool(terminated), truncated, self._info()

    def _checked_action(self, action: Any) -> Any:
        if self.n_actions is None:  # As in Gymnasium, what lies out of bounds is for the functions to deal with.
            numbers, shape = checks.numbers("The action", action, np.float64), self.action_space.shape
            if numbers.shape != shape:
                raise InputError(f"The action must be numbers of shape {shape}, not {action!r}.")
            return numbers.flatten()
        if not self.action_space.contains(action):
            raise InputError(f"The action must be a whole number from 0 to {self.n_actions - 1}, not {action!r}.")
        return int(action)

    def observation(self) -> Any:
        """What the agent sees of the present state."""
        space = self.observation_space
        values = np.zeros(int(np.prod(space.shape or ())), np.float32)
        with _ONE_CALL:
            _check_filled("observe", "observation", values, self.observe_rule(self.state, values, self.settings))
        return int(values[0]) if isinstance(space, spaces.Discrete) else values.reshape(space.shape).astype(space.dtype)

    def render(self) -> Any:
        return self.picture() if self.render_mode else None

    def picture(self) -> Array:
        """The present state as a (height, width, 3) array, whatever the render mode."""
        if self.draw is None:
            raise InputError("This environment cannot be drawn. Give it a draw function.")
        return np.asarray(self.draw(self.state, self.settings), np.uint8)

    def _to_data(self) -> ModelData:
        known = self._built_in_functions()
        functions = {role: name for role, value in vars(self).items() for name in known if value is known[name]}
        description = {"functions": functions, "length": self._length}
        covers = [*functions, "_length", "_n_calls", "_settings"]
        return ModelData("environment", description, objects={"settings": self._settings}, covers=covers)

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        known = self._built_in_functions()
        vars(self).update({role: known[name] for role, name in file.description["functions"].items()})
        self._length, self._settings = file.description["length"], objects["settings"]

    def _built_in_functions(self) -> dict[str, Function]:
        """Those of its own module, by the names that a pickle has for them."""
        module = next(kind.__module__ for kind in type(self).__mro__ if kind.__module__.startswith("downslope."))
        found = {name: value for name, value in vars(sys.modules[module]).items() if isinstance(value, FunctionType)}
        return {**found, "_observe_state": _observe_state}

    def _info(self) -> dict[str, Any]:
        if self.mask_rule is None or self.n_actions is None:
            return {}
        allowed = np.ones(self.n_actions, np.int8)
        _check_filled("mask", "allowed", allowed, self.mask_rule(self.state, allowed, self.settings))
        return {"action_mask": allowed}


def _observe_state(state: Array, observation: Array, settings: Any) -> None:
    for i in range(observation.shape[0]):
        observation[i] = state[i]


def _check_filled(role: str, name: str, array: Array, answer: Any) -> None:
    """What a function returns is never read, so it may at most repeat what it has filled in."""
    if answer is not None and not np.array_equal(np.ravel(answer), array):
        raise InputError(f"{role} must fill in its array, as in {name}[:] = ..., and not return the values.")


@cache
def _settings_class(names: tuple[str, ...]) -> Any:
    try:
        return namedtuple("Settings", names)
    except ValueError as error:
        raise InputError(f"Each setting needs a name that can follow a dot. {error}.") from error


def _checked_setting(name: str, value: Any) -> Any:
    if isinstance(value, Real | np.bool_):
        return int(value) if isinstance(value, Integral | np.bool_) else float(value)
    is_whole = np.asarray(value).dtype.kind in "biu"
    array = checks.numbers(f"The setting {name}", value, np.int64 if is_whole else np.float64).copy()
    return array if array.ndim else array.item()


def _checked_state(value: Any, n_state: int) -> Array:
    state = checks.numbers("state", value, np.float64)
    if state.shape != (n_state,):
        raise InputError(f"state must have shape ({n_state},), not {state.shape}.")
    return state.copy()


def _checked_actions(n_actions: int | None, space: Any, has_mask: bool) -> spaces.Space[Any]:
    if n_actions is not None and space is None:
        return spaces.Discrete(n_actions)
    if n_actions is not None or not (isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"):
        raise InputError("Give either n_actions, for discrete actions, or a Box of floats as action_space.")
    if has_mask:
        raise InputError("A mask is for discrete actions, and action_space is continuous.")
    return space


def _checked_space(space: spaces.Space[Any] | None, n_state: int, has_observe: bool) -> spaces.Space[Any]:
    if space is None:
        largest = np.finfo(np.float32).max
        return spaces.Box(-largest, largest, (n_state,))
    if not isinstance(space, spaces.Box | spaces.Discrete):
        raise InputError(f"observation_space must be a Box or a Discrete, not {space!r}.")
    if not has_observe and np.prod(space.shape or ()) != n_state:
        raise InputError(f"The state has {n_state} numbers, which do not fit {space}. Give an observe function.")
    return space


def _checked_function(role: str, function: Any, arguments: str) -> Function:
    function = getattr(function, "py_func", function)  # one that is already decorated with numba.njit
    if not isinstance(function, FunctionType) or function.__code__.co_argcount != len(arguments.split(",")):
        raise InputError(f"{role} must be a plain function {role}({arguments}), not {function!r}.")
    if _rebinds(function, name := function.__code__.co_varnames[role in ("observe", "mask")]):
        raise InputError(
            f'In {function.__name__}, "{name} = ..." makes a new array and leaves the given one as it was. '
            f"Write {name}[:] = ... to change it, or use another name."
        )
    if culprit := _own_randomness(function, set()):
        raise InputError(
            f"{culprit.__name__} draws its own random numbers, which no seed or checkpoint could repeat once it is "
            "compiled. Use the argument noise, which holds new uniform numbers in [0, 1) at each call."
        )
    return function


def _rebinds(function: FunctionType, name: str) -> bool:
    """Whether it has `name = ...`. An operator such as `name += ...` works in place."""
    return any(
        now.opname in ("STORE_FAST", "STORE_DEREF", "STORE_FAST_LOAD_FAST")
        and name == (now.argval[0] if isinstance(now.argval, tuple) else now.argval)
        and not (before.opname == "BINARY_OP" and before.argrepr.endswith("="))
        for before, now in pairwise(dis.get_instructions(function))
    )


def _own_randomness(function: FunctionType, seen: set[FunctionType]) -> FunctionType | None:
    """The function, among this one and those that it calls, that uses `random` or `numpy.random`."""
    seen.add(function)
    names = function.__code__.co_names
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for value in (*values, *(cell.cell_contents for cell in function.__closure__ or ())):
        is_draw = isinstance(getattr(value, "__self__", value), _GENERATORS)
        if is_draw or value is random or value is np.random or (value is np and "random" in names):
            return function
        callee = getattr(value, "py_func", value)
        if isinstance(callee, FunctionType) and callee not in seen and (culprit := _own_randomness(callee, seen)):
            return culprit
    return None
