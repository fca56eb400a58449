"""Under any stack of wrappers, what an agent reports is what a plain loop over the task itself finds."""

import copy
import json
import pickle
from functools import partial

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
from compilers import in_c
from gymnasium import spaces
from gymnasium import wrappers as w
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import downslope as ds


class Drift(gymnasium.Env):
    """Its observations are far from 0 and move with the steps taken, so their statistics matter and keep changing."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space, render_mode = spaces.Box(-999, 999, (2,)), spaces.Discrete(3), "rgb_array"
    seeds = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Drift.seeds += [] if seed is None else [seed]
        self.totals = [*getattr(self, "totals", []), 0.0]
        self.x, self.time = self.np_random.normal(), 0
        return self.see(), {}

    def see(self):
        return np.array([50 + 9 * self.x, self.time], np.float32)

    def step(self, action):
        self.x, self.time = self.x + 0.5 * (action - 1) + 0.2 * self.np_random.normal(), self.time + 1
        self.totals[-1] += (reward := 3 - 4 * abs(self.x))
        return self.see(), reward, abs(self.x) > 2.5, self.time >= 8, {}

    def render(self):
        return np.full((1, 1, 3), 128 + 30 * np.clip(self.x, -4, 4), np.uint8)


class Shaped(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 10 * self.unwrapped.x, *rest


def peeking(env):
    return w.TransformObservation(env, lambda seen: seen + np.float32(env.unwrapped.x), env.observation_space)


WRAPPERS = {
    "normalize": w.NormalizeObservation,
    "normalize rewards": w.NormalizeReward,
    "clip rewards": lambda env: w.ClipReward(env, -1, 1),
    "transform rewards": lambda env: w.TransformReward(env, lambda reward: 0.1 * reward - 5),
    "shape": Shaped,
    "stack": lambda env: w.FrameStackObservation(env, 2),
    "stack on zeros": lambda env: w.FrameStackObservation(env, 2, padding_type="zero"),
    "delay": lambda env: w.DelayObservation(env, 1),
    "flatten": w.FlattenObservation,
    "time": lambda env: w.TimeAwareObservation(w.TimeLimit(env, 7)),
    "peek": peeking,
    "pixels": lambda env: w.DtypeObservation(w.AddRenderObservation(env), np.float32),
    "limit": lambda env: w.TimeLimit(env, 5),
    "autoreset": w.Autoreset,
    "record": lambda env: w.RecordEpisodeStatistics(env, stats_key=str(env)),
    "sticky": lambda env: w.StickyAction(env, 0.3),
    "skip": lambda env: w.MaxAndSkipObservation(env, 2),
    "mirror": lambda env: w.TransformAction(env, lambda action: 2 - action, None),
    **({"repeat": lambda env: w.RepeatAction(env, 3)} if hasattr(w, "RepeatAction") else {}),
}
QUICK = {"hidden": (8,), "warmup": 10, "batch_size": 8, "memory": 200, "learning_rate": 0.03, "evaluate_every": 30}
QUICK |= {"evaluation_episodes": 2, "score_episodes": 4}


def build(names):
    env = Drift()
    for name in names:
        env = WRAPPERS[name](env)
    return env


def normalizers(env):
    inner = normalizers(env.env) if isinstance(env, gymnasium.Wrapper) else []
    return [*inner, env] if isinstance(env, w.NormalizeObservation) else inner


def statistics_of(env):
    return [copy.deepcopy(wrapper.obs_rms) for wrapper in normalizers(env)]


def frozen(env, statistics):
    for wrapper, running in zip(normalizers(env), statistics, strict=True):
        wrapper.obs_rms, wrapper.update_running_mean = running, False
    return env


def roll_out(agent, env, seeds):
    for seed in list(seeds):
        observation, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            observation, _, *ends, _ = env.step(agent.act(observation))
            is_over = any(ends)
    return env.unwrapped.totals[-len(seeds) :]


@pytest.fixture(autouse=True)
def seeds(monkeypatch):
    monkeypatch.setattr(Drift, "seeds", [])


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from([*WRAPPERS, "normalize"]), max_size=5), st.booleans(), st.integers(0, 99))
@example(["normalize", "normalize rewards", "stack", "normalize"], False, 0)
@example(["pixels", "peek", "clip rewards", "skip"], True, 0)
def test_every_reported_return_is_the_tasks_own(tmp_path, names, is_object, seed):
    agent, seen = ds.DQN(build(names) if is_object else lambda: build(names), seed=seed, **QUICK), {}
    n_before = len(getattr(agent.env.unwrapped, "totals", []))
    agent.learn(120, callback=lambda agent: seen.update({agent.steps: statistics_of(agent.env)}))
    seeds, statistics = Drift.seeds[-4:], seen[agent.result.policy_step]
    returns = agent.episodes.returns
    assert returns == pytest.approx(agent.env.unwrapped.totals[n_before:][: len(returns)])
    assert agent.result.score.returns == pytest.approx(roll_out(agent, frozen(build(names), statistics), seeds))
    np.testing.assert_equal([vars(one) for one in statistics_of(agent.env)], [vars(one) for one in statistics])

    agent.save(tmp_path / "agent", checkpoint=seed % 2)
    loaded, other = ds.load(tmp_path / "agent"), build(names)
    scores = [agent.evaluate(3), agent.evaluate(3, env=agent.env), loaded.evaluate(3, env=other)]
    scores.append(loaded.attach(lambda: build(names)).evaluate(3))
    expected = roll_out(agent, frozen(build(names), statistics), Drift.seeds[-3:])
    assert [score.returns for score in scores] == [pytest.approx(expected)] * 4
    assert [one.count for one in statistics_of(other)] == [one.count for one in statistics_of(build(names))]


@pytest.mark.parametrize("is_object", [False, True])
def test_keeping_an_earlier_policy_changes_nothing_about_learning(trace, is_object):
    def agent():
        names = ["normalize", "normalize rewards", "peek"]
        return ds.DQN(build(names) if is_object else lambda: build(names), **QUICK)

    pieces, n_earlier = agent(), 0
    for _ in range(5):
        n_earlier += pieces.learn(60).result.policy_step < pieces.steps
    assert n_earlier > 0
    assert trace(pieces.learn(1, evaluate_every=None)) == trace(agent().learn(301, evaluate_every=None))


def test_learning_resumes_from_the_latest_statistics(tmp_path):
    def counts(agent):
        return agent.env.env.obs_rms.count - len(agent.episodes), agent.env.return_rms.count

    agent = ds.DQN(build(["normalize", "normalize rewards"]), **QUICK).learn(300)
    assert agent.result.policy_step < 300
    agent.save(tmp_path / "agent")
    loaded = ds.load(tmp_path / "agent").attach(build(["normalize", "normalize rewards"]))
    for one in (loaded, pickle.loads(pickle.dumps(agent))):
        assert counts(one.learn(10, evaluate_every=None)) == pytest.approx((310, 310), abs=2.1)


@pytest.mark.parametrize("later", [[], ["stack", "flatten", "clip rewards", "normalize"], ["time"]])
def test_the_export_takes_observations_that_are_not_normalized(tmp_path, later):
    agent = ds.DQN(lambda: build(["normalize", *later]), **QUICK).learn(90)
    agent.save(tmp_path / "agent", checkpoint=False)
    ds.export_onnx(ds.load(tmp_path / "agent"), tmp_path / "agent.onnx")
    session, statistics = onnxruntime.InferenceSession(tmp_path / "agent.onnx"), statistics_of(agent.env)
    wrapped, plain = frozen(build(["normalize", *later]), statistics), build([n for n in later if n != "normalize"])
    seen, raw = ((env.reset(seed=0), env.step(0))[1][0] for env in (wrapped, plain))
    feed = {"normalized_observation": seen.reshape(1, -1)} if "time" in later else {"observation": raw.reshape(1, -1)}
    q = session.run(["q_values"], {name: x.astype(np.float32) for name, x in feed.items()})[0][0]
    assert q == pytest.approx(agent.q_values(seen), abs=1e-4)
    stored = json.loads({one.key: one.value for one in onnx.load(tmp_path / "agent.onnx").metadata_props}["statistics"])
    assert stored["obs_rms.0"]["mean"] == statistics[0].mean.tolist()
    assert in_c(agent, tmp_path)(input=next(iter(feed.values())))["output"][0] == pytest.approx(q, abs=1e-4)


def test_a_normalizer_on_one_side_only_is_not_passed_over():
    agent = ds.DQN(build(["normalize"]), **QUICK).learn(30)
    for use in (agent.attach, lambda env: agent.evaluate(env=env)):
        with pytest.raises(ds.InputError, match="Wrap it as that one was"):
            use(Drift)
    with pytest.warns(UserWarning, match="has no statistics"):
        ds.DQN(Drift, **QUICK).evaluate(2, env=build(["normalize"]))
    agent = ds.DQN(Drift, **QUICK).learn(300).attach(build(["normalize"])).learn(1)
    assert agent.result.policy_step <= 300
    assert agent.statistics.moments["obs_rms.0"].n_samples == pytest.approx(2, abs=0.01)


def test_wrappers_may_define_the_rewards():
    env = w.TransformReward(Drift(), lambda _: 1.0)
    agent = ds.DQN(env, own_rewards=False, **QUICK).learn(60)
    assert (agent.episodes.returns == agent.episodes.lengths).all()
    assert (agent.result.score.returns == agent.result.score.lengths).all()


def test_rewards_of_several_numbers_ask_for_the_wrappers(script, small):
    env = w.TransformReward(script([0.0], [([0.0], np.ones(2), True, False, {})]), sum)
    with pytest.raises(ds.InputError, match="own_rewards=False"):
        small(env).learn(30)
    assert small(env, own_rewards=False).learn(30).episodes.returns[0] == 2
    assert "step" not in vars(env.unwrapped)


class PaysOne(Drift):
    def step(self, action):
        return super().step(action)[0], 1.0, self.time == 5, False, {}


class ResetsAtOnce(gymnasium.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return self.env.reset()[0] if rest[1] else observation, *rest


class NewLevels(gymnasium.Wrapper):
    def reset(self, **arguments):
        self.env = PaysOne()
        return self.env.reset(**arguments)


class KeepsStep(gymnasium.Wrapper):
    def __init__(self, env, keep=lambda step: step):
        super().__init__(env)
        self.inner_step = keep(env.step)

    def step(self, action):
        return self.inner_step(action)


@pytest.mark.parametrize("keep", [partial, lambda step: lambda action: step(action)])
def test_a_step_that_is_kept_out_of_reach_is_refused(small, keep):
    with pytest.raises(ds.InputError, match=r"KeepsStep keeps PaysOne\.step"):
        small(KeepsStep(PaysOne(), keep)).learn(30)


@pytest.mark.parametrize("wrapper", [ResetsAtOnce, NewLevels, KeepsStep])
@pytest.mark.parametrize("is_vector", [False, True])
def test_a_wrapper_that_resets_replaces_or_keeps_the_task_hides_no_reward(wrapper, is_vector):
    def make():
        return w.ClipReward(wrapper(PaysOne()), 0, 0.5)

    vector = gymnasium.vector.SyncVectorEnv([make] * 2, autoreset_mode="SameStep")
    agent = ds.DQN(vector if is_vector else make, **QUICK).learn(60)
    assert {*agent.episodes.returns, *agent.result.score.returns} == {5}
