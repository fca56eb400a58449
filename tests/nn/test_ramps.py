import numpy as np
import pytest

import downslope as ds
from downslope.nn.layers import Layer
from downslope.nn.ramps import ramps


def model_and_rows(n_rows, n_numbers=3):
    rng = np.random.default_rng(0)
    shapes = np.stack([rng.uniform(*ends, (n_numbers, 6)) for ends in [(-1, 1), (0.5, 3), (-1, 0), (0, 1)]], axis=-1)
    shapes[:1, 4:] = 0
    x, weights = ds.Input(n_numbers + 1), Layer("ramps", "ramps").parameter("weights", (n_numbers, 24))
    embedded = ds.ops.concat([x[:, :1], ramps(x[:, 1:], weights, setting=shapes)])
    model = ds.Model(x, ds.Dense(2)(ds.ops.tanh(embedded)), dtype="float64")
    for array in model.parameters.values():
        array[...] = rng.normal(0, 0.5, array.shape)
    return model, rng.normal(size=(n_rows, n_numbers + 1)), shapes


def test_the_output_matches_numpy():
    model, X, shapes = model_and_rows(77)
    p, (centre, slope, low, high) = model.parameters, np.moveaxis(shapes, -1, 0)
    heights = np.clip((X[:, 1:, None] - centre) * slope, low, high)
    numbers = np.einsum("rnk,nkj->rnj", heights, p["ramps.weights"].reshape(3, 6, 4)).reshape(77, -1)
    expected = np.tanh(np.hstack([X[:, :1], numbers])) @ p["dense1.weights"] + p["dense1.biases"]
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 13, 77])
@pytest.mark.parametrize("n_numbers", [1, 3, 19])
def test_gradients_match_central_differences(n_rows, n_numbers):
    model, X, _ = model_and_rows(n_rows, n_numbers)
    assert model.check_gradients(X, np.random.default_rng(1).normal(size=(n_rows, 2)), n_samples=60, tolerance=1e-6)


def test_the_jacobian_matches_central_differences():
    model, X, _ = model_and_rows(40)
    steps = 1e-7 * np.eye(4)
    expected = np.stack([(model.predict(X + step) - model.predict(X - step)) / 2e-7 for step in steps], axis=-1)
    np.testing.assert_allclose(model.jacobian(X), expected, atol=1e-6)
