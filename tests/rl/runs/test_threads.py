"""Shared between threads, agents and environments give what some order of the calls would, or a clear error."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import downslope as ds

ENVS = ["CartPole-v1", lambda: gymnasium.wrappers.NormalizeReward(gymnasium.make("CartPole-v1"))]


@pytest.fixture(autouse=True)
def switch_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def at_once(*calls):
    barrier = threading.Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        return [job.result(120) for job in [pool.submit(lambda c=c: (barrier.wait(), c())[1]) for c in calls]]


def through_a_file(agent, folder):
    agent.save(path := folder / str(threading.get_ident()))
    return ds.load(path)


def summary(agent):
    return agent.steps, agent.updates, agent.q_values(np.ones(4)).tobytes(), agent.episodes.returns.tobytes()


READS = {
    "q_values": lambda agent, _: agent.q_values(np.eye(4)).tobytes(),
    "network": lambda agent, _: agent.network.weights[0].tobytes(),
    "evaluate": lambda agent, _: agent.evaluate(2).returns.tobytes(),
    "elsewhere": lambda agent, _: agent.evaluate(2, env="CartPole-v1", seed=1).returns.tobytes(),
    "episodes": lambda agent, _: agent.episodes.returns.tobytes(),
    "save": lambda agent, folder: summary(through_a_file(agent, folder)),
    "pickle": lambda agent, _: summary(pickle.loads(pickle.dumps(agent))),
}


@settings(max_examples=10, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(ENVS), st.lists(st.sampled_from(list(READS)), min_size=2, max_size=4))
def test_reading_an_agent_that_learns_gives_one_of_its_moments(small, trace, tmp_path, monkeypatch, env, names):
    monkeypatch.setattr("downslope.rl.envs.worlds.BURST_SECONDS", 0)  # so that each step is such a moment
    names = [name for name in names if name != "pickle" or isinstance(env, str)]
    serial, shared, moments = small(env, warmup=1), small(env, warmup=1), {name: set() for name in names}
    for steps in (3, *[1] * 20):
        serial.learn(steps)
        for name in moments:
            moments[name].add(READS[name](serial, tmp_path))
    shared.learn(3)
    reads = [lambda name=name: {READS[name](shared, tmp_path) for _ in range(6)} for name in names]
    _, *found = at_once(lambda: shared.learn(20), *reads)
    assert all(values <= moments[name] for name, values in zip(names, found, strict=True))
    assert trace(shared) == trace(serial)


@pytest.mark.parametrize("env", ENVS)
def test_while_it_learns_others_may_read_it_and_not_change_it(small, env):
    def visit(agent):
        for change in (lambda: agent.learn(5), lambda: agent.attach(env), agent.close):
            with pytest.raises(ds.InputError, match="while it is learning"):
                at_once(change)
            with pytest.raises(ds.InputError, match="while it is learning"):
                change()
        return len(at_once(lambda: agent.evaluate(2))[0].returns) == 2

    assert small(env).learn(10**6, callback=visit).result.stopped_by == "callback"


def test_one_python_environment_serves_one_thread_at_a_time(small):
    env = gymnasium.make("CartPole-v1")
    other = small(env)

    def visit(agent):
        for use in (lambda: other.learn(30), other.evaluate, lambda: small().evaluate(env=env)):
            with pytest.raises(ds.InputError, match="Another thread is using this environment"):
                at_once(use)
        return len(at_once(lambda: agent.evaluate(2))[0].returns) == 2

    small(env).learn(10**6, callback=visit)
    assert at_once(lambda: other.learn(30))[0].steps == 30


def test_a_compiled_environment_takes_whole_steps():
    shared, serial = ds.Acrobot(), ds.Acrobot()
    shared.reset(seed=0), serial.reset(seed=0)
    found = at_once(*[lambda: [shared.step(0)[0].tobytes() for _ in range(100)]] * 3)
    assert sorted(one for part in found for one in part) == sorted(serial.step(0)[0].tobytes() for _ in range(300))
