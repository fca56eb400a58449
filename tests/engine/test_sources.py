"""Every layout gives the outputs and gradients of NumPy on the dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import downslope as ds
from downslope.engine.kernels.sources import ByColumns, ByRows, Sparse, in_place
from downslope.nn.losses import SquaredError
from downslope.training.examples import Examples
from downslope.training.full_batch import FullBatch
from downslope.training.objective import Goal

SQUARED = Goal((SquaredError(),))


def untidy(X):
    """Each entry split in two, with the columns of a row out of order, and wide indices."""
    tidy = sparse.csr_array(X[:, ::-1])
    parts = np.repeat(tidy.data / 2, 2), np.repeat(X.shape[1] - 1 - tidy.indices, 2), 2 * tidy.indptr
    return sparse.csr_array((parts[0], parts[1].astype(np.int64), parts[2].astype(np.int64)), X.shape)


FORMS = [(np.asarray, ByRows), (np.asfortranarray, ByColumns), (sparse.csc_array, Sparse), (untidy, Sparse)]


@pytest.mark.parametrize(("form", "expected_layout"), FORMS)
@pytest.mark.parametrize(("n_rows", "n_inputs", "n_units"), [(3, 2, 1), (70, 900, 3), (1100, 30, 17), (45, 900, 130)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 1e-3)])
def test_outputs_and_gradients(form, expected_layout, n_rows, n_inputs, n_units, dtype, tolerance):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_inputs), dtype) * (rng.random((n_rows, n_inputs)) < 0.2)
    X[1] = 0
    y, rows = rng.standard_normal((n_rows, n_units), dtype), rng.permutation(n_rows)[1:]
    net = ds.Network([n_inputs, n_units], dtype=dtype)
    net.biases[0] = rng.standard_normal(n_units)
    layout, matrix = in_place(form(X), net.dtype)
    assert layout is expected_layout
    batch = FullBatch(net.graph, net.parameters, SQUARED, Examples(layout.of(matrix), ByRows.of(y), rows=rows))
    z = X @ net.weights[0] + net.biases[0]
    errors = (z - y)[rows]
    assert_allclose(net.function(matrix, None, layout), z, atol=tolerance)
    for _ in range(2):
        assert_allclose(batch.run(), (errors**2).sum() / 2 / len(rows), rtol=tolerance)
        assert_allclose(batch.gradients["dense1.weights"], X[rows].T @ errors / len(rows), atol=tolerance)
        assert_allclose(batch.gradients["dense1.biases"], errors.mean(axis=0), atol=tolerance)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("part", "value"), [("indices", 3), ("indices", -1), ("indptr", 9), ("indptr", -1)])
def test_a_damaged_sparse_matrix_is_refused(form, part, value):
    X = form(np.eye(3))
    getattr(X, part)[1] = value
    with pytest.raises(ds.InputError, match="damaged"):
        in_place(X, X.dtype)


@pytest.mark.parametrize(("form", "layout"), FORMS)
@pytest.mark.parametrize("row", [-1, 3])
def test_a_row_outside_the_source_is_refused(form, layout, row):
    net, source = ds.Network([3, 3], dtype="float64"), layout("float64", 3)
    source.bind(in_place(form(np.eye(3)), net.dtype)[1])
    data = Examples(source, ByRows.of(np.zeros((3, 3))), rows=np.array([0, row]))
    with pytest.raises(IndexError):
        FullBatch(net.graph, net.parameters, SQUARED, data).run()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_source_finds_one_value_that_is_not_finite(order, value):
    net, X = ds.Network([5, 4, 1], activation="tanh"), np.full((5001, 5), 3e38, np.float32, order)
    layout = in_place(X, net.dtype)[0]
    net.function(X, None, layout, checks_finite=True)
    X[-1, -1] = value
    with pytest.raises(FloatingPointError):
        net.function(X, None, layout, checks_finite=True)
