"""Effects add up, are near the exact Shapley values, and owe nothing to the other rows."""

from itertools import permutations

import kept
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DataWarning")


def table(n_rows, n_noise=0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (n_rows, 3 + n_noise))).add_prefix("x")
    X["shop"] = [f"shop {code}x" for code in rng.integers(20, size=n_rows)]
    X.loc[::9, "x2"] = np.nan
    return X, 2 * X["x0"] ** 2 + 3 * X["x0"] * X["x1"] + X["x2"].fillna(1) + (X["shop"] < "shop 2")


def exact_shapley(predict, rows, background, names):
    """By the definition, with each column of the background shuffled on its own."""
    background = background.apply(lambda cells: cells.sample(frac=1, random_state=sum(cells.name.encode())).to_numpy())
    worth, gains = {}, np.zeros((len(rows), len(names)))

    def value(known):
        if known not in worth:
            mixed = pd.concat([background.assign(**row[list(known)]) for _, row in rows.iterrows()])
            worth[known] = predict(mixed).reshape(len(rows), -1).mean(axis=1)
        return worth[known]

    for order in (orders := list(permutations(names))):
        for i, name in enumerate(order):
            gains[:, names.index(name)] += value(frozenset(order[: i + 1])) - value(frozenset(order[:i]))
    return gains / len(orders)


@pytest.mark.parametrize("most_walked", [32, 0])
def test_effects_add_up_and_are_near_shapley_values(most_walked, monkeypatch):
    monkeypatch.setattr("downslope.tables.fit.shapley._MOST_WALKED", most_walked)
    X, y = table(1500)
    model = ds.TabularRegressor(effort="fast").fit(X, y)
    effects = model.explain(X[:10])[:, 0]
    np.testing.assert_allclose(effects.sum(axis=1) + model.model_.base_value, model.predict(X[:10]), atol=1e-4)
    np.testing.assert_allclose(model.explain(X[3:4])[0, 0], effects[3], atol=1e-6)
    exact = exact_shapley(model.predict, X[:10], X[:300], list(X))
    assert np.abs(effects - exact).mean() < 0.2 * np.abs(exact).mean()


@pytest.mark.parametrize("n_noise", [0, 40])
def test_effects_add_up_under_every_head(n_noise):
    X, y = table(400, n_noise)
    X["years"], quick = np.linspace(0.1, 2, 400), {"effort": "fast", "epochs": 3}
    for regressor in (
        ds.TabularRegressor(loss="poisson", exposure="years", **quick).fit(X, np.exp(y / 2) * X["years"]),
        ds.TabularRegressor(**quick).fit(X, np.c_[y.clip(0, 1), -y]),
    ):
        parts = regressor.explanation(X[:20])
        np.testing.assert_allclose(parts["values"].sum(1) + parts["base_values"], regressor.predict(X[:20]), atol=1e-4)
    for labels in (y > 2, np.digitize(y, [0.5, 2])):
        classifier = ds.TabularClassifier(**quick).fit(X, labels)
        odds, parts = logit(classifier.predict_proba(X[:20])), classifier.explanation(X[:20])
        wanted = odds if odds.shape[1] > 2 else odds[:, 1]
        np.testing.assert_allclose(parts["values"].sum(axis=1) + parts["base_values"], wanted, atol=1e-3)
        base = classifier.model_.base_value[odds.argmax(axis=1)]
        np.testing.assert_allclose(classifier.explain(X[:20]).sum(axis=(1, 2)) + base, odds.max(axis=1), atol=1e-3)


def test_plots_get_the_names_of_categories():
    X = pd.DataFrame({"zone": pd.Categorical([0, 30, 7] * 20), "x": np.cos(np.arange(60))})
    model = ds.TabularRegressor(effort="fast", epochs=1).fit(X, np.sin(np.arange(60) * 3))
    shown = model.explanation(pd.DataFrame({"zone": [30, -0.0, 8, None], "x": 0.5}))["display_data"]
    assert shown[:, 0].tolist() == ["30", "0", "(new)", "(blank)"]
    assert shown[:, 1].tolist() == pytest.approx([0.5] * 4)


def test_importances_follow_the_columns_of_x():
    X, _ = table(1000)
    X.insert(0, "same", 1)
    model = ds.TabularRegressor(effort="fast").fit(X, 3 * X["x0"] + X["x1"])
    np.testing.assert_allclose(model.feature_importances_, [0, 0.75, 0.25, 0, 0], atol=0.03)
    assert not hasattr(ds.TabularRegressor(), "feature_importances_")


def test_a_model_of_the_first_release_explains_from_its_typical_row():
    model = ds.load(kept.FOLDER / "1/classes.safetensors")
    typical = np.array([[seen.typical for seen in model.encoder.seen]], np.float32)
    np.testing.assert_allclose(model.base_value, logit(model.answers(typical)[0]), atol=1e-3)
