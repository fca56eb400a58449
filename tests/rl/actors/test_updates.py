"""Whole updates against NumPy in float64, with gradients by central differences."""

from functools import partial

import numpy as np
import pytest
from diary import Diarist, columns
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scipy.special import log_softmax
from scipy.stats import norm

import downslope as ds
from downslope import ops

COMMON = {"hidden": (5,), "activation": "tanh", "gamma": 0.8, "evaluate_every": None}
UNBOUNDED = spaces.Box(-np.inf, np.inf, (2,), np.float64)


def shaken(*networks):
    generator = np.random.default_rng(0)
    for network in networks:
        for name in sorted(network):
            if not name.startswith("inputs"):
                network[name][...] += generator.normal(0, 0.3, network[name].shape)
    return [{name: np.array(network[name], float) for name in network} for network in networks]


def forward(w, name, x):
    return np.tanh(x @ w[f"{name}1.weights"] + w[f"{name}1.biases"]) @ w[f"{name}2.weights"] + w[f"{name}2.biases"]


def descended(w, loss, rate, clip_norm=np.inf):
    slopes = {name: np.zeros_like(array) for name, array in w.items() if not name.startswith("inputs")}
    for name, slope in slopes.items():
        for at in np.ndindex(slope.shape):
            nudge = np.zeros_like(slope)
            nudge[at] = 1e-6
            slope[at] = (loss(w | {name: w[name] + nudge}) - loss(w | {name: w[name] - nudge})) / 2e-6
    rate *= min(1, clip_norm / np.sqrt(sum((slope**2).sum() for slope in slopes.values())))
    return w | {name: w[name] - rate * slope for name, slope in slopes.items()}


def assert_close(found, expected):
    for name in expected.keys() - {"inputs.centre", "inputs.gain"}:
        np.testing.assert_allclose(found[name], expected[name], atol=2e-5, err_msg=name)


# PPO


def gaussian(w, z, steps):
    law = norm(z, np.exp(w["spread.log_std"]))
    return law.logpdf(steps.action).sum(axis=1), law.entropy().sum(axis=1)


def categorical(sizes, w, z, steps):
    z = np.where(steps.allowed.reshape(len(z), -1), z, -1e4)
    parts = [log_softmax(part, axis=1) for part in np.split(z, np.cumsum(sizes)[:-1], axis=1)]
    taken = steps.action.reshape(len(z), -1).astype(int).T
    log_p = sum(part[np.arange(len(z)), values] for part, values in zip(parts, taken, strict=True))
    return log_p, -sum((np.exp(part) * part).sum(axis=1) for part in parts)


def ppo_by_hand(w, diary, law, scale=lambda x: x, reward_factor=1):
    """Three steps on the whole rollout. Each step's successor is found by its observation."""
    steps = columns(diary)
    x = scale(steps.state)
    value, next_value = (forward(w, "critic", rows)[:, 0] for rows in (x, scale(steps.next_state)))
    A = reward_factor * steps.reward + 0.8 * next_value * (1 - steps.terminated) - value
    for t in reversed(range(len(A))):
        A[t] += 0.8 * 0.7 * A[(steps.state == steps.next_state[t]).all(axis=1)].sum()
    target, A, old = A + value, (A - A.mean()) / A.std(), law(w, forward(w, "actor", x), steps)[0]

    def loss(w):
        log_p, entropy = law(w, forward(w, "actor", x), steps)
        ratio = np.exp(log_p - old)
        gain = np.minimum(ratio * A, ratio.clip(0.95, 1.05) * A)
        return np.mean(-gain + 0.3 * (forward(w, "critic", x)[:, 0] - target) ** 2 - 0.1 * entropy)

    for _ in range(3):
        w = descended(w, loss, 0.4, clip_norm=0.6)
    assert 0 < np.mean(abs(np.exp(law(w, forward(w, "actor", x), steps)[0] - old) - 1) > 0.05) < 1
    assert steps.terminated.sum() * steps.truncated.sum() > 0
    return w


def ppo(env, **settings):
    usual = {"rollout": 36, "batch_size": 36, "epochs": 3, "optimizer": ds.SGD(0.4), "clip_norm": 0.6}
    usual |= {"gae_lambda": 0.7, "clip_range": 0.05, "value_weight": 0.3, "entropy_weight": 0.1}
    return ds.PPO(env, **COMMON | usual | {"scale_inputs": False, "scale_rewards": False} | settings)


@pytest.mark.parametrize(
    ("space", "masked", "law"),
    [
        (UNBOUNDED, (), gaussian),
        (spaces.Discrete(4), [4], partial(categorical, [4])),
        (spaces.MultiDiscrete([3, 4]), [3, 4], partial(categorical, [3, 4])),
        (spaces.MultiBinary(3), (), partial(categorical, [2, 2, 2])),
    ],
)
def test_ppo(space, masked, law):
    agent = ppo(Diarist(diary := [], space, masked))
    (before,) = shaken(agent._learner.online)
    assert agent.learn(36).updates == 3
    assert_close(agent._learner.online, ppo_by_hand(before, diary, law))


def baselines_vector(makers):
    return pytest.importorskip("stable_baselines3.common.vec_env").DummyVecEnv(makers)


MANY = {
    "n_envs": lambda makers: makers[0],
    **{mode.name: partial(SyncVectorEnv, autoreset_mode=mode) for mode in AutoresetMode},
    "baselines": baselines_vector,
}


@pytest.mark.parametrize("kind", MANY)
def test_ppo_in_many_environments_bootstraps_true_last_observations_and_joins_no_episodes(kind):
    agent = ppo(MANY[kind]([partial(Diarist, diary := [], UNBOUNDED)] * 3), n_envs=3, rollout=12)
    (before,) = shaken(agent._learner.online)
    assert agent.learn(36).steps == len(diary)
    assert_close(agent._learner.online, ppo_by_hand(before, diary[:36], gaussian))


def test_ppo_with_scaled_inputs_and_rewards():
    agent = ppo(Diarist(diary := [], UNBOUNDED), scale_inputs=True, scale_rewards=True)
    (before,) = shaken(agent._learner.online)
    agent.learn(36)
    steps, returns = columns(diary), [0]
    seen = np.unique(np.vstack([steps.state, steps.next_state]), axis=0)
    for t, reward in enumerate(steps.reward):
        returns.append(reward + 0.8 * returns[-1] * (t > 0 and not (steps.terminated + steps.truncated)[t - 1]))
    factor = 1 / np.hypot(np.std(returns[1:]), np.mean(returns[1:]) / 10)
    expected = ppo_by_hand(before, diary, gaussian, lambda x: (x - seen.mean(axis=0)) / seen.std(axis=0), factor)
    assert_close(agent._learner.online, expected)


def test_ppo_stops_its_epochs_past_the_target_kl():
    updates = [ppo(Diarist([], UNBOUNDED), epochs=9, target_kl=kl).learn(36).updates for kl in (1e-7, 10)]
    assert updates == [2, 9]


# SAC


def test_sac(monkeypatch):
    """The noise is made a function of the mean, so that it is known here."""
    monkeypatch.setattr(ops, "random", lambda like: ops.constant(0.5 + 0.45 * ops.sin(3 * like)))
    low, high = np.array([-1.0, 10]), np.array([3.0, 11])
    settings = {"warmup": 39, "batch_size": 24, "optimizer": ds.SGD(0.2), "tau": 0.3, "temperature": 0.7}
    settings |= {"scale_inputs": False, "scale_rewards": False}
    agent = ds.SAC(Diarist(diary := [], spaces.Box(low, high, dtype=float)), **COMMON | settings)
    learner = agent._learner
    actor, critics, targets = shaken(learner.online, learner.critics, learner.targets)
    assert agent.learn(40).updates == 1
    by_state = {entry.state.tobytes(): entry for entry in diary}
    batch = columns([by_state[state.tobytes()] for state in learner.memory.observations[learner.sample.slots]])
    assert batch.terminated.sum() * batch.truncated.sum() > 0

    def q(w, state, action):
        return np.hstack([forward(w, f"{name}_critic", np.hstack([state, action])) for name in ("first", "second")])

    def draw(w, state):
        uniform = 0.5 + 0.45 * np.sin(3 * forward(actor, "actor", state)[:, :2])
        mean, log_std = np.split(forward(w, "actor", state), 2, axis=1)
        u = mean + np.exp(log_std) * np.sqrt(-2 * np.log(1 - uniform)) * np.cos(2 * np.pi * uniform)
        return np.tanh(u), (norm.logpdf(u, mean, np.exp(log_std)) + 2 * np.log(np.cosh(u))).sum(axis=1)

    alpha, (next_action, next_log_pi) = np.exp(actor["temperature.log"]), draw(actor, batch.next_state)
    later = q(targets, batch.next_state, next_action).min(axis=1) - alpha * next_log_pi
    y, taken = batch.reward + 0.8 * (1 - batch.terminated) * later, 2 * (batch.action - low) / (high - low) - 1
    critics = descended(critics, lambda w: 0.5 * ((q(w, batch.state, taken) - y[:, None]) ** 2).mean(0).sum(), 0.2)

    def actor_loss(w):
        action, log_pi = draw(w, batch.state)
        of_alpha = -w["temperature.log"][0] * (draw(actor, batch.state)[1] - 2)
        return np.mean(alpha * log_pi - q(critics, batch.state, action).min(axis=1) + of_alpha)

    assert_close(learner.critics, critics)
    assert_close(learner.online, descended(actor, actor_loss, 0.2))
    assert_close(learner.targets, {name: 0.7 * targets[name] + 0.3 * critics[name] for name in targets})
