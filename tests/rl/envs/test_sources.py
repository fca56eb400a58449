"""Making, copying and closing environments."""

import gc
import threading
from contextlib import suppress

import gymnasium
import pytest
from gymnasium import spaces

import downslope as ds


@pytest.fixture
def counted():
    class Counted(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(9), spaces.Discrete(2)
        made = []  # noqa: RUF012

        def __init__(self):
            self.n_closed = 0
            self.made.append(self)

        def reset(self, *, seed=None, options=None):
            self.time = 0
            return 0, {}

        def step(self, action):
            assert not self.n_closed
            self.time += 1
            return self.time, 1.0, self.time == 7, False, {}

        def close(self):
            self.n_closed += 1

    return Counted


def test_what_is_made_for_an_agent_is_closed_once(small, counted):
    with small(counted, evaluate_every=20).learn(40) as agent:
        agent.evaluate(2, env=counted)
        agent.evaluate(2, env=agent.env)
        agent.attach(counted).learn(20).attach(agent.env).learn(20)
    small(counted).learn(30)
    with suppress(ds.InputError):
        small(counted, gamma=2)
    quick = {"warmup": 10, "workers": 1}
    runs = ds.learn_seeds(counted, 2, budget=30, **quick)
    ds.compare(counted, {"one": {}}, steps=30, seeds=2, **quick)
    gc.collect()
    assert {env.n_closed for env in counted.made} == {1}
    assert runs.best.learn(10).steps == 40


def test_the_users_own_object_is_never_closed(small, counted):
    env, pool = counted(), [counted()]
    for given in (env, lambda: env, lambda: pool[0]):
        with small(given, evaluate_every=20).learn(40) as agent:
            agent.evaluate(2, env=given)
    assert [one.n_closed for one in counted.made] == [0, 0]


def test_an_environment_that_cannot_be_copied_is_scored_as_it_is(small, counted):
    env = counted()
    env.handle = threading.Lock()
    assert small(counted).evaluate(2, env=env).mean == 7
    agent = small(env).learn(24)
    assert agent.evaluate(2, env=env).mean == 7
    assert set(agent.learn(30).episodes.lengths) == {7}  # The episode that was under way has not been taken up again.


def test_agents_that_take_turns_in_one_object_never_join_two_episodes(small, counted):
    env = counted()
    first, second = small(env).learn(24), small(env).learn(23)
    assert {*first.learn(30).episodes.lengths, *second.learn(30).episodes.lengths} == {7}


@pytest.mark.parametrize("make", [lambda: ds.MountainCar(max_steps=9), lambda: gymnasium.make("MountainCar-v0", 9)])
@pytest.mark.parametrize("use", [lambda env: env.reset(), lambda env: env.step(0)])
def test_an_episode_that_the_user_has_taken_over_is_given_up(small, make, use):
    agent = small(make()).learn(22)
    use(agent.env)
    episodes = agent.learn(9).episodes
    assert (episodes.steps.tolist(), set(episodes.lengths)) == ([9, 18, 31], {9})


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gymnasium.wrappers.TimeLimit(env, 5)])
def test_an_old_reset_is_told_how_to_change(counted, wrap):
    counted.reset = lambda self: 0
    with pytest.raises(ds.InputError, match=r"Counted.reset .* reset\(self, \*, seed=None, options=None\)"):
        ds.DQN(wrap(counted()))
