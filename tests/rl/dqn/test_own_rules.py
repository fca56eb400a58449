"""A user's own target, exploration rule, schedule and loss, and what an agent shows of its insides."""

import pickle

import numpy as np
import pytest
from gymnasium import spaces
from scipy import special, stats

import downslope as ds
from downslope import ops


def double(batch, online, target):
    best = ops.argmax(online(batch.next_state), where=batch.allowed)
    return batch.reward + batch.discount * ops.pick(target(batch.next_state), best)


def boltzmann(q, step):
    return q / 2 - ops.log(-ops.log(ops.random(q)))


def weights(agent):
    return agent.online_network.parameters.flat.tobytes()


def test_a_users_double_dqn_equals_the_built_in_one(small):
    own = small(target=double, double=False, loss=lambda q, y: 0.5 * (q - y) ** 2).learn(400)
    assert weights(own) == weights(small(double=True).learn(400)) != weights(small(double=False).learn(400))


def test_own_rules_resume_from_a_file_without_their_code(small, tmp_path):
    rules = {"target": double, "explore": boltzmann, "epsilon": lambda step: 0.5 * 0.99**step, "activation": ops.sin}
    agent = small(**rules, loss=lambda q, y: abs(q - y)).learn(200)
    agent.save(tmp_path / "agent.safetensors")
    twins = ds.load(tmp_path / "agent.safetensors"), pickle.loads(pickle.dumps(agent))
    assert {weights(one.learn(200)) for one in twins} == {weights(agent.learn(200))}
    assert agent.epsilon == pytest.approx(0.5 * 0.99**400)


def test_an_exploration_rule_and_a_schedule_govern_the_actions(script, small):
    def actions(**settings):
        env = script(0, [(0, 0, False, False, {})], spaces.Discrete(1))
        agent = small(env, hidden=(), dueling=False, optimizer=ds.SGD(0), **settings)
        agent._learner.online["inputs.table"][:] = [0, 1, 3]
        return np.array(agent.learn(3000, evaluate_every=None).memory.action)

    found = actions(explore=boltzmann, memory=5000)
    assert stats.chisquare(np.bincount(found), len(found) * special.softmax([0, 0.5, 1.5])).pvalue > 0.001
    found = actions(epsilon=lambda step: step < 1500, memory=5000)
    assert (set(found[:1500]), set(found[1500:])) == ({0, 1, 2}, {2})


def test_the_memory_and_the_target_network_can_be_read(script, small):
    answers = [(1, 1, False, False, {}), (2, 2, False, False, {}), (3, 4, True, False, {})]
    env = script(0, answers, spaces.Discrete(4))
    memory = small(env, memory=4, n_step=2, gamma=0.5, warmup=1).learn(5, evaluate_every=None).memory
    assert memory.state[:, 0].tolist() == [1, 2, 0, 1]
    assert (memory.reward.tolist(), memory.discount.tolist()) == ([4, 4, 2, 2], [0, 0, 0.25, 0.5])
    assert (memory.next_state[2:, 0].tolist(), memory.action.tolist()) == ([2, 2], env.actions[1:5])
    agent = small(target_every=100, train_every=1).learn(200)
    copied = agent.online_network.parameters.flat.tobytes()
    assert agent.learn(50).target_network.parameters.flat.tobytes() == copied != weights(agent)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"target": lambda batch, online, target: target(batch.next_state)},
            r"shape \(rows, 1\), and gives \(rows, 2\)",
        ),
        ({"target": lambda batch, online, target: target(batch.reward)}, "takes states"),
        ({"epsilon": lambda step: max(0.1, 1 - step / 100)}, "ops.maximum"),
        ({"epsilon": lambda step: 1 - step / 100}, "from 0 to 1"),
        ({"explore": "boltzmann"}, "must be a function"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ds.InputError, match=message):
        ds.DQN("CartPole-v1", **settings)
