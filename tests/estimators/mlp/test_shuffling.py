import numpy as np
import pytest
from numpy.testing import assert_array_equal

from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.plan import Plan
from downslope.estimators.mlp.shuffling import orders_from


@pytest.mark.parametrize("n_rows", [1, 2, 3, 255, 256, 257, 624, 70_001])
def test_the_compiled_shuffle_is_numpys(n_rows):
    ours, theirs = np.random.RandomState(n_rows), np.random.RandomState(n_rows)
    plan, order, expected = Plan(), Slot(np.int64), np.arange(n_rows)
    order.bind(np.arange(n_rows))
    with orders_from(ours, n_rows) as shuffler:
        plan.once(shuffler.kernel, shuffler.state, order)
        for _ in range(5):
            plan.run()
            theirs.shuffle(expected)
            assert_array_equal(order.array, expected)
    assert_array_equal(ours.random(700), theirs.random(700))
