"""Connects SAC's equations to the replay memory and the optimizers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Feed
from downslope.engine.lowering.program import Program
from downslope.engine.lowering.updater import Updater
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value
from downslope.nn import notes
from downslope.nn.layers import Input
from downslope.nn.operations import gradients, sum_rows
from downslope.rl import replay, replay_files
from downslope.rl.actors.learner import ActorLearner
from downslope.rl.envs.worlds import derived_seed
from downslope.rl.runs.learner import Counter, StoredBlocks
from downslope.rl.sac import loop
from downslope.rl.sac.equations import Batch, actor_losses, critic_loss
from downslope.rl.sac.network import SACNetworks

_CRITICS, _CRITIC_NOISE, _ACTOR_NOISE = range(10, 13)  # Each has a seed of its own.


class SACLearner(ActorLearner):
    network: SACNetworks
    measures = "critic_loss", "q_target", "actor_loss", "entropy", "ent_coef"

    def __init__(self, network: SACNetworks, seed: int) -> None:
        super().__init__(network, seed)
        settings = network.settings
        self.critics = Tensors(network.critic_parameters, np.float32)
        self.critics.initialize(derived_seed(seed, _CRITICS))
        self.targets = self.critics.copy()
        self.updaters = {
            role: Updater(settings.optimizer, values, clip_norm=settings.clip_norm)
            for role, values in {"critics": self.critics, "actor": self.online}.items()
        }
        self.memory = replay.Memory.of(settings.memory, settings.n_envs, self.observations.n_columns, self.actions)
        self.progress = loop.Progress()
        self.rules = loop.Rules(
            n_step=min(settings.n_step, self.memory.depth),
            powers=settings.gamma ** np.arange(settings.n_step + 1.0),
            warmup=settings.warmup,
            train_every=settings.train_every,
            train_repeats=settings.train_repeats,
            tau=settings.tau,
            budget=settings.budget,
            schedule=self.schedule,
        )

    @property
    def updates(self) -> int:
        return self.progress.updates

    def _record(self) -> Plan:
        network, reward_factor = self.network, np.ones((1, 1), np.float32)
        exploring = Program([network.explored(network.x, ops.random)])
        act, outputs = network.acting(exploring, self.online, self.exchange.observations)
        nets = loop.Networks(act, outputs, self.critics.flat, self.targets.flat, reward_factor, self.scaler)
        plan, lessons = Plan(), self._record_lessons(reward_factor)
        plan.control.seed = act.control.seed = self.seed
        plan.once(loop.take_turn, self.exchange, self.progress, self.rules, self.memory, nets, *lessons)
        return plan

    def _record_lessons(self, reward_factor: Array) -> tuple[loop.Lesson, loop.Lesson]:
        network, memory, n_rows = self.network, self.memory, self.network.settings.batch_size
        widths = self.observations.n_columns, self.observations.n_columns, self.actions.n_columns, 4
        state, next_state, action, numbers = (Input(width) for width in widths)
        factor, log_alpha = notes.setting(setting=(1, 1)), network.log_alpha
        batch = Batch(state, action, factor * numbers[:, replay.RETURN], numbers[:, replay.DISCOUNT], next_state)
        actor, critics = partial(network.draw, noise=ops.random), network.critics()

        loss, y = critic_loss(batch, actor, critics, network.critics(are_targets=True), log_alpha)
        of_critics = _program(loss, [loss, y], network.critic_leaves)
        loss, alpha_loss, entropy = actor_losses(state, actor, critics, log_alpha, self._target_entropy())
        learned = {p.name: network.of_actor.leaves[p.name] for p in network.parameters if p.is_learned}
        of_actor = _program(loss + alpha_loss, [loss, entropy, ops.sum(ops.exp(log_alpha))], learned)

        first, second = (self.training_plan(program, n_rows) for program in (of_critics, of_actor))
        first.batch(4)  # It refuses a batch that would not fit in memory.
        sample = self.sample = replay.Sample.of(n_rows, 0)
        first.once(replay.draw_uniform, memory, sample)
        first.once(replay.load_sample, memory, sample, self.rules.powers, self.exchange.turn)
        states = ByRows.of(memory.observations)
        feeds: dict[Value, Any] = {
            state: Feed(states, sample.slots),
            next_state: Feed(states, sample.later_slots),
            action: Feed(ByRows.of(memory.actions), sample.slots),
            numbers: Feed(ByRows.of(sample.numbers)),
            factor: reward_factor,
            **network.feeds(self.online),
            **{leaf: self.critics.matrix(name) for name, leaf in network.critic_leaves.items()},
            **{leaf: self.targets.matrix(name) for name, leaf in network.target_leaves.items()},
        }
        first.control.seed, second.control.seed = (derived_seed(self.seed, n) for n in (_CRITIC_NOISE, _ACTOR_NOISE))
        return (
            _lesson(first, of_critics, feeds, self.updaters["critics"]),
            _lesson(second, of_actor, feeds, self.updaters["actor"]),
        )

    def _target_entropy(self) -> float:
        given = self.network.settings.target_entropy
        return given if isinstance(given, float) else -float(self.actions.n_columns)

    # Files

    def blocks(self) -> StoredBlocks:
        return {"progress": (self.progress, {"updates": Counter})} | replay_files.blocks(self.memory)

    def networks(self) -> dict[str, Tensors]:
        moments = {
            f"optimizer.{role}.{name}": values
            for role, updater in self.updaters.items()
            for name, values in updater.memory.items()
        }
        return {"online": self.online, "critics": self.critics, "targets": self.targets, **moments}

    def arrays(self) -> dict[str, Array]:
        return replay_files.arrays(self.memory) | super().arrays()

    def check_restored(self) -> None:
        replay_files.check_restored(self.memory, self, self.rules.n_step)
        super().check_restored()


def _program(loss: Value, measures: Sequence[Value], learned: Mapping[str, Value]) -> Program:
    """The means of the measures, and the gradient of the mean loss, with the last layer's first."""
    slopes = gradients(sum_rows(loss / notes.n_rows()), list(learned.values()))
    tensors = {name: slopes[leaf] for name, leaf in reversed(list(learned.items()))}
    return Program([], [measure / notes.n_rows() for measure in measures], tensors)


def _lesson(plan: Plan, program: Program, feeds: Mapping[Value, Any], updater: Updater) -> loop.Lesson:
    recording = program.record(plan, feeds, updater.gradients)
    return loop.Lesson(plan, updater.rates, recording.totals, updater.record(plan, recording.jobs).penalties)
