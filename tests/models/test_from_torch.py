"""`from_torch` reads attributes only, so classes with PyTorch's names stand in for its modules."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import downslope as ds

RNG = np.random.default_rng(0)


class Tensor:
    def __init__(self, array):
        self.array = array

    def element_size(self):
        return self.array.itemsize

    def float(self):
        return Tensor(self.array.astype("float32"))

    def detach(self):
        return self

    cpu = detach

    def numpy(self):
        return self.array


def module(kind, base=SimpleNamespace, home="torch.nn.modules", **attributes):
    return type(kind, (base,), {"__module__": home})(**attributes)


def tensor(*shape, dtype="float64"):
    return Tensor(RNG.uniform(0.1, 1, shape).astype(dtype))


def sequential(*modules):
    chain = module("Sequential", list)
    chain += modules
    return chain


def linear(n_in, n_out, bias=True, dtype="float64", **others):
    weight, bias = tensor(n_out, n_in, dtype=dtype), tensor(n_out, dtype=dtype) if bias else None
    weight.array -= 0.5
    return module("Linear", in_features=n_in, out_features=n_out, weight=weight, bias=bias, **others)


TABLE = module("Embedding", num_embeddings=5, embedding_dim=2, max_norm=None, weight=tensor(5, 2))
FLATTEN = module("Flatten", start_dim=1, end_dim=-1)
PLAIN_NORM = module("LayerNorm", normalized_shape=(4,), eps=0.2, weight=None, bias=None)


def test_layers_come_with_their_numbers_and_a_repeated_one_stays_shared():
    twice, last = linear(4, 4), linear(4, 3, bias=False)
    numbers = {name: tensor(4) for name in ("weight", "bias", "running_mean", "running_var")}
    norm = module("BatchNorm1d", num_features=4, eps=0.1, momentum=0.3, track_running_stats=True, **numbers)
    inner = sequential(twice, module("ReLU"), norm, module("Dropout", p=0.5), module("Identity"), twice)
    model = ds.from_torch(sequential(TABLE, FLATTEN, inner, PLAIN_NORM, last, module("Softmax", dim=1)), n_inputs=2)

    codes, (gains, biases, means, variances) = RNG.integers(0, 5, (7, 2)), (one.array for one in numbers.values())
    h = np.maximum(TABLE.weight.array[codes].reshape(7, 4) @ twice.weight.array.T + twice.bias.array, 0)
    h = ((h - means) / np.sqrt(variances + 0.1) * gains + biases) @ twice.weight.array.T + twice.bias.array
    h = (h - h.mean(1, keepdims=True)) / np.sqrt(h.var(1, keepdims=True) + 0.2)
    np.testing.assert_allclose(model.predict(codes), special.softmax(h @ last.weight.array.T, axis=1), rtol=1e-12)
    assert [name for name in model.parameters if "dense" in name] == [
        "dense1.weights",
        "dense1.biases",
        "dense2.weights",
    ]


def test_activations_keep_their_settings():
    chain = [
        (
            module("GELU", approximate="tanh"),
            lambda z: z / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))),
        ),
        (module("GELU", approximate="none"), lambda z: z * special.ndtr(z)),
        (module("LeakyReLU", negative_slope=3.0), lambda z: np.where(z > 0, z, 3 * z)),
        (module("ELU", alpha=0.7), lambda z: np.where(z > 0, z, 0.7 * np.expm1(z))),
        (module("Mish"), lambda z: z * np.tanh(np.logaddexp(0, z))),
        (module("Softplus", beta=2.0, threshold=0.1), lambda z: np.where(z > 0.05, z, np.logaddexp(0, 2 * z) / 2)),
        (module("LogSoftmax", dim=-1), lambda z: special.log_softmax(z, axis=1)),
    ]
    X = expected = RNG.normal(size=(7, 4))
    for _, function in chain:
        expected = function(expected)
    model = ds.from_torch(sequential(*[one for one, _ in chain]), n_inputs=4)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-5)


def test_half_precision_becomes_float32():
    layer = linear(3, 2, dtype="float16")
    model = ds.from_torch(layer)
    assert (model.dtype, model.n_inputs) == ("float32", 3)
    np.testing.assert_array_equal(model.parameters["dense1.weights"], layer.weight.array.T)


@pytest.mark.parametrize(
    ("modules", "n_inputs", "message"),
    [
        ([module("Conv1d")], 2, "Cannot bring in Conv1d"),
        ([linear(2, 2, home="mine")], 2, "Cannot bring in Linear"),
        ([linear(2, 2, _forward_pre_hooks={0: print})], 2, "with hooks"),
        ([module("Softmax", dim=0)], 2, "mixes rows"),
        ([module("Flatten", start_dim=0, end_dim=-1)], 2, "a row for each row"),
        ([TABLE, PLAIN_NORM, FLATTEN], 2, "each embedding by itself"),
        ([TABLE, FLATTEN, linear(4, 1)], None, "Give n_inputs"),
    ],
)
def test_what_would_compute_something_else_is_refused(modules, n_inputs, message):
    with pytest.raises(ds.InputError, match=message):
        ds.from_torch(sequential(*modules), n_inputs)
