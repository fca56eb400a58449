import gzip
from pathlib import Path

import numpy as np
import pytest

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
    "too large": (b"1" * 5_000_001, "5 MB"),
}


@pytest.mark.parametrize(("content", "cause"), BAD.values(), ids=BAD)
def test_a_bad_file_is_explained_and_changes_nothing(visit, content, cause):
    page = visit("network")
    page.take(3)
    page.upload(content, "mine.csv.gz")
    assert cause in page.notice["text"]
    assert not any(word in page.notice["text"] for word in ("--", "upload.csv", "went wrong"))
    assert (page.scene["settings"]["data"], page.frame["steps"]) == ("spirals", 3)


def test_a_link_to_a_file_keeps_the_other_settings(visit):
    page = visit("network?data=file&columns=0,1,2&layers=5")
    assert "Choose the CSV file again" in page.notice["text"]
    assert page.frame["link"] == "network?layers=5"
