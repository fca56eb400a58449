"""Each loss learns what it promises and is scored as scikit-learn scores it, in every interface."""

import json
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import metrics

import downslope as ds
from downslope.cli import main
from downslope.tables.fit.criteria import Criterion

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DataWarning")
Regressor = partial(ds.TabularRegressor, effort="fast")


def policies(n, seed):
    """Rows, and the mean number of claims for each."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(-1, 1, n), "b": rng.uniform(-1, 1, n), "years": rng.uniform(0.01, 3, n)})
    return X, np.exp(1.5 * X["a"] + X["b"] ** 2).to_numpy() * X["years"].to_numpy(), rng


@pytest.mark.parametrize(
    ("criterion", "oracle"),
    [
        (Criterion("poisson"), metrics.mean_poisson_deviance),
        (Criterion("tweedie", power=1.3), partial(metrics.mean_tweedie_deviance, power=1.3)),
        (Criterion("tweedie", power=1.99), partial(metrics.mean_tweedie_deviance, power=1.99)),
        (Criterion("tweedie", power=2), metrics.mean_gamma_deviance),
        (Criterion("quantile", quantile=0.8), partial(metrics.mean_pinball_loss, alpha=0.8)),
        (Criterion("log", shift=1), metrics.root_mean_squared_log_error),
    ],
)
def test_scores_are_scikit_learns_and_the_best_offset_is_best(criterion, oracle):
    rng = np.random.default_rng(0)
    y, predicted, weights = rng.poisson(2, 300) + float(criterion.power == 2), *rng.uniform(0.1, 5, (2, 300))
    found = criterion.scores(y, predicted, weights)[criterion.score_name]
    assert found == pytest.approx(oracle(y, predicted, sample_weight=weights))
    z, targets = criterion.link(predicted), y if criterion.is_deviance else criterion.link(y)
    z = z + criterion.best_offset(z[:, None], targets[:, None], weights)
    nearby = [oracle(y, criterion.unlink(z + step), sample_weight=weights) for step in (0, -0.01, 0.01)]
    assert np.argmin(nearby) == 0


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_predictions_are_proportional_to_the_exposure(loss, tmp_path):
    X, means, rng = policies(4000, 0)
    y = rng.poisson(means) if loss == "poisson" else rng.gamma(2 * rng.poisson(means), 0.5)
    model = Regressor(loss=loss, exposure="years").fit(X[:3000], y[:3000])
    X, means, y = X[3000:], means[3000:], y[3000:]
    predicted, std = model.predict(X, return_std=True)
    assert np.abs(np.log(predicted / means)).mean() < 0.1
    assert np.mean((y - predicted) ** 2) == pytest.approx(np.mean(std**2), rel=0.3)
    np.testing.assert_allclose(model.predict(X.assign(years=1000 * X["years"])), 1000 * predicted, rtol=1e-4)
    np.testing.assert_allclose(model.jacobian(X)[:, 0, 2], predicted / X["years"], rtol=1e-4)
    assert np.median(model.jacobian(X)[:, 0, 0] / predicted) == pytest.approx(1.5, abs=0.3)
    low, high = model.predict_interval(X)
    for part in np.array_split(np.argsort(means), 4):
        assert np.mean(((low <= y) & (y <= high))[part]) > 0.85
    assert np.mean(high - low) < 4 * np.sqrt(1.5 * means).mean()

    X = X.assign(years=np.r_[0, np.nan, X["years"][2:]])
    ds.export_onnx(model, tmp_path / "m.onnx")
    [exported] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {c: X[c].to_numpy() for c in X})
    model.save(tmp_path / "m.safetensors")
    np.testing.assert_allclose(exported[:, 0], ds.load(tmp_path / "m.safetensors").predict(X), rtol=1e-4)
    with pytest.raises(ds.InputError, match='negative, and "years" has -1'):
        model.predict(X.assign(years=-1))


def test_quantiles_hold_where_noise_is_low_and_high_whatever_the_outliers():
    X, _, rng = policies(5000, 1)
    y = X["a"] + (1.2 + X["b"]) * rng.normal(size=5000) + 1e9 * (rng.random(5000) < 0.005)
    for share, settings in (0.9, {"loss": "quantile", "quantile": 0.9}), (0.5, {"loss": "absolute_error"}):
        model = Regressor(**settings).fit(X[:3000], y[:3000])
        assert y[3000:].between(*model.predict_interval(X[3000:], 0.5)).mean() == pytest.approx(0.5, abs=0.06)
        below = pd.Series(norm(X["a"], 1.2 + X["b"]).cdf(model.predict(X)))[3000:]  # the chance, for each row
        for column in "ab":
            np.testing.assert_allclose(below.groupby(X[column][3000:] > 0).mean(), share, atol=0.05)


def test_a_logarithmic_target_has_even_relative_errors():
    X, _, rng = policies(2500, 2)
    y = np.exp(6 * X["a"] + rng.normal(0, 0.2, 2500)).to_numpy()
    model = Regressor(loss="log", holdout=0.2).fit(X[:1500], y[:1500])
    assert model.metrics_["rmsle"] < 0.25
    low, high = model.predict_interval(X[1500:])
    assert np.mean((low <= y[1500:]) & (y[1500:] <= high)) == pytest.approx(0.9, abs=0.04)
    assert np.median(high / low) == pytest.approx(np.exp(2 * 1.645 * 0.2), rel=0.15)
    assert Regressor(loss="log", epochs=1).fit(X, np.floor(y)).model_.head.criterion.shift == 1


def test_the_command_and_the_sweep_take_a_loss(tmp_path, capsys):
    X, means, rng = policies(300, 3)
    frame, out = X.assign(y=rng.poisson(means / 5)), tmp_path / "m.safetensors"
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = f"--target y --loss poisson --exposure years --effort fast --json --out {out} --report {out}.html"
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(tmp_path / "t.csv"), *options.split()])
    said = json.loads(capsys.readouterr().out)
    assert said["metrics"]["poisson_deviance"] < said["baseline"]["poisson_deviance"]
    expected = Regressor(loss="poisson", exposure="years").fit(X, frame["y"]).predict(X)
    np.testing.assert_allclose(ds.load(out).predict(X), expected, rtol=1e-4)

    space = {"epochs": 1, "width": 4, "layers": 1, "activation": "relu"}
    sweep = partial(ds.sweep, frame, "y", trials=1, folds=2, space=space, journal=tmp_path / "j.jsonl", loss="poisson")
    assert "poisson_deviance" in sweep().leaderboard[0]
    assert [sweep().n_resumed, sweep(exposure="years").n_resumed, sweep(loss="quantile").n_resumed] == [1, 0, 0]


@pytest.mark.parametrize(
    ("settings", "first", "words"),
    [
        ({"loss": "poison"}, 1, 'Did you mean "poisson"'),
        ({"quantile": 0.9}, 1, 'Give loss="quantile"'),
        ({"loss": "log"}, -2, '"y" has -2'),
        ({"loss": "tweedie", "power": 2}, 0, "above 0"),
        ({"exposure": "years"}, 1, 'Give loss="poisson"'),
        ({"loss": "poisson", "exposure": "a"}, 1, '"a" has none in'),
        ({"loss": "poisson", "exposure": "years", "drop": "years"}, 1, "another part"),
        ({"loss": "poisson", "exposure": np.ones(20)}, 1, "name of a column"),
    ],
)
def test_a_mistake_is_named(settings, first, words):
    X, means, _ = policies(20, 0)
    with pytest.raises(ds.InputError, match=words):
        Regressor(**settings).fit(X, np.r_[first, means[1:]])
