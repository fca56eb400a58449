"""The L-BFGS solver: SciPy takes the steps, from our loss and gradient over all the rows."""

import math
import warnings
from collections.abc import Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.optimize import _check_optimize_result

from downslope.engine import Array
from downslope.errors import InputError
from downslope.estimators.conventions import AveragedSquaredError
from downslope.estimators.data import Data, Feed
from downslope.estimators.model import Model
from downslope.estimators.stochastic import NOT_FINITE
from downslope.estimators.stopping import asks_to_stop, progress_of
from downslope.nn.full_batch import FullBatch
from downslope.nn.history import History
from downslope.nn.losses import SquaredError
from downslope.nn.trainer import Callback

if TYPE_CHECKING:
    from downslope.estimators.base import BaseMLP


class Problem:
    """The penalized loss as a function of one vector, which holds all the weights and then all the biases."""

    def __init__(self, mlp: "BaseMLP", model: Model, data: Data) -> None:
        layout, data = data.for_training(model.dtype)
        reader, loss = model.reader(layout), mlp._loss_for(model.stack)
        examples = Feed(layout, data).examples
        self._share = 1.0
        if isinstance(loss, AveragedSquaredError):  # A line search needs the value that belongs to the slope.
            self._share, loss = loss.share, SquaredError()
        self._batch = FullBatch(reader, loss, examples, mlp.threads)
        self._l2 = mlp.alpha / (len(examples) * examples.mean_weight())
        names = sorted(reader.parameters, key=lambda name: reader.parameters[name].ndim, reverse=True)
        self._arrays = [reader.parameters[name] for name in names]
        self._gradients = [self._batch.gradients[name] for name in names]
        self._n_weights = sum(W.size for W in model.coefs)

    def start(self) -> Array:
        return _vector(self._arrays)

    def __call__(self, point: Array) -> tuple[float, Array]:
        self._move_to(point)
        loss, gradient = self._batch.run(), _vector(self._gradients)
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


def _vector(arrays: Iterable[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])


class _Listener:
    """SciPy calls it after each iteration."""

    def __init__(self, mlp: "BaseMLP", problem: Problem, watch: Callback | None) -> None:
        self._mlp, self._problem, self._watch, self._began = mlp, problem, watch, perf_counter()
        self.stopped_by: str | None = None

    def __call__(self, intermediate_result: Any) -> None:
        mlp, seconds = self._mlp, perf_counter() - self._began
        mlp.n_iter_ += 1
        mlp.loss_ = self._problem.accept(intermediate_result)
        if mlp.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {mlp.loss_:.8f}")
        if self._watch:
            self._watch(History(np.full(mlp.n_iter_, mlp.loss_), None, None, mlp.n_iter_, 0, None, seconds, None))
        self.stopped_by = (
            "callback" if asks_to_stop(mlp) else "seconds" if seconds > (mlp.max_time or math.inf) else None
        )
        if self.stopped_by:
            raise StopIteration


def fit(mlp: "BaseMLP", model: Model, data: Data) -> None:
    if any(model.architecture.dropout):
        raise InputError('solver="lbfgs" needs a loss without noise, so it cannot use dropout. Use solver="adam".')
    mlp.n_iter_, mlp.t_ = 0, getattr(mlp, "t_", 0)
    options = {"maxiter": mlp.max_iter, "maxfun": mlp.max_fun, "gtol": mlp.tol}
    with progress_of(mlp) as watch:
        problem = Problem(mlp, model, data)
        start, listener = problem.start(), _Listener(mlp, problem, watch)
        is_heard = mlp.verbose or mlp.callbacks or mlp.max_time or watch
        result = minimize(
            problem, start, method="L-BFGS-B", jac=True, options=options, callback=listener if is_heard else None
        )
    if not (np.isfinite(result.x).all() and np.isfinite(result.jac).all()):
        problem(start)
        raise InputError(NOT_FINITE)
    mlp.loss_, mlp.n_iter_ = problem.accept(result), min(result.nit, mlp.max_iter)
    if listener.stopped_by == "seconds":
        message = f"lbfgs failed to converge in the maximum time ({mlp.max_time:g} s)."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    elif listener.stopped_by is None:
        _check_optimize_result("lbfgs", result, mlp.max_iter)
