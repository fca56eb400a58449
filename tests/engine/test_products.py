import numpy as np
import pytest

from downslope.engine.kernels.transfer import gather, scatter
from downslope.engine.language.tile_shapes import ADD_BIAS, GATE, MULTIPLY, RECTIFY
from downslope.engine.products.batch_sums import outer_sum, row_sum
from downslope.engine.products.matmul import Ending, column_block, matmul
from downslope.engine.runtime.buffers import matrix_of as stored
from downslope.engine.runtime.plan import Plan

DTYPES = ["float32", "float64"]


def matrix_of(values, by_rows=False):
    return stored(values, values.dtype, by_rows)


def random_case(seed, dtype):
    """Sizes that leave partial tiles, slabs and cache blocks, and a batch below the plan's capacity."""
    rng = np.random.default_rng(seed)
    capacity, n_in, n_out = (int(size) for size in np.exp(rng.uniform(0, np.log(400), 3)))
    plan = Plan(dtype, capacity, threads=int(rng.integers(1, 4)), row_wise=seed % 3 == 0)
    n_rows = plan.control.rows = int(rng.choice([capacity, rng.integers(1, capacity + 1)]))
    return plan, n_rows, n_in, n_out, lambda *shape: rng.integers(-9, 10, shape).astype(dtype)  # Sums are exact.


@pytest.mark.parametrize("dtype", DTYPES)
def test_products_and_their_endings_match_numpy(dtype):
    for seed in range(150):
        plan, n_rows, n_in, n_out, draw = random_case(seed, dtype)
        x, w, b, y = draw(n_rows, n_in), draw(n_in, n_out), draw(1, n_out), draw(n_rows, n_out)
        weights, xs, ys = matrix_of(w), gather(plan, x), gather(plan, y)
        forward = matmul(plan, weights.T, xs, Ending(ADD_BIAS | RECTIFY, matrix_of(b, by_rows=True)))
        backward = matmul(plan, weights, ys, Ending(GATE if seed % 2 else MULTIPLY, None, xs))
        written = np.full((n_rows, n_out), np.nan, dtype)
        scatter(plan, forward, written)
        with plan.team() as team:
            plan.run(team)
        assert not forward.padded[:, n_out:].any()
        assert not backward.padded[:, n_in:].any()
        np.testing.assert_array_equal(written, np.maximum(x @ w + b, 0))
        np.testing.assert_array_equal(backward.to_rows(n_rows), (y @ w.T) * (x > 0 if seed % 2 else x))


@pytest.mark.parametrize("dtype", DTYPES)
def test_products_that_keep_the_weights_in_place_match_numpy(dtype):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        capacity, n_in, n_out = int(np.exp(rng.uniform(0, 5))), int(rng.integers(450, 700)), int(rng.integers(40, 200))
        plan = Plan(dtype, capacity, threads=1 + seed % 5, row_wise=seed % 3 == 0, moves_weights=True)
        x, w, y = (rng.integers(-9, 10, shape).astype(dtype) for shape in ((900, n_in), (n_in, n_out), (900, n_out)))
        order, n_rows = rng.permutation(900), int(rng.integers(1, capacity + 1))
        forward = matmul(plan, matrix_of(w).T, gather(plan, x, order, column_block(plan, matrix_of(w).T)))
        backward = matmul(plan, matrix_of(w), gather(plan, y, order))
        with plan.team() as team:
            for plan.control.first, plan.control.rows in ((0, capacity), (5, n_rows)):
                plan.run(team)
        np.testing.assert_array_equal(forward.to_rows(n_rows), x[order[5:][:n_rows]] @ w)
        np.testing.assert_array_equal(backward.to_rows(n_rows), y[order[5:][:n_rows]] @ w.T)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_over_rows_match_numpy_and_leave_padding_zero(dtype):
    for seed in range(150):
        plan, n_rows, n_in, n_out, draw = random_case(seed, dtype)
        x, y = draw(n_rows, n_in), draw(n_rows, n_out)
        ys = plan.batch(n_out)
        for row in range(n_rows):
            ys.slabs[row // plan.width, :, row % plan.width] = y[row]
        outer, total = matrix_of(draw(n_in, n_out)), matrix_of(draw(1, n_out), by_rows=True)
        xs = gather(plan, x)
        if seed % 2:  # Sums go by groups of rows only in a plan whose products are known to be heavy enough.
            plan.matrices = [(1, 2000)]
        plan.add(outer_sum(plan, xs, ys, outer), row_sum(plan, ys, total))
        with plan.team() as team:
            plan.run(team)
        np.testing.assert_array_equal(outer.array, x.T @ y)
        np.testing.assert_array_equal(total.array[0], y.sum(axis=0))
        assert np.count_nonzero(outer.storage) == np.count_nonzero(outer.array)


@pytest.mark.parametrize("row_wise", [False, True])
@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 7, 8, 9, 10, 20])
def test_gather_follows_an_order_and_refuses_rows_that_do_not_exist(n_columns, row_wise):
    source, order = np.arange(10.0 * n_columns).reshape(10, -1), np.array([9, 9, 3, 0, 10, -1])
    plan = Plan("float64", 3, row_wise=row_wise)
    batch = gather(plan, source, order)
    plan.control.first = 1
    plan.run()
    np.testing.assert_array_equal(batch.to_rows(3), source[[9, 3, 0]])
    for plan.control.first, plan.control.rows in [(4, 1), (5, 1), (5, 2), (-1, 1), (0, 4), (0, 0)]:
        with pytest.raises(IndexError):
            plan.run()


def test_shapes_are_checked_while_recording():
    plan = Plan("float32", 8)
    with pytest.raises(TypeError, match="3 units"):
        matmul(plan, matrix_of(np.ones((2, 4), "float32")), plan.batch(3))
    with pytest.raises(TypeError, match="another capacity"):
        matmul(plan, matrix_of(np.ones((2, 4), "float32")), Plan("float32", 80).batch(4))
