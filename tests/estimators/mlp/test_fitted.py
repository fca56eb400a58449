"""A fitted estimator among other code: assigned weights, copies, conversion and scikit-learn's meta-estimators."""

import copy
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((300, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2]


def fitted(**settings):
    return ds.MLPRegressor(**{"hidden_layer_sizes": 16, "max_iter": 5, "random_state": 0} | settings).fit(X, Y)


def by_numpy(model):
    return (np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0) @ model.coefs_[1] + model.intercepts_[1])[:, 0]


def through_a_memory_map(model, folder):
    joblib.dump(model, folder / "model")
    return joblib.load(folder / "model", mmap_mode="r")


@pytest.mark.parametrize(
    "duplicate",
    [lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: copy.deepcopy(m), through_a_memory_map],
    ids=["pickle", "deepcopy", "memory map"],
)
@pytest.mark.parametrize("settings", [{"dropout": 0.2}, {"solver": "sgd", "learning_rate": "invscaling"}])
def test_a_copy_trains_on_as_the_original_does(duplicate, settings, tmp_path):
    model = fitted(**settings).partial_fit(X, Y)
    before, twin = model.predict(X), duplicate(model, tmp_path)
    twin.partial_fit(X, -Y)
    assert_array_equal(model.predict(X), before)
    assert_array_equal(model.partial_fit(X, -Y).predict(X), twin.predict(X))


def test_assigned_weights_take_effect_and_spare_the_old_ones():
    model = fitted()
    old, before, W = model.coefs_, model.predict(X), np.ones((5, 16))
    model.coefs_ = [W, old[1]]
    for _ in range(2):
        W *= 2
        assert_allclose(model.predict(X), by_numpy(model))
    model.partial_fit(X, Y)
    assert_allclose(model.coefs_[0], 4, atol=0.01)
    model.intercepts_[0][:] = -1
    model.intercepts_[1] = np.array([3.0])
    assert_allclose(model.predict(X), by_numpy(model))
    model.coefs_, model.intercepts_ = old, fitted().intercepts_
    assert_array_equal(model.predict(X), before)


def test_assigning_the_same_weights_keeps_the_optimizers_memory():
    model = fitted().partial_fit(X, Y)
    model.coefs_ = [W.copy() for W in model.coefs_]
    assert model.partial_fit(X, Y).loss_curve_ == fitted().partial_fit(X, Y).partial_fit(X, Y).loss_curve_


def test_a_network_can_be_pruned_and_trained_on():
    model = fitted()
    model.coefs_ = [model.coefs_[0][:, :3], model.coefs_[1][:3]]
    with pytest.raises(ValueError, match=r"The shapes are \[\(5, 3\), \(3, 1\)\] and \[\(16,\), \(1,\)\]"):
        model.predict(X)
    model.intercepts_[0] = model.intercepts_[0][:3]
    assert_allclose(model.partial_fit(X, Y).predict(X), by_numpy(model))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_the_learning_rate_can_change_between_calls(solver):
    steps = []
    for rate in 0.001, 0.01:
        model = fitted(solver=solver, momentum=0).partial_fit(X[:32], Y[:32])
        before = model.coefs_[0].copy()
        steps.append(model.set_params(learning_rate_init=rate).partial_fit(X[:32], Y[:32]).coefs_[0] - before)
    assert_allclose(steps[1], 10 * steps[0], rtol=1e-6)


@pytest.mark.parametrize("change", [{"alpha": 5}, {"solver": "rmsprop"}, {"batch_size": 7}, {"activation": "tanh"}])
def test_other_settings_can_change_between_calls(change):
    model = fitted().partial_fit(X, Y)
    unrecorded, unchanged = copy.deepcopy(model), copy.deepcopy(model).partial_fit(X, Y)
    for one in model, unrecorded:
        one.set_params(**change).partial_fit(X, Y)
    assert model.loss_ == unrecorded.loss_ != unchanged.loss_


@pytest.mark.parametrize("first", [{"solver": "lbfgs"}, {"early_stopping": True}, {}], ids=str)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_can_follow_any_other_way_of_training(first, early_stopping):
    model = fitted(warm_start=True, **first)
    before = model.score(X, Y)
    model.set_params(solver="adam", early_stopping=early_stopping).fit(X, Y)
    assert model.score(X, Y) > before
    assert model.set_params(early_stopping=False).partial_fit(X, Y).best_loss_ <= model.loss_


def test_partial_fit_takes_a_batch_of_one_class_whatever_warm_start_is():
    model = ds.MLPClassifier(warm_start=True).partial_fit(X[:4], ["a"] * 4, classes=["b", "a"])
    assert list(model.classes_) == ["a", "b"]


def test_a_batch_without_weight_is_harmless():
    model = ds.MLPRegressor(batch_size=10, shuffle=False, max_iter=5).fit(X, Y, np.arange(300) >= 20)
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_no_data_is_kept_alive():
    rows = X.copy()
    model, alive = ds.MLPRegressor(max_iter=1).fit(rows, Y), weakref.ref(rows)
    model.partial_fit(rows, Y).predict(rows)
    del rows
    assert alive() is None


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("layout", ["C", "F", "sparse"])
def test_large_inputs_are_not_copied_or_made_dense(layout, solver):
    rng = np.random.default_rng(0)
    rows = sparse.random_array((40_000, 100), density=0.05, format="csr", rng=rng)
    rows, y = rows if layout == "sparse" else rows.toarray(layout), rng.random(40_000)
    model = ds.MLPRegressor(hidden_layer_sizes=8, max_iter=1, solver=solver, random_state=0)
    expected = model.fit(sparse.csr_array(rows), y).predict(rows)
    model.fit(rows, y)  # It compiles.
    tracemalloc.start()
    found, peak = model.fit(rows, y).predict(rows), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 100 * 8 / 5
    assert_allclose(found, expected, atol=1e-9)


def test_many_threads_predict_at_once():
    model = fitted()
    with ThreadPoolExecutor(4) as pool:
        for n, found in enumerate(pool.map(lambda n: model.predict(X[:n]), range(1, 300)), start=1):
            assert_allclose(found, by_numpy(model)[:n], atol=1e-12)


# Conversion

TARGETS = {
    "binary": ("MLPClassifier", {}, np.where(Y > 0, "yes", "no")),
    "classes": ("MLPClassifier", {"activation": "logistic", "solver": "lbfgs"}, X.argmax(axis=1)),
    "multilabel": ("MLPClassifier", {"solver": "sgd"}, X[:, :3] > 0),
    "numbers": ("MLPRegressor", {"activation": "tanh", "alpha": 1}, X[:, :2]),
    "counts": ("MLPRegressor", {"loss": "poisson", "early_stopping": True}, np.abs(Y)),
}


@pytest.mark.parametrize(("kind", "settings", "y"), TARGETS.values(), ids=TARGETS)
def test_conversion_both_ways(kind, settings, y):
    frame = pd.DataFrame(X, columns=list("abcde"))
    theirs = getattr(neural_network, kind)(max_iter=5, random_state=0, **settings).fit(frame, y)
    ours = getattr(ds, kind).from_sklearn(theirs)
    back = ours.to_sklearn()
    assert type(back) is type(theirs)
    assert back.get_params() == theirs.get_params()
    method = "predict_proba" if kind == "MLPClassifier" else "predict"
    assert_allclose(getattr(ours, method)(frame), getattr(theirs, method)(frame), atol=1e-12)
    assert_array_equal(back.predict(frame), theirs.predict(frame), strict=True)
    models = [model.set_params(warm_start=True) for model in (ours, back)]
    assert_allclose(*(model.fit(frame, y).coefs_[0] for model in models), rtol=1e-6)
    assert not np.allclose(ours.coefs_[0], theirs.coefs_[0])


def test_only_what_changes_predictions_stands_in_the_way_of_conversion():
    model = fitted(dropout=0.1, solver="rmsprop", loss="huber", activation=["sigmoid"])
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))
    with pytest.raises(ValueError, match="cannot take activation='gelu'"):
        fitted(activation="gelu").to_sklearn()
    with pytest.raises(ValueError, match="Expected scikit-learn's MLPClassifier"):
        ds.MLPClassifier.from_sklearn(model.to_sklearn())


# Meta-estimators


def test_a_parallel_grid_search_equals_scikit_learns():
    grid = {"mlpclassifier__alpha": [0.001, 10]}
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), library.MLPClassifier(max_iter=20, random_state=0)),
            grid,
            cv=2,
            scoring="neg_log_loss",
            n_jobs=n_jobs,
        ).fit(X, Y > 0)
        for library, n_jobs in ((ds, 2), (neural_network, 1))
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_weights_and_a_validation_set_are_routed_through_a_pipeline():
    weights, scaler = np.linspace(1, 9, 200), StandardScaler().fit(X[:200])
    model = ds.MLPRegressor(max_iter=5, random_state=0, early_stopping=True, scoring="neg_mean_absolute_error")
    validation = {"y_val": Y[200:], "sample_weight_val": weights[:100]}
    direct = sklearn.clone(model)
    direct.fit(scaler.transform(X[:200]), Y[:200], weights, X_val=scaler.transform(X[200:]), **validation)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True, X_val=True, y_val=True, sample_weight_val=True)
        steps = [("scale", StandardScaler().set_fit_request(sample_weight=False)), ("mlp", model)]
        Pipeline(steps, transform_input=["X_val"]).fit(
            X[:200], Y[:200], sample_weight=weights, X_val=X[200:], **validation
        )
    assert_allclose(model.validation_scores_, direct.validation_scores_)
