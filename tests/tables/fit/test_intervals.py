"""Intervals hold the truth as often as they say, wherever a row lies, and are no wider than they need to be."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import downslope as ds
from downslope.tables.fit.encoding import Encoder, Scaled
from downslope.tables.fit.noise import fit_noise

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DataWarning")
seeds = st.integers(0, 2**32 - 1)


def covered(model, X, y):
    low, high = model.predict_interval(X)
    return (low <= y) & (y <= high), high - low


@pytest.mark.parametrize("cause", ["number", "two numbers", "category", "size of the target"])
@settings(max_examples=2, derandomize=True, deadline=None)
@given(seed=seeds, ratio=st.floats(2, 9))
def test_widths_follow_the_noise(cause, seed, ratio):
    rng, n = np.random.default_rng(seed), 4000
    X = pd.DataFrame(rng.uniform(-1, 1, (2 * n, 3)), columns=list("abc"))
    X["shop"] = [f"shop {code}" for code in rng.integers(30, size=2 * n)]
    is_noisy = {
        "number": X["a"] > 0.3,
        "two numbers": (X["a"] > 0) & (X["b"] > 0),
        "category": X["shop"].str.len() == 6,
        "size of the target": X["c"] > 0,
    }[cause].to_numpy()
    noise = np.where(is_noisy, 0.2 * ratio, 0.2)
    y = 2 * X["c"].to_numpy() + noise * rng.normal(size=2 * n)
    model = ds.TabularRegressor(effort="fast", epochs=8).fit(X[:n], y[:n])
    (low, high), (_, std) = model.predict_interval(X[n:]), model.predict(X[n:], return_std=True)
    truth = norm(2 * X["c"][n:], noise[n:])
    inside = truth.cdf(high) - truth.cdf(low)  # the chance itself, without the luck of one draw
    for region in (is_noisy[n:], ~is_noisy[n:]):
        assert 0.85 < inside[region].mean() < 0.95
        assert np.median(std[region] / noise[n:][region]) == pytest.approx(1, abs=0.2)


def test_even_noise_seldom_gets_steps():
    rng = np.random.default_rng(0)
    encoder = Encoder(tuple(Scaled(i, "value", 0, 0, 1) for i in range(8)), (), (), ())
    tables = [(rng.normal(size=(600, 8)).astype(np.float32), rng.standard_t(4, 600)) for _ in range(40)]
    assert sum(bool(fit_noise(encoder, inputs, errors)) for inputs, errors in tables) <= 4


@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=seeds, power=st.sampled_from([1, 2]), scale=st.sampled_from([-1e-3, 2, 1e5]), side=st.sampled_from([-1, 1]))
def test_beyond_the_range_a_trend_may_go_on(seed, power, scale, side):
    rng = np.random.default_rng(seed)
    x, new = rng.uniform(0, 1, 600), rng.uniform(1, 2, 200)
    model = ds.TabularRegressor(effort="fast").fit({"x": side * x}, scale * (x**power + rng.normal(0, 0.01, 600)))
    truth = scale * (new**power + rng.normal(0, 0.01, 200))
    inside, widths = covered(model, {"x": side * new}, truth)
    assert inside.mean() > 0.75
    assert np.median(widths / 2 / np.abs(truth)) < 0.75


@settings(max_examples=4, derandomize=True, deadline=None)
@given(seed=seeds, growth=st.floats(-0.05, 0.1))
def test_future_months_are_covered_and_times_cost_nothing(seed, growth):
    rng, years = np.random.default_rng(seed), np.arange(144) / 12
    X = pd.DataFrame({"month": pd.date_range("2001", periods=144, freq="MS")})
    y = 100 * np.exp(growth * years + 0.15 * np.sin(2 * np.pi * years) + rng.normal(0, 0.02, 144))
    model = ds.TabularRegressor(effort="fast").fit(X[:120], y[:120], times=X["month"][:120])
    inside, widths = covered(model, X[120:], y[120:])
    assert inside.mean() >= 0.75
    assert np.median(widths / y[120:]) < 0.5
    np.testing.assert_array_equal(model.predict(X), model.fit(X[:120], y[:120]).predict(X))


def test_they_widen_for_an_unknown_value_as_far_as_its_column_matters():
    rng, n = np.random.default_rng(0), 2000
    size, kind, shop = rng.uniform(0, 10, n), rng.integers(5, size=n), rng.integers(40, size=n)
    X = pd.DataFrame({"size": size, "kind": kind, "shop": shop, "idle": rng.normal(size=n)})
    X[["kind", "shop"]] = "no. " + X[["kind", "shop"]].astype(str)
    y = size + 2 * kind + 3 * np.sin(7 * shop) + rng.normal(0, 0.3, n)
    model = ds.TabularRegressor(effort="fast").fit(X[:1500], y[:1500])
    for change in ({"size": np.nan}, {"kind": "new"}, {"kind": None}, {"shop": "new"}, {"idle": np.nan}):
        new = X[1500:].assign(**change)
        inside, widths = covered(model, new, y[1500:])
        assert inside.mean() > 0.85
        assert widths.mean() < 4.5 * np.sqrt(np.mean((model.predict(new) - y[1500:]) ** 2))  # 3.3 if they are normal


def test_a_gap_in_the_data_widens_them_and_rows_are_independent():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 300), rng.uniform(7, 10, 300)]
    model = ds.TabularRegressor(effort="fast").fit(x[:, None], np.c_[np.sin(x) + rng.normal(0, 0.05, 600)])
    new = np.array([[1.5], [5], [30], [np.nan], [-np.inf]])
    predictions, std = model.predict(new, return_std=True)
    assert predictions.shape == std.shape == (5, 1)
    assert np.isfinite(std).all()
    assert std[1] > 3 * std[0]
    np.testing.assert_allclose(std[:, 0], [model.predict([row], return_std=True)[1][0, 0] for row in new], rtol=1e-3)
    low, high = model.predict_interval(new[:1], 0.8)
    assert high - low == pytest.approx(2 * NormalDist().inv_cdf(0.9) * std[:1], rel=0.2)
