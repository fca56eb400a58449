"""An environment as a stack of layers: the task at the bottom, and Gymnasium's wrappers around it."""

import gc
from itertools import takewhile
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
from gymnasium import wrappers

from downslope.errors import InputError

Env = gymnasium.Env[Any, Any]

_KEEP_THE_REWARD = (
    *(gymnasium.Wrapper, gymnasium.ObservationWrapper, gymnasium.ActionWrapper),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.FrameStackObservation, wrappers.TimeAwareObservation),
)
_SEARCH_DEPTH, _SEARCH_WIDTH = 4, 2000


def layers(env: Env) -> list[Env]:
    """From the outermost wrapper to the task."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def is_gymnasiums(layer: Env) -> bool:
    """Whether it is a wrapper that steps and resets by Gymnasium's code, so that we know what it leaves alone."""
    modules = (getattr(method, "__module__", None) or "" for method in (layer.step, layer.reset))
    return isinstance(layer, gymnasium.Wrapper) and all(name.startswith("gymnasium.") for name in modules)


def may_change_rewards(env: Env) -> bool:
    harmless = [kind.step for kind in _KEEP_THE_REWARD]
    return any(getattr(layer.step, "__func__", None) not in harmless for layer in layers(env)[:-1])


class Tap:
    """Within its block, notes what one layer answers before the wrappers around it can change that.

    It stands in for the layer's methods, also where a wrapper of `env` keeps them as its attributes. A further wrapper
    would hide the layer's attributes from the next one.
    """

    def __init__(self, layer: Env, env: Env) -> None:
        self._layer = layer
        around = takewhile(lambda one: one is not layer, layers(env))
        self._wrappers = [one for one in around if not type(one).__module__.startswith("gymnasium.")]
        for wrapper in self._wrappers:
            _check_reach(wrapper, layer)
        self.observation: Any = None
        self._rewards: list[Any] = []
        self._before_reset: list[Any] = []

    @property
    def rewards(self) -> list[Any]:
        """Of its steps for one action, which may be many or none. No action has earned those that follow a reset."""
        return self._before_reset or self._rewards

    def expect_action(self, layer: Env) -> None:
        """The `layer` is another one where a wrapper has made its task anew."""
        self._rewards, self._before_reset = [], []
        if layer is not self._layer:
            self.__exit__()
            self._layer = layer
            self.__enter__()

    def __enter__(self) -> None:
        layer: Any = self._layer
        self._step, self._reset = layer.step, layer.reset
        layer.step, layer.reset = self.step, self.reset
        self._replace_kept(self._step, self.step)
        self._replace_kept(self._reset, self.reset)

    def __exit__(self, *_: object) -> None:
        for name, before in (("step", self._step), ("reset", self._reset)):
            self._replace_kept(getattr(self, name), before)
            delattr(self._layer, name)
            if getattr(self._layer, name) != before:  # The layer had a stand-in already.
                setattr(self._layer, name, before)

    def _replace_kept(self, old: Any, new: Any) -> None:
        for own in map(vars, self._wrappers):
            own.update({name: new for name, value in own.items() if _is_same(value, old)})

    def step(self, action: Any) -> Any:
        answer = self._step(action)
        self.observation = answer[0]
        self._rewards.append(answer[1])
        return answer

    def reset(self, *args: Any, **kwargs: Any) -> Any:  # Gymnasium's checker looks for the name kwargs.
        answer = self._reset(*args, **kwargs)
        self.observation = answer[0]
        self._before_reset, self._rewards = self.rewards, []
        return answer


def _is_same(value: Any, method: Any) -> bool:
    return value is method or (isinstance(value, MethodType) and value == method)


def _check_reach(wrapper: Env, layer: Env) -> None:
    """Look a little way into what the wrapper holds, for a `step` that no tap could replace."""
    step = layer.step
    held = [value for value in vars(wrapper).values() if not _is_same(value, step)]
    for _ in range(_SEARCH_DEPTH):
        closures = [(one.__closure__, one.__defaults__) for one in held if isinstance(one, FunctionType)]
        others = [one for one in held if not isinstance(one, gymnasium.Env | FunctionType | ModuleType | type)]
        held = gc.get_referents(*closures, *others)[:_SEARCH_WIDTH]
        if any(_is_same(one, step) for one in held):
            raise InputError(
                f"{type(wrapper).__name__} keeps {type(layer).__name__}.step within a function or another object, "
                "where the task's own rewards and masks cannot be read. Let it call self.env.step instead."
            )
