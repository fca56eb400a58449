"""Time goes where validation says that it pays, and a compact model stands in for its ensemble."""

import pickle

import numpy as np
import pytest

import downslope as ds
from downslope.engine.cpu import HAS_QUICK_BFLOAT16
from downslope.tables.fit.blending import blend
from downslope.tables.fit.heads import NumberHead
from downslope.tables.fit.knots import ramps_for

X, X_NEW = np.random.default_rng(0).uniform(-2, 2, (2, 600, 3))
NOISE = np.random.default_rng(1).normal(size=600)


def wavy(X):
    return np.sin(3 * X[:, 0]) * X[:, 1] + X[:, 2]


def test_networks_grow_where_size_is_the_limit_and_not_where_noise_is():
    def has_grown(y):
        model = ds.TabularRegressor().fit(X, y).model_
        return any(member.design.startswith("larger") for member in model.members)

    assert has_grown(wavy(X))
    assert not has_grown(X[:, 0] + NOISE)


def test_a_blend_drops_what_adds_nothing():
    y, one, other, third = np.random.default_rng(0).normal(size=(4, 5000, 1))
    head = NumberHead((0.0,), (1.0,), (-9.0,), (9.0,))
    factors, loss = blend(np.array([y + one, y + other, y + one + third / 100, 5 * third]), y, None, head)
    assert np.count_nonzero(factors) == 2
    assert factors[1] == pytest.approx(0.5, abs=0.11)
    assert loss == pytest.approx(0.5, abs=0.05)  # the variance of the mean of two independent errors


def test_a_compact_regressor_is_one_network_with_nearly_the_same_error(tmp_path):
    y = wavy(X) + 0.3 * NOISE
    whole, compact = (ds.TabularRegressor(effort="fast", compact=flag).fit(X, y) for flag in (False, True))
    assert len(compact.model_.members) == 1 < len(whole.model_.members)
    truth = wavy(X_NEW) + 0.3 * NOISE[::-1]
    assert np.std(compact.predict(X_NEW) - truth) < 1.03 * np.std(whole.predict(X_NEW) - truth)
    low, high = compact.predict_interval(X_NEW)
    assert 0.85 < np.mean((low < truth) & (truth < high)) < 0.97
    compact.save(tmp_path / "model.safetensors")
    for copy in (ds.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(compact))):
        np.testing.assert_array_equal(copy.predict(X_NEW), compact.predict(X_NEW))


def test_a_compact_classifier_keeps_the_probabilities():
    y = np.digitize(X[:, 0] + NOISE, [-1, 1])
    whole, compact = (ds.TabularClassifier(effort="fast", compact=flag).fit(X, y) for flag in (False, True))
    assert np.abs(compact.predict_proba(X_NEW) - whole.predict_proba(X_NEW)).mean() < 0.01


def test_a_compact_model_of_counts_keeps_their_total_and_their_exposure():
    data = {"x": X[:, 0], "years": 2.5 + X[:, 1]}
    y = np.random.default_rng(0).poisson(np.exp(data["x"]) * data["years"])
    model = ds.TabularRegressor(effort="fast", compact=True, loss="poisson", exposure="years").fit(data, y)
    assert model.predict(data).sum() == pytest.approx(y.sum(), rel=1e-4)
    np.testing.assert_allclose(model.predict(data | {"years": 2 * data["years"]}), 2 * model.predict(data), rtol=1e-4)


def test_precision_is_mixed_unless_asked():
    default, mixed, full = (
        ds.TabularRegressor(effort="fast", precision=name).fit(X, X.sum(1)).predict(X)
        for name in (None, "mixed", "full")
    )
    np.testing.assert_array_equal(default, mixed)
    assert np.array_equal(mixed, full) != HAS_QUICK_BFLOAT16
    np.testing.assert_allclose(mixed, full, atol=0.1)
    with pytest.raises(ds.InputError, match="precision"):
        ds.TabularRegressor(precision="half").fit(X, X[:, 0])


def test_ramps_have_a_mean_of_zero():
    ordered = np.sort([NOISE, NOISE.round(), NOISE.clip(min=1), np.zeros(600)]).astype(np.float32)
    for x, ramps in zip(ordered, ramps_for(ordered, 8), strict=True):
        centre, slope, low, high = ramps[1:].T
        np.testing.assert_allclose(np.clip((x[:, None] - centre) * slope, low, high).mean(axis=0), 0, atol=1e-5)
        assert np.count_nonzero(slope) >= min(len(np.unique(x)) - 1, 4)
