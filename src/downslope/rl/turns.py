"""What passes between environments and an agent, which take turns.

Each environment has a seat at an `Exchange`. It resets or steps, and leaves its answer there. The agent reads the
answers and leaves its next actions. Learning and scoring are two such agents, and `envs/worlds.py` has the other side.

Those whose episodes have ended reset in a turn of their own, while the rest wait.
"""

import ctypes
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from downslope.engine.language.machine import block_at
from downslope.engine.language.words import Block, View
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.passes import take_total
from downslope.memory import require_memory
from downslope.rl.envs.actions import CENTRE, HIGH, LOW, REACH, Actions, within
from downslope.rl.envs.spaces import Observations

FINE, BAD_REWARD, BAD_OBSERVATION, NO_ACTION, DIVERGED = range(5)
NOTHING, RESET, STEP = range(3)  # what an environment has done in its turn
CHOSEN, SENT = range(2)  # an action as the agent has it, and in the environment's units and bounds
END_STEP, RETURN, LENGTH, LOSS, WAS_CAPPED = range(5)  # the columns of the log of episodes
NO_LIMIT = 2**62
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Turn(Block):
    has_masks: int  # whether an environment has ever forbidden an action
    resets_late: int  # whether one resets while the others step, as in Gymnasium's vector environments
    n_playing: int
    steps: int
    episodes: int  # those that have ended
    idle_until: int  # the step before which the agent has no work for other threads


class Seat(Block):
    event: int
    reward: float  # as the wrappers leave it, to learn from
    earned: float  # as the task gave it, to report
    terminated: int
    truncated: int
    is_playing: int  # If not, the environment resets next.
    episodes: int  # those that have ended here
    length: int  # of this episode so far, as are the next three
    total: float
    loss_sum: float
    n_updates: int


_SEAT_BYTES = ctypes.sizeof(Seat)


class Limits(Block):
    """When the turns must stop and return to Python."""

    last_step: int
    last_episode: int
    fault: int
    culprit: int  # the seat with that fault


class Exchange(NamedTuple):
    turn: Turn
    limits: Limits
    seats: Any  # a row of bytes for each
    observations: Any
    allowed: Any  # (seats, outputs) for discrete actions
    actions: Any  # (2, seats, columns)
    starts: Any  # of an observation's codes, as are the sizes
    sizes: Any
    parts: Any  # how many values each column of a discrete action has
    bounds: Any
    log: Any  # a row for each episode
    measures: Any  # sums over all updates: of 1, of the loss, and of what else the learner reports

    @classmethod
    def of(cls, observations: Observations, actions: Actions, n_seats: int = 1, n_measures: int = 1) -> "Exchange":
        n_bytes = n_seats * (_SEAT_BYTES + 4 * observations.n_columns + 24 * actions.n_outputs)
        require_memory(n_bytes, f"Stepping {n_seats:,} environments", "Lower n_envs.")
        return cls(
            Turn(),
            Limits(),
            np.zeros((n_seats, _SEAT_BYTES // 8), np.int64),
            np.zeros((n_seats, observations.n_columns), np.float32),
            np.ones((n_seats, actions.n_flags), np.int8),
            np.tile(within(0, *actions.bounds), (2, n_seats, 1)),
            observations.starts,
            observations.sizes,
            actions.sizes,
            actions.bounds,
            Slot(np.float64, 5),
            np.zeros(1 + n_measures),
        )

    def seat(self, number: int) -> Seat:
        return Seat.from_buffer(self.seats[number])

    def give_up(self) -> None:
        """Every episode under way is dropped, and counts for nothing."""
        self.turn.n_playing = 0
        for seat in map(self.seat, range(len(self.seats))):
            seat.is_playing, seat.event = 0, NOTHING

    def ended_episodes(self) -> Any:
        """Their rows of the log."""
        return self.log.array[: self.turn.episodes]


def seat_at(x: Exchange, number: int) -> Seat:
    """`Exchange.seat`, in compiled code."""
    return block_at(Seat, x.seats.address + number * _SEAT_BYTES)


# Reading the answers


def is_usable(x: Exchange) -> bool:
    """Check the environments' answers. What passes is safe to use as an index."""
    for i in range(x.seats.shape[0]):
        fault = FINE if seat_at(x, i).event == NOTHING else _fault_at(x, i)
        if fault != FINE:
            x.limits.fault, x.limits.culprit = fault, i
            return False
    return True


def _fault_at(x: Exchange, i: int) -> int:
    seat, n_numbers, fault = seat_at(x, i), x.observations.shape[1] - x.sizes.shape[0], FINE
    if seat.event == STEP and not (abs(seat.reward) <= _FLOAT32_MAX and abs(seat.earned) < inf):
        fault = BAD_REWARD
    for j in range(n_numbers):
        if not abs(x.observations[i, j]) < inf:
            fault = BAD_OBSERVATION
    for j in range(x.sizes.shape[0]):
        code = x.observations[i, n_numbers + j] - x.starts[j]
        if not (0 <= code < x.sizes[j] and code == int(code)):
            fault = BAD_OBSERVATION
    if x.turn.has_masks and not is_over(seat):
        first = 0
        for part in range(x.parts.shape[0]):
            if n_allowed(x, i, first, x.parts[part]) == 0:
                fault = NO_ACTION
            first += x.parts[part]
    return fault


def n_allowed(x: Exchange, i: int, first: int, n: int) -> int:
    count = 0
    for output in range(first, first + n):
        count += x.allowed[i, output] != 0
    return count


def is_over(seat: Seat) -> bool:
    return seat.event == STEP and (seat.terminated != 0 or seat.truncated != 0)


def count(x: Exchange, seat: Seat) -> None:
    """The first thing to do with an answer."""
    if seat.event == STEP:
        x.turn.steps += 1
        seat.length += 1
        seat.total += seat.earned
    else:
        x.turn.n_playing += 1
        seat.is_playing, seat.length, seat.total, seat.loss_sum, seat.n_updates = 1, 0, 0.0, 0.0, 0


def settle(x: Exchange, seat: Seat, cap: int) -> None:
    """The last thing to do with an answer. An episode also ends at the length `cap`."""
    turn, log, row = x.turn, x.log, x.turn.episodes
    if is_over(seat) or seat.length >= cap:
        log[row, END_STEP], log[row, RETURN], log[row, LENGTH] = turn.steps, seat.total, seat.length
        log[row, LOSS] = seat.loss_sum / seat.n_updates  # NaN without an update
        log[row, WAS_CAPPED] = not is_over(seat)
        turn.episodes, turn.n_playing = row + 1, turn.n_playing - 1
        seat.episodes, seat.is_playing = seat.episodes + 1, 0
    seat.event = NOTHING


# Learning and acting


def note_update(x: Exchange, totals: View, alarms: View, first: int) -> None:
    """Add a step's totals to the measures from this one on. The measure 0 is the loss, and counts an update."""
    total = take_total(alarms)
    for column in range(totals.shape[1]):
        value = take_total(totals, column)
        x.measures[1 + first + column] += value
        total += value * (column == 0)
    if first == 0:
        x.measures[0] += 1
        for i in range(x.seats.shape[0]):
            seat_at(x, i).loss_sum += total
            seat_at(x, i).n_updates += 1
    if not isfinite(total):
        x.limits.fault = DIVERGED


def scheduled(factors: View, share: float) -> float:
    """The factor on the learning rate at this share of the budget, from those at even distances over it."""
    place = min(share, 1.0) * (factors.shape[0] - 1)
    before = min(int(place), factors.shape[0] - 2)
    return factors[before] + (place - before) * (factors[before + 1] - factors[before])  # type: ignore[no-any-return]


def must_choose(x: Exchange) -> bool:
    """Whether the environments' next turn has a step in it."""
    return x.turn.n_playing == x.seats.shape[0] or x.turn.resets_late != 0


def choose(x: Exchange, i: int, column: int, u: float) -> None:
    b = x.bounds
    x.actions[CHOSEN, i, column] = u
    x.actions[SENT, i, column] = within(u, b[CENTRE, column], b[REACH, column], b[LOW, column], b[HIGH, column])


def choose_best(x: Exchange, i: int, outputs: View) -> None:
    """Continuous outputs are the action. Else, for each part, the highest that is allowed, and of equals the first."""
    if x.parts.shape[0] == 0:
        for column in range(outputs.shape[1]):
            choose(x, i, column, outputs[i, column])
    first = 0
    for part in range(x.parts.shape[0]):
        best = -1
        for output in range(first, first + x.parts[part]):
            if x.allowed[i, output] and (best < 0 or outputs[i, output] > outputs[i, best]):
                best = output
        choose(x, i, part, float(max(best - first, 0)))
        first += x.parts[part]
