"""Connects the equations to the replay memory and the optimizer, as the plan of one update."""

from downslope import ops
from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Feed
from downslope.engine.kernels.transfer import scatter
from downslope.engine.lowering.program import Program
from downslope.engine.lowering.updater import Updater
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value
from downslope.nn import notes
from downslope.nn.layers import Input
from downslope.nn.operations import gradients, sum_rows
from downslope.rl.dqn.equations import Batch, bellman_target, double_target, loss_and_error
from downslope.rl.dqn.network import QNetwork
from downslope.rl.dqn.own_rules import OwnTarget
from downslope.rl.replay import ACTION, DISCOUNT, RETURN, WEIGHT, Memory, Sample


class Update:
    def __init__(self, network: QNetwork) -> None:
        graph, settings = network.graph, network.settings
        self._graph, has_target = graph, settings.target_every is not None
        self._copies = {leaf: notes.parameter(setting=leaf.setting) for leaf in graph.leaves.values() if has_target}

        def online(state: Value) -> Value:
            return graph.on(state)[0]

        def target(state: Value) -> Value:
            return graph.on(state, leaves=self._copies)[0]

        widths = graph.n_inputs, graph.n_inputs, 4, network.n_actions
        state, next_state, numbers, allowed = self._inputs = [Input(width) for width in widths]
        batch = Batch(state, numbers[:, ACTION], numbers[:, RETURN], numbers[:, DISCOUNT], next_state, allowed)
        rule = OwnTarget(settings.target) if settings.target else double_target if settings.double else bellman_target
        y = rule(batch, online, target)
        losses, errors = loss_and_error(batch, online, y, settings.loss)
        weighted = numbers[:, WEIGHT] * ops.sum(losses)
        slopes = graph.named(gradients(sum_rows(weighted), graph.learned()))
        self.program = Program(
            [errors] if settings.prioritized else [], [weighted, numbers[:, WEIGHT] * (errors + y)], slopes
        )

    def record(
        self, plan: Plan, updater: Updater, target: Tensors, memory: Memory, sample: Sample
    ) -> tuple[Array, Array]:
        """Returns the totals, for `take_total`, of the loss and the mean Q, and of the updater's alarm."""
        states = ByRows.of(memory.observations)
        rows = (
            Feed(states, sample.slots),
            Feed(states, sample.later_slots),
            Feed(ByRows.of(sample.numbers)),
            Feed(ByRows.of(sample.allowed)),
        )
        feeds = self._graph.feeds(updater.parameters) | dict(zip(self._inputs, rows, strict=True))
        feeds |= {self._copies[leaf]: matrix for leaf, matrix in self._graph.feeds(target).items() if self._copies}
        recording = self.program.record(plan, feeds, updater.gradients)
        for errors in recording.rows:
            scatter(plan, errors, sample.errors)
        return recording.totals, updater.record(plan, recording.jobs).penalties
