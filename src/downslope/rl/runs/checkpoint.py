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
from downslope.model_file import ModelFile
from downslope.rl import turns
from downslope.rl.envs.actions import HIGH, LOW
from downslope.rl.envs.statistics import Moments, Statistics
from downslope.rl.runs.coach import Coach
from downslope.rl.runs.evaluation import Candidate, Score
from downslope.rl.runs.learner import Counter, Learner, require
from downslope.rl.runs.policy import Policy
from downslope.rl.runs.records import Evaluation

_Flag = Annotated[int, Meta(ge=0, le=1)]
_TURN = {"steps": Counter, "episodes": Counter, "has_masks": _Flag}
_SEAT = {
    **dict.fromkeys(("episodes", "length", "n_updates"), Counter),
    **dict.fromkeys(("total", "loss_sum"), float),
    "is_playing": _Flag,
}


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
    learner, x, best = coach.learner, coach.learner.exchange, coach.best
    own = {"episodes": x.ended_episodes(), "actions": x.actions} | ({} if env_state is None else {"state": env_state})
    tensors |= named("run.", own | learner.arrays())
    for role, values in learner.networks().items():
        tensors |= named(f"run.{role}.", values)
    description: dict[str, Any] = {
        **{name: pack_block(*stored) for name, stored in learner.blocks().items()},
        "turn": pack_block(x.turn, _TURN),
        "seats": [pack_block(x.seat(i), _SEAT) for i in range(len(x.seats))],
        "statistics": _pack_statistics(coach.statistics, "run.", tensors),
        "evaluations": [[one.step, one.mean, one.n_episodes] for one in coach.evaluations],
        "best": None,
    }
    if best:
        statistics = pack_policy(coach.learner, best.policy, "run.best.", tensors)
        description["best"] = {"step": best.step, "score": best.score.describe(), "statistics": statistics}
    return description


def _unpack_turns(x: turns.Exchange, description: Any, file: ModelFile) -> None:
    unpack_block(x.turn, _TURN, description["turn"])
    seats = [x.seat(i) for i in range(len(x.seats))]
    for seat, stored in zip(seats, description["seats"], strict=True):
        unpack_block(seat, _SEAT, stored)
    x.turn.n_playing = sum(seat.is_playing for seat in seats)
    x.actions[...] = file.tensor("run.actions", x.actions.shape, np.float64)
    checked = x.actions if len(x.parts) else x.actions[turns.SENT]
    is_within = np.isfinite(x.actions).all() and ((checked >= x.bounds[LOW]) & (checked <= x.bounds[HIGH])).all()
    require(is_within and all(seat.length <= x.turn.steps for seat in seats), "its present episode")


def _unpack_learner(learner: Learner, description: Any, file: ModelFile) -> None:
    for name, stored in learner.blocks().items():
        unpack_block(*stored, description[name])
    for role, values in learner.networks().items():
        values.assign(Tensors.from_file(file, values.parameters.values(), np.float32, f"run.{role}."))
    for name, array in learner.arrays().items():
        array[...] = file.tensor(f"run.{name}", array.shape, array.dtype)
    learner.check_restored()


def unpack_run(coach: Coach, description: Any, file: ModelFile) -> None:
    learner, turn = coach.learner, coach.learner.exchange.turn
    _unpack_turns(learner.exchange, description, file)
    _unpack_learner(learner, description, file)
    log = np.array(file.tensor("run.episodes", (turn.episodes, 5), np.float64))
    counts = log[:, [turns.END_STEP, turns.LENGTH]]
    require(np.isfinite(log[:, turns.RETURN]).all() and ((counts >= 0) & (counts <= turn.steps)).all(), "its log")
    learner.exchange.log.bind(log)
    if "run.state" in file.tensors:
        coach.paused_state = file.tensor("run.state", (len(learner.exchange.seats), None), np.float64)
    coach.statistics = _unpack_statistics(learner, description["statistics"], "run.", file)
    if (best := description["best"]) is not None:
        policy = unpack_policy(learner, best["statistics"], "run.best.", file)
        coach.best = Candidate(policy, restore(Count, best["step"]), Score.restore(best["score"]))
    evaluations = restore(list[tuple[Count, float, Count]], description["evaluations"])
    coach.evaluations = [Evaluation(*one) for one in evaluations]
