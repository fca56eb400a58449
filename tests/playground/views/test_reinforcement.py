import gymnasium
import numpy as np
import pytest

import downslope as ds
from downslope.playground.reinforcement.settings import ReinforcementSettings


def test_the_switches_reach_the_agent(visit):
    page = visit("reinforcement?memory=200&target_every=30")
    chosen = page.tab.view.run.agent.settings
    assert (chosen.memory, chosen.target_every) == (200, 30)
    page.set(replay=False, target=False)
    chosen = page.tab.view.run.agent.settings
    assert (chosen.memory, chosen.target_every) == (None, None)


def test_the_maze_is_learned_and_its_map_holds_the_agents_q_values(visit):
    page = visit("reinforcement?world=maze")
    page.take(8000)
    assert page.frame["tests"].reshape(-1, 2)[:, 1].max() == ds.Maze().shortest
    np.testing.assert_allclose(
        page.frame["qMap"].reshape(81, 4), page.tab.view.run.agent.q_values(range(81)), atol=1e-4
    )


@pytest.mark.parametrize("world", ["cart_pole", "maze"])
def test_the_best_policy_earns_what_the_page_says_while_training_rests(visit, tmp_path, world):
    page = visit(f"reinforcement?world={world}&watch=best&at=5000")
    (tmp_path / "policy").write_bytes(page.download("policy"))
    policy, env, totals = ds.load(tmp_path / "policy"), ReinforcementSettings(world=world).environment(), []
    for seed in range(10):
        (observation, _), total, ends = env.reset(seed=seed), 0, ()
        while not any(ends):
            action = policy.predict([gymnasium.spaces.flatten(env.observation_space, observation)]).argmax()
            observation, reward, *ends, _ = env.step(int(action))
            total += reward
        totals.append(total)
    assert np.mean(totals) == pytest.approx(page.frame["best"]["return"], rel=0.2)
    assert page.frame["best"]["return"] >= 0.8 * page.frame["tests"][1::2].max()
    page.send(do="step")
    assert (page.frame["steps"], page.frame["rehearsal"]["total"]) == (5000, 1)
    page.send(do="reset")
    page.take(500)
    assert (page.scene["settings"]["watch"], page.frame["best"]["isOnShow"]) == ("latest", False)


def test_the_training_curve_holds_the_mean_returns(visit):
    page = visit("reinforcement")
    page.take(1200)
    episodes = page.tab.view.run.agent.episodes
    expected = [
        episodes.returns[episodes.steps // 500 == part].mean() for part in range(3) if part in episodes.steps // 500
    ]
    assert page.frame["training"][1::2] == pytest.approx(expected)


def test_watching_changes_nothing_about_learning(visit):
    page = visit("reinforcement")
    for _ in range(10):
        page.take(90)
        page.tab.view.animate(0.1)
    plain = ReinforcementSettings().agent().learn(900, evaluate_every=None)
    assert np.array_equal(page.tab.view.run.agent.q_values([0, 0, 0, 0]), plain.q_values([0, 0, 0, 0]))


def test_a_slow_speed_shows_the_training_episode_itself(visit):
    page = visit("reinforcement?speed=30")
    page.take(5)
    assert page.frame["rehearsal"] is None
    np.testing.assert_allclose(page.frame["state"], page.tab.view.run.agent.env.state, rtol=1e-6)


def test_earlier_runs_stay_on_show_within_a_world(visit):
    page = visit("reinforcement")
    for seed in range(1, 6):
        page.take(250)
        page.set(seed=seed)
    assert [run["settings"]["seed"] for run in page.scene["earlier"]] == [4, 3, 2]
    page.set(world="maze")
    assert page.scene["earlier"] == []
    page.set(world="cart_pole", seed=3)
    assert (page.frame["steps"], [run["settings"]["seed"] for run in page.scene["earlier"]]) == (250, [4, 2])
    page.send(do="forget", run=0)
    assert [run["settings"]["seed"] for run in page.scene["earlier"]] == [2]


def test_divergence_pauses_and_its_remedy_steadies_it(visit, monkeypatch):
    monkeypatch.setattr(ds, "Adam", ds.SGD)  # Adam's bounded steps would take very long to overflow.
    page = visit("reinforcement?rate=100&target=false&speed=1000000000")
    page.play_until_paused()
    assert "Q-values diverged" in page.notice["text"]
    page.open(page.notice["remedy"]["link"] + "&at=2000")
    assert (page.notice, page.frame["steps"]) == (None, 2000)
