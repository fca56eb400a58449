"""Scoring the greedy policy, and keeping the best one. None of it touches the learner's state."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.described import Count, restore
from downslope.engine import Array
from downslope.engine.language.words import Block, Control, Part, View
from downslope.engine.runtime.executor import replay
from downslope.engine.runtime.plan import Plan
from downslope.errors import InputError
from downslope.rl import turns
from downslope.rl.envs.environment import Environment
from downslope.rl.envs.python_worlds import PythonWorld
from downslope.rl.envs.sources import has_time_limit
from downslope.rl.envs.worlds import CompiledWorld, World, is_compiled
from downslope.rl.envs.wrappers import Env
from downslope.rl.runs.learner import Learner
from downslope.rl.runs.policy import Policy
from downslope.rl.turns import NO_LIMIT, Exchange

_MOST_CAPPED = 5  # An evaluation during learning ends after this many capped episodes, as each is so long.
_SEATS = 16  # They fill a vector, which about halves the time of a step.
_NUMBER = turns.LOSS  # Nothing is learned here, so this column of the log holds the episode's number.
SURE = 3  # standard errors by which a score must pass the goal, so that fresh episodes are likely to reach it too


@dataclass(frozen=True, eq=False)
class Score:
    """The greedy policy's results, by episode."""

    returns: Array
    lengths: Array
    n_capped: int = 0
    """How many episodes were cut off at `episode_cap`, in an environment without a time limit."""

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        n = len(self.returns)
        return float(self.returns.std(ddof=1)) / math.sqrt(n) if n > 1 else 0.0

    def __repr__(self) -> str:
        capped = f", {self.n_capped} of them cut off at {self.lengths.max():,} steps" if self.n_capped else ""
        n, digits = len(self.returns), 1 if abs(self.mean) >= 10 else 2
        return f"{self.mean:,.{digits}f} ± {self.error:,.{digits}f} over {n:,} episode{'s' * (n > 1)}{capped}"

    def describe(self) -> dict[str, Any]:
        return {"returns": self.returns.tolist(), "lengths": self.lengths.tolist(), "n_capped": self.n_capped}

    @classmethod
    def restore(cls, description: Any) -> "Score":
        returns, lengths = restore(list[float], description["returns"]), restore(list[Count], description["lengths"])
        if len(returns) != len(lengths):
            raise InputError("a score has other returns than lengths")
        return cls(np.array(returns, float), np.array(lengths, int), restore(Count, description["n_capped"]))


def warn_of_doubts(score: Score, policy: Policy, env: Env, stacklevel: int) -> None:
    if score.n_capped:
        warnings.warn(
            f"The environment has no time limit, and {score.n_capped} of {len(score.returns)} evaluation episodes were "
            f"cut off at episode_cap ({score.lengths.max():,} steps).",
            stacklevel=stacklevel,
        )
    if policy.statistics.lacks_any_of(env):
        warnings.warn(
            "The policy has no statistics for this environment's NormalizeObservation, so this score rests on those "
            "that the wrapper has gathered itself. Learn on in this environment, and the policy keeps them.",
            stacklevel=stacklevel,
        )


class _Request(Block):
    n_episodes: int
    cap: int  # on an episode's length


class Scorer:
    """Plays greedy episodes, in a compiled environment many at once.

    A score is of the episodes with the first numbers, and not of the first to end, which would favour short ones.
    """

    world: World

    def __init__(self, learner: Learner) -> None:
        self._network, self._values, self._request = learner.network, learner.online.zeros(), _Request()
        self._tables: dict[int, tuple[Exchange, Plan]] = {}  # by their seats

    def _table(self, n_seats: int) -> tuple[Exchange, Plan]:
        if n_seats not in self._tables:
            network, plan = self._network, Plan()
            x = Exchange.of(network.observations, network.actions, n_seats)
            plan.once(_take_turn, x, self._request, *network.acting(network.greedy, self._values, x.observations))
            self._tables[n_seats] = x, plan
        return self._tables[n_seats]

    @contextmanager
    def playing(self, env: Env, policy: Policy, seed: int) -> Iterator[None]:
        network = self._network
        self._values.flat[:] = policy.weights
        self._request.cap = NO_LIMIT if has_time_limit(env) else network.settings.episode_cap
        if isinstance(env, Environment) and is_compiled(env):
            x, plan = self._table(_SEATS)
            self.world = CompiledWorld(env, x, network.observations)
        else:
            x, plan = self._table(1)
            shared = env, x, network.observations, network.actions, network.settings.own_rewards
            self.world = PythonWorld(*shared, seeds_all=True)
        x.seats[:] = x.turn.steps = x.turn.episodes = x.turn.n_playing = 0
        self.world.seed = seed
        self.world.prepare(plan)
        with policy.statistics.frozen_in(env):
            yield

    def play(self, n_episodes: int, most_capped: int = NO_LIMIT) -> Score:
        """Go on until this many episodes have been played in the block, or `most_capped` of them were cut off."""
        while True:
            log = self.world.x.ended_episodes()
            log = log[np.argsort(log[:, _NUMBER])[:n_episodes]]
            earlier_capped = np.cumsum(log[:, turns.WAS_CAPPED]) - log[:, turns.WAS_CAPPED]
            log = log[(log[:, _NUMBER] == np.arange(len(log))) & (earlier_capped < most_capped)]
            n_capped = int(log[:, turns.WAS_CAPPED].sum())
            if len(log) >= n_episodes or n_capped >= most_capped:
                return Score(log[:, turns.RETURN].copy(), log[:, turns.LENGTH].astype(int), n_capped)
            self._request.n_episodes = min(n_episodes, len(log) + most_capped - n_capped)
            self.world.play(NO_LIMIT, NO_LIMIT)


def _take_turn(part: Part, x: Exchange, request: _Request, act: Control, outputs: View) -> None:
    if not turns.is_usable(x):
        return
    n_seats, lowest_open = x.seats.shape[0], NO_LIMIT
    for i in range(n_seats):
        seat = turns.seat_at(x, i)
        if seat.event != turns.NOTHING:
            turns.count(x, seat)
            turns.settle(x, seat, request.cap)
            if not seat.is_playing:
                x.log[x.turn.episodes - 1, _NUMBER] = (seat.episodes - 1) * n_seats + i
        lowest_open = min(lowest_open, seat.episodes * n_seats + i)
    if lowest_open >= request.n_episodes:
        x.limits.last_step = 0
    if turns.must_choose(x):
        replay(part, act)
        for i in range(n_seats):
            turns.choose_best(x, i, outputs)


@dataclass(frozen=True)
class Goal:
    mean: float | None
    length: int | None = None

    def is_met(self, score: Score, margin: float = 0) -> bool:
        """Whether the mean return, less `margin` standard errors, is high enough."""
        is_short = self.length is None or score.lengths.max() <= self.length
        return self.mean is not None and is_short and score.mean - margin * score.error >= self.mean


@dataclass(frozen=True)
class Candidate:
    policy: Policy
    step: int
    score: Score

    @classmethod
    def unscored(cls, policy: Policy) -> "Candidate":
        return cls(policy, 0, Score(np.zeros(0), np.zeros(0, int)))


def challenge(
    scorer: Scorer, best: Candidate | None, goal: Goal, n_quick: int, n_full: int
) -> tuple[Score, Score | None]:
    """Race the policy that `scorer` has started on against the best, `n_quick` episodes at a time, up to `n_full`.

    Every policy meets the same episodes, so luck cancels out. Returns the score of the first round and, if this policy
    is the new best, its whole score. A tie goes to the later policy, which has learned from more.
    """
    quick = score = scorer.play(n_quick, _MOST_CAPPED)
    while len(score.returns) < n_full and score.n_capped < _MOST_CAPPED:
        if best is not None and _is_behind(score, best.score) and not goal.is_met(score):
            return quick, None
        if (best is None or _is_far_ahead(score, best.score)) and not goal.is_met(score, margin=-1):
            return quick, score
        score = scorer.play(min(len(score.returns) + n_quick, n_full), _MOST_CAPPED)
    if best is None:
        return quick, score
    ranks = (goal.is_met(score, SURE), _leads(score, best.score).mean()), (goal.is_met(best.score, SURE), 0)
    return quick, score if ranks[0] >= ranks[1] else None


def rescored(scorer: Scorer, best: Candidate, n_full: int) -> Candidate:
    """The best on its episodes again, once `scorer` has started on it. An unchanged environment changes nothing."""
    return Candidate(best.policy, best.step, scorer.play(len(best.score.returns) or n_full, _MOST_CAPPED))


def _leads(score: Score, other: Score) -> Array:
    """The differences on the episodes that both have played."""
    n = min(len(score.returns), len(other.returns))
    return score.returns[:n] - other.returns[:n]


def _is_behind(score: Score, best: Score) -> bool:
    is_same = np.ptp(np.append(best.returns, score.returns)) == 0  # as when both always run out of time
    return bool(is_same or (_leads(score, best).mean() < 0 and score.mean + score.error < best.mean))


def _is_far_ahead(score: Score, best: Score) -> bool:
    leads = _leads(score, best)
    return bool(len(leads) > 1 and leads.mean() > 2 * leads.std(ddof=1) / math.sqrt(len(leads)))
