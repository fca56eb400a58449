"""Equations on values of a fixed shape, in every order of storage, against NumPy."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from downslope import ops
from downslope.engine.lowering.matrices import chain_of
from downslope.engine.runtime.buffers import matrix_of
from downslope.engine.runtime.plan import Plan
from downslope.nn.matrices import whole

NUMPY = SimpleNamespace(
    **{name: partial(getattr(np, name), keepdims=True) for name in ("sum", "mean", "max", "min")},
    norm=partial(np.linalg.norm, keepdims=True),
)
# Each takes A and B, of shape (n, m), and S, of shape (n, n), to their next values.
EQUATIONS = {
    "products": lambda f, A, B, S: (S @ A, S.T @ B @ (A.T @ B), A @ B.T),
    "axes": lambda f, A, B, S: (A - f.mean(B, axis=0), B - f.max(A, axis=1), S - f.sum(A, axis=1).T),
    "wholes": lambda f, A, B, S: (A - f.norm(B), B - f.min(A), S - f.mean(A)),
    "swap": lambda f, A, B, S: (B, A, S.T),
    "old values": lambda f, A, B, S: (A - B, B - A, S - S.T),
    "one for two": lambda f, A, B, S: ((C := A - B), C, np.tri(S.shape[0]) @ S),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_equations_match_numpy(name):
    rng = np.random.default_rng(0)
    for n, m in [(1, 1), (1, 9), (9, 1), (3, 3), (2, 33), (33, 2), (16, 16), (19, 70), (64, 7), (150, 300)]:
        for by_rows in False, True:
            arrays = [rng.normal(size=shape) for shape in ((n, m), (n, m), (n, n))]
            feeds = {whole(setting=a.shape): matrix_of(a, np.float64, by_rows and a is arrays[0]) for a in arrays}
            plan = Plan()
            for job in chain_of(plan, feeds, dict(zip(feeds, EQUATIONS[name](ops, *feeds), strict=True))):
                plan.add(job)
            for _ in range(2):
                plan.run()
                arrays = EQUATIONS[name](NUMPY, *arrays)
            for matrix, expected in zip(feeds.values(), arrays, strict=True):
                np.testing.assert_allclose(matrix.array, expected, rtol=0, atol=1e-12 * max(1, np.abs(expected).max()))
                assert np.count_nonzero(matrix.storage) == np.count_nonzero(matrix.array)
