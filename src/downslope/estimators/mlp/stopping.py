"""What happens after each epoch: the curves, scikit-learn's stopping rule, its learning rates, and the callbacks."""

import math
from dataclasses import dataclass

import numpy as np

from downslope import checks
from downslope.estimators.mlp.job import Job, Judge
from downslope.estimators.mlp.settings import Settings
from downslope.estimators.mlp.trainers import History, Minibatches, Run

_LEAST_RATE = 1e-6


@dataclass
class SolverState:
    """What `partial_fit` goes on from, besides the weights."""

    run: Run | None = None
    rate_factor: float = 1.0  # on the initial learning rate
    n_stale: int = 0  # epochs in a row that did not improve by `tol`


def follow_learning_rate(settings: Settings, batches: Minibatches) -> None:
    """The user may have set another since the step was recorded."""
    if isinstance(settings.solver, str):
        batches.set_rate(checks.number("learning_rate_init", settings.learning_rate_init, above=0))


class Monitor:
    """With a judge it watches the validation score, and else the training loss, of which `tol` may be a share."""

    def __init__(self, job: Job, state: SolverState, judge: Judge | None, is_relative: bool = False) -> None:
        self._settings, self._curves, self._asks_to_stop = job.settings, job.curves, job.asks_to_stop
        self._state, self._judge, self._is_relative = state, judge, is_relative
        self._policy = job.settings.learning_rate if job.settings.solver == "sgd" else "constant"
        if self._policy not in ("invscaling", "adaptive"):
            state.rate_factor = 1.0
        self._weights = job.model.parameters.flat
        self._best = None if judge is None else np.empty_like(self._weights)
        self.has_stopped = False

    def end_epoch(self, loss: float, validation_loss: float | None, n_rows: int) -> None:
        settings, curves, state = self._settings, self._curves, self._state
        self._log(loss, validation_loss, n_rows)
        if self._judge is None or validation_loss is None:
            is_better = loss <= curves.best_loss_ - settings.tol * (loss if self._is_relative else 1)
            curves.best_loss_ = min(curves.best_loss_, loss)
        else:
            is_better = self._note_score(self._judge(validation_loss))
        state.n_stale = 0 if is_better else state.n_stale + 1
        if self._policy == "invscaling":
            state.rate_factor = (curves.t_ + 1.0) ** -settings.power_t
        if state.n_stale > settings.n_iter_no_change:
            self._leave_plateau()
        if settings.callbacks and self._asks_to_stop(curves):
            self.has_stopped = True

    def restore_best(self) -> None:
        if self._best is not None and self._curves.best_validation_score_ > -math.inf:
            self._weights[:] = self._best

    def _log(self, loss: float, validation_loss: float | None, n_rows: int) -> None:
        curves = self._curves
        curves.n_iter_ += 1
        curves.t_ += n_rows
        curves.loss_ = loss
        curves.loss_curve_.append(loss)
        if validation_loss is not None:
            curves.validation_loss_curve_.append(validation_loss)
        if self._settings.verbose:
            print(f"Iteration {curves.n_iter_}, loss = {loss:.8f}")

    def _note_score(self, score: float) -> bool:
        curves = self._curves
        curves.validation_scores_.append(score)
        if self._settings.verbose:
            print(f"Validation score: {score:f}")
        is_better: bool = score >= curves.best_validation_score_ + self._settings.tol
        if score > curves.best_validation_score_ and self._best is not None:
            curves.best_validation_score_, self._best[:] = score, self._weights
        return is_better

    def _leave_plateau(self) -> None:
        settings, state = self._settings, self._state
        rate = settings.learning_rate_init * state.rate_factor
        if self._policy == "adaptive" and rate > _LEAST_RATE:
            state.rate_factor, state.n_stale = state.rate_factor / 5, 0
            outcome = f"Setting learning rate to {rate / 5:f}"
        else:
            self.has_stopped = True
            outcome = "Learning rate too small. Stopping." if self._policy == "adaptive" else "Stopping."
        if settings.verbose:
            watched = "Training loss" if self._judge is None else "Validation score"
            span = f"{settings.n_iter_no_change} consecutive epochs"
            print(f"{watched} did not improve more than tol={settings.tol:f} for {span}. {outcome}")


class MinibatchMonitor(Monitor):
    """A callback for the trainer."""

    def __init__(self, job: Job, batches: Minibatches, state: SolverState, judge: Judge | None) -> None:
        super().__init__(job, state, judge)
        self._batches, self._n_epochs_seen = batches, batches.n_epochs
        self._instruct_trainer()

    def __call__(self, history: History) -> bool:
        for epoch in range(self._n_epochs_seen, history.n_epochs):
            validation_loss = None if history.validation_loss is None else float(history.validation_loss[epoch])
            self.end_epoch(float(history.loss[epoch]), validation_loss, self._batches.run.n_rows)
        self._n_epochs_seen = history.n_epochs
        self._instruct_trainer()
        return self.has_stopped

    def _instruct_trainer(self) -> None:
        """Give it the learning rate and, if only the stopping rule is waiting, the first epoch that could end on it."""
        settings, state, batches = self._settings, self._state, self._batches
        batches.set_rate_factor(state.rate_factor)
        if settings.callbacks:
            follow_learning_rate(settings, batches)
        if not (self._judge or settings.callbacks or settings.verbose or self._policy == "invscaling"):
            n_safe = min(settings.n_iter_no_change - state.n_stale + 1, settings.max_iter)
            batches.stay_quiet_until(self._n_epochs_seen + int(n_safe))

    def note_divergence(self) -> None:
        """End the curves with NaN, for the epoch that could not be finished."""
        self._log(math.nan, math.nan, self._batches.run.n_rows)
        self._note_score(math.nan)
