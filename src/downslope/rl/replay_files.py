"""What a model file holds of a replay memory.

Each name in a file is spelled out here, so that renaming a field in the code cannot change it.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from downslope.engine import Array
from downslope.rl.replay import NO_TRANSITION, Memory
from downslope.rl.runs.learner import Counter, Learner, StoredBlocks, require

_MOST_PRIORITY = 1e21
_RING = {"n_filled": Counter, "latest": Counter, "top_priority": Annotated[float, Meta(ge=1, lt=_MOST_PRIORITY)]}


def blocks(memory: Memory) -> StoredBlocks:
    return {"ring": (memory.ring, _RING)}


def arrays(memory: Memory) -> dict[str, Array]:
    """Views, only as far as it is filled."""
    columns = {
        "observations": memory.observations,
        "forbidden": memory.forbidden,
        "actions": memory.actions,
        "returns": memory.returns,
        "spans": memory.spans,
        "priorities": memory.tree[len(memory.spans) :],
    }
    filled = {f"memory.{name}": column[: memory.ring.n_filled] for name, column in columns.items()}
    return filled | {"memory.heads": memory.heads}


def check_restored(memory: Memory, learner: Learner, n_step: int) -> None:
    require(_is_sound(memory, learner, n_step), "its replay memory")
    tree, end = memory.tree, len(memory.tree) // 2
    while end > 1:  # The file has the priorities, without their sums.
        start = (end + 1) // 2
        tree[start:end] = tree[2 * start : 2 * end : 2] + tree[2 * start + 1 : 2 * end : 2]
        end = start


def _is_sound(memory: Memory, learner: Learner, n_step: int) -> bool:
    """Kernels trust these numbers, so a file must not be able to put them out of range."""
    heads, n_filled, n_slots, n_envs = memory.heads, memory.ring.n_filled, len(memory.spans), len(memory.heads)
    are_own = (heads >= 0).all() and (heads % n_envs == np.arange(n_envs)).all()
    if not (are_own and max(heads.max(), memory.ring.latest) < n_filled <= n_slots):
        return False
    spans, slots = memory.spans[:n_filled], np.flatnonzero(memory.spans != NO_TRANSITION)
    later = (slots + spans[slots].astype(int) * n_envs) % n_slots
    playing = [head for i, head in enumerate(heads) if learner.exchange.seat(i).is_playing]
    is_read = np.zeros(n_slots, bool)
    is_read[slots] = is_read[later] = is_read[playing] = True
    return bool(
        (n_filled == heads.max() + 1 or n_filled > n_slots - n_envs)
        and spans[heads].max() == NO_TRANSITION <= spans.min() <= spans.max() <= n_step
        and (later < n_filled).all()
        and learner.observations.fault(memory.observations[is_read]) is None
        and np.abs(memory.actions[:n_filled]).max() <= (learner.actions.n_flags or 2) - 1
        and np.isfinite(memory.returns[:n_filled]).all()
        and ((memory.tree >= 0) & (memory.tree < _MOST_PRIORITY)).all()
        and not (len(memory.tree) and memory.tree[n_slots:][memory.spans == NO_TRANSITION].any())
    )
