import numpy as np
import pytest
from scipy.optimize import approx_fprime

from downslope.landscapes import canyon, rosenbrock, saddle

pytestmark = pytest.mark.parametrize("landscape", [canyon, saddle, rosenbrock], ids=["canyon", "saddle", "rosenbrock"])


def test_the_slope_is_the_gradient_of_the_height(landscape):
    for point in np.random.default_rng(0).uniform(-2, 2, (10, 2)):
        np.testing.assert_allclose(landscape.slope(*point), approx_fprime(point, landscape), rtol=1e-4, atol=1e-5)


def test_the_relief_is_lowest_at_a_minimum(landscape):
    heights, _ = landscape.relief(400)
    row, column = np.unravel_index(heights.argmin(), heights.shape)
    left, right, bottom, top = landscape.bounds
    lowest = left + (right - left) * column / 400, top - (top - bottom) * row / 400
    assert any(minimum == pytest.approx(lowest, abs=0.05) for minimum in landscape.minima)
    assert [landscape(minimum) for minimum in landscape.minima] == [0] * len(landscape.minima)
