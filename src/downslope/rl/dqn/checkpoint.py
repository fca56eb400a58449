"""What a model file holds of DQN's learner: its networks, its optimizer and its memory.

Each name in a file is spelled out here, so that renaming a field in the code cannot change it.
"""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from downslope.engine import Array
from downslope.engine.runtime.tensors import Tensors
from downslope.model_file import ModelFile
from downslope.rl.dqn.learner import Learner
from downslope.rl.replay import NO_TRANSITION, Memory
from downslope.rl.runs.checkpoint import Counter, named, pack_block, require, unpack_block

_MOST_PRIORITY = 1e21
_PROGRESS = {"updates": Counter, "scale_at": Counter}
_RING = {
    **dict.fromkeys(("head", "n_filled", "latest"), Counter),
    "top_priority": Annotated[float, Meta(ge=1, lt=_MOST_PRIORITY)],
}


def _networks(learner: Learner) -> dict[str, Tensors]:
    moments = {f"optimizer.{name}": tensors for name, tensors in learner.updater.memory.items()}
    return {"online": learner.online, "target": learner.target, **moments}


def _arrays(learner: Learner) -> dict[str, Array]:
    """Views of the learner's arrays, with the memory's only as far as it is filled."""
    memory = learner.memory
    columns = {
        "observations": memory.observations,
        "forbidden": memory.forbidden,
        "actions": memory.actions,
        "returns": memory.returns,
        "spans": memory.spans,
        "priorities": memory.tree[len(memory.spans) :],
    }
    filled = {name: column[: memory.ring.n_filled] for name, column in columns.items()}
    return named("run.memory.", filled) | {"run.ranges": learner.ranges}


def pack_learner(learner: Learner, tensors: dict[str, Array]) -> dict[str, Any]:
    """Adds to `tensors`, and returns the description."""
    for role, values in _networks(learner).items():
        tensors |= named(f"run.{role}.", values)
    tensors |= _arrays(learner)
    return {"progress": pack_block(learner.progress, _PROGRESS), "ring": pack_block(learner.memory.ring, _RING)}


def unpack_learner(learner: Learner, description: Any, file: ModelFile) -> None:
    """After `unpack_run`, which says whether an episode is under way."""
    unpack_block(learner.progress, _PROGRESS, description["progress"])
    unpack_block(learner.memory.ring, _RING, description["ring"])
    for role, values in _networks(learner).items():
        values.assign(Tensors.from_file(file, values.parameters.values(), np.float32, f"run.{role}."))
    for name, array in _arrays(learner).items():
        array[...] = file.tensor(name, array.shape, array.dtype)
    low, high = learner.ranges
    is_unseen = (low == np.inf) & (high == -np.inf)
    require((is_unseen | ((low > -1e39) & (low <= high) & (high < 1e39))).all(), "the range of its inputs")
    require(_is_sound(learner), "its replay memory")
    _add_up_priorities(learner.memory)


def _is_sound(learner: Learner) -> bool:
    """Kernels trust these numbers, so a file must not be able to put them out of range."""
    memory, ring, space = learner.memory, learner.memory.ring, learner.observations
    n_slots, n_filled = len(memory.spans), ring.n_filled
    if not (max(ring.head, ring.latest) < n_filled <= n_slots and n_filled in (ring.head + 1, n_slots)):
        return False
    spans, slots = memory.spans[:n_filled], np.flatnonzero(memory.spans != NO_TRANSITION)
    codes = memory.observations[:n_filled, space.n_numbers :] - space.starts
    is_empty = n_filled == 1 and not learner.exchange.turn.is_playing
    return bool(
        spans[ring.head] == NO_TRANSITION <= spans.min() <= spans.max() <= learner.rules.n_step
        and ((slots + spans[slots]) % n_slots < n_filled).all()
        and (is_empty or ((codes >= 0) & (codes < space.sizes)).all())
        and memory.actions[:n_filled].max() < learner.n_actions
        and np.isfinite(memory.observations[:n_filled]).all()
        and np.isfinite(memory.returns[:n_filled]).all()
        and ((memory.tree >= 0) & (memory.tree < _MOST_PRIORITY)).all()
        and not (len(memory.tree) and memory.tree[n_slots:][memory.spans == NO_TRANSITION].any())
    )


def _add_up_priorities(memory: Memory) -> None:
    tree, end = memory.tree, len(memory.tree) // 2
    while end > 1:
        start = (end + 1) // 2
        tree[start:end] = tree[2 * start : 2 * end : 2] + tree[2 * start + 1 : 2 * end : 2]
        end = start
