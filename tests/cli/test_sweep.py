import json
import subprocess
import sys
from pathlib import Path

import pytest

from downslope.cli import main
from downslope.search.journal import Journal

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
SMALL = ["--folds", "2", "--try", "epochs=4..8", "--try", "width=8,16", "--try", "activation=relu"]
SWEEP = ["sweep", str(PENGUINS), "--target", "species", *SMALL]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        captured = capsys.readouterr()
        assert ending.value.code == code, captured.err
        return captured

    return run


def test_the_model_serves_the_other_commands(run):
    result = json.loads(run(*SWEEP, "--trials", 5, "--json", "--report", "report.html").out)
    assert (result["task"], result["rows"], result["held_out_rows"]) == ("classification", 344, 69)
    assert result["metrics"]["accuracy"] > 0.9 > 0.5 > result["baseline"]["accuracy"]
    assert sorted(row["trial"] for row in result["leaderboard"]) == [1, 2, 3, 4, 5]
    assert all(4 <= row["epochs"] <= 8 and row["width"] in (8, 16) for row in result["leaderboard"])
    assert run("predict", "model.safetensors", PENGUINS).out.splitlines()[1].startswith("Adelie")
    assert json.loads(run("evaluate", "model.safetensors", PENGUINS, "--json").out)["metrics"]["accuracy"] > 0.9
    run("export", "model.safetensors", "model.onnx")
    assert {p.name for p in Path().iterdir()} == {
        "model.safetensors",
        "model.trials.jsonl",
        "model.onnx",
        "report.html",
    }


def test_after_ctrl_c_a_new_process_goes_on_to_the_same_model(run, monkeypatch):
    whole = run(*SWEEP, "--trials", 12, "--out", "whole.safetensors").out
    assert "12 trials, the best first, by cross-validation on 2 folds" in whole
    assert "and 2 more" in whole
    add = Journal.add

    def interrupt(*arguments):
        add(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "add", interrupt)
    assert "Run the same command again" in run(*SWEEP, "--trials", 12, code=130).err
    assert not Path("model.safetensors").exists()
    line = [sys.executable, "-c", "from downslope.cli import main; main()", *SWEEP, "--trials", "12"]
    again = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "Took 1 of the 12 trials from model.trials.jsonl" in again.stderr
    assert Path("model.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()


def test_diverged_trials_are_shown(run):
    out = run(*SWEEP, "--trials", 6, "--try", "optimizer=sgd", "--try", "learning-rate=0.1,1e30").out
    assert f"{out.count(' diverged ')} trials diverged." in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--try", "layers"], "--try takes a setting and its values"),
        (["--try", "learning_rate=1e-3...1e-1"], "as in width=32,64 or layers=1..3"),
        (["--try", "width=4"], "names width twice"),
        (["--try", "layers=two"], "layers must be a whole number"),
        (["--try", "optimizer=adam..sgd"], "needs numbers"),
        (["--trials", "0"], "trials must be a whole number"),
        (["--journal", "model.safetensors"], "Cannot write two things"),
        (["--journal", PENGUINS], "also an input"),
        (["--out", "absent/model.safetensors"], "does not exist"),
        (["--scheduler", ""], "must be an address"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(run, arguments, message):
    assert message in run(*SWEEP, *arguments, code=1).err
    assert list(Path().iterdir()) == []


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install optuna" in run(*SWEEP, code=1).err
