"""A table means the same in every container. The oracle is the values that were put in."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from downslope.errors import InputError
from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.reading.files import open_table
from downslope.tables.reading.frames import columns_of, table_of
from downslope.tables.schema.columns import Column

N_ROWS = 8
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
MOMENTS = st.datetimes(datetime(1971, 1, 1), datetime(2036, 1, 1)).map(lambda when: when.replace(microsecond=0, fold=0))


def days(when):
    return (when.replace(tzinfo=None) - datetime(1970, 1, 1)) / timedelta(days=1)


def zoned(name):
    return MOMENTS.map(lambda when: when.replace(tzinfo=ZoneInfo("UTC")).astimezone(ZoneInfo(name)))


TYPES = {
    "float": (st.floats(-1e9, 1e9).map(lambda x: round(x, 3)), "number", float),
    "whole": (st.integers(-(10**12), 10**12), "number", float),
    "decimal": (st.integers(-(10**6), 10**6).map(lambda n: Decimal(n).scaleb(-3)), "number", float),
    "duration": (st.integers(-(10**9), 10**9).map(lambda n: timedelta(0, 0, 0, n)), "number", timedelta.total_seconds),
    "flag": (st.booleans(), "category", str),
    "label": (st.sampled_from(["red", "Zürich", 'a "b", c', "two\nlines"]), "category", str),
    "date": (st.dates(date(1900, 3, 1), date(2200, 1, 1)), "date", lambda day: (day - date(1970, 1, 1)).days),
    "moment": (MOMENTS, "date", days),
    "New York": (zoned("America/New_York"), "date", days),
    "Kolkata": (zoned("Asia/Kolkata"), "date", days),
    "time": (MOMENTS.map(datetime.time), "time", lambda time: time.hour + time.minute / 60 + time.second / 3600),
}


@st.composite
def columns(draw, kind):
    values = draw(st.lists(TYPES[kind][0], min_size=2, max_size=N_ROWS - 2, unique=True))
    return draw(st.permutations(values + draw(st.lists(st.sampled_from([*values, None]), min_size=9, max_size=9))))


def masked(values):
    filler = next(value for value in values if value is not None)
    return np.ma.array([filler if value is None else value for value in values], mask=[v is None for v in values])


def in_memory(data):
    return {
        "dict": data,
        "records": [{k: v[i] for k, v in data.items() if v[i] is not None or not i} for i in range(len(data["y"]))],
        "pandas": pd.DataFrame(data),
        "pandas on Arrow": pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
        "Polars": pl.DataFrame(data),
        "lazy Polars": pl.LazyFrame(data),
        "Arrow": pa.table(data),
        "Arrow batch": pa.record_batch(data),
        "Arrow arrays": {name: pa.array(values) for name, values in data.items()},
        "masked": {name: masked(values) for name, values in data.items()},
        "structured": pd.DataFrame(data).to_records(index=False),
    }


def in_files(data, kind, folder):
    frame = pd.DataFrame(data, index=np.arange(len(data["y"]))[::-1] * 3 // 2)
    frame.to_csv(folder / "pandas.csv")
    frame.to_parquet(folder / "pandas.parquet")
    pl.DataFrame(data).write_parquet(folder / "polars.parquet")
    names = ["pandas.csv", "pandas.parquet", "polars.parquet"]
    if kind != "duration":  # which Polars does not write as text
        pl.DataFrame(data).write_csv(folder / "polars.csv")
        names.append("polars.csv")
    if kind not in ("New York", "Kolkata", "duration"):  # Excel has no time zones, and no negative durations.
        book = openpyxl.Workbook()
        for row in [list(data), *zip(*data.values(), strict=True)]:
            book.active.append(row)
        book.save(folder / "a.xlsx")
        names.append("a.xlsx")
    return names


@pytest.mark.parametrize("kind", TYPES)
@settings(SEEDED, max_examples=3)
@given(st.data())
def test_each_type_means_the_same_in_each_container(tmp_path, kind, draws):
    values = draws.draw(columns(kind))
    data = {"t": values, "T": [i + 0.5 for i in range(len(values))], "y": [i / 4 for i in range(len(values))]}
    tables = {name: table_of(*columns_of(container)) for name, container in in_memory(data).items()}
    for name in in_files(data, kind, tmp_path):
        with open_table(tmp_path / name, ["y"]) as tables[name]:
            pass
    _, meaning, oracle = TYPES[kind]
    expected = [None if value is None else oracle(value) for value in values]
    for trained, table in tables.items():
        schema = read_dataset(table, Roles(("y",))).schema
        column = schema.features[0]
        assert ([one.name for one in schema.features], column.kind) == (["t", "T"], meaning), trained
        for name, new in tables.items():
            read = column.read(next(new.chunks())[new.find("t")]).values
            if meaning == "category":
                found = [None if np.isnan(code) else column.categories[int(code)].lower() for code in read]
                assert found == [label and label.lower() for label in expected], (trained, name)
            else:
                np.testing.assert_allclose(read, np.array(expected, float), 1e-12, 1e-9, err_msg=f"{trained}, {name}")


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1, None, 3], dtype=pl.Int128),
        pl.Series([1, None, 3], dtype=pl.UInt8),
        pa.array([np.float16(1), None, np.float16(3)], pa.float16()),
        pa.array([1, None, 3]).dictionary_encode(),
        pd.Series([1, None, 3], dtype="Sparse[float]"),
        pd.Series([1, None, 3], dtype="category"),
        np.array([1, "NaT", 3], "timedelta64[s]").astype("timedelta64[ns]"),
        np.ma.masked_equal([1, 2, 3], 2),
        list(np.ma.masked_equal([1, 2, 3], 2)),
        [True, None, 3],
    ],
    ids=lambda column: str(getattr(column, "dtype", type(column).__name__)),
)
def test_rarer_types_of_numbers(column):
    np.testing.assert_array_equal(Column("x", "number").read(columns_of({"x": column})[1][0]).values, [1, np.nan, 3])


@pytest.mark.parametrize("make", [list, pl.Series, pa.array, lambda ids: pd.Series(ids, dtype="Int64")])
def test_long_ids_keep_their_digits_beside_a_blank(make):
    assert columns_of({"x": make([2**60 + 1, None])})[1][0].tolist() == [str(2**60 + 1), ""]


def test_true_is_one_and_one_is_true():
    flags = Column("x", "category", categories=("False", "True"))
    assert flags.read(np.array([1.0, 0.0])).values.tolist() == [1, 0]
    assert Column("x", "number").read(columns_of({"x": [True, False]})[1][0]).values.tolist() == [1, 0]


def test_one_record_is_one_row():
    names, cells = columns_of({"size": 3, "town": "Oslo", "when": None})
    assert (names, cells[0].tolist(), cells[1].tolist(), len(cells[2])) == (["size", "town", "when"], [3], ["Oslo"], 1)


def test_parquet_keeps_what_pandas_knows(load, tmp_path):
    months = pd.period_range("2024-01", periods=4, freq="M")
    frame = pd.DataFrame({"size": pd.Categorical([1, 2, 1, 2]), "month": months, "y": [0.5, 1, 2, 3]})
    frame.to_parquet(tmp_path / "a.parquet")
    assert [column.kind for column in load(tmp_path / "a.parquet").schema.features] == ["category", "date"]


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    "index",
    [np.arange(60) * 7, np.arange(60) % 3, [f"row {i}" for i in range(60)], pd.date_range("2024", periods=60)],
    ids=["filtered", "joined", "names", "dates"],
)
def test_a_saved_index_is_no_feature(load, tmp_path, index, ending):
    frame = pd.DataFrame({"x": np.arange(60) / 7, "y": np.arange(60) // 30}, index)
    getattr(frame, "to_excel" if ending == "xlsx" else f"to_{ending}")(path := tmp_path / f"a.{ending}")
    assert [column.name for column in load(path).schema.features] == ["x"]


def test_labels_without_a_name_are_no_index(load):
    assert len(load(",x,y\n" + "".join(f"{'ab'[i % 2]},{i}.5,{i}\n" for i in range(9))).schema.features) == 2


@settings(SEEDED, max_examples=10)
@given(st.lists(st.integers(1, 4), min_size=3, max_size=5), st.sampled_from(["visible", "hidden", "veryHidden"]))
def test_merged_cells_hold_their_value_and_hidden_sheets_are_no_rivals(load, tmp_path, heights, state):
    book, expected = openpyxl.Workbook(), []
    sheet, rival = book.active, book.create_sheet("old", 0)
    for page in sheet, rival:
        page.append(["Sales by region"])
        page.append(["region", "low", "high", "y"])
    sheet.merge_cells("A1:D1")
    for region, height in enumerate(heights):
        top = sheet.max_row + 1
        for i in range(height):
            sheet.append([region + 0.5, i + top, i + top, i + top / 8])
            sheet.merge_cells(f"B{top + i}:C{top + i}")
            expected.append([region + 0.5, i + top, i + top])
        sheet.merge_cells(f"A{top}:A{top + height - 1}")
    rival.sheet_state, book.active = state, sheet
    book.save(path := tmp_path / "a.xlsx")
    if state == "visible":
        with pytest.raises(InputError, match="Several sheets"):
            load(path)
    dataset = load(path, options={"sheet": "2"} if state == "visible" else {})
    assert (dataset.values + [column.origin for column in dataset.schema.features]).tolist() == expected


def test_equal_columns_of_one_name_are_one(load, tmp_path):
    table = pa.table([[1.5, 2.5], [1.5, 2.5], ["a", "b"]], names=["x", "x", "y"])
    pq.write_table(table, tmp_path / "a.parquet")
    assert load(tmp_path / "a.parquet").schema.inputs == ("x",)
    for frame in table, table.to_pandas():
        assert read_dataset(table_of(*columns_of(frame)), Roles(("y",))).schema.inputs == ("x",)


@pytest.mark.parametrize(
    "column",
    [pd.period_range("2024-01", periods=4, freq="M"), pd.period_range("2021", periods=4, freq="Y"), [[1, 2]] * 4],
    ids=["months", "years", "lists"],
)
def test_periods_and_lists_are_the_same_in_arrow_and_in_records(column):
    frame = pd.DataFrame({"x": column})
    for other in pa.table(frame), frame.to_dict("records"):
        assert columns_of(other)[1][0].tolist() == list(map(str, column))


def test_bins_in_arrow_are_categories():
    assert len(set(columns_of(pa.table(pd.DataFrame({"x": pd.cut(range(8), 2)})))[1][0])) == 2


def test_the_label_na_is_a_class_in_parquet_as_in_the_frame_that_was_saved(load, tmp_path):
    pd.DataFrame({"x": np.arange(8) / 3, "y": ["NA", "Other", "?", None] * 2}).to_parquet(tmp_path / "a.parquet")
    assert load(tmp_path / "a.parquet").schema.targets[0].categories == ("?", "NA", "Other")
