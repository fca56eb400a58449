"""Where the piecewise-linear embedding of each number bends."""

import numpy as np

from downslope.tables.fit.encoding import Matrix
from downslope.tables.fit.scaling import CLIP


def ramps_for(ordered: Matrix, n_bins: int) -> Matrix:
    """For each row of sorted, encoded numbers: the number itself, then ramps between quantiles, with a mean of 0."""
    ramps = np.zeros((len(ordered), n_bins + 1, 4), np.float32)
    ramps[:, 0] = 0, 1, -2 * CLIP, 2 * CLIP
    for out, x in zip(ramps, ordered, strict=True):
        knots = _evenly_ranked(x, n_bins + 1)
        # Where many rows share a value, the knots that this leaves over go among the rarer values.
        if n_left := n_bins + 1 - len(knots):
            knots = np.union1d(knots, _evenly_ranked(_distinct(x), n_left))
        knots = knots[np.append(True, np.diff(knots) > 1e-4)]
        # A ramp from a to b is (min(x, b) − min(x, a)) / (b − a).
        n_below, sums = np.searchsorted(x, knots), np.append(0, np.cumsum(x, dtype=np.float64))
        widths = np.diff(knots)
        means = np.diff(sums[n_below] + knots * (len(x) - n_below)) / len(x) / widths
        out[1 : len(knots)].T[:] = knots[:-1] + means * widths, 1 / widths, -means, 1 - means
    return ramps


def _distinct(ordered: Matrix) -> Matrix:
    return np.compress(np.append(True, ordered[1:] != ordered[:-1]), ordered)


def _evenly_ranked(ordered: Matrix, count: int) -> Matrix:
    return _distinct(ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.intp)])
