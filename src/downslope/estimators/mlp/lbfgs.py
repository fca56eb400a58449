"""The L-BFGS solver: SciPy takes the steps, from our loss and gradient over all the rows."""

import math
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from downslope.engine import Array
from downslope.errors import InputError
from downslope.estimators.mlp.conventions import AveragedSquaredError
from downslope.estimators.mlp.job import NOT_FINITE, Job
from downslope.estimators.mlp.trainers import Callback, History, WholeBatch, progress_of, vector
from downslope.nn.losses import SquaredError


class Problem:
    """The penalized loss as a function of one vector, which holds all the weights and then all the biases."""

    def __init__(self, job: Job) -> None:
        self._share, loss = 1.0, job.loss
        if isinstance(loss, AveragedSquaredError):  # A line search needs the value that belongs to the slope.
            self._share, loss = loss.share, SquaredError()
        self._batch = WholeBatch(job, loss)
        self._l2 = job.settings.alpha / self._batch.total_weight
        self._arrays = job.model.coefs + job.model.intercepts
        self._n_weights = sum(W.size for W in job.model.coefs)

    def start(self) -> Array:
        return vector(self._arrays)

    def __call__(self, point: Array) -> tuple[float, Array]:
        self._move_to(point)
        loss, gradient = self._batch()
        gradient[: self._n_weights] += self._l2 * point[: self._n_weights]
        return loss + self._penalty(point), gradient

    def accept(self, result: Any) -> float:
        """Give the model the weights of SciPy's result, and return their loss as it is reported."""
        self._move_to(result.x)
        penalty = self._penalty(result.x)
        return float(self._share * (result.fun - penalty) + penalty)

    def _move_to(self, point: Array) -> None:
        start = 0
        for array in self._arrays:
            array[...] = point[start : start + array.size].reshape(array.shape)
            start += array.size

    def _penalty(self, point: Array) -> float:
        weights = point[: self._n_weights]
        return float(0.5 * self._l2 * np.einsum("i,i", weights, weights))  # A dot would wake BLAS's threads.


class _Listener:
    """SciPy calls it after each iteration."""

    def __init__(self, job: Job, problem: Problem, watch: Callback | None) -> None:
        self._job, self._problem, self._watch, self._began = job, problem, watch, perf_counter()
        self.stopped_by: str | None = None

    def __call__(self, intermediate_result: Any) -> None:
        settings, curves, seconds = self._job.settings, self._job.curves, perf_counter() - self._began
        curves.n_iter_ += 1
        curves.loss_ = self._problem.accept(intermediate_result)
        if settings.verbose:
            print(f"Iteration {curves.n_iter_}, loss = {curves.loss_:.8f}")
        if self._watch:
            losses = np.full(curves.n_iter_, curves.loss_)
            self._watch(History(losses, None, None, curves.n_iter_, 0, None, seconds, None))
        if self._job.asks_to_stop(curves):
            self.stopped_by = "callback"
        elif seconds > (settings.max_time or math.inf):
            self.stopped_by = "seconds"
        if settings.callbacks and not np.array_equal(self._problem.start(), intermediate_result.x, equal_nan=True):
            raise InputError('solver="lbfgs" cannot go on from weights that a callback has changed. Use solver="adam".')
        if self.stopped_by:
            raise StopIteration


def fit(job: Job) -> None:
    settings, curves = job.settings, job.curves
    if any(job.model.architecture.dropout):
        raise InputError('solver="lbfgs" needs a loss without noise, so it cannot use dropout. Use solver="adam".')
    options = {"maxiter": settings.max_iter, "maxfun": settings.max_fun, "gtol": settings.tol}
    with progress_of(settings) as watch:
        problem = Problem(job)
        listener = _Listener(job, problem, watch)
        callback = listener if settings.verbose or settings.callbacks or settings.max_time or watch else None
        result = minimize(problem, problem.start(), method="L-BFGS-B", jac=True, options=options, callback=callback)
    if not (np.isfinite(result.x).all() and np.isfinite(result.jac).all()):
        raise InputError(NOT_FINITE)
    curves.loss_, curves.n_iter_ = problem.accept(result), min(result.nit, settings.max_iter)
    if listener.stopped_by == "seconds":
        job.notices.append(
            ConvergenceWarning(f"lbfgs failed to converge in the maximum time ({settings.max_time:g} s).")
        )
    elif listener.stopped_by is None and result.status != 0:
        event = (
            f"lbfgs failed to converge after {curves.n_iter_} iteration(s) (status={result.status}): {result.message}"
        )
        more = f"raise max_iter (now {settings.max_iter}), or " if curves.n_iter_ == settings.max_iter else ""
        job.notices.append(ConvergenceWarning(f"{event}. To get further, {more}standardize the inputs and targets."))
