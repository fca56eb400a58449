"""Optimizers travelling over a function of two variables."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from downslope import landscapes
from downslope.nn.minimize import Path
from downslope.playground.controls import (
    LINE_UP,
    LINE_UP_RATES,
    OPTIMIZERS,
    SPEEDS,
    Choice,
    Number,
    Settings,
    Several,
    control,
    line_up,
)
from downslope.playground.views.view import Halt, View
from downslope.playground.wire import Message

MAX_STEPS = 2000
_SIDE = 300

_LABELS = {"canyon": "Canyon", "saddle": "Saddle", "rosenbrock": "Rosenbrock's valley"}
_OPTIMIZERS = ("sgd", "momentum", "rmsprop", "adam")
_RATES = {  # for each optimizer, a rate that shows its habits
    name: dict(zip(OPTIMIZERS, rates, strict=True))
    for name, rates in {
        "canyon": (0.18, 0.03, 0.03, 0.7, 0.1, 0.1, 0.1),
        "saddle": (0.1, 0.03, 0.03, 0.3, 0.03, 0.03, 0.03),
        "rosenbrock": (0.001, 0.001, 0.0003, 0.7, 0.003, 0.1, 0.1),
    }.items()
}


def _usual_rates(landscape: str, optimizers: tuple[str, ...]) -> tuple[float, ...]:
    return tuple(_RATES[landscape][name] for name in optimizers)


@dataclass(frozen=True)
class LandscapeSettings(Settings):
    landscape: str = control("canyon", Choice(_LABELS))
    start: tuple[float, ...] = control(landscapes.canyon.start, Several(Number(-10, 10), 2, 2))
    optimizers: tuple[str, ...] = control(_OPTIMIZERS, LINE_UP)
    rates: tuple[float, ...] = control(_usual_rates("canyon", _OPTIMIZERS), LINE_UP_RATES)
    speed: int = control(30, SPEEDS, live=True)

    def changed(self, changes: Any) -> Self:
        """Another landscape brings a start and rates that suit it, unless they are given too."""
        name = changes.get("landscape") if isinstance(changes, dict) else None
        if isinstance(name, str) and name in _RATES and name != self.landscape:
            usual = {"start": getattr(landscapes, name).start, "rates": _usual_rates(name, self.optimizers)}
            changes = usual | changes
        return super().changed(changes)


class LandscapeView(View[LandscapeSettings]):
    def __init__(self) -> None:
        super().__init__(LandscapeSettings())

    def restart(self) -> None:
        self._racers = line_up(self.settings.optimizers, self.settings.rates)
        self._landscape: landscapes.Landscape = getattr(landscapes, self.settings.landscape)
        self._step = 0
        self._paths = [self._path(racer, 1) for racer in range(len(self._racers))]

    def _path(self, racer: int, steps: int) -> Path:
        return self._landscape.descend(self._racers[racer][1], min(steps, MAX_STEPS), self.settings.start)

    def prepare(self) -> None:
        if self._step == MAX_STEPS:
            self.restart()

    def advance(self, most: int) -> int:
        """A path cannot be resumed, so one that runs out is computed again at twice the length."""
        n_steps = min(most, MAX_STEPS - self._step, 50)
        self._step += n_steps
        for racer, path in enumerate(self._paths):
            if not path.diverged and len(path.points) <= self._step:
                self._paths[racer] = self._path(racer, 2 * self._step + 50 * racer)  # Not all in the same frame.
        if self._step == MAX_STEPS:
            raise Halt(f"That was {MAX_STEPS:,} steps. Click somewhere to start from there.")
        return n_steps

    def scene(self) -> Message:
        heights, levels = _relief(self._landscape)
        about = {name: getattr(self._landscape, name) for name in ("formula", "bounds", "minima")}
        return {
            **about,
            "usualRates": _RATES[self.settings.landscape],
            "side": _SIDE,
            "heights": heights,
            "levels": levels,
        }

    def frame(self) -> Message:
        end = self._step + 1
        racers = [
            {"points": path.points[:end], "values": path.values[:end], "diverged": len(path.points) < end}
            for path in self._paths
        ]
        return {"steps": self._step, "racers": racers}


@cache
def _relief(landscape: landscapes.Landscape) -> tuple[Any, Any]:
    return landscape.relief(_SIDE)
