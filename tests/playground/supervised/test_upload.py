import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import downslope as ds

PENGUINS = Path(__file__).parents[3] / "examples" / "penguins.csv"


def points(page):
    """In the file's own units, sorted."""
    table = np.concatenate([page.scene["train"], page.scene["test"]]).reshape(-1, 3).astype(float)
    for column, (low, high) in enumerate(page.scene["ranges"][: 2 if page.scene["classes"] else 3]):
        table[:, column] = low + (table[:, column] + 1) / 2 * (high - low)
    return table[table[:, 0].argsort()]


def test_penguins_are_sorted_by_species_and_other_columns_can_be_chosen(visit):
    page = visit("network")
    page.upload(PENGUINS.read_bytes(), "penguins.csv")
    assert page.scene["names"] == ["bill_length_mm", "bill_depth_mm", "species"]
    assert page.scene["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert "Left out 2 rows" in page.notice["text"]
    columns = page.scene["file"]["columns"]
    page.set(columns=[columns.index(name) for name in ("flipper_length_mm", "bill_depth_mm", "body_mass_g")])
    assert (page.scene["output"], page.scene["loss"]) == ("identity", "squared_error")
    assert [points(page)[:, 2].min(), points(page)[:, 2].max()] == pytest.approx([2700, 6300], abs=1)
    assert (page.scene["ranges"][2], "Left out 2 rows" in page.notice["text"]) == ([2700, 6300], True)
    page.set(columns=[0, 0, 1])
    assert "three different columns" in page.notice["text"]


def test_a_spreadsheets_dialect_is_read_and_the_values_are_kept(visit):
    page = visit("network")
    page.upload(
        "Größe;Tiefe;Höhe\n1000000000,5;-2,5;0,1\n1000000001,5;inf;0,3\n1000000003,5;7,25;0,7\n1000000002;1;2\n"
    )
    expected = [[1000000000.5, -2.5, 0.1], [1000000002, 1, 2], [1000000003.5, 7.25, 0.7]]
    np.testing.assert_allclose(points(page), expected, rtol=0, atol=1e-3)


def test_a_long_file_is_sampled(visit):
    page = visit("network")
    page.upload("a,b,y\n" + "".join(f"{i / 7},{i % 13 / 3},{i % 2}\n" for i in range(6000)))
    assert "5,000 of the 6,000 rows" in page.notice["text"]
    assert len(points(page)) == 5000
    assert points(page)[-1, 0] > 5900 / 7


ROWS = [(5.353 + i, 34.382 - i * i % 7, "AB"[i % 2]) for i in range(30)]


def text(line, header=""):
    return header + "".join(line.format(f"{a:.3f}", f"{b:.3f}", kind) + "\n" for a, b, kind in ROWS)


def workbook(*titles):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.title = titles[0]
    for title in titles[1:]:
        book.active["A1"] = "About this survey"
        book.active = book.create_sheet(title)
    for row in [("a", "b", "kind"), *ROWS]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


ORDINARY = {
    "stamps.csv": (text("10/7/2025 9:10:18,{},{},{}", "Timestamp,a,b,kind\n"), []),
    "comments.csv": (text("{},{},{},", "a,b,kind,comment\n").replace(",\n", ",late\n", 1), []),
    "remarks.csv": (text("{},{},{},", "a,b,kind,note\n").replace(",\n", ",ok\n", 2).replace(",\n", ",no\n", 2), []),
    "commas.csv": (text("{};{};{}", "a;b;kind\n").replace(".", ","), ["Decimal comma"]),
    "bare.csv": (text("{},{},{}"), ["No header"]),
    "bare among words.csv": (text("north,far,{},{},{}"), ["No header"]),
    "years.csv": (text("{},{},{}", "2020,2021,kind\n"), ["It is the header"]),
    "bare commas.csv": (text("{};{};{}").replace(".", ","), ["Decimal comma", "No header"]),
    "spaces.txt": (text("{} {} {}", "a b kind\n"), ["Spaces separate the cells", "Decimal point"]),
    "one sheet.xlsx": (workbook("Data"), []),
    "two sheets.XLSX": (workbook("About", "Data"), ["Data"]),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_gives_all_its_rows_once_what_is_ambiguous_is_answered(visit, tmp_path, name):
    page, (content, answers) = visit("network"), ORDINARY[name]
    page.upload(content, name)
    for answer in answers:
        page.answer(answer)
    assert page.scene["classes"] == ["A", "B"], page.notice
    np.testing.assert_allclose(points(page), [(a, b, kind == "B") for a, b, kind in ROWS], atol=2e-3)
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (tmp_path / "model").write_bytes(page.download("model"))
    model = ds.load(tmp_path / "model")
    np.testing.assert_allclose(model.predict_proba(tmp_path / name), model.predict_proba([row[:2] for row in ROWS]))


BAD = {
    "empty": (b"", "empty"),
    "only a header": ("a,b,y\n", "no rows"),
    "binary": (bytes(range(256)) * 20, "not text"),
    "compressed": (gzip.compress(np.random.default_rng(0).bytes(999)), "not text"),
    "an open quote": ('a,b,y\n1,2,"x\n3,4,y\n', "quote"),
    "two columns": ("a,y\n1.5,0\n2.5,1\n", "two columns of numbers"),
    "only text": ("a,b,y\nu,v,w\nx,y,z\nu,y,w\n", "two columns of numbers"),
    "no whole row": ("a,b,y\n1.5,,0\n2.5,,1\n,3.5,0\n,4.5,1\n", "too few rows"),
    "too wide": ("\n".join(",".join(f"{row}{i}" for i in range(201)) for row in ("c", "1.", "2.")), "200 columns"),
    "no workbook.xlsx": (b"a,b,y", "as a workbook"),
    "too large": (b"1" * 5_000_001, "5 MB"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_explained_and_changes_nothing(visit, name):
    page, (content, cause) = visit("network"), BAD[name]
    page.take(3)
    page.upload(content, name if "." in name else "mine.csv.gz")
    assert cause in page.notice["text"]
    assert not any(word in page.notice["text"] for word in ("--", "=", "upload.", "went wrong"))
    assert (page.scene["settings"]["data"], page.frame["steps"]) == ("spirals", 3)


@pytest.mark.parametrize("is_numbered", [True, False])
def test_a_link_to_a_file_waits_for_it(visit, is_numbered):
    first = visit("network?layers=5")
    first.upload(PENGUINS.read_bytes())
    first.set(columns=[3, 2, 0])
    first.take(20)
    link = first.frame["link"] if is_numbered else "network?data=file&columns=3,2,0&layers=5&at=20"
    page = visit(link)
    for _ in range(2):
        assert (page.notice["text"].count("Open the file again"), page.frame["link"]) == (1, link)
        page.send(do="set", settings={"seed": 1})
        page.open(link)
    page.upload(PENGUINS.read_bytes())
    assert page.frame["racers"][0]["losses"] == first.frame["racers"][0]["losses"]


def test_undo_returns_to_the_file_before(visit):
    page = visit("network")
    page.upload(PENGUINS.read_bytes())
    page.upload(ORDINARY["stamps.csv"][0])
    page.open(page.left["link"])
    assert page.scene["names"][2] == "species"
