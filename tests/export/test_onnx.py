import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")


@pytest.fixture
def run_exported(tmp_path):
    def run_exported(model, inputs):
        ds.export_onnx(model, tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)

    return run_exported


@pytest.mark.parametrize(("output", "dtype"), [("softmax", "float32"), ("exp", "float32"), ("identity", "float64")])
def test_a_network_with_every_activation(run_exported, output, dtype):
    activations = [
        "identity",
        "relu",
        ds.LeakyReLU(0.2),
        "sigmoid",
        "tanh",
        "selu",
        "gelu",
        "silu",
        "softplus",
        ds.Sine(2),
    ]
    norms = [i % 2 == 1 for i in range(10)]
    net = ds.Network([3, *[7] * 10, 2], activations, output, dropout=0.3, layer_norm=norms, dtype=dtype)
    rng = np.random.default_rng(0)
    for array in net.parameters.values():
        array += rng.normal(0, 0.1, array.shape)
    X = rng.normal(size=(20, 3)).astype("float32")
    assert np.ptp(net.predict(X), axis=0).min() > 1e-3
    np.testing.assert_allclose(run_exported(net, {"input": X})[0], net.predict(X), atol=2e-5)


def test_a_users_own_activation_is_refused_by_name(tmp_path):
    class Square(ds.Activation):
        def rule(self, z):
            return z * z, 2 * z

    with pytest.raises(ds.InputError, match="Square"):
        ds.export_onnx(ds.Network([2, 3, 1], Square()), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def tables():
    """Training rows with every kind of column, new rows with surprises, and those as ONNX inputs."""
    rng = np.random.default_rng(0)
    when = pd.Timestamp("1969-03-01") + pd.to_timedelta(rng.integers(0, 24 * 900, 400), unit="h")
    frame = pd.DataFrame({"when": when, "prediction": rng.normal(1e9, 2, 400), "Add0": rng.exponential(size=400)})
    frame["town"], frame["size"] = rng.choice([f"t{i}" for i in range(30)], 400), rng.choice(["S", "M", ""], 400)
    frame["tiny"] = rng.normal(size=400) * 1e-50
    frame.loc[::17, "Add0"] = -99
    y = frame["prediction"] - 1e9 + when.day_of_week + when.hour / 6 + frame["town"].str.len() + (frame["size"] == "S")
    new = frame[:60].copy()
    new.loc[1, ["town", "size"]], new.loc[2, "town"], new.loc[3, "when"] = "new", "", pd.NaT
    new.loc[4:6, "prediction"] = [np.nan, np.inf, -1e300]
    inputs = {name: column.to_numpy() for name, column in new.items()}
    inputs["when"] = ((new["when"] - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    return frame, y, new, inputs


def test_regression_with_its_encoding_and_ensemble(run_exported, tables):
    frame, y, new, inputs = tables
    model = ds.TabularRegressor(epochs=8, missing=[-99]).fit(frame, np.c_[y, 100 * y**2])
    np.testing.assert_allclose(run_exported(model, inputs)[0] / [1, 1e3], model.predict(new) / [1, 1e3], atol=1e-3)


@pytest.mark.parametrize(("labels", "threshold"), [(["lo", "mid", "hi"], None), ([-1, -1, 7], 0.1)])
def test_classification_with_its_labels_and_threshold(run_exported, tables, labels, threshold):
    frame, y, new, inputs = tables
    model = ds.TabularClassifier(epochs=8, threshold=threshold).fit(frame, np.take(labels, pd.qcut(y, 3).cat.codes))
    predicted, probabilities = run_exported(model.model_, inputs)
    np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-3)
    assert predicted.tolist() == model.predict(new).tolist()


ROWS = np.random.default_rng(0).standard_normal((50, 3))
TARGETS = {
    "words": np.array(["ash", "elm", "oak"], object)[ROWS.argmax(axis=1)],
    "flags": ROWS[:, 0] > 0,
    "signs": np.sign(ROWS[:, 0]).astype(int),
    "one class": np.full(50, 7.0),
    "several labels": (ROWS > 0).astype(int),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("y", TARGETS.values(), ids=TARGETS)
def test_an_mlp_classifier_has_its_labels(run_exported, y):
    model = ds.MLPClassifier(8, max_iter=30, learning_rate_init=0.02, random_state=0).fit(ROWS, y)
    labels, probabilities = run_exported(model, {"input": ROWS.astype(np.float32)})
    assert labels.tolist() == model.predict(ROWS).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(ROWS), atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_mlp_regressor(run_exported):
    model = ds.MLPRegressor("poisson", 8, max_iter=5, random_state=0).fit(ROWS, ROWS[:, :2] ** 2)
    (found,) = run_exported(model, {"input": ROWS.astype(np.float32)})
    np.testing.assert_allclose(found, model.predict(ROWS), rtol=1e-5)
