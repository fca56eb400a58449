import os
import pickle
from contextlib import closing, suppress
from functools import partial

import gymnasium
import numpy as np
import pytest
from diary import Diarist, columns
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector

import downslope as ds


def baselines():
    return pytest.importorskip("stable_baselines3.common.vec_env")


KINDS = {
    "n_envs": lambda makers: makers[0],
    **{mode.name: partial(SyncVectorEnv, autoreset_mode=mode) for mode in AutoresetMode},
    "baselines": lambda makers: baselines().DummyVecEnv(makers),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_memory_holds_just_what_happened(small, kind):
    env = KINDS[kind]([partial(Diarist, diary := [], spaces.Discrete(4), [4])] * 3)
    agent = small(env, n_envs=3, n_step=1, gamma=0.5).learn(150)
    steps, memory = columns(diary), agent.memory
    ours, theirs = np.argsort(memory.state[:, 0]), np.argsort(steps.state[:, 0])
    expected = np.column_stack([*steps[:3], 0.5 * (1 - steps.terminated)])
    np.testing.assert_allclose(np.column_stack(memory[:4])[ours], expected[theirs], rtol=1e-6)
    goes_on = steps.terminated[theirs] == 0
    assert np.array_equal(memory.next_state[ours][goes_on], steps.next_state[theirs][goes_on])
    assert all(entry.allowed[entry.action] for entry in diary)
    assert len(agent.episodes) == (steps.terminated + steps.truncated).sum()


def test_returns_of_n_steps_stay_within_their_own_environment(small):
    agent = small(partial(Diarist, diary := [], spaces.Discrete(4)), n_envs=3, n_step=3, gamma=0.5).learn(150)
    by_state, memory = {entry.state.tobytes(): entry for entry in diary}, agent.memory
    for state, reward in zip(memory.state, memory.reward, strict=True):
        chain = [by_state[state.tobytes()]]
        while len(chain) < 3 and (later := by_state.get(chain[-1].next_state.tobytes())):
            chain.append(later)
        assert reward == pytest.approx(sum(entry.reward / 2**age for age, entry in enumerate(chain)), abs=1e-6)


def test_compiled_environments_each_have_their_own_state_and_chance(small):
    memory, original = small(n_envs=5, n_step=1).learn(200).memory, gymnasium.make("CartPole-v1").unwrapped
    assert len(np.unique(memory.state, axis=0)) == 200
    for state, action, _, discount, next_state, _ in zip(*memory, strict=True):
        original.reset()
        original.state = state
        observation, _, terminated, *_ = original.step(action)
        assert discount == 0 if terminated else next_state == pytest.approx(observation, abs=1e-5)


NORMALIZED = {
    "gymnasium": lambda: vector.NormalizeReward(vector.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 2))),
    "baselines": lambda: baselines().VecNormalize(KINDS["baselines"]([partial(gymnasium.make, "CartPole-v1")] * 2)),
}


@pytest.mark.parametrize("kind", NORMALIZED)
def test_a_vectors_statistics_are_frozen_and_saved_and_its_scores_are_the_tasks(small, tmp_path, kind):
    agent = small(envs := NORMALIZED[kind]()).learn(300)
    mean, score = envs.obs_rms.mean.copy() if kind == "baselines" else envs.env.obs_rms.mean.copy(), agent.evaluate(5)
    assert np.array_equal(score.returns, score.lengths)
    assert np.array_equal(agent.episodes.returns, agent.episodes.lengths)
    assert np.array_equal(agent.statistics.moments["obs_rms.0"].mean, mean)
    agent.save(tmp_path / "agent")
    loaded = ds.load(tmp_path / "agent").attach(NORMALIZED[kind]())
    assert np.array_equal(loaded.evaluate(5).returns, score.returns)


class Twice(gymnasium.vector.VectorWrapper):
    def step(self, actions):
        self.env.step(actions)
        return self.env.step(actions)


def test_a_vectors_wrapper_hides_no_reward(small, script):
    def make():
        return SyncVectorEnv([lambda: script([0.0], [([0.0], 1.0, is_over, False, {}) for is_over in (0, 1)])] * 2)

    assert {*small(Twice(make()), warmup=0).learn(2).episodes.returns} == {2}
    keeping = gymnasium.vector.VectorWrapper(envs := make())
    keeping.step = envs.step
    with pytest.raises(ds.InputError, match="without calling step"):
        small(keeping).learn(30)


def in_dict():
    env = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(env, lambda x: {"x": x + 9}, spaces.Dict(x=spaces.Box(0, 20, (4,))))


def test_the_statistics_of_a_dict_are_kept_too(small, tmp_path):
    def make():
        return baselines().VecNormalize(KINDS["baselines"]([in_dict] * 2))

    agent, other = small(envs := make()).learn(300), make()
    agent.save(tmp_path / "agent")
    assert np.array_equal(ds.load(tmp_path / "agent").attach(other).evaluate(5).returns, agent.evaluate(5).returns)
    assert np.array_equal(other.obs_rms["x"].mean, envs.obs_rms["x"].mean)
    with pytest.raises(ds.InputError, match="Wrap it as that one was"):
        agent.evaluate(env=in_dict)
    with pytest.raises(ds.InputError, match="has lost its environments"):
        pickle.loads(pickle.dumps(agent)).learn(10)


def test_a_monitors_file_holds_the_training_alone(small, tmp_path):
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    with monitor.Monitor(gymnasium.make("CartPole-v1"), str(tmp_path / "run")) as env:
        agent = small(env, evaluate_every=50, score_episodes=2).learn(100)
    assert monitor.load_results(tmp_path)["l"].tolist() == agent.episodes.lengths.tolist()


class Fragile(gymnasium.Wrapper):
    def __init__(self, how):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.how, self.n_steps = how, 0

    def step(self, action):
        self.n_steps += 1
        if self.n_steps > 30:
            if self.how == "dies":
                os._exit(1)
            raise ArithmeticError("The simulator has failed.")
        return super().step(action)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_ours", [True, False])
@pytest.mark.parametrize(("how", "error"), [("dies", ds.InputError), ("raises", ArithmeticError)])
def test_a_failing_worker_is_an_error_and_the_checkpoint_is_kept(small, tmp_path, how, error, is_ours):
    make = partial(Fragile, how)
    agent = small(make, n_envs=2, processes=True) if is_ours else small(envs := AsyncVectorEnv([make] * 2))
    with pytest.raises(error, match=r"has (died|failed)"):
        agent.learn(500, checkpoint=tmp_path / "agent")
    assert 50 < ds.load(tmp_path / "agent").steps == agent.steps <= 60
    if is_ours:
        with agent:
            assert agent.learn(10).steps == 70
    else:
        with suppress(EOFError, OSError):
            envs.close(terminate=True)
        envs.closed = True


def test_a_vector_must_have_n_envs(small):
    with pytest.raises(ds.InputError, match="has 2 environments, and n_envs is 3"):
        small(gymnasium.make_vec("CartPole-v1", 2), n_envs=3)


@pytest.mark.filterwarnings("ignore")
def test_returns_in_other_processes_are_the_tasks_own(small):
    def make():
        return gymnasium.wrappers.ClipReward(gymnasium.make("CartPole-v1"), 0, 0.5)

    with small(make, n_envs=2, processes=True) as agent:
        episodes = agent.learn(150).episodes
    assert len(episodes) > 2
    assert np.array_equal(episodes.returns, episodes.lengths)
    with closing(AsyncVectorEnv([make] * 2)) as envs, pytest.warns(UserWarning, match="as those leave them") as caught:
        small(envs).learn(30)
    assert caught[-1].filename == __file__
