"""A planted signal is learned, whatever column it is in, and a user is told when nothing is."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import downslope as ds

KINDS = ["category", "code", "number", "skewed", "far cluster", "beside 999999", "blank", "flag", "weekday"]


def planted(kind, n_levels, n_rows, rng):
    """A column, and its effect on the target."""
    level, x = rng.permutation(n_rows) % n_levels, rng.normal(size=n_rows)
    is_odd = rng.random(n_rows) < 0.3
    days = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D")
    effects = rng.permutation(np.linspace(-1.7, 1.7, n_levels))
    return {
        "category": ([f"kind {code}x" for code in level], effects[level]),
        "code": ([f"{code:05}" for code in level], effects[level]),
        "number": (1e6 + x, x),
        "skewed": (np.exp(4 * x), x),
        "far cluster": (np.where(rng.random(n_rows) < 0.8, 0, 1) * (1000 + x), x),
        "beside 999999": (np.where(is_odd, 999_999, x), np.where(is_odd, 0, x)),
        "blank": (np.where(is_odd, np.nan, x), 2.0 * is_odd),
        "flag": (is_odd, 2.0 * is_odd),
        "weekday": (days, 2.0 * (days.day_of_week >= 5)),
    }[kind]


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    kinds=st.lists(st.sampled_from(KINDS), min_size=1, max_size=3),
    names=st.permutations(["a", "Größe", "x 1", "店", "y", "value"]),
    n_levels=st.sampled_from([2, 16, 17, 60, 150]),
    n_rows=st.sampled_from([400, 900]),
    is_classes=st.booleans(),
    seed=st.integers(0, 2**32 - 1),
)
@example(["category", "category"], "ab", 17, 400, False, 0)
@example(["category"], "a", 150, 400, True, 0)
@example(["far cluster"], "a", 2, 400, False, 0)
@example(["beside 999999"], "a", 2, 400, False, 0)
@example(["blank"], "a", 2, 400, False, 0)
def test_a_planted_signal_is_learned(kinds, names, n_levels, n_rows, is_classes, seed):
    rng = np.random.default_rng(seed)
    n_rows = max(n_rows, 8 * n_levels * len(kinds))
    columns = [planted(kind, n_levels, n_rows, rng) for kind in kinds]
    X = pd.DataFrame({name: cells for name, (cells, _) in zip(names, columns, strict=False)})
    y = sum(np.where(np.asarray(cells) == 0, 0, effect) for cells, effect in columns) + rng.normal(0, 0.02, n_rows)
    if is_classes:
        model = ds.TabularClassifier(effort="fast", holdout=0.2).fit(X, y > np.mean(y) + 0.25)
        assert model.metrics_["log_loss"] < 0.6 * model.baseline_["log_loss"]
    else:
        assert ds.TabularRegressor(effort="fast", holdout=0.2).fit(X, y).metrics_["r2"] > 0.8


@pytest.mark.parametrize("kind", [ds.TabularRegressor, ds.TabularClassifier])
def test_a_notice_tells_noise_from_a_weak_signal(kind):
    def is_noticed(strength, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 3))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            kind(effort="fast", epochs=8).fit(X, np.sign(strength * X[:, 0] + rng.normal(size=600)))
        return any("no better than a baseline" in str(warning.message) for warning in caught)

    assert sum(is_noticed(0, seed) for seed in range(6)) >= 5
    assert not any(is_noticed(1, seed) for seed in range(3))
