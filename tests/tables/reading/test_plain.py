"""Long files, which Arrow splits, give the cells, notices and errors that the csv module gives."""

import numpy as np
import pytest

import downslope as ds
from downslope.errors import InputError
from downslope.tables.reading import delimited, plain
from downslope.tables.reading.files import open_table

ODD_LINES = [
    *("", ",,", " , ,", "a,b,c", "\ufeffa,b,c", '\ufeff"a","b","c"', "b,a,c", "1,2", "1,2,x,", "1,2,x,4", ",,x"),
    *("Total,5,", "TOTAL:,1,x", "Subtotal,3,", " Mean ,1,", "Max,1,x", "A footnote,,", ",Total,", '"1",  2,"x"'),
    *('1,2,"x,y"', '1,2,"x\ny"', '1,2,"x""y"', '1,2,x"y', '1,2,"x"y', '1,2,"x', '1,"",""', "1,2, x ", "1,2,é\0"),
    *("1,,x", "1,?,x", '1,"2,5",x', "1,2.500,x", "1,2_0,x", "1,+2e0,x", "1,inf,x", "1,nan,x", "1,0x10,x", "1,5%,x"),
    f"1,2,{'x' * 131_073}",
]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = {"a": rng.integers(0, 9, 99), "b": rng.normal(size=99) * 3, "c": rng.choice(["x", "y"], 99)}
    return ds.TabularRegressor(effort="fast").fit(X, X["a"] + X["b"]).model_


def outcome(path, model):
    try:
        with open_table(path, ["a", "b", "c"]) as table:
            rows = model.new_rows(table)
            chunks, values = zip(*rows, strict=True)
            cells = [row for chunk in chunks for row in zip(*chunk, strict=True)]
            found = cells, np.nan_to_num(np.concatenate(values), nan=77).tolist(), table.notices + rows.tally.notices()
            return found, any(isinstance(chunk, plain.PlainRows) for chunk in chunks)
    except InputError as error:
        return str(error), True


@pytest.mark.parametrize("odd", ODD_LINES, ids=lambda line: ascii(line[:12]))
def test_an_odd_line_means_the_same_among_plain_ones(odd, model, tmp_path, monkeypatch):
    rng, path = np.random.default_rng(len(odd)), tmp_path / "data.csv"
    separator = "\t" if '"' in odd and len(odd) % 2 else ","
    monkeypatch.setattr(delimited, "_dialect", lambda sample: (separator, False))
    monkeypatch.setattr(delimited, "_RUN_CHARACTERS", 600)
    monkeypatch.setattr(plain, "_LEAST_LINES", 1)
    end = rng.choice(["\n", "\r\n", ",\n"], p=[0.6, 0.2, 0.2])
    lines = ["a,b,c", *(f"{i % 9},{i % 7 - 3}.25,{'xy'[i % 2]}" for i in range(600))]
    for middle, last in (([odd], []), ([], [odd]), ([], ["Total,1,", *[odd] * 90])):
        path.write_bytes(end.join([*lines[:500], *middle, *lines[500:], *last, ""]).replace(",", separator).encode())
        monkeypatch.setattr(delimited, "_CELLS_BEFORE_RUNS", 10**9)
        expected, _ = outcome(path, model)
        monkeypatch.setattr(delimited, "_CELLS_BEFORE_RUNS", 0)
        assert outcome(path, model) == (expected, True)
