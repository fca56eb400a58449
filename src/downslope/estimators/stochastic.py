"""The minibatch solvers: an estimator's settings as a `Recipe`, and one call of the trainer."""

import math
import warnings
from collections.abc import Callable
from operator import attrgetter, is_
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from downslope.engine import Array
from downslope.errors import DivergedError, InputError
from downslope.estimators.conventions import EarlyEpsilonAdam
from downslope.estimators.data import Data, Feed
from downslope.estimators.model import Model
from downslope.estimators.shuffling import Reshuffle, orders_from
from downslope.estimators.stopping import Judge, Monitor, SolverState, follow_learning_rate, progress_of
from downslope.nn.optimizers import SGD, AdaGrad, AdamW, Optimizer, RMSProp
from downslope.nn.parameters import Tensors
from downslope.nn.reader import Reader
from downslope.nn.recipe import Recipe, RowOrder, Shuffler
from downslope.nn.run import Run
from downslope.nn.sources import Examples
from downslope.nn.trainer import Callback, Trainer

if TYPE_CHECKING:
    from downslope.estimators.base import BaseMLP

NOT_FINITE = (
    "Solver produced non-finite parameter weights. The input data may contain large values and need to be preprocessed."
)

OPTIMIZERS: dict[str, Callable[["BaseMLP"], Optimizer]] = {
    "sgd": lambda mlp: SGD(mlp.learning_rate_init, mlp.momentum, mlp.nesterovs_momentum),
    "adam": lambda mlp: EarlyEpsilonAdam(mlp.learning_rate_init, mlp.beta_1, mlp.beta_2, mlp.epsilon),
    "adamw": lambda mlp: AdamW(mlp.learning_rate_init, mlp.beta_1, mlp.beta_2, mlp.epsilon),
    "adagrad": lambda mlp: AdaGrad(mlp.learning_rate_init, mlp.epsilon),
    "rmsprop": lambda mlp: RMSProp(mlp.learning_rate_init, epsilon=mlp.epsilon),
}


def _trainer(
    mlp: "BaseMLP",
    reader: Reader,
    feed: Feed,
    batch_size: int,
    seed: int,
    order: RowOrder | Shuffler,
    validation: Examples | None = None,
) -> Trainer:
    recipe = Recipe(
        loss=mlp._loss_for(reader),
        optimizer=OPTIMIZERS[mlp.solver](mlp) if isinstance(mlp.solver, str) else mlp.solver,
        batch_size=batch_size,
        shuffle=order if mlp.shuffle else False,
        seed=seed,
        schedule=mlp.learning_rate if callable(mlp.learning_rate) else None,
        l2=mlp.alpha,
        threads=mlp.threads,
        weigh_by_batch=True,
    )
    state = mlp._solver_state
    run = state.run if state.run is not None and _can_resume(state.run, recipe.optimizer, reader.parameters) else None
    trainer = Trainer(reader, recipe, feed.examples, validation, run)
    state.run = trainer.run
    return trainer


class Session:
    """The trainer that `partial_fit` keeps between calls, so that a call records nothing."""

    def __init__(self, mlp: "BaseMLP", reader: Reader, data: Data, batch_size: int, seed: int) -> None:
        self.feed, self.order = Feed(reader.layout, data), Reshuffle()
        self.trainer = _trainer(mlp, reader, self.feed, batch_size, seed, self.order)
        # The learning rate is read at each call, so it alone can change.
        self._settings_of = attrgetter(*(name for name in mlp._parameter_constraints if name != "learning_rate_init"))
        self._settings, self._key = self._settings_of(mlp), (reader, data.weights is None, self.trainer.run)
        self._has_dropout = bool(np.any(mlp.dropout))

    def has_settings_of(self, mlp: "BaseMLP") -> bool:
        return all(map(is_, self._settings, self._settings_of(mlp)))

    def serves(self, mlp: "BaseMLP", reader: Reader, data: Data, batch_size: int) -> bool:
        """Whether its plan does what a new one would. One for larger batches does, but for dropout's masks."""
        step = self.trainer.step
        has_room = batch_size == step.capacity or (batch_size < step.capacity and not self._has_dropout)
        return has_room and self._key == (reader, data.weights is None, mlp._solver_state.run) and not step.is_stale


def _can_resume(run: Run, optimizer: Optimizer, parameters: Tensors) -> bool:
    fits = all(m.parameters == parameters.parameters and m.dtype == parameters.dtype for m in run.memory.values())
    return fits and run.optimizer["name"] == optimizer.name and set(run.memory) == set(optimizer.memory_names())


def fit(
    mlp: "BaseMLP",
    model: Model,
    data: Data,
    generator: np.random.RandomState,
    rows: Array | None,
    held_out: Data | None,
) -> None:
    """Train with a new optimizer on these rows of the data, or all, until a stopping rule or `max_iter`."""
    layout, data = data.for_training(model.dtype)
    reader, n_rows = model.reader(layout), len(data.targets if rows is None else rows)
    mlp._solver_state = SolverState()
    _open_curves(mlp, has_validation=held_out is not None, is_fresh=True)
    validation = judge = None
    if held_out is not None:
        validation = Feed(*held_out.for_training(model.dtype)).examples
        judge = mlp._judge(held_out) if mlp.early_stopping else None
    batch_size, seed = _batch_size(mlp, n_rows), _dropout_seed(mlp, model, generator)
    with progress_of(mlp) as watch, orders_from(generator, n_rows) as order:
        trainer = _trainer(mlp, reader, Feed(layout, data, rows), batch_size, seed, order, validation)
        reason = _train(mlp, trainer, mlp.max_iter, judge, mlp.max_time, watch)
    if judge and mlp.n_iter_ and reason != "error" and mlp.best_validation_score_ == -math.inf:
        warnings.warn("The validation score was never finite, so early stopping had nothing to go by.", stacklevel=4)
    if reason in ("epochs", "seconds"):
        limit = f"iterations ({mlp.max_iter})" if reason == "epochs" else f"time ({mlp.max_time:g} s)"
        message = f"Stochastic Optimizer: Maximum {limit} reached and the optimization hasn't converged yet."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def partial_fit(
    mlp: "BaseMLP", model: Model, data: Data, generator: np.random.RandomState, session: Session | None
) -> Session | None:
    """Train for one epoch, with the last call's session if it serves. Returns the session for the next call."""
    layout, data = data.for_training(model.dtype)
    reader, batch_size = model.reader(layout), _batch_size(mlp, len(data.targets))
    _open_curves(mlp, has_validation=False, is_fresh=False)
    if session is None or not session.serves(mlp, reader, data, batch_size):
        session = Session(mlp, reader, data, batch_size, _dropout_seed(mlp, model, generator))
    else:
        session.feed.bind(data)
        follow_learning_rate(mlp, session.trainer)
    session.order.restart(generator, len(data.targets))
    reason = _train(mlp, session.trainer, 1)
    session.feed.release()
    return None if reason == "interrupt" else session


def _open_curves(mlp: "BaseMLP", has_validation: bool, is_fresh: bool) -> None:
    """The curves go on after a warm start. The best values so far do not, since the data may be new."""
    fitted = mlp.__dict__
    mlp.n_iter_, mlp.t_, mlp.loss_curve_ = 0, fitted.get("t_", 0), fitted.get("loss_curve_", [])
    for name, is_kept in ("validation_loss_curve_", has_validation), ("validation_scores_", mlp.early_stopping):
        fitted[name] = (fitted.get(name) or []) if is_kept else fitted.get(name)
    if mlp.early_stopping:
        mlp.best_loss_, mlp.best_validation_score_ = None, -math.inf
    elif is_fresh or fitted.get("best_loss_") is None:
        mlp.best_loss_, mlp.best_validation_score_ = math.inf, None


def _batch_size(mlp: "BaseMLP", n_rows: int) -> int:
    if mlp.batch_size == "auto":
        return min(200, n_rows)
    if mlp.batch_size > n_rows:
        message = "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        warnings.warn(message, stacklevel=5)
    return min(int(mlp.batch_size), n_rows)


def _dropout_seed(mlp: "BaseMLP", model: Model, generator: np.random.RandomState) -> int:
    """Without dropout nothing is drawn, so that the batches are scikit-learn's."""
    run = mlp._solver_state.run
    if run is not None:
        return run.seed
    return int(generator.randint(2**31 - 1)) if any(model.architecture.dropout) else 0


def _train(
    mlp: "BaseMLP",
    trainer: Trainer,
    epochs: int,
    judge: Judge | None = None,
    seconds: float | None = None,
    watch: Callback | None = None,
) -> str | None:
    """Returns why training ended, in the words of `History.stopped_by`."""
    state, run = mlp._solver_state, trainer.run
    monitor = Monitor(mlp, trainer, state, judge)
    try:
        trainer.train(epochs, None, seconds, (monitor,), watch)
    except KeyboardInterrupt:
        run.stopped_by = "interrupt"
    except DivergedError as error:
        state.run = None  # The optimizer's memory is as ruined as the weights were.
        _report_divergence(mlp, monitor, error, can_restore=judge is not None)
        return "error"
    finally:
        if run.progress.position and state.run is run:  # The next call brings other rows, so give up this epoch.
            mlp.loss_ = float(run.history().loss[-1])
            run.progress.position, run.progress.loss_sum, run.progress.validation_sum = 0, 0.0, 0.0
        monitor.restore_best()
    if run.stopped_by == "interrupt":
        warnings.warn("Training interrupted by user.", stacklevel=5)
    return "callback" if monitor.has_stopped else run.stopped_by


def _report_divergence(mlp: "BaseMLP", monitor: Monitor, error: DivergedError, can_restore: bool) -> None:
    if not can_restore:
        raise InputError(f"{NOT_FINITE} If it is, lower the learning rate.") from error
    monitor.note_divergence()  # The trainer has gone back to the weights from before the fit.
    which = "best epoch" if mlp.best_validation_score_ > -math.inf else "start of this fit"
    warnings.warn(
        f"Training diverged in epoch {mlp.n_iter_}, so the weights are those from the {which}. "
        "Lower the learning rate, or standardize the inputs and targets.",
        ConvergenceWarning,
        stacklevel=6,
    )
