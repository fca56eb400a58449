"""Connects PPO's equations to the rollout and the optimizer."""

from math import inf

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Feed
from downslope.engine.kernels.transfer import scatter
from downslope.engine.lowering.program import Program
from downslope.engine.lowering.updater import Updater
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.nn import notes
from downslope.nn.layers import Input
from downslope.nn.operations import gradients, sum_rows
from downslope.rl.actors.learner import ActorLearner
from downslope.rl.envs.worlds import Crew
from downslope.rl.ppo import loop
from downslope.rl.ppo.equations import Batch, Losses, losses
from downslope.rl.ppo.network import PPONetworks
from downslope.rl.ppo.rollout import ADVANTAGE, LOG_PROBABILITY, NONE, TAKEN, TERMINAL, VALUE_TARGET, Rollout
from downslope.rl.runs.learner import Counter, StoredBlocks, require

_JUDGED_AT_ONCE = 512


class PPOLearner(ActorLearner):
    network: PPONetworks
    measures = Losses._fields

    def __init__(self, network: PPONetworks, seed: int) -> None:
        super().__init__(network, seed)
        settings = network.settings
        self.updater = Updater(settings.optimizer, self.online, clip_norm=settings.clip_norm)
        self.rollout = Rollout.of(settings.n_envs, settings.rollout, self.observations, self.actions)
        self.progress = loop.Progress()

    @property
    def updates(self) -> int:
        return self.progress.updates

    def crew(self, most: int | None) -> Crew:
        """All the learning comes at the end of a rollout, so only whole ones can be timed."""
        crew, n_steps, (update,) = super().crew(most), len(self.rollout.rewards), self._training_plans
        return Crew(crew.team, n_steps, update.cycles * self.network.settings.epochs * n_steps // update.capacity)

    def _record(self) -> Plan:
        network, settings, n_steps = self.network, self.network.settings, len(self.rollout.rewards)
        n_batches = -(-n_steps // settings.batch_size)
        exploring = Program([network.explored(network.x, ops.random)])
        act, outputs = network.acting(exploring, self.online, self.exchange.observations)
        judge, update, totals, alarms = self._record_learning(-(-n_steps // n_batches))
        most_kl = inf if settings.target_kl is None else 1.5 * settings.target_kl
        discounts = settings.gamma, settings.gae_lambda
        rules = loop.Rules(settings.epochs, n_batches, *discounts, most_kl, settings.budget, self.schedule)
        nets, plan = loop.Networks(outputs, self.updater.rates, totals, alarms, self.scaler), Plan()
        plan.control.seed = act.control.seed = self.seed
        plan.once(
            loop.take_turn, self.exchange, self.progress, rules, self.rollout, nets, loop.Plans(act, judge, update)
        )
        return plan

    def _record_learning(self, n_rows: int) -> tuple[Plan, Plan, Array, Array]:
        network, rollout = self.network, self.rollout
        arrays = rollout.observations, rollout.actions, rollout.numbers
        state, stored, numbers = inputs = [Input(array.shape[1]) for array in arrays]

        def feeds(order: Array | None) -> dict[ops.Value, Feed]:
            rows = {value: Feed(ByRows.of(array), order) for value, array in zip(inputs, arrays, strict=True)}
            return network.feeds(self.online) | rows

        action = stored == TAKEN if self.actions.n_flags else stored
        policy, value = network.policy_and_value(state, allowed=stored > 0)
        judge = Plan(np.float32, min(_JUDGED_AT_ONCE, len(rollout.numbers)), threads=None)
        judged = Program([ops.concat([value, policy.log_probability(action), 0, 0])]).record(judge, feeds(None))
        scatter(judge, judged.rows[0], rollout.numbers)

        batch = Batch(action, numbers[:, LOG_PROBABILITY], numbers[:, ADVANTAGE], numbers[:, VALUE_TARGET])
        shares = [each / notes.n_rows() for each in losses(batch, policy, value, network.settings)]
        slopes = network.whole.named(gradients(sum_rows(shares[0]), network.whole.learned()))
        program = Program([], shares, slopes)
        update = self.training_plan(program, n_rows)
        recording = program.record(update, feeds(rollout.order), self.updater.gradients)
        return judge, update, recording.totals, self.updater.record(update, recording.jobs).penalties

    # Files

    def blocks(self) -> StoredBlocks:
        filled = self.rollout.filled, {"n_steps": Counter, "n_ends": Counter}
        return {"progress": (self.progress, {"updates": Counter}), "rollout": filled}

    def networks(self) -> dict[str, Tensors]:
        return {"online": self.online} | {f"optimizer.{name}": values for name, values in self.updater.memory.items()}

    def arrays(self) -> dict[str, Array]:
        rollout, filled = self.rollout, self.rollout.filled
        of_steps = {
            "observations": rollout.observations,
            "actions": rollout.actions,
            "rewards": rollout.rewards,
            "later": rollout.later,
        }
        arrays = {name: array[: filled.n_steps] for name, array in of_steps.items()}
        arrays["ends"] = rollout.observations[len(rollout.rewards) :][: filled.n_ends]
        arrays |= {"open_step": rollout.open_step, "seen": rollout.seen, "allowed": rollout.allowed}
        return {f"rollout.{name}": array for name, array in arrays.items()} | super().arrays()

    def check_restored(self) -> None:
        rollout, filled, n = self.rollout, self.rollout.filled, len(self.rollout.rewards)
        later, opened = rollout.later[: filled.n_steps], rollout.open_step[rollout.open_step != NONE]
        is_step = (later > np.arange(len(later))) & (later < filled.n_steps)
        is_end = (later >= n) & (later < n + filled.n_ends)
        in_use = [i for i, t in enumerate(rollout.open_step) if t != NONE or self.exchange.seat(i).is_playing]
        rows = rollout.observations[: filled.n_steps], rollout.observations[n:][: filled.n_ends], rollout.seen[in_use]
        require(
            filled.n_ends + len(opened) <= filled.n_steps < n
            and (is_step | is_end | (later == TERMINAL)).all()
            and ((opened >= 0) & (opened < filled.n_steps)).all()
            and self.observations.fault(np.vstack(rows)) is None
            and np.isfinite(rollout.actions).all()
            and np.isfinite(rollout.rewards).all(),
            "its rollout",
        )
        super().check_restored()
