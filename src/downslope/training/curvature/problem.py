"""A model's loss over all the rows, with its penalty, as a function of one vector. It is all in float64."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.engine import Array
from downslope.engine.products.gram import Outer, gram
from downslope.engine.runtime.passes import Pass
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import walk
from downslope.errors import InputError, TooLargeError
from downslope.memory import require_memory
from downslope.nn import notes
from downslope.nn.curvature import LBFGS, FullBatchOptimizer, LevenbergMarquardt
from downslope.nn.graph import Graph
from downslope.nn.losses import SquaredError
from downslope.training.curvature.coordinates import Coordinates
from downslope.training.curvature.jacobian import residuals_of
from downslope.training.examples import Examples
from downslope.training.full_batch import FullBatch, Means
from downslope.training.objective import Goal, objective_of

MOST_WEIGHTS = 6000
"""For Levenberg–Marquardt. Their factorization takes about a second, in which Ctrl-C is not heard."""
_BLOCK_ROWS = 256  # of J


@dataclass(eq=False)
class Problem:
    graph: Graph
    parameters: Tensors
    """It works on a copy of these."""
    goal: Goal
    data: Examples
    optimizer: FullBatchOptimizer
    l2: float = 0.0
    threads: int | None = None
    n_gradients: int = 0
    """How many it has computed."""

    def __post_init__(self) -> None:
        given, self.parameters = self.parameters, Tensors(self.graph.parameters, np.float64)
        self.parameters.assign(given)
        self.objective = objective_of(self.graph, self.goal, self.data.form)
        self.names = list(self.objective.gradients())
        if not self.names:
            raise InputError("There is nothing to train: every parameter is frozen, or has no effect on the loss.")
        self.coordinates = coordinates = Coordinates(self.parameters, self.names)
        if self.optimizer.rescale:
            coordinates.standardize(self.objective, self.data)
        self._stiffness = self.l2 * coordinates.scales**2  # The penalty is ½ Σ stiffness w².
        for name in self.names:
            coordinates.part(self._stiffness, name)[:] *= given.parameters[name].decay

    @cached_property
    def batch(self) -> FullBatch:
        return FullBatch(self.graph, self.parameters, self.goal, self.data, self.threads)

    def penalty(self, w: Array) -> float:
        return float(0.5 * (self._stiffness * w) @ w)

    def loss_and_gradient(self, w: Array) -> tuple[float, Array]:
        self.coordinates.write(w, self.parameters)
        self.n_gradients += 1
        loss = self.batch.run() + self.penalty(w)
        return loss, self.coordinates.gradient(self.batch.gradients) + self._stiffness * w


class SquaresProblem(Problem):
    """For squared error. The penalty counts as further residuals, √stiffness w, which are straight in w."""

    def __post_init__(self) -> None:
        super().__post_init__()
        objective, parameters, data, threads = self.objective, self.parameters, self.data, self.threads
        self._residuals = residuals = residuals_of(objective)
        self._ahead = parameters.copy()
        feeds = {
            residuals.ahead[leaf]: self._ahead.matrix(name)
            for name, leaf in self.graph.leaves.items()
            if leaf in residuals.ahead
        }
        self._looks = Means(objective, residuals.for_looking_ahead, parameters, data, threads, feeds)
        self._record_jacobian()

    def _record_jacobian(self) -> None:
        """r goes in as a last column of J, so the last row of the product is Jᵀr."""
        residuals, coordinates, data = self._residuals, self.coordinates, self.data
        plan, self._picked = (
            Plan(np.float64, min(len(data), _BLOCK_ROWS), self.threads),
            np.zeros(residuals.picked.shape),
        )
        others = {residuals.picked: self._picked}
        recording, _ = self.objective.record(
            residuals.for_jacobian, plan, self.parameters, data, data.rows, None, others
        )
        r, *factors = recording.rows
        outers = [Outer(len(coordinates), plan.ones(), np.zeros(1), r)]
        for name, a, delta in zip(residuals.owners, factors[::2], factors[1::2], strict=True):
            centre = coordinates.centres[name][1] if name in coordinates.centres else np.zeros(a.n_units)
            outers.append(Outer(coordinates.starts[name], a, centre, delta))
        self._sums = gram(plan, outers, np.append(coordinates.scales, 1) / np.sqrt(len(data) * data.mean_weight()))
        self._pass = Pass(plan)

    def normal_equations(self, w: Array) -> tuple[Array, Array]:
        self.coordinates.write(w, self.parameters)
        self._sums[:] = 0
        for n_rows in self.data.windows():
            for target in range(self._picked.size):
                self._picked[0] = np.arange(self._picked.size) == target
                self._pass.run(n_rows)
        JtJ, g = self._sums[:-1, :-1], self._sums[-1, :-1]
        np.einsum("ii->i", JtJ)[:] += self._stiffness
        return JtJ, g + self._stiffness * w

    def look_ahead(self, w: Array, d: Array) -> tuple[float, Array]:
        self.coordinates.write(w, self.parameters)
        self.coordinates.write(ahead := w + d, self._ahead)
        loss = self._looks.run() + self.penalty(ahead)
        return loss, self.coordinates.gradient(self._looks.gradients) + self._stiffness * ahead


def problem_for(optimizer: FullBatchOptimizer) -> type[Problem]:
    return SquaresProblem if isinstance(optimizer, LevenbergMarquardt) else Problem


def check_suits(optimizer: FullBatchOptimizer, graph: Graph, goal: Goal, instead: Sequence[str]) -> None:
    """It needs no data, so it is quick. `instead` is how the user asks for L-BFGS, and how for Adam."""
    name, (lbfgs, adam) = type(optimizer).__name__, instead
    if graph.has_modes:
        x = notes.input_rows(setting=(graph.n_inputs, None))
        used = {value.op for value in walk(graph.on(x, is_training=True, frozen=goal.frozen))}
        if notes.random in used:
            raise InputError(f"{name} needs a loss without noise, so it cannot use dropout. Use {adam}, or L2.")
        if notes.assign in used:
            raise InputError(f"{name} cannot train BatchNorm, which needs batches. Use LayerNorm, or {adam}.")
    n_weights = sum(int(np.prod(leaf.shape)) for leaf in graph.learned(goal.frozen))
    if isinstance(optimizer, LBFGS):
        n_vectors = 2 * optimizer.memory + 20
        require_memory(8 * n_vectors * n_weights, f"L-BFGS with a memory of {optimizer.memory}", f"Use {adam}.")
    if not isinstance(optimizer, LevenbergMarquardt):
        return
    for loss in goal.losses:
        if type(loss) is not SquaredError:
            raise InputError(f'{name} needs the loss "squared_error", not "{loss.name}". For others, use {lbfgs}.')
    if n_weights > MOST_WEIGHTS:
        raise TooLargeError(
            f"{name} solves for all the weights at once, so it takes at most {MOST_WEIGHTS:,}, and this network has "
            f"{n_weights:,}. A few hundred fit most smooth functions. Use narrower layers, {lbfgs} or {adam}."
        )
    require_memory(3 * 8 * n_weights**2, f"{name} on {n_weights:,} weights", f"Use narrower layers, or {lbfgs}.")
