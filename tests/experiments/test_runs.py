import numpy as np
import pytest

import downslope as ds
from downslope.experiments.runs import Runs, best_rate, classic, run


def test_the_loss_is_that_of_an_unbroken_run_as_published():
    found = run(classic("spirals"), ds.Adam(0.01), [0, 7, 123], n_seeds=2)
    X, y = ds.datasets.spirals(500, seed=1)
    net = ds.Network([2, 8, 8, 1], output="sigmoid", seed=1)
    ds.train(net, X, y, loss="squared_error", optimizer=ds.Adam(0.01), batch_size=50, updates=123, seed=1)
    assert found.loss_at(123)[1] == pytest.approx(np.mean((net.predict(X)[:, 0] - y) ** 2), rel=1e-5)


def test_a_loss_that_is_never_reached_takes_for_ever():
    runs = Runs(np.array([0, 10, 20]), np.array([[3, 1, 2], [3, 3, 3]]), [])
    assert runs.updates_to(2).tolist() == [10, np.inf]


def test_a_rate_that_diverges_is_not_the_best():
    def line(seed):
        return ds.Network([2, 1], seed=seed), *ds.datasets.plane(seed=seed)

    assert np.isinf(run(line, ds.SGD(100), [200], 2).loss).all()
    assert best_rate(line, ds.SGD, 200, 2) in (0.3, 1)  # The bias is stable below 2.


@pytest.mark.parametrize(
    ("name", "optimizer", "updates", "low", "high"),
    [
        ("circles", ds.SGD(3), 150, 0.002, 0.008),
        ("regions", ds.SGD(3), 150, 0.0035, 0.014),
        ("spirals", ds.SGD(0.1), 10_000, 0.2, 0.24),
        ("spirals", ds.SGD(0.7), 5000, 0.054, 0.2),
    ],
)
def test_the_sets_are_as_hard_as_with_jax(name, optimizer, updates, low, high):
    """JAX's medians, on its own draws of the same shapes, are 0.004, 0.007, 0.22 and 0.108."""
    assert low < np.median(run(classic(name), optimizer, [updates], 20).loss) < high
