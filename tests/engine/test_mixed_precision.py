"""Products in bfloat16. Whole numbers up to 256 are exact in it, so on those they must equal float32's."""

import numpy as np
import pytest

import downslope as ds
from downslope.engine.cpu import HAS_QUICK_BFLOAT16

needs_bfloat16 = pytest.mark.skipif(not HAS_QUICK_BFLOAT16, reason="this CPU takes every product in float32")


def after_a_step(net, X, y, **options):
    twin = net.copy()
    ds.train(twin, X, y, optimizer=ds.SGD(1), shuffle=False, **options)
    return twin


@needs_bfloat16
@pytest.mark.parametrize("seed", range(4))
def test_on_small_whole_numbers_gradients_are_exact_for_any_shape(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        n_rows, *sizes = np.exp(rng.uniform(np.log(12), np.log([700, 600, 150, 60]))).astype(int).tolist()
        net = ds.Network(sizes, "relu")
        net.weights = [rng.integers(-1, 2, W.shape) * (rng.random(W.shape) < 8 / max(W.shape)) for W in net.weights]
        X = rng.integers(-1, 2, (n_rows, sizes[0]))
        y = net.predict(X) + rng.integers(-1, 2, (n_rows, sizes[-1]))
        a = np.maximum(X @ net.weights[0], 0)
        delta = net.predict(X) - y
        expected = X.T @ (delta @ net.weights[1].T * (a > 0)), a.T @ delta
        after = after_a_step(net, X, y, batch_size=n_rows, updates=1, precision="mixed", threads=1 + seed % 3)
        for before, moved, gradient in zip(net.weights, after.weights, expected, strict=True):
            # Only the 1 / rows in δ is rounded.
            np.testing.assert_allclose((before - moved) * n_rows, gradient, atol=2**-7 * abs(gradient).max())


@pytest.mark.parametrize(
    ("sizes", "batch_size"), [((41, 150, 70, 3), 200), ((301, 500, 300, 2), 45), ((21, 30, 13), 3001)]
)
def test_it_is_close_to_float32_and_the_same_on_any_threads(sizes, batch_size, always_together):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2 * batch_size + 5, sizes[0])), rng.normal(size=(2 * batch_size + 5, sizes[-1]))
    net, options = ds.Network(sizes, "tanh"), {"optimizer": ds.SGD(0.01), "batch_size": batch_size, "epochs": 20}
    moves = []
    for precision, threads in ("full", 1), ("mixed", 1), ("mixed", 2), ("mixed", 5):
        ds.train(twin := net.copy(), X, y, precision=precision, threads=threads, **options)
        moves.append(twin.parameters.flat - net.parameters.flat)
    assert moves[1].tobytes() == moves[2].tobytes() == moves[3].tobytes()
    error = np.linalg.norm(moves[1] - moves[0]) / np.linalg.norm(moves[0])
    assert 0 < error < 0.01 if HAS_QUICK_BFLOAT16 else error == 0


def test_float64_and_narrow_layers_are_left_as_they_are():
    X, y = ds.datasets.spirals(200)
    for net in ds.Network([2, 8, 8, 1]), ds.Network([2, 64, 64, 1], dtype="float64"):
        full, mixed = (after_a_step(net, X, y / 100, updates=1, precision=name) for name in ("full", "mixed"))
        assert full.parameters.flat.tobytes() == mixed.parameters.flat.tobytes()
    with pytest.raises(ds.InputError, match='"full" or "mixed"'):
        ds.train(net, X, y, precision="bfloat16")
