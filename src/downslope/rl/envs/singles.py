"""One environment like those of a vector.

All but learning is done in it: it tells the spaces, keeps the statistics, and is scored in.
"""

import copy
import dataclasses
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from downslope.errors import InputError
from downslope.rl.envs.vectors import Answer, BaselinesVector, Vector, stacked
from downslope.rl.envs.wrappers import Env

_ONLY_WATCH = "Monitor", "VecMonitor", "VecVideoRecorder", "RecordEpisodeStatistics", "RecordVideo", "HumanRendering"


def single_like(vector: Vector) -> Env:
    """It shares the statistics of the vector's wrappers."""
    env = vector.envs[0] if vector.envs else _made_anew(vector) or Unreachable(vector)
    return Through(env, vector, is_shared=True) if _changers(vector) else env


def inner_of(single: Env) -> Env:
    return single.env if isinstance(single, Through) else single


def _changers(vector: Vector) -> list[Any]:
    return [layer for layer in vector.wrappers if type(layer).__name__ not in _ONLY_WATCH]


def _made_anew(vector: Vector) -> Env | None:
    if isinstance(vector, BaselinesVector):
        return _from_spec(vector.base.get_attr("spec", [0])[0])
    if functions := getattr(vector.base, "env_fns", None):
        return functions[0]()  # type: ignore[no-any-return]
    if (spec := vector.base.spec) is None or spec.entry_point is None:
        return None
    of_vectors = "num_envs", "vectorization_mode", "vector_kwargs", "wrappers"
    return gymnasium.make(spec.id, **{name: v for name, v in spec.kwargs.items() if name not in of_vectors})


def _from_spec(spec: Any) -> Env | None:
    if spec is None:
        return None
    wrappers = tuple(wrapper for wrapper in spec.additional_wrappers if wrapper.name not in _ONLY_WATCH)
    if any(wrapper.kwargs is None for wrapper in wrappers):  # It has not recorded how it was made.
        return None
    return gymnasium.make(dataclasses.replace(spec, additional_wrappers=wrappers))


class Unreachable(gymnasium.Env[Any, Any]):
    """Stands for environments of which the vector does not tell how to make another. It cannot be copied either."""

    def __init__(self, vector: Vector) -> None:
        self.observation_space, self.action_space = vector.spaces_of(vector.base)
        self.name = type(vector.base).__name__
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
        self._bottom = (_BaselinesRepeated if isinstance(vector, BaselinesVector) else _Repeated)(env, vector)
        outer: Any = self._bottom
        copies = []
        for layer in _changers(vector):
            inner, outer = outer, object.__new__(type(layer))  # `copy` would ask the class, which may drop parts.
            stand_ins = {id(one): inner for one in (vector.base, *vector.wrappers)} | {id(layer): outer}
            own = {name: value for name, value in vars(layer).items() if name != "class_attributes"}
            vars(outer).update(vars(layer) | copy.deepcopy(own, stand_ins))
            vars(outer).update({"training": False} if "training" in own else {})  # VecNormalize
            copies.append(outer)
        self._vector = type(vector)(outer)
        self.vector_wrappers = _changers(vector) if is_shared else copies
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
        return stacked(self.single_observation_space, [self.last[0]] * self.num_envs)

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
