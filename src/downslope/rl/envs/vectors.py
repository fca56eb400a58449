"""Gymnasium's and Stable-Baselines3's vector environments behind one interface, and one environment like theirs.

All but learning is done in that single environment: it tells the spaces, keeps the statistics, and is scored in.
"""

import copy
import dataclasses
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
_ONLY_WATCH = "Monitor", "VecMonitor", "VecVideoRecorder", "RecordEpisodeStatistics", "RecordVideo", "HumanRendering"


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
        own_rewards, method = [], self._step_name
        step = getattr(self.base, method)

        def tapped(*arguments: Any) -> Any:
            own_rewards.extend((answer := step(*arguments))[1])
            return answer

        setattr(self.base, method, tapped)
        try:
            answer = self.outer.step(_stacked(self.action_space, actions))
        finally:
            delattr(self.base, method)
        answers, starts = [], dict[int, Answer]()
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

    # One environment like these

    def single(self) -> Env:
        """It shares the statistics of the vector's wrappers."""
        env = self.envs[0] if self.envs else self._made_anew() or Unreachable(self)
        return Through(env, self, is_shared=True) if self.changers() else env

    def changers(self) -> list[Any]:
        return [layer for layer in self.wrappers if type(layer).__name__ not in _ONLY_WATCH]

    def inner_of(self, single: Env) -> Env:
        return single.env if isinstance(single, Through) else single

    def _made_anew(self) -> Env | None:
        if functions := getattr(self.base, "env_fns", None):
            return functions[0]()  # type: ignore[no-any-return]
        if (spec := self.base.spec) is None or spec.entry_point is None:
            return None
        of_vectors = "num_envs", "vectorization_mode", "vector_kwargs", "wrappers"
        return gymnasium.make(spec.id, **{name: v for name, v in spec.kwargs.items() if name not in of_vectors})

    def repeated(self, env: Env) -> Any:
        return _Repeated(env, self)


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

    def _made_anew(self) -> Env | None:
        if (spec := self.base.get_attr("spec", [0])[0]) is None:
            return None
        wrappers = tuple(wrapper for wrapper in spec.additional_wrappers if wrapper.name not in _ONLY_WATCH)
        if any(wrapper.kwargs is None for wrapper in wrappers):  # It has not recorded how it was made.
            return None
        return gymnasium.make(dataclasses.replace(spec, additional_wrappers=wrappers))

    def repeated(self, env: Env) -> Any:
        return _BaselinesRepeated(env, self)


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


def _stacked(space: Any, items: Sequence[Any]) -> Any:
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


class Unreachable(gymnasium.Env[Any, Any]):
    """Stands for environments of which the vector does not tell how to make another. It cannot be copied either."""

    def __init__(self, vector: Vector) -> None:
        self.observation_space, self.action_space = vector.spaces_of(vector.base)
        if isinstance(vector, BaselinesVector) and vector.base.has_attr("action_masks"):
            self.action_masks = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        raise InputError("the vector environment does not tell how to make one of its own")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.reset()


class Through(gymnasium.Wrapper[Any, Any, Any, Any]):
    """One environment behind copies of a vector's wrappers, to which it looks like many that all do the same."""

    def __init__(self, env: Env, vector: Vector, is_shared: bool = False) -> None:
        super().__init__(env)
        self.observation_space, self.action_space, self._like = vector.observation_space, vector.action_space, vector
        self._bottom = outer = vector.repeated(env)
        copies = []
        for layer in vector.changers():
            inner, outer = outer, object.__new__(type(layer))  # `copy` would ask the class, which may drop parts.
            stand_ins = {id(one): inner for one in (vector.base, *vector.wrappers)} | {id(layer): outer}
            own = {name: value for name, value in vars(layer).items() if name != "class_attributes"}
            vars(outer).update(vars(layer) | copy.deepcopy(own, stand_ins))
            vars(outer).update({"training": False} if "training" in own else {})  # VecNormalize
            copies.append(outer)
        self._vector = type(vector)(outer)
        self.vector_wrappers = vector.changers() if is_shared else copies
        """Those whose statistics count as this layer's."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "Through":
        return Through(copy.deepcopy(self.env, memo), self._like)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._vector.reset(range(self._vector.n_envs), seed)[0][0], self._bottom.last[-1]

    def step(self, action: Any) -> Any:
        observation, reward, *_ = self._vector.step([action] * self._vector.n_envs)[0][0]
        return observation, reward, *self._bottom.last[2:]


class _Repeated(VectorEnv[Any, Any, Any]):
    """Steps one environment by the first action, and repeats its answer. To its wrappers no episode ever ends."""

    def __init__(self, env: Env, like: Vector) -> None:
        self.one, self.num_envs, self.metadata = env, like.n_envs, dict(like.base.metadata)
        self.single_observation_space, self.single_action_space = like.spaces_of(like.base)
        self.observation_space, self.action_space = like.base.observation_space, like.base.action_space
        self._actions = gymnasium.vector.utils.batch_space(self.single_action_space, self.num_envs)
        self.last: Answer = ()

    def _observations(self) -> Any:
        return _stacked(self.single_observation_space, [self.last[0]] * self.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        self.last = self.one.reset(seed=seed)
        return self._observations(), {}

    def step(self, actions: Any) -> Any:
        self.last = self.one.step(next(iterate(self._actions, actions)))
        never = np.zeros(self.num_envs, bool)
        return self._observations(), np.full(self.num_envs, self.last[1], float), never, never, {}


class _BaselinesRepeated(_Repeated):
    _seed: int | None = None

    @property
    def reset_infos(self) -> list[dict[str, Any]]:
        return [{} for _ in range(self.num_envs)]

    def seed(self, seed: int) -> None:
        self._seed = seed

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        seed, self._seed = self._seed, None
        return super().reset(seed=seed)[0]

    def step_async(self, actions: Any) -> None:
        self._due = actions

    def step_wait(self) -> Any:
        return *self.step(self._due)[:3], self.reset_infos
