"""`fit`, and the commands that use its model."""

import csv
import io
import json
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import downslope as ds
from downslope.cli import main

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
MODEL = "model.safetensors"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return its stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ending:
            main([*map(str, arguments), *(["--epochs", "10"] if arguments[0] == "fit" else [])])
        captured = capsys.readouterr()
        assert ending.value.code == code, captured.err
        return captured

    return run


def frame(text):
    return pd.read_csv(io.StringIO(text))


def write(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def test_fit_says_what_it_read_and_how_well_it_does(run):
    out = run("fit", PENGUINS, "--target", "species").out
    for expected in ("category: female, male", "Task: classification", "69 held-out rows", "baseline", "all 344 rows"):
        assert expected in out


@pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")
def test_the_command_and_the_estimator_give_one_model(run):
    result = json.loads(run("fit", PENGUINS, "--target", "species", "--json", "--seed", 3).out)
    X = pd.read_csv(PENGUINS)
    estimator = ds.TabularClassifier(epochs=10, holdout=0.2, random_state=3).fit(X.drop(columns="species"), X.species)
    assert (result["task"], result["rows"], result["metrics"]) == ("classification", 344, estimator.metrics_)
    assert result["baseline"]["accuracy"] == pytest.approx(152 / 344, abs=0.02)
    np.testing.assert_array_equal(ds.load(MODEL).predict_proba(X), estimator.predict_proba(X))


def test_evaluate_scores_what_predict_writes_at_the_saved_threshold(run):
    run("fit", PENGUINS, "--target", "sex", "--positive", "male", "--threshold", 0.8)
    written = frame(run("predict", MODEL, PENGUINS, "--probabilities", "--copy", "sex").out)
    assert list(written.prediction == "male") == list(written.probability_male >= 0.8)
    result, known = json.loads(run("evaluate", MODEL, PENGUINS, "--json").out), written.dropna()
    assert result["rows"] == 333
    assert result["metrics"]["recall"] == metrics.recall_score(known.sex, known.prediction, pos_label="male")
    pr_auc = metrics.average_precision_score(known.sex == "male", known.probability_male)
    assert result["metrics"]["pr_auc"] == pytest.approx(pr_auc, abs=1e-4)


def test_a_label_that_the_model_never_saw_counts_as_an_error(run):
    write("a.csv", [["x", "y"], *([i % 20 / 2, "ab"[i % 20 > 9]] for i in range(99))])
    write("b.csv", [["x", "y"], [1, "a"], [9, "b"], [9, "c"], [9, ""]])
    run("fit", "a.csv", "--target", "y")
    result = json.loads(run("evaluate", MODEL, "b.csv", "--json", "--report", "b.html").out)
    assert (result["rows"], result["metrics"]["accuracy"]) == (3, 2 / 3)


def test_several_targets_with_intervals_and_reasons_across_chunks(run, monkeypatch):
    run("fit", PENGUINS, "--target", "body_mass_g", "--target", "bill_depth_mm", "--report", "report.html")
    options = "--interval", 0.9, "--explain", 1
    whole = run("predict", MODEL, PENGUINS, *options).out
    monkeypatch.setattr("downslope.tables.reading.table.CELLS_PER_CHUNK", 1)
    assert run("predict", MODEL, PENGUINS, *options).out == whole
    written, mass = frame(whole), pd.read_csv(PENGUINS).body_mass_g
    assert mass.between(written.lower_body_mass_g, written.upper_body_mass_g).mean() == pytest.approx(0.9, abs=0.06)
    assert set(written.reason_1_bill_depth_mm) <= set(ds.load(MODEL).features)
    assert Path("report.html").read_text("utf-8").count("<svg") >= 4


def test_ids_are_copied_and_formats_come_from_the_model(run):
    rows = [
        [f"{i:05}", f"{i % 28 + 1:02}/03/2024", f"{i * 100:,}.5".translate(str.maketrans(",.", ".,")), i % 28]
        for i in range(99)
    ]
    write("a.csv", [["ref", "day", "amount", "y"], *rows])
    write("one.csv", [["ref", "day", "amount"], ["00031", "04/03/2024", "3.100,5"]])
    write("iso.csv", [["ref", "day", "amount"], ["00031", "2024-03-04", "3100.5"]])
    assert "left out: nearly unique" in run("fit", "a.csv", "--target", "y").out
    expected = run("predict", MODEL, "a.csv").out.splitlines()[32].split(",")
    for name in ("one.csv", "iso.csv"):
        header, row = (line.split(",") for line in run("predict", MODEL, name).out.splitlines())
        assert (header, row[0]) == (["ref", "prediction"], "00031")
        assert float(row[1]) == pytest.approx(float(expected[1]), abs=1e-4)


def test_typed_numbers_are_not_read_by_the_models_decimal_comma(run):
    Path("a.csv").write_text("x;y\n" + "".join(f"{i},5;{i}\n" for i in range(30)))
    run("fit", "a.csv", "--target", "y")
    new = pd.DataFrame({"x": [1.234]})
    new.to_parquet("new.parquet")
    new.to_excel("new.xlsx", index=False)
    written = [frame(run("predict", MODEL, name).out).prediction[0] for name in ("new.parquet", "new.xlsx")]
    assert max(*written, *ds.load(MODEL).predict({"x": [1.234]})) < 5


def test_new_rows_with_another_decimal_mark_need_the_option(run):
    write("a.csv", [["x", "n", "y"], *([i % 3 + 0.5, i * 100, i] for i in range(30))])
    run("fit", "a.csv", "--target", "y")
    pd.DataFrame({"x": ["1,5", "2,5"], "n": "2.500"}).to_excel("new.xlsx", index=False)
    assert "give --decimal ," in run("predict", MODEL, "new.xlsx", code=1).err
    assert frame(run("predict", MODEL, "new.xlsx", "--decimal", ",").out).prediction[0] == pytest.approx(25, abs=5)


def test_a_missing_column_is_not_replaced_by_its_namesake(run):
    write("a.csv", [["t", "T", "y"], *([i % 5, i % 7, i] for i in range(30))])
    write("b.csv", [["t"], [1]])
    run("fit", "a.csv", "--target", "y")
    assert 'No column "T"' in run("predict", MODEL, "b.csv", code=1).err


def test_users_text_stays_text(run):
    name, labels = '<b>$x$"; --\x1b[2J', ["=1+1", "<script>\x1b]0;t\x07", "-5"]
    write(
        "a.csv", [[name, "@note", "y"], *([i % 3 + i / 999, ["+cmd", "-1,5"][i % 2], labels[i % 3]] for i in range(90))]
    )
    shown = run("fit", "a.csv", "--target", "y", "--report", "report.html")
    assert "\x1b" not in shown.out + shown.err
    page = Path("report.html").read_text("utf-8")
    assert ("<script" in page, "<b>" in page, "&lt;script&gt;" in page) == (False, False, True)
    rows = list(csv.reader(io.StringIO(run("predict", MODEL, "a.csv", "--copy", "@note").out)))
    assert rows[:4] == [["'@note", "prediction"], ["'+cmd", "'=1+1"], ["-1,5", labels[1]], ["'+cmd", "-5"]]


def test_a_failed_prediction_leaves_the_earlier_file_whole(run, monkeypatch):
    run("fit", PENGUINS, "--target", "species")
    monkeypatch.setattr("downslope.tables.reading.table.CELLS_PER_CHUNK", 1)
    Path("bad.csv").write_text(PENGUINS.read_text() + "1,2\n")
    Path("out.csv").write_text("prediction\nearlier")
    assert "Line 346" in run("predict", MODEL, "bad.csv", "--out", "out.csv", code=1).err
    assert Path("out.csv").read_text() == "prediction\nearlier"
    assert {path.name for path in Path().iterdir()} == {MODEL, "bad.csv", "out.csv"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", PENGUINS, "--target", "speces"], 'Did you mean "species"'),
        (["fit", "none.csv", "--target", "y"], "no such file"),
        (["fit", PENGUINS, "--target", "species", "--out", PENGUINS], "also an input"),
        (["fit", PENGUINS, "--target", "species", "--task", "regression"], "must hold numbers"),
        (["fit", PENGUINS, "--target", "species", "--time", "island"], "dates or numbers"),
        (["fit", PENGUINS, "--target", "species", "--weight", "body_mass_g"], "2 rows"),
        (["fit", PENGUINS, "--target", "species", "--hidden", "a"], "widths"),
        (["fit", PENGUINS, "--target", "sex", "--positive", "mael"], 'Did you mean "male"'),
        (["predict", PENGUINS, PENGUINS], "not a model file"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, arguments, message):
    last = run(*arguments, code=1).err.splitlines()[-1]
    assert last.startswith("Error: ")
    assert message in last
    assert not list(Path().iterdir())


def test_standard_input_and_light_imports(tmp_path):
    def command(*arguments, barred):
        script = f"import sys; sys.modules.update(dict.fromkeys({barred})); from downslope.cli import main; main()"
        options = {"input": PENGUINS.read_bytes(), "cwd": tmp_path, "stdout": subprocess.PIPE, "check": True}
        return subprocess.run([sys.executable, "-c", script, *arguments], **options).stdout.decode()

    assert "predict" in command("--help", barred=["numpy", "duckdb"])
    command("fit", "-", "--target", "species", "--effort", "fast", barred=["sklearn", "pandas", "matplotlib"])
    assert command("predict", MODEL, "-", barred=["sklearn", "pandas"]).splitlines()[:2] == ["prediction", "Adelie"]


def test_an_interrupted_fit_stops_its_threads_and_keeps_the_earlier_model(tmp_path, monkeypatch):
    def interrupt(share):
        raise KeyboardInterrupt

    monkeypatch.setattr("downslope.cli.fit.progress", lambda description: nullcontext(interrupt))
    earlier = (PENGUINS.parents[1] / "tests/formats/1/classes.safetensors").read_bytes()
    (out := tmp_path / MODEL).write_bytes(earlier)
    n_threads = threading.active_count()
    with pytest.raises(SystemExit) as ending:
        main(
            ["fit", str(PENGUINS), "--target", "species", "--epochs", "100000000", "--threads", "2", "--out", str(out)]
        )
    assert (ending.value.code, out.read_bytes(), threading.active_count()) == (130, earlier, n_threads)


@pytest.mark.parametrize(
    "rows",
    [[["Average", 1]], [["Good", 1], ["Average", 2]], [["Poor", "n.d."], ["Good", 1], ["Good", 2]]],
)
def test_a_row_with_a_known_category_is_never_taken_for_totals_or_units(run, rows):
    write("a.csv", [["quality", "x", "y"], *([["Average", "Good", "Poor"][i % 3], i / 7, i / 3] for i in range(30))])
    run("fit", "a.csv", "--target", "y", "--effort", "fast")
    write("new.csv", [["quality", "x"], *rows])
    predictions = frame(run("predict", MODEL, "new.csv", "--copy", "quality").out)
    assert predictions["quality"].tolist() == [row[0] for row in rows]


def test_compact_and_precision_are_those_of_the_estimator(run):
    run("fit", PENGUINS, "--target", "species", "--effort", "fast", "--compact", "--precision", "full", "--holdout", 0)
    X = pd.read_csv(PENGUINS)
    estimator = ds.TabularClassifier(epochs=10, effort="fast", compact=True, precision="full")
    estimator.fit(X.drop(columns="species"), X.species)
    assert len(ds.load(MODEL).members) == 1
    np.testing.assert_array_equal(ds.load(MODEL).predict_proba(X), estimator.predict_proba(X))
