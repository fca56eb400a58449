"""Q⁻ for every observation in the replay memory.

Between two copies the target network does not change, and a small memory is drawn from many times over. Looking its
values up then saves a quarter of an update's arithmetic.
"""

import numpy as np

from downslope.engine.executor import replay
from downslope.engine.language import Control, Part
from downslope.engine.plan import Plan
from downslope.engine.transfer import scatter
from downslope.nn.parameters import Tensors
from downslope.nn.tape import Tape
from downslope.rl.qnetwork import QNetwork
from downslope.rl.replay import Memory, Ring
from downslope.rl.settings import DQNSettings

_LONE_ROW = 16  # A pass over one row costs up to this many rows of a batch.


def table_pays(settings: DQNSettings) -> bool:
    if settings.memory is None or not isinstance(settings.target_every, int):
        return False
    rows_a_step = settings.batch_size * settings.train_repeats / settings.train_every
    return rows_a_step > _LONE_ROW + 2 * settings.memory / settings.target_every


def table_plans(network: QNetwork, target: Tensors, memory: Memory) -> tuple[Plan, Plan]:
    """One plan fills in the present slot, and the other all slots. Where there is no table, they do nothing."""
    one, batch, every = Plan(np.float32), Plan(np.float32, 64), Plan()
    if len(memory.target_values):
        one.once(_point_at_head, memory.ring)
        for plan in (one, batch):
            scatter(plan, network.record(Tape(plan, target), memory.observations), memory.target_values)
        every.once(_cover_memory, memory.ring, batch)
    return one, every


def _point_at_head(part: Part, ring: Ring) -> None:
    part.control.first = ring.head


def _cover_memory(part: Part, ring: Ring, batch: Control) -> None:
    for first in range(0, ring.n_filled, batch.capacity):
        batch.first, batch.rows = first, min(batch.capacity, ring.n_filled - first)
        replay(part, batch)
