"""`minimize`: any of the optimizers on a plain function, to see the path that it takes."""

from collections.abc import Callable
from dataclasses import dataclass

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
    """Go downhill on a function of a vector, in float64, with the same compiled rule that trains networks.

    Without a `gradient` function, central differences stand in. A `schedule` is a function of the steps done.
    To a `matrix_rule`, the vector is a hidden layer's matrix of one row.
    """
    first = np.atleast_1d(checks.numbers("start", start, np.float64))
    if first.ndim != 1 or first.size == 0:
        raise InputError(f"start must be a vector, not an array of shape {first.shape}.")
    require_memory(2 * checks.whole("steps", steps) * first.nbytes, "This path", "Take fewer steps.")
    if clip_norm is not None:
        checks.number("clip_norm", clip_norm, above=0)
    tensors = Tensors([Parameter("x", (1, first.size), is_hidden=True)], np.float64)
    chosen = Optimizer.resolve(optimizer)
    chosen.check_use(tensors.dtype, schedule is not None)
    updater, plan = Updater(chosen, tensors, clip_norm=clip_norm), Plan()
    updater.record(plan, {"x": Job(1, 1)})
    factors = schedules.factors(schedule or schedules.ConstantRate(), np.arange(float(steps)))
    x = tensors["x"][0]
    x[:] = first
    points, values = [x.copy()], [checks.number("The function's value at the start", _value(function, x))]
    with np.errstate(over="ignore", invalid="ignore"):
        for plan.control.step, updater.rates.schedule in enumerate(factors, start=1):
            slope = np.atleast_1d(_central_differences(function, x) if gradient is None else gradient(x.copy()))
            if slope.shape != x.shape:
                raise InputError(f"The gradient must have shape {x.shape}, not {slope.shape}.")
            updater.gradients["x"][:] = slope
            plan.run()
            if not (np.isfinite(x).all() and np.isfinite(value := _value(function, x))):
                break
            points.append(x.copy())
            values.append(value)
    return Path(np.array(points), np.array(values), diverged=len(points) <= steps)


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
