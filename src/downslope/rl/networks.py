"""What the networks of every algorithm share: how they read an observation, and how they are run on a few."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Feed
from downslope.engine.kernels.transfer import scatter
from downslope.engine.language.words import View
from downslope.engine.lowering.program import Program
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.slabs import row_wise_pays
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Parameter, Value
from downslope.nn.graph import Graph
from downslope.nn.initializers import Constant, Initializer
from downslope.nn.layers import Input, Layer
from downslope.nn.operations import lookup
from downslope.rl.envs.actions import Actions
from downslope.rl.envs.spaces import Observations

CENTRE, GAIN = "inputs.centre", "inputs.gain"


class Features(NamedTuple):
    numbers: Value | None  # scaled
    codes: Value | None  # as rows of a table


class Networks:
    """Graphs alone. The learning networks, their targets and the best policy are each a `Tensors` for them."""

    graph: Graph
    """From `x` to the policy's outputs. The best of those, or the outputs themselves, are its action."""
    parameters: list[Parameter]
    """Of a policy."""
    limit: float | None = None
    """The scaled numbers are cut off here."""

    def __init__(self, observations: Observations, actions: Actions, settings: Any) -> None:
        self.observations, self.actions, self.settings = observations, actions, settings
        self.x, self.inputs = Input(observations.n_columns), Layer("inputs", "inputs")

    def features(self, x: Value) -> Features:
        space, n_numbers = self.observations, self.observations.n_numbers
        numbers = codes = None
        if n_numbers:
            centre = self.inputs.parameter("centre", (n_numbers,), is_learned=False)
            gain = self.inputs.parameter("gain", (n_numbers,), Constant(1.0), is_learned=False)
            numbers = (x[:, :n_numbers] - centre) * gain
            numbers = numbers if self.limit is None else ops.clip(numbers, -self.limit, self.limit)
        if len(space.sizes):
            codes = x[:, n_numbers:] + (np.cumsum(space.sizes) - space.sizes - space.starts)
        return Features(numbers, codes)

    def feeds(self, values: Tensors) -> dict[Value, Any]:
        return self.graph.feeds(values)

    @cached_property
    def greedy(self) -> Program:
        return Program(self.graph.outputs)

    def explored(self, x: Value, noise: Callable[[Value], Value]) -> Value:
        """Outputs of which the best is an action that is drawn from the policy. It may ask for noise twice."""
        raise NotImplementedError

    @cached_property
    def drawing(self) -> tuple[Program, Value]:
        """`explored`, and its input: an observation, and then uniform numbers."""
        n_columns, n = self.observations.n_columns, self.actions.n_outputs
        x = Input(n_columns + 2 * n)
        noises = [x[:, n_columns : n_columns + n], x[:, n_columns + n :]]
        return Program([self.explored(x[:, :n_columns], lambda _: noises.pop())]), x

    def acting(
        self, program: Program, values: Tensors, rows: Array, others: Mapping[Value, Any] | None = None
    ) -> tuple[Plan, Array]:
        """A plan that runs a program of `x` on what is then in `rows`, and where it leaves the outputs for each."""
        row_wise = row_wise_pays(len(rows), np.float32, [matrix.shape for matrix in program.matrices])
        plan = Plan(np.float32, len(rows), row_wise=row_wise)
        outputs = np.zeros((len(rows), self.actions.n_outputs), np.float32)
        feeds = {**self.feeds(values), self.x: Feed(ByRows.of(rows)), **(others or {})}
        scatter(plan, program.record(plan, feeds).rows[0], outputs)
        return plan, outputs

    def flattened(self, values: Tensors, layer: str, table: str) -> tuple[Array, Array, Array]:
        """The centres, the gains and a first layer's weights, for `gymnasium.spaces.flatten(space, observation)`."""
        is_code = self.observations.is_code()
        centre, gain = np.zeros(len(is_code)), np.ones(len(is_code))
        weights = np.zeros((len(is_code), len(values[f"{layer}.biases"])))
        if self.observations.n_numbers:
            centre[~is_code], gain[~is_code], weights[~is_code] = (
                values[CENTRE],
                values[GAIN],
                values[f"{layer}.weights"],
            )
        if is_code.any():
            weights[is_code] = values[table]
        return centre, gain, weights


def first_sums(
    x: Features, observations: Observations, n_units: int, initializer: Initializer, dense: Layer, owner: Layer
) -> Value:
    """z = numbers W + b, plus a row of a table for each code. The table is the `owner`'s.

    Picking a row is what a product with a one-hot vector does, without the work on its zeros.
    """
    z = dense.parameter("biases", (n_units,), decay=0)
    if x.numbers is not None:
        z = x.numbers @ dense.parameter("weights", (x.numbers.n_units, n_units), initializer) + z
    if x.codes is not None:
        z = z + lookup(x.codes, owner.parameter("table", (int(observations.sizes.sum()), n_units), initializer))
    return z


def move_target(online: View, target: View, tau: float) -> None:
    """In compiled code: move a target network's weights by the share τ of their way to the online ones."""
    if tau == 1:
        for i in range(online.shape[0]):
            target[i] = online[i]
    else:
        for i in range(online.shape[0]):
            target[i] += tau * (online[i] - target[i])
