"""An environment as a stack of layers: the task at the bottom, and Gymnasium's wrappers around it."""

from typing import Any

import gymnasium
from gymnasium import wrappers

Env = gymnasium.Env[Any, Any]

_KEEP_THE_REWARD = (
    *(gymnasium.Wrapper, gymnasium.ObservationWrapper, gymnasium.ActionWrapper),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.FrameStackObservation, wrappers.TimeAwareObservation),
)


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

    It stands in for the layer's methods. A further wrapper would hide the layer's attributes from the next one.
    """

    def __init__(self, layer: Env) -> None:
        self._layer = layer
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

    def __exit__(self, *_: object) -> None:
        for name, before in (("step", self._step), ("reset", self._reset)):
            delattr(self._layer, name)
            if getattr(self._layer, name) != before:  # The layer had a stand-in already.
                setattr(self._layer, name, before)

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
