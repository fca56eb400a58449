"""Each optimizer against its published equations in NumPy, with settings that magnify mistakes."""

import numpy as np
import pytest

import downslope as ds

RATE = 0.3


def oracle_step(name, w, g, state, t, rate, decays=True):
    if name == "sgd":
        return w - rate * g
    if name in ("momentum", "nesterov"):
        state["v"] = 0.7 * state.get("v", 0) - rate * g
        return w + state["v"] if name == "momentum" else w + 0.7 * state["v"] - rate * g
    if name == "adagrad":
        state["r"] = state.get("r", 0) + g**2
        return w - rate * g / (np.sqrt(state["r"]) + 0.2)
    if name == "rmsprop":
        state["r"] = 0.6 * state.get("r", 0) + 0.4 * g**2
        return w - rate * g / np.sqrt(state["r"] + 0.2)
    if name == "adamw" and decays:
        w = w * (1 - rate * 0.15)
    state["m"], state["v"] = 0.5 * state.get("m", 0) + 0.5 * g, 0.8 * state.get("v", 0) + 0.2 * g**2
    return w - rate * (state["m"] / (1 - 0.5**t)) / (np.sqrt(state["v"] / (1 - 0.8**t)) + 0.2)


OPTIMIZERS = {
    "sgd": ds.SGD(RATE),
    "momentum": ds.SGD(RATE, momentum=0.7),
    "nesterov": ds.SGD(RATE, momentum=0.7, nesterov=True),
    "adagrad": ds.AdaGrad(RATE, epsilon=0.2),
    "rmsprop": ds.RMSProp(RATE, rho=0.6, epsilon=0.2),
    "adam": ds.Adam(RATE, beta1=0.5, beta2=0.8, epsilon=0.2),
    "adamw": ds.Adam(RATE, beta1=0.5, beta2=0.8, epsilon=0.2, weight_decay=0.15),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("extras", [False, True], ids=["plain", "schedule-clipping-penalties"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 2e-5)])
def test_training_follows_the_equations(name, extras, dtype, tolerance):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(23, 5)), rng.normal(size=(23, 3))
    net = ds.Network([5, 3], dtype=dtype)
    W, b, states = net.weights[0].astype(float), np.zeros(3), ({}, {})
    options = {"schedule": lambda epoch: 1 / (1 + epoch), "clip_norm": 1.5, "l1": 0.02, "l2": 0.1} if extras else {}
    ds.train(net, X, y, optimizer=OPTIMIZERS[name], batch_size=8, epochs=5, shuffle=False, **options)
    for t, start in enumerate([0, 8, 16] * 5, start=1):
        rows = X[start : start + 8]
        delta = (rows @ W + b - y[start : start + 8]) / len(rows)
        g_W, g_b, rate = rows.T @ delta, delta.sum(axis=0), RATE
        if extras:
            shrink = min(1, 1.5 / np.sqrt((g_W**2).sum() + (g_b**2).sum()))
            g_W, g_b, rate = shrink * g_W + 0.02 * np.sign(W) + 0.1 * W, shrink * g_b, RATE / (1 + (t - 1) / 3)
        W, b = oracle_step(name, W, g_W, states[0], t, rate), oracle_step(name, b, g_b, states[1], t, rate, False)
    np.testing.assert_allclose(net.weights[0], W, rtol=0, atol=tolerance)
    np.testing.assert_allclose(net.biases[0], b, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_minimize_takes_the_same_path(name):
    def canyon(x):
        return x[0] ** 2 + 0.1 * x[1] ** 2

    x, state, points = np.array([1.0, -2.0]), {}, []
    for t in range(1, 22):
        points.append(x)
        x = oracle_step(name, x, x * [2, 0.2], state, t, RATE)
    path = ds.minimize(canyon, [1, -2], OPTIMIZERS[name], 20, gradient=lambda x: x * [2, 0.2])
    np.testing.assert_allclose(path.points, points, rtol=0, atol=1e-10)
    np.testing.assert_allclose(path.values, [canyon(point) for point in points], rtol=0, atol=1e-10)
    np.testing.assert_allclose(ds.minimize(canyon, [1, -2], OPTIMIZERS[name], 20).points, points, rtol=0, atol=1e-8)
    assert not path.diverged


def test_a_diverging_path_ends_at_its_last_finite_point():
    path = ds.minimize(lambda x: x[0] ** 4, [3], ds.SGD(1), 50)
    assert path.diverged
    assert 1 < len(path.points) < 51
    assert np.isfinite(path.values).all()


def test_defaults():
    assert ds.SGD() == ds.SGD(0.01, momentum=0, nesterov=False)
    assert ds.AdaGrad() == ds.AdaGrad(0.01, epsilon=1e-7)
    assert ds.RMSProp() == ds.RMSProp(0.001, rho=0.9, epsilon=1e-7)
    assert ds.Adam() == ds.Adam(0.001, beta1=0.9, beta2=0.999, epsilon=1e-7, weight_decay=0)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (ds.ConstantRate(), [1, 1, 1, 1, 1, 1]),
        (ds.StepDecay(2, 0.5), [1, 1, 0.5, 0.5, 0.25, 0.25]),
        (ds.CosineDecay(4, warmup=2, final=0.2), [0, 0.5, 1, 0.6, 0.2, 0.2]),
    ],
)
def test_schedules(schedule, expected):
    path = ds.minimize(lambda x: -x[0], [0], ds.SGD(1), 6, gradient=lambda x: [-1], schedule=schedule)
    np.testing.assert_allclose(np.diff(path.points[:, 0]), expected, atol=1e-12)


@pytest.mark.parametrize("schedule", [ds.CosineDecay, ds.StepDecay(10), lambda epoch: 0.1])
@pytest.mark.parametrize("kind", [ds.SGD, ds.Adam])
def test_a_schedule_as_the_learning_rate_is_pointed_to_its_place(kind, schedule):
    with pytest.raises(ds.InputError, match=r"not a schedule.*schedule="):
        kind(learning_rate=schedule)
