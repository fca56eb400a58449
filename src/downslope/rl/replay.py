"""The replay memory: a ring of slots, each with one observation and what followed it.

A transition's next observation is simply a later slot, so each is stored once. The last observation of a truncated
episode is needed for a target and begins no transition, so it takes a slot of its own. Many environments have a ring
each, and their slots take turns.
"""

from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from downslope.engine import Array
from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Block, Part, View
from downslope.memory import require_memory
from downslope.rl import turns
from downslope.rl.envs.actions import Actions
from downslope.rl.turns import Exchange

TERMINAL, NO_TRANSITION = 0, -1  # spans that lead nowhere
ACTION, RETURN, DISCOUNT, WEIGHT = range(4)  # the columns of a sample's numbers
_DRAW_STREAM = 3
_LEAST_ERROR = 1e-6  # keeps every priority above 0


class Ring(Block):
    n_filled: int
    latest: int  # the slot of the last transition
    top_priority: float  # which new transitions get


class Memory(NamedTuple):
    ring: Ring
    heads: Any  # for each environment, the slot of its present observation
    observations: Any
    forbidden: Any  # (slots, actions)
    actions: Any  # (slots, columns)
    returns: Any  # r₁ + γ r₂ + ..., over as many of the next n steps as have happened in this episode
    spans: Any  # how many steps that is, which is also how far ahead the observation after them lies
    tree: Any  # Node i sums nodes 2i and 2i + 1. The second half holds the priorities. Empty for uniform replay.

    @classmethod
    def of(cls, capacity: int, n_envs: int, n_columns: int, actions: Actions, prioritized: bool = False) -> "Memory":
        n = (-(-capacity // n_envs) + 1) * n_envs  # The present observations have no transitions yet.
        n_bytes = n * (4 * n_columns + actions.n_flags + 4 * actions.n_columns + 6 + 8 * prioritized)
        require_memory(n_bytes, f"A replay memory of {capacity:,} steps", "Lower memory.")
        return cls(
            Ring(n_filled=n_envs, top_priority=1),
            np.arange(n_envs, dtype=np.int64),
            np.zeros((n, n_columns), np.float32),
            np.zeros((n, actions.n_flags), np.uint8),
            np.zeros((n, actions.n_columns), np.uint16 if actions.n_flags else np.float32),
            np.zeros(n, np.float32),
            np.full(n, NO_TRANSITION, np.int16),
            np.zeros(2 * n * prioritized, np.float32),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[1:])

    @property
    def depth(self) -> int:
        """How many transitions of one environment it can hold."""
        return len(self.spans) // len(self.heads) - 1

    def transitions(self, powers: Array) -> "Transitions":
        slots, n_envs = np.arange(self.ring.n_filled), len(self.heads)
        slots = np.argsort((slots - self.heads[slots % n_envs]) % len(self.spans), kind="stable")
        slots = slots[self.spans[slots] != NO_TRANSITION]
        spans = self.spans[slots]
        later = (slots + spans.astype(int) * n_envs) % len(self.spans)
        return Transitions(
            self.observations[slots],
            self.actions[slots, 0].astype(int) if self.forbidden.shape[1] else self.actions[slots],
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


def remember(memory: Memory, x: Exchange, i: int, n_step: int, powers: View) -> None:
    """The answer at seat i, once it has been counted."""
    seat = turns.seat_at(x, i)
    if seat.event == turns.STEP:
        for column in range(memory.actions.shape[1]):
            memory.actions[memory.heads[i], column] = x.actions[turns.CHOSEN, i, column]
        _put_reward(memory, i, seat.reward, seat.terminated != 0, min(seat.length, n_step), powers)
    last_span = memory.spans[_before(memory, memory.heads[i])]
    if seat.event == turns.STEP or last_span > 0:  # Or else the last episode's end is needed for a target.
        _advance(memory, i)
    head = memory.heads[i]
    for column in range(x.observations.shape[1]):
        memory.observations[head, column] = x.observations[i, column]
    for action in range(x.allowed.shape[1]):
        memory.forbidden[head, action] = x.allowed[i, action] == 0


def _advance(memory: Memory, i: int) -> None:
    """Move on to the next slot, and forget what it held."""
    head = memory.heads[i] = _later(memory, memory.heads[i], 1)
    memory.ring.n_filled = max(memory.ring.n_filled, head + 1)
    memory.spans[head] = NO_TRANSITION
    _set_priority(memory.tree, head, 0.0)


def _put_reward(memory: Memory, i: int, reward: float, is_terminal: bool, n_open: int, powers: View) -> None:
    """Complete the present slot, and add the reward to the returns of the last `n_open`, this one included."""
    slot = memory.ring.latest = memory.heads[i]
    memory.returns[slot] = 0.0
    _set_priority(memory.tree, slot, memory.ring.top_priority)
    for age in range(n_open):
        memory.returns[slot] += powers[age] * reward
        memory.spans[slot] = TERMINAL if is_terminal else age + 1
        slot = _before(memory, slot)


def _before(memory: Memory, slot: int) -> int:
    slot -= int(memory.heads.shape[0])
    return slot if slot >= 0 else slot + int(memory.spans.shape[0])


def _later(memory: Memory, slot: int, span: int) -> int:
    slot += span * int(memory.heads.shape[0])
    return slot if slot < memory.spans.shape[0] else slot - int(memory.spans.shape[0])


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
    for row in range(sample.slots.shape[0]):
        slot = sample.slots[row]
        span = memory.spans[slot]
        sample.later_slots[row] = _later(memory, slot, span)
        sample.numbers[row, ACTION], sample.numbers[row, RETURN] = memory.actions[slot, 0], memory.returns[slot]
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
