"""A copy of an environment that shares nothing with it, which takes more than `copy.deepcopy`."""

import copy
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

import gymnasium
from gymnasium.utils import EzPickle

from downslope.errors import InputError
from downslope.rl.envs.sharing import use_of
from downslope.rl.envs.wrappers import Env, layers

Memo = dict[int, Any]  # as `deepcopy` keeps it: from the id of each original to its copy
_LEFT_OUT = ("pygame", "Surface"), ("pygame", "Clock"), ("stable_baselines3", "ResultsWriter")


def copy_of(env: Env, holder: object) -> Env:
    with use_of(env).claimed(holder):
        memo = _left_out(env)
        try:
            twin = copy.deepcopy(env, memo)
        except Exception as error:
            raise InputError(
                f"Evaluation and further seeds need their own environment, and this one cannot be copied ({error}). "
                "Pass a function that makes one, or learn with evaluate_every=None."
            ) from error
        if isinstance(env.unwrapped, EzPickle):  # Its copy is made anew from its arguments, which drops later changes.
            for name, value in vars(env.unwrapped).items():
                with suppress(Exception):  # a simulator's handle, of which the copy has its own
                    trial = dict(memo)
                    vars(twin.unwrapped)[name], memo = copy.deepcopy(value, trial), trial
    for layer in layers(twin):
        for name, value in list(vars(layer).items()):
            if any(id(one) in memo for one in environments_named_by(value)):
                vars(layer)[name] = _redirected(value, memo)
    return twin


def _left_out(env: Env) -> Memo:
    """Pygame's objects cannot be copied, and Gymnasium makes them again when it finds None. Logs stay behind too."""
    memo: Memo = {}
    for layer in layers(env):
        for value in vars(layer).values():
            sample = value[0] if isinstance(value, list) and value else value
            if (type(sample).__module__.partition(".")[0], type(sample).__name__) in _LEFT_OUT:
                memo[id(value)] = None
        if isinstance(layer, gymnasium.wrappers.RecordVideo):
            memo[id(layer.recorded_frames)] = []
    return memo


def environments_named_by(function: object) -> list[Env]:
    """Those that a function holds on to, as `lambda _: env.render()` does."""
    if not isinstance(function, FunctionType):
        return []
    values = [function.__globals__.get(name) for name in function.__code__.co_names]
    values += [*(function.__defaults__ or ()), *map(_content, function.__closure__ or ())]
    return [value for value in values if isinstance(value, gymnasium.Env)]


def _redirected(function: FunctionType, memo: Memo) -> FunctionType:
    """The same function, reading the copied environment in place of the original."""
    twins = {id(one): memo[id(one)] for one in environments_named_by(function) if id(one) in memo}
    names = {name: twins[id(value)] for name, value in function.__globals__.items() if id(value) in twins}
    is_global = any(name in names for name in function.__code__.co_names)
    cells = [CellType(twins[id(_content(c))]) if id(_content(c)) in twins else c for c in function.__closure__ or ()]
    defaults = tuple(twins.get(id(value), value) for value in function.__defaults__ or ())
    scope = function.__globals__ | names if is_global else function.__globals__
    twin = FunctionType(function.__code__, scope, function.__name__, defaults, tuple(cells))
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # It is empty.
        return cell.cell_contents
    return None
