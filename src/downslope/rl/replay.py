"""The replay memory: a ring of slots, each with one observation and what followed it.

A transition's next observation is simply a later slot, so each is stored once. The last observation of a truncated
episode is needed for a target and begins no transition, so it takes a slot of its own.
"""

from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Block, Part, View
from downslope.memory import require_memory

TERMINAL, NO_TRANSITION = 0, -1  # spans that lead nowhere
_DRAW_STREAM = 3
_LEAST_ERROR = 1e-6  # keeps every priority above 0


class Ring(Block):
    head: int  # the slot of the present observation
    n_filled: int
    latest: int  # the slot of the last transition
    top_priority: float  # which new transitions get
    n_stale: int  # how many of the newest slots lack their target values


class Memory(NamedTuple):
    ring: Ring
    observations: Any
    forbidden: Any  # (slots, actions)
    actions: Any
    returns: Any  # r₁ + γ r₂ + ..., over as many of the next n steps as have happened in this episode
    spans: Any  # how many steps that is, which is also how far ahead the observation after them lies
    tree: Any  # Node i sums nodes 2i and 2i + 1. The second half holds the priorities. Empty for uniform replay.
    target_values: Any  # (slots, actions), or empty: see `target_table.py`

    @classmethod
    def of(cls, capacity: int, n_columns: int, n_actions: int, prioritized: bool, has_table: bool) -> "Memory":
        n = capacity + 1  # The present observation has no transition yet.
        n_bytes = n * (4 * n_columns + n_actions + 8 + 8 * prioritized + 4 * n_actions * has_table)
        require_memory(n_bytes, f"A replay memory of {capacity:,} steps", "Lower memory.")
        return cls(
            Ring(n_filled=1, top_priority=1),
            np.zeros((n, n_columns), np.float32),
            np.zeros((n, n_actions), np.uint8),
            np.zeros(n, np.uint16),
            np.zeros(n, np.float32),
            np.full(n, NO_TRANSITION, np.int16),
            np.zeros(2 * n * prioritized, np.float32),
            np.zeros((n * has_table, n_actions), np.float32),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[1:])


class Sample(NamedTuple):
    """A batch of transitions. The arrays are padded to whole slabs, with weights of 0."""

    slots: Any
    later_slots: Any
    actions: Any
    returns: Any
    discounts: Any  # γⁿ, or 0 where the episode has terminated
    weights: Any  # of each row in the loss
    forbidden: Any  # (actions, rows), at the later observation
    errors: Any  # Q − target, once the update has run

    @classmethod
    def of(cls, n_rows: int, n_padded: int, n_actions: int) -> "Sample":
        slots, later_slots = np.zeros((2, n_rows), np.int64)
        actions, returns, discounts, weights, errors = np.zeros((5, n_padded), np.float32)
        weights[:n_rows] = 1 / n_rows
        forbidden = np.zeros((n_actions, n_padded), np.float32)
        return cls(slots, later_slots, actions, returns, discounts, weights, forbidden, errors)


# Storing


def put_observation(memory: Memory, observation: View, allowed: View) -> None:
    head, memory.ring.n_stale = memory.ring.head, max(memory.ring.n_stale, 1)
    for i in range(observation.shape[0]):
        memory.observations[head, i] = observation[i]
    for action in range(allowed.shape[0]):
        memory.forbidden[head, action] = allowed[action] == 0


def advance(memory: Memory) -> None:
    """Move on to the next slot, and forget what it held."""
    ring = memory.ring
    ring.head = ring.head + 1 if ring.head + 1 < memory.spans.shape[0] else 0
    ring.n_filled, ring.n_stale = max(ring.n_filled, ring.head + 1), ring.n_stale + 1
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
        sample.slots[row], sample.weights[row] = node - n_slots, _power(tree[node], -exponents.beta)
        largest = max(largest, sample.weights[row])
    for row in range(n_rows):
        sample.weights[row] /= largest * n_rows


def load_sample(part: Part, memory: Memory, sample: Sample, powers: View, turn: Any) -> None:
    n_slots = memory.spans.shape[0]
    for row in range(sample.slots.shape[0]):
        slot = sample.slots[row]
        span = memory.spans[slot]
        sample.later_slots[row] = slot + span if slot + span < n_slots else slot + span - n_slots
        sample.actions[row], sample.returns[row] = memory.actions[slot], memory.returns[slot]
        sample.discounts[row] = 0.0 if span == TERMINAL else powers[span]
    if turn.has_masks:
        for row in range(sample.slots.shape[0]):
            for action in range(sample.forbidden.shape[0]):
                sample.forbidden[action, row] = memory.forbidden[sample.later_slots[row], action]


def reprioritize(part: Part, memory: Memory, sample: Sample, exponents: Any) -> None:
    """p = |Q − target|^α"""
    for row in range(sample.slots.shape[0]):
        error = abs(sample.errors[row])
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
