"""Models of any shape, as users build, train, cut, save and get them wrong."""

import copy
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import downslope as ds
from downslope import ops

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(90, 8)), RNG.normal(size=(90, 1))


def gaussian(out, y):
    mean, log_variance = out[:, :1], out[:, 1:]
    return 0.5 * (log_variance + (y - mean) ** 2 * ops.exp(-log_variance))


def residual(dtype="float64", norm=ds.LayerNorm):
    x = ds.Input(8)
    h = ds.Dense(16, "silu", name="first")(x)
    h = h + ds.Dense(16, "silu")(norm(name="norm")(h))
    twice = ds.Dense(16, "tanh")
    h = twice(twice(ds.Dropout(0.1)(h)))
    return ds.Model(x, ds.Dense(2)(ops.concat([h, x])), dtype=dtype, seed=0)


def bits(model):
    return {name: array.tobytes() for name, array in model.parameters.items()}


def test_the_stacks_that_hand_written_backward_passes_get_wrong():
    x, shared = ds.Input(8), ds.Dense(8)
    stacks = shared(shared(x)), ds.LayerNorm()(ds.Dense(8, "relu")(x)), (h := ds.Dense(8, "relu")(x)) + ds.Dense(8)(h)
    for out in stacks:
        assert ds.Model(x, out, seed=0).check_gradients(X, X[::-1], tolerance=1e-7)
    assert residual().check_gradients(X, Y, gaussian, tolerance=1e-7)


def test_frozen_layers_stay_and_the_others_learn_as_before():
    model, free = residual(), residual()
    before, options = bits(model), {"loss": gaussian, "optimizer": ds.AdamW(0.01), "updates": 1, "l2": 0.1}
    ds.train(model, X, Y, frozen=["first", "norm.gains"], **options)
    ds.train(free, X, Y, **options)
    stayed = {"first.weights", "first.biases", "norm.gains"}
    for name, array in model.parameters.items():
        assert (
            array.tobytes() == before[name] if name in stayed else np.allclose(array, free.parameters[name], atol=1e-9)
        )
    with pytest.raises(ds.InputError, match='Did you mean "first"'):
        ds.train(model, X, Y, loss=gaussian, frozen=["frist"])
    with pytest.raises(ds.InputError, match="nothing to train"):
        ds.train(model, X, Y, loss=gaussian, frozen=list(model.parameters))


@pytest.mark.parametrize("through", ["copy", "deepcopy", "pickle", "file"])
def test_a_model_resumes_with_the_same_bits_on_any_threads(through, tmp_path):
    options = {"loss": gaussian, "metrics": [gaussian], "record_gradients": True, "validation": 0.2, "batch_size": 35}
    whole, model = residual(norm=ds.BatchNorm), residual(norm=ds.BatchNorm)
    expected = ds.train(whole, X, Y, updates=9, threads=1, **options)
    ds.train(model, X, Y, updates=4, threads=2, **options)
    model.save(tmp_path / "m.safetensors", checkpoint=True)
    twins = {
        "copy": model.copy,
        "deepcopy": lambda: copy.deepcopy(model),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
    }
    model = twins.get(through, lambda: ds.load(tmp_path / "m.safetensors"))()
    found = ds.train(model, X, Y, updates=5, resume=True, **options)
    assert bits(model) == bits(whole)
    np.testing.assert_equal(vars(found) | {"seconds": 0}, vars(expected) | {"seconds": 0})


def test_batch_normalization_keeps_running_statistics_unless_it_is_frozen():
    x = ds.Input(8)
    model = ds.Model(x, ds.Dense(1)(ds.BatchNorm(momentum=0.25, name="norm")(x)), dtype="float64")
    means, variances = np.zeros(8), np.ones(8)
    for batch in X[:44], X[44:88]:  # The last batch, of one row, must change nothing.
        means, variances = means + (batch.mean(0) - means) / 4, variances + (batch.var(0, ddof=1) - variances) / 4
    for frozen in ["norm.gains"], ["norm.means"], ["norm"]:
        history = ds.train(
            model, X[:89], Y[:89], batch_size=44, epochs=1, shuffle=False, frozen=frozen, optimizer=ds.SGD(0)
        )
        np.testing.assert_allclose(
            [model.parameters["norm.means"], model.parameters["norm.variances"]], [means, variances]
        )
    assert history.loss[0] == pytest.approx(model.loss(X[:89], Y[:89]))
    with pytest.raises(ds.InputError, match="more than one row"):
        ds.train(model, X, Y, batch_size=1)


def two_heads():
    numbers, kind = ds.Input(8), ds.Input(1)
    h = ds.Dense(6, "tanh")(ops.concat([numbers, ds.Embedding(5, 3)(kind)]))
    outputs = {"size": ds.Dense(2)(h), "class": ds.Dense(3, "softmax")(h)}
    return ds.Model({"numbers": numbers, "kind": kind}, outputs, dtype="float64")


def test_several_inputs_and_outputs_with_missing_targets_weights_and_metrics(tmp_path):
    rng, model = np.random.default_rng(1), two_heads()
    inputs = {"kind": rng.integers(0, 5, 90), "numbers": X}
    size, labels = rng.normal(size=(90, 2)), rng.integers(0, 3, 90)
    has_size, has_label, weights = rng.random((90, 2)) < 0.7, rng.random(90) < 0.7, rng.uniform(0, 2, (90, 2))
    targets = {"size": np.where(has_size, size, np.nan), "class": np.ma.array(labels, mask=~has_label)}
    out = model.predict(inputs)
    losses = (has_size * (out["size"] - size) ** 2).sum(1) / 2, -np.log(out["class"][range(90), labels]) * has_label
    options = {"sample_weight": weights, "output_weights": {"class": 3}, "optimizer": ds.SGD(0), "epochs": 1}
    metrics = {"class": ["accuracy"], "size": ["mean_absolute_error", "mean_squared_error"]}
    history = ds.train(model, inputs, targets, metrics=metrics, validation=(inputs, targets, weights), **options)
    expected = (np.transpose(losses) * weights * [1, 3]).sum() / weights.mean() / 90
    assert (history.loss[0], history.validation_loss[0]) == pytest.approx((expected, expected))
    accuracy = np.average(out["class"].argmax(1) == labels, weights=weights[:, 1] * has_label)
    error, square = (np.average(abs(out["size"] - size) ** n, weights=weights[:, :1] * has_size) for n in (1, 2))
    for found in history.metrics, history.validation_metrics:
        assert {name: curve[0] for name, curve in found.items()} == pytest.approx(
            {"class.accuracy": accuracy, "size.mean_absolute_error": error, "size.mean_squared_error": square}
        )
    assert model.check_gradients(inputs, targets, sample_weight=weights)
    assert model.jacobian(inputs).shape == (90, 5, 9)
    model.save(tmp_path / "m.safetensors")
    np.testing.assert_equal(ds.load(tmp_path / "m.safetensors").predict(inputs), out)
    with pytest.raises(ds.InputError, match="Row 0 of X has 5 in column 8"):
        model.predict({"numbers": X[:1], "kind": [5]})
    with pytest.raises(ds.InputError, match=r"dict with the keys \['size', 'class'\]"):
        ds.train(model, inputs, size)


def test_a_loss_that_couples_columns_skips_a_row_that_lacks_any():
    def distance(out, y):
        return ops.sum((out - y) ** 2) + 0 * out

    net, y = ds.Network([8, 2], dtype="float64"), np.where(X[:, :2] > 1, np.nan, X[:, :2])
    assert net.loss(X, y, distance) == pytest.approx(2 * np.nansum(((net.predict(X) - y) ** 2).sum(1)) / 90)
    with pytest.raises(ds.InputError, match="is nan"):
        ds.train(ds.Network([8, 1]), X, y[:, 0])


def test_gradient_norms_are_those_that_inspect_gives():
    net = ds.Network([8, 5, 1], "tanh", dtype="float64")
    traces = [net.inspect(X[part], Y[part]).gradients for part in (slice(50), slice(50, None))]
    options = {"batch_size": 50, "shuffle": False, "optimizer": ds.SGD(0), "record_gradients": True, "clip_norm": 0.01}
    norms = ds.train(net, X, Y, epochs=2, **options).gradient_norms
    assert list(norms) == list(net.parameters)
    for name, curve in norms.items():
        np.testing.assert_allclose(curve, np.sqrt(np.mean([np.sum(trace[name] ** 2) for trace in traces])))


def test_an_encoder_is_cut_out_and_gets_a_new_head():
    x = ds.Input(8)
    code = ds.Dense(3, name="code")(ds.Dense(6, "tanh")(x))
    whole = ds.Model(x, ds.Dense(8)(ds.Dense(6, "tanh")(code)))
    ds.train(whole, X, X, epochs=2)
    encoder, decoder = whole.part("code"), whole.part(start=code)
    np.testing.assert_array_equal(encoder.predict(X), whole.inspect(X)["code"].a)
    np.testing.assert_array_equal(decoder.predict(encoder.predict(X)), whole.predict(X))
    assert next(iter(decoder.parameters)) == "dense2.weights"
    other = encoder.copy()
    other.reset(1)
    model = ds.Model(x, ds.Dense(1, "sigmoid")(encoder(x) - other(x)))
    ds.train(model, X, Y > 0, frozen=[encoder], epochs=2)
    np.testing.assert_array_equal(model.part("code").predict(X), encoder.predict(X))
    assert len(model.parameters) == 10
    assert not np.array_equal(model.parameters["dense2.weights"], other.parameters["dense1.weights"])
    with pytest.warns(UserWarning, match=r"starts untrained.*part\("):
        ds.Model(x, code)


def test_a_function_as_an_activation_is_saved_without_code(tmp_path):
    net = ds.Network([8, 4, 1], lambda z: z * ops.tanh(ops.softplus(z)), dtype="float64")
    z = X @ net.weights[0]
    np.testing.assert_allclose(net.predict(X), z * np.tanh(np.logaddexp(0, z)) @ net.weights[1])
    assert net.check_gradients(X, Y)
    net.save(tmp_path / "net.safetensors")
    for twin in ds.load(tmp_path / "net.safetensors"), pickle.loads(pickle.dumps(net)):
        np.testing.assert_array_equal(twin.predict(X), net.predict(X))


def relu(z):
    return z * ops.tanh(ops.softplus(z))


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_an_estimator_takes_a_function_and_does_not_go_by_its_name():
    mlp = pickle.loads(pickle.dumps(ds.MLPRegressor(hidden_layer_sizes=4, activation=relu, max_iter=1).fit(X, Y[:, 0])))
    z = X @ mlp.coefs_[0] + mlp.intercepts_[0]
    np.testing.assert_allclose(
        mlp.predict(X), z * np.tanh(np.logaddexp(0, z)) @ mlp.coefs_[1][:, 0] + mlp.intercepts_[1]
    )
    with pytest.raises(ds.InputError, match="cannot take activation"):
        mlp.to_sklearn()


def test_a_redefined_loss_takes_effect():
    net, factor = ds.Network([8, 1]), [1]
    losses = [net.loss(X, Y, lambda a, y: factor[0] * abs(a - y)) for factor[0] in (2, 6)]
    assert losses[1] == pytest.approx(3 * losses[0])


x3, x4 = ds.Input(3), ds.Input(4, name="extra")
REUSED = ds.Dense(2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: x3 + x4, r"shapes \(rows, 3\) and \(rows, 4\) do not fit"),
        (lambda: x3 @ x3, "Cannot multiply"),
        (lambda: x3 if x3 > 0 else -x3, "Use ops.where"),
        (lambda: max(x3, 0), "ops.maximum"),
        (lambda: math.exp(x3), "ops.exp"),
        (lambda: np.mean(x3), "downslope.ops"),
        (lambda: x3[0], "indexed by its units"),
        (lambda: x3[:, 3], "has no units 3"),
        (lambda: x3[:, 5:], "has no units"),
        (lambda: ops.sum(x3, axis=0), "Rows never mix"),
        (lambda: ds.Dense(2)(X), "starts from ds.Input"),
        (lambda: REUSED(x3) + REUSED(x4), "another width"),
        (lambda: ds.Model([x3, x4], ds.Dense(1)(x3)), 'input "extra" is unused'),
        (lambda: ds.Model(x3, ops.concat([x3, x4])), r"Input\(4\) that is not among"),
        (lambda: ds.Model(x3, ds.Dense(1, name="a")(ds.Dense(1, name="a")(x3))), 'named "a"'),
        (lambda: ds.Model(x3, ops.random(x3)), "its own row alone"),
        (lambda: ds.Network([8, 2]).loss(X, X[:, :3], lambda a, y: a - y), "do not fit"),
        (lambda: ops.log(x3, 2), "ops.log takes 1 operand, not 2"),
        (lambda: ops.maximum(x3, 0, 1), "takes 2 operands, not 3"),
        (lambda: ops.where(x3 > 0), "takes 3 operands, not 1"),
        (lambda: ops.max(x3, x3), "ops.maximum"),
        (lambda: ops.argmax(x3, 0), "Rows never mix"),
        (lambda: ops.softmax(x3, axis=0), "Rows never mix"),
        (lambda: ops.pick(x3, np.int64(3)), "has no units"),
        (lambda: x3[:, None], "indexed by its units"),
        (lambda: x3 @ ops.exp(np.eye(3)), "Work the matrix out in NumPy"),
        (lambda: ds.Dense(3, 4), r"Write Dense\(n_units, activation\)\(x\)"),
        (lambda: ds.BatchNorm(64), r"Write BatchNorm\(\)\(x\)"),
        (lambda: ds.Dropout(0.5)(X), "starts from ds.Input"),
        (lambda: ds.Network([8, 4, 1], lambda z: z / z.shape[1]), "alike at every width"),
        (lambda: ds.Network([8, 4, 1], ds.Dropout(0.5)), "no noise"),
        (lambda: ds.Network([8, 1]).loss(X, Y, lambda a, y: ds.Dense(1)(a) - y), "no layer or other"),
        (lambda: ds.Network([8, 1]).loss(X, Y, lambda a, y: a - x3[:, 0]), "no layer or other input"),
        (lambda: ds.Network([8, 1]).loss(X, Y, lambda a, y: X[:, 0] * (a - y)), "90 numbers for each row"),
        (lambda: ds.Network([8, 2]).loss(X, Y, lambda a, y: None), "must return a traced value"),
    ],
)
def test_a_mistake_gets_a_short_error_with_the_users_line(mistake, message):
    with pytest.raises(ds.InputError, match=message) as caught:
        mistake()
    assert f"test_model.py, line {mistake.__code__.co_firstlineno}: (lambda" in str(caught.value)
    assert len(str(caught.value)) < 350


def test_a_wrong_name_gets_the_right_one():
    model = residual()
    with pytest.raises(KeyError, match=r'Did you mean "first\.weights"'):
        model.parameters["frist.weights"]
    assert model.parameters.get("frist.weights") is None
    for given, meant in ("ReLU", "relu"), ("linear", "identity"):
        with pytest.raises(ds.InputError, match=f'Did you mean "{meant}"'):
            ds.Dense(1, given)
    with pytest.raises(AttributeError, match=r"functions of downslope\.ops"):
        x3.mean()
    for frozen in [model.parameters["first.weights"]], {"first": False}, [REUSED]:
        with pytest.raises(ds.InputError, match="frozen must list"):
            ds.train(model, X, Y, loss=gaussian, frozen=frozen)


def test_metrics_do_not_spread_one_target_over_several_outputs():
    def from_logits(out, y):
        return -ops.pick(ops.log_softmax(out, axis=1), y)

    net, labels = ds.Network([8, 3], dtype="float64"), X[:, :3].argmax(axis=1)
    options = {"loss": from_logits, "optimizer": ds.SGD(0), "epochs": 1}
    history = ds.train(net, X, labels, metrics="accuracy", **options)
    assert history.metrics["accuracy"][0] == pytest.approx(np.mean(net.predict(X).argmax(axis=1) == labels))
    for metric in "mean_absolute_error", "mean_squared_error":
        with pytest.raises(ds.InputError, match="a target for each output"):
            ds.train(net, X, labels, metrics=metric, **options)


def test_one_named_output_takes_its_weight_by_name():
    model = ds.Model(x3, {"size": ds.Dense(2)(x3)})
    for given, factors in ({"size": 2}, (2,)), ({"size": [1, 3]}, (1, 3)), (np.array([1, 3]), (1, 3)):
        assert model.signature.goal(None, given).output_weights == factors
    with pytest.raises(ds.InputError, match="all 0"):
        model.signature.goal(None, [0, 0])


def test_a_resumed_run_keeps_layers_frozen_until_it_is_told_otherwise():
    net = ds.Network([8, 4, 1])
    start = net.weights[0].copy()
    ds.train(net, X, Y, frozen="dense1", epochs=1)
    for options in {}, {}, {"frozen": []}:
        np.testing.assert_array_equal(net.weights[0], start)
        ds.train(net := pickle.loads(pickle.dumps(net)), X, Y, epochs=1, resume=True, **options)
    assert (net.weights[0] != start).all()


def test_a_new_head_keeps_the_digits_of_what_it_is_put_on():
    for dtype in "float32", "float64":
        body = ds.Network([3, 2], dtype=dtype)
        model = ds.Model(x3, ds.Dense(1)(body(x3)))
        assert model.parameters["dense1.weights"].tobytes() == body.weights[0].tobytes()
    assert ds.Model(x3, body(x3), dtype="float32").dtype == "float32"


def test_threads_that_share_a_model_get_serial_results():
    net, serial = ds.Network([8, 16, 1]), ds.Network([8, 16, 1])
    states = []
    for model in [net, *[serial] * 41]:
        ds.train(model, X, Y, epochs=2, resume=model.run is not None)
        states.append(model.predict(X).tobytes())
    start = threading.Barrier(4)

    def work(_):
        start.wait()
        return [(ds.train(net, X, Y, epochs=2, resume=True), net.predict(X).tobytes())[1] for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        assert {seen for some in pool.map(work, range(4)) for seen in some} <= set(states)
    assert bits(net) == bits(serial)
