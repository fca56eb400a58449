"""Schedules: functions from the epochs done so far, with their fraction, to a factor on the learning rate.

Any Python function of one float is a schedule. The ones here also take an array, and so cost nothing per update.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.pickling import PubliclyNamed

ScheduleFunction = Callable[[float], float]


class Schedule(PubliclyNamed):
    """A schedule that works on arrays."""

    def __call__(self, epoch: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class ConstantRate(Schedule):
    def __call__(self, epoch: Any) -> Any:
        return np.ones_like(epoch, float)


@dataclass(frozen=True)
class StepDecay(Schedule):
    """Multiply the rate by `factor` after each `every` epochs."""

    every: float
    factor: float = 0.1

    def __post_init__(self) -> None:
        checks.number("every", self.every, above=0)
        checks.number("factor", self.factor, above=0)

    def __call__(self, epoch: Any) -> Any:
        return self.factor ** np.floor(epoch / self.every)


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """Rise in a line from 0 to 1 over `warmup` epochs, then fall along half a cosine to `final` at `epochs`."""

    epochs: float
    warmup: float = 0.0
    final: float = 0.0

    def __post_init__(self) -> None:
        checks.number("epochs", self.epochs, above=0)
        checks.number("warmup", self.warmup, least=0, below=self.epochs)
        checks.number("final", self.final, least=0, most=1)

    def __call__(self, epoch: Any) -> Any:
        done = np.clip((epoch - self.warmup) / (self.epochs - self.warmup), 0, 1)
        falling = self.final + (1 - self.final) * (1 + np.cos(np.pi * done)) / 2
        return falling * np.minimum(epoch / self.warmup, 1) if self.warmup else falling


def factors(schedule: ScheduleFunction, epochs: Array) -> Array:
    """The schedule's value at each of these times."""
    values = schedule(epochs) if isinstance(schedule, Schedule) else [schedule(epoch) for epoch in epochs.tolist()]
    try:
        found = np.asarray(values, np.float64).reshape(epochs.shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"A schedule must return one number, not {values[0]!r}.") from error
    if not (is_usable := np.isfinite(found) & (found >= 0)).all():
        at = int(is_usable.argmin())
        raise InputError(f"The schedule gave {values[at]} at epoch {epochs[at]:g}. It must be finite and at least 0.")
    return found
