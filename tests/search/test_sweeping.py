import json
from dataclasses import replace

import numpy as np
import pytest

import downslope as ds
from downslope.search import sweeping
from downslope.search.settings import SweepSettings
from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.fit.splits import Splitter
from downslope.tables.fit.training import Training
from downslope.tables.reading.frames import columns_of, table_of
from downslope.tables.settings import Settings


def test_the_seed_decides_the_result_and_the_threads_do_not(sweep, trace):
    one, three, other = (trace(sweep(trials=12, **how)) for how in ({"threads": 1}, {"threads": 3}, {"seed": 1}))
    assert one == three != other


def test_the_best_trial_wins_and_learns_the_table(sweep):
    found = sweep(space={"learning_rate": [1e-7, 0.03], "epochs": 60, "width": 16}, trials=8, ensemble=1)
    rows = found.leaderboard
    assert [row["loss"] for row in rows] == sorted(row["loss"] for row in rows)
    assert (rows[0]["learning_rate"], rows[-1]["learning_rate"]) == (0.03, 1e-7)
    assert rows[-1]["loss"] == pytest.approx(1, abs=0.05)  # the variance of a standardized target
    assert [row["r2"] for row in rows] == pytest.approx([1 - row["loss"] for row in rows], abs=1e-6)
    assert [row["share"] for row in rows] == [1, *[0] * 7]
    assert [m.architecture.sizes[1:-1] for m in found.model.members] == [(16,) * rows[0]["layers"]] * 2
    assert found.metrics["r2"] > 0.8 > 0.05 > found.baseline["r2"]


def test_only_the_best_are_blended(sweep):
    shares = [row["share"] for row in sweep(trials=6, ensemble=3).leaderboard]
    assert (sum(shares[:3]), shares[3:]) == (pytest.approx(1), [0, 0, 0])


def test_held_out_rows_reach_neither_the_search_nor_the_tested_model(frame, monkeypatch):
    dataset = read_dataset(table_of(*columns_of(frame)), Roles(("y",)))
    monkeypatch.setattr(Splitter, "hold_out", lambda self, rows, *_: (rows[:200], rows[200:]))
    spoiled = replace(dataset, values=dataset.values.copy(), y=dataset.y.copy())
    spoiled.values[200:] *= 50
    spoiled.y[200:] *= -3
    search = SweepSettings(trials=3, folds=2, space={"epochs": 4, "width": 8})
    one, other = (sweeping.sweep_dataset(data, Settings(), search) for data in (dataset, spoiled))
    assert [trial.outcome.loss for trial in one.trials] == [trial.outcome.loss for trial in other.trials]
    tested = [found.fit.evaluation.model.answers(dataset.values) for found in (one, other)]
    np.testing.assert_array_equal(*tested)
    assert one.metrics["rmse"] == pytest.approx(np.sqrt(np.mean((tested[0] - dataset.y)[200:] ** 2)))
    assert not np.array_equal(one.model.answers(dataset.values), other.model.answers(dataset.values))  # on all rows


@pytest.mark.filterwarnings("ignore:.*gives the target away")
def test_groups_stay_together_in_the_folds_and_the_test(sweep, frame):
    """Each customer has one random target, so any skill would come from having seen them."""
    customers = frame.head(40).assign(y=np.random.default_rng(1).normal(size=40), customer=range(40))
    visits = customers.loc[customers.index.repeat(6)].assign(a=lambda rows: rows.a + np.arange(240) * 1e-5)
    long = {"space": {"epochs": 60, "width": 64, "bins": 48, "learning_rate": 0.01}, "trials": 1}
    apart, together = sweep(visits.drop(columns="customer"), **long), sweep(visits, group="customer", **long)
    assert sweep(visits, drop="customer", **long).metrics["r2"] < 0.3
    assert sweep(visits.astype({"customer": "category"}), **long).metrics["r2"] < 0.3
    assert min(apart.leaderboard[0]["r2"], apart.metrics["r2"]) > 0.6
    assert max(together.leaderboard[0]["r2"], together.metrics["r2"]) < 0.3


def test_without_a_holdout_there_are_no_metrics(sweep):
    found = sweep(holdout=0)
    assert (found.metrics, found.baseline, len(found.trials)) == (None, None, 4)


def test_a_diverging_trial_is_recorded_and_left_out(sweep, tmp_path):
    wild = {"optimizer": "sgd", "learning_rate": [0.01, 1e12], "momentum": 0, "layers": 2}
    found = sweep(space=wild, trials=8, ensemble=8, journal=tmp_path / "journal")
    outcomes = {(row["learning_rate"], row["status"], row["loss"] is None) for row in found.leaderboard}
    assert outcomes == {(0.01, "complete", False), (1e12, "diverged", True)}
    assert (found.leaderboard[-1]["status"], found.leaderboard[-1]["share"]) == ("diverged", 0)
    json.dumps(found.leaderboard, allow_nan=False)
    assert sweep(space=wild, trials=8, journal=tmp_path / "journal").n_resumed == 8
    with pytest.raises(ds.DivergedError, match="Every trial diverged"):
        sweep(space=wild | {"learning_rate": 1e12})


def test_a_trial_that_diverges_only_on_all_rows_is_left_out(sweep, monkeypatch):
    run = Training.run

    def diverge_if_wide(self, *arguments):
        if len(self.rows) == 240 and self.design.hidden[0] == 16:
            raise ds.DivergedError
        return run(self, *arguments)

    monkeypatch.setattr(Training, "run", diverge_if_wide)
    with pytest.warns(UserWarning, match="diverged when trained again"):
        found = sweep(space={"epochs": 4, "layers": 1, "bins": 0}, trials=8, ensemble=8)
    assert {member.architecture.sizes[1] for member in found.model.members} == {8}


def test_a_time_limit_ends_the_search_between_rounds(sweep, tmp_path):
    settings = {"trials": 100, "round_size": 3, "time_limit": 1e-9, "journal": tmp_path / "journal"}
    assert [len(sweep(**settings).trials) for _ in range(2)] == [3, 6]


def test_a_narrow_range_is_searched_between_its_ends(sweep):
    values = {row["beta2"] for row in sweep(space={"beta2": (0.999, 0.9999)}, trials=8).leaderboard}
    assert sum(0.999 < value < 0.9999 for value in values) >= 4
