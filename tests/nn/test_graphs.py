"""Seeded random graphs, each written once and run twice: traced, and in NumPy, whose differences give the slopes."""

from functools import reduce
from types import SimpleNamespace

import numpy as np
import pytest
from compilers import in_c
from scipy import special

import downslope as ds
from downslope.engine.lowering import program


def pick(x, index):
    return np.take_along_axis(x, index.astype(int), axis=1)


def by_rows(function):
    return lambda x: function(x, axis=1, keepdims=True)


NUMPY = SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in ["abs", "clip", "cos", "exp", "expm1", "log", "log1p", "maximum", "minimum", "power", "sin"]
    },
    **{name: getattr(np, name) for name in ["sqrt", "square", "tanh", "where"]},
    **{name: by_rows(getattr(np, name)) for name in ["sum", "mean", "max", "min", "argmax"]},
    logsumexp=by_rows(special.logsumexp),
    softmax=lambda x: special.softmax(x, axis=1),
    log_softmax=lambda x: special.log_softmax(x, axis=1),
    erf=special.erf,
    sigmoid=special.expit,
    softplus=lambda x: np.logaddexp(0, x),
    relu=lambda x: np.maximum(x, 0),
    concat=np.hstack,
    pick=pick,
    one_hot=lambda index, n: 1.0 * (np.arange(n) == index),
)

# Each makes a value as wide as x, from x and y, which is as wide or has one unit.
STEPS = {
    "add": lambda o, x, y: x + y,
    "subtract": lambda o, x, y: 0.3 - x - y,
    "multiply": lambda o, x, y: -x * o.tanh(y),
    "divide": lambda o, x, y: x / (2 + o.cos(y)),
    "power": lambda o, x, y: o.power(o.sigmoid(x), 1.5 + o.sin(y)) + o.tanh(x) ** 3 + 2 ** o.tanh(x),
    "sqrt": lambda o, x, y: o.sqrt(1 + o.square(x)) + o.tanh(y) ** 5,
    "exp": lambda o, x, y: o.exp(o.sin(x)) + o.expm1(-(y**2)),
    "log": lambda o, x, y: o.log(1.5 + o.erf(x)) + o.log1p(o.softplus(y)),
    "abs": lambda o, x, y: o.abs(x) - abs(y - 0.1),
    "relu": lambda o, x, y: o.relu(x) + y,
    "maximum": lambda o, x, y: o.maximum(x, 0.7 * y) + o.minimum(0.2, x),
    "clip": lambda o, x, y: o.clip(x, -0.4, 0.6),
    "where": lambda o, x, y: o.where((x > 0.1) & (y <= 0.5) | ~(x >= -0.9), x * y, o.sin(x)),
    "unsafe branch": lambda o, x, y: o.where(x > 0.1, o.log(x), x),
    "sums": lambda o, x, y: o.tanh(x * o.sum(y)) - o.mean(x * y),
    "maxima": lambda o, x, y: x - o.max(x) + o.min(y * x),
    "softmax": lambda o, x, y: o.softmax(x) + o.log_softmax(x * y) + o.logsumexp(y),
    "pick": lambda o, x, y: o.pick(x * y, o.argmax(x)) + x * o.one_hot(o.argmax(-x), x.shape[1]),
    "slices": lambda o, x, y: o.concat([x[:, 1:], x[:, :1]]) * x[:, -1:] + x[:, ::-1] if x.shape[1] > 1 else x,
    "constants": lambda o, x, y: np.linspace(1, 2, x.shape[1]) * x @ np.tri(x.shape[1]) / x.shape[1],
}


class Traced:
    """Makes each layer once, so that asking for its name again shares its weights."""

    ops = ds.ops

    def __init__(self):
        self.layers = {}

    def layer(self, kind, name, x, *arguments):
        return self.layers.setdefault(name, getattr(ds, kind)(*arguments, name=name))(x)


class InNumPy:
    ops = NUMPY

    def __init__(self, parameters, is_training):
        self.parameters, self.is_training = parameters, is_training

    def layer(self, kind, name, x, *arguments):
        p = SimpleNamespace(**{k.split(".")[1]: v for k, v in self.parameters.items() if k.split(".")[0] == name})
        if kind == "Dense":
            return {"identity": lambda z: z, "relu": NUMPY.relu, "tanh": np.tanh}[arguments[1]](
                x @ p.weights + p.biases
            )
        if kind == "Embedding":
            return p.weights[x.astype(int)].reshape(len(x), -1)
        axis = int(kind == "LayerNorm")
        mean, variance = x.mean(axis, keepdims=True), x.var(axis, keepdims=True)
        if kind == "BatchNorm" and not self.is_training:
            mean, variance = p.means, p.variances
        return (x - mean) / np.sqrt(variance + arguments[0]) * p.gains + p.biases


def random_graph(way, x, seed):
    """Each seed has one of the steps for sure. The last two inputs are codes."""
    rng = np.random.default_rng(seed)
    widths = [1, *rng.choice([2, 3, 8, 17, 70], 2).tolist()]
    values = [x[:, :3], way.layer("Embedding", "codes", x[:, 3:], 4, 2)]
    steps = [*STEPS.values()][seed % len(STEPS)], *rng.choice([*STEPS.values()], 2)

    def any_value(fits=lambda value: True):
        choices = [value for value in values if fits(value)]
        return choices[-1 if rng.random() < 0.5 else rng.integers(len(choices))]

    for step in steps:
        a, width, activation = any_value(), int(rng.choice(widths)), str(rng.choice(["identity", "relu", "tanh"]))
        name = f"{activation} {a.shape[1]} {width}"
        values.append(way.layer("Dense", name, a, width, activation))
        if rng.random() < 0.5:
            values.append(way.layer("Dense", name, way.ops.sin(a), width, activation))
        kind = rng.choice(["", "LayerNorm", "BatchNorm"], p=[0.6, 0.2, 0.2])
        if kind:
            values.append(way.layer(kind, f"{kind} {width}", values[-1], 0.1))
        values.append(
            step(
                way.ops,
                values[-1] + 0.05 * way.ops.sin(x[:, :1] * np.arange(1, width + 1)),
                any_value(lambda v, n=width: v.shape[1] in (1, n)),
            )
        )
    return way.layer("Dense", "last", way.ops.concat([*values[2::2], values[-1], values[1]]), 2, "identity")


def coupled(o):
    return lambda out, y: o.exp(-(out[:, 1:] ** 2)) * (y - out[:, :1]) ** 2 + o.tanh(out[:, 1:])


def slope_along(direction, array, function):
    original, ends = array.copy(), []
    for step in (1e-6, -1e-6):
        array[...] = original + step * direction
        ends.append(function())
    array[...] = original
    return (ends[0] - ends[1]) / 2e-6


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize("seed", range(len(STEPS)))
def test_a_step_of_training_follows_central_differences(seed, monkeypatch):
    rng, x = np.random.default_rng(seed), ds.Input(5)
    monkeypatch.setattr(program, "row_wise_pays", lambda *_: seed % 4 == 3)
    model = ds.Model(x, random_graph(Traced(), x, seed), dtype="float64", seed=seed)
    for array in model.parameters.values():
        array += rng.uniform(-0.3, 0.3, array.shape)
    n_rows = int(rng.choice([5, 37, 150]))
    X = np.hstack([rng.normal(size=(n_rows, 3)), rng.integers(0, 4, (n_rows, 2))])
    y, weights = rng.normal(size=(n_rows, 1)), rng.uniform(0.1, 2, n_rows)

    def expected_loss():
        return np.average(
            coupled(NUMPY)(random_graph(InNumPy(model.parameters, True), X, seed), y)[:, 0], None, weights
        )

    after = model.copy()
    options = {"optimizer": ds.SGD(1), "batch_size": n_rows, "updates": 1, "sample_weight": weights}
    assert ds.train(after, X, y, loss=coupled(ds.ops), **options).loss[0] == pytest.approx(expected_loss(), rel=1e-10)
    for name, array in model.parameters.items():
        if not name.endswith(("means", "variances")):
            direction = rng.normal(size=array.shape) / np.sqrt(array.size)
            found = np.sum((array - after.parameters[name]) * direction)
            assert found == pytest.approx(slope_along(direction, array, expected_loss), 1e-5, 1e-8), name


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize("seeds", [range(0, 5), range(5, 10), range(10, 15), range(15, 20)], ids=str)
def test_predictions_files_and_onnx_agree_with_numpy(seeds, tmp_path):
    import onnxruntime

    for seed in seeds:
        rng, x = np.random.default_rng(seed), ds.Input(5)
        model = ds.Model(x, random_graph(Traced(), x, seed), dtype="float64", seed=seed)
        X = np.hstack([rng.normal(size=(21, 3)), rng.integers(0, 4, (21, 2))])
        expected = random_graph(InNumPy(model.parameters, False), X, seed)
        model.save(tmp_path / "model.safetensors")
        ds.export_onnx(loaded := ds.load(tmp_path / "model.safetensors"), tmp_path / "model.onnx")
        assert loaded.describe() == model.describe()
        (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": X.astype("float32")})
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
        if seed % 5 == 0:  # Each of these compiles kernels of its own.
            np.testing.assert_allclose(loaded.predict(X), expected, rtol=1e-9, atol=1e-12)
            np.testing.assert_array_equal(loaded.predict(X[:1]), loaded.predict(X)[:1])


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize("seed", range(len(STEPS)))
def test_exported_c_agrees_with_numpy(seed, tmp_path):
    dtype, tolerance = [("float64", 1e-11), ("float32", 1e-4)][seed // 2 % 2]
    rng, x = np.random.default_rng(seed), ds.Input(5)
    model = ds.Model(x, random_graph(Traced(), x, seed), dtype=dtype, seed=seed)
    for array in model.parameters.values():
        array += rng.uniform(-0.3, 0.3, array.shape)
    X = np.hstack([rng.normal(size=(21, 3)), rng.integers(0, 4, (21, 2))])
    found = in_c(model, tmp_path, ["gcc", "clang"][seed % 2])(input=X)["output"]
    assert found.dtype == dtype
    np.testing.assert_allclose(found, random_graph(InNumPy(model.parameters, False), X, seed), tolerance, tolerance)


def test_nothing_flows_back_through_a_stopped_gradient_and_ties_share():
    x = ds.Input(3)
    model = ds.Model(x, ds.ops.concat([x[:, 0] * ds.ops.stop_gradient(x[:, 1]), ds.ops.max(x), (x != 2)[:, 2]]))
    assert model.predict([[3, 3, 2]]).tolist() == [[9, 3, 0]]
    assert model.jacobian([[3, 3, 2]]).tolist() == [[[3, 0, 0], [0.5, 0.5, 0], [0, 0, 0]]]


def test_a_maximum_is_found_again_in_a_formula_of_the_inputs():
    """Such a formula is cheap enough to compute twice, but two loops round it differently."""

    def curve(x):
        return x * 0.3 + x * x * 0.7 + 0.1 - x / 1.3 + x * x * x * 0.11

    x, X = ds.Input(3), np.random.default_rng(0).normal(size=(200, 3))
    model = ds.Model(x, ds.ops.concat([ds.ops.argmax(curve(x)), ds.ops.max(curve(x))]))
    best = curve(X).argmax(axis=1)
    np.testing.assert_array_equal(model.predict(X)[:, 0], best)
    np.testing.assert_array_equal(model.jacobian(X)[:, 1] != 0, np.eye(3)[best])


def test_powers_have_slopes_at_zero():
    x = ds.Input(2)
    slopes = ds.Model(x, x[:, 0] ** x[:, 1]).jacobian([[0, 0], [0, 1], [0, 2], [2, 0]])[:, 0]
    np.testing.assert_allclose(slopes, [[0, 0], [1, 0], [0, 0], [0, np.log(2)]], rtol=1e-6)


def test_at_a_kink_the_second_operand_gets_the_slope_and_abs_has_none():
    """So a ReLU at exactly 0 is off, as in PyTorch and scikit-learn."""
    x = ds.Input(1)
    kinks = [ds.ops.relu(x), ds.ops.maximum(x, 2 * x), ds.ops.minimum(x, 3 * x), abs(x)]
    assert ds.Model(x, ds.ops.concat(kinks)).jacobian([[0]]).ravel().tolist() == [0, 2, 3, 0]
    assert ds.Network([1, 1], output="relu").jacobian([[0]]) == 0


def test_a_distance_has_a_slope_between_equal_rows():
    x = ds.Input(2)
    model = ds.Model(x, ds.ops.norm(x) + x @ [1, 2])
    np.testing.assert_allclose(model.predict([[0, 0], [3, 4]]), [[0], [16]], rtol=1e-6)
    np.testing.assert_allclose(model.jacobian([[0, 0], [3, 4]])[:, 0], [[1, 2], [1.6, 2.8]], rtol=1e-6)


def test_a_layer_can_be_called_hundreds_of_times():
    x, layer = ds.Input(1), ds.Dense(1, bias=False, name="rate")
    model = ds.Model(x, reduce(lambda h, _: h + layer(h), range(400), x), dtype="float64")
    model.parameters["rate.weights"] = [[0.001]]
    ds.train(model, [[1]], [0], optimizer=ds.SGD(1), updates=1)
    assert model.parameters["rate.weights"].item() == pytest.approx(0.001 - 400 * 1.001**799)


def test_argmax_takes_the_first_of_equals_among_the_allowed():
    x, allowed = ds.Input(3), ds.Input(3)
    best = ds.ops.argmax(x, where=allowed)
    model = ds.Model([x, allowed], ds.ops.concat([best, ds.ops.pick(x, best)]))
    found = model.predict([np.array([[5, 5, 1]] * 4), np.array([[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]])])
    assert found.tolist() == [[0, 5], [1, 5], [2, 1], [-1, 0]]
