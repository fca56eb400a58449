import json

import numpy as np
import pytest
from edits import ODD_VALUES, edited, places
from hypothesis import given, settings
from hypothesis import strategies as st

import downslope as ds
from downslope.search.journal import Journal
from downslope.search.results import leaderboard_rows


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "trials.jsonl"


def test_an_interrupted_sweep_ends_as_an_uninterrupted_one(sweep, trace, journal, monkeypatch):
    add = Journal.add

    def interrupt_the_tenth(self, *entry):
        add(self, *entry)
        if len(journal.read_text().splitlines()) == 1 + 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "add", interrupt_the_tenth)
    with pytest.raises(KeyboardInterrupt):
        sweep(trials=16, journal=journal)
    resumed = sweep(trials=16, journal=journal, threads=1)
    assert (resumed.n_resumed, len(journal.read_text().splitlines())) == (10, 1 + 16)
    assert trace(resumed) == trace(sweep(trials=16))


def test_a_finished_sweep_can_be_extended(sweep, trace, journal):
    sweep(trials=10, journal=journal)
    longer = sweep(trials=13, journal=journal)
    assert longer.n_resumed == 10
    assert trace(longer) == trace(sweep(trials=13))


def test_trials_of_other_data_or_settings_are_never_taken(sweep, frame, journal):
    frame["w"], frame["g"] = 1 + frame.index % 3, frame.index // 2
    one_point = {"epochs": 2, "width": 8, "layers": 1, "bins": 0, "batch_size": 32, "learning_rate": 0.01}
    space = one_point | {"beta2": 0.99, "weight_decay": 0, "embedding_rate": 0.2}

    def n_resumed(**changes):
        return sweep(**{"space": space, "drop": ["w", "g"], "trials": 1, "journal": journal} | changes).n_resumed

    assert n_resumed() == 0
    changes = [{"seed": 1}, {"folds": 3}, {"holdout": 0.3}, {"weight": "w"}, {"group": "g"}, {"time": "g"}]
    changes += [{"target": "a"}, {"drop": "w"}, {"space": space | {"epochs": 3}}]
    changes += [
        {"data": frame.assign(**{name: frame[name].mask(frame.index == 7, frame[name][7] + 1e-3)})} for name in "ay"
    ]
    assert [n_resumed(**change) for change in changes] == [0] * len(changes)
    assert n_resumed(ensemble=1, threads=1) == 1


def test_a_line_cut_short_costs_one_trial(sweep, journal):
    sweep(journal=journal)
    journal.write_bytes(journal.read_bytes()[:-20])
    assert [sweep(journal=journal).n_resumed for _ in range(2)] == [3, 4]


def test_another_file_is_left_alone(sweep, journal):
    journal.write_text("a,b\n1,2\n")
    with pytest.raises(ds.OutputError, match="not the journal"):
        sweep(journal=journal)
    assert journal.read_text() == "a,b\n1,2\n"


def test_an_edited_trial_is_trained_again_or_works(sweep, frame, journal):
    small = {"trials": 2, "ensemble": 1, "holdout": 0, "journal": journal}
    sweep(**small)
    header, first, second = journal.read_text().splitlines()
    entry = json.loads(first)
    in_outcome = [("outcome", *place) for place in places(entry["outcome"])]

    @settings(max_examples=40, derandomize=True, deadline=None)
    @given(st.sampled_from([*in_outcome, *zip(entry)]), st.sampled_from([*ODD_VALUES, np.nan, np.inf]))
    def check(place, value):
        journal.write_text("\n".join([header, json.dumps(edited(entry, place, value)), second]))
        found = sweep(**small)
        assert np.isfinite(found.model.predict(frame)).all()
        assert len(json.loads(json.dumps(found.leaderboard, allow_nan=False))) == len(leaderboard_rows(found, 5)) - 1

    check()
