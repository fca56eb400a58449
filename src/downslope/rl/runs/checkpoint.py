"""What a model file holds of any run: the policies, the position, the episodes and the evaluations.

Each name in a file is spelled out here, so that renaming a field in the code cannot change it.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from downslope.described import Count, NotNegative, restore
from downslope.engine import Array
from downslope.engine.language.words import Block
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import InputError
from downslope.model_file import ModelFile
from downslope.rl import turns
from downslope.rl.envs.statistics import Moments, Statistics
from downslope.rl.runs.coach import Coach
from downslope.rl.runs.evaluation import Candidate, Score
from downslope.rl.runs.policy import Learner, Policy
from downslope.rl.runs.records import Evaluation

Counter = Annotated[int, Meta(ge=0, lt=2**61)]
"""Compiled code can count on from it."""
_Flag = Annotated[int, Meta(ge=0, le=1)]
_TURN = {
    **dict.fromkeys(("action", "steps", "episodes", "length", "n_updates"), Counter),
    **dict.fromkeys(("has_masks", "is_playing"), _Flag),
    **dict.fromkeys(("total", "loss_sum"), float),
}


def require(holds: Any, what: str) -> None:
    if not holds:
        raise InputError(f"{what} is inconsistent")


def pack_block(block: Block, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Only the sum of the losses of a run that has diverged is not finite, and only a pickle holds such a run."""
    return {name: value if math.isfinite(value := getattr(block, name)) else 0.0 for name in fields}


def unpack_block(block: Block, fields: Mapping[str, Any], description: Any) -> None:
    """`fields` has the type of each, which is its rule."""
    for name, kind in fields.items():
        setattr(block, name, restore(kind, description[name]))


def named(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


# Policies


def pack_policy(learner: Learner, policy: Policy, prefix: str, tensors: dict[str, Array]) -> dict[str, Any]:
    """Adds to `tensors`, and returns the description of its statistics."""
    tensors |= named(prefix, learner.tensors(policy.weights))
    return _pack_statistics(policy.statistics, prefix, tensors)


def unpack_policy(learner: Learner, statistics: Any, prefix: str, file: ModelFile) -> Policy:
    parameters = learner.tensors(learner.weights).parameters.values()
    weights = Tensors.from_file(file, parameters, learner.weights.dtype, prefix).flat
    return Policy(weights, _unpack_statistics(learner, statistics, prefix, file))


def _pack_statistics(statistics: Statistics, prefix: str, tensors: dict[str, Array]) -> dict[str, Any]:
    for name, moments in statistics.moments.items():
        tensors |= named(f"{prefix}statistics.{name}.", {"mean": moments.mean, "var": moments.var})
    if statistics.scaling is not None:
        tensors[f"{prefix}scaling"] = statistics.scaling
    counts = {name: moments.n_samples for name, moments in statistics.moments.items()}
    return {"counts": counts, "is_scaled": statistics.scaling is not None}


def _unpack_statistics(learner: Learner, description: Any, prefix: str, file: ModelFile) -> Statistics:
    moments, scaling = {}, None
    for name, count in restore(dict[str, NotNegative], description["counts"]).items():
        mean, var = (np.array(file.tensors[f"{prefix}statistics.{name}.{part}"]) for part in ("mean", "var"))
        moments[name] = Moments(mean, var, count)
        is_fit = mean.shape == var.shape and mean.dtype.kind == var.dtype.kind == "f"
        require(is_fit and moments[name].is_sound(), f"the statistic {name}")
    if restore(bool, description["is_scaled"]):
        scaling = np.array(file.tensor(f"{prefix}scaling", (2, learner.observations.n_numbers), np.float64))
        require(np.isfinite(scaling).all() and (scaling[1] > 0).all(), "the scaling of its observations")
    return Statistics(moments, scaling)


# The run


def pack_run(coach: Coach, env_state: Array | None, tensors: dict[str, Array]) -> dict[str, Any]:
    """Adds to `tensors`, and returns the description."""
    exchange, best = coach.learner.exchange, coach.best
    tensors |= {"run.episodes": exchange.ended_episodes()} | ({} if env_state is None else {"run.state": env_state})
    description = {
        "turn": pack_block(exchange.turn, _TURN),
        "statistics": _pack_statistics(coach.statistics, "run.", tensors),
        "evaluations": [[one.step, one.mean, one.n_episodes] for one in coach.evaluations],
        "best": None,
    }
    if best:
        statistics = pack_policy(coach.learner, best.policy, "run.best.", tensors)
        description["best"] = {"step": best.step, "score": best.score.describe(), "statistics": statistics}
    return description


def unpack_run(coach: Coach, description: Any, file: ModelFile) -> None:
    learner, turn = coach.learner, coach.learner.exchange.turn
    unpack_block(turn, _TURN, description["turn"])
    require(turn.action < learner.n_actions and turn.length <= turn.steps, "its present episode")
    log = np.array(file.tensor("run.episodes", (turn.episodes, 5), np.float64))
    counts = log[:, [turns.END_STEP, turns.LENGTH]]
    require(np.isfinite(log[:, turns.RETURN]).all() and ((counts >= 0) & (counts <= turn.steps)).all(), "its log")
    learner.exchange.log.bind(log)
    if "run.state" in file.tensors:
        coach.paused_state = file.tensor("run.state", (None,), np.float64)
    coach.statistics = _unpack_statistics(learner, description["statistics"], "run.", file)
    if (best := description["best"]) is not None:
        policy = unpack_policy(learner, best["statistics"], "run.best.", file)
        coach.best = Candidate(policy, restore(Count, best["step"]), Score.restore(best["score"]))
    evaluations = restore(list[tuple[Count, float, Count]], description["evaluations"])
    coach.evaluations = [Evaluation(*one) for one in evaluations]
