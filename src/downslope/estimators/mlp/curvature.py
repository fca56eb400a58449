"""The solvers that take all the rows at each step, "lbfgs" and "lm". The steps are those of `train`'s optimizers."""

import math
from collections.abc import Iterator
from time import perf_counter

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from downslope.engine import Array
from downslope.engine.blas import single_threaded_blas
from downslope.engine.kernels.sources import checked_sparse
from downslope.errors import InputError
from downslope.estimators.mlp.conventions import AveragedSquaredError
from downslope.estimators.mlp.data import Data
from downslope.estimators.mlp.job import NOT_FINITE, Job, Judge, open_for_epochs
from downslope.estimators.mlp.settings import optimizer_for
from downslope.estimators.mlp.stopping import Monitor, SolverState
from downslope.estimators.mlp.trainers import History, Rows, progress_of
from downslope.memory import require_memory
from downslope.nn.curvature import EPSILON, LBFGS, FullBatchOptimizer, Point
from downslope.nn.losses import SquaredError
from downslope.training.curvature.problem import check_suits, problem_for
from downslope.training.full_batch import Means
from downslope.training.objective import Goal, objective_of

_LEAST_GAIN = 1e7 * EPSILON  # SciPy's `ftol`, which scikit-learn leaves as it is


def fit(job: Job, is_new: bool, subset: Array | None, held_out: Data | None, judge: Judge | None) -> None:
    descent = _Descent(job, is_new, subset)
    with single_threaded_blas():
        if isinstance(descent.optimizer, LBFGS):
            shortfall = _follow_lbfgs(job, descent)
        else:
            shortfall = _follow_epochs(job, descent, held_out, judge)
    if shortfall:
        job.notices.append(ConvergenceWarning(f"{descent.optimizer.name} failed to converge {shortfall}"))


class _Descent:
    """The model has the weights of the point `at`."""

    def __init__(self, job: Job, is_new: bool, subset: Array | None) -> None:
        settings, model, optimizer = job.settings, job.model, optimizer_for(job.settings)
        assert isinstance(optimizer, FullBatchOptimizer)
        self._job, self.optimizer, self._share, loss = job, optimizer, 1.0, job.loss
        if isinstance(loss, AveragedSquaredError):  # A step needs the value that belongs to the slope.
            self._share, loss = loss.share, SquaredError()
        check_suits(optimizer, model.graph, goal := Goal((loss,)), instead=('solver="lbfgs"', 'solver="adam"'))
        data = job.data if settings.solver == "lbfgs" else _dense(job.data)
        rows = Rows(data, model.dtype).examples(subset)
        l2 = settings.alpha / (len(rows) * rows.mean_weight())
        self.problem = problem_for(optimizer)(
            model.graph, model.parameters, goal, rows, optimizer, l2, settings.threads
        )
        w = self.problem.coordinates.read(model.parameters, untrained=model.parameters if is_new else ())
        self._move_to(optimizer.start(self.problem, w))
        if not math.isfinite(self.at.loss):
            raise InputError(NOT_FINITE)
        self.shortfall: str | None = None
        """The limit that has ended the steps, if one has."""

    def _move_to(self, at: Point) -> None:
        self.at, penalty = at, self.problem.penalty(at.w)
        self.problem.coordinates.write(at.w, self._job.model.parameters)
        self._job.curves.loss_ = self._share * (at.loss - penalty) + penalty

    def steps(self) -> Iterator[Point]:
        """Take one step at a time, and yield the point before it, until there is no lower point or a limit is met."""
        settings, curves, began = self._job.settings, self._job.curves, perf_counter()
        with progress_of(settings) as watch:
            while to := self.optimizer.step(self.problem, before := self.at):
                self._move_to(to)
                weights = self._job.model.parameters.flat.copy()
                yield before
                if not np.array_equal(weights, self._job.model.parameters.flat):
                    event = f'solver="{self.optimizer.name}" cannot go on from weights that a callback has changed'
                    raise InputError(f'{event}. Use solver="adam".')
                seconds = perf_counter() - began
                if watch:
                    losses = np.full(curves.n_iter_, curves.loss_)
                    watch(History(losses, None, None, curves.n_iter_, 0, None, seconds, None))
                if self._has_met_a_limit(seconds):
                    return

    def _has_met_a_limit(self, seconds: float) -> bool:
        settings, n_steps = self._job.settings, self._job.curves.n_iter_
        advice = f"after {n_steps} iteration(s). To get further, raise {{}}, or standardize the inputs and targets."
        if seconds > (settings.max_time or math.inf):
            self.shortfall = f"in the maximum time ({settings.max_time:g} s)."
        elif n_steps >= settings.max_iter:
            self.shortfall = advice.format(f"max_iter (now {settings.max_iter})")
        elif self.problem.n_gradients > settings.max_fun:
            self.shortfall = advice.format(f"max_fun (now {settings.max_fun})")
        return self.shortfall is not None


def _dense(data: Data) -> Data:
    """By rows, which is how a Jacobian and the statistics for rescaling read it."""
    if not sparse.issparse(data.X):
        return data._replace(X=np.ascontiguousarray(data.X, np.float64))
    require_memory(8 * math.prod(data.X.shape), "This solver's dense copy of X", 'Use solver="lbfgs".')
    return data._replace(X=checked_sparse(data.X, np.float64).toarray())


def _follow_lbfgs(job: Job, descent: _Descent) -> str | None:
    """By the rules of SciPy's L-BFGS-B, but that a `tol` of 0 lets it go on for as long as the loss falls."""
    settings, curves = job.settings, job.curves
    if abs(descent.at.gradient).max() <= settings.tol:
        return None
    for before in descent.steps():
        at, curves.n_iter_ = descent.at, curves.n_iter_ + 1
        if settings.verbose:
            print(f"Iteration {curves.n_iter_}, loss = {curves.loss_:.8f}")
        if settings.callbacks and job.asks_to_stop(curves):
            return None
        has_stalled = before.loss - at.loss <= _LEAST_GAIN * max(abs(before.loss), abs(at.loss), 1)
        if (
            settings.tol
            and curves.n_iter_ < settings.max_iter
            and (has_stalled or abs(at.gradient).max() <= settings.tol)
        ):
            return None
    return descent.shortfall


def _follow_epochs(job: Job, descent: _Descent, held_out: Data | None, judge: Judge | None) -> str | None:
    """With the curves and the stopping rules of the minibatch solvers."""
    settings, model, validation = job.settings, job.model, None
    open_for_epochs(job.curves, settings.early_stopping, has_validation=held_out is not None, is_fresh=True)
    if held_out is not None:
        rows = Rows(held_out, model.dtype).examples()
        objective = objective_of(model.graph, Goal((job.loss,)), rows.form)
        validation = Means(objective, objective.for_scoring, model.parameters, rows, settings.threads)
    monitor = Monitor(job, SolverState(), judge, is_relative=True)
    for _ in descent.steps():
        monitor.end_epoch(job.curves.loss_, validation.run() if validation else None, len(descent.problem.data))
        if monitor.has_stopped:
            break
    monitor.restore_best()
    return descent.shortfall
