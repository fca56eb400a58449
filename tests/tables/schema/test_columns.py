from datetime import datetime, timedelta

import numpy as np
import pytest

from downslope.tables.reading.table import ReadOptions
from downslope.tables.schema.columns import Column

ISO = ["2024-02-29", "1900-01-01T00:01", "1969-12-31 23:59:59.25", "2199-12-31 23:59:59.999999"]


def cells(*texts):
    return np.array(texts, dtype=object)


def days(text):
    return (datetime.fromisoformat(text) - datetime(1970, 1, 1)) / timedelta(days=1)


@pytest.mark.parametrize(
    ("last", "value", "is_unread"),
    [
        ("", np.nan, False),
        ("1999-09-09", np.nan, False),
        ("2023-02-29", np.nan, True),
        ("2024", np.nan, True),
        ("2024-03-01 10:00+02:00", days("2024-03-01 10:00"), False),
        ("1 March 2024", days("2024-03-01"), False),
    ],
)
def test_a_date_is_read_alike_whatever_is_beside_it(last, value, is_unread):
    reading = Column("x", "date", missing=("1999-09-09",)).read(cells(*ISO, last))
    np.testing.assert_array_equal(reading.values, [*map(days, ISO), value])
    assert reading.unread.tolist() == [False] * len(ISO) + [is_unread]


def test_a_column_is_copied_only_for_a_file_that_differs():
    column = Column("x", "category", categories=("a", "b"))
    assert column.under(ReadOptions(decimal=",")) is column
    assert np.isnan(column.under(ReadOptions(missing=("b",))).read(cells("b")).values[0])
