"""All that a run needs to know of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from downslope.engine import Array
from downslope.engine.language.words import Block
from downslope.engine.lowering.program import Program
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.team import Team
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import InputError
from downslope.rl.envs.actions import Actions
from downslope.rl.envs.worlds import Crew
from downslope.rl.networks import Networks
from downslope.rl.turns import Exchange

Counter = Annotated[int, Meta(ge=0, lt=2**61)]
"""Compiled code can count on from it."""
StoredBlocks = dict[str, tuple[Block, Mapping[str, Any]]]
"""By name: a block, and the type of each field that a file holds."""


def require(holds: Any, what: str) -> None:
    if not holds:
        raise InputError(f"{what} is inconsistent")


class Learner(ABC):
    """What a run has learned and remembered, and the plans that carry it on."""

    measures: ClassVar[tuple[str, ...]]
    """The names of what each update adds to `Exchange.measures`. The first is its loss."""
    diverging: ClassVar[str] = "networks"
    remedies = ""  # for that, after a lower learning rate

    def __init__(self, network: Networks, seed: int) -> None:
        self.network, self.seed, self.observations = network, seed, network.observations
        self.online = Tensors(network.parameters, np.float32)
        self.online.initialize(seed)
        self.exchange = Exchange.of(self.observations, self.actions, network.settings.n_envs, len(self.measures))
        self.schedule = np.array(network.settings.schedule or (1.0, 1.0))
        self._plan: Plan | None = None
        self._training_plans: list[Plan] = []

    @property
    def actions(self) -> Actions:
        return self.network.actions

    @property
    def weights(self) -> Array:
        """Of the latest policy, in one array."""
        return self.online.flat

    def tensors(self, weights: Array) -> Tensors:
        """A copy of these weights, by name."""
        values = self.online.zeros()
        values.flat[:] = weights
        return values

    @property
    @abstractmethod
    def updates(self) -> int: ...

    def epsilons(self, steps: Any) -> Any:
        """The share of random actions at these steps, if it explores in that way."""
        return np.full(np.shape(steps), np.nan)

    def divergence(self) -> str:
        """What to tell the user when the turn has reported that."""
        return (
            f"The {self.diverging} became infinite or NaN at step {self.exchange.turn.steps:,}. Lower learning_rate "
            f"(now {self.network.settings.optimizer.learning_rate:g}){self.remedies}."
        )

    # Plans

    def plan(self) -> Plan:
        """One turn: read the environments' answers from the exchange, learn, and leave the next actions there."""
        if self._plan is None or self._plan.is_stale:
            self._training_plans = []
            (plan := self._record()).seal()
            self._plan = plan
        return self._plan

    @abstractmethod
    def _record(self) -> Plan: ...

    def training_plan(self, program: Program, n_rows: int) -> Plan:
        self._training_plans.append(program.training_plan(np.float32, n_rows, None, self.network.settings.precision))
        return self._training_plans[-1]

    def crew(self, most: int | None) -> Crew:
        """As many threads as its updates can use."""
        self.plan()
        size = max(plan.team().size for plan in self._training_plans)
        return Crew(Team(min(size, most or size)))

    # Files. Each name in one is spelled out by these methods, so that renaming a field cannot change it.

    @abstractmethod
    def blocks(self) -> StoredBlocks: ...

    @abstractmethod
    def networks(self) -> dict[str, Tensors]:
        """With the optimizers' memories."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Views of its own. Their sizes may follow from the blocks."""

    @abstractmethod
    def check_restored(self) -> None:
        """Refuse what a file has put there, unless compiled code can trust it."""

    @abstractmethod
    def start_from(self, weights: Array) -> None:
        """A file has held a policy alone. Learning would start over from it, with the inputs scaled as they are."""
