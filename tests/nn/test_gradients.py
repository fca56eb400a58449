"""Losses against NumPy and SciPy, and gradients against central differences, in float64."""

import numpy as np
import pytest
from scipy import special

import downslope as ds
from downslope.engine.lowering import program

ACTIVATIONS = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.where(z > 0, z, 0.01 * z),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "selu": lambda z: 1.0507009873554805 * np.where(z > 0, z, 1.6732632423543772 * np.expm1(np.minimum(z, 0))),
    "gelu": lambda z: z * special.ndtr(z),
    "silu": lambda z: z * special.expit(z),
    "softplus": lambda z: np.logaddexp(0, z),
    "sine": np.sin,
    "exp": np.exp,
    "softmax": lambda z: special.softmax(z, axis=1),
}


@pytest.fixture(params=[False, True], ids=["slabs", "row-wise"])
def layout(request, monkeypatch):
    """Training picks its layout by the shapes. This forces each in turn."""
    monkeypatch.setattr(program, "row_wise_pays", lambda *_: request.param)


def smoothed(y, share, n_classes):
    return (1 - share) * y + share / n_classes


def binary(a, y):
    return -y * np.log(a) - (1 - y) * np.log1p(-a)


# output, loss, targets, and each output's share of the loss
LOSSES = [
    ("identity", "squared_error", "real", lambda a, y: (a - y) ** 2 / 2),
    ("sigmoid", "squared_error", "bits", lambda a, y: (a - y) ** 2 / 2),
    ("softmax", "squared_error", "classes", lambda a, y: (a - y) ** 2 / 2),
    ("relu", "squared_error", "real", lambda a, y: (a - y) ** 2 / 2),
    ("tanh", "absolute_error", "real", lambda a, y: abs(a - y)),
    ("identity", ds.Huber(0.7), "real", lambda a, y: special.huber(0.7, a - y)),
    ("identity", ds.Quantile(0.8), "real", lambda a, y: np.maximum(0.8 * (y - a), 0.2 * (a - y))),
    ("exp", "poisson", "counts", lambda a, y: special.kl_div(y, a)),
    ("softplus", "poisson", "counts", lambda a, y: special.kl_div(y, a)),
    ("sigmoid", "cross_entropy", "bits", binary),
    ("sigmoid", ds.CrossEntropy(0.3), "bits", lambda a, y: binary(a, smoothed(y, 0.3, 2))),
    ("softmax", "cross_entropy", "classes", lambda a, y: -y * np.log(a)),
    ("softmax", ds.CrossEntropy(0.3), "shares", lambda a, y: -smoothed(y, 0.3, y.shape[1]) * np.log(a)),
]


def forward(net, X):
    a, shape = X, net.architecture
    for i, activation in enumerate((*shape.activations, shape.output)):
        z = a @ net.weights[i] + net.biases[i]
        if (*shape.layer_norm, False)[i]:
            z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-5)
            z = z * net.parameters[f"norm{i + 1}.gains"] + net.parameters[f"norm{i + 1}.biases"]
        a = ACTIVATIONS[activation.name](z)
    return a


def targets(kind, rng, shape):
    """What `train` is given, and the same as a matrix."""
    if kind == "classes":
        labels = rng.integers(0, shape[1], shape[0])
        return labels, np.eye(shape[1])[labels]
    y = {
        "real": rng.normal(size=shape),
        "bits": rng.integers(0, 2, shape),
        "counts": rng.poisson(1.5, shape),
        "shares": rng.dirichlet(np.ones(shape[1]), shape[0]),
    }[kind]
    return y, y


def shaken(net, rng):
    for array in net.parameters.values():
        array += rng.normal(0, 0.3 / np.sqrt(len(array)), array.shape)
    return net


def assert_slopes(function, arrays, gradients, rng):
    """Along random directions, which involve every element."""
    for name, array in arrays.items():
        direction, original = rng.normal(size=array.shape), array.copy()
        direction /= np.linalg.norm(direction)
        ends = []
        for step in (1e-6, -1e-6):
            array[...] = original + step * direction
            ends.append(function())
        array[...] = original
        assert np.sum(gradients[name] * direction) == pytest.approx((ends[0] - ends[1]) / 2e-6, 1e-6, 1e-8), name


def check_case(seed, activations, case, largest=12, norm_share=0):
    rng = np.random.default_rng(seed)
    output, loss, kind, share = case
    n_rows, *sizes = (int(size) for size in np.exp(rng.uniform(0, np.log(largest), rng.integers(4, 7))))
    sizes[-1] += output == "softmax"
    n_hidden = len(sizes) - 2
    norms = [bool(size > 2 and rng.random() < norm_share) for size in sizes[1:-1]]
    net = ds.Network(
        sizes, list(rng.choice(activations, n_hidden)), output, layer_norm=norms, dtype="float64", seed=seed
    )
    shaken(net, rng)
    X, weights = rng.normal(size=(n_rows, sizes[0])), rng.uniform(0.1, 3, n_rows) if seed % 2 else None
    y, matrix = targets(kind, rng, (n_rows, sizes[-1]))

    def expected_loss():
        return np.average(share(forward(net, X), matrix).sum(axis=1), weights=weights)

    trace = net.inspect(X, y, loss, weights)
    np.testing.assert_allclose(net.predict(X), forward(net, X), rtol=1e-9, atol=1e-12)
    assert (trace.loss, net.loss(X, y, loss, weights)) == pytest.approx((expected_loss(),) * 2, rel=1e-10)
    assert_slopes(expected_loss, net.parameters, trace.gradients, rng)
    after = net.copy()
    history = ds.train(after, X, y, loss=loss, sample_weight=weights, optimizer=ds.SGD(1), batch_size=n_rows, updates=1)
    assert history.loss[0] == pytest.approx(trace.loss, rel=1e-10)
    for name, gradient in trace.gradients.items():
        np.testing.assert_allclose(net.parameters[name] - after.parameters[name], gradient, rtol=1e-9, atol=1e-12)
    mixture = rng.normal(size=matrix.shape)
    slopes = {"X": np.einsum("ro,roi->ri", mixture, net.jacobian(X))}
    assert_slopes(lambda: np.sum(mixture * forward(net, X)), {"X": X}, slopes, rng)


@pytest.mark.parametrize("activation", [name for name in ACTIVATIONS if name not in ("softmax", "exp")])
def test_each_activation(activation, layout):
    for seed in range(4):
        check_case(seed, [activation], LOSSES[0])


@pytest.mark.parametrize("case", LOSSES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_each_loss(case, layout):
    for seed in range(4):
        check_case(seed, ["tanh"], case)


def test_wide_layers(layout):
    for seed in range(0, 40, 2):
        check_case(seed, ["tanh"], LOSSES[11], largest=300)


def test_random_shapes(layout):
    for seed in range(30):
        check_case(seed, ["relu", "tanh"], LOSSES[11], largest=300, norm_share=0.4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_stay_right_far_from_zero(dtype):
    z = np.array([[-80, -30, -5, -1e-3, 0, 1e-3, 5, 30, 80]], dtype).T
    for name in ACTIVATIONS.keys() - {"softmax"}:
        net = ds.Network([1, 1], output=name, initializer=ds.Constant(1), dtype=dtype)
        tolerance = 20 * np.finfo(dtype).eps
        np.testing.assert_allclose(
            net.predict(z), ACTIVATIONS[name](z.astype(float)), tolerance, tolerance, err_msg=name
        )


def test_activations_take_their_settings():
    for activation, expected in (ds.Sine(3), np.sin([-3, 6])), (ds.LeakyReLU(0.2), [-0.2, 2]):
        net = ds.Network([1, 1], output=activation, initializer=ds.Constant(1), dtype="float64")
        np.testing.assert_allclose(net.predict([[-1], [2]])[:, 0], expected)


def test_cross_entropy_of_huge_logits_is_exact():
    net = ds.Network([1, 1], output="sigmoid", initializer=ds.Constant(1))
    assert net.loss([[1e4], [-1e4]], [0, 0]) == pytest.approx(5e3)
    net = ds.Network([1, 2], output="softmax")
    net.weights[0] = [[1, -1]]
    assert net.loss([[1e4]], [1]) == pytest.approx(2e4)


@pytest.mark.parametrize(("n_rows", "batch_size"), [(7, 5), (70, 64), (151, 100), (5, 3), (3, 2), (9, 8)])
def test_a_short_last_batch_gives_the_mean_over_its_own_rows(n_rows, batch_size, layout):
    rng = np.random.default_rng(0)
    net = shaken(ds.Network([17, 19, 33, 3], ["relu", "tanh"], "softmax", layer_norm=True, dtype="float64"), rng)
    X, y = rng.normal(size=(n_rows, 17)), rng.integers(0, 3, n_rows)
    options = {"optimizer": ds.SGD(1.0), "batch_size": batch_size, "shuffle": False, "l1": 0.01, "l2": 0.1}
    after = net.copy()
    ds.train(net, X, y, updates=1, **options)
    history = ds.train(after, X, y, epochs=1, record_updates=True, **options)

    def expected_loss():
        penalty = sum(0.01 * abs(w).sum() + 0.05 * (w**2).sum() for w in net.weights)
        return penalty - np.log(forward(net, X[batch_size:])[np.arange(n_rows - batch_size), y[batch_size:]]).mean()

    assert history.update_loss[1] == pytest.approx(expected_loss(), rel=1e-12)
    assert_slopes(expected_loss, net.parameters, {n: net.parameters[n] - a for n, a in after.parameters.items()}, rng)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_dropout_uses_one_mask_on_the_way_forward_and_back(activation, layout):
    rng = np.random.default_rng(0)
    net = shaken(ds.Network([3, 21, 9, 2], activation, dropout=[0.3, 0.5], dtype="float64"), rng)
    X, y = rng.normal(size=(75, 3)), rng.normal(size=(75, 2))

    def one_step():
        twin = net.copy()
        return twin, ds.train(twin, X, y, optimizer=ds.SGD(1.0), batch_size=75, updates=1).loss[0]

    after, loss = one_step()
    assert loss != pytest.approx(net.loss(X, y))
    gradients = {name: net.parameters[name] - array for name, array in after.parameters.items()}
    assert_slopes(lambda: one_step()[1], net.parameters, gradients, rng)


def test_dropout_drops_its_share_afresh_each_step_and_keeps_the_mean():
    net = ds.Network([1, 1, 1], "identity", dropout=0.25, initializer=ds.Constant(1), dtype="float64")
    X, y = np.ones((20_000, 1)), np.ones(20_000)
    history = ds.train(net, X, y, optimizer=ds.SGD(0), batch_size=20_000, epochs=3)
    np.testing.assert_allclose(history.loss, (0.25 * 1 + 0.75 / 9) / 2, rtol=0.03)  # a is 0 or 4/3
    assert len(set(history.loss)) == 3
    assert net.predict([[1]]) == 1
