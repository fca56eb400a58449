"""The replay memory: a ring of slots, each with one observation and what followed it.

A transition's next observation is simply a later slot, so each is stored once. The last observation of a truncated
episode is needed for a target and begins no transition, so it takes a slot of its own.
"""

from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from downslope.engine import Array
from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Block, Part, View
from downslope.memory import require_memory

TERMINAL, NO_TRANSITION = 0, -1  # spans that lead nowhere
ACTION, RETURN, DISCOUNT, WEIGHT = range(4)  # the columns of a sample's numbers
_DRAW_STREAM = 3
_LEAST_ERROR = 1e-6  # keeps every priority above 0


class Ring(Block):
    head: int  # the slot of the present observation
    n_filled: int
    latest: int  # the slot of the last transition
    top_priority: float  # which new transitions get


class Memory(NamedTuple):
    ring: Ring
    observations: Any
    forbidden: Any  # (slots, actions)
    actions: Any
    returns: Any  # r₁ + γ r₂ + ..., over as many of the next n steps as have happened in this episode
    spans: Any  # how many steps that is, which is also how far ahead the observation after them lies
    tree: Any  # Node i sums nodes 2i and 2i + 1. The second half holds the priorities. Empty for uniform replay.

    @classmethod
    def of(cls, capacity: int, n_columns: int, n_actions: int, prioritized: bool) -> "Memory":
        n = capacity + 1  # The present observation has no transition yet.
        n_bytes = n * (4 * n_columns + n_actions + 8 + 8 * prioritized)
        require_memory(n_bytes, f"A replay memory of {capacity:,} steps", "Lower memory.")
        return cls(
            Ring(n_filled=1, top_priority=1),
            np.zeros((n, n_columns), np.float32),
            np.zeros((n, n_actions), np.uint8),
            np.zeros(n, np.uint16),
            np.zeros(n, np.float32),
            np.full(n, NO_TRANSITION, np.int16),
            np.zeros(2 * n * prioritized, np.float32),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[1:])

    def transitions(self, powers: Array) -> "Transitions":
        slots = np.roll(np.arange(self.ring.n_filled), -self.ring.head - 1)
        slots = slots[self.spans[slots] != NO_TRANSITION]
        spans = self.spans[slots]
        later = (slots + spans) % len(self.spans)
        return Transitions(
            self.observations[slots],
            self.actions[slots].astype(int),
            self.returns[slots],
            np.where(spans == TERMINAL, 0, powers[spans]),
            self.observations[later],
            self.forbidden[later] == 0,
        )


class Transitions(NamedTuple):
    """A copy of what the memory holds, oldest first. A terminal transition has its own state as the next."""

    state: Array
    action: Array
    reward: Array
    discount: Array
    next_state: Array
    allowed: Array


class Sample(NamedTuple):
    """A batch of transitions."""

    slots: Any
    later_slots: Any
    numbers: Any  # (rows, 4): the action, the return, γⁿ or else 0 after a termination, and the weight in the loss
    allowed: Any  # (rows, actions), at the later observation
    errors: Any  # (rows, 1): Q − target, once a prioritized update has run

    @classmethod
    def of(cls, n_rows: int, n_actions: int) -> "Sample":
        slots, later_slots = np.zeros((2, n_rows), np.int64)
        numbers, allowed = np.full((n_rows, 4), 1 / n_rows, np.float32), np.ones((n_rows, n_actions), np.float32)
        return cls(slots, later_slots, numbers, allowed, np.zeros((n_rows, 1), np.float32))


# Storing


def put_observation(memory: Memory, observation: View, allowed: View) -> None:
    head = memory.ring.head
    for i in range(observation.shape[0]):
        memory.observations[head, i] = observation[i]
    for action in range(allowed.shape[0]):
        memory.forbidden[head, action] = allowed[action] == 0


def advance(memory: Memory) -> None:
    """Move on to the next slot, and forget what it held."""
    ring = memory.ring
    ring.head = ring.head + 1 if ring.head + 1 < memory.spans.shape[0] else 0
    ring.n_filled = max(ring.n_filled, ring.head + 1)
    memory.spans[ring.head] = NO_TRANSITION
    _set_priority(memory.tree, ring.head, 0.0)


def put_step(memory: Memory, action: int, reward: float, is_terminal: bool, n_open: int, powers: View) -> None:
    """Complete the present slot, and add the reward to the returns of the last `n_open`, this one included."""
    ring = memory.ring
    slot = ring.latest = ring.head
    memory.actions[slot], memory.returns[slot] = action, 0.0
    _set_priority(memory.tree, slot, ring.top_priority)
    for age in range(n_open):
        memory.returns[slot] += powers[age] * reward
        memory.spans[slot] = TERMINAL if is_terminal else age + 1
        slot = slot - 1 if slot > 0 else memory.spans.shape[0] - 1
    advance(memory)


# Drawing


def draw_latest(part: Part, memory: Memory, sample: Sample) -> None:
    sample.slots[0] = memory.ring.latest


def draw_uniform(part: Part, memory: Memory, sample: Sample) -> None:
    key, n_filled = random_key(part.control.seed, _DRAW_STREAM, part.control.step), memory.ring.n_filled
    row = attempt = 0
    while row < sample.slots.shape[0]:  # The latest slot always holds a transition, so this ends.
        slot = sample.slots[row] = below(key, attempt, n_filled)
        row += memory.spans[slot] != NO_TRANSITION
        attempt += 1


def draw_by_priority(part: Part, memory: Memory, sample: Sample, exponents: Any) -> None:
    """One slot from each equal share of the total priority. The weights p^−β undo the bias, and the largest is 1."""
    key, tree = random_key(part.control.seed, _DRAW_STREAM, part.control.step), memory.tree
    n_rows, n_slots, largest = sample.slots.shape[0], memory.spans.shape[0], 0.0
    for row in range(n_rows):
        mass, node = tree[1] * (row + below(key, row, 2**40) / 2**40) / n_rows, 1
        while node < n_slots:
            node *= 2
            goes_right = (mass >= tree[node]) & (tree[node + 1] > 0)  # Rounding must not lead to an empty slot.
            mass -= tree[node] * goes_right
            node += goes_right
        sample.slots[row], sample.numbers[row, WEIGHT] = node - n_slots, _power(tree[node], -exponents.beta)
        largest = max(largest, sample.numbers[row, WEIGHT])
    for row in range(n_rows):
        sample.numbers[row, WEIGHT] /= largest * n_rows


def load_sample(part: Part, memory: Memory, sample: Sample, powers: View, turn: Any) -> None:
    n_slots = memory.spans.shape[0]
    for row in range(sample.slots.shape[0]):
        slot = sample.slots[row]
        span = memory.spans[slot]
        sample.later_slots[row] = slot + span if slot + span < n_slots else slot + span - n_slots
        sample.numbers[row, ACTION], sample.numbers[row, RETURN] = memory.actions[slot], memory.returns[slot]
        sample.numbers[row, DISCOUNT] = 0.0 if span == TERMINAL else powers[span]
    if turn.has_masks:
        for row in range(sample.slots.shape[0]):
            for action in range(sample.allowed.shape[1]):
                sample.allowed[row, action] = memory.forbidden[sample.later_slots[row], action] == 0


def reprioritize(part: Part, memory: Memory, sample: Sample, exponents: Any) -> None:
    """p = |Q − target|^α"""
    for row in range(sample.slots.shape[0]):
        error = abs(sample.errors[row, 0])
        priority = _power(error + _LEAST_ERROR if error < 1e20 else 1e20, exponents.alpha)  # also for NaN
        memory.ring.top_priority = max(memory.ring.top_priority, priority)
        _set_priority(memory.tree, sample.slots[row], priority)


def _power(x: float, exponent: float) -> float:
    return exp(exponent * log(x))


def _set_priority(tree: View, slot: int, priority: float) -> None:
    """Each sum is made anew from its two parts, so rounding errors do not pile up."""
    if tree.shape[0]:
        node = tree.shape[0] // 2 + slot
        tree[node] = priority
        while node > 1:
            tree[node >> 1] = tree[node] + tree[node ^ 1]
            node >>= 1
