"""JᵀJ and the gradients, against differences of a model's predictions."""

import tracemalloc

import numpy as np
import pytest

import downslope as ds
from downslope.training.curvature.problem import SquaresProblem

N_ROWS = 301  # two blocks, the last with a partial vector


def tangled():
    """Two inputs, an embedding, a skip, shared weights, a norm, and two outputs of which one is not linear."""
    x, codes = ds.Input(2), ds.Input(2)
    h = ds.Dense(5, "tanh", name="first")(ds.ops.concat([ds.Embedding(3, 2)(codes), x]))
    twice = ds.Dense(5, "tanh", name="twice")
    h = h + twice(ds.LayerNorm()(twice(h)))
    return ds.Model([x, codes], [ds.Dense(2)(h), ds.Dense(1, "sigmoid")(h)], dtype="float64", seed=0)


MODEL = tangled()


@pytest.mark.parametrize(("frozen", "units"), [((), 1), ((), 1000), (["twice", "first.biases"], 1000)])
def test_the_normal_equations_are_those_of_the_predictions(frozen, units):
    generator, model, l2, factors = np.random.default_rng(0), MODEL.copy(), 0.3, [2.0, 0.5]
    X = [units * generator.normal(1, 1, (N_ROWS, 2)), generator.integers(3, size=(N_ROWS, 2))]
    y, weights = generator.uniform(size=(N_ROWS, 3)) * [4 * units, 4, 1], generator.uniform(0, 2, (N_ROWS, 2))
    y[generator.uniform(size=y.shape) < 0.2] = np.nan
    goal = model.signature.goal("squared_error", factors, (), model.names_of(frozen))
    data = model.examples(X, [y[:, :2], y[:, 2:]], goal, weights)
    problem = SquaresProblem(model.graph, model.parameters, goal, data, ds.LevenbergMarquardt(), l2)
    shares = (weights * factors)[:, [0, 0, 1]] / (N_ROWS * weights.mean())

    def r(w):
        problem.coordinates.write(w, model.parameters)
        errors = np.nan_to_num(np.sqrt(shares) * (np.hstack(model.predict(X)) - y))
        penalized = [model.parameters[name].ravel() for name in problem.names if name.endswith("weights")]
        return np.concatenate([errors.ravel(), np.sqrt(l2) * np.concatenate(penalized)])

    w, d = generator.normal(0, 0.5, (2, len(problem.coordinates)))
    assert len(w) == model.n_parameters - (35 if frozen else 0)
    assert (problem.coordinates.scales != 1).any() == (units != 1)
    J = np.transpose([(r(w + h) - r(w - h)) / 2e-5 for h in 1e-5 * np.eye(len(w))])
    JtJ, g = problem.normal_equations(w)
    pairs = [(np.tril(JtJ), np.tril(J.T @ J)), (g, J.T @ r(w))]
    pairs += zip(problem.loss_and_gradient(w), (r(w) @ r(w) / 2, J.T @ r(w)), strict=True)
    pairs += zip(problem.look_ahead(w, d), (r(w + d) @ r(w + d) / 2, J.T @ r(w + d)), strict=True)
    for ours, expected in pairs:
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-9 * np.abs(expected).max())
    problem.coordinates.write(w, model.parameters)
    np.testing.assert_allclose(problem.coordinates.read(model.parameters), w)


def test_memory_does_not_grow_with_the_rows():
    peaks = []
    for n_rows in 100, 10_000, 50_000:  # The first compiles.
        net, X = ds.Network([2, 12, 1], "tanh", dtype="float64"), np.random.default_rng(0).normal(size=(n_rows, 2))
        y = X[:, :1].copy()
        tracemalloc.start() if n_rows > 100 else None
        ds.train(net, X, y, optimizer="lm", epochs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 40_000 * 16  # A row of J takes 400 bytes.
