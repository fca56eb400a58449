import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces

import downslope as ds


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize(("memory", "n_step"), [(1, 1), (2, 4), (7, 1), (7, 3), (23, 5)])
def test_every_drawn_transition_is_one_that_happened_lately(script, small, memory, n_step, prioritized):
    """The observation after step t is t, so each row of a batch can be looked up in a plain list."""
    generator = np.random.default_rng(memory)
    ends = generator.choice(4, 150, p=[0.7, 0.12, 0.12, 0.06])
    answers = [([t + 1.0], float(t), bool(end & 1), bool(end & 2), {}) for t, end in enumerate(ends)]
    settings = {"gamma": 0.5, "train_every": 1, "warmup": 0, "optimizer": ds.SGD(0), "prioritized": prioritized}
    env = script([0.0], answers)
    env.reset = lambda seed=None: ([-1.0 * len(env.actions)], {})
    agent = small(env, memory=memory, n_step=n_step, **settings)
    for now in range(len(ends)):
        learner = agent.learn(1)._learner
        sample, seen = learner.sample, learner.memory.observations[:, 0]
        for row, slot in enumerate(sample.slots):
            first = last = int(abs(seen[slot]))
            while last < min(first + n_step - 1, now) and not ends[last]:
                last += 1
            assert now - memory < first <= now
            assert (seen[slot] <= 0) == (first == 0 or ends[first - 1] > 0)
            action, reward, discount, _ = sample.numbers[row]
            assert action == env.actions[first]
            assert reward == sum(t * 0.5 ** (t - first) for t in range(first, last + 1))
            if ends[last] & 1:
                assert discount == 0
            else:
                assert (discount, seen[sample.later_slots[row]]) == (0.5 ** (last + 1 - first), last + 1)


@pytest.mark.parametrize("prioritized", [False, True])
def test_draws_are_uniform_or_follow_the_errors(script, small, prioritized):
    rewards = np.array([1.0, 4, 9, 16, 25, 36])
    env = script([0.0], [([0.0], reward, True, False, {}) for reward in rewards], action_space=spaces.Discrete(1))
    settings = {"priority_alpha": 0.5, "priority_beta": 0.5, "budget": 12, "train_repeats": 2, "train_every": 6}
    agent = small(env, optimizer=ds.SGD(0), warmup=0, batch_size=6000, prioritized=prioritized, **settings).learn(6)
    slots, weights = agent._learner.sample.slots, agent._learner.sample.numbers[:, -1]
    priorities = np.sqrt(rewards) if prioritized else np.ones(6)  # Q is 0, so each error is its reward.
    assert np.bincount(slots) / 6000 == pytest.approx(priorities / priorities.sum(), abs=0.015)
    assert 6000 * weights == pytest.approx(priorities[slots] ** -0.75, rel=1e-4)  # β is halfway from ½ to 1.


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_million_cart_pole_transitions_take_under_40_mb(small, prioritized):
    small(prioritized=prioritized).learn(50)
    tracemalloc.start()
    agent = small(memory=1_000_000, prioritized=prioritized).learn(50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 16e6 < agent.replay_bytes <= peak < 40e6


def test_a_memory_that_cannot_fit_is_refused(small):
    with pytest.raises(ds.TooLargeError, match="Lower memory"):
        small(memory=10**13)
