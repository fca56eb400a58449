"""A run's whole state as a description and tensors for the model file, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.engine.language.words import Block
from downslope.errors import InputError
from downslope.model_file import ModelFile
from downslope.nn.parameters import Tensors
from downslope.rl.evaluation import Candidate, Score
from downslope.rl.learner import Learner
from downslope.rl.records import Evaluation
from downslope.rl.replay import NO_TRANSITION, Memory
from downslope.rl.runs.coach import Coach


def _blocks(learner: Learner) -> dict[str, Block]:
    return {"turn": learner.exchange.turn, "progress": learner.progress, "ring": learner.memory.ring}


def _networks(learner: Learner) -> dict[str, Tensors]:
    moments = {f"optimizer.{name}": tensors for name, tensors in learner.updater.memory.items()}
    return {"online": learner.online, "target": learner.target, **moments}


def _arrays(learner: Learner) -> dict[str, Array]:
    """Views of the learner's arrays, with the memory's only as far as it is filled."""
    memory, x = learner.memory, learner.exchange
    names = "observations", "forbidden", "actions", "returns", "spans"
    arrays = {f"memory.{name}": getattr(memory, name)[: memory.ring.n_filled] for name in names}
    arrays["memory.priorities"] = memory.tree[len(memory.spans) :][: memory.ring.n_filled]
    return arrays | {"observation": x.observation, "allowed": x.allowed, "ranges": learner.ranges}


def pack(coach: Coach, env_state: Array | None) -> tuple[dict[str, Any], dict[str, Array]]:
    learner, best = coach.learner, coach.best
    networks = _networks(learner) | ({"best": best.values} if best else {})
    tensors = {f"{role}.{name}": array for role, values in networks.items() for name, array in values.items()}
    tensors |= _arrays(learner) | {"episodes": learner.log} | ({} if env_state is None else {"state": env_state})
    description: dict[str, Any] = {  # Numbers go as text, since JSON has no infinity.
        role: {field[0]: repr(getattr(block, field[0])) for field in block._fields_}
        for role, block in _blocks(learner).items()
    }
    description["best"] = best and {"step": best.step, "score": best.score.describe()}
    description["evaluations"] = coach.evaluations
    return description, {f"run.{name}": array for name, array in tensors.items()}


def unpack(coach: Coach, description: Mapping[str, Any], file: ModelFile) -> None:
    learner, parameters = coach.learner, coach.learner.network.parameters
    for role, block in _blocks(learner).items():
        for name, *_ in block._fields_:
            value = type(getattr(block, name))(description[role][name])
            setattr(block, name, checks.whole(name, value, least=0) if isinstance(value, int) else value)
    for role, values in _networks(learner).items():
        values.assign(Tensors.from_file(file, parameters, np.float32, f"run.{role}."))
    for name, array in _arrays(learner).items():
        array[...] = file.tensor(f"run.{name}", array.shape, array.dtype)
    learner.exchange.log.bind(np.array(file.tensor("run.episodes", (learner.exchange.turn.episodes, 5), np.float64)))
    _check_indices(learner)
    _add_up_priorities(learner.memory)
    learner.memory.ring.n_stale = learner.memory.ring.n_filled  # Target values are computed again, not stored.
    if "run.state" in file.tensors:
        coach.paused_state = file.tensor("run.state", (None,), np.float64)
    if best := description["best"]:
        values = Tensors.from_file(file, parameters, np.float32, "run.best.")
        coach.best = Candidate(values, checks.whole("step", best["step"], least=0), Score.restore(best["score"]))
    coach.evaluations = [Evaluation(int(step), float(mean), int(n)) for step, mean, n in description["evaluations"]]


def _check_indices(learner: Learner) -> None:
    """Kernels trust these numbers, so a file must not be able to put them out of range."""
    memory, ring, turn, space = learner.memory, learner.memory.ring, learner.exchange.turn, learner.network.observations
    spans, n_slots = memory.spans[: ring.n_filled], len(memory.spans)
    is_sound = (
        max(ring.head, ring.latest) < ring.n_filled <= n_slots
        and ring.n_filled in (ring.head + 1, n_slots)
        and turn.action < learner.network.n_actions
        and max(turn.steps, turn.length, learner.progress.updates) < 2**61
        and NO_TRANSITION <= spans.min() <= spans.max() <= learner.rules.n_step
        and 0 < ring.top_priority < 1e21
        and ((memory.tree >= 0) & (memory.tree < 1e21)).all()
        and not (len(memory.tree) and memory.tree[n_slots:][memory.spans == NO_TRANSITION].any())
    )
    if is_sound:
        codes = memory.observations[: ring.n_filled, space.n_numbers :] - space.starts
        is_known = ((codes >= 0) & (codes < space.sizes)).all(axis=1)
        slots = np.flatnonzero(spans != NO_TRANSITION)
        is_empty = ring.n_filled == 1 and not turn.is_playing
        is_sound = ((slots + spans[slots]) % n_slots < ring.n_filled).all() and (is_empty or is_known.all())
    if not is_sound:
        raise InputError("its replay memory is inconsistent")


def _add_up_priorities(memory: Memory) -> None:
    tree, end = memory.tree, len(memory.tree) // 2
    while end > 1:
        start = (end + 1) // 2
        tree[start:end] = tree[2 * start : 2 * end : 2] + tree[2 * start + 1 : 2 * end : 2]
        end = start
