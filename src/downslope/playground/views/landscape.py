"""Optimizers travelling over a function of two variables."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from downslope import landscapes
from downslope.datasets import Array
from downslope.playground.controls import Choice, Number, Several, among, control, speed_control
from downslope.playground.line_up import LineUp, leader, optimizers_control, rates_control, spelled_rates, usual_rates
from downslope.playground.links import Leg
from downslope.playground.views.view import Stop, View
from downslope.playground.wire import Message

MAX_STEPS = 2000
_SIDE = 300

_LANDSCAPES = Choice({"canyon": "Canyon", "saddle": "Saddle", "rosenbrock": "Rosenbrock's valley"})
_TURNS = among(0, 5, 15, 30, 45, 60, 75, 90)
_OPTIMIZERS = ("sgd", "momentum", "rmsprop", "adam")


@dataclass(frozen=True)
class LandscapeSettings(LineUp):
    landscape: str = control("canyon", _LANDSCAPES, "The landscape")
    turn: int = control(0, _TURNS, "The turn")
    start: tuple[float, ...] = control(
        landscapes.canyon.start, Several(Number(-10, 10), 2, 2, "coordinates of the start"), "The start's x or y"
    )
    optimizers: tuple[str, ...] = optimizers_control(_OPTIMIZERS, "canyon")
    rates: tuple[float, ...] = rates_control(_OPTIMIZERS, "canyon", "start")
    speed: int = speed_control(30)

    def course(self, changes: dict[str, Any]) -> str:
        return _LANDSCAPES.checked("The landscape", changes.get("landscape", self.landscape))

    def completed(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Other ground brings its own start."""
        ground = self.course(changes), _TURNS.checked("The turn", changes.get("turn", self.turn))
        if ground != (self.landscape, self.turn):
            changes = {"start": [round(value, 3) for value in _Map.of(*ground).landscape.start]} | changes
        return super().completed(changes)


@dataclass(frozen=True)
class _Map:
    landscape: landscapes.Landscape
    heights: Array
    levels: Array

    @staticmethod
    @lru_cache(maxsize=24)
    def of(name: str, turn: int) -> "_Map":
        landscape = getattr(landscapes, name).turned(turn)
        return _Map(landscape, *landscape.relief(_SIDE))


class _Trail:
    """One optimizer's path. That cannot be resumed, so when it runs out it is computed again at twice the length."""

    def __init__(self, settings: LandscapeSettings, racer: int) -> None:
        ground = _Map.of(settings.landscape, settings.turn)
        self._descend = partial(ground.landscape.descend, settings.optimizer(racer), start=settings.start)
        self._ceiling = 2 * max(ground.heights.max(), ground.landscape.height(*settings.start))
        self._lead = 50 * racer  # so that not all run out in the same frame
        self.path = self._descend(1)
        self._n_known = 0
        self.end = math.inf
        """The step at which it leaves the map's heights, never to come back."""

    def reach(self, step: int) -> None:
        if step <= self._n_known:
            return
        self._n_known = min(2 * step + self._lead, MAX_STEPS)
        self.path = self._descend(self._n_known)
        if self._is_lost():  # A wide swing can come back, so only the whole path can tell.
            self._n_known = MAX_STEPS
            self.path = self._descend(MAX_STEPS)
            if self._is_lost():
                self.end = int(np.flatnonzero(self.path.values <= self._ceiling)[-1]) + 1

    def _is_lost(self) -> bool:
        return bool(self.path.diverged or self.path.values[-1] > self._ceiling)


class _Descent:
    def __init__(self, settings: LandscapeSettings) -> None:
        self.trails = [_Trail(settings, racer) for racer in range(len(settings.optimizers))]
        self.steps = 0

    @property
    def is_over(self) -> bool:
        return self.steps == MAX_STEPS or all(trail.end <= self.steps for trail in self.trails)


class LandscapeView(View[LandscapeSettings]):
    run: _Descent

    def __init__(self) -> None:
        super().__init__(LandscapeSettings())

    def begin(self) -> None:
        self.run = _Descent(self.settings)

    def advance(self, most: int) -> None:
        run, step = self.run, min(self.run.steps + min(most, 50), MAX_STEPS)
        for trail in run.trails:
            trail.reach(step)
        ends = [int(trail.end) for trail in run.trails if run.steps < trail.end <= step]
        run.steps = min(ends, default=step)
        self.has_stopped |= bool(ends) or run.is_over

    def explain(self) -> Stop[LandscapeSettings]:
        settings, run = self.settings, self.run
        if run.steps == MAX_STEPS:
            text = f"That was {MAX_STEPS:,} steps. Click somewhere to start from there."
            return Stop(text, ("Start again", (Leg(settings),)))
        lost = [racer for racer, trail in enumerate(run.trails) if trail.end <= run.steps]
        text = (
            f"{settings.named(lost)} diverged by step {max(run.trails[racer].end for racer in lost):,}. The learning "
            "rate is too high for this ground: each step jumps across the valley and lands higher up, where the next "
            f"is longer still.{'' if run.is_over else ' Press Play to let the others go on.'}"
        )
        for rates in settings.slower(lost):
            slower = settings.with_rates(rates)
            if all(_stays(slower, racer) for racer in lost):
                return Stop(text, (f"Start again at a rate of {spelled_rates(rates)}", (Leg(slower),)))
        return Stop(text)

    def scene(self) -> Message:
        ground = _Map.of(self.settings.landscape, self.settings.turn)
        return {
            **{name: getattr(ground.landscape, name) for name in ("formula", "bounds", "minima")},
            "usualRates": usual_rates(self.settings.landscape),
            "side": _SIDE,
            "heights": ground.heights,
            "levels": ground.levels,
        }

    def frame(self) -> Message:
        racers: list[Message] = []
        for trail in self.run.trails:
            shown = slice(int(min(self.run.steps, trail.end)) + 1)
            points, values = trail.path.points[shown], trail.path.values[shown]
            racers.append({"points": points, "values": values, "diverged": trail.end <= self.run.steps})
        heights = [math.nan if racer["diverged"] else racer["values"][-1] for racer in racers]
        return {"racers": racers, "leader": leader(heights)}


def _stays(settings: LandscapeSettings, racer: int) -> bool:
    trail = _Trail(settings, racer)
    trail.reach(MAX_STEPS)
    return trail.end > MAX_STEPS
