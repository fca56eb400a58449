"""Optimizers that see a whole matrix, against their papers' algorithms in NumPy."""

import pickle
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pytest

import downslope as ds
from downslope import landscapes, ops
from downslope.errors import DivergedError, InputError, ModelFileError
from downslope.model_file import read_model, write_model

ADAM = {"beta1": 0.5, "beta2": 0.8, "epsilon": 0.05, "weight_decay": 0.15}


def adam(w, g, state, t, rate):
    state["m"], state["v"] = 0.5 * state.get("m", 0) + 0.5 * g, 0.8 * state.get("v", 0) + 0.2 * g**2
    step = (state["m"] / (1 - 0.5**t)) / (np.sqrt(state["v"] / (1 - 0.8**t)) + 0.05)
    return w - rate * (step + (0.15 * w if w.ndim == 2 else 0))


def soap(W, G, state, t, rate, is_hidden, widest=100):
    if W.ndim == 1:
        return adam(W, G, state, t, rate)
    sides = [axis for axis in (0, 1) if W.shape[axis] <= widest]
    Q = state.setdefault("Q", [np.eye(n) for n in W.shape])
    state["m"] = 0.5 * state.get("m", 0) + 0.5 * G
    state["v"] = 0.8 * state.get("v", 0) + (t > 1) * 0.2 * (Q[0].T @ G @ Q[1]) ** 2
    N = (t > 1) * (Q[0].T @ state["m"] @ Q[1] / (1 - 0.5**t)) / (np.sqrt(state["v"] / (1 - 0.8**t)) + 0.05)
    W = W - rate * (Q[0] @ N @ Q[1].T + 0.15 * W)
    for axis in sides:
        state[axis] = 0.8 * state.get(axis, 0) + 0.2 * (G.T @ G if axis else G @ G.T)
        if t <= 3 or t % 3 == 0:
            Q[axis] = np.linalg.qr(state[axis] @ Q[axis])[0]
    return W


def muon(W, G, state, t, rate, is_hidden):
    """By the singular values, on which the Newton–Schulz polynomial acts."""
    if not is_hidden:
        return adam(W, G, state, t, rate)
    state["m"] = 0.7 * state.get("m", 0) + 0.3 * G
    U, s, Vt = np.linalg.svd(0.7 * state["m"] + 0.3 * G, full_matrices=False)
    s = s / (np.linalg.norm(s) + 0.05)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return W - rate * (0.2 * np.sqrt(max(W.shape)) * (U * s) @ Vt + 0.15 * W)


@dataclass(frozen=True)
class LARS(ds.Optimizer):
    def matrix_rule(self, W, G, t, M):
        M = 0.7 * M + G * (ops.norm(W) + 0.1) / ops.norm(G)
        return W - self.learning_rate * M, M


def lars(W, G, state, t, rate, is_hidden):
    state["m"] = 0.7 * state.get("m", 0) + G * (np.linalg.norm(W) + 0.1) / np.linalg.norm(G)
    return W - rate * state["m"]


CASES = {
    "soap": (ds.SOAP(0.05, **ADAM, renew_every=3), soap),
    "one-sided": (ds.SOAP(0.05, **ADAM, renew_every=3, widest=4), lambda *given: soap(*given, widest=4)),
    "muon": (ds.Muon(0.05, **ADAM, momentum=0.7), muon),
    "lars": (LARS(0.05), lars),
}


def data(n_rows=48, n_inputs=4, n_outputs=4):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, n_inputs)), rng.normal(size=(n_rows, n_outputs))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("extras", [False, True], ids=["plain", "schedule-clipping-penalties"])
def test_training_follows_the_algorithms(name, extras):
    """A side that is turned is no longer than the other, or else its first eigenvectors would not be unique."""
    (optimizer, oracle), (X, y) = CASES[name], data()
    net = ds.Network([4, 4 if name == "soap" else 19, 4], "tanh", dtype="float64")
    values = [array.copy() for array in (*net.weights, *net.biases)]
    states = [{} for _ in values]
    other = replace(optimizer, epsilon=1.0) if name != "lars" else optimizer  # whose plans must not serve this one
    options = {"schedule": lambda epoch: 1 / (1 + epoch), "clip_norm": 0.5, "l1": 0.02, "l2": 0.1} if extras else {}
    for one, model in (other, deepcopy(net)), (replace(optimizer, learning_rate=0.01), deepcopy(net)), (optimizer, net):
        ds.train(model, X, y, optimizer=one, batch_size=16, epochs=4, shuffle=False, **options)
    for t, start in enumerate([0, 16, 32] * 4, start=1):
        x, (W1, W2, b1, b2), rate = X[start : start + 16], values, 0.05
        a = np.tanh(x @ W1 + b1)
        delta2 = (a @ W2 + b2 - y[start : start + 16]) / 16
        delta1 = delta2 @ W2.T * (1 - a**2)
        slopes = [x.T @ delta1, a.T @ delta2, delta1.sum(axis=0), delta2.sum(axis=0)]
        if extras:
            shrink, rate = min(1, 0.5 / np.sqrt(sum((g**2).sum() for g in slopes))), rate / (1 + (t - 1) / 3)
            pairs = zip(slopes, values, strict=True)
            slopes = [shrink * g + (w.ndim == 2) * (0.02 * np.sign(w) + 0.1 * w) for g, w in pairs]
        values = [oracle(values[i], slopes[i], states[i], t, rate, i == 0) for i in range(4)]
    for found, expected in zip((*net.weights, *net.biases), values, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


def test_penalties_are_in_the_loss_as_they_are_for_adam():
    losses = [
        ds.train(ds.Network([4, 19, 4], "tanh", dtype="float64"), *data(), optimizer=kind(0), l1=0.1, l2=0.3, epochs=1)
        for kind in (ds.Adam, ds.SOAP)
    ]
    assert losses[1].loss == pytest.approx(losses[0].loss, rel=1e-12)


@pytest.mark.parametrize("degrees", [15, 45, 90, 200])
@pytest.mark.parametrize("optimizer", [ds.SOAP(0.1), ds.Muon(0.1), ds.Adam(0.1)], ids=lambda one: one.name)
def test_only_adam_minds_how_a_canyon_is_turned(optimizer, degrees):
    straight, turned = (landscapes.canyon.turned(angle).descend(optimizer, 40).values for angle in (0, degrees))
    assert np.allclose(turned, straight, rtol=1e-4) == (optimizer.name != "adam" or degrees == 90)
    assert straight[-1] < straight[0] / 4


@pytest.mark.parametrize("optimizer", [ds.SOAP(renew_every=3), ds.Muon()], ids=lambda one: one.name)
def test_the_same_bits_with_any_threads_and_after_any_resume(optimizer, tmp_path):
    X, y = data(64)

    def trained(updates, net=None, **options):
        net = net or ds.Network([4, 150, 140, 4], "tanh", dtype="float64")
        ds.train(net, X, y, updates=updates, **options)
        return net

    whole, half = trained(12, optimizer=optimizer, threads=1), trained(5, optimizer=optimizer, threads=3)
    half.save(tmp_path / "half.safetensors", checkpoint=True)
    for twin in ds.load(tmp_path / "half.safetensors"), pickle.loads(pickle.dumps(half)), half:
        np.testing.assert_array_equal(trained(7, twin, resume=True, threads=2).parameters.flat, whole.parameters.flat)


def test_memory_that_does_not_fit_is_refused(tmp_path):
    net, path = ds.Network([4, 19, 4], "tanh", dtype="float64"), tmp_path / "net.safetensors"
    ds.train(net, *data(), optimizer="soap", epochs=1)
    with pytest.raises(InputError, match="another optimizer"):
        ds.train(net, *data(), optimizer=ds.SOAP(widest=4), resume=True)
    net.save(path, checkpoint=True)
    with read_model(path) as file:
        name = next(name for name in file.tensors if name.startswith("run.matrices.Q_L."))
    others = {key: array for key, array in file.tensors.items() if key != name}
    for spoiled in np.eye(3), np.full((4, 4), np.nan), np.ones(4), np.zeros((0, 0)), None:
        write_model(path, file.kind, file.description, others if spoiled is None else others | {name: spoiled})
        with pytest.raises(ModelFileError):
            ds.load(path)


def test_tables_long_sides_and_frozen_layers_are_spared():
    codes = ds.Input(1)
    rows = ds.Embedding(5000, 4, name="table")(codes)
    hidden = ds.Dense(19, "tanh", name="kept")(ds.Dense(600, "tanh", name="wide")(rows))
    model = ds.Model(codes, ds.Dense(4, name="last")(hidden), dtype="float64")
    before = {name: array.copy() for name, array in model.parameters.items()}
    ds.train(model, np.arange(48)[:, None], data()[1], optimizer="soap", epochs=2, frozen=["kept"])
    assert {array.shape for name in ("L", "R") for array in model.run.memory[name].values()} == {(4, 4), (19, 19)}
    assert all(np.array_equal(model.parameters[name], old) == ("kept" in name) for name, old in before.items())
    taken = [name for name, parameter in model.parameters.parameters.items() if ds.Muon().takes_whole(parameter)]
    assert taken == ["wide.weights", "kept.weights"]


@pytest.mark.parametrize("scale", [0, 1e-30, 1e-12, 1e12])
def test_eigenvectors_stay_orthogonal_at_any_scale_and_rank(scale):
    net, (X, y) = ds.Network([4, 19, 4], "tanh"), data()
    ds.train(net, X * [1, 0, 1, 1], y, optimizer="soap", epochs=3, output_weights=[scale or 1e-44])
    for Q in (*net.run.memory["Q_L"].values(), *net.run.memory["Q_R"].values()):
        np.testing.assert_allclose(Q.T @ Q, np.eye(len(Q)), atol=1e-5)


def test_memory_that_overflows_is_divergence():
    net, (X, y) = ds.Network([4, 19, 4], "tanh"), data()
    with pytest.raises(DivergedError, match="memory"):
        ds.train(net, X, y, optimizer="soap", updates=1, output_weights=[1e25])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda self, W, G, t, M: W, "must return the new W, M"),
        (lambda self, W, G, t: G.T @ G, r"shape \(1, 3\) for W"),
        (lambda self, W, G, t: W - ops.random(G), r"shape \(1, 3\) for W"),
        (lambda self, W, G, t: G @ G, r"Cannot multiply \(1, 3\) by \(1, 3\)"),
        (lambda self, W, G, t: ops.sum(G, axis=2), "axes 0 and 1"),
        (lambda self, W, G, t: ops.eigenvectors(G, G), "square"),
        (lambda self, W, G, t: W if t > 1 else G, "ops.where"),
        (lambda self, W, G: W, "must take self"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rule, message):
    with pytest.raises(InputError, match=message):
        ds.minimize(np.sum, [1, 2, 3], type("Mine", (ds.Optimizer,), {"matrix_rule": rule}))


def test_a_schedule_needs_a_rule_that_reads_the_rate():
    mine = type("Mine", (ds.Optimizer,), {"matrix_rule": lambda self, W, G, t: W - G})
    with pytest.raises(InputError, match="never reads"):
        ds.minimize(np.sum, [1, 2], mine, schedule=ds.CosineDecay(10))


def test_rows_of_data_still_never_mix():
    with pytest.raises(InputError, match="never mix"):
        ds.Input(3).T  # noqa: B018


class Factored(ds.Optimizer):
    """A user's own, with both rules and with memory of other shapes."""

    def rule(self, w, g, t):
        return w - self.learning_rate * g

    def memory_shapes(self, n_rows, n_columns):
        return {"by_row": (n_rows, 1)}

    def matrix_rule(self, W, G, t, by_row):
        by_row = by_row + ops.sum(G * G, axis=1)
        return W - self.learning_rate * G / ops.sqrt(by_row), by_row


def test_a_users_memory_of_its_own_shape_is_kept_in_a_file(tmp_path):
    whole, half = (ds.Network([4, 19, 4], "tanh", dtype="float64") for _ in range(2))
    ds.train(whole, *data(), optimizer=Factored(), updates=6)
    ds.train(half, *data(), optimizer=Factored(), updates=3)
    half.save(tmp_path / "half.safetensors", checkpoint=True)
    half = ds.load(tmp_path / "half.safetensors")
    assert [array.shape for array in half.run.memory["by_row"].values()] == [(4, 1), (19, 1)]
    ds.train(half, *data(), optimizer=Factored(), updates=3, resume=True)
    np.testing.assert_array_equal(half.parameters.flat, whole.parameters.flat)


def test_an_agent_resumes_with_its_eigenvectors():
    whole, half = (ds.DQN("CartPole-v1", optimizer="soap", warmup=100, seed=0) for _ in range(2))
    whole.learn(600, evaluate_every=None)
    half = pickle.loads(pickle.dumps(half.learn(300, evaluate_every=None))).learn(300, evaluate_every=None)
    np.testing.assert_array_equal(half.q_values(data()[0]), whole.q_values(data()[0]))


def test_an_estimator_goes_on_after_pickling():
    whole = ds.MLPRegressor(hidden_layer_sizes=19, solver="soap", shuffle=False, random_state=0).partial_fit(*data())
    half = pickle.loads(pickle.dumps(whole)).partial_fit(*data())
    before = whole.coefs_[0].copy()
    np.testing.assert_array_equal(half.coefs_[0], whole.partial_fit(*data()).coefs_[0])
    assert np.abs(half.coefs_[0] - before).max() > 1e-4
