"""Where an agent's environments come from: an id, an object or a function."""

import copy
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.utils import EzPickle

from downslope.errors import InputError, suggestion
from downslope.rl.envs.acrobot import Acrobot
from downslope.rl.envs.cart_pole import CartPole, CartPoleV1
from downslope.rl.envs.environment import Environment
from downslope.rl.envs.maze import Maze
from downslope.rl.envs.mountain_car import MountainCar
from downslope.rl.envs.worlds import Env, is_compiled

EnvLike = str | Env | Callable[[], Env]
BUILT_IN: dict[str, Callable[..., Environment]] = {
    kind.name: kind for kind in (CartPole, CartPoleV1, Acrobot, MountainCar, Maze)
}


def make(given: EnvLike) -> Env:
    """An environment to step. A Python object is used as it is; a compiled one is copied, as it may be shared."""
    if isinstance(given, str):
        return BUILT_IN[given]() if given in BUILT_IN else _from_registry(given)
    env = given() if callable(given) and not isinstance(given, gymnasium.Env) else given
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(env, "num_envs"):
        raise InputError("DQN takes one environment, not a vector of them. To use more cores, run several seeds.")
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"Expected an id, a Gymnasium environment or a function that makes one, and got {env!r}.")
    for space in ("observation_space", "action_space"):
        if not hasattr(env, space):
            raise InputError(f"The environment {type(env).__name__} has no {space}.")
    return copy.deepcopy(env) if is_compiled(env) else env


def make_spare(given: EnvLike, in_use: Env | None) -> Env:
    """An environment like `in_use` that can be stepped without disturbing it."""
    if in_use is not None and is_compiled(in_use):
        return copy.deepcopy(in_use)
    env = make(given)
    is_shared = env is given or (in_use is not None and env.unwrapped is in_use.unwrapped)
    return copy_of(env) if is_shared else env


def copy_of(env: Env) -> Env:
    try:
        twin = copy.deepcopy(env)
    except Exception as error:
        raise InputError(
            f"Evaluation and further seeds need their own environment, and this one cannot be copied ({error}). "
            "Pass a function that makes one, or learn with evaluate_every=None."
        ) from error
    if isinstance(env.unwrapped, EzPickle):  # Its copy is made anew from its arguments, which drops later changes.
        memo: dict[int, Any] = {id(env.unwrapped): twin.unwrapped}
        for name, value in vars(env.unwrapped).items():
            try:
                trial = dict(memo)
                vars(twin.unwrapped)[name], memo = copy.deepcopy(value, trial), trial
            except Exception:  # a simulator's handle, of which the copy has its own
                continue
    return twin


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
    return env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__


def threshold_of(env: Env) -> float | None:
    registered = env.unwrapped.spec.reward_threshold if env.unwrapped.spec else None
    threshold = getattr(env.unwrapped, "reward_threshold", None) if registered is None else registered
    return None if threshold is None or not math.isfinite(threshold) else float(threshold)


def has_time_limit(env: Env) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return True
        env = env.env
    return isinstance(env, Environment) and env.max_steps is not None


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
