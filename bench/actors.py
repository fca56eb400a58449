"""PPO and SAC: how reliably they solve tasks, and how fast they step. Presets were chosen on seeds from 100 on."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean, median, stdev

import gymnasium
import numpy as np

import downslope as ds
from bench.actors_peers import STEPS_IN_A_CALL, rltools_module, rltools_steps, sb3_steps
from bench.sections import chosen_sections
from bench.timing import interleaved, machine, print_table, seconds
from downslope.engine.cpu import default_threads
from downslope.rl.envs import pendulum

COMMON = {"hidden": (64, 64), "activation": "relu", "learning_rate": 0.001, "preset": False, "evaluate_every": None}
SETTINGS = {
    "PPO": COMMON | {"n_envs": 4, "rollout": 1024, "batch_size": 256, "epochs": 2, "gamma": 0.9},
    "SAC": COMMON | {"batch_size": 100, "warmup": 100, "train_every": 1},
}
N_STEPS = {"PPO": (73 * 4096, 24 * 4096, 4096), "SAC": (10_000, 4000, 100)}  # compiled, in Python, in Stable-Baselines3
CLEANRL = {"Hopper-v4": "2,383 ± 272", "HalfCheetah-v4": "1,443 ± 46"}
FIRST_EPISODE = 1_000_000  # the seed of those that score an agent


def score(agent: ds.PPO | ds.SAC, name: str, n_episodes: int = 100) -> float:
    """The mean return in Gymnasium's own environment, by a loop that shares nothing with the agent's evaluation."""
    envs = [gymnasium.make(name) for _ in range(n_episodes)]
    seen, total = {env: env.reset(seed=FIRST_EPISODE + i)[0] for i, env in enumerate(envs)}, 0.0
    while seen:
        answers = {env: env.step(action) for env, action in zip(seen, agent.act([*seen.values()]), strict=True)}
        total += sum(answer[1] for answer in answers.values())
        seen = {env: answer[0] for env, answer in answers.items() if not (answer[2] or answer[3])}
    return total / n_episodes


def learned(algorithm: str, env: object, seed: int = 0, **settings: object) -> tuple[ds.PPO | ds.SAC, float, float]:
    """With the wall time and the CPU time of making the agent, learning and all evaluation."""
    wall, cpu = time.perf_counter(), time.process_time()
    agent = getattr(ds, algorithm)(env, seed=seed, **settings).learn()
    return agent, time.perf_counter() - wall, time.process_time() - cpu


def solve(algorithm: str, name: str, goal: float, n_seeds: int, **settings: object) -> list[str]:
    learned(algorithm, name, **settings | {"budget": 1, "score_episodes": 1})  # It compiles.
    runs = []
    for seed in range(n_seeds):
        agent, *times = learned(algorithm, name, seed, **settings)
        runs.append((score(agent, name), agent.steps, *times))
    scores, steps, walls, cpus = zip(*runs, strict=True)
    task = f"{algorithm}, {name}{'' if settings.get('preset', True) else ', no preset'}"
    figures = f"{median(scores):.1f}", f"{min(scores):.1f}", f"{median(steps):,.0f}"
    reached = f"{sum(one >= goal for one in scores)} of {n_seeds}"
    return [task, str(goal), reached, *figures, f"{median(walls):.2f}", f"{median(cpus):.2f}"]


SOLVING = {
    "pendulum": [partial(solve, algorithm, "Pendulum-v1", -200, 20) for algorithm in SETTINGS],
    "plain-pendulum": [partial(solve, one, "Pendulum-v1", -200, 5, preset=False, stop_at=-200) for one in SETTINGS],
    "cartpole": [partial(solve, "PPO", "CartPole-v1", 475, 10)],
    "acrobot": [partial(solve, "PPO", "Acrobot-v1", -100, 10)],
    "mountaincar": [partial(solve, "PPO", "MountainCarContinuous-v0", 90, 10)],
    "lunarlander": [partial(solve, "SAC", "LunarLanderContinuous-v3", 200, 10)],
}


# Against RLtools, to the same score


def reaches_goal(act: Callable) -> bool:
    """−200 on the 100 starts that `score` uses. Gymnasium's own steps would make this slow, so these are the twin's."""
    env, seen, total = ds.Pendulum(), np.zeros(3, np.float32), 0.0
    for episode in range(100):
        env.reset(seed=FIRST_EPISODE + episode)
        state, settings = env.state.tolist(), env.settings
        for _ in range(200):
            pendulum.observe(state, seen, settings)
            total += pendulum.step(state, [2 * float(act(seen)[0])], None, settings)[0]
        if total < -200 * min(100, episode + 11):  # It is too far behind to be worth the rest.
            return False
    return True


def rltools_to_goal(algorithm: str, seed: int) -> tuple[float, int]:
    """The seconds and steps of learning until a check finds the goal reached. The checks cost it no time."""
    state, n_calls = rltools_module(algorithm).State(seed), {"PPO": 1, "SAC": 250}[algorithm]
    total, steps, ends = 0.0, 0, [False]
    while not any(ends):
        began = time.perf_counter()
        ends = [state.step() for _ in range(n_calls)]
        total, steps = total + time.perf_counter() - began, steps + n_calls * STEPS_IN_A_CALL[algorithm]
        if reaches_goal(state.action):
            return total, steps
    return np.inf, steps


def race() -> None:
    def rows() -> Iterator[list[str]]:
        for algorithm in SETTINGS:
            learned(algorithm, "Pendulum-v1")
            ours, theirs = [], []
            for seed in range(20):
                agent, wall, _ = learned(algorithm, "Pendulum-v1", seed)
                ours.append((wall if agent.result.solved else np.inf, agent.steps))
                theirs.append(rltools_to_goal(algorithm, seed))
            (a, m), (b, n) = np.median(ours, axis=0), np.median(theirs, axis=0)
            yield [algorithm, f"{a:.3f}", f"{m:,.0f}", f"{b:.3f}", f"{n:,.0f}", f"{a / b:.2f}"]

    print("\nTo −200 on Pendulum, as medians of 20 seeds. Ours has its preset, and pays for its evaluation.\n")
    print_table(["", "our seconds", "our steps", "RLtools' seconds", "RLtools' steps", "ratio"], rows())


# Steps a second


def bare_steps(n_steps: int) -> float:
    env, action = gymnasium.make("Pendulum-v1"), np.ones(1, np.float32)

    def run() -> None:
        for _ in range(n_steps // 200):
            env.reset()
            for _ in range(200):
                env.step(action)

    return seconds(run) / (n_steps // 200 * 200)


def speed() -> None:
    def ours(algorithm: str, env: object, n_steps: int, precision: str) -> float:
        return learned(algorithm, env, budget=n_steps, precision=precision, **SETTINGS[algorithm])[1] / n_steps

    def rows() -> Iterator[list[str]]:
        for algorithm, (n_compiled, n_python, n_sb3) in N_STEPS.items():
            contestants = {
                "mixed": partial(ours, algorithm, "Pendulum-v1", n_compiled, "mixed"),
                "full": partial(ours, algorithm, "Pendulum-v1", n_compiled, "full"),
                "rltools": rltools_steps(algorithm, n_compiled),
                "python": partial(ours, algorithm, lambda: gymnasium.make("Pendulum-v1"), n_python, "mixed"),
                "bare": partial(bare_steps, n_python),
                **{threads: sb3_steps(algorithm, n_sb3, threads) for threads in (1, 2)},
            }
            mixed, full, rltools, python, bare, *by_threads = interleaved(contestants, 3).values()
            sb3 = min(by_threads)
            times = (f"{1e6 * one:,.2f}" for one in (mixed, full, rltools, python, bare, sb3))
            ratios = (f"{ratio:.2f}x" for ratio in (rltools / mixed, sb3 / mixed, sb3 / python, bare / python))
            yield [algorithm, *times, *ratios]

    print("\nMicroseconds a step on Pendulum, for a new agent.\n")
    times = ["mixed", "float32", "RLtools", "Python env", "bare env", "SB3"]
    print_table(["", *times, "RLtools / mixed", "SB3 / mixed", "SB3 / Python", "bare / Python"], rows())


class SlowSimulator(gymnasium.Wrapper):
    """Pendulum, with a millisecond of work in each step."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Pendulum-v1"))

    def step(self, action: np.ndarray) -> tuple:
        end = time.thread_time() + 0.001
        while time.thread_time() < end:
            pass
        return super().step(action)


def processes() -> None:
    def run(are_apart: bool) -> float:
        settings = {"n_envs": default_threads(), "processes": are_apart, "budget": 2048, "evaluate_every": None}
        agent, wall, _ = learned("PPO", SlowSimulator, preset=False, **settings)
        agent.close()
        return wall

    together, apart = interleaved({flag: partial(run, flag) for flag in (False, True)}, 1).values()
    print(f"\nPPO in a simulator of 1 ms a step, with one for each core: processes=True is {together / apart:.2f}x.")


def mujoco() -> None:
    def rows() -> Iterator[list[str]]:
        for name, published in CLEANRL.items():
            agents, *times = zip(*(learned("PPO", name, seed, evaluate_every=None) for seed in range(3)), strict=True)
            training = [agent.episodes.returns[-100:].mean() for agent in agents]
            greedy = [score(agent, name, 10) for agent in agents]
            returns = (f"{mean(x):,.0f} ± {stdev(x):,.0f} {[*map(round, x)]}" for x in (training, greedy))
            yield [name, published, *returns, *(f"{median(each):.0f}" for each in times)]

    print("\nA million steps of PPO with its defaults, on three seeds.\n")
    print_table(["", "CleanRL", "last 100 episodes", "10 greedy episodes", "seconds", "CPU seconds"], rows())


OTHERS = {"race": race, "speed": speed, "processes": processes, "mujoco": mujoco}


def main() -> None:
    chosen = chosen_sections(__doc__, [*SOLVING, *OTHERS])
    warnings.filterwarnings("ignore", "Nothing was learned|.*is out of date")
    print(f"{machine()}.\n")
    if solving := [row for name in chosen for row in SOLVING.get(name, ())]:
        header = ["task".ljust(32), "goal", "reached", "median score", "lowest score", "median steps", "seconds", "CPU"]
        print_table(header, (row() for row in solving))
    for name in chosen:
        if name in OTHERS:
            OTHERS[name]()


if __name__ == "__main__":
    main()
