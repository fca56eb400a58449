"""Deep Q-learning: how reliably it solves tasks, and how fast it steps. Presets were chosen on other seeds."""

import subprocess
import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from time import process_time
from types import FunctionType

import gymnasium
import numpy as np

import downslope as ds
from bench.sections import chosen_sections
from bench.timing import interleaved, machine, print_table, seconds
from downslope.rl.envs import cart_pole

CLASSIC = {
    "hidden": (16, 16),
    "learning_rate": 0.003,
    "gamma": 0.95,
    "epsilon": 0.05,
    "memory": 2000,
    "batch_size": 128,
}
CLASSIC |= {"target_every": 3000, "train_every": 1, "warmup": 128, "n_step": 1, "double": False, "dueling": False}
NETWORKS = {"16-16, batch 128": CLASSIC, "64-64, batch 32": CLASSIC | {"hidden": (64, 64), "batch_size": 32}}
HEADER = ["environment", "goal", "reached", "median score", "lowest score", "median steps", "median seconds"]


def score(act: Callable, name: str, n_episodes: int = 100) -> float:
    """The mean return in Gymnasium's own environment, by a loop that shares nothing with the agent's evaluation."""
    env, total = gymnasium.make(name, max_episode_steps=gymnasium.spec(name).max_episode_steps or 1000), 0.0
    for episode in range(n_episodes):
        (observation, info), is_over = env.reset(seed=1_000_000 + episode), False
        while not is_over:
            observation, reward, terminated, truncated, info = env.step(act(observation, info.get("action_mask")))
            total, is_over = total + reward, terminated or truncated
    return total / n_episodes


def summary(name: str, goal: object, runs: list[tuple[bool, float, int, float]]) -> list[str]:
    reached, scores, steps, times = zip(*runs, strict=True)
    figures = f"{median(scores):.2f}", f"{min(scores):.2f}", f"{median(steps):,.0f}", f"{median(times):.2f}"
    return [name, str(goal), f"{sum(reached)} of {len(runs)}", *figures]


def learned(env: object, seed: int, preset: bool) -> tuple[ds.DQN, float]:
    """The CPU time, on one thread, covers making the agent, learning and all evaluation, with the kernels compiled."""
    ds.DQN(env, preset=preset, score_episodes=1, episode_cap=10, warmup=0).learn(10)
    began = process_time()
    return ds.DQN(env, seed=seed, preset=preset).learn(threads=1), process_time() - began


def solve(name: str, goal: float, n_seeds: int, preset: bool = True, n_episodes: int = 100) -> list[str]:
    runs = []
    for seed in range(n_seeds):
        agent, time = learned(name, seed, preset)
        mean = score(agent.act, name, n_episodes)
        runs.append((mean >= goal, mean, agent.steps, time))
    return summary(name + ("" if preset else ", no preset"), goal, runs)


def mazes() -> list[str]:
    runs = []
    for seed in range(10):
        maze = ds.Maze.random(9, 9, seed=seed)
        (agent, time), cell, total = learned(maze, seed, preset=False), maze.reset()[0], 0.0
        for _ in range(maze.shortest):
            cell, reward, *_ = maze.step(agent.act(cell))
            total += reward
        runs.append((maze.cell == (8, 8) and total == maze.shortest, total, agent.steps, time))
    return summary("random 9×9 mazes, no preset", "shortest path", runs)


def stable_baselines() -> list[str]:
    from bench.dqn_peers import sb3_tuned

    runs = []
    for seed in range(3):
        began = process_time()
        agent, time = sb3_tuned(seed), process_time() - began
        mean = score(
            lambda observation, _, agent=agent: agent.predict(observation, deterministic=True)[0], "CartPole-v1"
        )
        runs.append((mean >= 475, mean, agent.num_timesteps, time))
    return summary("CartPole-v1, Stable-Baselines3 tuned", 475, runs)


SOLVING = {
    "cartpole": lambda: solve("CartPole-v1", 475, 20),
    "acrobot": lambda: solve("Acrobot-v1", -100, 10),
    "mountaincar": lambda: solve("MountainCar-v0", -110, 10),
    "lunarlander": lambda: solve("LunarLander-v3", 200, 5),
    "plain-cartpole": lambda: solve("CartPole-v1", 475, 5, preset=False),
    "taxi": lambda: solve("Taxi-v4", 7, 5, preset=False, n_episodes=1000),
    "cliff": lambda: solve("CliffWalking-v1", -17, 5, preset=False),
    "mazes": mazes,
    "sb3": stable_baselines,
}


def users_cart_pole() -> ds.Environment:
    """The built-in functions as if a user had written them, so with their indices checked."""
    reset, step = (
        FunctionType(f.__code__, {**f.__globals__, "__name__": "user"}) for f in (cart_pole.reset, cart_pole.step)
    )
    settings = cart_pole.CartPoleV1().settings._asdict()
    return ds.Environment(reset, step, n_state=4, n_actions=2, settings=settings, max_steps=500)


def speed_rows() -> Iterator[list[str]]:
    from bench.dqn_peers import jax_run, sb3_steps

    for name, settings in NETWORKS.items():
        scan, agents = jax_run(settings, 20_000), []

        def ours(env: object, settings: dict = settings, agents: list = agents) -> float:
            agents.append(ds.DQN(env, preset=False, **settings))
            return seconds(lambda: agents[-1].learn(20_000, evaluate_every=None)) / 20_000

        contestants = {
            "compiled": lambda: ours("CartPole-v1"),
            "user's": lambda: ours(users_cart_pole()),
            "python": lambda: ours(gymnasium.make("CartPole-v1")),
            "jax": lambda scan=scan: seconds(scan) / 20_000,
            **{threads: sb3_steps(settings, 1000, threads) for threads in (1, 2)},
        }
        compiled, users, python, jax, *by_threads = interleaved(contestants).values()
        sb3, lengths = min(by_threads), scan()
        yield [
            name,
            *(f"{1 / time:,.0f}" for time in (compiled, users, python, sb3, jax)),
            *(f"{ratio:.1f}x" for ratio in (sb3 / compiled, jax / compiled, sb3 / python)),
            f"{agents[0].episodes.lengths[-20:].mean():.0f} and {lengths[np.nonzero(lengths)][-20:].mean():.0f}",
        ]


def speed() -> None:
    print("\nSteps a second on CartPole-v1, each with an update. The last column shows that ours and JAX both learn.\n")
    ratios = ["built in / SB3", "built in / JAX", "Python / SB3"]
    print_table(
        ["network", "built in", "user's", "Python env", "SB3", "JAX scan", *ratios, "last lengths"], speed_rows()
    )


def memory() -> None:
    print()
    for prioritized in (False, True):
        settings = {"hidden": (4,), "train_every": 1000, "prioritized": prioritized, "evaluate_every": None}
        ds.DQN("CartPole-v1", **settings).learn(2000)
        tracemalloc.start()
        agent = ds.DQN("CartPole-v1", memory=1_000_000, **settings).learn(1_000_000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        kind = "prioritized" if prioritized else "uniform"
        sizes = f"{agent.replay_bytes / 1e6:.1f} MB; peak with the log of episodes: {peak / 1e6:.1f} MB"
        print(f"A million transitions, {kind}: {sizes}")


def exactness() -> None:
    print("\nThe twins against Gymnasium, and each variant's targets against values worked out by hand:", flush=True)
    tests = [
        Path(__file__).parents[1] / "tests" / "rl" / name for name in ("envs/test_twins.py", "dqn/test_targets.py")
    ]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], check=True)


OTHERS = {"speed": speed, "memory": memory, "exactness": exactness}


def main() -> None:
    chosen = chosen_sections(__doc__, [*SOLVING, *OTHERS])
    warnings.filterwarnings("ignore", "The environment has no time limit")
    print(f"{machine()}.\n")
    if solving := [SOLVING[name] for name in chosen if name in SOLVING]:
        print_table([HEADER[0].ljust(36), *HEADER[1:]], (row() for row in solving))
    for name in chosen:
        if name in OTHERS:
            OTHERS[name]()


if __name__ == "__main__":
    main()
