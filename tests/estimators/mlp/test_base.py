"""A call changes an estimator wholly or not at all, and threads see it before or after."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.base import clone

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((60, 5))
Y = X[:, :3].argmax(axis=1)
KINDS = ds.MLPClassifier, ds.MLPRegressor


def call(model, way, rows=X, y=Y):
    if way == "partial_fit":
        classes = {"classes": [0, 1, 2]} if isinstance(model, ds.MLPClassifier) else {}
        return model.set_params(solver="adam", early_stopping=False).partial_fit(rows, y, **classes)
    solver = way if way in ("lbfgs", "sgd") else "adam"
    return model.set_params(solver=solver, early_stopping=way == "early", validation_fraction=0.3).fit(rows, y)


def fitted_attributes(model):
    return copy.deepcopy({name: value for name, value in vars(model).items() if name.endswith("_")})


def interrupt(model):
    model.coefs_[0] = 2 * model.coefs_[0]
    raise KeyboardInterrupt


WAYS = st.sampled_from(["partial_fit", "adam", "sgd", "lbfgs", "early"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(KINDS),
    st.booleans(),
    st.lists(WAYS, max_size=2),
    WAYS,
    st.sampled_from(["ctrl-c", "huge", "short"]),
)
def test_a_call_that_fails_leaves_no_trace(kind, warm_start, earlier, way, fault):
    model, twin = (kind(hidden_layer_sizes=4, max_iter=3, random_state=0, warm_start=warm_start) for _ in range(2))
    for one in earlier:
        call(model, one), call(twin, one)
    if fault == "huge" and (way == "early" or kind is ds.MLPClassifier):  # These need not fail.
        fault = "ctrl-c"
    with pytest.raises(KeyboardInterrupt if fault == "ctrl-c" else ValueError):
        call(model.set_params(callbacks=[interrupt]), way, X * 1e200 if fault == "huge" else X, Y[fault == "short" :])
    assert_equal(fitted_attributes(model), fitted_attributes(twin))
    model.set_params(callbacks=None)
    assert_equal(fitted_attributes(call(model, "partial_fit")), fitted_attributes(call(twin, "partial_fit")))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["partial_fit", "adam", "lbfgs"])
def test_threads_get_the_results_of_calls_in_a_row(kind, way):
    def answer(model):
        return getattr(model, "predict_proba", model.predict)(X).tobytes()

    shared = kind(hidden_layer_sizes=4, max_iter=3, random_state=0, warm_start=way == "adam")
    alone = clone(shared)
    serial = [answer(call(alone, way)) for _ in range(41)]
    call(shared, way)
    train = shared.partial_fit if way == "partial_fit" else shared.fit
    calls = [lambda: train(X, Y) and None, lambda: answer(shared), lambda: answer(pickle.loads(pickle.dumps(shared)))]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda one: one(), calls * 40)) <= {None, *serial}
    assert_equal(fitted_attributes(shared), fitted_attributes(alone))


VALUES = [None, True, -1, 0, 1, 2, 2**32, 0.0, 0.5, 1.0, 1.5, np.inf, np.nan, np.int8(1), np.float32(0.5), "auto", "x"]


@pytest.mark.parametrize("name", sorted(neural_network.MLPRegressor().get_params()))
def test_a_setting_is_refused_where_scikit_learn_refuses_it(name):
    def is_refused(kind, value):
        with pytest.raises(ValueError) as error:  # noqa: PT011 (if not for the setting, then for the data)
            kind(**{name: value}).fit([], [])
        return isinstance(error.value, TypeError) and f"The {name!r} parameter of MLPRegressor must be" in str(
            error.value
        )

    ours, theirs = (
        [is_refused(kind, one) for one in VALUES] for kind in (ds.MLPRegressor, neural_network.MLPRegressor)
    )
    assert ours == theirs
    assert any(ours)


def test_one_class_has_one_probability():
    model = ds.MLPClassifier(max_iter=2).fit(X, ["only"] * len(X))
    assert_equal([model.predict(X[:2]), model.predict_proba(X[:2])], [["only", "only"], [[1], [1]]])


def test_a_sparse_matrix_that_wrongly_believes_it_is_sorted():
    wide = sparse.random_array((60, 900), density=0.05, format="csr", rng=0)
    assert wide.has_sorted_indices
    wide.indices[:] = 899 - wide.indices
    ours, theirs = (kind(max_iter=5, random_state=0) for kind in (ds.MLPClassifier, neural_network.MLPClassifier))
    assert_allclose(ours.fit(wide, Y).loss_curve_, theirs.fit(wide, Y).loss_curve_, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_lbfgs_has_no_partial_fit(kind):
    assert (hasattr(kind(), "partial_fit"), hasattr(kind(solver="lbfgs"), "partial_fit")) == (True, False)
