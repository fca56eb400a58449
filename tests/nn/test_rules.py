"""Users' own activations, losses and optimizers."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import downslope as ds
from downslope.engine import cache

X, Y = ds.datasets.circles(100)
TABLE = np.array([1.0, 2.0])


def logistic(z):
    return 1 / (1 + math.exp(-z))


@dataclass(frozen=True)
class Swish(ds.Activation):
    beta: float = 1.0

    def rule(self, z):
        s = logistic(self.beta * z)
        return z * s, s + self.beta * z * s * (1 - s)


class MyHuber(ds.Loss):
    delta = 1

    def rule(self, a, y):
        if abs(a - y) <= self.delta:
            return (a - y) ** 2 / 2, a - y
        return abs(a - y) - 0.5, 1 if a > y else -1


class MyAdam(ds.Optimizer):
    def rule(self, w, g, t, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        return w - self.learning_rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-7), m, v


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-10)])
def test_copies_of_built_in_rules_train_alike(dtype, tolerance):
    def losses(activation, loss, optimizer):
        net = ds.Network([2, 9, 1], activation, dtype=dtype)
        return ds.train(net, X, 3 * Y, loss=loss, optimizer=optimizer, epochs=20).loss

    expected = losses("silu", "huber", ds.Adam(0.01))
    np.testing.assert_allclose(losses(Swish(), MyHuber, MyAdam(0.01)), expected, rtol=tolerance)


class WrongSlope(ds.Activation):
    def rule(self, z):
        return z * z, 2.01 * z


def test_the_gradient_check_finds_a_wrong_slope_and_forgives_a_kink():
    assert ds.Network([2, 5, 1], Swish(2.0), dropout=0.2, layer_norm=True).check_gradients(X, Y)
    assert ds.Network([2, 5, 1]).check_gradients([[0, 0]], [1])
    check = ds.Network([2, 5, 1], WrongSlope()).check_gradients(X, Y)
    assert not check
    assert check.errors["dense2.weights"] < check.tolerance < check.errors["dense1.weights"]


class Picky(ds.Activation):
    def rule(self, z):
        if z < 0:
            raise ValueError("z must not be negative")
        return TABLE[int(z)], 0


def test_a_rule_that_raises_or_indexes_out_of_bounds_gives_a_python_error():
    net = ds.Network([1, 1], output=Picky(), initializer=ds.Constant(1))
    with pytest.raises(ValueError, match="must not be negative"):
        ds.train(net, [[1], [-1]], [0, 0])
    with pytest.raises(IndexError):
        net.predict([[1e9]])
    assert net.predict([[0], [1]]).tolist() == [[1], [2]]


def test_a_redefined_rule_or_global_takes_effect_and_nothing_goes_to_disk(monkeypatch):
    def defined(source):
        namespace = {"ds": ds, "__name__": "notebook"}
        exec(f"class Cell(ds.Activation):\n def rule(self, z): return {source}, 0", namespace)
        return ds.Network([1, 1], output=namespace["Cell"], initializer=ds.Constant(1)), namespace

    ds.Network([1, 1]).predict([[3]])
    monkeypatch.setattr(cache, "keep", lambda *_: pytest.fail("a user's rule was cached"))
    assert [defined(source)[0].predict([[3]])[0, 0] for source in ("z + 1", "z + 2")] == [4, 5]
    net, namespace = defined("gain * z")
    for namespace["gain"] in (2, 7):
        assert net.predict([[3]]) == 3 * namespace["gain"]


class NoSlope(ds.Activation):
    def rule(self, z):
        return z


class Uncompilable(ds.Activation):
    def rule(self, z):
        return self.missing * z, 1


class NoRule(ds.Activation):
    pass


class Forgetful(ds.Optimizer):
    def rule(self, w, g, t, v):
        return w - g


def test_rules_that_cannot_be_compiled_are_named():
    for rule, message in [(NoSlope, "must return"), (Uncompilable, "missing"), (NoRule, "needs a method")]:
        with pytest.raises(ds.DownslopeError, match=f"(?s){rule.__name__}.*{message}"):
            ds.Network([2, 1], output=rule).predict(X)
    with pytest.raises(ds.RuleError, match=r"(?s)Forgetful.*must return"):
        ds.train(ds.Network([2, 1]), X, Y, optimizer=Forgetful())


def test_a_model_file_stores_a_rule_by_name(tmp_path):
    net = ds.Network([2, 3, 1], Swish(2.5))
    net.save(tmp_path / "net")
    with pytest.raises(ds.ModelFileError, match=r'needs the activation "Swish".*rules=\[Swish\]'):
        ds.load(tmp_path / "net")
    for rules in ([Swish], [Swish()], {"Swish": Swish}):
        np.testing.assert_array_equal(ds.load(tmp_path / "net", rules=rules).predict(X), net.predict(X))
