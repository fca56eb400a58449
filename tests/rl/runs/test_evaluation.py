import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle

import downslope as ds
from downslope.rl.runs.evaluation import Candidate, Goal, Score, challenge


class Lottery(gymnasium.Env):
    """One step, which pays `prize` for action 1, plus noise."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)
    prize, noise = 1.0, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.prize * action + self.noise * self.np_random.normal(), True, False, {}


@pytest.mark.parametrize("make", [lambda: "CartPole-v1", lambda: gymnasium.make("CartPole-v1")])
def test_evaluation_changes_nothing_about_training(small, trace, make):
    watched = small(make(), score_episodes=5).learn(900, evaluate_every=130, stop_at=None)
    watched.evaluate(3)
    assert trace(watched.learn(100)) == trace(small(make()).learn(1000))


def test_a_score_is_of_the_first_episodes_to_start_however_long_they_last(small):
    def reset(state, noise, settings):
        state[0] = 1 if noise[0] < 0.5 else 300

    def step(state, action, noise, settings):
        state[0] -= 1
        return 1.0, state[0] == 0

    agent = small(ds.Environment(reset, step, n_state=1, n_actions=2, max_steps=500))
    few, many = agent.evaluate(21), agent.evaluate(400)
    assert np.array_equal(few.returns, many.returns[:21])
    assert np.mean(many.lengths == 300) == pytest.approx(0.5, abs=0.08)
    assert 5 < np.sum(few.lengths == 300) < 16


def test_a_function_that_returns_one_object_is_not_disturbed(small, trace):
    env = gymnasium.make("CartPole-v1")
    watched = small(lambda: env, score_episodes=5).learn(400, evaluate_every=130, stop_at=None)
    assert trace(watched.learn(100)) == trace(small(gymnasium.make("CartPole-v1")).learn(500))


def test_the_best_policy_outlives_a_collapse_and_is_scored_afresh(small):
    def poison(agent):
        agent.env.prize = -1.0 if agent.steps >= 600 else 1.0  # Evaluation has an environment of its own.

    noisy = type("Noisy", (Lottery,), {"noise": 0.1})
    agent = small(noisy, learning_rate=0.01, epsilon=1).learn(2000, evaluate_every=200, callback=poison)
    assert agent.evaluations[-1].mean == pytest.approx(0, abs=0.2)
    assert (agent.act(0), agent.result.score.mean) == (1, pytest.approx(1, abs=0.05))
    assert agent.result.policy_step < 2000
    assert not set(agent.result.score.returns) & set(agent._coach.best.score.returns)
    assert agent.learn(1, evaluate_every=None).act(0) == 0


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_score_from_an_easier_environment_does_not_keep_its_policy_the_best(small, tmp_path, is_saved):
    env = Lottery()
    agent = small(env, learning_rate=0.01, epsilon=1, evaluate_every=200).learn(600)
    assert agent.act(0) == 1
    env.prize = -1.0
    if is_saved:
        agent.save(tmp_path / "agent")
        agent = ds.load(tmp_path / "agent").attach(env)
    assert (agent.learn(2000).act(0), agent.result.score.mean) == (0, 0)


def test_a_policy_from_a_file_is_kept_until_a_better_one_is_learned(small, tmp_path):
    def poison(agent):
        agent.env.prize = -1.0  # Evaluation has an environment of its own.

    agent = small(Lottery, learning_rate=0.01, epsilon=1, evaluate_every=500).learn(500)
    agent.save(tmp_path / "agent", checkpoint=False)
    ds.load(tmp_path / "agent").save(tmp_path / "agent")
    loaded = ds.load(tmp_path / "agent").attach(Lottery).learn(2000, callback=poison)
    assert (loaded.evaluations[-1].mean, loaded.act(0), loaded.result.score.mean) == (0, 1, 1)


def test_learning_stops_at_a_given_return_or_else_on_its_budget(small):
    agent = small(Lottery, learning_rate=0.01, epsilon=1, evaluate_every=100, budget=700)
    assert (agent.learn(stop_at=1).result.stopped_by, agent.result.solved) == ("goal", True)
    steps = agent.steps
    assert (agent.learn(stop_at=2).result.stopped_by, agent.result.solved, agent.steps) == ("steps", False, steps + 700)
    assert "Not solved" in str(agent.result)


def test_an_episode_without_a_time_limit_is_capped_and_that_is_said(script, small):
    agent = small(script([0.0], [([0.0], 1, False, False, {})]), episode_cap=50, score_episodes=7)
    with pytest.warns(UserWarning, match="7 of 7 evaluation episodes were cut off"):
        score = agent.learn(100, evaluate_every=50).result.score
    assert (score.mean, score.n_capped) == (50, 7)
    assert "cut off at 50 steps" in str(agent.result)


def test_a_time_limit_is_not_capped(small):
    score = small(lambda: gymnasium.make("MountainCar-v0"), episode_cap=50).evaluate(2)
    assert (score.lengths.tolist(), score.n_capped) == ([200, 200], 0)


def test_an_object_is_copied_with_its_changed_settings(small):
    class Remade(Lottery, EzPickle):
        def __init__(self):
            EzPickle.__init__(self)
            self.handle = threading.Lock()  # It cannot be copied, like a simulator's.

    for env in (Lottery(), Remade()):
        agent = small(env, learning_rate=0.01, epsilon=1).learn(500)
        for env.prize in (3.0, 5.0):
            assert agent.evaluate(3).mean == env.prize
        assert agent.env is env


def test_an_object_that_cannot_be_copied_asks_for_a_function_before_learning(small):
    env = Lottery()
    env.handle = threading.Lock()
    agent = small(env)
    with pytest.raises(ds.InputError, match="Pass a function that makes one"):
        agent.learn(100, evaluate_every=50)
    assert agent.learn(100).steps == 100


def test_scores_depend_on_the_seed_alone(small):
    agent = small().learn(1000)
    first, other, again = (agent.evaluate(20, seed=seed).returns for seed in (0, 1, 0))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    with pytest.raises(ds.InputError, match="another observation space"):
        agent.evaluate(env="Acrobot-v1")


@pytest.mark.parametrize(
    ("returns", "goal", "wins", "n_played"),
    [
        ([0, 1, 0, 1, 9, 9], None, False, 2),  # behind at once
        ([8, 9, 8, 9, 0, 0], None, True, 2),  # far ahead at once
        ([8, 9, 8, 9, 8, 9], 8, True, 6),  # far ahead, but the goal needs the whole score
        ([4, 6, 4, 6, 4, 5], None, False, 6),  # level until the last episode
        ([4, 6, 4, 6, 4, 6], None, True, 6),  # a tie
    ],
)
def test_a_race_lasts_while_its_outcome_is_open(returns, goal, wins, n_played):
    class Scripted:
        def play(self, n, most_capped):
            self.n_played = n
            return Score(np.array(returns[:n], float), np.ones(n, int))

    scorer, best = Scripted(), Candidate(None, 0, Score(np.array([4.0, 6] * 3), np.ones(6, int)))
    quick, whole = challenge(scorer, best, Goal(goal), n_quick=2, n_full=6)
    assert (quick.returns.tolist(), whole is not None, scorer.n_played) == (returns[:2], wins, n_played)
