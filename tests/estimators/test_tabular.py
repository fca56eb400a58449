import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import CO_GENERATOR
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")
QUICK = {"epochs": 10}


@pytest.fixture(scope="module")
def penguins():
    X = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
    return X, X.pop("species")


@pytest.fixture(scope="module")
def fitted(penguins):
    return ds.TabularClassifier(**QUICK).fit(*penguins)


@parametrize_with_checks(
    [ds.TabularClassifier(effort="fast", **QUICK), ds.TabularRegressor(effort="fast", **QUICK)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": "Batches are random."},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes, lambda X: X.iloc[:, ::-1]]
)
def test_every_kind_of_frame_gives_the_same_model(penguins, fitted, convert):
    X, y = penguins
    model = ds.TabularClassifier(**QUICK).fit(convert(X), pl.from_pandas(y))
    np.testing.assert_array_equal(model.predict_proba(convert(X)), fitted.predict_proba(X))


def test_an_array_of_mixed_cells_is_read_by_position(penguins, fitted):
    X, y = penguins
    np.testing.assert_array_equal(fitted.predict_proba(np.asarray(X)), fitted.predict_proba(X))
    assert ds.TabularClassifier(**QUICK).fit(np.asarray(X), y).score(X, y) > 0.97


def test_threads_pickling_and_saving_change_nothing(penguins, fitted, tmp_path):
    X, y = penguins
    fitted.save(tmp_path / "model.safetensors")
    threaded = ds.TabularClassifier(n_jobs=3, **QUICK).fit(X, y)
    for twin in (threaded, pickle.loads(pickle.dumps(fitted)), ds.load(tmp_path / "model.safetensors")):
        np.testing.assert_array_equal(twin.predict_proba(X), fitted.predict_proba(X))
        assert np.mean(twin.predict(X) == y) > 0.97


def test_columns_are_found_by_name_and_rows_are_independent(penguins, fitted):
    X, expected = penguins[0], fitted.predict_proba(penguins[0])
    np.testing.assert_array_equal(fitted.predict_proba(X.iloc[:, ::-1].rename(columns=str.upper).assign(z=1)), expected)
    np.testing.assert_allclose(fitted.predict_proba(X[3:4]), expected[3:4], atol=1e-5)
    with pytest.raises(ds.InputError, match='"island", "sex"'):
        fitted.predict(X.drop(columns=["sex", "island"]))


@pytest.mark.parametrize(("name", "value"), [("island", "Oz"), ("year", np.nan), ("year", np.inf), ("year", 1e300)])
def test_a_surprise_gives_a_finite_prediction_and_one_warning(penguins, fitted, name, value):
    with pytest.warns(ds.DataWarning, match=rf'"{name}" \(3 cells\)') as caught:
        probabilities = fitted.predict_proba(penguins[0][:3].assign(**{name: value}))
    assert len(caught) == 1
    assert np.isfinite(probabilities).all()


@pytest.mark.parametrize("labels", [["bot", "human", "NA"], [-1, 1, 10], [False, True, True], [2.0, 1.0, 7.0]])
def test_every_class_is_kept_as_given_and_blank_is_none(labels, tmp_path):
    y = [labels[0]] * 100 + [labels[1]] * 100 + [labels[2], None, np.nan]
    X = np.r_[np.linspace(0, 1, 100), np.linspace(2, 3, 103)][:, None]
    model = ds.TabularClassifier(**QUICK).fit(X, y)
    model.save(tmp_path / "model.safetensors")
    assert model.classes_.tolist() == sorted(set(labels))
    for one in (model, ds.load(tmp_path / "model.safetensors")):
        assert repr(one.predict([[0.5], [2.5]]).tolist()) == repr(labels[:2])


def test_a_categorical_type_is_respected():
    X = pd.DataFrame({"code": pd.Categorical([1, 2, 3] * 4), "count": [1, 2, 3, 4] * 3})
    columns = ds.TabularRegressor(epochs=1).fit(X, range(12)).columns_
    assert (columns["code"], columns["count"]) == ("category: 1, 2, 3", "number")


def test_the_targets_units_do_not_matter():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = X[:, 0] * X[:, 1]
    scores = [ds.TabularRegressor(**QUICK).fit(X, z).score(X, z) for z in (y, y / 1000, 10_000 * y + 200_000)]
    assert min(scores) > 0.8
    assert np.ptp(scores) < 1e-3


@pytest.mark.parametrize("size", [1e-60, 1e200])
def test_numbers_beyond_the_range_of_float32(size):
    x = np.random.default_rng(0).normal(size=(300, 1))
    model = ds.TabularRegressor(holdout=0.2, **QUICK).fit(x * size, 3 * x[:, 0] * size)
    assert model.metrics_["r2"] > 0.95
    assert np.median(model.jacobian(x * size)) == pytest.approx(3, rel=0.1)


def test_predictions_keep_to_a_floor_and_a_cap_that_the_target_shows():
    x = np.random.default_rng(0).normal(size=(1000, 1))
    model = ds.TabularRegressor(**QUICK).fit(x, np.c_[np.exp(2 * x), np.minimum(x, 1)])
    low, high = model.predict_interval(3 * x)
    assert (low[:, 0].min(), high[:, 1].max()) == (0, 1)


def test_ten_rows_and_a_rare_flag():
    X = pd.DataFrame({"flag": [0] * 9 + [1], "x": np.arange(10) / 3})
    model = ds.TabularRegressor(holdout=0.2).fit(X, X["x"] * 2)
    assert model.metrics_["rmse"] < model.baseline_["rmse"]
    assert np.isfinite(model.predict_interval(X)).all()


def test_weights_move_the_prediction_to_the_weighted_mean():
    X, y = np.random.default_rng(0).random((600, 1)), np.arange(600) % 2
    weights = 1 + 8 * y
    assert ds.TabularRegressor(**QUICK).fit(X, y, weights).predict(X).mean() == pytest.approx(0.9, abs=0.03)
    assert ds.TabularClassifier(**QUICK).fit(X, y, weights).predict_proba(X)[:, 1].mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_probabilities_of_a_rare_class_are_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    truth = 1 / (1 + np.exp(5 - 2 * X[:, 0]))
    model = ds.TabularClassifier(threshold="f1", **QUICK).fit(X, rng.random(8000) < truth)
    said = model.predict_proba(X)[:, 1]
    for part in (truth < 0.02, truth > 0.2):
        assert said[part].mean() == pytest.approx(truth[part].mean(), rel=0.3)
    assert 0.1 < said[model.predict(X)].min() < 0.45


def test_a_surrogate_of_a_simulator_has_its_jacobian_and_intervals():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 3, 3000), rng.uniform(1000, 3000, 3000)
    X, Y = np.c_[a, b], np.c_[np.sin(a) + b / 1000, 50 * a**2] + rng.normal(size=(3000, 2)) * [0.02, 2]
    model = ds.TabularRegressor(epochs=40).fit(X[:2000], Y[:2000])
    truth = np.array([[np.cos(a), np.full(3000, 1e-3)], [100 * a, np.zeros(3000)]]).transpose(2, 0, 1)
    errors = np.abs(model.jacobian(X) - truth) / [[1, 1e-3], [150, 0.2]]
    assert np.median(errors, axis=0).max() < 0.1
    low, high = model.predict_interval(X[2000:], 0.8)
    np.testing.assert_allclose(np.mean((low <= Y[2000:]) & (Y[2000:] <= high), axis=0), 0.82, atol=0.06)


def test_many_categories_and_weekdays_are_learned_and_explained():
    rng = np.random.default_rng(0)
    codes, values = rng.integers(0, 60, 2000), rng.normal(size=60)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, 2000), unit="D")
    X = pd.DataFrame({"town": [f"t{code}" for code in codes], "day": days, "noise": rng.random(2000)})
    y = values[codes] + 2 * (days.day_of_week >= 5)
    model = ds.TabularRegressor(**QUICK).fit(X[:1500], y[:1500])
    assert r2_score(y[1500:], model.predict(X[1500:])) > 0.95
    town, day, noise = np.abs(model.explain(X)).mean(axis=0)[0]
    assert min(town, day) > 10 * noise


def test_held_out_rows_play_no_part_in_the_model_that_they_score():
    """By time the last fifth is held out, so changing those rows may change the scores and nothing else."""
    from downslope.tables.dataset import Roles, read_dataset
    from downslope.tables.fit.fitting import fit_dataset
    from downslope.tables.reading.frames import table_of
    from downslope.tables.settings import Settings

    x = np.random.default_rng(0).normal(size=100)
    dataset = read_dataset(table_of(["t", "x", "y"], [np.arange(100), x, x**2]), Roles(("y",), time="t"))
    first = fit_dataset(dataset, Settings(**QUICK))
    dataset.values[80:, 1] *= 50
    dataset.y[80:] += 1000
    second = fit_dataset(dataset, Settings(**QUICK))
    probe = dataset.values[:80]
    np.testing.assert_array_equal(first.evaluation.model.answers(probe), second.evaluation.model.answers(probe))
    assert first.evaluation.model.head == second.evaluation.model.head
    assert second.model.answers(dataset.values[80:]).mean() > 500


def test_a_plain_network_has_the_layers_asked_for(penguins):
    model = ds.TabularClassifier(hidden=(9, 5), activation="tanh", optimizer=ds.SGD(0.3), epochs=20).fit(*penguins)
    assert {member.architecture.sizes[1:] for member in model.model_.members} == {(9, 5, 3)}
    assert model.score(*penguins) > 0.95


def test_a_time_limit_cuts_an_endless_fit_short(penguins):
    model = ds.TabularClassifier(epochs=10**7, time_limit=0.5).fit(*penguins)
    assert max(len(member.curves) for member in model.model_.members) < 10**5


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"effort": "fats"}, '"fast"'), ({"threshold": 0.5}, "two classes"), ({"drop": "sx"}, '"sex"'),
     ({"hidden": (0,)}, "width"), ({"holdout": 1}, "holdout"), ({"decimal": ";"}, "decimal")],
)  # fmt: skip
def test_bad_settings_are_named(penguins, settings, message):
    with pytest.raises(ds.InputError, match=message):
        ds.TabularClassifier(**settings).fit(*penguins)


def test_a_categorical_type_yields_to_ids_and_parameters():
    rows = np.arange(60)
    days = pd.date_range("2024", periods=60).astype(str)
    X = pd.DataFrame({"customer_id": rows // 3, "day": days, "zone": rows % 2}).astype("category")
    columns = ds.TabularRegressor(effort="fast", date="day", **QUICK).fit(X, rows).columns_
    assert [columns[name] for name in X] == ["left out: an ID", "date", "category: 0, 1"]


def test_a_number_among_texts_with_decimal_commas_keeps_its_value():
    X = pd.DataFrame({"x": [1.234, *(f"{i},5" for i in range(9))]})
    model = ds.TabularRegressor(effort="fast", **QUICK).fit(X, np.arange(10)).model_
    assert model.schema.features[0].uncentred(model.values_of(X)[:2, 0]) == pytest.approx([1.234, 0.5])


@pytest.mark.parametrize("names", [[2019, 2020], [0, 1], [1, 0]])
def test_columns_named_by_numbers_are_found_by_name(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=names)
    model = ds.TabularRegressor(effort="fast", **QUICK).fit(X, 2 * X[names[0]])
    for same in (X[names[::-1]], X.to_numpy()):
        np.testing.assert_array_equal(model.predict(same), model.predict(X))


@pytest.mark.parametrize("y", [pd.Series([1, 0, None, 1] * 5, dtype="Int64"), pl.Series([1, 0, None, 1] * 5)])
def test_whole_labels_with_blanks_stay_whole(y):
    model = ds.TabularClassifier(effort="fast", **QUICK).fit(np.arange(20)[:, None] / 3, y)
    assert (model.classes_.tolist(), model.classes_.dtype.kind) == ([0, 1], "i")


def test_another_date_order_late_in_long_data_is_refused():
    X = pd.DataFrame({"day": pd.date_range("2024", periods=60).strftime("%d/%m/%Y")})
    model = ds.TabularRegressor(effort="fast", **QUICK).fit(X, np.arange(60))
    with pytest.raises(ValueError, match=r'"03/04/2024".* as day-first, but there is also "04/25/2024"'):
        model.predict({"day": ["03/04/2024"] * 50_000 + ["04/25/2024"] * 2})


def test_labels_are_described_and_scored_as_they_are_read():
    X = np.linspace(0, 1, 90)[:, None]
    assert (
        ds.TabularClassifier(effort="fast", n_jobs=-2, **QUICK).fit(X, [0, 1] * 45).columns_["y"]
        == "target, category: 0, 1"
    )
    y = ["no"] * 45 + ["Yes", "yes", None] * 15
    with pytest.warns(ds.DataWarning, match='read "yes" as "Yes"'):
        model = ds.TabularClassifier(effort="fast", **QUICK).fit(X, y)
    assert model.score(X, y) == np.mean((model.predict(X) == ["no"] * 45 + ["Yes"] * 45)[np.not_equal(y, None)]) > 0.9


def two_tasks():
    """They differ in columns and classes, so any mixture of two fits shows."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    return X, [(X[["a", "b"]], np.where(X["a"] > 0, "up", "down")), (X, np.digitize(X["c"], [-0.5, 0.5]))]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(0, 1) | st.floats(0.95, 1))
def test_a_fit_that_is_interrupted_anywhere_changes_nothing(share):
    _, (first, second) = two_tasks()
    model = ds.TabularClassifier(effort="fast", epochs=1, holdout=0.2).fit(*second)  # It fills any caches.
    n_calls, last = 0, None

    def count_calls(frame, event, _):
        nonlocal n_calls
        is_timed = frame.f_code.co_name in ("watch", "<lambda>")  # Progress is reported by the clock.
        if (
            "/downslope/tables/" in frame.f_code.co_filename
            and not is_timed
            and not frame.f_code.co_flags & CO_GENERATOR
        ):
            n_calls += 1
            if n_calls == last:
                raise KeyboardInterrupt

    def traced_fit():
        before = sys.gettrace()
        sys.settrace(count_calls)
        try:
            model.fit(*second)
        finally:
            sys.settrace(before)

    traced_fit()
    n_calls, last, attributes = 0, max(1, int(share * n_calls)), vars(model.fit(*first)).copy()
    with pytest.raises(KeyboardInterrupt):
        traced_fit()
    assert vars(model).keys() == attributes.keys()
    assert all(getattr(model, name) is value for name, value in attributes.items())


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["predict", "predict", "copy", 0, 1]), min_size=30, max_size=30))
def test_threads_that_share_an_estimator_see_one_fit_or_another(calls):
    X, tasks = two_tasks()
    model = ds.TabularClassifier(effort="fast", epochs=1)
    serial = [model.fit(*task).predict(X).tolist() for task in tasks]

    def call(what):
        if what in (0, 1):
            model.fit(*tasks[what])
        return (pickle.loads(pickle.dumps(model)) if what == "copy" else model).predict(X).tolist()

    with ThreadPoolExecutor(4) as pool:
        for outcome in [pool.submit(call, what) for what in calls]:
            assert isinstance(outcome.exception(), ds.BusyError) or outcome.result() in serial


def test_threads_that_share_a_model_get_the_serial_answers(penguins):
    X = penguins[0].dropna()
    model = ds.TabularRegressor(effort="fast", epochs=1).fit(X.drop(columns="body_mass_g"), X["body_mass_g"]).model_
    calls = [(use, X[:n]) for use in (model.predict, model.predict_interval, model.jacobian) for n in (1, 7, 300)] * 4
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda call: call[0](call[1]), calls))
    for found, (use, rows) in zip(shared, calls, strict=True):
        np.testing.assert_array_equal(found, use(rows))
