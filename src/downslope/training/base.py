"""What every trainer does around its steps: limits, the best epoch, callbacks, and why a run has stopped."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Self

import numpy as np

from downslope.engine import Array
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import DivergedError
from downslope.training import loop
from downslope.training.examples import Examples
from downslope.training.history import History
from downslope.training.measures import Measures
from downslope.training.recipe import Recipe
from downslope.training.run import Run

Callback = Callable[[History], bool | None]

_NO_LIMIT = 2**62
_REASONS = {loop.EPOCHS: "epochs", loop.UPDATES: "updates", loop.PATIENCE: "patience", loop.TARGET: "target_loss"}


class BaseTrainer:
    parameters: Tensors
    recipe: Recipe
    data: Examples
    validation: Examples | None
    run: Run
    _orders: loop.Orders

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """Its plans may now serve others."""

    def train(
        self,
        epochs: int | None = None,
        updates: int | None = None,
        seconds: float | None = None,
        callbacks: Sequence[Callback] = (),
        watch: Callback | None = None,
    ) -> History:
        """Train until the first of these further limits, or a stopping rule.

        `callbacks` are called after each epoch, and `watch` about every 50 ms. Either stops the run by returning True.
        """
        run, orders = self.run, self._orders
        self._prepare()
        orders.last_epoch = _NO_LIMIT if epochs is None else min(run.progress.epoch + epochs, _NO_LIMIT)
        orders.last_update = _NO_LIMIT if updates is None else min(run.progress.update + updates, _NO_LIMIT)
        before, now = self.parameters.flat.copy(), perf_counter()
        self._began, self._deadline = now - run.seconds, math.inf if seconds is None else now + seconds
        try:
            run.stopped_by = self._go(callbacks, watch)
        except BaseException as error:
            run.stopped_by = "interrupt" if isinstance(error, KeyboardInterrupt) else "error"
            if isinstance(error, DivergedError):
                self.parameters.flat[:] = before
            raise
        finally:
            self._restore_best()
        return run.history()

    def _prepare(self) -> None:
        raise NotImplementedError

    def _go(self, callbacks: Sequence[Callback], watch: Callback | None) -> str:
        """Returns why it has stopped."""
        raise NotImplementedError

    def _reason_to_stop(self, callbacks: Sequence[Callback], watch: Callback | None) -> str | None:
        self.run.seconds = perf_counter() - self._began
        answers = [listener(self.run.history()) for listener in (*callbacks, *([watch] if watch else ()))]
        if self._orders.stop != loop.RUNNING:
            return _REASONS[self._orders.stop]
        if any(answer is True or answer is np.True_ for answer in answers):
            return "callback"
        return "seconds" if perf_counter() >= self._deadline else None

    @property
    def _sizes(self) -> tuple[int, int]:
        return len(self.data), 0 if self.validation is None else len(self.validation)

    def _open_run(self, measures: tuple[tuple[str, ...], tuple[str, ...]]) -> None:
        """`measures` are the names of the metrics, and of the gradients whose norms are kept."""
        run, orders, recipe, sizes = self.run, self._orders, self.recipe, self._sizes
        orders.patience, orders.tolerance = recipe.patience or _NO_LIMIT, recipe.tolerance
        orders.target_loss = -math.inf if recipe.target_loss is None else recipe.target_loss
        self._prepare_best(is_comparable=bool(sizes[1]) == bool(run.n_validation))
        orders.n_rows, orders.n_validation = run.n_rows, run.n_validation = sizes
        if run.stopped_by == "patience":
            run.progress.n_stale = 0
        if not recipe.record_updates:
            run.update_log = run.update_log[:0]
        if (run.measures.metrics, run.measures.gradients) != measures:
            run.measures = Measures(*measures)
        orders.stop, run.stopped_by = loop.RUNNING, None

    def _prepare_best(self, is_comparable: bool) -> None:
        run, parameters = self.run, self.parameters
        if run.latest is not None and run.best is not None:
            if np.array_equal(parameters.flat, run.best.flat):  # The user has not changed them, so go on from the last.
                parameters.flat[:] = run.latest.flat
            run.latest = None
        if not is_comparable or (self.recipe.restore_best and run.best is None):
            run.forget_best()
        if not self.recipe.restore_best:
            run.best = None
        elif run.best is None:
            run.best = parameters.zeros()

    def _restore_best(self) -> None:
        run, parameters = self.run, self.parameters
        if run.best is not None and run.progress.best_epoch:
            run.latest = parameters.copy()
            parameters.flat[:] = run.best.flat


def with_room(log: Array, length: int) -> Array:
    if len(log) < length:
        return np.concatenate([log, np.full((2 * length - len(log), *log.shape[1:]), np.nan)])
    return log
