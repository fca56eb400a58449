import numpy as np
import pytest

import downslope as ds
from downslope.playground.views import reinforcement


def test_the_switches_reach_the_agent(visit):
    page = visit("reinforcement?memory=200&target_every=30")
    chosen = page.tab.view.agent.settings
    assert (chosen.memory, chosen.target_every) == (200, 30)
    page.set(replay=False, target=False)
    chosen = page.tab.view.agent.settings
    assert (chosen.memory, chosen.target_every) == (None, None)


def test_the_maze_is_learned_and_its_map_holds_the_agents_q_values(visit):
    page = visit("reinforcement?world=maze")
    page.take(8000)
    assert page.frame["tests"].reshape(-1, 2)[:, 1].max() == ds.Maze().shortest
    np.testing.assert_allclose(page.frame["qMap"].reshape(81, 4), page.tab.view.agent.q_values(range(81)), atol=1e-4)


def test_the_training_curve_holds_the_mean_returns(visit):
    page = visit("reinforcement")
    page.take(1200)
    episodes = page.tab.view.agent.episodes
    expected = [
        episodes.returns[episodes.steps // 500 == part].mean() for part in range(3) if part in episodes.steps // 500
    ]
    assert page.frame["training"][1::2] == pytest.approx(expected)


def test_watching_changes_nothing_about_learning(visit):
    page = visit("reinforcement")
    for _ in range(10):
        page.take(90)
        page.tab.view.animate(0.1)
    plain = reinforcement.ReinforcementSettings().agent().learn(900, evaluate_every=None)
    assert np.array_equal(page.tab.view.agent.q_values([0, 0, 0, 0]), plain.q_values([0, 0, 0, 0]))


def test_a_slow_speed_shows_the_training_episode_itself(visit):
    page = visit("reinforcement?speed=30")
    page.take(5)
    assert page.frame["rehearsal"] is None
    np.testing.assert_allclose(page.frame["state"], page.tab.view.agent.env.state, rtol=1e-6)


def test_earlier_runs_stay_on_show_within_a_world(visit):
    page = visit("reinforcement")
    for seed in range(1, 6):
        page.take(250)
        page.set(seed=seed)
    assert [run["settings"]["seed"] for run in page.scene["earlier"]] == [4, 3, 2]
    page.set(world="maze")
    assert page.scene["earlier"] == []


def test_divergence_pauses_and_play_starts_again(visit, monkeypatch):
    monkeypatch.setattr(ds, "Adam", ds.SGD)  # Adam's bounded steps would take very long to overflow.
    page = visit("reinforcement?rate=100&target=false&speed=1000000000")
    page.play_until_paused()
    assert "Q-values diverged" in page.notice["text"]
    page.send(do="step")
    assert page.frame["steps"] == 1
