import _thread
import csv
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

import downslope as ds
from downslope.rl.settings import PRESETS


def test_cart_pole_is_solved_in_gymnasiums_own_environment():
    agent = ds.DQN("CartPole-v1", seed=0).learn()
    assert (agent.result.solved, agent.result.stopped_by) == (True, "goal")
    env, total = gymnasium.make("CartPole-v1"), 0
    for seed in range(20):
        observation, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            observation, reward, *ends, _ = env.step(agent.act(observation))
            total, is_over = total + reward, any(ends)
    assert total / 20 >= 460


def test_the_classic_settings_take_exactly_their_steps():
    classic = {"gamma": 0.95, "epsilon": 0.05, "memory": 2000, "batch_size": 128, "target_every": 3000, "warmup": 128}
    plain = {"train_every": 1, "n_step": 1, "double": False, "dueling": False, "prioritized": False}
    agent = ds.DQN("downslope/CartPole-v0", hidden=(16, 16), optimizer=ds.Adam(0.003), **classic, **plain)
    episodes = agent.learn(steps=50_000, evaluate_every=None).episodes
    assert (agent.steps, agent.updates, agent.result.score) == (50_000, 50_000 - 128, None)
    assert (episodes.returns == episodes.lengths - 1).all()
    assert (episodes.steps == episodes.lengths.cumsum()).all()
    assert episodes.lengths[-50:].mean() > 3 * episodes.lengths[:50].mean()


@pytest.mark.parametrize("make", [lambda: "CartPole-v1", lambda: gymnasium.make("CartPole-v1")])
def test_short_calls_equal_a_long_one_and_seeds_differ(small, trace, make):
    pieces = small(make())
    for steps in (30, 1, 1, 468, 500):
        pieces.learn(steps)
    assert trace(pieces) == trace(small(make()).learn(1000)) != trace(small(make(), seed=1).learn(1000))


def test_learning_can_be_counted_in_episodes(small):
    agent = small().learn(episodes=300)
    assert (len(agent.episodes), agent.episodes.steps[-1], agent.result.stopped_by) == (300, agent.steps, "episodes")


def test_epsilon_falls_in_a_line_and_governs_exploration(script, small):
    env = script([0.0], [([0.0], 0, False, False, {})], action_space=spaces.Discrete(4))
    agent = small(env, epsilon=(1, 0.2, 2000), optimizer=ds.SGD(0)).learn(1000)
    assert agent.epsilon == pytest.approx(0.6)
    agent.learn(5000)
    assert np.bincount(env.actions[:2000]) / 2000 == pytest.approx([0.55, 0.15, 0.15, 0.15], abs=0.03)
    assert np.bincount(env.actions[2000:]) / 4000 == pytest.approx([0.85, 0.05, 0.05, 0.05], abs=0.02)


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (0.001, 0), (100, 5000)])
def test_inputs_in_odd_units_are_learned_from(small, factor, offset):
    class Sign(gymnasium.Env):
        observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = self.np_random.uniform(-1, 1, 1)
            return self.x * factor + offset, {}

        def step(self, action):
            return self.x * factor + offset, float(action == (self.x[0] > 0)), True, False, {}

    agent = small(Sign, warmup=200, epsilon=1, learning_rate=0.01).learn(2000)
    x = np.array([[-0.7], [0.7]]) * factor + offset
    assert agent.q_values(x) == pytest.approx(np.eye(2), abs=0.2)
    assert agent.network.predict(x) == pytest.approx(agent.q_values(x), abs=1e-4)


def test_a_budget_too_short_for_an_update_warns(small):
    with pytest.warns(UserWarning, match="before the first update"):
        small(warmup=100).learn(100)


def test_divergence_is_an_error_that_leaves_a_finite_policy(small, tmp_path):
    agent = small(optimizer=ds.SGD(1e6))
    for _ in range(2):
        with pytest.raises(ds.DivergedError, match=r"at step \d+\. Lower learning_rate"):
            agent.learn(1000, checkpoint=tmp_path / "run")
    assert np.isfinite(agent.q_values(np.ones(4))).all()
    assert not (tmp_path / "run").exists()


def test_ctrl_c_leaves_a_checkpoint_that_goes_on_exactly(small, trace, tmp_path):
    agent = small().learn(100)
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**9, checkpoint=tmp_path / "run", callback=lambda _: False)
    assert trace(ds.load(tmp_path / "run").learn(100)) == trace(small().learn(agent.steps + 100))


def test_a_callback_can_stop_the_run(small):
    agent = small().learn(10**9, evaluate_every=100, callback=lambda agent: agent.steps >= 300)
    assert (agent.steps, agent.result.stopped_by) == (300, "callback")


def test_only_true_from_a_callback_stops_the_run(small):
    assert small().learn(500, callback=lambda _: ["a line of a plot"]).steps == 500
    assert small().learn(500, callback=lambda _: np.True_).result.stopped_by == "callback"
    with pytest.raises(ds.InputError, match="one function"):
        small().learn(500, callback=[print])


def test_the_log_has_every_episode_and_evaluation_once(small, tmp_path):
    agent = small(evaluate_every=200, stop_at=None).learn(400).learn(400, log=tmp_path / "log.csv")
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert [float(row["return"]) for row in rows if row["kind"] == "training"] == agent.episodes.returns.tolist()
    assert [int(row["step"]) for row in rows if row["kind"] == "evaluation"] == [200, 400, 600, 800]


def test_a_gif_shows_an_episode_and_disturbs_nothing(small, trace, tmp_path):
    agent = small(ds.MountainCar(max_steps=8)).learn(100)
    agent.record(tmp_path / "car.gif")
    with Image.open(tmp_path / "car.gif") as gif:
        assert (gif.size, 1 < gif.n_frames <= 9) == ((480, 320), True)
    assert trace(agent.learn(100)) == trace(small(ds.MountainCar(max_steps=8)).learn(200))


@pytest.mark.parametrize("name", PRESETS)
def test_presets_are_valid_and_name_real_environments(name):
    assert name in gymnasium.registry
    assert ds.DQNSettings.of({}, PRESETS[name]) != ds.DQNSettings()


def test_a_preset_gives_way_to_the_caller():
    assert ds.DQN("CartPole-v1").settings == ds.DQNSettings(**PRESETS["CartPole-v1"])
    assert ds.DQN("CartPole-v1", n_step=2).settings.n_step == 2
    assert ds.DQN("CartPole-v1", preset=False).settings == ds.DQNSettings()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gama": 0.9}, 'Did you mean "gamma"'),
        ({"buffer_size": 10}, 'Here it is "memory"'),
        ({"gamma": 1.1}, "gamma must be"),
        ({"epsilon": (1, 0)}, "start, end, steps"),
        ({"hidden": (8, 0)}, "width must be"),
        ({"double": "no"}, "True or False"),
        ({"target_every": "often"}, '"episode"'),
        ({"loss": "cross_entropy"}, "does not suit"),
        ({"memory": None, "prioritized": True}, "needs a replay memory"),
        ({"tau": 0.1, "target_every": None}, "turns that network off"),
        ({"stop_at": "soon"}, "stop_at must be"),
        ({"seed": -1}, "seed must be"),
        ({"env": "Cartpole-v1"}, 'Did you mean "CartPole-v1"'),
        ({"env": "Pendulum-v1"}, "continuous actions"),
        ({"env": 3}, "Expected an id"),
        ({"steps": 1000}, 'Here it is "budget"'),
    ],
)
def test_bad_settings_are_named(small, settings, message):
    with pytest.raises(ds.InputError, match=message):
        small(**settings)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ([0, 0, 0], "shape"),
        (0.5, "shape"),
        ([[0] * 4, [0]], "shape"),
        ([0, 0, np.nan, 0], "holds nan"),
        ((np.zeros(4), {}), "observation, info = env.reset"),
    ],
)
def test_act_refuses_what_is_not_an_observation(small, observation, message):
    with pytest.raises(ds.InputError, match=message):
        small().act(observation)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_observations_get_what_each_gets_alone(small, dtype):
    agent, generator = small().learn(100), np.random.default_rng(0)
    X, masks = generator.normal(size=(4, 600)).astype(dtype).T[::2], np.resize([[1, 1], [0, 1], [1, 0]], (300, 2))
    assert np.array_equal(agent.q_values(X), [agent.q_values(x) for x in X])
    assert agent.act(X, masks).tolist() == [*map(agent.act, X, masks)] != agent.act(X).tolist()
    with pytest.raises(ds.InputError, match="0 or 1"):
        agent.act(X, 2 * masks)
    with pytest.raises(ds.InputError, match="holds inf"):
        agent.act(X * np.inf)


def test_progress_goes_to_stderr(small, capsys):
    small().learn(500, evaluate_every=250, progress=True)
    captured = capsys.readouterr()
    assert (captured.out, "Step 500, return" in captured.err) == ("", True)
