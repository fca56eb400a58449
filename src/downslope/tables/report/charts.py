"""The charts of a report, as SVG. They hold no text of the user's: the page around them does."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from downslope.tables.fit.members import Member
from downslope.tables.fit.metrics import hits_by_threshold
from downslope.tables.schema.columns import Floats

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#888888"
COLOURS = BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#000000"
_MOST_POINTS = 1500


def learning_curves(members: Sequence[Member]) -> str:
    axes = _axes("epoch", "loss")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    curves = [member.curves for member in members if len(member.curves)]
    for index, curve in enumerate(curves):
        epochs = np.arange(1, len(curve) + 1)
        for losses, colour, name in zip(curve.T, (BLUE, ORANGE), ("training", "validation"), strict=True):
            axes.plot(epochs, losses, color=colour, alpha=0.6, linewidth=1, label=None if index else name)
        axes.plot(curve[:, 1].argmin() + 1, curve[:, 1].min(), "ko", markersize=3, label=None if index else "best")
    if curves:
        if 0 < 10 * min(curve.min() for curve in curves) < max(curve.max() for curve in curves):
            axes.set_yscale("log")
        axes.legend(frameon=False)
    return _svg(axes)


def residuals(y: Floats, predicted: Floats) -> str:
    axes = _axes("prediction", "truth − prediction")
    rows = np.random.default_rng(0).permutation(len(y))[:_MOST_POINTS]
    axes.axhline(0, color=GREY, linewidth=1)
    axes.plot(predicted[rows], (y - predicted)[rows], "o", color=BLUE, alpha=0.4, markersize=3, markeredgewidth=0)
    return _svg(axes)


def reliability(chances: Floats, came_true: Floats, weights: Floats | None) -> str:
    """How often things happen against how likely they were said to be, with a standard error for each bin."""
    axes = _diagonal("predicted probability", "share that came true")
    weights = np.ones(len(chances)) if weights is None else weights
    bins = np.minimum(chances * 10, 9).astype(int)
    for rows in (bins == number for number in np.unique(bins[weights > 0])):
        said, happened = (np.average(part[rows], weights=weights[rows]) for part in (chances, came_true))
        error = np.sqrt(said * (1 - said) / rows.sum())
        axes.errorbar(said, happened, error, fmt="o", color=BLUE, elinewidth=1)
    return _svg(axes)


def coverage(asked: Floats, reached: Floats) -> str:
    axes = _diagonal("coverage asked for", "share of rows inside")
    axes.plot(asked, reached, "o-", color=BLUE)
    return _svg(axes)


def thresholds(is_positive: np.ndarray, chances: Floats, weights: Floats | None) -> str:
    axes = _axes("threshold", "")
    cuts, true, false = hits_by_threshold(is_positive, chances, weights)
    axes.plot(cuts, true / np.maximum(true + false, 1e-300), color=BLUE, label="precision")
    axes.plot(cuts, true / max(true[-1], 1e-300), color=ORANGE, label="recall")
    axes.set(xlim=(0, 1), ylim=(-0.03, 1.03))
    axes.legend(frameon=False)
    return _svg(axes)


def dependence(values: Floats, means: Floats, is_dates: bool, up: str, limits: tuple[float, float]) -> str:
    """A line in each of `COLOURS`. Dates are in days since 1970, as Matplotlib counts them."""
    axes = _axes("", up, height=2.6)
    for line, colour in zip(means.T, COLOURS, strict=False):
        axes.plot(values, line, "o-", color=colour, markersize=3)
    axes.update_datalim([(values[0], limit) for limit in limits])
    if is_dates:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return _svg(axes)


def _axes(across: str, up: str, height: float = 3.1) -> Axes:
    axes = Figure(figsize=(4.3, height), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _diagonal(across: str, up: str) -> Axes:
    axes = _axes(across, up)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return axes


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]
