"""The steps themselves, on problems that are written in NumPy."""

import numpy as np
import pytest
from scipy import optimize

import downslope as ds
from downslope.nn.curvature import Point


def kinked(x):
    return abs(x[0] - 1) + 10 * abs(x[1] - x[0] ** 2)


@pytest.mark.parametrize("memory", [2, 10])
@pytest.mark.parametrize("seed", range(5))
def test_lbfgs_takes_scipys_steps(seed, memory):
    start, theirs = np.random.default_rng(seed).normal(0, 2, 6), []
    options = {"maxiter": 25, "maxcor": memory, "ftol": 0, "gtol": 0}
    found = optimize.minimize(
        optimize.rosen, start, jac=optimize.rosen_der, method="L-BFGS-B", options=options, callback=theirs.append
    )
    assert found.nfev > found.nit + 1  # Some line search took more than one try.
    ours = ds.minimize(optimize.rosen, start, ds.LBFGS(memory), 25, gradient=optimize.rosen_der)
    np.testing.assert_allclose(ours.points[1:], theirs, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_lbfgs_goes_on_as_long_as_it_makes_progress_and_then_stays(scale):
    path = ds.minimize(
        lambda x: scale * optimize.rosen(x), [-1.2, 1], "lbfgs", 200, gradient=lambda x: scale * optimize.rosen_der(x)
    )
    assert (path.points.shape, path.diverged) == ((201, 2), False)
    assert (np.diff(path.values) <= 0).all()
    np.testing.assert_allclose(path.points[100:], 1, atol=1e-12)


def test_lbfgs_steps_back_from_where_the_function_is_not_defined():
    path = ds.minimize(lambda x: 100 * x[0] - np.log(x[0]), [0.5], ds.LBFGS(), 50)
    assert path.points[-1] == pytest.approx([0.01], rel=1e-5)


def test_lbfgs_never_climbs_at_a_kink():
    values = ds.minimize(kinked, [-1.2, 1], ds.LBFGS(), 50).values
    assert (np.diff(values) <= 0).all()
    assert values[-1] < values[0] / 2


@pytest.mark.parametrize(
    ("optimizer", "options", "message"),
    [
        (ds.LevenbergMarquardt(), {}, "needs the residuals"),
        (ds.LBFGS(), {"clip_norm": 1}, "Leave clip_norm out"),
        (ds.LBFGS(), {"schedule": ds.CosineDecay(5)}, "Leave the schedule out"),
    ],
)
def test_minimize_refuses_what_does_not_apply(optimizer, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.minimize(kinked, [0, 0], optimizer, **options)


class Valley:
    """Rosenbrock's, as the residuals 1 − x and steepness (y − x²)."""

    def __init__(self, steepness):
        self.steepness = steepness

    def r(self, w):
        return np.array([1 - w[0], self.steepness * (w[1] - w[0] ** 2)])

    def J(self, w):
        return np.array([[-1, 0], [-2 * self.steepness * w[0], self.steepness]])

    def normal_equations(self, w):
        return np.tril(self.J(w).T @ self.J(w)), self.J(w).T @ self.r(w)

    def look_ahead(self, w, d):
        return self.r(w + d) @ self.r(w + d) / 2, self.J(w).T @ self.r(w + d)


@pytest.mark.parametrize("corrections", [0, 1])
def test_the_first_correction_is_the_geodesic_acceleration(corrections):
    valley, w, mu = Valley(10), np.array([-1.0, 1.0]), 1.3
    J = valley.J(w)
    damped = J.T @ J + mu * np.eye(2)
    v = np.linalg.solve(damped, -J.T @ valley.r(w))
    u = np.linalg.solve(damped, -J.T @ [0, -2 * 10 * v[0] ** 2])
    at = Point(w, valley.look_ahead(w, 0)[0], memory=(np.array([mu]),))
    to = ds.LevenbergMarquardt(corrections=corrections).step(valley, at)
    np.testing.assert_allclose(to.w, w + v + corrections * u / 2)


def test_each_order_of_correction_gets_along_a_narrow_valley_in_fewer_steps():
    counts = []
    for corrections in 0, 1, 10:
        optimizer, valley, path = ds.LevenbergMarquardt(corrections=corrections), Valley(1e5), []
        at = optimizer.start(valley, np.array([-1.2, 1]))
        while at:
            path.append(at)
            at = optimizer.step(valley, at)
        np.testing.assert_allclose(path[-1].w, 1)
        assert (np.diff([point.loss for point in path]) < 0).all()
        counts.append(len(path))
    assert counts[0] > 3 * counts[1] > 3 * counts[2]


@pytest.mark.parametrize(
    "make", [lambda: ds.LBFGS(0), lambda: ds.LevenbergMarquardt(0), lambda: ds.LevenbergMarquardt(corrections=-1)]
)
def test_settings_are_checked(make):
    with pytest.raises(ds.InputError):
        make()
