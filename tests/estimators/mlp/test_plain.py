"""Whether or not an input skips validation, it gets scikit-learn's results, warnings and errors."""

import copy
import warnings

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import neural_network

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).integers(0, 4, (12, 3)).astype(float)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
POLARS = pl.from_pandas(FRAME)
CODES = np.arange(12) % 3
WORDS = np.array(["x", "y", "z"])[CODES]

PLAIN_NAMED = {
    "pandas": FRAME,
    "pandas float32": FRAME.astype("float32"),
    "pandas mixed": FRAME.astype({"a": int, "b": bool}),
    "Polars": POLARS,
    "Polars mixed": POLARS.cast({"a": pl.Int8, "b": pl.Boolean}),
}
PLAIN_UNNAMED = {
    "list": X.tolist(),
    "integers": X.astype(int),
    "small integers": X.astype(np.int8),
    "booleans": X > 1,
    "by columns": np.asfortranarray(X),
    "numbered columns": pd.DataFrame(X),
}
OTHERS = {
    "Polars float32": POLARS.cast(pl.Float32),
    "Polars null": pl.from_pandas(FRAME.where(FRAME > 0)),
    "Polars reordered": POLARS[["b", "a", "c"]],
    "narwhals": nw.from_native(FRAME),
    "NaN": FRAME.where(FRAME > 0),
    "infinity": np.where(X > 0, X, np.inf).tolist(),
    "nullable": FRAME.astype("Float32"),
    "a sparse column": FRAME.astype({"a": pd.SparseDtype(float)}),
    "text": FRAME.assign(a="one"),
    "complex": FRAME.astype(complex),
    "reordered": FRAME[["b", "a", "c"]],
    "narrower": FRAME[["a", "b"]],
    "mixed names": FRAME.rename(columns={"a": 0}),
    "no rows": FRAME[:0],
    "ragged": [*X[1:].tolist(), [1.0]],
    "flat": X[:, 0].tolist(),
    "digits": X.astype(str).tolist(),
}
INPUTS = PLAIN_NAMED | PLAIN_UNNAMED | OTHERS


def pair(kind, rows, y):
    return [
        getattr(library, kind)(max_iter=1, random_state=0).partial_fit(rows, y, **classes_of(kind, y))
        for library in (ds, neural_network)
    ]


def classes_of(kind, y):
    return {"classes": np.unique(y)} if kind == "MLPClassifier" else {}


def outcome(call, model):
    """The numbers or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = np.asarray(call(copy.deepcopy(model)))
        except (TypeError, ValueError) as error:
            result = f"{type(error).__name__}: {error}"
    return result, [str(warning.message) for warning in caught]


def assert_same_outcome(call, models):
    (ours, our_warnings), (theirs, their_warnings) = (outcome(call, model) for model in models)
    assert our_warnings == their_warnings
    if isinstance(theirs, str):
        assert ours == theirs
    else:
        assert_allclose(ours, theirs, rtol=1e-4, strict=True)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("first", [FRAME, X], ids=["named", "unnamed"])
def test_rows_of_any_kind(first, name):
    models = pair("MLPClassifier", first, CODES)
    assert_same_outcome(lambda model: model.predict_proba(INPUTS[name]), models)
    assert_same_outcome(lambda model: float(model.partial_fit(INPUTS[name], CODES).loss_), models)
    assert_same_outcome(lambda model: [float(model.fit(INPUTS[name], CODES).loss_), model.n_features_in_], models)


@pytest.mark.parametrize("name", [*PLAIN_NAMED, "Polars float32", "nullable"])
def test_the_precision_of_predictions(name):
    models = pair("MLPClassifier", FRAME.astype("float32"), CODES)
    assert_same_outcome(lambda model: model.predict_proba(INPUTS[name]), models)


@pytest.mark.parametrize(
    "convert",
    [list, pd.Series, pl.Series, pd.DataFrame, lambda y: pd.Series(y, dtype="category"), lambda y: pd.Series(y)[1:]],
    ids=["list", "pandas", "Polars", "a column", "categorical", "too short"],
)
@pytest.mark.parametrize("y", [CODES, WORDS], ids=["numbers", "words"])
def test_labels_of_any_kind(y, convert):
    assert_same_outcome(lambda model: model.partial_fit(X, convert(y)).loss_, pair("MLPClassifier", X, y))
    assert_same_outcome(lambda model: model.fit(X, convert(y)).loss_, pair("MLPClassifier", X, y))


@pytest.mark.parametrize("y", [CODES.astype("int8"), CODES > 0, CODES.astype(float), WORDS, WORDS.astype(object)])
def test_classes_have_the_type_that_scikit_learn_gives_them(y):
    ours, theirs = (model.fit(X, y).classes_ for model in pair("MLPClassifier", X, y))
    np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(("kind", "y"), [("MLPClassifier", WORDS), ("MLPRegressor", CODES)])
def test_a_blank_target_is_refused(kind, y):
    assert_same_outcome(lambda model: model.partial_fit(X, pd.Series(y).where(CODES > 0)), pair(kind, X, y))


@pytest.mark.parametrize("name", PLAIN_NAMED | PLAIN_UNNAMED)
def test_plain_inputs_are_not_validated(name, monkeypatch):
    rows, y = INPUTS[name], pd.Series(WORDS)
    model = ds.MLPClassifier(max_iter=1).fit(rows, y)
    for module in "base", "fitted":
        monkeypatch.delattr(f"downslope.estimators.mlp.{module}.validate_data")
    assert set(model.partial_fit(rows, y).predict(rows)) <= set(WORDS)
