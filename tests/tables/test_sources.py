"""The command, the estimators, the sweep and the ONNX file agree on a table, and all say what they leave out."""

import json
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import downslope as ds
from downslope.cli import main
from downslope.tables.dataset import Roles
from downslope.tables.reading.table import ReadOptions
from downslope.tables.sources import frame_dataset

LABELS = [
    [0, 1],
    [10, 2, -1],
    [True, False],
    ["Yes", "yes", "no"],
    ["no", "Other", "Yes"],
    [" a", "a", "b "],
    [1.0, 3.0],
]
SPELLINGS = [
    [" Private", "Private", "State "],
    ["SELF", "Self", "Self", "town"],
    ["01", "1", "002"],
    ["?", "a", "", "b"],
]
ONE_TRIAL = {"trials": 1, "folds": 2, "space": {"epochs": 1, "width": 4, "layers": 1, "activation": "relu"}}


@pytest.fixture
def interfaces(tmp_path, capsys):
    """Each takes a frame with the column "y", and returns a model and its notices."""

    def command(frame):
        frame.to_csv(tmp_path / "t.csv", index=False)
        options = ["--effort", "fast", "--epochs", "2", "--task", "classification", "--holdout", "0", "--json"]
        with pytest.raises(SystemExit, match="0"):
            main(["fit", str(tmp_path / "t.csv"), "--target", "y", "--out", str(tmp_path / "m.safetensors"), *options])
        return ds.load(tmp_path / "m.safetensors"), json.loads(capsys.readouterr().out)["notices"]

    def in_python(fit):
        def run(frame):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                model = fit(frame)
            return model, [str(warning.message) for warning in caught if warning.category is ds.DataWarning]

        return run

    estimator = ds.TabularClassifier(effort="fast", epochs=2)
    return {
        "command": command,
        "estimator": in_python(lambda frame: estimator.fit(frame.drop(columns="y"), frame["y"]).model_),
        "sweep": in_python(lambda frame: ds.sweep(frame, "y", task="classification", **ONE_TRIAL).model),
    }


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(LABELS), st.sampled_from(SPELLINGS), st.sampled_from([3, 25]), st.integers(0, 2**32 - 1))
def test_all_interfaces_agree(interfaces, tmp_path, labels, spellings, n_shops, seed):
    rng, n = np.random.default_rng(seed), 150
    x = np.where(rng.random(n) < 0.3, 999_999, rng.normal(size=n).round(3))
    shops = [f"{rng.choice(['shop', 'shop', 'sHop'])} {code}x" for code in rng.integers(n_shops, size=n)]
    X = pd.DataFrame({"x": np.where(rng.random(n) < 0.1, np.nan, x), "kind": rng.choice(spellings, n), "shop": shops})
    frame = X.assign(y=rng.choice(labels, n))
    command, estimator, sweep = (fit(frame)[0] for fit in interfaces.values())
    np.testing.assert_array_equal(estimator.predict_proba(X), command.predict_proba(X))
    assert estimator.classes.tolist() == sweep.classes.tolist() == sorted(sweep.classes.tolist())
    assert set(estimator.classes.tolist()) <= set(labels)
    assert sweep.schema == estimator.schema
    ds.export_onnx(estimator, tmp_path / "m.onnx")
    inputs = {name: X[name].to_numpy() for name in estimator.features}
    _, probabilities = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)
    np.testing.assert_allclose(probabilities, estimator.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("name", ["command", "estimator", "sweep"])
def test_each_says_what_it_leaves_out_and_when_it_learns_nothing(interfaces, name):
    rng = np.random.default_rng(0)
    y = rng.choice(["a", "b"], 200).astype(object)
    y[:3] = None
    frame = pd.DataFrame({"order_id": np.arange(200), "same": "k", "x": rng.normal(size=200), "y": y})
    said = " ".join(interfaces[name](frame)[1])
    for words in ('an ID: "order_id"', 'in every row: "same"', "Left out 3 rows", "no better than a baseline"):
        assert words in said
    assert ("--categorical" in said, "categorical=" in said) == (name == "command", name != "command")


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
@pytest.mark.parametrize("pick", [lambda f: f["b"], lambda f: f["b"].to_numpy(), lambda f: f[["b"]]])
def test_a_target_that_is_still_a_column_is_refused_with_advice_that_works(pick):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    for fit in (
        lambda **more: ds.TabularRegressor(effort="fast", epochs=1, **more).fit(frame, pick(frame)).model_,
        lambda **more: ds.sweep(frame, pick(frame), **ONE_TRIAL, **more).model,
    ):
        with pytest.raises(ds.InputError, match=r'still holds the target, "b".* drop="b"'):
            fit()
        assert fit(drop="b").features == ["a"]


def test_a_lazy_frame_whose_order_changes_keeps_its_labels():
    rng = np.random.default_rng(0)
    frame = pl.LazyFrame({"x": [0.5, 1.5, 2.5] * 20, "y": ["a", "b", "c"] * 20})
    shuffled = frame.map_batches(lambda rows: rows[rng.permutation(60)])
    dataset, _ = frame_dataset(shuffled, Roles(("y",)), ReadOptions())
    x = dataset.schema.features[0].uncentred(dataset.values[:, 0])
    assert set(zip(x, dataset.labels[dataset.y[:, 0].astype(int)], strict=True)) == {(0.5, "a"), (1.5, "b"), (2.5, "c")}
