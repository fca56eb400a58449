import numpy as np

from downslope.tables.fit.encoding import Encoder
from downslope.tables.schema.columns import Column


def test_only_a_blank_is_indicated_as_one():
    numbers, codes = [-2, -1, 0, 1, np.nan], [0, 1, np.nan, 1, 0]
    values = np.float32([numbers, codes]).T
    columns = Column("a", "number"), Column("b", "category", categories=("x", "y"))
    indicators = Encoder.fit(columns, values, np.arange(5), None, ()).encode(values)[:, 1:]
    expected = [np.isnan(numbers), np.isnan(codes), np.equal(codes, 0), np.equal(codes, 1)]
    np.testing.assert_array_equal(indicators.T, expected)
