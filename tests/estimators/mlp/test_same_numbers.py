"""Random combinations of arguments and data, with scikit-learn as the oracle."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

KINDS = ["MLPClassifier", "MLPRegressor"]
CHOICES = {
    "hidden_layer_sizes": [(), 3, (17,), [40], (9, 20), (12, 2, 7)],
    "activation": ["relu", "tanh", "logistic", "identity"],
    "solver": ["adam", "sgd"],
    "alpha": [0, 1e-4, 0.5],
    "batch_size": ["auto", 7, 33, 1000],
    "learning_rate": ["constant", "invscaling", "adaptive"],
    "learning_rate_init": [1e-3, 1e-2],
    "power_t": [0.1, 0.5],
    "max_iter": [3, 10, 25],
    "shuffle": [True, True, False],
    "tol": [0, 1e-4, 0.03],
    "verbose": [False, False, True],
    "momentum": [0, 0.5, 0.9],
    "nesterovs_momentum": [True, False],
    "early_stopping": [False, False, True],
    "validation_fraction": [0.1, 0.3],
    "beta_1": [0, 0.5, 0.9],
    "beta_2": [0.6, 0.999],
    "epsilon": [1e-8, 1e-2],
    "n_iter_no_change": [1, 3, 10, np.inf],
}
FORMS = [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.csc_matrix, sparse.coo_array]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_case(seed):
    """The name of a class, its arguments, X, y and the sample weights."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(60, 260), pick(rng, [4, 11, 45])
    X = rng.standard_normal((n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6)
    signal = X @ rng.standard_normal((n_columns, 4)) / n_columns**0.5 + 0.3 * rng.standard_normal((n_rows, 4))
    kind, y, settings = pick(
        rng,
        [
            (KINDS[0], signal[:, 0] > 0, {}),
            (KINDS[0], np.where(signal[:, 0] > 0, 7, -1), {}),
            (KINDS[0], np.array(["d", "a", "c", "b"])[signal.argmax(axis=1)], {}),
            (KINDS[0], (signal > 0).astype(int), {}),
            (KINDS[1], signal[:, 0], {}),
            (KINDS[1], signal[:, :3], {}),
            (KINDS[1], rng.poisson(np.exp(signal[:, 0] / 2)), {"loss": "poisson"}),
            (KINDS[1], rng.poisson(np.exp(signal[:, :2] / 2)), {"loss": "poisson"}),
        ],
    )
    settings = {name: pick(rng, choices) for name, choices in CHOICES.items()} | settings | {"random_state": seed}
    return kind, settings, pick(rng, FORMS)(X), y, pick(rng, [None, 0.1 + 3 * rng.random(n_rows)])


def both(kind, **settings):
    return [getattr(library, kind)(**settings) for library in (ds, neural_network)]


def assert_same(ours, theirs, X, rtol=1e-6):
    for name, value in vars(theirs).items():
        if name in ("coefs_", "intercepts_"):
            assert type(getattr(ours, name)) is list
            for mine, other in zip(getattr(ours, name), value, strict=True):
                assert_allclose(mine, other, rtol=rtol, atol=rtol / 100, strict=True)
        elif name.endswith("_") and np.asarray(value).dtype.kind == "f":
            assert_allclose(getattr(ours, name), value, rtol=rtol, err_msg=name)
        elif name.endswith("_"):
            assert_array_equal(getattr(ours, name), value, err_msg=name)
    method = "predict_proba" if hasattr(ours, "classes_") else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=rtol, atol=rtol / 100, strict=True)
    if hasattr(ours, "classes_"):
        assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("seed", range(200))
def test_fit_gives_the_same_numbers_warnings_and_output(seed, capsys):
    kind, settings, X, y, weights = random_case(seed)
    models, said = both(kind, **settings), []
    for model in models:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y, weights)
        said.append(([(w.category, str(w.message)) for w in caught], capsys.readouterr().out))
    assert_same(*models, X)
    assert said[0] == said[1]


@pytest.mark.filterwarnings("ignore:Got `batch_size`")
@pytest.mark.parametrize("seed", range(200, 260))
def test_partial_fit_on_pieces_of_any_size(seed):
    kind, settings, X, y, weights = random_case(seed)
    X = X.tocsr() if sparse.issparse(X) else X
    models = both(kind, **settings | {"early_stopping": False})
    options = {} if kind == "MLPRegressor" else {"classes": np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])}
    for model in models:
        if seed % 3 == 0:
            model.fit(X, y, weights)
        for rows in [slice(0, 32), slice(20, 52), slice(5, 10), slice(None), slice(0, 32)] * 2:
            model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows], **options)
    assert_same(*models, X)


@pytest.mark.filterwarnings("ignore:Got `batch_size`")
@pytest.mark.parametrize("seed", range(300, 320))
def test_a_warm_start_reseeds_and_restarts_the_optimizer(seed):
    kind, settings, X, y, weights = random_case(seed)
    models = both(kind, **settings | {"early_stopping": False, "n_iter_no_change": np.inf, "warm_start": True})
    for model in models:
        model.fit(X, y, weights).fit(X, y, weights)
        del model.best_loss_  # Ours is that of the last fit.
    assert_same(*models, X)


@pytest.mark.parametrize("source", ["global", "twister", "another generator"])
def test_a_shared_generator_is_left_in_the_same_state(source):
    kind, _, X, y, _ = random_case(0)
    found, saved = [], np.random.get_state()
    for model in both(kind, tol=0.01, n_iter_no_change=3):
        np.random.seed(5)
        generator = np.random.RandomState(5 if source == "twister" else np.random.PCG64(5))
        model.set_params(random_state=None if source == "global" else generator).fit(X, y)
        found.append([*model.loss_curve_, np.random.random(), generator.random()])
    np.random.set_state(saved)
    assert_allclose(*found, rtol=1e-6)
    assert model.n_iter_ < model.max_iter


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_reported_loss_is_clipped(n_classes):
    X, y = 1e6 * np.random.default_rng(0).standard_normal((50, 4)), np.arange(50) % n_classes
    ours, theirs = (model.fit(X, y) for model in both("MLPClassifier", max_iter=5, random_state=0))
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-6)
    assert 5 < ours.loss_ < 37


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_float32_and_the_precision_of_predictions(kind, solver):
    X = np.random.default_rng(0).standard_normal((300, 6), np.float32)
    y = X[:, :3].argmax(axis=1)
    ours, theirs = (model.fit(X, y) for model in both(kind, solver=solver, max_iter=5, random_state=0))
    for rows in X, X.astype(float), X.astype(np.int16), X.astype(int), X.tolist(), X[::2, ::-1], sparse.csr_array(X):
        assert_same(ours, theirs, rows, rtol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_every_argument_has_its_place_and_default(kind):
    ours, theirs = (inspect.signature(type(model)).parameters for model in both(kind))
    for mine, other in zip(ours.values(), theirs.values(), strict=False):
        assert (mine.name, mine.kind) == (other.name, other.kind) or other.kind == other.KEYWORD_ONLY
    for name, other in theirs.items():
        assert (ours[name].kind, ours[name].default) == (other.kind, other.default)


X6, Y6 = np.arange(12.0).reshape(6, 2), np.array([0, 1, 2, 0, 1, 2])
MISTAKES = {
    "setting": lambda m: m.set_params(alpha=-1).fit(X6, Y6),
    "sizes": lambda m: m.set_params(hidden_layer_sizes=(3, 0)).fit(X6, Y6),
    "unfitted": lambda m: m.predict(X6),
    "NaN in fit": lambda m: m.fit(X6 * np.nan, Y6),
    "NaN in predict": lambda m: m.fit(X6, Y6).predict(X6 * np.nan),
    "infinity in predict": lambda m: m.fit(X6, Y6).predict(np.array([[1, -np.inf]])),
    "NaN in partial_fit": lambda m: m.fit(X6, Y6).partial_fit(X6 * np.nan, Y6),
    "NaN in y": lambda m: m.fit(X6, Y6).partial_fit(X6, Y6 * np.nan),
    "width": lambda m: m.fit(X6, Y6).predict(X6[:, :1]),
    "no rows": lambda m: m.fit(X6, Y6).predict(X6[:0]),
    "one axis": lambda m: m.fit(X6, Y6).predict(X6[0]),
    "names": lambda m: m.fit(pd.DataFrame(X6, columns=["a", "b"]), Y6).predict(pd.DataFrame(X6, columns=["b", "a"])),
    "lengths": lambda m: m.fit(X6, Y6).partial_fit(X6, Y6[:3]),
    "weights": lambda m: m.fit(X6, Y6, np.zeros(6)),
    "no classes": lambda m: m.partial_fit(X6, Y6),
    "other classes": lambda m: m.fit(X6, Y6).partial_fit(X6, Y6, classes=[0, 1]),
    "new class": lambda m: m.fit(X6, Y6).partial_fit(X6, Y6 + 1),
    "multioutput": lambda m: m.fit(X6, np.c_[Y6, Y6]),
    "now multilabel": lambda m: m.fit(X6, Y6).partial_fit(X6, np.eye(3)[Y6]),
    "continuous": lambda m: m.fit(X6, Y6 + 0.5),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_mistakes_get_the_same_errors(mistake):
    ours, theirs = both("MLPClassifier", max_iter=1)
    with pytest.raises(ValueError, match=r".") as expected:
        mistake(theirs)
    with pytest.raises(ValueError, match=r".") as found:
        mistake(ours)
    assert str(found.value) == str(expected.value)
    assert all(isinstance(found.value, kind) for kind in expected.type.__mro__ if "._" not in kind.__module__)


def test_sparse_multilabel_targets_come_back_sparse():
    y = sparse.csr_array(np.eye(3)[Y6])
    ours, theirs = (model.fit(X6, y).predict(X6) for model in both("MLPClassifier", max_iter=20, random_state=0))
    assert type(ours) is type(theirs)
    assert_array_equal(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize("seed", range(400, 430))
def test_lbfgs_takes_the_same_first_steps(seed):
    kind, settings, X, y, weights = random_case(seed)
    y = y[:, 0] if y.ndim == 2 and y.dtype == float else y  # Several outputs are a listed difference.
    models = both(kind, **settings | {"solver": "lbfgs", "max_iter": 6, "verbose": False})
    assert_same(*(model.fit(X, y, weights) for model in models), X, rtol=1e-5)
