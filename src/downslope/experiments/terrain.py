"""Experiment 9: optimizers on a canyon and a saddle."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

import downslope as ds
from downslope.datasets import Array
from downslope.experiments import figures
from downslope.experiments.findings import Check, Finding, Row, median_is, mostly, rows_of
from downslope.landscapes import Landscape, canyon, saddle

_STEPS, _NEAR = 300, 0.1
_RATES = [float(f"{rate:.2g}") for rate in np.geomspace(0.01, 1, 25)]
_KINDS: dict[str, Callable[[float], ds.Optimizer]] = {
    "SGD": ds.SGD,
    "momentum": partial(ds.SGD, momentum=0.9),
    "RMSProp": ds.RMSProp,
    "Adam": ds.Adam,
}


def canyon_and_saddle(n_seeds: int) -> Finding:
    figure, axes = figures.panels(1, 1, rows=(1, 1, 1, 1, 1.7), height=10.5)
    parts = [_race("canyon", canyon, axes[::2], n_seeds), _race("saddle", saddle, axes[1::2], n_seeds)]
    return Finding(
        title="A canyon and a saddle",
        setup=f"To arrive is to come within {_NEAR} of a minimum and stay there until step {_STEPS}. Each "
        "optimizer has the η, of 25 from 0.01 to 1, that arrives soonest from the start on the map. Each seed moves "
        "that start. Momentum is 0.9.",
        claim="SGD zigzags or crawls, while momentum, RMSProp and Adam travel along the floor.",
        checks=[check for checks, _ in parts for check in checks],
        figure=figure,
        caption="The maps show the first 60 steps, a dot for each. Darker is lower, and a cross marks a minimum.",
        rows=[row for _, rows in parts for row in rows],
    )


def _race(name: str, landscape: Landscape, axes: list[Axes], n_seeds: int) -> tuple[list[Check], list[Row]]:
    """`axes` are a map for each optimizer, and then the curves of them all."""
    arrivals, crossings = {}, {}
    rows: list[Row] = []
    for style, (label, kind) in enumerate(_KINDS.items()):
        walk = Walk.over_seeds(landscape, best(kind, landscape), n_seeds)
        arrivals[label] = walk.arrivals
        crossings[label] = np.sum(walk.paths[:, :10, 1] * walk.paths[:, 1:11, 1] < 0, axis=1)
        rows += walk.rows(f"{name}, {label}", crossings=crossings[label])
        walk.draw(axes[style], axes[-1], label, style)
    axes[0].set_title(f"{name}: {landscape.formula}", loc="right", fontsize="medium", fontweight="bold")
    axes[-1].legend(loc="upper right", ncols=2)
    zigzags = median_is(
        f"SGD zigzags on the {name}", "crossings of the floor in 10 steps", crossings["SGD"], "at least", 5
    )
    outruns = [
        mostly(f"On the {name}, {label} outruns SGD", "steps to arrive", arrivals[label], "below", arrivals["SGD"])
        for label in list(_KINDS)[1:]
    ]
    return [zigzags, *outruns], rows


@dataclass(frozen=True, eq=False)
class Walk:
    """One optimizer on one landscape, from a start that each seed moves."""

    landscape: Landscape
    optimizer: ds.Optimizer
    paths: Array
    """(seeds, steps + 1, 2)"""

    @classmethod
    def over_seeds(cls, landscape: Landscape, optimizer: ds.Optimizer, n_seeds: int) -> "Walk":
        starts = [landscape.start * np.random.default_rng(seed).uniform(0.6, 1.1, 2) for seed in range(n_seeds)]
        return cls(landscape, optimizer, np.array([_points(landscape, optimizer, start) for start in starts]))

    @property
    def distances(self) -> Array:
        return _distances(self.landscape, self.paths)

    @property
    def arrivals(self) -> Array:
        return _arrival(self.distances)

    def rows(self, label: str, **others: Array) -> Iterator[Row]:
        variant = self._with_rate(label, "rate")
        yield from rows_of(variant, {"distance": self.distances[:, ::5]}, range(0, _STEPS + 1, 5))
        yield from rows_of(variant, {"steps to arrive": self.arrivals, **others})

    def draw(self, ground: Axes, curves: Axes, label: str, style: int) -> None:
        figures.contours(ground, self.landscape)
        path = _points(self.landscape, self.optimizer)[:61]
        ground.plot(*path.T, ".-", color=figures.STYLES[style]["color"], linewidth=0.8)
        ground.set_title(self._with_rate(label, "η"), loc="left", fontsize="medium")
        figures.spread(curves, np.arange(_STEPS + 1), self.distances, label, style)
        curves.set(xlabel="steps", ylabel="distance from a minimum", yscale="log", ylim=(1e-3, 10))

    def _with_rate(self, label: str, word: str) -> str:
        return f"{label}, {word} {self.optimizer.learning_rate:g}" if self.optimizer.learning_rate else label


def _points(landscape: Landscape, optimizer: ds.Optimizer, start: Array | None = None) -> Array:
    """The path, continued at infinity if it diverges."""
    points = landscape.descend(optimizer, _STEPS, start).points
    return np.pad(points, ((0, _STEPS + 1 - len(points)), (0, 0)), constant_values=np.inf)


def _distances(landscape: Landscape, points: Array) -> Array:
    offsets = points[..., None, :] - landscape.minima
    return np.asarray(np.hypot(offsets[..., 0], offsets[..., 1]).min(axis=-1))


def _arrival(distances: Array) -> Array:
    """The step after the last one that was far away. Infinite if that was in the last tenth of the run."""
    step = distances.shape[-1] - (distances > _NEAR)[..., ::-1].argmax(axis=-1)
    return np.where(step > 0.9 * _STEPS, np.inf, step)


def best(kind: Callable[[float], ds.Optimizer], landscape: Landscape, rates: Sequence[float] = _RATES) -> ds.Optimizer:
    def score(optimizer: ds.Optimizer) -> tuple[float, float]:
        distances = _distances(landscape, _points(landscape, optimizer))
        return float(_arrival(distances)), distances[-1]

    return min(map(kind, rates), key=score)
