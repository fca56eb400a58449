import numpy as np
import pytest

from downslope.engine.runtime.plan import Plan
from downslope.nn.activations import Identity, Tanh
from downslope.nn.embedding import Embedding
from downslope.nn.inspection import Backprop, check_gradients, jacobian
from downslope.nn.layers import ActivationLayer, Dense
from downslope.nn.losses import SquaredError
from downslope.nn.stack import Stack
from downslope.nn.tape import Tape


def model_and_rows(n_rows, n_numbers=3, n_passed=2, sizes=(5, 11)):
    rng = np.random.default_rng(0)
    ramps = np.stack([rng.uniform(*ends, (n_numbers, 6)) for ends in [(-1, 1), (0.5, 3), (-1, 0), (0, 1)]], axis=-1)
    ramps[:1, 4:] = 0
    layer = Embedding("embedding", ramps, n_passed, sizes)
    layers = [layer, ActivationLayer(Tanh()), Dense("dense", layer.n_outputs, 2)]
    model = Stack(layer.n_inputs, layers, 2, Identity(), "float64")
    for array in model.parameters.values():
        array[...] = rng.normal(0, 0.5, array.shape)
    codes = [rng.integers(0, size, n_rows) for size in sizes]
    return model, np.column_stack([rng.normal(size=(n_rows, n_numbers + n_passed)), *codes])


def test_the_output_matches_numpy():
    model, X = model_and_rows(77)
    p = model.parameters
    centre, slope, low, high = np.moveaxis(model.layers[0].ramps, -1, 0)
    ramps = np.clip((X[:, :3, None] - centre) * slope, low, high)
    numbers = np.einsum("rnk,nkj->rnj", ramps, p["embedding.weights"].reshape(3, 6, 4)).reshape(77, -1)
    categories = [p[f"embedding.table{i}"][X[:, 5 + i].astype(int)] for i in range(2)]
    expected = np.tanh(np.hstack([numbers, X[:, 3:5], *categories])) @ p["dense.weights"] + p["dense.biases"]
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 13, 77])
@pytest.mark.parametrize("shape", [(3, 2, (5, 11)), (0, 1, (4,)), (19, 0, ())])
def test_gradients_match_central_differences(n_rows, shape):
    model, X = model_and_rows(n_rows, *shape)
    data = model.examples(X, np.random.default_rng(1).normal(size=(n_rows, 2)), SquaredError())
    assert check_gradients(model, SquaredError(), data, n_samples=60, tolerance=1e-6)


@pytest.mark.parametrize("n_rows", [1, 5])
def test_a_row_wise_plan_gives_the_same_gradients(n_rows):
    model, X = model_and_rows(n_rows)
    data = model.examples(X, np.ones((n_rows, 2)), SquaredError())
    found = []
    for row_wise in (False, True):
        tape = Tape(Plan(model.dtype, n_rows, row_wise=row_wise), model.parameters, for_backward=True)
        backprop = Backprop(tape, model, SquaredError(), data)
        found.append([backprop.run(), *backprop.gradients.flat])
    np.testing.assert_allclose(*found, atol=1e-12)


def test_the_jacobian_matches_central_differences():
    model, X = model_and_rows(40)
    steps = 1e-7 * np.eye(7)[:5]
    expected = np.stack([(model.predict(X + step) - model.predict(X - step)) / 2e-7 for step in steps], axis=-1)
    np.testing.assert_allclose(jacobian(model, X), np.pad(expected, [(0, 0), (0, 0), (0, 2)]), atol=1e-6)


def test_a_code_outside_the_table_reads_row_0():
    model, X = model_and_rows(1)
    X = np.tile(X, (5, 1))
    X[:, 5] = [0, -1, 5, 1e30, -1e30]
    assert np.ptp(model.predict(X), axis=0).max() == 0
