"""No signal is lost in typing a column: what people write keeps its value, and only what cannot help is left out."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.reading.frames import cells_of, columns_of, table_of
from downslope.tables.reading.table import ReadOptions
from downslope.tables.report.predictions import inert

SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def read(x, y=None, name="x", **roles):
    rng = np.random.default_rng(0)
    data = {name: x, "other": rng.integers(0, 5, len(x)), "y": rng.normal(size=len(x)) if y is None else y}
    dataset = read_dataset(table_of(*columns_of(data)), Roles(("y",), **roles))
    return next(one for one in dataset.schema.features + dataset.schema.left_out if one.name == name), dataset


# From a whole number between 1 and 999, a cell and what it means.
QUANTITIES = {
    "K and M": lambda n: (f"{n}K", n * 1e3) if n % 2 else (f"{n / 10}M", n * 1e5),
    "only K": lambda n: (f"{n}K", n * 1e3),
    "k and m": lambda n: [(f"{n}", n), (f"{n}k", n * 1e3), (f"{n / 10}m", n * 1e5)][n % 3],
    "money": lambda n: [(f"${n}", n), (f"${n}m", n * 1e6), (f"-${n / 10} billion", -n * 1e8)][n % 3],
    "market caps": lambda n: (f"{n}B", n * 1e9) if n % 12 else (f"{n / 100}T", n * 1e10),
    "a banker's money": lambda n: [(f"${n}K", n * 1e3), (f"${n}MM", n * 1e6), (f"${n}b", n * 1e9)][n % 3],
    "lakhs": lambda n: (f"{n} Lakh", n * 1e5) if n % 2 else (f"{n} crores", n * 1e7),
    "teslas": lambda n: (f"{n}T" if n % 2 else f"{n}", n),
    "no cents": lambda n: [(f"{n},-", n), (f"{n},50", n + 0.5), (f"{n},-- €", n), (f"{n},50-", -n - 0.5)][n % 4],
    "francs": lambda n: (f"CHF {n}.–", n) if n % 2 else (f"CHF -{n}.-", -n),
    "euros": lambda n: (f"{n} k€", n * 1e3) if n % 2 else (f"{n},5 M€", n * 1e6 + 5e5),
    "bounds": lambda n: (["<{}", "{}", "{}+", ">= {}", "over {}", "~{}"][n % 6].format(n), n),
    "years": lambda n: (["{} years", "{}+ years", "< {} year", "{} Yrs"][n % 4].format(n), n),
    "a unit now and then": lambda n: (f"{n} kg" if n % 3 else f"{n}", n),
    "kelvin": lambda n: (f"{n} K", n),
    "metres": lambda n: (f"{n}m" if n % 2 else f"{n}", n),
    "two units": lambda n: (f"{n} kg", n) if n % 4 else (f"{n} g", n / 1000),
    "milli and mega": lambda n: (f"{n} MPa", n) if n % 4 else (f"{n} mPa", n / 1e9),
    "views": lambda n: (f"{n}K views", n * 1e3) if n % 2 else (f"{n} views", n),
    "a currency after M": lambda n: (f"{n / 10}M USD", n * 1e5) if n % 2 else (f"USD {n}K", n * 1e3),
    "rupees": lambda n: (f"Rs. {n}", n),
    "rents": lambda n: (f"${n}/mo", n),
    "marks": lambda n: (f"{n / 100}/10", n / 100),
    "hours and minutes": lambda n: (f"{n // 60}h {n % 60}m", n / 60) if n % 9 else (f"{n}m", n / 60),
    "feet and inches": lambda n: (f"{n // 12}'{n % 12}\"", n / 12),
    "areas": lambda n: (f"{n} m²" if n % 2 else f"{n} m2", n),
    "a power in the unit": lambda n: (f"{n} µg/m3", n),
    "full stops": lambda n: (f"{n} sq. ft." if n % 2 else f"{n} sqft", n),
    "several words": lambda n: (["{} years old", "{} year old", "{} years old or more"][n % 3].format(n), n),
    "a rate": lambda n: (f"${n} / hr", n),
    "out of": lambda n: (f"{n} out of 1000", n),
    "millions of euros": lambda n: (f"{n} Mio. €", n * 1e6),
    "metric prefixes": lambda n: (f"{n} MHz", n) if n % 4 else (f"{n / 10} Ghz", n * 100),
    "whole feet": lambda n: (f"{n}' 6\"", n + 0.5) if n % 3 else (f"{n}'", n),
    "a word for no value": lambda n: (f"{n}", n) if n % 3 else ("not measured", np.nan),
}


@pytest.mark.parametrize("form", QUANTITIES)
@settings(SEEDED, max_examples=4)
@given(st.integers(1, 500), st.sampled_from([1, 5, 7]))
def test_a_quantity_keeps_its_value_as_a_feature_and_as_a_target(form, start, step):
    cells, values = map(np.array, zip(*(QUANTITIES[form](start + step * (i * 7 % 48)) for i in range(48)), strict=True))
    column, dataset = read(cells.tolist())
    np.testing.assert_allclose(column.read(cells.astype(object)).values, values, rtol=1e-12)
    _, dataset = read(np.arange(48) / 7, cells.tolist())
    np.testing.assert_allclose(dataset.y[:, 0], values[~np.isnan(values)], rtol=1e-12)
    if n_blank := np.isnan(values).sum():
        assert f"Left out {n_blank} rows with no value for the target." in dataset.notices


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d-%H:%M:%S", "%Y-%m-%d_%H-%M-%S", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M%S", "%Y-%m-%d-%H.%M.%S.%f",
     "%d/%b/%Y:%H:%M:%S +0200", "%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S UTC %Y", "%a %b %d %H:%M:%S %Y",
     "%Y:%m:%d %H:%M:%S", "%Y/%m/%d %I:%M:%S %p GMT+1", "%B %d, %Y at %I:%M:%S%p", "%d.%m.%Y %H.%M.%S",
     "%Y-%m-%d %H:%M:%S,%f", "%Y-%m-%dT%H:%M:%S-05:00", "%Y年%m月%d日 %H:%M:%S", "%A, %d %B %Y %H:%M:%S",
     "%d. %m. %Y %H:%M:%S", "%Y. %m. %d. %H:%M:%S", "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)"],
)  # fmt: skip
@settings(SEEDED, max_examples=4)
@given(st.lists(st.integers(0, 2 * 10**9), min_size=3, max_size=9, unique=True))
def test_a_stamp_is_a_date(form, seconds):
    cells = np.array([(datetime(1970, 1, 1) + timedelta(0, s)).strftime(form) for s in seconds], dtype=object)
    np.testing.assert_allclose(read(cells)[0].read(cells).values * 86_400, seconds, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["1970Q1", "1970-Q2", "Q1 1971"], [0, 90, 365]),
        (["01-1970", "2-1970", "1970-01-05/1970-01-11"], [0, 31, 4]),
        (["1970-W02", "1970M02", "Mar 1970", "Apr-70"], [4, 31, 59, 90]),
    ],
)
def test_a_period_is_its_first_day(cells, days):
    assert read(cells)[0].read(np.array(cells, dtype=object)).values.tolist() == days


@pytest.mark.parametrize(
    "labels",
    [
        [f"{year}-{year % 100 + 1:02}" for year in range(2005, 2012)],
        [f"{year}/{year % 100 + 1:02}" for year in range(2008, 2020)],
        ["<=50K", ">50K"],
        ["1", "2", "3", "3a"],
        ["18-24", "25-34", "65+"],
        ["1", "2", "1,2", "2,3"],
        ["1", "1,1", "1,10"],
        ["1", "2", "3", "4", "5", "6", "7", "8", "1,1", "1,10", "no answer"],
        ["1.2.3", "1.2.10", "2.0.11"],
        ["4A", "4B", "5C"],
        ["AABB", "AaBB", "AaBb", "aabb"],
        ["AAA", "AAa", "Aaa", "aaa"],
        ["0015000Gv7qJ", "0015000Gv7qj", "0015000Gv7QJ"],
        [f"894410000000000000{i}" for i in range(6)],
        ["3.1", "3.9", "3.10", "3.11"],
        [*["0 No"] * 30, "1 Yes", "2 Not sure"],
    ],
    ids=lambda labels: labels[-1],
)
def test_labels_that_look_like_numbers_or_dates_stay_apart(labels):
    assert set(read(labels * 4)[0].categories) == set(labels)


@settings(SEEDED, max_examples=20)
@given(
    st.sampled_from([("store", "s{}".format), ("store_id", "s{}".format), ("StoreID", int)]),
    st.sampled_from([3, 40, 700]),
    st.integers(15, 30),
    st.booleans(),
)
def test_every_level_that_repeats_is_kept_however_small_the_sample(monkeypatch, naming, n_levels, n_each, is_sorted):
    monkeypatch.setattr("downslope.tables.schema.sample.SAMPLE_CELLS", 1)
    levels = np.arange(n_levels * n_each) // n_each
    levels = levels if is_sorted else np.random.default_rng(0).permutation(levels)
    cells = list(map(naming[1], levels))
    column, dataset = read(cells, name=naming[0])
    assert [column.categories[int(code)] for code in dataset.values[:, 0]] == list(map(str, cells))


@pytest.mark.parametrize(
    ("name", "cells", "is_kept"),
    [
        ("size", np.random.default_rng(0).permutation(20_000), True),
        ("ticket_no", np.random.default_rng(0).permutation(20_000), False),
        ("line", np.arange(20_000), False),
        ("row", np.arange(400) % 20, True),
        ("index", np.arange(400) % 20, False),
        ("card", np.arange(400) % 20 + 10**18, True),
        ("X", np.arange(1, 99), False),
        ("image", np.arange(1, 99), False),
        ("patientAge", np.arange(1, 99), True),
        ("Jahr", np.arange(1950, 2020), True),
        ("bearing", [f"{i * 7 % 360:03}" for i in range(99)], True),
        ("ticket", [f"{i:04}" for i in range(99)], False),
        ("customer_id", np.arange(20_000) // 4, False),
        ("note", [f"note {i}" for i in range(20_000)], False),
        ("note", [f"note {i}" if i % 9 else "refund" for i in range(20_000)], True),
        ("cabin", [f"cabin {i}" if i % 4 == 0 else None for i in range(20_000)], True),
        ("flag", ["x" if i == 12_345 else None for i in range(20_000)], True),
        ("dose", [2.5 if i == 12_345 else None for i in range(20_000)], True),
        ("nothing", [None] * 20_000, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_is_left_out_only_when_it_cannot_help(monkeypatch, name, cells, is_kept):
    monkeypatch.setattr("downslope.tables.schema.sample.SAMPLE_CELLS", 1)
    column, dataset = read(cells, name=name)
    assert (column in dataset.schema.features) == is_kept


def test_the_advice_for_a_mix_of_numbers_and_words_works():
    cells = [f"{i}.5" if i % 3 else f"see note {i}" for i in range(60)]
    assert 'numeric="x"' in read(cells)[1].notices[0]
    assert read(cells, numeric=("x",))[0].kind == "number"
    assert 'task="regression"' in read(np.arange(60) / 7, cells)[1].notices[0]
    assert len(read(np.arange(60) / 7, cells, task="regression")[1].y) == 40


def test_prices_with_and_without_their_last_zero_are_numbers():
    assert read(["3.1", "3.10", "2.5", "2.50"] * 4)[0].kind == "number"


def test_lap_times_and_zoned_times_are_times():
    laps, zoned = (["1:30.000", "2:07.500"], [1.5, 2.125]), (["14:30:00+01:00", "08:15:00Z"], [14.5, 8.25])
    for cells, hours in laps, zoned, (["15:00", "45:00", "1:30:00"], [0.25, 0.75, 1.5]):
        assert read(cells * 4)[0].read(np.array(cells, dtype=object)).values.tolist() == pytest.approx(hours)


def test_a_phrase_that_starts_like_a_number_is_written_as_text():
    assert [inert(text) for text in ("+1 for this", "-2/s2", "-4 kg")] == ["'+1 for this", "'-2/s2", "-4 kg"]


@pytest.mark.parametrize("stand_in", [-999.9, 9.96921e36, -1e20, -9999])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_declared_stand_in_is_missing_at_any_precision(stand_in, dtype):
    data = {"x": np.array([1.5, stand_in, 2.5, -999.8], dtype), "y": np.arange(4) / 8}
    table = table_of(*columns_of(data), ReadOptions(missing=(str(stand_in),)))
    assert np.isnan(read_dataset(table, Roles(("y",))).values[:, 0]).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        (np.float32([0.1, 0.2]), ["0.1", "0.2"]),
        (pd.to_datetime(["2024-01-31", "2024-02-01"]), ["2024-01-31", "2024-02-01T00:00:00.000000"]),
    ],
)
def test_categories_of_any_type_are_known_again_in_a_file(stored, written):
    column, _ = read(pd.Series(stored).repeat(4).astype("category"), categorical=("x",))
    assert column.read(cells_of(written)).values.tolist() == [0, 1]


@pytest.mark.parametrize("position", [0, 12])
def test_a_total_above_or_below_the_rows_is_not_learned(position):
    y = np.arange(12) + 0.5
    _, dataset = read(np.insert(y / 7, position, 9), np.insert(y, position, y.sum()))
    assert dataset.y[:, 0].tolist() == y.tolist()
    np.testing.assert_allclose(dataset.schema.features[0].uncentred(dataset.values[:, 0]), y / 7, atol=1e-6)


def test_a_survey_has_several_words_for_no_number():
    words = ["Refused", "Don't know", "Skipped", "Not asked", "Prefer not to say"]
    assert read([str(i * 37) if i % 4 else words[i % 5] for i in range(100)])[0].kind == "number"
    assert read([str(i * 37) if i % 4 else f"V{i % 5}" for i in range(100)] * 3)[0].kind == "category"
