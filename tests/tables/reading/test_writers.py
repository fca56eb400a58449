"""The ordinary files of other programs open, and give the rows that were written."""

import gzip
import tracemalloc
import zipfile
from urllib.parse import quote

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from downslope.errors import InputError

SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
TOWNS = ["Oslo", "New York", "a=b/c", None]
ROWS = st.lists(st.tuples(st.sampled_from(TOWNS), st.integers(-999, 999)), min_size=2, max_size=12).map(
    lambda rows: [
        (town, x + 0.25, i + 0.5) for i, (town, x) in enumerate([("Oslo", 1000), ("Rome", 1001), ("Rome", 2), *rows])
    ]
)


def r_table(separator, decimal=".", header="", names=str):
    def write(rows, folder):
        lines = [header + separator.join(['"town"', '"x"', '"y"'])]
        for i, (town, *numbers) in enumerate(rows, 1):
            spelled = [str(number).replace(".", decimal) for number in numbers]
            lines.append(separator.join([f'"{names(i)}"', f'"{town}"' if town else "NA", *spelled]))
        return "\n".join(lines) + "\n"

    return write


def spark(ending, is_partitioned):
    def write(rows, folder):
        frame = pd.DataFrame(rows, columns=["town", "x", "y"])
        for i, part in frame.groupby([frame.index // 3, frame.town.fillna("")] if is_partitioned else frame.index // 3):
            place, name = folder, f"part-{i[0] if is_partitioned else i:05}-c000.{ending}"
            if is_partitioned:
                place, part = folder / f"town={quote(i[1], ' ') or '__HIVE_DEFAULT_PARTITION__'}", part[["x", "y"]]
            place.mkdir(exist_ok=True)
            (part.to_parquet if "parquet" in ending else part.to_csv)(place / name, index=False)
            (place / f".{name}.crc").write_bytes(b"crc\0")
        (folder / "_SUCCESS").touch()
        if ending == "csv":
            (folder / "part-99999.csv").touch()
        return folder

    return write


def lines(rows, form="{town},{x},{y}\n"):
    return "".join(form.format(town=town or "", x=x, y=y, id=7919 * y) for town, x, y in rows)


QUALTRICS = "town,x,y\nWhere do you live?,x,How much?\n" + ",".join(['"{""ImportId"":""QID1""}"'] * 3) + "\n"
WRITERS = {
    "R's write.csv": r_table(",", header='"",'),
    "R's write.csv2": r_table(";", ",", header='"";'),
    "R's write.table": r_table(" "),
    "R's write.table with commas": r_table(","),
    "R's write.table with tabs and names": r_table("\t", names="gene {}".format),
    "Spark's Parquet": spark("snappy.parquet", False),
    "Spark's partitioned Parquet": spark("parquet", True),
    "Spark's CSV": spark("csv", False),
    "Spark's partitioned CSV": spark("csv.gz", True),
    "SurveyMonkey": lambda rows, _: "town,x,y\nResponse,Open-Ended Response,Response\n" + lines(rows),
    "Qualtrics": lambda rows, _: QUALTRICS + lines(rows),
    "a join": lambda rows, _: "town,x,town,y\n" + lines(rows, "{town},{x},{town},{y}\n"),
    "files end to end": lambda rows, _: "".join('\ufeff"town",x,y\n,cm,kg\n' + lines(p) for p in (rows[:3], rows[3:])),
}


@pytest.mark.parametrize("writer", WRITERS)
@settings(SEEDED, max_examples=4)
@given(ROWS)
def test_a_file_gives_the_rows_that_were_written(load, tmp_path_factory, writer, rows):
    dataset = load(WRITERS[writer](rows, tmp_path_factory.mktemp("parts")))
    features = dataset.schema.features
    assert sorted(column.name for column in features) == ["town", "x"]
    town, x = sorted(range(2), key=lambda i: features[i].name)
    towns = [None if np.isnan(code) else features[town].categories[int(code)] for code in dataset.values[:, town]]
    found = zip(towns, features[x].uncentred(dataset.values[:, x]), dataset.y[:, 0], strict=True)
    assert sorted(found, key=lambda row: row[2]) == rows


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no table"),
        ({"a.csv": "x,y\n1,2\n", "notes.md": "Read me"}, "several kinds"),
        ({"train.csv": "x,y\n1,2\n", "test.csv": "x\n1\n"}, 'differ in the columns "y"'),
        ({"part-0.csv": "1,2\n3,4\n", "part-1.csv": "5,6\n"}, "--no-header"),
        ({"part-0.parquet": "", "_delta_log/0.json": ""}, "deleted rows"),
    ],
)
def test_a_folder_that_is_no_table_is_refused(load, tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [("x,y\n1,2,5\n2,3,5\n", "3 cells"), ("x,y\n1,2\n3,4\ny,x\n5,6\n", "Line 4 .* another order")],
)
def test_rows_that_would_shift_are_refused(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_stray_byte_gets_its_line_and_advice_that_works(load, encoding):
    content = b"x,y\n1,a\n2,b\x81\n"
    with pytest.raises(InputError, match=r"Line 3 .* --encoding latin-1"):
        load(content, options={"encoding": encoding})
    assert len(load(content, options={"encoding": "latin-1"}).y) == 2


def test_a_stray_byte_does_not_change_the_other_letters(load):
    with pytest.raises(InputError, match=r"Line 8 .* not utf-8"):
        load(("x,y\n" + "1,Zürich\n2,Genève\n" * 3).encode() + b"3,Gen\xe8ve\n")


@settings(SEEDED, max_examples=6)
@given(st.sampled_from([",", ',""', ',"\n"']), st.integers(20_000, 300_000))
def test_rows_of_endless_cells_are_refused_at_the_first(load, filler, n_cells):
    content = gzip.compress(b"x,y\n") + gzip.compress(f"1,2{filler * n_cells}\n".encode()) * 300
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"Line 2 .* limit"):
            load(content, name="a.csv.gz", options={"separator": ","})
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@settings(SEEDED, max_examples=8)
@given(st.integers(700, 16_384), st.integers(6000, 1_048_576), st.booleans())
def test_a_far_cell_in_a_workbook_is_named_unless_it_has_only_a_format(load, tmp_path, column, row, is_filled):
    book = openpyxl.Workbook()
    for cells in ["x", "y"], [1.5, "a"], [2.5, "b"]:
        book.active.append(cells)
    far = book.active.cell(row, column, " " if is_filled else None)
    far.number_format = "0.0"
    book.save(path := tmp_path / "a.xlsx")
    if is_filled:
        with pytest.raises(InputError, match=f"as far out as {far.coordinate},"):
            load(path)
    else:
        assert len(load(path).y) == 2


def ods(path, rows):
    """Each row is its XML. As LibreOffice does, the sheet ends in a million empty rows."""
    rest = '<table:table-row table:number-rows-repeated="1048000">'
    rest += '<table:table-cell table:number-columns-repeated="16384"/>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            '<office:spreadsheet><table:table table:name="S">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + f"{rest}</table:table-row></table:table></office:spreadsheet>",
        )
    return path


def test_an_ods_file_has_merged_cells_and_a_limit_as_other_workbooks_do(load, tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    merged, covered = 'table:number-rows-spanned="3"', "<table:covered-table-cell/>"
    firsts = [cell("a", merged), covered, covered, cell("b", merged), covered, covered]
    rows = ["", cell("k") + cell("y"), *(first + cell(i / 8) for i, first in enumerate(firsts))]
    assert load(ods(tmp_path / "a.ods", rows)).values[:, 0].tolist() == [0, 0, 0, 1, 1, 1]
    far = '<table:table-cell table:number-columns-repeated="16383"/>' + cell(" ")
    with pytest.raises(InputError, match="as far out as XFD309,"):
        load(ods(tmp_path / "a.ods", [*rows, *[""] * 300, far]))
