"""The pieces that the figures are made of. None of them touches pyplot or its global settings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

import downslope as ds
from downslope.datasets import Array
from downslope.landscapes import Landscape

# Okabe and Ito's colours, which colour-blind readers can tell apart. The dashes differ too.
BLUE, ORANGE, GREY = "#0072B2", "#E68C00", "#566170"
STYLES: list[dict[str, Any]] = [
    {"color": BLUE, "linestyle": "-"},
    {"color": "#D55E00", "linestyle": "--"},
    {"color": "#009E73", "linestyle": "-."},
    {"color": "#B8569B", "linestyle": (0, (1, 1))},
    {"color": "#1C2430", "linestyle": (0, (6, 2, 1, 2, 1, 2))},
    {"color": "#56B4E9", "linestyle": (0, (8, 2))},
]
_CLASSES = LinearSegmentedColormap.from_list("classes", ["#F2C57F", "white", "#7FB8D8"])
_RELIEF = LinearSegmentedColormap.from_list("relief", ["#A6C8E2", "#FDFDFA"])


def panels(*widths: float, rows: Sequence[float] = (1,), height: float = 3.7) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `widths` and the heights of the `rows` are relative."""
    figure = Figure(figsize=(11, height), layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08))
    axes = list(figure.subplots(len(rows), len(widths), width_ratios=widths, height_ratios=rows, squeeze=False).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def spread(axes: Axes, x: Array, values: Array, label: str, style: int = 0) -> None:
    """The median of (seeds, x) values as a line, and the middle half of the seeds as a band."""
    low, median, high = np.quantile(np.minimum(values, 1e30), [0.25, 0.5, 0.75], axis=0)
    axes.fill_between(x, low, high, color=STYLES[style]["color"], alpha=0.18, linewidth=0)
    axes.plot(x, median, label=label, **STYLES[style])
    axes.grid(alpha=0.25)


def log_updates(axes: Axes, title: str) -> None:
    """Finish learning curves whose horizontal axis is logarithmic, but for the first update."""
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(title=title, xlim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="lower left")


def claimed(axes: Axes, value: float, label: str) -> None:
    axes.axhline(value, color=GREY, linewidth=1, linestyle=":", label=label)


def strips(axes: Axes, groups: Iterable[tuple[str, Array]]) -> None:
    """A column of dots for each group, one dot for each seed, with a bar at the median."""
    names = []
    for place, (name, values) in enumerate(groups):
        colour = STYLES[place]["color"]
        axes.scatter(place + np.linspace(-0.22, 0.22, len(values)), values, s=18, color=colour, alpha=0.7, linewidth=0)
        axes.hlines(np.median(values), place - 0.32, place + 0.32, color="black")
        names.append(name)
    axes.set_xticks(range(len(names)), names)
    axes.grid(axis="y", alpha=0.25)


def boundary(axes: Axes, net: ds.Network, X: Array, y: Array, title: str) -> None:
    """A two-class set, on top of the network's prediction, with a line where that is one half."""
    side = 200
    points = ds.datasets.grid(side)
    a = net.predict(points).reshape(side, side)
    axes.imshow(a, extent=(-1, 1, -1, 1), cmap=_CLASSES, vmin=0, vmax=1)
    if a.min() < 0.5 < a.max():
        axes.contour(*points.T.reshape(2, side, side), a, [0.5], colors=GREY, linewidths=0.8)
    for label, (colour, marker) in enumerate([(ORANGE, "o"), (BLUE, "s")]):
        axes.scatter(
            X[y == label, 0], X[y == label, 1], s=9, color=colour, marker=marker, edgecolor="white", linewidth=0.3
        )
    axes.set(title=title, xlim=(-1, 1), ylim=(-1, 1))
    axes.set_axis_off()


def contours(axes: Axes, landscape: Landscape) -> None:
    heights, levels = landscape.relief()
    colours = _RELIEF(np.linspace(0, 1, len(levels) + 1))
    axes.contourf(heights, levels, extent=landscape.bounds, origin="upper", colors=colours, extend="both")
    axes.contour(heights, levels, extent=landscape.bounds, origin="upper", colors="#8FAEC6", linewidths=0.3)
    axes.scatter(*np.transpose(landscape.minima), marker="x", color="black", zorder=5)
    axes.set(xlim=landscape.bounds[:2], ylim=landscape.bounds[2:])
