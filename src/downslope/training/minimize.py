"""`minimize`: any of the optimizers on a plain function, to see the path that it takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat

import numpy as np
from numpy.typing import ArrayLike

from downslope import checks
from downslope.engine import Array
from downslope.engine.lowering.updater import Updater
from downslope.engine.runtime.plan import Job, Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Parameter
from downslope.errors import InputError
from downslope.memory import require_memory
from downslope.nn import schedules
from downslope.nn.curvature import FullBatchOptimizer, LevenbergMarquardt
from downslope.nn.optimizers import Optimizer


@dataclass(frozen=True, eq=False)
class Path:
    points: Array
    """(steps + 1, dimensions), from the start on."""
    values: Array
    """The function at each point."""
    diverged: bool
    """Whether the path ends early, at the last point where everything was finite."""


def minimize(
    function: Callable[[Array], float],
    start: ArrayLike,
    optimizer: Optimizer | str = "adam",
    steps: int = 100,
    *,
    gradient: Callable[[Array], ArrayLike] | None = None,
    schedule: schedules.ScheduleFunction | None = None,
    clip_norm: float | None = None,
) -> Path:
    """Go downhill on a function of a vector, in float64, with the same rule that trains networks.

    Without a `gradient` function, central differences stand in. A `schedule` is a function of the steps done.
    To a `matrix_rule`, the vector is a hidden layer's matrix of one row. `LBFGS` works too.
    """
    first = np.atleast_1d(checks.numbers("start", start, np.float64))
    if first.ndim != 1 or first.size == 0:
        raise InputError(f"start must be a vector, not an array of shape {first.shape}.")
    require_memory(2 * checks.whole("steps", steps) * first.nbytes, "This path", "Take fewer steps.")
    if clip_norm is not None:
        checks.number("clip_norm", clip_norm, above=0)
    chosen = Optimizer.resolve(optimizer)
    chosen.check_use(first.dtype, schedule is not None)
    ground = _Ground(function, gradient)
    points, values = [first.copy()], [checks.number("The function's value at the start", _value(function, first))]
    if isinstance(chosen, FullBatchOptimizer):
        path = _by_curvature(chosen, ground, first, clip_norm)
    else:
        factors = schedules.factors(schedule or schedules.ConstantRate(), np.arange(float(steps)))
        path = _by_rule(chosen, ground, first, factors, clip_norm)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for x, value in islice(path, steps):
            points.append(x)
            values.append(value)
    return Path(np.array(points), np.array(values), diverged=len(points) <= steps)


@dataclass(frozen=True)
class _Ground:
    function: Callable[[Array], float]
    gradient: Callable[[Array], ArrayLike] | None

    def slope(self, x: Array) -> Array:
        slope = np.atleast_1d(self.gradient(x.copy()) if self.gradient else _central_differences(self.function, x))
        if slope.shape != x.shape:
            raise InputError(f"The gradient must have shape {x.shape}, not {slope.shape}.")
        return slope

    def loss_and_gradient(self, w: Array) -> tuple[float, Array]:
        value = _value(self.function, w)
        return value, self.slope(w).astype(np.float64) if np.isfinite(value) else w * np.nan


def _by_rule(
    optimizer: Optimizer, ground: _Ground, first: Array, factors: Array, clip_norm: float | None
) -> Iterator[tuple[Array, float]]:
    """Each point after the first, with its value, for as long as they are finite."""
    tensors = Tensors([Parameter("x", (1, first.size), is_hidden=True)], np.float64)
    updater, plan = Updater(optimizer, tensors, clip_norm=clip_norm), Plan()
    updater.record(plan, {"x": Job(1, 1)})
    x = tensors["x"][0]
    x[:] = first
    for plan.control.step, updater.rates.schedule in enumerate(factors, start=1):
        updater.gradients["x"][:] = ground.slope(x)
        plan.run()
        if not (np.isfinite(x).all() and np.isfinite(value := _value(ground.function, x))):
            return
        yield x.copy(), value


def _by_curvature(
    optimizer: FullBatchOptimizer, ground: _Ground, first: Array, clip_norm: float | None
) -> Iterator[tuple[Array, float]]:
    """Where there is no lower point to be found, the path stays."""
    if isinstance(optimizer, LevenbergMarquardt):
        raise InputError(
            "LevenbergMarquardt needs the residuals that a loss is made of, and a plain function gives only one "
            "number. Use ds.LBFGS() here, or fit a model with ds.train."
        )
    if clip_norm is not None:
        raise InputError(f"{type(optimizer).__name__} finds the length of each step itself. Leave clip_norm out.")
    at = optimizer.start(ground, first)
    while to := optimizer.step(ground, at):
        at = to
        yield at.w, at.loss
    if np.isfinite(at.gradient).all():
        yield from repeat((at.w, at.loss))


def _value(function: Callable[[Array], float], x: Array) -> float:
    try:
        value = np.asarray(function(x.copy()), np.float64)
    except OverflowError:
        return np.inf
    if value.size != 1:
        raise InputError(f"The function must return one number, not an array of shape {value.shape}.")
    return float(value.item())


def _central_differences(function: Callable[[Array], float], x: Array) -> Array:
    slope = np.empty_like(x)
    for i in range(len(x)):
        step = np.zeros_like(x)
        step[i] = 6e-6 * max(1, abs(x[i]))  # about ∛ε, which balances rounding against curvature
        slope[i] = (_value(function, x + step) - _value(function, x - step)) / (2 * step[i])
    return slope
