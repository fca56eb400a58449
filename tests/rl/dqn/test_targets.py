"""Targets and updates against values worked out by hand, and against a naive learner in NumPy."""

import numpy as np
import pytest
from gymnasium import spaces

import downslope as ds
from downslope.rl.dqn.network import TABLE

ONLINE = np.array([[0, 0, 0], [1, 5, 2], [7, 3, 4], [2, 1, 6]])  # a row for each state
TARGET = np.array([[0, 0, 0], [30, 10, 20], [40, 50, 60], [90, 80, 70]])


def targets_of(script, ending, mask=None, **settings):
    """Walk through states 0, 1, 2, 3 for rewards of 1, 2 and 4, with γ = ½, and read each state's target."""
    info = {} if mask is None else {"action_mask": np.array(mask)}
    answers = [(1, 1, False, False, info), (2, 2, False, False, info), (3, 4, *ending, info)]
    env = script(0, answers, spaces.Discrete(4))
    usual = {"n_step": 1, "double": False, "dueling": False, "target_every": 1000, "train_every": 1, "warmup": 2}
    agent = ds.DQN(env, hidden=(), optimizer=ds.SGD(0), gamma=0.5, epsilon=0, **usual | settings)
    learner = agent._learner
    for values, table in ((learner.target, TARGET), (learner.online, ONLINE)):
        values[TABLE][:, :3] = table
        values[TABLE][:, 3:] = 100  # V, if the network is dueling
    agent.learn(3, evaluate_every=None)
    # With a rate of 0 the weights stay, and the table's gradient is each state's share of the batch times Q − y.
    states = learner.memory.observations[learner.sample.slots, 0].astype(int)
    gradient = learner.updater.gradients[TABLE]
    sums = gradient[:, 3] if agent.settings.dueling else gradient.sum(axis=1)
    shares = np.bincount(states, learner.sample.numbers[:, -1])
    return [agent.q_values(s)[env.actions[s]] - sums[s] / shares[s] for s in sorted(set(states.tolist()))]


TERMINATED, TRUNCATED, BOTH = (True, False), (False, True), (True, True)


@pytest.mark.parametrize(
    ("ending", "settings", "expected"),
    [
        (TERMINATED, {}, [1 + 30 / 2, 2 + 60 / 2, 4]),
        (TRUNCATED, {}, [1 + 30 / 2, 2 + 60 / 2, 4 + 90 / 2]),
        (BOTH, {}, [1 + 30 / 2, 2 + 60 / 2, 4]),
        (TRUNCATED, {"target_every": None}, [1 + 5 / 2, 2 + 7 / 2, 4 + 6 / 2]),
        (TRUNCATED, {"memory": None}, [4 + 90 / 2]),
        (TRUNCATED, {"double": True}, [1 + 10 / 2, 2 + 40 / 2, 4 + 70 / 2]),
        (TRUNCATED, {"prioritized": True}, [1 + 30 / 2, 2 + 60 / 2, 4 + 90 / 2]),
        (TRUNCATED, {"dueling": True}, [1 + 110 / 2, 2 + 110 / 2, 4 + 110 / 2]),
        (TERMINATED, {"n_step": 2}, [1 + 2 / 2 + 60 / 4, 2 + 4 / 2, 4]),
        (TRUNCATED, {"n_step": 2}, [1 + 2 / 2 + 60 / 4, 2 + 4 / 2 + 90 / 4, 4 + 90 / 2]),
        (TRUNCATED, {"n_step": 9, "double": True}, [1 + 2 / 2 + 4 / 4 + 70 / 8, 2 + 4 / 2 + 70 / 4, 4 + 70 / 2]),
        (TRUNCATED, {"mask": [0, 1, 1]}, [1 + 20 / 2, 2 + 60 / 2, 4 + 80 / 2]),
        (TRUNCATED, {"mask": [1, 0, 1], "double": True}, [1 + 20 / 2, 2 + 40 / 2, 4 + 70 / 2]),
    ],
)
def test_targets_match_values_worked_out_by_hand(script, ending, settings, expected):
    assert targets_of(script, ending, **settings) == pytest.approx(expected, rel=1e-5)


def naive_q(p, row, dueling):
    """For two numbers and then a code from −1 to 1."""
    a = np.tanh(row[:2] @ p["dense1.weights"] + p[TABLE][int(row[2]) + 1] + p["dense1.biases"])
    z = a @ p["dense2.weights"] + p["dense2.biases"]
    return z[-1] + z[:-1] - z[:-1].mean() if dueling else z


@pytest.mark.parametrize(
    "settings",
    [
        {"dueling": False, "batch_size": 5},
        {"dueling": True, "batch_size": 70, "loss": ds.Huber(0.3)},
        {"dueling": True, "batch_size": 19, "prioritized": True},
    ],
)
def test_an_update_follows_the_gradient_of_the_loss(script, settings):
    generator = np.random.default_rng(0)
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, (2,))], seed=0)
    answers = [(space.sample(), generator.normal(), False, False, {}) for _ in range(30)]
    usual = {"hidden": (5,), "activation": "tanh", "optimizer": ds.SGD(0.1), "n_step": 1, "train_every": 1}
    env = script(space.sample(), answers, space)
    agent = ds.DQN(env, warmup=10, gamma=0.9, **usual | settings).learn(20, evaluate_every=None)
    learner, dueling = agent._learner, settings["dueling"]
    before, target = ({k: v.astype(float) for k, v in net.items()} for net in (learner.online, learner.target))
    agent.learn(1, evaluate_every=None)
    rows = np.array([[*numbers, code] for code, numbers in (env.first, *(answer[0] for answer in answers))])
    slots, weights = learner.sample.slots, learner.sample.numbers[:, -1]
    best = [naive_q(before, rows[s + 1], dueling).argmax() for s in slots]
    y = [answers[s][1] + 0.9 * naive_q(target, rows[s + 1], dueling)[a] for s, a in zip(slots, best, strict=True)]

    def loss():
        errors = np.abs([naive_q(before, rows[s], dueling)[env.actions[s]] for s in slots] - np.array(y))
        each = np.where(errors < 0.3, errors**2 / 2, 0.3 * (errors - 0.15)) if "loss" in settings else errors**2 / 2
        return each @ weights[: len(slots)] if "prioritized" in settings else each.mean()

    for name in ("dense1.weights", TABLE, "dense1.biases", "dense2.weights", "dense2.biases"):
        for index, value in np.ndenumerate(before[name]):
            before[name][index] = value + 1e-6
            higher = loss()
            before[name][index] = value
            assert learner.online[name][index] == pytest.approx(value - 0.1 * (higher - loss()) / 1e-6, abs=2e-6)


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize(("ending", "value"), [(TRUNCATED, 10), (TERMINATED, 1)])
def test_one_state_is_worth_ten_if_truncated_and_one_if_terminated(script, small, ending, value, n_step):
    env = script(0, [(0, 1, *ending, {})], spaces.Discrete(1), spaces.Discrete(2))
    agent = small(env, gamma=0.9, n_step=n_step, target_every=20, optimizer=ds.SGD(0.05), epsilon=1).learn(3000)
    assert agent.q_values(0) == pytest.approx([value, value], abs=0.01)


def test_the_target_is_copied_by_steps_by_episode_or_softly(small):
    def is_in_step(agent):
        return np.array_equal(agent._learner.online.flat, agent._learner.target.flat)

    agent = small(target_every=50, train_every=1)
    assert [is_in_step(agent.learn(n)) for n in (49, 1, 1, 49)] == [False, True, False, True]
    agent = small(target_every="episode", train_every=1).learn(50)
    assert [is_in_step(agent.learn(episodes=1)), is_in_step(agent.learn(1))] == [True, False]
    agent = small(tau=0.25, train_every=1).learn(50)
    before = agent._learner.target.flat.copy()
    learner = agent.learn(1)._learner
    assert learner.target.flat == pytest.approx(0.75 * before + 0.25 * learner.online.flat, abs=1e-6)
    assert not is_in_step(agent)
