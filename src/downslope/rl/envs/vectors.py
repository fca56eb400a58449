"""Gymnasium's and Stable-Baselines3's vector environments behind one interface."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import fsum
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from downslope.errors import InputError
from downslope.rl.envs.wrappers import Env, Tap, may_change_rewards

Answer = tuple[Any, ...]
"""As one environment's `reset` or `step` gives it."""
_EARNED = "downslope.earned"


class Vector:
    """Gymnasium's kind."""

    inner_name = "env"  # of a wrapper's attribute

    def __init__(self, outer: Any) -> None:
        self.outer, self.n_envs = outer, int(outer.num_envs)
        stack = [outer]
        while self._is_wrapper(stack[0]):
            stack.insert(0, getattr(stack[0], self.inner_name))
        self.base, *self.wrappers = stack
        self.envs: Sequence[Env] = getattr(self.base, "envs", ())
        """Those that it steps, if they are in this process."""
        self.observation_space, self.action_space = self.spaces_of(outer)
        self._many = gymnasium.vector.utils.batch_space(self.observation_space, self.n_envs)

    def _is_wrapper(self, layer: Any) -> bool:
        return isinstance(layer, VectorWrapper)

    def spaces_of(self, layer: Any) -> tuple[Any, Any]:
        return layer.single_observation_space, layer.single_action_space

    @property
    def _mode(self) -> AutoresetMode:
        mode = getattr(self.base, "autoreset_mode", None) or self.base.metadata.get("autoreset_mode")
        return AutoresetMode(mode or AutoresetMode.NEXT_STEP)

    @property
    def resets_late(self) -> bool:
        """Whether an environment whose episode has ended spends the next step on its reset."""
        return self._mode == AutoresetMode.NEXT_STEP

    def reset(self, numbers: Sequence[int], seed: int | None) -> dict[int, Answer]:
        chosen = np.isin(np.arange(self.n_envs), numbers)
        observations, info = self.outer.reset(seed=seed, options=None if chosen.all() else {"reset_mask": chosen})
        each = list(iterate(self._many, observations))
        return {i: (each[i], _info_of(info, i)) for i in numbers}

    def step(self, actions: Sequence[Any]) -> tuple[list[Answer], Any, dict[int, Answer]]:
        """Each one's answer, the rewards before the vector's wrappers, and the resets that have followed at once."""
        paid, method = [], self._step_name
        step = getattr(self.base, method)

        def tapped(*arguments: Any) -> Any:
            paid.append(np.array((answer := step(*arguments))[1], float))
            return answer

        setattr(self.base, method, tapped)
        try:
            answer = self.outer.step(stacked(self.action_space, actions))
        finally:
            delattr(self.base, method)
        if not paid:
            raise InputError(
                f"A wrapper of this vector has answered without calling {method} on the one within, so the tasks' own "
                "rewards cannot be read. Let it look that method up at each step, and not keep it."
            )
        own_rewards, answers, starts = np.sum(paid, axis=0), [], dict[int, Answer]()
        for i, observation in enumerate(iterate(self._many, answer[0])):
            last, start = self._split(i, observation, answer)
            own_rewards[i] = last[-1].pop(_EARNED, own_rewards[i])
            answers.append(last)
            starts |= {i: start} if start else {}
        return answers, own_rewards, starts

    _step_name = "step"

    def _split(self, i: int, observation: Any, answer: Any) -> tuple[Answer, Answer | None]:
        outcome, info = [column[i] for column in answer[1:4]], _info_of(answer[4], i)
        if self._mode == AutoresetMode.SAME_STEP and any(outcome[1:]):
            return (info["final_obs"], *outcome, info.get("final_info", {})), (observation, info)
        return (observation, *outcome, info), None

    def call(self, method: str) -> Any:
        return self.base.call(method)

    def close(self) -> None:
        with suppress(EOFError, OSError):  # A worker has died.
            self.outer.close(**{"terminate": True} if isinstance(self.base, AsyncVectorEnv) else {})


class BaselinesVector(Vector):
    """Stable-Baselines3's kind, which always resets within the step."""

    inner_name, _step_name, resets_late = "venv", "step_wait", False

    def _is_wrapper(self, layer: Any) -> bool:
        if vars(layer).get("venv", layer) is None:
            raise InputError(
                f"This {type(layer).__name__} has lost its environments, as it does in a pickle. Give the agent a "
                "whole one with agent.attach(env)."
            )
        return "venv" in vars(layer)

    def spaces_of(self, layer: Any) -> tuple[Any, Any]:
        return layer.observation_space, layer.action_space

    def reset(self, numbers: Sequence[int], seed: int | None) -> dict[int, Answer]:
        if seed is not None:
            self.outer.seed(seed)
        each = list(iterate(self._many, self.outer.reset()))
        return {i: (each[i], self.base.reset_infos[i]) for i in numbers}

    def _split(self, i: int, observation: Any, answer: Any) -> tuple[Answer, Answer | None]:
        reward, is_over, info = (column[i] for column in answer[1:])
        if not is_over:
            return (observation, reward, False, False, info), None
        is_cut = bool(info.get("TimeLimit.truncated"))
        return (info["terminal_observation"], reward, not is_cut, is_cut, info), (observation, self.base.reset_infos[i])

    def call(self, method: str) -> Any:
        return self.base.env_method(method)


def vector_of(env: Any) -> Vector | None:
    if isinstance(env, VectorEnv):
        return Vector(env)
    return BaselinesVector(env) if hasattr(env, "num_envs") and hasattr(env, "step_wait") else None


def in_processes(make: Callable[[], Env], n_envs: int, own_rewards: bool) -> Vector:
    makers = [partial(_telling, make) if own_rewards else make] * n_envs
    return Vector(AsyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP))


def _telling(make: Callable[[], Env]) -> Env:
    return _TellsEarnings(env) if may_change_rewards(env := make()) else env


class _TellsEarnings(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts the task's own reward into `info`, since no tap reaches into another process."""

    _tap: Tap | None = None

    def step(self, action: Any) -> Any:
        tap = self._tap = self._tap or Tap(self.unwrapped, self.env)
        with tap:
            tap.expect_action(self.unwrapped)
            *answer, info = self.env.step(action)
        return *answer, info | {_EARNED: fsum(tap.rewards)}


def stacked(space: Any, items: Sequence[Any]) -> Any:
    empty: Any = create_empty_array(space, len(items))
    return concatenate(space, items, empty)


def _info_of(info: Any, i: int) -> dict[str, Any]:
    """Gymnasium has an array for each key, and under "_key" flags for the environments that have given it."""
    if isinstance(info, list):
        return dict(info[i])
    return {
        key: _info_of(value, i) if isinstance(value, dict) else value[i]
        for key, value in info.items()
        if not str(key).startswith("_") and (info[f"_{key}"][i] if f"_{key}" in info else np.ndim(value))
    }
