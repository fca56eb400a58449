"""The same DQN on CartPole-v1 in Stable-Baselines3 and wholly in JAX, each written the fastest way that we know."""

from collections.abc import Callable
from itertools import pairwise

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import stable_baselines3
import torch

from bench.timing import seconds


def sb3_agent(settings: dict) -> stable_baselines3.DQN:
    return stable_baselines3.DQN(
        "MlpPolicy",
        gymnasium.make("CartPole-v1"),
        learning_rate=settings["learning_rate"],
        gamma=settings["gamma"],
        exploration_initial_eps=settings["epsilon"],
        exploration_final_eps=settings["epsilon"],
        buffer_size=settings["memory"],
        batch_size=settings["batch_size"],
        target_update_interval=settings["target_every"],
        train_freq=settings["train_every"],
        learning_starts=settings["warmup"],
        policy_kwargs={"net_arch": list(settings["hidden"]), "optimizer_kwargs": {"fused": True}},
        seed=0,
        device="cpu",
    )


def sb3_steps(settings: dict, n_steps: int, threads: int) -> Callable[[], float]:
    """Seconds a step, after the warm-up."""
    agent = sb3_agent(settings).learn(settings["warmup"])

    def run() -> float:
        torch.set_num_threads(threads)
        return seconds(lambda: agent.learn(n_steps, reset_num_timesteps=False)) / n_steps

    return run


def sb3_tuned(seed: int) -> stable_baselines3.DQN:
    """CartPole-v1 with the settings of RL Baselines3 Zoo, which train for 50,000 steps."""
    torch.set_num_threads(1)
    return stable_baselines3.DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        gamma=0.99,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256], "optimizer_kwargs": {"fused": True}},
        seed=seed,
        device="cpu",
    ).learn(50_000)


def _cart_pole(state: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
    _, x_dot, theta, theta_dot = state
    push = (20.0 * action - 10 + 0.05 * theta_dot**2 * jnp.sin(theta)) / 1.1
    theta_acc = (9.8 * jnp.sin(theta) - jnp.cos(theta) * push) / (2 / 3 - 0.05 * jnp.cos(theta) ** 2 / 1.1)
    state += 0.02 * jnp.stack([x_dot, push - 0.05 * theta_acc * jnp.cos(theta) / 1.1, theta_dot, theta_acc])
    return state, (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > np.radians(12))


def _q(layers: list, x: jax.Array) -> jax.Array:
    for weights, biases in layers[:-1]:
        x = jax.nn.relu(x @ weights + biases)
    return x @ layers[-1][0] + layers[-1][1]


def _update(layers: list, target: list, moments: tuple, batch: jax.Array, t: jax.Array, settings: dict) -> tuple:
    """A row of the batch is s, s′, the action, and whether the episode went on. Every reward is 1."""
    y = 1 + settings["gamma"] * batch[:, 9] * _q(target, batch[:, 4:8]).max(axis=1)

    def loss(layers: list) -> jax.Array:
        q = _q(layers, batch[:, :4])
        return 0.5 * jnp.mean((jnp.where(batch[:, 8] > 0, q[:, 1], q[:, 0]) - y) ** 2)

    g = jax.grad(loss)(layers)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], g)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], g)
    rate = settings["learning_rate"] * (t > 0) / (1 - 0.9 ** jnp.maximum(t, 1))
    unbias = 1 / (1 - 0.999 ** jnp.maximum(t, 1))
    return jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v * unbias) + 1e-7), layers, m, v), (m, v)


def jax_run(settings: dict, n_steps: int) -> Callable[[], np.ndarray]:
    """One `lax.scan` under `jit`, which returns each step's episode length. Its random numbers are drawn beforehand."""
    generator, size = np.random.default_rng(0), settings["memory"]
    shapes = list(pairwise([4, *settings["hidden"], 2]))
    start = [(generator.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)), np.zeros(shape[1])) for shape in shapes]
    start = jax.tree.map(jnp.float32, start)
    slots = generator.integers(
        np.minimum(np.arange(1, n_steps + 1), size)[:, None], size=(n_steps, settings["batch_size"])
    )
    draws = jnp.arange(n_steps, dtype="int32"), jnp.float32(generator.random((n_steps, 6))), jnp.int32(slots)

    def step(carry: tuple, draw: tuple) -> tuple:
        (layers, target, moments, memory, state, length), (t, noise, rows) = carry, draw
        action = jnp.where(noise[4] < settings["epsilon"], noise[5] < 0.5, _q(layers, state).argmax() > 0)
        later, has_fallen = _cart_pole(state, action)
        memory = memory.at[t % size].set(jnp.concatenate([state, later, jnp.float32(jnp.stack([action, ~has_fallen]))]))
        batch = memory.at[rows].get(mode="promise_in_bounds")
        layers, moments = _update(layers, target, moments, batch, jnp.float32(t + 1 - settings["warmup"]), settings)
        target = jax.lax.cond((t + 1) % settings["target_every"] == 0, lambda: layers, lambda: target)
        is_over = has_fallen | (length >= 499)
        state, next_length = jnp.where(is_over, 0.1 * noise[:4] - 0.05, later), jnp.where(is_over, 0, length + 1)
        return (layers, target, moments, memory, state, next_length), jnp.where(is_over, length + 1, 0)

    zeros = jax.tree.map(jnp.zeros_like, start)
    first = start, start, (zeros, zeros), jnp.zeros((size, 10), "float32"), jnp.zeros(4, "float32"), jnp.int32(0)
    scan = jax.jit(lambda first, draws: jax.lax.scan(step, first, draws)[1])
    return lambda: np.asarray(scan(first, draws))
