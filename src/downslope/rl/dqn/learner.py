"""All that a run has learned and remembered, and the plans that carry it on."""

from typing import Any

import numpy as np

from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Feed
from downslope.engine.lowering.function import Function
from downslope.engine.lowering.program import Program
from downslope.engine.lowering.updater import Updater
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import InputError
from downslope.nn.formulas import Formula
from downslope.rl import replay, replay_files
from downslope.rl.dqn import loop
from downslope.rl.dqn.network import QNetwork
from downslope.rl.dqn.update import Update
from downslope.rl.networks import CENTRE, GAIN
from downslope.rl.runs.learner import Counter, Learner, StoredBlocks, require

_LEAST_WARMUP = 100  # Fewer observations say too little about the inputs' ranges.
_LARGE = 10.0  # Inputs of a usual size are left alone: a warm-up sees little of the world, so its ranges can mislead.


class DQNLearner(Learner):
    network: QNetwork
    measures = "loss", "q_value"
    diverging = "Q-values"
    remedies = ', use loss="huber", or scale the rewards'

    def __init__(self, network: QNetwork, seed: int) -> None:
        super().__init__(network, seed)
        settings, observations = network.settings, network.observations
        self.target = self.online if settings.target_every is None else self.online.copy()
        self.updater = Updater(settings.optimizer, self.online, clip_norm=settings.clip_norm)
        sizes = settings.memory or 1, settings.n_envs, observations.n_columns
        self.memory = replay.Memory.of(*sizes, network.actions, settings.prioritized)
        is_scaled = settings.scale_inputs and settings.warmup >= _LEAST_WARMUP
        self.progress = loop.Progress(scale_at=settings.warmup if is_scaled else 0)
        self.ranges = np.repeat([[np.inf], [-np.inf]], observations.n_numbers, axis=1)
        epsilon, every = settings.epsilon, settings.target_every
        line: tuple[float, float, int] = (0.0, 0.0, 0)
        if not callable(epsilon):
            line = epsilon if isinstance(epsilon, tuple) else (epsilon, epsilon, 1)
        self.rules = loop.Rules(
            *line,
            n_step=min(settings.n_step, self.memory.depth),
            powers=settings.gamma ** np.arange(settings.n_step + 1.0),
            warmup=settings.warmup,
            train_every=settings.train_every,
            train_repeats=settings.train_repeats,
            target_every=loop.EACH_EPISODE if every == "episode" else every or loop.NEVER,
            tau=settings.tau,
            first_beta=settings.priority_beta,
            budget=settings.budget,
            schedule=self.schedule,
            scale_above=_LARGE if settings.scale_inputs == "auto" else 0.0,
        )
        self._schedule: Function | None = None
        if isinstance(epsilon, Formula):
            self._schedule = Function(Program([epsilon.output]), epsilon.inputs[0], {}, np.float64)
            steps = np.linspace(0, settings.budget, 1000).round()
            if not (is_share := ((shares := self.epsilons(steps)) >= 0) & (shares <= 1)).all():
                at = is_share.argmin()
                raise InputError(f"epsilon must stay from 0 to 1, and is {shares[at]:g} at step {steps[at]:,.0f}.")

    @property
    def updates(self) -> int:
        return self.progress.updates

    def epsilons(self, steps: Any) -> Any:
        if self._schedule is None:
            return loop.epsilon_at(steps, self.rules)
        return self._schedule(np.array(steps, float).reshape(-1, 1)).reshape(np.shape(steps))

    def _record(self) -> Plan:
        network, exchange = self.network, self.exchange
        exponents = loop.Exponents(alpha=network.settings.priority_alpha)
        update, totals, alarms = self._record_update(exponents)
        step = np.zeros((1, 1))
        act, q = network.acting(network.exploring, self.online, exchange.observations, {network.step: step})
        schedule, epsilon = act, step  # Stand-ins, which are never used.
        if self._schedule is not None:
            schedule, feeds = Plan(row_wise=True), {self._schedule.x: Feed(ByRows.of(step))}
            epsilon = self._schedule.program.record(schedule, feeds).rows[0].slabs[0]
        unused = np.zeros(0, np.float32)
        scales = tuple((net.get(CENTRE, unused), net.get(GAIN, unused)) for net in (self.online, self.target))
        flats = self.online.flat, self.target.flat
        nets = loop.Networks(
            q, step, epsilon, exponents, self.updater.rates, totals, alarms, *flats, self.ranges, scales
        )
        plan, plans = Plan(), loop.Plans(act, schedule, update)
        plan.control.seed = update.control.seed = self.seed
        act.control.seed = ~self.seed  # Its steps are not the updates', so it needs other random numbers.
        plan.once(loop.take_turn, exchange, self.progress, self.rules, self.memory, nets, plans)
        return plan

    def _record_update(self, exponents: loop.Exponents) -> tuple[Plan, Array, Array]:
        settings, memory = self.network.settings, self.memory
        update = Update(self.network)
        plan = self.training_plan(update.program, settings.batch_size if settings.memory else 1)
        plan.batch(self.network.n_actions)  # It refuses a batch that would not fit in memory.
        sample = self.sample = replay.Sample.of(plan.capacity, self.network.n_actions)
        if settings.prioritized:
            plan.once(replay.draw_by_priority, memory, sample, exponents)
        else:
            plan.once(replay.draw_uniform if settings.memory else replay.draw_latest, memory, sample)
        plan.once(replay.load_sample, memory, sample, self.rules.powers, self.exchange.turn)
        totals = update.record(plan, self.updater, self.target, memory, sample)
        if settings.prioritized:
            plan.once(replay.reprioritize, memory, sample, exponents)
        return plan, *totals

    # Files

    def blocks(self) -> StoredBlocks:
        return {"progress": (self.progress, {"updates": Counter, "scale_at": Counter})} | replay_files.blocks(
            self.memory
        )

    def networks(self) -> dict[str, Tensors]:
        moments = {f"optimizer.{name}": tensors for name, tensors in self.updater.memory.items()}
        return {"online": self.online, "target": self.target, **moments}

    def arrays(self) -> dict[str, Array]:
        return replay_files.arrays(self.memory) | {"ranges": self.ranges}

    def check_restored(self) -> None:
        low, high = self.ranges
        is_unseen = (low == np.inf) & (high == -np.inf)
        require((is_unseen | ((low > -1e39) & (low <= high) & (high < 1e39))).all(), "the range of its inputs")
        replay_files.check_restored(self.memory, self, self.rules.n_step)

    def start_from(self, weights: Array) -> None:
        self.online.flat[:] = self.target.flat[:] = weights
        self.progress.scale_at = 0
