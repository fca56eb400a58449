"""What is minimized and what is measured, as traced values on a graph's outputs, and the programs that compute them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.compiler.fingerprint import is_ours
from downslope.engine.kernels.sources import Feed
from downslope.engine.kernels.transfer import Rows
from downslope.engine.lowering.program import Feeds, Program, Recording
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value, as_value, spelled, walk
from downslope.errors import InputError
from downslope.nn import notes
from downslope.nn.graph import Graph
from downslope.nn.losses import Loss, RowLoss
from downslope.nn.metrics import Metric
from downslope.nn.operations import broadcast, gradients, sum_rows
from downslope.training.examples import Examples, Form


class Measure(NamedTuple):
    name: str
    output: int
    metric: Metric


@dataclass(frozen=True)
class Goal:
    losses: tuple[Loss, ...]
    """One for each of the graph's outputs."""
    output_weights: tuple[float, ...] = ()
    measures: tuple[Measure, ...] = ()
    frozen: frozenset[str] = frozenset()
    """The parameters that stay as they are."""

    @property
    def is_built_in(self) -> bool:
        """If so, it can be traced and lowered once. A user's function may read something that has changed since."""
        return all(map(is_ours, [getattr(loss, "function", type(loss)) for loss in self.losses])) and all(
            is_ours(measure.metric) for measure in self.measures
        )


class Objective:
    """J = scale × Σ weight × loss, over the rows of a batch. Whoever replays it sets the scale, to make that a mean."""

    def __init__(self, graph: Graph, goal: Goal, form: Form, is_training: bool, also: Sequence[Value] = ()) -> None:
        """`also` are values of the graph, whose counterparts here become `self.also`."""
        self.graph, self.goal = graph, goal
        widths = graph.n_inputs, sum(form.widths), max(1, form.n_weights)
        self.x, self.y, self.weights = (notes.input_rows(setting=(width, None)) for width in widths)
        self.scale = notes.setting(setting=(1, 1))
        found = graph.on(self.x, [*graph.outputs, *also], is_training=is_training, frozen=goal.frozen)
        outputs, self.also = found[: len(graph.outputs)], found[len(graph.outputs) :]
        self.outputs = outputs
        stops = np.cumsum(form.widths).tolist()
        self._heads = [
            _Head(a, self.y[:, stop - width : stop], self._weight_of(i, form), form.has_missing)
            for i, (a, width, stop) in enumerate(zip(outputs, form.widths, stops, strict=True))
        ]
        first, *others = map(self._loss_of, range(len(outputs)))
        self.row_loss: Value = sum(others, first)
        self.J = self.scale * sum_rows(self.row_loss)

    def _weight_of(self, output: int, form: Form) -> Value | float:
        if form.n_weights > 1 and len(form.widths) > 1:
            return self.weights[:, output]
        return self.weights if form.n_weights else 1.0

    def _weighted(self, output: int) -> tuple[Value, Value]:
        head, factors = self._heads[output], self.goal.output_weights
        factor = 1.0 if not factors else factors[output] if len(self._heads) > 1 else np.array(factors)
        return head.weighted(self.goal.losses[output], factor)

    def _loss_of(self, output: int) -> Value:
        return ops.sum(self._weighted(output)[0])

    def residuals(self) -> Value:
        """Under squared error, the r for which a row's loss is ½ ‖r‖²."""
        return ops.concat([ops.sqrt(self._weighted(i)[1]) * (head.a - head.y) for i, head in enumerate(self._heads)])

    @cached_property
    def totals(self) -> list[Value]:
        """The loss, and then each measure's weighted sum and its sum of weights."""
        totals = [self.row_loss]
        for _, output, metric in self.goal.measures:
            totals += map(ops.sum, self._heads[output].weighted(RowLoss(metric)))
        return totals

    def gradients(self) -> dict[str, Value]:
        """Of the parameters that are learned, not frozen, and have any effect on J."""
        return self.graph.named(gradients(self.J, self.graph.learned(self.goal.frozen)))

    @cached_property
    def for_scoring(self) -> Program:
        return Program(totals=self.totals)

    @cached_property
    def for_gradients(self) -> Program:
        return Program(totals=self.totals, tensors=self.gradients())

    @cached_property
    def for_training(self) -> Program:
        """It also moves the running statistics."""
        assignments = [(value.operands[1], value.operands[2]) for value in walk([self.J]) if value.op is notes.assign]
        return Program((), self.totals, self.gradients(), assignments)

    def record(
        self,
        program: Program,
        plan: Plan,
        parameters: Tensors,
        data: Examples,
        order: Rows | None,
        out: Tensors | None = None,
        others: Feeds | None = None,
    ) -> tuple[Recording, Array]:
        """Also returns the scale. The gradients go to `out`."""
        scale = np.ones((1, 1))
        sources = {self.x: data.inputs, self.y: data.targets, self.weights: data.weights}
        feeds: Feeds = {leaf: Feed(source, order) for leaf, source in sources.items() if source is not None}
        return program.record(
            plan, {**self.graph.feeds(parameters), **feeds, self.scale: scale, **(others or {})}, out
        ), scale


def objective_of(graph: Graph, goal: Goal, form: Form, is_training: bool = False) -> Objective:
    make: Callable[..., Objective] = _remembered if goal.is_built_in else Objective
    return make(graph, goal, form, is_training and graph.has_modes)


_remembered = lru_cache(maxsize=128)(Objective)


class _Head:
    """One output, with its targets."""

    def __init__(self, a: Value, y: Value, weight: Value | float, has_missing: bool) -> None:
        self.a, self.weight = a, weight
        self.is_known = y == y if has_missing else None
        self.y = y if self.is_known is None else ops.where(self.is_known, y, 1)  # 1 is a valid target for every loss.
        if y.n_units == 1 and notes.last_function(a)[0] == "softmax":
            self.y = ops.one_hot(self.y, a.n_units)

    def weighted(self, loss: Loss, factor: Array | float = 1.0) -> tuple[Value, Value]:
        """Each share of the loss times its weight, and those weights. A share without a target counts as 0."""
        shares = loss(self.a, self.y)
        weights = self.weight * as_value(factor)
        if weights.n_units not in (1, shares.n_units):
            raise InputError(
                f"There are weights for {weights.n_units} outputs, but {loss.name} gives {spelled(shares.shape)}."
            )
        counted = weights * shares, weights * broadcast(1, setting=shares.shape)
        if self.is_known is None:
            return counted
        is_known = self.is_known if self._is_by_column(shares) else ops.min(self.is_known)
        return ops.where(is_known, counted[0], 0), ops.where(is_known, counted[1], 0)

    def _is_by_column(self, shares: Value) -> bool:
        """Whether each share depends on its own column of the targets and on no other."""
        reads_y = {self.y}
        for value in walk([shares], until=[self.y, self.a]):
            if not reads_y.isdisjoint(value.operands):
                reads_y.add(value)
        return shares.shape == self.y.shape and all(value.op.formula for value in reads_y)
