import pytest

from downslope.cli import main


def test_it_prints_each_verdict_and_the_page(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["reproduce", "--out", str(tmp_path / "new" / "report"), "--seeds", "2", "--only", "2", "--only", "2"])
    verdict, place = capsys.readouterr().out.splitlines()
    assert verdict.split()[:2] == ["2", "holds"]
    assert place.endswith(str(page := tmp_path / "new" / "report" / "index.html"))
    assert "seeds 0 to 1" in page.read_text("utf-8")
