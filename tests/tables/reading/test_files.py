import bz2
import csv
import gzip
import io
import lzma
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest

from downslope.errors import InputError


def text(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def with_masses(rows, mark, decimal="."):
    def spelled(i, cell):
        return f"{int(cell):,}".replace(",", mark) if i == 5 and cell.isdigit() else cell.replace(".", decimal)

    return [[spelled(i, cell) for i, cell in enumerate(row)] for row in rows]


FORMS = {
    "semicolons and quotes": lambda rows: text(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs": lambda rows: text(rows, delimiter="\t"),
    "old Mac line ends": lambda rows: text(rows, lineterminator="\r"),
    "mixed line ends": lambda rows: text(rows[:9], lineterminator="\r\n") + text(rows[9:]),
    "byte-order mark": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, delimiter="\t").encode("utf-16"),
    "decimal commas": lambda rows: text(with_masses(rows, "", ","), delimiter=";"),
    "thousands commas": lambda rows: text(with_masses(rows, ",")),
    "thousands points": lambda rows: text(with_masses(rows, ".", ","), delimiter=";"),
    "thousands spaces": lambda rows: text(with_masses(rows, "\u00a0", ","), delimiter=";"),
    "a title that is the target's name": lambda rows: "Species,,,,,,,\n\n" + text(rows),
    "comments": lambda rows: "# Source: a, b; c\n# species: the kind\n" + text(rows),
    "sep line": lambda rows: "sep=;\n" + text(rows, delimiter=";"),
    "units": lambda rows: text([rows[0], ["", "", "mm", "mm", "mm", "g", "", ""], *rows[1:]]),
    "totals": lambda rows: text([*rows, ["Total", "", "2420.3", "949.7", "11347", "222950", "", ""]]),
    "blank lines": lambda rows: text(rows[:5]) + "\n   \n" + text(rows[5:]) + ",,,,,,,\n\n",
    "a separator after each line": lambda rows: text([*row, ""] for row in rows),
    "a separator after each row": lambda rows: text([rows[0], *([*row, ""] for row in rows[1:])]),
    "padding": lambda rows: text([f" {cell} " for cell in row] for row in rows),
    "header in capitals": lambda rows: text([[name.upper() for name in rows[0]], *rows[1:]]),
    "two files joined": lambda rows: text(rows[:20]) + text([rows[0], *rows[20:]]),
}


def assert_same(dataset, clean):
    np.testing.assert_array_equal(dataset.values, clean.values)
    np.testing.assert_array_equal(dataset.y, clean.y)
    assert dataset.schema.targets[0].categories == ("Adelie", "Chinstrap", "Gentoo")


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, penguin_rows, form):
    assert_same(load(FORMS[form](penguin_rows), "species"), load(text(penguin_rows), "species"))


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files(load, penguin_rows, ending, module):
    packed = module.compress(text(penguin_rows).encode())
    assert_same(load(packed, "species", f"a.csv.{ending}"), load(text(penguin_rows), "species"))
    with pytest.raises(InputError, match=r"Cannot read a\.csv"):
        load(packed[:200], "species", f"a.csv.{ending}")


def test_zip_and_parquet(load, penguin_rows, tmp_path):
    clean = load(text(penguin_rows), "species")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", text(penguin_rows))
    pd.read_csv(io.StringIO(text(penguin_rows))).to_parquet(tmp_path / "it's [1].parquet")
    assert_same(load(tmp_path / "a.zip", "species"), clean)
    assert_same(load(tmp_path / "it's [1].parquet", "species"), clean)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_numbers_in_parquet_keep_their_values_beside_decimal_commas(load, tmp_path, dtype):
    numbers = [1.234, -12.125, 0.5, 1000, 1.234e-7, np.nan]
    pd.DataFrame({"x": np.array(numbers, dtype), "y": ["1,5", "2,5"] * 3}).to_parquet(tmp_path / "a.parquet")
    dataset = load(tmp_path / "a.parquet", options={"decimal": ","})
    np.testing.assert_allclose(dataset.schema.features[0].uncentred(dataset.values[:, 0]), numbers, atol=1e-4)


def test_the_sheet_with_the_target_is_found_or_named(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title, target, factor in (("North", "y", 1), ("South", "y", 2), ("West", "z", 3)):
        sheet = book.create_sheet(title)
        for row in [["Sales"], [], ["when", "x", target], *([date(2024, 1, i), i / 8, factor * i] for i in (1, 2, 3))]:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    west = load(path, "z")
    assert [column.kind for column in west.schema.features] == ["date", "number"]
    assert west.y[:, 0].tolist() == [3, 6, 9]
    assert load(path, options={"sheet": "south"}).y[:, 0].tolist() == [2, 4, 6]
    with pytest.raises(InputError, match='"North", "South" with --sheet'):
        load(path)


def test_spaces_and_no_header_need_options(load):
    content = "1 2.5 ?  0\n2 3.5 7 1\n3 1.5 8 0\n"
    with pytest.raises(InputError, match=r"--separator space.*--no-header"):
        load(content)
    assert load(content, "column4", options={"separator": " ", "header": False}).values.shape == (3, 3)


def test_another_encoding_is_reported_and_can_be_given(load):
    content = "x,y\n1,Genève\n2,Zürich\n".encode("cp1252")
    assert "--encoding" in load(content).notices[0]
    assert load(content).schema.targets[0].categories == ("Genève", "Zürich")
    content = "x,город\n1,Казань\n2,Москва\n".encode("cp1251")
    with pytest.raises(InputError, match=r"No column.*as cp1252 text.*--encoding"):
        load(content, "город")
    assert load(content, "город", options={"encoding": "cp1251"}).schema.targets[0].categories == ("Казань", "Москва")


@pytest.mark.parametrize(
    "labels", [("翡翠", "鱿鱼"), ("Казань", "нет"), ("élevé", "été"), ("±", "😀"), ("coding: latin1", "été")]
)
@pytest.mark.parametrize("n_rows", [6, 300])
def test_valid_utf8_is_never_taken_for_another_encoding(load, labels, n_rows):
    dataset = load("x,y\n" + "".join(f"{labels[i // 2 % 2]},{labels[i % 2]}\n" for i in range(n_rows)))
    assert (set(dataset.schema.targets[0].categories), dataset.notices) == (set(labels), [])


def test_a_character_across_the_end_of_the_encoding_sample(load, monkeypatch):
    monkeypatch.setattr("downslope.tables.reading.delimited._ENCODING_SAMPLE", 1000)
    for padding in ("", "x", "xx"):
        dataset = load(f"x{padding},y\n" + "1,東京都港区\n2,大阪府北区\n" * 99)
        assert dataset.schema.targets[0].categories == ("大阪府北区", "東京都港区")


@pytest.mark.parametrize(
    ("cells", "labels", "n_notices"),
    [
        ([r'"C:\new"', r'"\\server\share"', r"D:\temp"], [r"C:\new", r"\\server\share", r"D:\temp"], 0),
        ([r'"\\server"', *["plain"] * 9000, r'"a\,b\c"'], [r"\\server", "plain", r"a\,b\c"], 0),
        ([r'"C:\\new"', r'"C:\\"', r"a\,b", r"\N"], [r"C:\new", "C:\\", "a,b"], 1),
    ],
)
def test_a_file_that_escapes_quotes_keeps_its_backslashes(load, cells, labels, n_notices):
    rows = [f"{i % 7},{cell}\n" for i, cell in enumerate([r'"a \"b\" c"', *cells])]
    dataset = load("x,y\n" + "".join(rows))
    assert set(dataset.schema.targets[0].categories) == {'a "b" c', *labels}
    assert sum("as escapes" in notice for notice in dataset.notices) == n_notices


def test_backslashes_beside_doubled_quotes_are_plain(load):
    labels = ["C:\\", r"\\server\new", r'{"a": "\"b\""}']
    dataset = load(text([["x", "y"], *enumerate(labels)], quoting=csv.QUOTE_ALL))
    assert set(dataset.schema.targets[0].categories) == set(labels)


@pytest.mark.parametrize("first", [r'"a \"b\" c"', "plain"])
def test_a_backslash_that_may_or_may_not_escape_a_quote_is_named(load, first):
    last = r'"d \"e\" f"' if first == "plain" else r'"C:\new\"'
    with pytest.raises(InputError, match=r'Line 403 .* Its \\" may be a quote'):
        load(f"x,y\n1,{first}\n" + "2,b\n" * 400 + f'3,{last}\n4,"c"\n')


def test_total_as_an_ordinary_value_is_kept(load):
    assert len(load("kind,y\nTotal,1\nPartial,2\nTotal,3\n").y) == 3


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("x,y\n", "a.csv", "no rows"),
        ("x,y\n1,2\n3\n4,5\n", "a.csv", "Line 3 .* 1 cell "),
        ("x,y\n1,2\n3,4\n4,5,6\n", "a.csv", "Line 4 .* 3 cells"),
        ('x,y\n1,2\n3,"4\n5,6\n', "a.csv", "Line 3 .* quote"),
        ("x,x,y\n1,2,3\n", "a.csv", 'two columns named "x"'),
        ("x,yy\n1,2\n", "a.csv", 'No column "y" .* Did you mean "yy"'),
        ("x,y\n1,\n2,\n", "a.csv", "No row .* has a value"),
        ("x,y\n" + "a" * 200_000 + ",1\n", "a.csv", "Line 2 .* 131,072"),
        (",".join(f"c{i}" for i in range(50_000)), "a.csv", "10,000 columns"),
        ("x,y\n" + "".join(f"1,a{i}\n" for i in range(1001)), "a.csv", "1,000 classes"),
        (bytes(range(256)) * 9, "a.csv", "not text"),
        ("x,y\n1,2\n".encode("utf-16-le"), "a.csv", "--encoding utf-16-le"),
        ("x,y\n1,2\n", "a.xlsx", "as a workbook"),
        ("x,y\n1,2\n", "a.parquet", "as Parquet"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_bad_file_gets_a_message_that_names_the_cause(load, content, name, message):
    with pytest.raises(InputError, match=message):
        load(content, name=name)


def test_several_summaries_and_their_footnotes_are_skipped(load):
    dataset = load("kind,x,y\na,1,1.5\nb,2,2.5\nTotal,3,4\n\nAverage,1.5,2\nSource: our own\n", task="regression")
    assert dataset.y[:, 0].tolist() == [1.5, 2.5]
    assert "Skipped lines 4 to 7, which hold totals and the like." in dataset.notices


def test_a_label_that_repeats_at_the_end_is_no_summary(load):
    assert len(load("kind,y\nPoor,1\nAverage,2\nAverage,3\n").y) == 3


def test_blank_rows_are_counted(load):
    assert load("x,y\n1,1.5\n,\n\n2,2.5\n,\n").notices == ["Skipped 3 blank rows."]


@pytest.mark.parametrize("mark", ";\t|")
@pytest.mark.parametrize("every", [1, 2, 25])
def test_another_separator_inside_cells_of_a_comma_file(load, mark, every):
    rows = "".join(
        f"2024-01-{i + 1:02},{f'a{mark}b' if i % every == 0 else 'c'},{i}.5,{i}.25,{i}.75\n" for i in range(25)
    )
    assert load("day,city,size,amount,y\n" + rows).y[:, 0].tolist() == [i + 0.75 for i in range(25)]


def test_stored_numbers_keep_their_value_beside_decimal_commas(load, tmp_path):
    data = pd.DataFrame({"stored": [1.234, 2.5, 3.125, 4], "text": ["1.234", "2,5", "3,5", "4,5"], "y": list("abab")})
    data.to_parquet(tmp_path / "a.parquet")
    data.assign(mixed=[1.234, "2,5", "3,5", "4,5"]).to_excel(tmp_path / "a.xlsx", index=False)
    for name, expected in (("a.parquet", [1.234, 1234]), ("a.xlsx", [1.234, 1234, 1.234])):
        dataset = load(tmp_path / name, options={"decimal": ","})
        first = dataset.values[0] + [column.origin for column in dataset.schema.features]
        np.testing.assert_allclose(first, expected, rtol=1e-6)


SALES = ["East,ink,1,1.5", "East,pen,2,2.5", "West,ink,3,3.5", "West,pen,4,4.25"]


@pytest.mark.parametrize(
    "lines",
    [
        [*SALES[:2], "East Total,,3,4", *SALES[2:], "West Total,,7,7.75", "Grand Total,,10,11.75"],
        [*SALES[:2], "Subtotal,,3,4", *SALES[2:], "Subtotal,,7,7.75"],
        [*SALES, "Mean (n=4),,2.5,2.9", "SD,,1.3,1.2", "Min,,1,1.5", "Max,,4,4.25"],
    ],
    ids=["Excel's subtotals", "subtotals", "statistics"],
)
def test_summaries_are_no_rows_of_data(load, lines):
    dataset = load("\n".join(["region,item,x,y", *lines]))
    assert dataset.y[:, 0].tolist() == [1.5, 2.5, 3.5, 4.25]
    assert any("totals" in notice for notice in dataset.notices)


def test_names_that_resemble_summaries_are_data(load):
    assert len(load("name,x,y\nFresh,1,1.5\nFresh Total,2,2.5\nSD,3,0.5\nMax,5,3.25\n").y) == 4


@pytest.mark.parametrize(
    ("content", "options"),
    [("# columns are x, y, z\nx,y\n1,1.5\n2,0.5\n", {}), ("# x y\n1 1.5\n2 0.5\n", {"separator": "space"})],
    ids=["a comment that names the target", "savetxt"],
)
def test_the_header_among_comments(load, content, options):
    assert load(content, options=options).schema.inputs == ("x",)


@pytest.mark.parametrize("odd", [('"Big', 'pipe 5"'), ('"', '"'), ('"Weird Al" sings', 'a "b" c'), ("a", '"open')])
@pytest.mark.parametrize("lines", [(0, 1), (3, 7), (8, 9)])
def test_between_tabs_a_stray_quote_is_text(load, odd, lines):
    cells = [dict(zip(lines, odd, strict=True)).get(i, "ab"[i % 2]) for i in range(10)]
    dataset = load("x\tk\ty\n" + "".join(f"{i / 4}\t{cell}\t{i / 8}\n" for i, cell in enumerate(cells)))
    assert [dataset.schema.features[1].categories[int(code)] for code in dataset.values[:, 1]] == cells


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("position", range(3))
def test_a_cell_of_several_lines_is_one_cell(load, separator, position):
    rows = [["y", "x"], *([i / 8, i / 4] for i in range(9))]
    for row, cell in zip(rows, ["k", *["one\ntwo", "one\n\ntwo", 'a "b"'] * 3], strict=True):
        row.insert(position, cell)
    dataset = load(text(rows, delimiter=separator))
    assert (len(dataset.y), dataset.notices) == (9, [])


def test_rows_that_ditto_marks_join_are_announced(load):
    dataset = load("k,x,y\n" + "".join(f"{cell},{i / 4},{i / 8}\n" for i, cell in enumerate('abab""abab')))
    assert dataset.notices[0].startswith("Read lines 6 to 7 as one row")
