"""The minibatch solvers: a whole fit, or one epoch of `partial_fit`."""

import math
from dataclasses import fields
from operator import attrgetter, is_

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from downslope.engine import Array
from downslope.errors import DivergedError, InputError
from downslope.estimators.mlp.data import Data
from downslope.estimators.mlp.job import NOT_FINITE, Job, Judge, open_for_epochs
from downslope.estimators.mlp.settings import Settings
from downslope.estimators.mlp.shuffling import Reshuffle, orders_from
from downslope.estimators.mlp.stopping import MinibatchMonitor, SolverState, follow_learning_rate
from downslope.estimators.mlp.trainers import Callback, Minibatches, Rows, progress_of


def fit(
    job: Job, generator: np.random.RandomState, subset: Array | None, held_out: Data | None, judge: Judge | None
) -> SolverState:
    """Train with a new optimizer on these rows of the data, or all, until a stopping rule or `max_iter`."""
    settings, curves, dtype = job.settings, job.curves, job.model.dtype
    n_rows = len(job.data.targets if subset is None else subset)
    open_for_epochs(curves, settings.early_stopping, has_validation=held_out is not None, is_fresh=True)
    batch_size, seed = _batch_size(job, n_rows), _dropout_seed(job, generator)
    rows, validation = Rows(job.data, dtype), None if held_out is None else Rows(held_out, dtype)
    with progress_of(settings) as watch, orders_from(generator, n_rows) as order:
        batches = Minibatches(job, rows, batch_size, order, seed, None, subset, validation)
        state = SolverState(batches.run)
        with batches.trainer:
            reason = _train(job, batches, state, settings.max_iter, judge, settings.max_time, watch)
    if judge and curves.n_iter_ and reason != "error" and curves.best_validation_score_ == -math.inf:
        job.notices.append(
            UserWarning("The validation score was never finite, so early stopping had nothing to go by.")
        )
    if reason in ("epochs", "seconds"):
        limit = f"iterations ({settings.max_iter})" if reason == "epochs" else f"time ({settings.max_time:g} s)"
        message = f"Stochastic Optimizer: Maximum {limit} reached and the optimization hasn't converged yet."
        job.notices.append(ConvergenceWarning(message))
    return state


class Session:
    """What `partial_fit` keeps between calls, so that a call records nothing."""

    def __init__(self, job: Job, rows: Rows, batch_size: int, seed: int, state: SolverState) -> None:
        self.order = Reshuffle()
        self.batches = Minibatches(job, rows, batch_size, self.order, seed, state.run)
        # The learning rate is read at each call, so it alone can change.
        self._settings_of = attrgetter(*{field.name for field in fields(job.settings)} - {"learning_rate_init"})
        self._settings = self._settings_of(job.settings)

    def was_made_with(self, settings: Settings) -> bool:
        return all(map(is_, self._settings, self._settings_of(settings)))


def partial_fit(job: Job, generator: np.random.RandomState, state: SolverState, session: Session | None) -> Session:
    """Train for one epoch, with the last call's session if it serves. Returns the session for the next call."""
    rows, n_rows = Rows(job.data, job.model.dtype), len(job.data.targets)
    batch_size = _batch_size(job, n_rows)
    open_for_epochs(job.curves, early_stopping=False, has_validation=False, is_fresh=False)
    if session is not None and session.batches.run is state.run and session.batches.serves(job.model, rows, batch_size):
        session.batches.bind(rows)
        follow_learning_rate(job.settings, session.batches)
    else:
        seed = _dropout_seed(job, generator) if state.run is None else state.run.seed
        session = Session(job, rows, batch_size, seed, state)
        state.run = session.batches.run
    session.order.restart(generator, n_rows)
    _train(job, session.batches, state, 1)
    session.batches.release()
    return session


def _batch_size(job: Job, n_rows: int) -> int:
    size = job.settings.batch_size
    if size == "auto":
        return min(200, n_rows)
    if size > n_rows:
        message = "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        job.notices.append(UserWarning(message))
    return min(int(size), n_rows)


def _dropout_seed(job: Job, generator: np.random.RandomState) -> int:
    """Without dropout nothing is drawn, so that the batches are scikit-learn's."""
    return int(generator.randint(2**31 - 1)) if any(job.model.architecture.dropout) else 0


def _train(
    job: Job,
    batches: Minibatches,
    state: SolverState,
    epochs: int,
    judge: Judge | None = None,
    seconds: float | None = None,
    watch: Callback | None = None,
) -> str | None:
    """Returns why training ended, in the words of `History.stopped_by`."""
    monitor, curves = MinibatchMonitor(job, batches, state, judge), job.curves
    try:
        history = batches.train(epochs, seconds, monitor, watch)
    except DivergedError as error:  # The trainer has gone back to the weights from before the fit.
        if judge is None:
            raise InputError(f"{NOT_FINITE} If it is, lower the learning rate.") from error
        state.run = None  # The optimizer's memory is as ruined as the weights were.
        monitor.note_divergence()
        monitor.restore_best()
        which = "best epoch" if curves.best_validation_score_ > -math.inf else "start of this fit"
        event = f"Training diverged in epoch {curves.n_iter_}, so the weights are those from the {which}."
        job.notices.append(
            ConvergenceWarning(f"{event} Lower the learning rate, or standardize the inputs and targets.")
        )
        return "error"
    if len(history.loss) > history.n_epochs:
        curves.loss_ = float(history.loss[-1])
    monitor.restore_best()
    return "callback" if monitor.has_stopped else history.stopped_by
