from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from downslope.tables.reading.frames import columns_of

pytestmark = pytest.mark.filterwarnings("error")

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame,
    "Arrow": pa.table,
}


def cells(frame):
    return columns_of(frame)[1][0].tolist()


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize(
    "values",
    [
        ["a", "nan", " b"],
        [True, False, True],
        [date(2024, 2, 29), date(1969, 1, 1)],
        [datetime(2024, 2, 29), datetime(1969, 12, 31, 23, 59, 59, 250_000), datetime(2024, 1, 1, 0, 0, 10)],
    ],
    ids=["text", "flags", "dates", "moments"],
)
def test_cells_are_what_str_writes_or_blank(values, library):
    assert cells(FRAMES[library]({"x": [*values, None]})) == [*map(str, values), ""]


@pytest.mark.parametrize("text", ["2024-03-01 10:00:00.000000001", "2024-03-01 10:00:00+02:00"])
def test_nanoseconds_and_time_zones_are_kept(text):
    assert cells(pd.DataFrame({"x": pd.to_datetime([text, None])})) == [text, ""]


def test_objects_are_numbers_text_or_blank():
    values = ["a"] * 200 + [1, True, 1.0, [1], None, pd.NA, pd.NaT, np.nan, Decimal("NaN")]
    assert cells(pd.DataFrame({"x": values}))[200:] == [1, "True", 1, "[1]", "", "", "", "", ""]


def test_categories_and_numbers_with_blanks():
    assert cells(pd.DataFrame({"x": pd.Categorical(["b", None, "a", "b"])})) == ["b", "", "a", "b"]
    for dtype in "float32", "Int64":
        np.testing.assert_array_equal(cells(pd.DataFrame({"x": [1, None]}, dtype=dtype)), [1, np.nan])


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128, pl.Decimal(9, 2), pl.Float32, pl.Object])
def test_a_polars_frame_holds_types_that_arrow_lacks(dtype):
    frame = pl.DataFrame({"x": pl.Series([1, None, 3], dtype=dtype)})
    np.testing.assert_array_equal(columns_of(frame)[1][0], [1, np.nan, 3])
