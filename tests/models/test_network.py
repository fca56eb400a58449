import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import optimize

import downslope as ds

X, Y = ds.datasets.circles(100)


def test_a_layer_by_hand_and_every_way_to_set_its_weights():
    W = np.array([[1, 2], [3, 4], [5, 6], [7, 8]])
    net = ds.Network([2, 4])
    net.predict([[1, 2]])
    net.weights[0][:] = W.T
    net.biases[0] += 0.5
    assert net.predict([[1, 2]]).tolist() == [[5.5, 11.5, 17.5, 23.5]]
    net.weights[0] = -W.T
    assert net.predict([[1, 2]]).tolist() == [[-4.5, -10.5, -16.5, -22.5]]
    net.weights = [0 * W.T]
    assert net.predict([[1, 2]]).tolist() == [[0.5] * 4]
    with pytest.raises(ds.InputError, match=r"weights\[0\] must have shape \(2, 4\)"):
        net.weights[0] = W


def test_inspect_shows_the_numbers_of_the_equations():
    net = ds.Network([2, 5, 1], "tanh", "sigmoid", dtype="float64")
    hidden, last = net.inspect(X, Y, "squared_error").layers
    np.testing.assert_allclose(hidden.z, X @ net.weights[0] + net.biases[0], atol=1e-14)
    np.testing.assert_allclose(hidden.a, np.tanh(hidden.z), atol=1e-14)
    np.testing.assert_allclose(last.a, 1 / (1 + np.exp(-last.z)), atol=1e-14)
    np.testing.assert_allclose(last.delta, (last.a - Y[:, None]) * last.a * (1 - last.a), atol=1e-14)
    np.testing.assert_allclose(hidden.delta, last.delta @ net.weights[1].T * (1 - hidden.a**2), atol=1e-14)
    np.testing.assert_allclose(hidden.weight_gradient, X.T @ hidden.delta / len(X), atol=1e-14)
    np.testing.assert_allclose(hidden.bias_gradient, hidden.delta.mean(axis=0), atol=1e-14)
    relu = ds.Network([2, 5, 1]).inspect(X).layers[0]
    assert (relu.z.min() < 0, relu.delta) == (True, None)
    np.testing.assert_array_equal(relu.a, np.maximum(relu.z, 0))


@pytest.mark.parametrize(
    ("initializer", "deviation"),
    [("glorot", (2 / 500) ** 0.5), ("he", (2 / 300) ** 0.5), ("lecun", 300**-0.5), ("small_random", 0.01)],
)
def test_initializers(initializer, deviation):
    net = ds.Network([300, 200], initializer=initializer)
    assert (net.weights[0].mean(), net.weights[0].std()) == pytest.approx((0, deviation), abs=deviation / 50)
    assert (abs(net.weights[0]).max() <= (6 / 500) ** 0.5) == (initializer in ("glorot", "small_random"))
    assert not net.biases[0].any()


@pytest.mark.parametrize(
    ("output", "loss", "n_outputs"),
    [
        ("identity", "squared_error", 1),
        ("identity", "absolute_error", 1),
        ("identity", ds.Huber(0.5), 1),
        ("identity", ds.Quantile(0.9), 1),
        ("exp", "poisson", 1),
        ("softplus", "poisson", 1),
        ("sigmoid", ds.CrossEntropy(0.2), 1),
        ("softmax", ds.CrossEntropy(0.2), 3),
    ],
)
def test_no_constant_beats_the_baseline(output, loss, n_outputs):
    rng = np.random.default_rng(0)
    y = rng.exponential(size=100)
    y, weights = {"sigmoid": y > 1, "softmax": np.minimum(y, 2).astype(int)}.get(output, y), rng.random(100)
    net = ds.Network([2, 4, n_outputs], output=output, dtype="float64")
    net.start_at_baseline(y, loss, weights)
    baseline = net.loss(X, y, loss, weights)

    def with_bias(bias):
        net.biases[-1] = bias
        return net.loss(X, y, loss, weights)

    assert np.ptp(net.predict(X), axis=0).max() == 0
    assert baseline <= optimize.minimize(with_bias, np.ones(n_outputs), method="Powell").fun + 1e-12


def test_reset_and_seeds():
    net = ds.Network([2, 4, 1], seed=3)
    start = net.predict(X)
    ds.train(net, X, Y, epochs=1)
    net.reset()
    assert ((net.predict(X) == start).all(), net.history) == (True, None)
    net.reset(seed=4)
    np.testing.assert_array_equal(net.predict(X), ds.Network([2, 4, 1], seed=4).predict(X))
    assert (net.predict(X) != start).any()


def mapped(net, path):
    joblib.dump(net, path)
    return joblib.load(path, mmap_mode="r")


@pytest.mark.parametrize(
    "clone",
    [lambda n, _: n.copy(), lambda n, _: copy.deepcopy(n), lambda n, _: pickle.loads(pickle.dumps(n)), mapped],
    ids=["copy", "deepcopy", "pickle", "memory map"],
)
def test_a_twin_predicts_and_trains_on_its_own(clone, tmp_path):
    net = ds.Network([2, 20, 1], layer_norm=True)
    ds.train(net, X, Y, epochs=2, schedule=lambda epoch: 1)
    before = net.predict(X)
    twin = clone(net, tmp_path / "net")
    np.testing.assert_array_equal(twin.predict(X), before)
    ds.train(twin, X, Y, epochs=2, resume=True)
    assert (twin.predict(X) != before).any()
    np.testing.assert_array_equal(net.predict(X), before)
    assert net.history.n_epochs == 2


def test_many_threads_and_batch_sizes_get_the_same_bits_from_a_few_plans():
    net = ds.Network([30, 70, 40, 3], "tanh", "softmax")
    net.biases[0][:] = 0.1
    rows = np.random.default_rng(0).normal(size=(3000, 30)).astype("float32")
    expected = net.predict(rows)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda n: np.array_equal(net.predict(rows[:n]), expected[:n]), range(0, 3000, 2)))
    assert sum(map(len, net.function._alone._idle.values())) <= 8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ds.Network([2]), "sizes must list"),
        (lambda: ds.Network(5), "sizes must list"),
        (lambda: ds.Network([2, 0, 1]), "at least 1, not 0"),
        (lambda: ds.Network([2, 2.5, 1]), "whole number"),
        (lambda: ds.Network([2, 3, 1], "rleu"), 'Did you mean "relu"'),
        (lambda: ds.Network([2, 3, 1], 3), "subclass of downslope.Activation"),
        (lambda: ds.Network([2, 3, 1], ["relu", "tanh"]), "each of the 1 hidden layers"),
        (lambda: ds.Network([2, 3, 1], "softmax"), "for the output"),
        (lambda: ds.Network([2, 1], output="softmax"), "always 1"),
        (lambda: ds.Network([2, 3, 1], dropout=1), "below 1"),
        (lambda: ds.Network([2, 1], dtype="float16"), "float32"),
        (lambda: ds.Network([10**6, 10**7]), "GB of memory"),
        (lambda: ds.Network([2**62, 2**62]), "GB of memory"),
        (lambda: ds.Network([2, 1]).predict([1, 2]), r"For a single row, pass \[X\]"),
        (lambda: ds.Network([2, 1]).predict([[1, np.inf]]), r"X\[0, 1\] is inf"),
        (lambda: ds.train(ds.Network([1, 10**6, 1]), *np.zeros((2, 10**7)), batch_size=10**7), "GB of memory"),
        (lambda: ds.Adam(-1), "learning_rate"),
        (lambda: ds.Adam(beta2=1), "beta2"),
        (lambda: ds.Quantile(90), "below 1"),
        (lambda: ds.CosineDecay(10, warmup=10), "warmup"),
    ],
)
def test_impossible_settings_are_named(make, message):
    with pytest.raises(ds.InputError, match=message):
        make()
