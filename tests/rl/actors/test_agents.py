import pickle
from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import pytest
from compilers import in_c
from diary import Diarist, columns
from gymnasium import spaces
from scipy.special import softmax
from scipy.stats import chisquare, kstest

import downslope as ds

SMALL = {
    "PPO": {"rollout": 32, "batch_size": 16, "epochs": 2},
    "SAC": {"warmup": 20, "batch_size": 16, "memory": 500},
    "DQN": {"warmup": 20, "batch_size": 16, "memory": 500},
}
LOPSIDED = spaces.Box(np.float32([[-1, 10], [0.1, 5]]), np.float32([[3, 11], [0.3, 5]]))
OPEN = spaces.Box(np.array([-np.inf, 2, -np.inf]), np.array([np.inf, np.inf, -7]), dtype=np.float64)


def small(name, env="Pendulum-v1", **settings):
    usual = {"hidden": (16,), "evaluate_every": None, "preset": False}
    return getattr(ds, name)(env, **usual | SMALL[name] | settings)


def played(agent, name, n_episodes):
    """The mean return in Gymnasium's own environment."""
    envs = gymnasium.make_vec(name, n_episodes, vectorization_mode="sync")
    (observations, _), total, is_on = envs.reset(seed=1000), 0, np.ones(n_episodes, bool)
    while is_on.any():
        observations, rewards, terminated, truncated, _ = envs.step(agent.act(observations))
        total, is_on = total + rewards @ is_on, is_on & ~terminated & ~truncated
    return total / n_episodes


@pytest.mark.parametrize(
    ("name", "env", "goal"), [("PPO", "CartPole-v1", 450), ("PPO", "Pendulum-v1", -260), ("SAC", "Pendulum-v1", -260)]
)
def test_it_solves_a_task(name, env, goal):
    agent = getattr(ds, name)(env).learn()
    assert agent.result.solved
    assert played(agent, env, 10) > goal


# Actions


@pytest.mark.parametrize(
    ("name", "space"),
    [("PPO", LOPSIDED), ("SAC", LOPSIDED), ("PPO", OPEN), ("PPO", spaces.Box(-3, 9, (2,), np.int16))],
)
def test_actions_lie_within_their_bounds_and_have_their_type(name, space):
    agent = small(name, Diarist(diary := [], space), learning_rate=0.05).learn(200)
    states = 30 * columns(diary).state
    drawn = agent.act(states, deterministic=False)
    for action in (*(entry.action for entry in diary), *agent.act(states), *drawn, agent.act(states[0])):
        assert action.dtype == space.dtype
        assert action in space
    assert len(np.unique([entry.action for entry in diary])) > 10


@pytest.mark.parametrize(("space", "words"), [(OPEN, "finite bounds"), (spaces.Discrete(2), "Use PPO or DQN")])
def test_sac_refuses_actions_that_it_cannot_squash(space, words):
    with pytest.raises(ds.InputError, match=words):
        ds.SAC(Diarist([], space))


def test_continuous_actions_are_drawn_from_the_gaussian_whose_probability_is_used():
    env = Diarist(diary := [], spaces.Box(-np.inf, np.inf, (2,)))
    agent = small("PPO", env, rollout=2001, initial_std=3)
    with pytest.warns(UserWarning, match="Nothing was learned.* rollout of 2,001"):
        agent.learn(2000)
    steps = columns(diary)
    for drawn in (steps.action, agent.act(steps.state, deterministic=False)):
        noise = (drawn - agent.act(steps.state)) / 3
        assert kstest(noise.ravel(), "norm").pvalue > 0.001
        assert abs(np.corrcoef([*noise[1:].T, *noise[:-1].T]) - np.eye(4)).max() < 0.08


@pytest.mark.filterwarnings("ignore:Nothing was learned")
def test_discrete_actions_are_drawn_from_the_softmax_of_those_allowed(script):
    info = {"action_mask": [1, 1, 0, 1]}
    env = script([0.0], [([0.0], 0, False, False, info)], action_space=spaces.Discrete(4), first_info=info)
    agent = small("PPO", env, rollout=3001)
    agent._learner.online["actor2.biases"][:] = 0, 1, 5, -1
    agent.learn(3000)
    for drawn in (env.actions, agent.act(np.zeros((3000, 1)), [info["action_mask"]] * 3000, deterministic=False)):
        counts = np.bincount(drawn)
        assert counts[2] == 0
        assert chisquare(counts[[0, 1, 3]], 3000 * softmax([0, 1, -1])).pvalue > 0.001


@pytest.mark.parametrize("name", SMALL)
def test_stable_baselines_evaluates_it(name):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    from stable_baselines3.common.env_util import make_vec_env

    task = "CartPole-v1" if name == "DQN" else "Pendulum-v1"
    agent, envs = small(name, task).learn(100), make_vec_env(task, 2, seed=5)
    returns, _ = evaluation.evaluate_policy(agent, envs, 2, return_episode_rewards=True)
    env, expected = gymnasium.make(task), [0, 0]
    for i in range(2):
        observation, is_over = env.reset(seed=5 + i)[0], False
        while not is_over:
            observation, reward, *ends, _ = env.step(agent.predict(observation)[0])
            expected[i], is_over = expected[i] + reward, any(ends)
    assert sorted(returns) == pytest.approx(sorted(expected), rel=1e-5)


# Awkward numbers


@pytest.mark.parametrize(
    ("name", "reward", "settings"),
    [
        ("PPO", 1, {"rollout": 17}),
        ("PPO", 1, {"rollout": 1}),
        ("PPO", 0, {}),
        ("PPO", 1, {"gamma": 0}),
        ("PPO", 1e30, {}),
        ("SAC", 0, {}),
        ("SAC", 1e30, {}),
    ],
)
def test_an_odd_batch_or_equal_advantages_give_no_nan(script, name, reward, settings):
    env = script([2.0], [([2.0], reward, True, False, {})], action_space=spaces.Box(-1, 1, (1,)))
    agent = small(name, env, **settings).learn(100)
    assert agent.updates > 0
    assert np.isfinite(agent._learner.weights).all()


@pytest.mark.parametrize("log_std", [-100, 100])
def test_a_saturated_tanh_gives_no_nan(log_std):
    agent = small("SAC")
    agent._learner.online["actor2.biases"][:] = 500, log_std
    assert agent.learn(100).act([1, 0, 0]) == 2
    assert np.isfinite([*agent._learner.weights, *agent._learner.exchange.measures]).all()


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_the_units_of_observations_and_rewards_change_nothing(name):
    def make(scale, shift):
        env = gymnasium.wrappers.TransformReward(Diarist([], LOPSIDED), lambda reward: scale * reward)
        return gymnasium.wrappers.TransformObservation(env, lambda x: scale * x + shift, None)

    # PPO's first rollout comes before any scales are known, so its actor starts out blind here.
    agents, X = [small(name, make(*units)) for units in ((1, 0), (1000, 500))], np.eye(3)
    for agent in agents:
        agent._learner.online["actor2.weights"][:] = 0
        agent.learn(100)
    np.testing.assert_allclose(agents[0].act(X), agents[1].act(1000 * X + 500), atol=1e-4)
    assert np.array_equal(agents[0].episodes.returns, agents[1].episodes.returns)


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_divergence_is_an_error(name):
    with pytest.raises(ds.DivergedError, match="Lower learning_rate"):
        small(name, optimizer=ds.SGD(1e30), clip_norm=None).learn(500)


# Runs and files


@pytest.mark.parametrize(
    ("name", "env", "settings"),
    [
        ("PPO", "Pendulum-v1", {"n_envs": 3, "rollout": 50, "schedule": "linear", "budget": 2000}),
        ("PPO", "CartPole-v1", {"n_envs": 3, "evaluate_every": 200, "score_episodes": 3, "evaluation_episodes": 2}),
        ("SAC", "Pendulum-v1", {"n_envs": 3, "memory": 100, "n_step": 3}),
        ("SAC", "MountainCarContinuous-v0", {}),
        ("DQN", "CartPole-v1", {"n_envs": 3, "schedule": "cosine", "budget": 2000}),
    ],
)
def test_n_steps_save_load_n_steps_equal_2n_steps(tmp_path, name, env, settings):
    def trace(agent):
        return agent.steps, agent.updates, agent.episodes.returns.tobytes(), agent._learner.weights.tobytes()

    half, whole = (small(name, env, **settings).learn(steps) for steps in (402, 804))
    half.save(tmp_path / "agent")
    for twin in (ds.load(tmp_path / "agent"), pickle.loads(pickle.dumps(half))):
        assert trace(twin.learn(402)) == trace(whole)


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_evaluation_changes_neither_the_scales_nor_the_run(name):
    plain, evaluated = small(name).learn(600), small(name, score_episodes=2).learn(300, evaluate_every=100)
    score = evaluated.evaluate(3).returns
    assert np.array_equal(evaluated.evaluate(3).returns, score)
    assert np.array_equal(evaluated.learn(300)._learner.weights, plain._learner.weights)
    assert score.max() < -500  # as the task pays


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_a_policy_alone_keeps_its_scales_and_can_learn_on(tmp_path, name):
    agent, X = small(name).learn(500), np.eye(3)
    agent.save(tmp_path / "policy", checkpoint=False)
    loaded = ds.load(tmp_path / "policy")
    assert np.array_equal(loaded.act(X), agent.act(X))
    assert loaded.learn(33).act(X) == pytest.approx(agent.act(X), abs=0.1)


@pytest.mark.parametrize(
    ("name", "space"),
    [("PPO", space) for space in (LOPSIDED, spaces.Discrete(4), spaces.MultiDiscrete([3, 4]))]
    + [("SAC", space) for space in (LOPSIDED, spaces.Box(-3, 7, (2,), np.int32))],
)
def test_exports_act_as_the_agent_does(tmp_path, name, space):
    agent = small(name, Diarist(diary := [], space), learning_rate=0.03).learn(200)
    X = np.float32(columns(diary).state[:60] * np.repeat([1, 40], 30)[:, None])
    expected = agent.act(X).reshape(60, -1)
    ds.export_model(agent, tmp_path / "agent.onnx")
    (by_onnx,) = onnxruntime.InferenceSession(tmp_path / "agent.onnx").run(["action"], {"observation": X})
    by_c = in_c(agent, tmp_path)(input=X)
    for found in (by_onnx, by_c.get("returned") or by_c.get("action", by_c["output"])):
        np.testing.assert_allclose(np.reshape(found, (60, -1)), expected, atol=1e-4)
    assert len(np.unique(expected)) > 1


@pytest.mark.parametrize("name", SMALL)
def test_mixed_precision_and_threads_change_little_and_nothing(name):
    settings = {"hidden": (64, 64), "batch_size": 128, "optimizer": ds.SGD(0.01)}
    settings |= {"rollout": 128} if name == "PPO" else {"warmup": 120}
    make = partial(small, name, "CartPole-v1" if name == "DQN" else "Pendulum-v1", **settings)
    start, full = make()._learner.weights, make().learn(128)._learner.weights
    one, two = (make(precision="mixed").learn(128, threads=n)._learner.weights for n in (1, 2))
    assert np.array_equal(one, two)
    assert np.array_equal(one, full) != ds.engine.cpu.HAS_QUICK_BFLOAT16
    assert np.linalg.norm(one - full) < 0.03 * np.linalg.norm(full - start)


@pytest.mark.parametrize("name", SMALL)
def test_the_schedule_scales_the_learning_rate(name):
    make = partial(small, name, "CartPole-v1" if name == "DQN" else "Pendulum-v1", budget=200)
    halved = make(learning_rate=0.002, schedule=lambda done: 0.5).learn()
    assert halved._learner.weights == pytest.approx(make(learning_rate=0.001).learn()._learner.weights, abs=1e-6)
    stopped = make(schedule=[1, 0, 0, 0], **{} if name == "DQN" else {"scale_inputs": False}).learn(130)
    before = stopped._learner.weights.copy()
    assert np.array_equal(stopped.learn(70)._learner.weights, before)
    with pytest.warns(UserWarning, match="learning rate to 0 at step 200"):
        stopped.learn(50)


def test_tensorboard_gets_losses_returns_and_the_numbers_in_info(script, tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    answers = [([1.0], 2, False, False, {"speed": 1, "name": "a"}), ([0.0], 3, True, False, {"speed": 3})]
    env = partial(script, [0.0], answers, action_space=spaces.Box(-1, 1, (1,)))
    small("PPO", env).learn(800, evaluate_every=400, tensorboard=tmp_path)
    (path,), found = tmp_path.iterdir(), {}
    records = path.read_bytes()
    while records:  # Each has a length, a checksum, an event and another checksum.
        end = 12 + int.from_bytes(records[:8], "little")
        event, records = Event.FromString(records[12:end]), records[end + 4 :]
        for value in event.summary.value:
            found.setdefault(value.tag, {})[event.step] = value.simple_value
    assert found["eval/mean_reward"] == {400: 5, 800: 5}
    assert (found["rollout/ep_rew_mean"][800], found["info/speed"][800]) == (5, 2)
    assert found["train/entropy"][32] == pytest.approx(0.5 * np.log(2 * np.pi * np.e), abs=0.01)
    assert {"train/value", "train/value_loss", "train/approx_kl", "train/learning_rate"} < found.keys()


def test_seeds_and_comparisons_take_any_algorithm():
    common = {"hidden": (16,), "preset": False}
    runs = ds.learn_seeds("Pendulum-v1", 2, algorithm=ds.SAC, budget=100, evaluate_every=None, **common | SMALL["SAC"])
    assert np.array_equal(runs.agents[1].act(np.eye(3)), small("SAC", seed=1).learn(100).act(np.eye(3)))
    variants = {name: {"algorithm": name, **SMALL[name]} for name in ("PPO", "SAC")}
    found = ds.compare("Pendulum-v1", variants, steps=64, evaluate_every=64, seeds=2, episodes=1, **common)
    assert [row["variant"] for row in found.rows] == ["PPO", "SAC"]


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("PPO", {"n_steps": 5}, 'Here it is "rollout"'),
        ("PPO", {"verbose": 1}, "progress=True"),
        ("SAC", {"buffer_size": 5}, 'Here it is "memory"'),
        ("PPO", {"learning_rate": lambda left: left}, "schedule"),
        ("PPO", {"clip_range": 0}, "clip_range"),
        ("SAC", {"schedule": "steep"}, "linear"),
        ("SAC", {"memory": 10**13}, "Lower memory"),
        ("PPO", {"rollout": 10**13}, "Lower rollout"),
    ],
)
def test_bad_settings_are_named(name, settings, words):
    with pytest.raises((ds.InputError, ds.TooLargeError), match=words):
        small(name, **settings)
