"""`train` with an optimizer that sees curvature. An epoch is one of its steps.

The optimizer's point is in float64. The model gets it after each step, and all that is reported is of the model.
"""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from downslope.engine import Array
from downslope.engine.blas import single_threaded_blas
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import DivergedError, InputError
from downslope.nn.curvature import FullBatchOptimizer, Point
from downslope.nn.graph import Graph
from downslope.training import loop
from downslope.training.base import BaseTrainer, Callback, with_room
from downslope.training.curvature.problem import check_suits, problem_for
from downslope.training.examples import Examples
from downslope.training.full_batch import Means
from downslope.training.objective import objective_of
from downslope.training.recipe import Recipe
from downslope.training.run import Run


class _Scores(NamedTuple):
    loss: float
    validation_loss: float
    sums: Array
    """As in `Measures`."""


class CurvatureTrainer(BaseTrainer):
    def __init__(
        self,
        graph: Graph,
        parameters: Tensors,
        recipe: Recipe,
        data: Examples,
        validation: Examples | None,
        run: Run | None,
        untrained: Sequence[str],
    ) -> None:
        """The data is in float64. `untrained` names the parameters that still have their initial numbers."""
        optimizer = recipe.optimizer
        assert isinstance(optimizer, FullBatchOptimizer)
        self.parameters, self.recipe, self.data, self.validation = parameters, recipe, data, validation
        self.run = run or Run.start(optimizer, parameters, recipe.seed)
        if self.run.optimizer["name"] != optimizer.name:
            raise InputError(f"This run began with another optimizer, so it cannot resume with {optimizer}.")
        self._optimizer, self._orders, self._untrained = optimizer, loop.Orders(), untrained
        self._problem = problem_for(optimizer)(
            graph, parameters, recipe.goal, data, optimizer, recipe.l2, recipe.threads
        )
        self._rounded = self._problem.parameters.copy()  # to the model's precision
        self._next = parameters.copy()  # for the model

        def means(rows: Examples) -> Means:
            objective = objective_of(graph, recipe.goal, rows.form)
            return Means(objective, objective.for_scoring, self._rounded, rows, recipe.threads)

        self._in_training = means(data) if recipe.goal.measures or parameters.dtype != np.float64 else None
        self._in_validation = None if validation is None else means(validation)

    def _prepare(self) -> None:
        metrics = tuple(measure.name for measure in self.recipe.goal.measures)
        self._open_run((metrics, tuple(self._problem.names) * self.recipe.record_gradients))

    def _go(self, callbacks: Sequence[Callback], watch: Callback | None) -> str:
        with single_threaded_blas(), np.errstate(all="ignore"):
            at = self._start()
            while True:
                to = self._optimizer.step(self._problem, at)
                if to is None and self.run.progress.epoch:
                    return "converged"
                at = to or at
                scores = self._scores(at)
                self._end_epoch(at, scores)
                if reason := self._reason_to_stop(callbacks, watch):
                    return reason
                if not np.array_equal(self.parameters.flat, self._next.flat):  # A callback has changed the weights.
                    at = self._start()
                elif scores.loss > 2 * at.loss > 0:  # Most of what is left comes from rounding the weights.
                    return "precision"

    def _start(self) -> Point:
        """Go on from the run's point, unless the weights are no longer those that it stands for."""
        problem, point = self._problem, self.run.point
        problem.parameters.assign(self.parameters)
        w = problem.coordinates.read(problem.parameters, self._untrained)
        fits = bool(point) and point[0].shape == w.shape
        if not (fits and np.array_equal(self._round(point[0]), self.parameters.flat)):
            point = (w,)
        self._untrained = []
        at = self._optimizer.start(problem, point[0], point[1:])
        self._require_finite(at.loss, "loss")
        return at

    def _round(self, w: Array) -> Array:
        """The weights that the model would hold."""
        self._problem.coordinates.write(w, self._problem.parameters)
        self._next.assign(self._problem.parameters)
        return self._next.flat

    def _scores(self, at: Point) -> _Scores:
        problem, loss, validation_loss = self._problem, at.loss, math.nan
        self._round(at.w)
        sums, n = np.zeros_like(self.run.measures.sums), 2 * len(self.recipe.goal.measures)
        if self._in_training or self._in_validation:
            self._rounded.assign(self._next)
        if self._in_training:
            loss = self._require_finite(self._in_training.run() + problem.penalty(at.w), "loss")
            sums[:n] = self._in_training.totals[1:]
        if self._in_validation:
            validation_loss = self._require_finite(self._in_validation.run(), "validation loss")
            sums[n : 2 * n] = self._in_validation.totals[1:]
        if self.recipe.record_gradients:
            problem.batch.run()
            sums[2 * n :] = 1, *(np.sum(problem.batch.gradients[name] ** 2) for name in problem.names)
        return _Scores(loss, validation_loss, sums)

    def _require_finite(self, loss: float, name: str) -> float:
        if not math.isfinite(loss):
            raise DivergedError(
                f"The {name} became infinite or NaN in epoch {self.run.progress.epoch + 1}. "
                "Standardize the inputs and targets, and check the weights."
            )
        return loss

    def _end_epoch(self, at: Point, scores: _Scores) -> None:
        """The run takes the epoch whole or not at all, even at Ctrl-C."""
        run, orders, progress = self.run, self._orders, copy.copy(self.run.progress)
        epoch, progress.update = progress.epoch, progress.update + 1
        run.epoch_log, run.measures.log = with_room(run.epoch_log, epoch + 1), with_room(run.measures.log, epoch + 1)
        run.epoch_log[epoch], run.measures.log[epoch] = scores[:2], scores.sums
        if self.recipe.record_updates:
            run.update_log = with_room(run.update_log, epoch + 1)
            run.update_log[epoch] = scores.loss
        loop.judge_epoch(progress, orders, scores.loss, scores.validation_loss)
        if orders.stop == loop.RUNNING and progress.update >= orders.last_update:
            orders.stop = loop.UPDATES
        try:
            self._hand_over(at, progress)
        except KeyboardInterrupt:
            self._hand_over(at, progress)
            raise

    def _hand_over(self, at: Point, progress: loop.Progress) -> None:
        run = self.run
        run.progress, run.point, self.parameters.flat[:] = progress, (at.w, *at.memory), self._next.flat
        if run.best is not None and progress.best_epoch == progress.epoch:
            run.best.flat[:] = self._next.flat


def check_recipe(recipe: Recipe, graph: Graph, batch_size: int | None) -> None:
    """Refuse what only the optimizers with minibatches can do."""
    assert isinstance(recipe.optimizer, FullBatchOptimizer)
    reasons = {
        "batch_size": (batch_size, "takes all the rows at each step"),
        "clip_norm": (recipe.clip_norm, "finds the length of each step itself"),
        "l1": (recipe.l1, "needs a smooth penalty, such as l2"),
    }
    for name, (given, reason) in reasons.items():
        if given:
            raise InputError(f"{type(recipe.optimizer).__name__} {reason}. Leave {name} out, or use ds.Adam().")
    check_suits(recipe.optimizer, graph, recipe.goal, instead=("ds.LBFGS()", "ds.Adam()"))
