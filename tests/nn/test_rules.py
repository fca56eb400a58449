"""Users' own activations, losses and optimizers."""

import math
from dataclasses import dataclass
from enum import Enum
from types import ModuleType

import numba
import numpy as np
import pytest

import downslope as ds
from downslope.engine.compiler import cache
from downslope.engine.compiler.fingerprint import fingerprint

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
    assert ds.Network([2, 5, 1], "tanh").check_gradients(X, Y + 1e6)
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


def with_gain(gain):
    package = ModuleType("package")
    package.config = ModuleType("package.config")
    package.config.GAIN = gain
    return {"package": package, "Gain": Enum("Gain", {"OURS": gain}), "times": numba.vectorize(lambda z: gain * z)}


@pytest.mark.parametrize("source", ["package.config.GAIN * z", "Gain.OURS.value * z", "times(z)"])
def test_all_that_a_rule_reads_is_in_its_fingerprint(source):
    digests = [fingerprint(eval(f"lambda z: {source}", with_gain(gain))) for gain in (2, 7, 2)]
    assert digests[0] == digests[2] != digests[1]


def test_a_rule_may_read_its_rate_through_a_helper_under_a_schedule():
    def rate_of(settings):
        return settings.learning_rate

    @dataclass(frozen=True)
    class Indirect(ds.Optimizer):
        learning_rate: float = 0.5

        def rule(self, w, g, t):
            return w - rate_of(self) * g

    nets = [ds.Network([1, 1]), ds.Network([1, 1])]
    for net, optimizer in zip(nets, (Indirect(), ds.SGD(0.5)), strict=True):
        ds.train(net, [[1]], [3], optimizer=optimizer, schedule=ds.StepDecay(1, 0.5), epochs=3)
    assert nets[0].weights[0] == pytest.approx(nets[1].weights[0])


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


def test_a_rule_whose_constants_have_changed_is_refused(tmp_path):
    def steep(value):
        return type("Steep", (ds.Activation,), {"gain": value, "rule": Swish.rule, "__module__": __name__})

    ds.Network([2, 3, 1], steep(5)).save(tmp_path / "net")
    assert ds.load(tmp_path / "net", rules=[steep(5)]).architecture.activations[0].gain == 5
    with pytest.raises(ds.ModelFileError, match=r"had the settings \{'gain': 5.0\}"):
        ds.load(tmp_path / "net", rules=[steep(1)])


def test_settings_that_would_be_lost_or_ignored_are_refused():
    class Hasty(MyAdam):
        learning_rate = 0.5

    class OwnRate(ds.Optimizer):
        def rule(self, w, g, t):
            return w - 0.1 * g

    with pytest.raises(ds.InputError, match="cannot have an __init__"):
        type("Own", (ds.Activation,), {"__init__": lambda self: None, "__module__": __name__})
    with pytest.raises(ds.InputError, match=r"Hasty\.learning_rate would be ignored"):
        ds.train(ds.Network([2, 1]), X, Y, optimizer=Hasty())
    with pytest.raises(ds.InputError, match="never reads"):
        ds.train(ds.Network([2, 1]), X, Y, optimizer=OwnRate(), schedule=ds.StepDecay(2))
    with pytest.raises(AttributeError, match="settings are fixed"):
        MyHuber().delta = 2


def test_a_rule_that_overrides_a_built_in_one_is_never_passed_over():
    class Brier(ds.CrossEntropy):
        def rule(self, a, y):
            return (a - y) ** 2 / 2, a - y

    class Steep(ds.Activation.built_in["sigmoid"]):
        def rule(self, z):
            return logistic(4 * z), 0

    for net in (ds.Network([2, 1], output="sigmoid"), ds.Network([2, 2], output="softmax")):
        assert net.loss(X, Y, Brier()) == pytest.approx(net.loss(X, Y, "squared_error"))
    with pytest.raises(ds.InputError, match='not "Steep"'):
        ds.Network([2, 1], output=Steep()).loss(X, Y, "cross_entropy")


def test_what_an_optimizer_does_to_a_weight_of_zero_stays_out_of_the_padding():
    class Restless(ds.Optimizer):
        def rule(self, w, g, t, r):
            return w - self.learning_rate * g / math.sqrt(r + g * g) + 0.001, r + g * g

    net = ds.Network([2, 33, 40, 1], "tanh")
    ds.train(net, X, Y, optimizer=Restless(), epochs=3)
    assert np.count_nonzero(net.parameters.flat) == net.n_parameters


def test_rules_in_numpy_style():
    class Mixed(ds.Activation):
        def rule(self, z):
            return np.where(z > 0, np.clip(z, 0, 6), 0.5 * z) + float(z > 7) + math.log(8, 2), 0

    net = ds.Network([1, 1], output=Mixed(), initializer=ds.Constant(1))
    np.testing.assert_allclose(net.predict([-2, 3, 9])[:, 0], [2, 6, 10], rtol=1e-6)


class Signs(ds.Optimizer):
    def rule(self, w, g, t, total):
        return 1 if total + g < 0 else -1, total + g


def test_an_optimizer_may_return_whole_numbers():
    net = ds.Network([2, 1], initializer=ds.Constant(0))
    ds.train(net, [[1, -1]], [1], optimizer=Signs(), updates=1)
    assert net.weights[0].ravel().tolist() == [1, -1]
