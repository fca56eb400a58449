"""The steps since PPO last learned, of all the environments, in the order in which they came.

Each step names the row of the observation after it. That is the same environment's next step or, where an episode or
the rollout was cut off, a row of its own behind those of the steps.
"""

from typing import Any, NamedTuple

import numpy as np

from downslope.engine.language.words import Block
from downslope.memory import require_memory
from downslope.rl import turns
from downslope.rl.envs.actions import Actions
from downslope.rl.envs.spaces import Observations
from downslope.rl.turns import Exchange

TERMINAL = NONE = -1
VALUE, LOG_PROBABILITY, ADVANTAGE, VALUE_TARGET = range(4)  # the columns of its numbers
ALLOWED, TAKEN = 1, 2  # the marks of a discrete action's values, beside 0 for those that are forbidden


class Filled(Block):
    n_steps: int
    n_ends: int


class Rollout(NamedTuple):
    filled: Filled
    observations: Any  # twice as many rows as steps, like the next two
    actions: Any  # continuous ones, or marks
    numbers: Any
    rewards: Any
    later: Any
    order: Any  # of an epoch
    # For each environment:
    open_step: Any  # its last step, while that has no later row
    seen: Any  # its present observation
    allowed: Any

    @classmethod
    def of(cls, n_envs: int, length: int, observations: Observations, actions: Actions) -> "Rollout":
        n, widths = n_envs * length, (observations.n_columns, actions.n_outputs, 4)
        require_memory(n * (8 * sum(widths) + 20), f"A rollout of {n:,} steps", "Lower rollout or n_envs.")
        rows, chosen, numbers = (np.zeros((2 * n, width), np.float32) for width in widths)
        chosen[:] = ALLOWED  # The rows of ends are judged too, and need an action that is allowed.
        later, order = np.zeros((2, n), np.int64)
        seen, allowed = np.zeros((n_envs, widths[0]), np.float32), np.ones((n_envs, actions.n_flags), np.int8)
        own = np.full(n_envs, NONE, np.int64), seen, allowed
        return cls(Filled(), rows, chosen, numbers, np.zeros(n, np.float32), later, order, *own)


def remember(steps: Rollout, x: Exchange, i: int) -> None:
    """The answer at seat i. Environments that reset at different times can take a few steps too many."""
    seat, t = turns.seat_at(x, i), steps.filled.n_steps
    if seat.event == turns.STEP and t < steps.rewards.shape[0]:
        steps.filled.n_steps += 1
        _link(steps, i, t)
        _put_action(steps, x, i, t)
        steps.rewards[t], steps.later[t] = seat.reward, TERMINAL
        steps.open_step[i] = NONE if seat.terminated else t
    else:
        _cut(steps, i)
    for column in range(x.observations.shape[1]):
        steps.seen[i, column] = x.observations[i, column]
    for output in range(x.allowed.shape[1]):
        steps.allowed[i, output] = x.allowed[i, output] != 0


def cut_all(steps: Rollout) -> None:
    for i in range(steps.open_step.shape[0]):
        _cut(steps, i)


def _cut(steps: Rollout, i: int) -> None:
    """This environment's last step is followed by no other, so its last observation gets a row."""
    if steps.open_step[i] != NONE:
        _link(steps, i, steps.rewards.shape[0] + steps.filled.n_ends)
        steps.filled.n_ends += 1
        steps.open_step[i] = NONE


def _link(steps: Rollout, i: int, row: int) -> None:
    for column in range(steps.seen.shape[1]):
        steps.observations[row, column] = steps.seen[i, column]
    if steps.open_step[i] != NONE:
        steps.later[steps.open_step[i]] = row


def _put_action(steps: Rollout, x: Exchange, i: int, t: int) -> None:
    for output in range(steps.actions.shape[1]):
        steps.actions[t, output] = steps.allowed[i, output] if x.parts.shape[0] else x.actions[turns.CHOSEN, i, output]
    first = 0
    for part in range(x.parts.shape[0]):
        steps.actions[t, first + int(x.actions[turns.CHOSEN, i, part])] = TAKEN
        first += x.parts[part]
