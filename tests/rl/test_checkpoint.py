import copy
import pickle
import re
from random import Random

import edits
import gymnasium
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import downslope as ds
from downslope.model_file import read_model, write_model

CASES = [
    ("CartPole-v1", {"memory": 5000, "warmup": 400, "scale_inputs": True, "epsilon": (1, 0, 500)}),
    (ds.CartPole(gravity=3, max_steps=15), {"memory": 100, "prioritized": True, "n_step": 4, "tau": 0.1}),
    ("Acrobot-v1", {"evaluate_every": 130, "score_episodes": 3, "evaluation_episodes": 2, "target_every": 70}),
    ("MountainCar-v0", {"memory": 100, "batch_size": 64, "target_every": 70}),
    (ds.Maze.random(4, 5), {"memory": None, "target_every": None, "optimizer": "rmsprop"}),
]


@pytest.mark.filterwarnings("ignore:Nothing was learned")
@pytest.mark.parametrize(("env", "settings"), CASES)
def test_n_steps_save_load_n_steps_equal_2n_steps(small, trace, tmp_path, env, settings):
    half, whole = small(env, **settings).learn(301), small(env, **settings).learn(602)
    half.save(tmp_path / "agent")
    ds.load(tmp_path / "agent").save(tmp_path / "again")
    for twin in (ds.load(tmp_path / "again"), pickle.loads(pickle.dumps(half)), copy.deepcopy(half)):
        assert trace(twin) == trace(half)
        assert trace(twin.learn(301)) == trace(whole)


def test_a_policy_alone_acts_alike_and_can_learn_on(small, tmp_path):
    agent = small(scale_inputs=True, warmup=100, memory=5000).learn(3000)
    agent.save(tmp_path / "policy", checkpoint=False)
    loaded = ds.load(tmp_path / "policy")
    assert (tmp_path / "policy").stat().st_size < 4000
    assert np.array_equal(loaded.evaluate(5).returns, agent.evaluate(5).returns)
    assert loaded.learn(102).q_values(np.ones(4)) == pytest.approx(agent.q_values(np.ones(4)), abs=0.2)


def test_an_environment_that_a_file_cannot_make_is_attached(small, tmp_path):
    small(gymnasium.make("CartPole-v1")).learn(100).save(tmp_path / "agent")
    agent = ds.load(tmp_path / "agent")
    with pytest.raises(ds.InputError, match=r"agent.attach\(env\)"):
        agent.learn(100)
    assert agent.attach(gymnasium.make("CartPole-v1")).learn(100).steps == 200


def test_a_registered_environment_is_made_again(small, tmp_path):
    small("FrozenLake-v1").learn(100).save(tmp_path / "agent")
    assert ds.load(tmp_path / "agent").learn(100).updates == 90


def rewrite(path, change):
    with read_model(path) as file:
        description, tensors = file.description, {name: array.copy() for name, array in file.tensors.items()}
    change(description, tensors)
    write_model(path, "dqn", description, tensors)


def test_a_file_cannot_name_a_module_to_import(small, tmp_path, monkeypatch):
    (tmp_path / "named_in_a_file.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    small().save(tmp_path / "agent")
    rewrite(tmp_path / "agent", lambda about, _: about.update(env={"id": "named_in_a_file:CartPole-v1"}))
    with pytest.raises(ds.InputError, match="cannot make again"):
        ds.load(tmp_path / "agent").evaluate()


@pytest.mark.parametrize(
    "change",
    [
        lambda _, tensors: tensors["run.memory.heads"].fill(9999),
        lambda _, tensors: tensors["run.actions"].fill(4),
        lambda about, _: about["run"]["turn"].update(episodes=9999),
        lambda about, _: about["settings"].update(hidden=[17]),
        lambda about, _: about["observations"].update(sizes=[5]),
        lambda _, tensors: tensors["run.memory.spans"].fill(99),
        lambda _, tensors: tensors["run.memory.observations"].fill(81),
        lambda _, tensors: tensors.pop("run.ranges"),
        lambda _, tensors: tensors["run.memory.actions"].fill(4),
        lambda about, tensors: (about["run"]["seats"][0].update(is_playing=1), tensors["run.state"].fill(81)),
        lambda about, _: about["env"]["arguments"].update(text="S.G"),
    ],
)
def test_an_inconsistent_file_is_refused(small, tmp_path, change):
    small(ds.Maze()).learn(100).save(tmp_path / "agent")
    rewrite(tmp_path / "agent", change)
    with pytest.raises(ds.ModelFileError, match="damaged"):
        ds.load(tmp_path / "agent")


def taxi():
    return gymnasium.wrappers.NormalizeReward(gymnasium.make("Taxi-v4", max_episode_steps=9))


def normalized():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """For each of some agents: its environment if the file cannot make it, an observation, and the file's content."""
    path, found = tmp_path_factory.mktemp("stored") / "agent", []
    quick = {
        "hidden": (4,),
        "warmup": 20,
        "batch_size": 16,
        "memory": 40,
        "evaluation_episodes": 2,
        "score_episodes": 2,
    }
    for env, own in [
        (ds.Maze("S.\n.G"), {"prioritized": True}),
        (ds.CartPole(max_steps=20), {"warmup": 100, "scale_inputs": True, "memory": 500}),
        (normalized, {"memory": None}),
        (taxi, {}),
    ]:
        agent = ds.DQN(env, preset=False, **quick | own)
        agent.learn(95, evaluate_every=50).save(path)
        with read_model(path) as file:
            content = file.kind, file.description, file.tensors
        found.append((env if callable(env) else None, agent.env.reset(seed=0)[0], *content))
    common = {name: value for name, value in quick.items() if name not in ("warmup", "memory")} | {"n_envs": 3}
    for agent in [
        ds.PPO(ds.Maze("S.\n.G"), rollout=9, epochs=2, **common),
        ds.PPO(ds.Pendulum(max_steps=20), preset=False, rollout=9, epochs=2, **common),
        ds.SAC(ds.Pendulum(max_steps=20), preset=False, warmup=20, memory=40, **common),
    ]:
        agent.learn(95, evaluate_every=50).save(path)
        with read_model(path) as file:
            found.append((None, agent.env.reset(seed=0)[0], file.kind, file.description, file.tensors))
    return found


def is_refused_or_works(path, env, observation):
    try:
        agent = ds.load(path)
    except (ds.ModelFileError, ds.TooLargeError):
        return
    try:
        assert np.isfinite(getattr(agent, "q_values", agent.act)(observation)).all()
        assert np.isfinite(agent.episodes.returns).all()
        agent = agent.attach(env) if env else agent
        if max(agent.settings.score_episodes, agent.settings.evaluation_episodes) < 100:  # Else it rightly takes long.
            assert np.isfinite(agent.learn(12, evaluate_every=6).result.score.mean)
        agent.save(path)
    except ds.DivergedError:  # Any run may, with such a rate or such weights.
        return
    except ds.InputError as error:  # The file is sound, but for another environment or a larger machine.
        assert re.search("cannot make again|another .* space|GB of memory|bad answer|no longer finite", str(error))  # noqa: PT017
        return
    assert ds.load(path).steps == agent.steps


ODD_NUMBERS = [0, 1, -1, 2, 7, 127, -128, 30_000, 1e30, -1e30, np.nan, np.inf]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=450, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 2**32))
def test_an_edited_file_is_refused_or_works(stored, tmp_path, seed):
    random = Random(seed)
    env, observation, kind, description, tensors = random.choice(stored)
    if random.random() < 0.6:
        place, value = random.choice(list(edits.places(description))), random.choice([*edits.ODD_VALUES, 2, 3, 39])
        description = edits.edited(description, place, value)
    else:
        name = random.choice(sorted(name for name in tensors if tensors[name].size))
        array, value = tensors[name].copy(), np.array(random.choice(ODD_NUMBERS))
        array.reshape(-1)[random.choice([slice(None), random.randrange(array.size)])] = value.astype(array.dtype)
        tensors = tensors | {name: random.choice([array, array, array, array.reshape(-1)[:-1], array.astype("f2")])}
    write_model(tmp_path / "agent", kind, description, tensors)
    is_refused_or_works(tmp_path / "agent", env, observation)
