import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

import downslope as ds

X, X_NEW = np.random.default_rng(0).uniform(-1, 1, (2, 400, 2))
NOISE = np.random.default_rng(1).normal(size=400)


def f(X):
    return np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]


def regressor(kind=ds.MLPRegressor, **settings):
    return kind(**{"hidden_layer_sizes": 12, "activation": "tanh", "solver": "lm", "random_state": 0} | settings)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, np.float32])
def test_lm_reaches_the_ridge_solution(form):
    y, weights = np.c_[f(X), 100 * NOISE], NOISE**2
    model = regressor(hidden_layer_sizes=(), alpha=50).fit(form(50 * X), y, weights)
    np.testing.assert_allclose(model.coefs_[0], Ridge(50).fit(50 * X, y, weights).coef_.T, rtol=1e-5)
    assert (len(model.loss_curve_), model.loss_curve_[-1]) == (model.n_iter_, model.loss_)


@pytest.mark.parametrize("solver", ["lm", ds.LevenbergMarquardt(corrections=5)], ids=str)
def test_the_default_tol_does_not_keep_lm_from_many_digits_in_any_units(solver):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = regressor(solver=solver, hidden_layer_sizes=20, alpha=0).fit(50 * X + 300, 1e-3 * f(X))
    model = pickle.loads(pickle.dumps(model))
    assert np.median(abs(1e3 * model.predict(50 * X_NEW + 300) - f(X_NEW))) < 1e-5
    assert not hasattr(model, "partial_fit")


def test_lm_stops_early_with_the_best_weights():
    model = regressor(early_stopping=True).fit(X[:40], (f(X) + NOISE)[:40], X_val=X_NEW, y_val=f(X_NEW))
    assert model.n_iter_ == len(model.validation_scores_) < 50
    assert model.score(X_NEW, f(X_NEW)) == pytest.approx(max(model.validation_scores_))
    assert min(model.validation_loss_curve_) == pytest.approx(np.mean((model.predict(X_NEW) - f(X_NEW)) ** 2) / 2)
    held_out = regressor(early_stopping=True, validation_fraction=0.25).fit(X, f(X) + NOISE)
    assert held_out.t_ == 300 * held_out.n_iter_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{"tol": 0.01}, {"tol": 10}, {"max_fun": 7}, {"tol": 1e-12, "alpha": 30}], ids=str)
def test_lbfgs_stops_where_scikit_learns_does(settings):
    kinds = ds.MLPRegressor, neural_network.MLPRegressor
    ours, theirs = (regressor(kind, solver="lbfgs", **settings).fit(X, f(X)) for kind in kinds)
    assert ours.n_iter_ == theirs.n_iter_ < 200
    np.testing.assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-6)


def test_lbfgs_with_no_tolerance_goes_on_as_long_as_the_loss_falls():
    model = regressor(solver="lbfgs", hidden_layer_sizes=(), alpha=0, tol=0).fit(X + 1, X @ [1e-5, 2e-5])
    np.testing.assert_allclose(model.coefs_[0][:, 0], [1e-5, 2e-5], rtol=1e-9)


def test_lm_refuses_other_losses():
    with pytest.raises(ds.InputError, match='For others, use solver="lbfgs"'):
        regressor(ds.MLPClassifier).fit(X, f(X) > 0)
