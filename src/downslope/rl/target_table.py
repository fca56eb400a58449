"""Q⁻ for every observation in the replay memory.

Between two copies the target network does not change, and a small memory is drawn from many times over. Looking its
values up then saves a quarter of an update's arithmetic.
"""

from downslope.engine.kernels.transfer import gather, scatter
from downslope.engine.language.words import Control, Part
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.executor import replay
from downslope.engine.runtime.plan import Plan
from downslope.nn.parameters import Tensors
from downslope.nn.tape import Tape
from downslope.rl.qnetwork import QNetwork
from downslope.rl.replay import Memory, Sample
from downslope.rl.settings import DQNSettings

_ONE_VECTOR = 16  # rows, which cost no more than one does


def table_pays(settings: DQNSettings) -> bool:
    """Whether each value would be looked up at least twice."""
    if settings.memory is None or not isinstance(settings.target_every, int) or settings.batch_size <= _ONE_VECTOR:
        return False
    n_drawn = settings.target_every * settings.batch_size * settings.train_repeats / settings.train_every
    return n_drawn > 2 * (settings.memory + settings.target_every)


def record_look_up(plan: Plan, network: QNetwork, target: Tensors, memory: Memory, sample: Sample) -> Batch:
    """Q⁻ at the sample's later observations."""
    fill = Plan(plan.dtype, 64)
    scatter(fill, network.record(Tape(fill, target), memory.observations), memory.target_values)
    plan.once(_refresh, memory, sample, fill)
    return gather(plan, memory.target_values, sample.later_slots)


def _refresh(part: Part, memory: Memory, sample: Sample, fill: Control) -> None:
    """New slots wait until one of them is drawn, so that they share a pass through the network."""
    ring, n_slots, is_needed = memory.ring, memory.spans.shape[0], False
    for row in range(sample.later_slots.shape[0]):
        age = ring.head - sample.later_slots[row]
        is_needed |= (age if age >= 0 else age + n_slots) < ring.n_stale
    if is_needed:
        n_left, end = min(ring.n_stale, ring.n_filled), ring.head + 1
        while n_left > 0:
            fill.rows = min(n_left, end, fill.capacity)
            fill.first = end - fill.rows
            replay(part, fill)
            n_left, end = n_left - fill.rows, fill.first if fill.first > 0 else n_slots
        ring.n_stale = 0
