"""Where an agent's environments come from: an id, an object or a function."""

import copy
import inspect
import json
import math
import weakref
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from downslope.errors import InputError, suggestion
from downslope.rl.envs.acrobot import Acrobot
from downslope.rl.envs.cart_pole import CartPole, CartPoleV1
from downslope.rl.envs.copies import copy_of, environments_named_by
from downslope.rl.envs.environment import Environment
from downslope.rl.envs.maze import Maze
from downslope.rl.envs.mountain_car import MountainCar, MountainCarContinuous
from downslope.rl.envs.pendulum import Pendulum
from downslope.rl.envs.sharing import Use, use_of
from downslope.rl.envs.singles import Unreachable, single_like
from downslope.rl.envs.vectors import Vector, vector_of
from downslope.rl.envs.worlds import is_compiled
from downslope.rl.envs.wrappers import Env, is_gymnasiums, layers

EnvLike = str | Env | VectorEnv[Any, Any, Any] | Callable[[], Any]
BUILT_IN: dict[str, Callable[..., Environment]] = {
    kind.name: kind for kind in (CartPole, CartPoleV1, Acrobot, MountainCar, MountainCarContinuous, Pendulum, Maze)
}


class Lease:
    """An environment to step. One that was made for us is closed when its last lease is closed or dropped."""

    def __init__(self, env: Env, is_copy: bool = False, vector: Vector | None = None) -> None:
        """A copy is never closed, since it may share a file or a connection with its original.

        With a `vector`, it is that which learning steps, and `env` is one like those in it.
        """
        self.env, self.is_copy, self.vector, self.use = env, is_copy, vector, use_of(env)
        self.use.leases.add(id(self))
        self.close = weakref.finalize(self, _release, vector or env, self.use, id(self))


def _release(env: Env | Vector, use: Use, lease: int) -> None:
    use.leases.discard(lease)
    if use.is_ours and not use.leases:
        env.close()


def make(given: EnvLike) -> Lease:
    """A Python object is used as it is. A compiled one is copied, as it may be shared."""
    if isinstance(given, str):
        env: Any = BUILT_IN[given]() if given in BUILT_IN else _from_registry(given)
    else:
        env = given() if callable(given) and not isinstance(given, gymnasium.Env) else given
    is_given, vector = env is given, vector_of(env)
    env = single_like(vector) if vector else env
    _check_interface(env)
    if is_compiled(env) and not vector:
        return Lease(copy.deepcopy(env), is_copy=True)
    lease = Lease(env, vector=vector)
    if is_given:
        lease.use.is_ours = bool(lease.use.is_ours)
    else:  # A function may hand out one that exists already.
        is_new = all(env.unwrapped is not one.unwrapped for one in environments_named_by(given))
        lease.use.is_ours = is_new and lease.use.is_ours is None
    return lease


def make_spare(given: EnvLike, in_use: Lease, holder: object) -> Lease:
    """An environment like that in use, which can be stepped without disturbing it or writing over its videos."""
    spare = make(given) if in_use.use.is_ours and not in_use.vector else None
    if spare is None or spare.use is in_use.use:
        spare = Lease(copy_of(in_use.env, holder), is_copy=True)
    for layer in layers(spare.env):
        if isinstance(layer, gymnasium.wrappers.RecordVideo):
            layer.episode_trigger = layer.step_trigger = None
            layer.recording = False
    return spare


def _check_interface(env: Any) -> None:
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"Expected an id, a Gymnasium environment or a function that makes one, and got {env!r}.")
    for space in ("observation_space", "action_space"):
        if not hasattr(env, space):
            raise InputError(f"The environment {type(env).__name__} has no {space}.")
    for outer, layer in pairwise([None, *layers(env)]):
        if outer is None or is_gymnasiums(outer):  # What a wrapper of the user's passes on is not known.
            _check_reset(layer, ["seed", "options"] if outer else ["seed"])


def _check_reset(layer: Any, keywords: list[str]) -> None:
    try:
        inspect.signature(layer.reset).bind(**dict.fromkeys(keywords))
    except TypeError as error:
        raise InputError(
            f"{type(layer).__name__}.reset does not follow Gymnasium ({error}). Write it as "
            "reset(self, *, seed=None, options=None), call super().reset(seed=seed), and return (observation, info)."
        ) from None
    except ValueError:  # A compiled extension's method need not show its arguments.
        return


def _from_registry(name: str) -> Env:
    try:
        return gymnasium.make(name)
    except gymnasium.error.NameNotFound as error:
        raise InputError(f'There is no environment "{name}". {suggestion(name, gymnasium.registry)}') from error
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f'Cannot make the environment "{name}". {error}') from error


def name_of(env: Env) -> str:
    if isinstance(env, Environment) and env.name != Environment.name:
        return env.name
    if isinstance(env.unwrapped, Unreachable):
        return env.unwrapped.name
    return env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__


def threshold_of(env: Env) -> float | None:
    registered = env.unwrapped.spec.reward_threshold if env.unwrapped.spec else None
    threshold = getattr(env.unwrapped, "reward_threshold", None) if registered is None else registered
    return None if threshold is None or not math.isfinite(threshold) else float(threshold)


def has_time_limit(env: Env) -> bool:
    is_limited = isinstance(env.unwrapped, Environment) and env.unwrapped.max_steps is not None
    return is_limited or any(isinstance(layer, gymnasium.wrappers.TimeLimit) for layer in layers(env))


def recipe_of(given: EnvLike, env: Env) -> dict[str, Any] | None:
    """How a file can make this environment again, if it can without naming code."""
    if isinstance(env, Environment) and type(env) is BUILT_IN.get(env.name) and is_compiled(env):
        return {"id": env.name, "arguments": json.loads(json.dumps(env.arguments()))}
    return {"id": name_of(env)} if isinstance(given, str) else None


def from_recipe(recipe: Mapping[str, Any] | None, name: str) -> EnvLike:
    """Only what is built in or already registered: Gymnasium would import the module in an id like "module:Name"."""
    if recipe is not None and "arguments" in recipe:
        try:
            return BUILT_IN[recipe["id"]](**recipe["arguments"])
        except (KeyError, TypeError) as error:
            raise InputError(f"The agent's file describes its environment wrongly ({error}).") from error
    if recipe is not None and recipe["id"] in gymnasium.registry and ":" not in recipe["id"]:
        return str(recipe["id"])
    raise InputError(
        f'This agent learned in "{name}", which its file cannot make again. '
        "Supply the environment with agent.attach(env), or on the command line with --env."
    )
