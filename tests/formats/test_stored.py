"""What any release stored still opens, whole."""

import json

import kept
import pytest

import downslope as ds

OBSERVED = {path.parent: json.loads(path.read_text()) for path in sorted(kept.FOLDER.glob("*/observed.json"))}
STORED = [folder / name for folder, names in OBSERVED.items() for name in names if name in kept.SAMPLES]

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DataWarning")


def assert_holds(found, stored, where="it"):
    """Later releases may add to a dict. The tolerance is for float32 on another kind of CPU."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in found, f"{where} has lost {key}"
            assert_holds(found[key], value, f"{where}[{key!r}]")
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for index, pair in enumerate(zip(found, stored, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, rel=1e-4, abs=1e-5, nan_ok=True), where
    else:
        assert found == stored, where


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_predicts_and_resumes_as_it_did(path):
    found = kept.SAMPLES[path.name].observe(kept.reopen(path))
    assert_holds(kept.as_json(found), OBSERVED[path.parent][path.name])


@pytest.mark.parametrize("folder", OBSERVED, ids=lambda folder: folder.name)
def test_a_journal_keeps_its_trials_and_gives_them_back(folder, tmp_path):
    journal, stored = tmp_path / "trials.jsonl", (folder / "sweep.trials.jsonl").read_text()
    journal.write_text(stored.replace(digest := json.loads(stored.splitlines()[1])["digest"], "of another release"))
    before = journal.read_text()
    kept.sweep(journal)
    assert journal.read_text().startswith(before)
    # A digest covers the release and its way of reading the data, so only today's finds a trial.
    journal.write_text(stored.replace(digest, json.loads(journal.read_text().splitlines()[-1])["digest"]))
    trials = [{**row, "share": None} for row in kept.sweep(journal).leaderboard]
    assert_holds(trials, [{**row, "share": None} for row in OBSERVED[folder]["sweep.trials.jsonl"]])


def test_a_checkpoint_with_dropout_resumes():
    expected = json.loads((kept.FOLDER / "1/network.json").read_text())
    net = ds.load(kept.FOLDER / "1/network.safetensors")
    assert_holds(net.predict(expected["X"]).tolist(), expected["predictions"])
    history = ds.train(net, expected["X"], expected["y"], resume=True, **expected["options"])
    assert_holds(history.loss.tolist(), expected["losses"])


def test_models_from_the_command_predict():
    expected = json.loads((kept.FOLDER / "1/tables.json").read_text())
    classes, numbers = (ds.load(kept.FOLDER / f"1/{kind}.safetensors") for kind in ("classes", "numbers"))
    rows = expected.pop("rows")
    found = {"labels": classes.predict(rows), "probabilities": classes.predict_proba(rows)}
    found |= {"numbers": numbers.predict(rows), "interval": numbers.predict_interval(rows)}
    assert_holds(kept.as_json(found), expected)


def test_old_pickles_open_in_a_process_that_has_imported_nothing(run_python):
    code = f"""
        import pickle
        with open({str(kept.FOLDER / "1/table-model.pickle")!r}, "rb") as file:
            print(pickle.load(file))
    """
    assert run_python(code).startswith("TabularModel(regression of cost")
