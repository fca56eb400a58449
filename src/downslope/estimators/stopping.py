"""What happens after each epoch: the curves, scikit-learn's stopping rule, its learning rates, and the callbacks."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from downslope import checks
from downslope.nn.history import History
from downslope.nn.run import Run
from downslope.nn.trainer import Callback, Trainer
from downslope.nn.training import progress_bar

if TYPE_CHECKING:
    from downslope.estimators.base import BaseMLP

Judge = Callable[[float], float]
"""From the validation loss to the validation score, of which more is better."""

_LEAST_RATE = 1e-6


@dataclass
class SolverState:
    """What `partial_fit` goes on from, besides the weights."""

    run: Run | None = None
    rate_factor: float = 1.0  # on the initial learning rate
    n_stale: int = 0  # epochs in a row that did not improve by `tol`


def progress_of(mlp: "BaseMLP") -> AbstractContextManager[Callback | None]:
    return progress_bar(None, mlp.max_iter, None, mlp.max_time) if mlp.progress else nullcontext()


def asks_to_stop(mlp: "BaseMLP") -> bool:
    """Call the user's callbacks, every one of them."""
    model, answers = mlp._scratch.model, list[object]()
    assert model is not None
    for callback in mlp.callbacks or ():
        answers.append(callback(mlp))
        mlp._hand_weights_to(model)
    return any(answer is True or answer is np.True_ for answer in answers)


def follow_learning_rate(mlp: "BaseMLP", trainer: Trainer) -> None:
    """The user may have set another since the trainer was made."""
    if isinstance(mlp.solver, str):
        rate = checks.number("learning_rate_init", mlp.learning_rate_init, above=0)
        trainer.updater.settings.update({"learning_rate": rate})


class Monitor:
    """A callback for the trainer. With a judge it watches the validation score, and else the training loss."""

    def __init__(self, mlp: "BaseMLP", trainer: Trainer, state: SolverState, judge: Judge | None) -> None:
        self._mlp, self._trainer, self._state, self._judge = mlp, trainer, state, judge
        self._policy = mlp.learning_rate if mlp.solver == "sgd" else "constant"
        if self._policy not in ("invscaling", "adaptive"):
            state.rate_factor = 1.0
        self._weights = trainer.model.parameters.flat
        self._best = None if judge is None else np.empty_like(self._weights)
        self._n_epochs_seen, self.has_stopped = trainer.run.progress.epoch, False
        self._instruct_trainer()

    def __call__(self, history: History) -> bool:
        for epoch in range(self._n_epochs_seen, history.n_epochs):
            validation_loss = None if history.validation_loss is None else float(history.validation_loss[epoch])
            self._end_epoch(float(history.loss[epoch]), validation_loss)
        self._n_epochs_seen = history.n_epochs
        self._instruct_trainer()
        return self.has_stopped

    def _instruct_trainer(self) -> None:
        """Give it the learning rate and, if only the stopping rule is waiting, the first epoch that could end on it."""
        mlp, state, trainer = self._mlp, self._state, self._trainer
        trainer.updater.rates.schedule = state.rate_factor
        if mlp.callbacks:
            follow_learning_rate(mlp, trainer)
        if not (self._judge or mlp.callbacks or mlp.verbose or self._policy == "invscaling"):
            trainer.quiet_until = self._n_epochs_seen + int(min(mlp.n_iter_no_change - state.n_stale + 1, mlp.max_iter))

    def _end_epoch(self, loss: float, validation_loss: float | None) -> None:
        mlp, state = self._mlp, self._state
        self._log(loss, validation_loss)
        if self._judge is None or validation_loss is None:
            is_better = mlp.loss_ <= mlp.best_loss_ - mlp.tol
            mlp.best_loss_ = min(mlp.best_loss_, mlp.loss_)
        else:
            is_better = self._note_score(self._judge(validation_loss))
        state.n_stale = 0 if is_better else state.n_stale + 1
        if self._policy == "invscaling":
            state.rate_factor = (mlp.t_ + 1.0) ** -mlp.power_t
        if state.n_stale > mlp.n_iter_no_change:
            self._leave_plateau()
        if mlp.callbacks and asks_to_stop(mlp):
            self.has_stopped = True

    def note_divergence(self) -> None:
        """End the curves with NaN, for the epoch that could not be finished."""
        self._log(math.nan, math.nan)
        self._note_score(math.nan)

    def restore_best(self) -> None:
        if self._best is not None and self._mlp.best_validation_score_ > -math.inf:
            self._weights[:] = self._best

    def _log(self, loss: float, validation_loss: float | None) -> None:
        mlp = self._mlp
        mlp.n_iter_ += 1
        mlp.t_ += self._trainer.run.n_rows
        mlp.loss_ = loss
        mlp.loss_curve_.append(loss)
        if validation_loss is not None:
            mlp.validation_loss_curve_.append(validation_loss)
        if mlp.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")

    def _note_score(self, score: float) -> bool:
        mlp = self._mlp
        mlp.validation_scores_.append(score)
        if mlp.verbose:
            print(f"Validation score: {score:f}")
        is_better: bool = score >= mlp.best_validation_score_ + mlp.tol
        if score > mlp.best_validation_score_ and self._best is not None:
            mlp.best_validation_score_, self._best[:] = score, self._weights
        return is_better

    def _leave_plateau(self) -> None:
        mlp, state = self._mlp, self._state
        rate = mlp.learning_rate_init * state.rate_factor
        if self._policy == "adaptive" and rate > _LEAST_RATE:
            state.rate_factor, state.n_stale = state.rate_factor / 5, 0
            outcome = f"Setting learning rate to {rate / 5:f}"
        else:
            self.has_stopped = True
            outcome = "Learning rate too small. Stopping." if self._policy == "adaptive" else "Stopping."
        if mlp.verbose:
            watched = "Training loss" if self._judge is None else "Validation score"
            span = f"{mlp.n_iter_no_change} consecutive epochs"
            print(f"{watched} did not improve more than tol={mlp.tol:f} for {span}. {outcome}")
