"""A row's meaning never depends on one other cell, or on which rows come with it. At worst, it is refused."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from downslope import TabularRegressor
from downslope.errors import InputError
from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.fit.encoding import Encoder, Seen
from downslope.tables.reading.frames import columns_of, table_of
from downslope.tables.reading.table import ReadOptions
from downslope.tables.schema.familiar import Familiar
from downslope.tables.schema.new_rows import NewRows

SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
SWAP = str.maketrans(".,", ",.")


def day(n):
    return date(2019, 1, 1) + timedelta(n % 2000)


SPELLINGS = {
    "whole": lambda n: f"{n}",
    "thousands commas": lambda n: f"{n:,}",
    "thousands points": lambda n: f"{n:,}".translate(SWAP),
    "three decimals": lambda n: f"{n / 1000:.3f}",
    "decimal commas": lambda n: f"{n / 1000}".translate(SWAP),
    "percent": lambda n: f"{n % 1000 / 10}%",
    "K and M": lambda n: f"{n / 1000:.1f}{'KM'[n % 2]}",
    "day first": lambda n: f"{day(n):%d/%m/%Y}",
    "month first": lambda n: f"{day(n):%m/%d/%y}",
    "dotted": lambda n: f"{day(n):%d.%m.%y}",
    "ISO": lambda n: f"{day(n)}",
    "choices": lambda n: ["1", "2", "1,2", "1,10", "1,1", "3,10"][n % 6],
}
STRAYS = ["2,5", "2.5", "1.234.567", "1,234,567", "007", "1_0", "13/01/2020", "01/13/2020", "1/2/55", "5%", "3 kg", "?"]
TABLES = st.tuples(st.lists(st.sampled_from(list(SPELLINGS)), min_size=2, max_size=3), st.integers(0, 99))


def spelled(forms, seed, n_rows):
    numbers = np.random.default_rng(seed).integers(1, 200_000, (len(forms), n_rows)).tolist()
    return {f"c{i}": list(map(SPELLINGS[form], numbers[i])) for i, form in enumerate(forms)}


def fit(data, **options):
    y = np.arange(len(next(iter(data.values())))) / 8
    return read_dataset(table_of(*columns_of({**data, "y": y}), ReadOptions(**options)), Roles(("y",)))


def meanings(dataset, values):
    """For each row, its labels and numbers."""
    columns = []
    for column, cells in zip(dataset.schema.features, values.T, strict=True):
        labels = [*column.categories, "unknown"]
        is_label = column.kind == "category"
        columns.append([labels[int(c)] if c == c else "" for c in cells] if is_label else column.uncentred(cells))
    return [list(row) for row in zip(*columns, strict=True)]


def predict(dataset, data, **options):
    """What the network would be given, and the notices."""
    seen = [Seen(float(np.nanmin(v)), 0.0, float(np.nanmax(v)), False) for v in dataset.values.T]
    rows = NewRows(
        table_of(*columns_of(data), ReadOptions(**options)), dataset.schema.features, Encoder((), (), (), seen)
    )
    return meanings(dataset, np.concatenate([values for _, values in rows])), rows.tally.notices()


def unless_refused(read, *arguments):
    try:
        return read(*arguments)
    except InputError:
        return None


def assert_alike(rows, others):
    for row, other in zip(rows, others, strict=True):
        assert row == [x if isinstance(x, str) else pytest.approx(x, rel=1e-4, abs=0.05, nan_ok=True) for x in other]


@settings(SEEDED, max_examples=120)
@given(TABLES, st.sampled_from(STRAYS), st.sampled_from([8, 60]))
def test_one_cell_in_training_changes_no_other(table, stray, n_rows):
    data = spelled(*table, n_rows)
    clean = unless_refused(fit, {**data, "c0": [*data["c0"][:-1], ""]})
    dirty = unless_refused(fit, {**data, "c0": [*data["c0"][:-1], stray]})
    if clean and dirty:
        assert_alike(meanings(dirty, dirty.values)[:-1], meanings(clean, clean.values)[:-1])


@settings(SEEDED, max_examples=80)
@given(TABLES, st.data())
def test_a_new_row_means_the_same_whatever_comes_with_it(table, draws):
    if not (dataset := unless_refused(fit, data := spelled(*table, 60))):
        return
    trained = meanings(dataset, dataset.values)
    assert_alike(predict(dataset, data)[0], trained)
    assert_alike(predict(dataset, {name: cells[0] for name, cells in data.items()})[0], trained[:1])
    forms = [draws.draw(st.sampled_from([form, *SPELLINGS])) for form in table[0]]
    others = spelled(forms, 0, draws.draw(st.sampled_from([1, 2, 40])))
    if found := unless_refused(predict, dataset, {name: [cells[0], *others[name]] for name, cells in data.items()}):
        assert_alike(found[0][:1], trained[:1])


def test_one_stray_gets_a_notice_and_a_whole_file_of_them_needs_the_option():
    dataset = fit(spelled(["thousands commas", "whole"], 0, 60))
    rows, notices = predict(dataset, {"c0": ["12,345", "7"], "c1": ["3", "2,5"]})
    assert_alike(rows, [[12_345, 3], [7, 2.5]])
    assert '"12,345"' in notices[0]
    german = {"c0": ["12,345", "7"], "c1": ["3,5", "2,5"]}
    with pytest.raises(InputError, match='decimal=","'):
        predict(dataset, german)
    assert_alike(predict(dataset, german, decimal=",")[0], [[12.345, 3.5], [7, 2.5]])


def test_dates_need_an_order_that_training_did_not():
    dataset, expected = fit(spelled(["ISO"], 0, 60)), (date(2020, 2, 1) - date(1970, 1, 1)).days
    with pytest.raises(InputError, match="cannot be told apart"):
        predict(dataset, {"c0": ["01/02/2020", "13/02/2020"]})
    for cells in ["01/02/2020", "13/02/2020", "14/02/2020"], ["02/01/20", "02/13/20", "02/14/20"], ["01.02.2020"]:
        assert predict(dataset, {"c0": cells})[0][0] == [expected]
    assert predict(dataset, {"c0": ["02.01.2020"]}, dates="month-first")[0][0] == [expected]


@settings(SEEDED, max_examples=20)
@given(st.integers(-80, 0), st.integers(1, 35), st.sampled_from(["%d/%m/%Y", "%d/%m/%y", "%Y-%m-%d"]))
def test_a_two_digit_year_lies_among_the_training_years(middle, reach, form):
    days = [date(date.today().year + middle + offset, 3, 25) for offset in range(-reach, reach + 1)]
    dataset = fit({"x": [one.strftime(form) for one in days]}, dates="day-first")
    rows, _ = predict(dataset, {"x": [f"{one:%d/%m/%y}" for one in days]})
    assert rows == [[(one - date(1970, 1, 1)).days] for one in days]


def test_a_far_date_gets_the_notice_for_far_values():
    assert "far outside" in predict(fit(spelled(["day first"], 0, 60)), {"c0": "25/03/9999"})[1][0]


@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        (["10", "25", "80"], "25%", None),
        (["0.1%", "0.5%", "2%"], "0.5", None),
        (["0.1%", "0.5%", "2%"], 0.5, None),
        (["10%", "25%", "80%"], 0.25, 0.25),
        ([0.1, 0.25, 0.8], "25%", 0.25),
    ],
)
def test_percent_against_bare_numbers(training, cell, value):
    dataset = fit({"rate": training})
    if value is None:
        with pytest.raises(InputError, match=r'"rate" has "[\d.]+%?".* Write "[\d.]+%?"'):
            predict(dataset, {"rate": cell})
    else:
        rows, notices = predict(dataset, {"rate": cell})
        assert (rows[0], '"rate"' in notices[0]) == (pytest.approx([value]), True)


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
def test_the_quick_way_gives_the_values_and_notices_of_the_careful_one():
    rng = np.random.default_rng(0)
    usual = {
        "size": [1e9 + 0.5, 1e9 + 3, 1e9 - 7.25],
        "gappy": [1.5, 2.0, np.nan],
        "town": ["Oslo", "Rome", "007"],
        "coded": [0, 3, 12],
        "flag": [True, False],
        "share": ["5%", "25%"],
    }
    odd = [np.nan, 0, -1e35, np.inf, 3.0, 0.1, 7, "", "NA", " oslo", "7", "new"]
    X = pd.DataFrame({name: rng.choice(values, 60) for name, values in usual.items()})
    model = TabularRegressor(effort="fast", epochs=1, categorical="coded").fit(X, X["size"] + 1).model_

    def read(data, familiar):
        rows = NewRows(table_of(*columns_of(data)), model.schema.features, model.encoder, (), familiar)
        return np.concatenate([values for _, values in rows]).tobytes(), rows.tally.notices()

    familiar = Familiar(model.schema.features, model.encoder)
    assert familiar.read(columns_of(X)[1], np.empty((60, 6), np.float32)) == [5]
    for name in usual:
        for cell in odd:
            data = X.assign(**{name: [cell, *X[name][1:]]})
            assert unless_refused(read, data, familiar) == unless_refused(read, data, None)
