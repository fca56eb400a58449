"""Learning curves with a band around them. Matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING

from downslope.engine import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000"  # Okabe and Ito's


def new_axes() -> "Axes":
    from matplotlib import pyplot

    return pyplot.figure(figsize=(7, 4), layout="constrained").add_subplot()


def draw_band(axes: "Axes", label: str, steps: Array, middle: Array, low: Array, high: Array) -> None:
    colour = _COLOURS[len(axes.collections) % len(_COLOURS)]
    axes.plot(steps, middle, color=colour, label=label, marker="o" if len(steps) <= 30 else "", markersize=3)
    axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel="steps", ylabel="return")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
