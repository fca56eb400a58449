import numpy as np
import pytest
from scipy.optimize import approx_fprime

import downslope as ds
from downslope.landscapes import canyon, rosenbrock, saddle

LANDSCAPES = [canyon, saddle, rosenbrock, canyon.turned(45), saddle.turned(-120)]
each_landscape = pytest.mark.parametrize("landscape", LANDSCAPES, ids=lambda landscape: landscape.formula)


@each_landscape
def test_the_slope_is_the_gradient_of_the_height(landscape):
    for point in np.random.default_rng(0).uniform(-2, 2, (10, 2)):
        np.testing.assert_allclose(landscape.slope(*point), approx_fprime(point, landscape), rtol=1e-4, atol=1e-5)


@each_landscape
def test_the_relief_is_lowest_at_a_minimum(landscape):
    heights, _ = landscape.relief(400)
    row, column = np.unravel_index(heights.argmin(), heights.shape)
    left, right, bottom, top = landscape.bounds
    lowest = left + (right - left) * column / 400, top - (top - bottom) * row / 400
    assert any(minimum == pytest.approx(lowest, abs=0.05) for minimum in landscape.minima)
    assert [landscape(minimum) for minimum in landscape.minima] == pytest.approx([0] * len(landscape.minima))


def test_turning_the_canyon_turns_the_path_of_momentum_and_slows_adam():
    turned, momentum = canyon.turned(30), ds.SGD(0.03, momentum=0.9)
    straight, askew = (landscape.descend(momentum).points @ [1, 1j] for landscape in (canyon, turned))
    np.testing.assert_allclose(askew, straight * np.exp(1j * np.pi / 6), atol=1e-9)
    assert turned.descend(ds.Adam(0.1)).values[-1] > 100 * canyon.descend(ds.Adam(0.1)).values[-1]
    left, right, bottom, top = turned.bounds
    assert (left < turned.start[0] < right, bottom < turned.start[1] < top) == (True, True)
