"""The network that maps an observation to one value for each action."""

from functools import cached_property

import numpy as np

from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Feed
from downslope.engine.lowering.program import Program
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value
from downslope.models.network import Network
from downslope.nn import notes
from downslope.nn.graph import Graph
from downslope.nn.initializers import Constant, Glorot
from downslope.nn.layers import Dense, Input, Layer
from downslope.nn.operations import broadcast, lookup
from downslope.rl.dqn import own_rules
from downslope.rl.dqn.equations import dueling
from downslope.rl.envs.spaces import Observations
from downslope.rl.settings import DQNSettings

CENTRE, GAIN, TABLE = "inputs.centre", "inputs.gain", "inputs.table"


class QNetwork:
    """The graph alone. The online network, the target and the best policy are each a `Tensors` for it."""

    def __init__(self, observations: Observations, n_actions: int, settings: DQNSettings) -> None:
        self.observations, self.n_actions = observations, n_actions
        self.settings = own_rules.traced(settings, observations.n_columns, n_actions)
        first, *later = self._widths = [*settings.hidden, n_actions + settings.dueling]
        self._x = x = Input(observations.n_columns)
        z = _first_sums(x, observations, first)
        for i, n_units in enumerate(later, start=2):
            z = Dense(n_units, name=f"dense{i}")(settings.activation(z))
        self.graph = Graph([x], [dueling(z) if settings.dueling else z])
        self.parameters = self.graph.parameters
        self._step = notes.setting(setting=(1, 1))

    @cached_property
    def _greedy(self) -> Program:
        return Program(self.graph.outputs)

    @cached_property
    def _exploring(self) -> Program:
        return Program([self.settings.explore(*self.graph.outputs, broadcast(self._step, setting=(None, 1)))])

    def one_row(self, values: Tensors, row: Array, step: Array | None = None) -> tuple[Plan, Array]:
        """A plan that computes Q for `row`, and where it leaves it: in the first column.

        Given a step, a user's exploration rule has its say.
        """
        plan = Plan(np.float32, row_wise=True)
        feeds = {**self.graph.feeds(values), self._x: Feed(ByRows.of(row.reshape(1, -1))), self._step: step}
        program = self._greedy if step is None or self.settings.explore is None else self._exploring
        return plan, program.record(plan, feeds).rows[0].slabs[0]

    def as_network(self, values: Tensors) -> Network:
        """The same function of the flattened observation. Scaling and dueling are linear, so they fold into weights."""
        is_code = self.observations.is_code()
        weights, biases = np.zeros((len(is_code), self._widths[0])), values["dense1.biases"].astype(float)
        if self.observations.n_numbers:
            weights[~is_code] = values[GAIN][:, None].astype(float) * values["dense1.weights"]
            biases -= values[CENTRE] @ weights[~is_code]
        if is_code.any():
            weights[is_code] = values[TABLE]
        later = range(2, len(self._widths) + 1)
        pairs = [(weights, biases), *((values[f"dense{i}.weights"], values[f"dense{i}.biases"]) for i in later)]
        if self.settings.dueling:
            W, b = (x[..., :-1] - x[..., :-1].mean(axis=-1, keepdims=True) + x[..., -1:] for x in pairs[-1])
            pairs[-1] = W, b
        network = Network([len(is_code), *self.settings.hidden, self.n_actions], self.settings.activation)
        network.weights, network.biases = zip(*pairs, strict=True)
        return network


def _first_sums(x: Value, observations: Observations, n_units: int) -> Value:
    """z = (numbers − centre) gain W + b, plus a row of a table for each code.

    Picking a row is what a product with a one-hot vector does, without the work on its zeros.
    """
    inputs, dense = Layer("inputs", "inputs"), Layer("dense1", "dense")
    n_numbers, sizes = observations.n_numbers, observations.sizes
    z = dense.parameter("biases", (n_units,), decay=0)
    if n_numbers:
        centre = inputs.parameter("centre", (n_numbers,), is_learned=False)
        gain = inputs.parameter("gain", (n_numbers,), Constant(1.0), is_learned=False)
        z = ((x[:, :n_numbers] - centre) * gain) @ dense.parameter("weights", (n_numbers, n_units), Glorot()) + z
    if len(sizes):
        rows = x[:, n_numbers:] + (np.cumsum(sizes) - sizes - observations.starts)
        z = z + lookup(rows, inputs.parameter("table", (int(sizes.sum()), n_units), Glorot()))
    return z
