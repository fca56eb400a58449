import csv
import re
import shutil
from html import escape

import numpy as np
import pytest
from PIL import Image

import downslope as ds
from downslope.experiments import descent, reproduce


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return folder, reproduce(folder, n_seeds=2)


def read(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_experiment_has_a_figure_numbers_and_its_verdict_on_the_page(report):
    folder, findings = report
    page = (folder / "index.html").read_text("utf-8")
    assert list(findings) == list(range(1, 12))
    for (number, finding), section in zip(findings.items(), page.split("<section")[1:], strict=True):
        figure, numbers = (folder / name for name in re.findall(r'(?:src|href)="([^"]+)"', section))
        assert np.ptp(np.asarray(Image.open(figure))) > 0
        assert {row["seed"] for row in read(numbers)} == {"0", "1"}
        assert not any(np.isnan(float(row["value"])) for row in read(numbers))
        assert re.search(f"<h2>{number}\\..* {finding.verdict}</span></h2>", section)
        assert all(escape(check.measured) in section for check in finding.checks)


def test_a_verdict_can_be_worked_out_again_from_the_csv(report):
    rows = read(report[0] / "experiment-03.csv")
    median = np.median([float(row["value"]) for row in rows if (row["measure"], row["step"]) == ("loss", "5000")])
    verdict = next(row for row in read(report[0] / "verdicts.csv") if row["experiment"] == "3")
    assert float(verdict["measured"].split()[0]) == pytest.approx(median, rel=0.01)
    assert verdict["holds"] == str(median <= float(verdict["rule"].split()[-1])).lower()


def test_the_verdict_changes_when_training_does(monkeypatch):
    assert descent.easy_sets(7).verdict == "holds"
    monkeypatch.setattr(ds, "SGD", lambda rate, sgd=ds.SGD: sgd(0))
    assert descent.easy_sets(2).verdict == "does not hold"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"only": [12]}, "no experiment 12"), ({"n_seeds": 0}, "at least 1"), ({"n_seeds": 999}, "200")],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, cause):
    with pytest.raises(ds.InputError, match=cause):
        reproduce(tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()


def test_running_one_experiment_again_keeps_the_others(report, tmp_path):
    shutil.copytree(report[0], tmp_path, dirs_exist_ok=True)
    reproduce(tmp_path, 1, [9])
    before, after = ((folder / "index.html").read_text("utf-8").split("<section") for folder in (report[0], tmp_path))
    assert [number for number in range(1, 12) if before[number] != after[number]] == [9]
    assert re.findall(r"It ran on (.*)\.", "".join(after[8:11])) == ["seeds 0 to 1", "seed 0", "seeds 0 to 1"]
    assert after[0].count('<a href="#experiment') == 11
    before, after = (read(folder / "verdicts.csv") for folder in (report[0], tmp_path))
    assert [row["experiment"] for row in after] == [row["experiment"] for row in before]
    assert {old["experiment"] for old, new in zip(before, after, strict=True) if old != new} == {"9"}


def test_no_file_is_replaced_but_those_of_an_earlier_report(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "experiment-01.png")
    with pytest.raises(ds.OutputError, match=r"01\.png: it exists, and Downslope may not have made it"):
        reproduce(tmp_path, 1, [1])
    (tmp_path / "index.html").write_text("My course")
    with pytest.raises(ds.OutputError, match="not a report on the experiments"):
        reproduce(tmp_path, 1, [1])
    with pytest.raises(ds.OutputError, match="it is a file"):
        reproduce(tmp_path / "index.html", 1, [1])
    assert (tmp_path / "index.html").read_text() == "My course"
    (tmp_path / "index.html").replace(tmp_path / "verdicts.csv")
    with pytest.raises(ds.OutputError, match=r"verdicts\.csv: it exists, and is not a CSV file of verdicts"):
        reproduce(tmp_path, 1, [1])


def test_an_interrupted_run_leaves_the_earlier_report_whole(tmp_path):
    def interrupt(number, finding):
        raise KeyboardInterrupt

    reproduce(tmp_path, 1, [9])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        reproduce(tmp_path, 2, [9], interrupt)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
