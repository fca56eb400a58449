import pickle
import sys

import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_info

import downslope as ds
from downslope.training import windows

X, X_NEW = np.random.default_rng(0).uniform(-1, 1, (2, 400, 2))
NOISE = np.random.default_rng(1).normal(size=400)
both = pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])


def f(X):
    return np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]


def network(dtype="float64", width=12):
    return ds.Network([2, width, 1], "tanh", dtype=dtype)


def same_weights(one, other):
    return np.array_equal(one.parameters.flat, other.parameters.flat)


@both
@pytest.mark.parametrize("units", [1, 500])
def test_a_linear_model_ends_at_the_ridge_solution(optimizer, units):
    inputs, y, weights = units * (X + 1), units * np.c_[f(X), NOISE + 3], NOISE**2
    net = ds.Network([2, 2], dtype="float64")
    history = ds.train(net, inputs, y, optimizer=optimizer, sample_weight=weights, l2=0.1 * units**2)
    ridge = Ridge(0.1 * units**2 * weights.sum()).fit(inputs, y, weights)
    assert history.stopped_by == "converged"
    np.testing.assert_allclose(net.weights[0], ridge.coef_.T, atol=1e-6)
    np.testing.assert_allclose(net.biases[0], ridge.intercept_, rtol=1e-6)


def test_lbfgs_takes_other_losses():
    labels, net = f(X) + NOISE > 0, ds.Network([2, 1], output="sigmoid", dtype="float64")
    ds.train(net, X, labels, optimizer=ds.LBFGS(), l2=1 / 400)
    np.testing.assert_allclose(net.weights[0].T, LogisticRegression(tol=1e-10).fit(X, labels).coef_, atol=1e-6)


def test_levenberg_marquardt_ends_where_minpack_does():
    net, y = network(width=2), np.tanh(X @ [[2, 0.5], [-1, 1]]) @ [1, -2] + 0.01 * NOISE
    start = np.concatenate([array.ravel() for array in (*net.weights, *net.biases)])
    theirs = least_squares(
        lambda w: np.tanh(X @ w[:4].reshape(2, 2) + w[6:8]) @ w[4:6] + w[8] - y, start, method="lm", ftol=1e-14
    )
    history = ds.train(net, X, y, optimizer=ds.LevenbergMarquardt())
    assert history.loss[-1] == pytest.approx(theirs.cost / 400, rel=1e-9)
    np.testing.assert_allclose(net.predict(X)[:, 0], theirs.fun + y, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "x_unit", "x_zero", "y_unit", "y_zero"),
    [
        ("float64", 1, 0, 1, 0),
        ("float32", 1, 0, 1, 0),
        ("float64", [500, 1e-6], [101_325, 0], 1e-9, 3e-8),
        ("float32", [50, 1e-3], [300, 0], 1e6, 0),
    ],
)
def test_a_smooth_function_is_fitted_to_many_digits_in_any_units(dtype, x_unit, x_zero, y_unit, y_zero):
    net = network(dtype, width=20)
    history = ds.train(net, X * x_unit + x_zero, f(X) * y_unit + y_zero, optimizer="lm", epochs=400)
    errors = (net.predict(X_NEW * x_unit + x_zero)[:, 0] - y_zero) / y_unit - f(X_NEW)
    assert np.median(abs(errors)) < (1e-6 if dtype == "float64" else 1e-5)
    assert history.stopped_by == ("epochs" if dtype == "float64" else "precision")


def around(inner):
    x = ds.Input(2)
    return ds.Model(x, inner(x), seed=inner.seed + 1)


@pytest.mark.parametrize(
    "made", [lambda: network("float32").copy("float64"), lambda: around(network()), lambda: around(around(network()))]
)
def test_initial_weights_are_known_in_a_copy_and_in_an_inner_model(made):
    losses = [ds.train(net, 100 * X + 1e4, f(X), optimizer="lm", epochs=5).loss for net in (made(), network())]
    np.testing.assert_allclose(*losses, rtol=1e-3)


def test_an_inner_model_that_learns_before_the_outer_is_made_keeps_its_weights():
    x, inner, inputs = ds.Input(2), network(), 100 * X + 1e4
    output = inner(x)
    first = ds.train(inner, inputs, f(X), optimizer="lm", epochs=20)
    assert ds.train(ds.Model(x, output), inputs, f(X), optimizer="lm", epochs=1).loss[0] < first.loss[-1]


@both
def test_a_trained_network_goes_on_from_its_weights_in_any_units(optimizer):
    net, inputs, y = network(), 100 * X + 1000, 1e4 * f(X)
    first, second = (ds.train(net, inputs, y, optimizer=optimizer, epochs=epochs) for epochs in (30, 1))
    assert second.loss[0] < first.loss[-1]


@both
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_history_is_of_the_model_after_each_step(optimizer, dtype):
    net, y, seen = network(dtype), f(X), []

    def look(history):
        penalty = 0.5e-3 * sum(np.sum(W.astype(float) ** 2) for W in net.weights)
        errors = [np.mean(abs(net.predict(rows)[:, 0] - f(rows))) for rows in (X, X_NEW)]
        slope = np.linalg.norm(net.inspect(X, y).gradients["dense1.weights"]) if dtype == "float64" else 0
        seen.append([net.loss(X, y) + penalty, net.loss(X_NEW, f(X_NEW)), *errors, slope])

    options = {"metrics": ["mean_absolute_error"], "record_updates": True, "record_gradients": dtype == "float64"}
    history = ds.train(
        net, X, y, optimizer=optimizer, epochs=5, l2=1e-3, validation=(X_NEW, f(X_NEW)), callbacks=[look], **options
    )
    curves = [history.loss, history.validation_loss, *history.metrics.values(), *history.validation_metrics.values()]
    curves.append(history.gradient_norms.get("dense1.weights", np.zeros(5)))
    np.testing.assert_allclose(curves, np.transpose(seen), rtol=1e-4 if dtype == "float32" else 1e-9)
    assert (history.n_epochs, history.n_updates, list(history.update_loss)) == (5, 5, list(history.loss))


@both
@pytest.mark.parametrize(
    ("options", "reason", "n_epochs"),
    [
        ({"epochs": 3}, "epochs", 3),
        ({"updates": 4}, "updates", 4),
        ({"seconds": 1e-9}, "seconds", 1),
        ({"target_loss": 100}, "target_loss", 1),
        ({"tolerance": 100, "patience": 2}, "patience", 3),
        ({"callbacks": [lambda history: history.n_epochs == 2]}, "callback", 2),
    ],
)
def test_limits_and_stopping_rules(optimizer, options, reason, n_epochs):
    history = ds.train(network(), X, f(X), optimizer=optimizer, **options)
    assert (history.stopped_by, history.n_epochs) == (reason, n_epochs)


@both
def test_early_stopping_ends_with_the_best_weights(optimizer):
    net = network()
    history = ds.train(net, X[:40], (f(X) + NOISE)[:40], optimizer=optimizer, validation=(X_NEW, f(X_NEW)), patience=5)
    assert (history.stopped_by, history.best_epoch) == ("patience", history.n_epochs - 5)
    assert net.loss(X_NEW, f(X_NEW)) == pytest.approx(history.validation_loss.min())


@pytest.mark.parametrize("optimizer", [ds.LevenbergMarquardt(corrections=3), ds.LBFGS(memory=3)], ids=repr)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_resuming_from_a_file_or_a_pickle_equals_an_unbroken_run(optimizer, dtype, tmp_path):
    data, options = (100 * X + 7, f(X) + NOISE), {"validation": 0.5, "restore_best": True, "l2": 1e-6}
    whole, net = network(dtype), network(dtype)
    expected = ds.train(whole, *data, optimizer=optimizer, epochs=30, **options)
    ds.train(net, *data, optimizer=optimizer, epochs=2, **options)
    net = pickle.loads(pickle.dumps(net))
    assert ds.train(net, *data, resume=True, epochs=23, **options).best_epoch < 25
    net.save(tmp_path / "net.safetensors", checkpoint=True)
    net = ds.load(tmp_path / "net.safetensors")
    history = ds.train(net, *data, resume=True, epochs=5, **options)
    assert same_weights(net, whole)
    assert (list(history.loss), history.best_epoch) == (list(expected.loss), expected.best_epoch)


@both
def test_ctrl_c_at_any_line_of_a_step_leaves_a_run_that_resumes_exactly(optimizer):
    whole = network()
    expected = ds.train(whole, X, f(X), optimizer=optimizer, epochs=4, restore_best=True)
    for n_lines in range(1, 50, 2):
        net, lines = network(), iter(range(n_lines))

        def interrupt(frame, event, _, lines=lines):
            if not frame.f_code.co_filename.endswith("trainer.py"):
                return None
            if next(lines, None) is None:
                raise KeyboardInterrupt
            return interrupt

        before = sys.gettrace()
        with pytest.raises(KeyboardInterrupt):
            ds.train(
                net, X, f(X), optimizer=optimizer, restore_best=True, callbacks=[lambda _: sys.settrace(interrupt)]
            )
        sys.settrace(before)
        assert net.history.stopped_by == "interrupt"
        history = ds.train(net, X, f(X), resume=True, epochs=4 - net.history.n_epochs, restore_best=True)
        assert same_weights(net, whole)
        assert list(history.loss) == list(expected.loss)


@both
def test_weights_that_a_user_changes_take_effect_and_frozen_ones_stay(optimizer):
    net = network()

    def replace_first_layer(history):
        if history.n_epochs == 2:
            net.weights[0][:] = 0.25

    ds.train(net, X, f(X), optimizer=optimizer, epochs=5, frozen=["dense1"], callbacks=[replace_first_layer])
    assert (net.weights[0] == 0.25).all()
    net.biases[1] = [1000]
    ds.train(net, X, f(X), resume=True, epochs=1, frozen=["dense1", "dense2.biases"])
    assert net.biases[1] == 1000


@both
def test_threads_change_no_bit_and_numpys_are_given_back(optimizer):
    nets, rows = [network(width=60), network(width=60)], np.tile(X, (5, 1))
    ds.train(nets[0], rows, f(rows), optimizer=optimizer, epochs=3, threads=1)
    before = threadpool_info()
    ds.train(nets[1], rows, f(rows), optimizer=optimizer, epochs=3, threads=3)
    assert same_weights(*nets)
    assert threadpool_info()[: len(before)] == before


@both
def test_a_memory_map_is_read_in_windows(optimizer, tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_BYTES", 6000)
    monkeypatch.setattr(windows, "BLOCK_BYTES", 1000)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    losses = [ds.train(network(), rows, f(X), optimizer=optimizer, epochs=4).loss for rows in (X, mapped)]
    np.testing.assert_allclose(*losses, rtol=1e-8)


@both
def test_a_perfect_start_has_a_history(optimizer):
    history = ds.train(network(), np.zeros((1, 2)), [0], optimizer=optimizer)
    assert (history.stopped_by, list(history.loss)) == ("converged", [0])


@both
def test_a_loss_that_overflows_leaves_the_weights_as_they_were(optimizer):
    net = network()
    net.biases[1] = [1e200]
    before = net.copy()
    with pytest.raises(ds.DivergedError, match="epoch 1"):
        ds.train(net, X, f(X), optimizer=optimizer)
    assert same_weights(net, before)


def with_batch_norm():
    x = ds.Input(2)
    return ds.Model(x, ds.Dense(1)(ds.BatchNorm()(x)))


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (ds.Network([2, 80, 80, 1]), {}, "at most 6,000, and this network has 6,801"),
        (ds.Network([2, 1], output="sigmoid"), {}, 'needs the loss "squared_error", not "cross_entropy"'),
        (network(), {"loss": lambda a, y: (a - y) ** 4}, 'needs the loss "squared_error"'),
        (ds.Network([2, 3, 1], dropout=0.1), {}, "cannot use dropout"),
        (with_batch_norm(), {}, "cannot train BatchNorm"),
        (network(), {"batch_size": 32}, "Leave batch_size out"),
        (network(), {"l1": 0.1}, "Leave l1 out"),
        (network(), {"clip_norm": 1}, "Leave clip_norm out"),
        (network(), {"schedule": ds.CosineDecay(5)}, "Leave the schedule out"),
    ],
)
def test_what_does_not_suit_is_refused_before_the_data_is_read(net, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.train(net, None, None, optimizer=ds.LevenbergMarquardt(), **options)


@pytest.mark.parametrize(("first", "second"), [("lm", "lbfgs"), ("lm", "sgd"), ("sgd", "lm")])
def test_a_run_resumes_only_with_its_own_optimizer(first, second):
    ds.train(net := network(), X, f(X), optimizer=first, epochs=1)
    with pytest.raises(ds.InputError, match="another optimizer"):
        ds.train(net, X, f(X), optimizer=second, resume=True)


@pytest.mark.parametrize(
    "use",
    [
        lambda: ds.DQN("CartPole-v1", optimizer=ds.LBFGS()).learn(2000),
        lambda: ds.DQN("CartPole-v1", optimizer="lm", learning_rate=0.1),
        lambda: ds.TabularRegressor(optimizer="lm").fit(X, f(X)),
    ],
)
def test_what_learns_from_minibatches_refuses_them(use):
    with pytest.raises(ds.InputError, match="cannot learn from minibatches"):
        use()
