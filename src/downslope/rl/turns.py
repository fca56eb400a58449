"""What passes between an environment and an agent, which take turns.

The environment resets or steps, and leaves its answer in an `Exchange`. The agent reads that and leaves its next
action. Learning and scoring are two such agents, and `envs/worlds.py` has the two kinds of environment.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from downslope.engine.language.words import Block, View
from downslope.engine.runtime.arguments import Slot
from downslope.rl.envs.spaces import Observations

FINE, BAD_REWARD, BAD_OBSERVATION, NO_ACTION, DIVERGED = range(5)
END_STEP, RETURN, LENGTH, LOSS, WAS_CAPPED = range(5)  # the columns of the log of episodes
NO_LIMIT = 2**62
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Turn(Block):
    action: int
    reward: float  # as the wrappers leave it, to learn from
    earned: float  # as the task gave it, to report
    terminated: int
    truncated: int
    has_masks: int  # whether the environment has ever forbidden an action
    is_playing: int  # If not, the environment resets at its next turn.
    steps: int
    episodes: int  # those that have ended
    length: int  # of this episode so far, as are the next three
    total: float
    loss_sum: float
    n_updates: int


class Limits(Block):
    """When the turns must stop and return to Python."""

    last_step: int
    last_episode: int
    fault: int


class Exchange(NamedTuple):
    turn: Turn
    limits: Limits
    observation: Any
    allowed: Any  # a flag for each action
    starts: Any  # of the observation's codes, as are the sizes
    sizes: Any
    log: Any  # a row for each episode

    @classmethod
    def of(cls, observations: Observations, n_actions: int) -> "Exchange":
        row, allowed = np.zeros(observations.n_columns, np.float32), np.ones(n_actions, np.int8)
        return cls(Turn(), Limits(), row, allowed, observations.starts, observations.sizes, Slot(np.float64, 5))

    def ended_episodes(self) -> Any:
        """Their rows of the log."""
        return self.log.array[: self.turn.episodes]


def is_usable(x: Exchange) -> bool:
    """Check the environment's answer. What passes is safe to use as an index."""
    turn, n_numbers = x.turn, x.observation.shape[0] - x.sizes.shape[0]
    if turn.is_playing and not (abs(turn.reward) <= _FLOAT32_MAX and abs(turn.earned) < inf):
        x.limits.fault = BAD_REWARD
    for i in range(n_numbers):
        if not abs(x.observation[i]) < inf:
            x.limits.fault = BAD_OBSERVATION
    for i in range(x.sizes.shape[0]):
        code = x.observation[n_numbers + i] - x.starts[i]
        if not (0 <= code < x.sizes[i] and code == int(code)):
            x.limits.fault = BAD_OBSERVATION
    if turn.has_masks and not (turn.is_playing and (turn.terminated or turn.truncated)) and n_allowed(x) == 0:
        x.limits.fault = NO_ACTION
    return x.limits.fault == FINE


def n_allowed(x: Exchange) -> int:
    count = 0
    for action in range(x.allowed.shape[0]):
        count += x.allowed[action] != 0
    return count


def greedy_action(q: View, allowed: View) -> int:
    """The allowed action of the highest value, and among equals the first."""
    best = -1
    for action in range(allowed.shape[0]):
        if allowed[action] and (best < 0 or q[action, 0] > q[best, 0]):
            best = action
    return best


def begin_episode(turn: Turn) -> None:
    turn.is_playing, turn.length, turn.total, turn.loss_sum, turn.n_updates = 1, 0, 0.0, 0.0, 0


def count_step(turn: Turn) -> None:
    turn.steps += 1
    turn.length += 1
    turn.total += turn.earned


def end_episode(x: Exchange) -> None:
    turn, log, row = x.turn, x.log, x.turn.episodes
    log[row, END_STEP], log[row, RETURN], log[row, LENGTH] = turn.steps, turn.total, turn.length
    log[row, LOSS] = turn.loss_sum / turn.n_updates  # NaN before the first update
    log[row, WAS_CAPPED] = not (turn.terminated or turn.truncated)
    turn.episodes += 1
    turn.is_playing = 0
