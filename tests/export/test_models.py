"""Each kind of model predicts in ONNX and in C what it does in Python."""

import json

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from compilers import in_c
from gymnasium import spaces

import downslope as ds
from downslope.playground.model import Meaning
from downslope.tables.schema.columns import Column

pytestmark = [
    pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.fixture
def run_exported(tmp_path):
    def run_exported(model, inputs, names=None):
        ds.export_model(model, tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "model.onnx").run(names, inputs)

    return run_exported


def operators_in(folder):
    return [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]


def shaken(model):
    rng = np.random.default_rng(0)
    for array in model.parameters.values():
        array += rng.normal(0, 0.1, array.shape)
    return model


ACTIVATIONS = ["identity", "relu", ds.LeakyReLU(0.2), "sigmoid", "tanh", "selu", "gelu", "silu", "softplus", ds.Sine(2)]


@pytest.mark.parametrize(("output", "dtype"), [("softmax", "float32"), ("exp", "float32"), ("identity", "float64")])
def test_a_network_with_every_activation(run_exported, tmp_path, output, dtype):
    norms = [i % 2 == 1 for i in range(10)]
    net = shaken(ds.Network([3, *[7] * 10, 2], ACTIVATIONS, output, dropout=0.3, layer_norm=norms, dtype=dtype))
    X = np.random.default_rng(0).normal(size=(20, 3)).astype("float32")
    assert np.ptp(net.predict(X), axis=0).min() > 1e-3
    np.testing.assert_allclose(run_exported(net, {"input": X})[0], net.predict(X), atol=2e-5)
    operators = operators_in(tmp_path)
    assert [operators.count(name) for name in ("LayerNormalization", "Relu", "LeakyRelu", "Selu")] == [5, 1, 1, 1]
    assert operators.count("Softmax") == (output == "softmax")
    found = in_c(net, tmp_path, "clang" if output == "exp" else "gcc")(input=X)["output"]
    np.testing.assert_allclose(found, net.predict(X), atol=200 * np.finfo(dtype).eps, rtol=0, strict=True)


def test_what_only_resembles_an_operator_of_onnx_keeps_its_own_equation(run_exported):
    def equation(o, x):
        def selu(z):
            return 1.05 * o.where(z > 0, z, 1.6732632423543772 * o.expm1(z))

        centred, slopes = x - o.sum(x, 1, keepdims=True) / 2, np.array([0.1, 0.2, 0.3])
        norm = centred / o.sqrt(o.sum(centred**2, 1, keepdims=True) / 2 + 0.1) * slopes + slopes
        return [selu(x), norm, o.where(x > 0, x, slopes * x), o.where(x > 0, x, 0.1 * o.sin(x)), o.maximum(x, 0.5)]

    x, X = ds.Input(3), np.random.default_rng(0).normal(size=(9, 3)).astype("float32")
    found = run_exported(ds.Model(x, equation(ds.ops, x)), {"input": X})
    np.testing.assert_allclose(found, equation(np, X), atol=1e-5)


def test_several_inputs_and_outputs(run_exported, tmp_path):
    size, town, other = ds.Input(2, "unused name"), ds.Input(1), ds.Input(3, "other")
    h = ds.Dense(1, name="h")(ds.ops.concat([size, ds.Embedding(4, 2, name="towns")(town), other, 1]))
    outputs = {"MatMul3": h, "size": size, "twice": h, "fixed": ds.ops.concat([2, [3, 4]]), "sign": h > 0}
    model, rng = ds.Model({"size": size, "Gather1": town, "": other}, outputs), np.random.default_rng(0)
    X = np.c_[rng.normal(size=(9, 2)), rng.integers(0, 4, 9), rng.normal(size=(9, 3))].astype("float32")
    p = shaken(model).parameters
    z = np.c_[X[:, :2], p["towns.weights"][X[:, 2].astype(int)], X[:, 3:], np.ones(9)] @ p["h.weights"] + p["h.biases"]
    expected = np.c_[z, X[:, :2], z, np.tile([2, 3, 4], (9, 1)), z > 0]

    inputs = {"size": X[:, :2], "Gather1": X[:, 2:3], "other": X[:, 3:]}
    found = run_exported(model, inputs, ["MatMul3", "size_", "twice", "fixed", "sign"])
    np.testing.assert_allclose(np.hstack(found), expected, atol=1e-5)
    in_order = run_exported(ds.Model([town, other], [town, other * 2], seed=0), {"input0": X[:, :1], "other": X[:, 3:]})
    np.testing.assert_array_equal(np.hstack(in_order), np.c_[X[:, 0], 2 * X[:, 3:]])

    predict = in_c(model, tmp_path)
    np.testing.assert_allclose(predict(input=X)["output"], expected, atol=1e-5)
    X[:, 2] = [-1, 4, 0.5, np.nan, np.inf, 1e30, -1e30, -0.5, 3.5]
    assert np.isnan(predict(input=X)["output"][:, 0]).all()


@pytest.mark.parametrize("name", ["model.onnx", "model.c"])
def test_a_users_own_rule_is_refused_by_name_and_the_advice_works(tmp_path, name):
    class Square(ds.Activation):
        def rule(self, z):
            return z * z, 2 * z

    with pytest.raises(ds.InputError, match=r"Square.*function of downslope\.ops"):
        ds.export_model(ds.Network([2, 3, 1], Square()), tmp_path / name)
    assert not list(tmp_path.iterdir())
    ds.export_model(ds.Network([2, 3, 1], lambda z: z * ds.ops.tanh(z)), tmp_path / name)


def test_the_ending_chooses_the_format(tmp_path):
    net = ds.Network([2, 1])
    for export, name in (ds.export_model, "net.cpp"), (ds.export_model, "net.txt"), (ds.export_onnx, "net.c"):
        with pytest.raises(ds.OutputError, match=r"end the name in \.onnx"):
            export(net, tmp_path / name)
    assert not list(tmp_path.iterdir())
    ds.export_model(net, tmp_path / "net")
    onnx.checker.check_model(tmp_path / "net")


# Tables


def table(seed):
    """Training rows with every kind of column, and new rows with surprises."""
    rng = np.random.default_rng(seed)
    when = pd.Timestamp("1969-03-01") + pd.to_timedelta(rng.integers(0, 24 * 900, 400), unit="h")
    frame = pd.DataFrame({"size": rng.choice(["S", "M", "m ", "größer??/", "NA", ""], 400), "when": when})
    frame["prediction"], frame["Add0"] = rng.normal(1e9, 2, 400), rng.exponential(size=400)
    frame["town"] = rng.choice([f"{start} {i}x" for i in range(30) for start in ("town", "town", "tOwn")], 400)
    frame["tiny"] = rng.normal(size=400) * 1e-50
    frame["far"] = np.where(rng.random(400) < 0.3, 999_999, rng.normal(size=400))
    frame.loc[::17, "Add0"] = -99
    y = frame["prediction"] - 1e9 + when.day_of_week + when.hour / 6 + frame["town"].str.len() + (frame["size"] == "S")
    new = frame[:60].copy()
    new.loc[30:, "when"] = pd.Timestamp("1700-01-01") + pd.to_timedelta(rng.integers(0, 24 * 90_000, 30), unit="h")
    new.loc[20:22, "when"] = pd.to_datetime(["2000-02-29", "2100-03-01", "1900-02-28"])
    new.loc[1, ["town", "size"]], new.loc[2, "town"], new.loc[3, "when"] = "new", "", pd.NaT
    new.loc[4:6, "prediction"] = [np.nan, np.inf, -1e300]
    return frame, y, new


def as_inputs(new):
    days = {"when": (new["when"] - pd.Timestamp(0)) / pd.Timedelta(days=1)} if "when" in new else {}
    return {name: column.to_numpy() for name, column in new.assign(**days).items()}


def as_arguments(new):
    columns = as_inputs(new).values()
    groups = {
        "numbers": [c for c in columns if c.dtype != object],
        "categories": [c for c in columns if c.dtype == object],
    }
    return {name: np.stack(group, axis=1) for name, group in groups.items() if group}


SMALL = {"hidden": (8,), "epochs": 8, "effort": "fast"}


def test_regression_with_its_encoding_and_ensemble(run_exported, tmp_path):
    frame, y, new = table(0)
    model = ds.TabularRegressor(epochs=8, missing=[-99], effort="fast").fit(frame, np.c_[y, 100 * y**2])
    assert any(one.knots for one in model.model_.encoder.numbers)
    expected, predict, arguments = model.predict(new) / [1, 1e3], in_c(model, tmp_path), as_arguments(new)
    np.testing.assert_allclose(run_exported(model, as_inputs(new))[0] / [1, 1e3], expected, atol=1e-4)
    np.testing.assert_allclose(predict(**arguments)["output"] / [1, 1e3], expected, atol=1e-4)
    arguments["categories"] = [[f" \t{text}\r\n" if text else None for text in row] for row in arguments["categories"]]
    np.testing.assert_allclose(predict(**arguments)["output"] / [1, 1e3], expected, atol=1e-4)


@pytest.mark.parametrize("options", [{"loss": "poisson", "exposure": "years"}, {"loss": "log"}], ids=str)
def test_regression_on_a_logarithmic_scale(run_exported, tmp_path, options):
    frame, y, new = table(1)
    frame, new = (rows[["size", "far"]].assign(years=np.arange(len(rows)) % 7 + 0.5) for rows in (frame, new))
    new.loc[:1, "years"] = [np.nan, 0]
    model = ds.TabularRegressor(**SMALL, **options).fit(frame, np.abs(y).round())
    np.testing.assert_allclose(run_exported(model, as_inputs(new))[0][:, 0], model.predict(new), 1e-5)
    np.testing.assert_allclose(in_c(model, tmp_path)(**as_arguments(new))["output"][:, 0], model.predict(new), 1e-5)


@pytest.mark.parametrize(
    ("columns", "labels", "threshold"),
    [
        (["town", "size"], ["lo", "mid", "hi"], None),
        (["far", "when"], [-1, -1, 7], 0.1),
        (["town"], [False, True, True], None),
        (["tiny", "size", "prediction"], ["b", "a", "b"], 0.4),
    ],
    ids=str,
)
def test_classification_with_its_labels_and_threshold(run_exported, tmp_path, columns, labels, threshold):
    frame, y, new = table(len(str(columns)))
    frame, new = frame[columns], new[columns]
    model = ds.TabularClassifier(**SMALL, threshold=threshold).fit(frame, np.take(labels, pd.qcut(y, 3).cat.codes))
    predicted, probabilities = run_exported(model.model_, as_inputs(new))
    np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-5)
    assert predicted.tolist() == model.predict(new).tolist()
    found = in_c(model, tmp_path, "clang")(**as_arguments(new))
    np.testing.assert_allclose(found["output"], model.predict_proba(new), atol=1e-5)
    assert found["label"] == [str(label) for label in model.predict(new)]


# MLP estimators

ROWS = np.random.default_rng(0).standard_normal((50, 3))
TARGETS = {
    "words": np.array(["ash", "elm", "oak"], object)[ROWS.argmax(axis=1)],
    "flags": ROWS[:, 0] > 0,
    "signs": np.sign(ROWS[:, 0]).astype(int),
    "one class": np.full(50, 7.0),
    "several labels": (ROWS > 0).astype(int),
}


@pytest.mark.parametrize("y", TARGETS.values(), ids=TARGETS)
def test_an_mlp_classifier_has_its_labels(run_exported, tmp_path, y):
    model = ds.MLPClassifier(8, max_iter=30, learning_rate_init=0.02, random_state=0).fit(ROWS, y)
    labels, probabilities = run_exported(model, {"input": ROWS.astype(np.float32)})
    assert labels.tolist() == model.predict(ROWS).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(ROWS), atol=1e-5)
    found = in_c(model, tmp_path)(input=ROWS)
    assert (found["labels"] if y.ndim > 1 else model.classes_[found["returned"]]).tolist() == labels.tolist()
    np.testing.assert_allclose(found["output"], model.predict_proba(ROWS), atol=1e-13, rtol=0)


def test_an_mlp_regressor(run_exported, tmp_path):
    X = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    model = ds.MLPRegressor("poisson", 8, max_iter=5, random_state=0).fit(X, ROWS[:, :2] ** 2)
    (found,) = run_exported(model, {"input": ROWS.astype(np.float32)})
    np.testing.assert_allclose(found, model.predict(X), rtol=1e-5)
    assert json.loads(onnx.load(tmp_path / "model.onnx").metadata_props[0].value) == ["a", "b", "c"]
    np.testing.assert_allclose(in_c(model, tmp_path)(input=ROWS)["output"], model.predict(X), rtol=1e-13)


# Agents. Their ONNX files are tested with their wrappers and masks, in tests/rl.


class Masked(gymnasium.Env):
    observation_space = spaces.Dict(x=spaces.Box(0, 99, (2,)), action_mask=spaces.MultiBinary(5))
    action_space = spaces.Discrete(5)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        mask = self.np_random.permutation([0, 0, 0, 1, 1]).astype(np.int8)
        return {"x": self.np_random.uniform(0, 99, 2).astype(np.float32), "action_mask": mask}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


def test_an_agent_in_c_obeys_its_mask(tmp_path):
    agent = ds.DQN(env := Masked(), hidden=(8,))
    seen = [env.reset(seed=seed)[0] for seed in range(20)]
    found = in_c(agent, tmp_path)(input=[spaces.flatten(env.observation_space, one) for one in seen])
    np.testing.assert_allclose(found["output"], [agent.q_values(one) for one in seen], atol=1e-5)
    assert found["returned"] == [agent.act(one) for one in seen] != found["output"].argmax(axis=1).tolist()


@pytest.mark.parametrize(("classes", "output"), [((), "identity"), (("no", "yes"), "sigmoid")])
def test_a_model_from_the_playground_takes_its_files_units(run_exported, tmp_path, classes, output):
    axes, ranges = (Column("a", "number"), Column("b", "number")), ((1e9, 1e9 + 4), (-3, 2), (10, 30))
    meaning = Meaning(axes, "y", ranges, classes, tuple(ds.datasets.FEATURES), True, None, None)
    model, X = ds.PlaygroundModel(meaning, "tanh", ds.Network([7, 4, 1], "tanh", output)), ROWS[:, :2] + [1e9, 0]
    expected = model.predict_proba(X) if classes else model.predict(X)[:, None]
    np.testing.assert_allclose(run_exported(model, {"a": X[:, 0], "b": X[:, 1]})[-1], expected, atol=1e-4)
    np.testing.assert_allclose(in_c(model, tmp_path)(input=X)["output"], expected, atol=1e-4)
