"""A policy, and all that a run needs to know of the algorithm that learns one."""

from typing import Any, NamedTuple, Protocol, Self

from downslope.engine import Array
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.rl.envs.spaces import Observations
from downslope.rl.envs.statistics import Statistics
from downslope.rl.turns import Exchange


class Policy(NamedTuple):
    """As it was at one moment. Nothing changes it, so threads can share it."""

    weights: Array
    statistics: Statistics


class Actor(NamedTuple):
    """Computes what any policy thinks of one observation."""

    weights: Array  # where to put the policy's
    plan: Plan
    preferences: Array  # In its first column the plan leaves a number for each action. The greedy one has the highest.


class Terms(NamedTuple):
    """The settings that govern a run, whatever the algorithm."""

    budget: int
    warmup: int
    evaluate_every: int | None
    evaluation_episodes: int
    score_episodes: int
    stop_at: float | str | None
    episode_cap: int
    own_rewards: bool

    @classmethod
    def of(cls, settings: object) -> Self:
        return cls(*(getattr(settings, name) for name in cls._fields))


class Learner(Protocol):
    seed: int
    observations: Observations
    n_actions: int
    exchange: Exchange

    @property
    def weights(self) -> Array:
        """Of the latest policy, in one array."""

    @property
    def updates(self) -> int: ...

    def plan(self) -> Plan:
        """One turn: read the environment's answer from the exchange, learn, and leave the next action there."""

    def tensors(self, weights: Array) -> Tensors:
        """A copy of these weights, by name."""

    def actor(self, row: Array) -> Actor:
        """For the observation that is in `row` when its plan runs."""

    def epsilons(self, steps: Any) -> Any:
        """The share of random actions at these steps."""

    def divergence(self) -> str:
        """What to tell the user when the turn has reported that."""
