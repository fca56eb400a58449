"""PPO and SAC on Pendulum in RLtools and in Stable-Baselines3, at the settings in `bench.actors`.

RLtools compiles C++ on first use. It needs a compiler, and OpenBLAS with its headers (Debian's libopenblas-dev).
"""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium

from bench.timing import seconds
from downslope.engine.cpu import VECTOR_BYTES

_PENDULUM = """\
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
template <typename T, typename TI>
using ENVIRONMENT_FACTORY =
    rl_tools::rl::environments::Pendulum<rl_tools::rl::environments::pendulum::Specification<T, TI>>;
"""
_RLTOOLS = {
    "PPO": {"N_ENVIRONMENTS": 4, "ON_POLICY_RUNNER_STEPS_PER_ENV": 1024, "BATCH_SIZE": 256, "N_EPOCHS": 2}
    | {"GAMMA": 0.9, "ACTION_ENTROPY_COEFFICIENT": 0.0, "INITIAL_ACTION_STD": 2.0, "TOTAL_STEP_LIMIT": 1_000_000},
    "SAC": {"STEP_LIMIT": 20_000},
}
STEPS_IN_A_CALL = {"PPO": 4096, "SAC": 1}
"""Of the `step` method of RLtools' states."""


@cache
def rltools_module(algorithm: str) -> Any:
    """With its own compiled pendulum. Its `State(seed)` learns by `step()`, and its actions lie between −1 and 1."""
    folder = Path(tempfile.gettempdir()) / "rltools" / "pendulum"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "environment.h").write_text(_PENDULUM)
    # Debian's OpenBLAS does not know the newest CPUs, and its threads only slow such small products.
    best = {"OPENBLAS_NUM_THREADS": "1", "RL_TOOLS_DISABLE_MKL": "1"}
    best |= {"OPENBLAS_CORETYPE": "SkylakeX"} if VECTOR_BYTES == 64 else {}
    with patch.dict(os.environ, best), redirect_stdout(sys.stderr):
        import rltools

        env = {"path": str(folder), "action_dim": 1, "observation_dim": 3}
        options = {"interface_name": "pendulum", "enable_evaluation": False, "force_blas": True}
        return getattr(rltools, algorithm)(env, **options, **_RLTOOLS[algorithm])


def rltools_steps(algorithm: str, n_steps: int) -> Callable[[], float]:
    """Seconds a step, of a new agent."""
    module, n_calls = rltools_module(algorithm), n_steps // STEPS_IN_A_CALL[algorithm]

    def learn() -> None:
        step = module.State(0).step
        for _ in range(n_calls):
            step()

    return lambda: seconds(learn) / n_steps


def sb3_steps(algorithm: str, n_steps: int, threads: int) -> Callable[[], float]:
    """Seconds a step, after the warm-up."""
    import stable_baselines3
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv

    network = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU, "optimizer_kwargs": {"fused": True}}
    common = {"learning_rate": 0.001, "policy_kwargs": network, "seed": 0, "device": "cpu"}
    if algorithm == "PPO":
        env = DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")] * 4)
        agent = stable_baselines3.PPO("MlpPolicy", env, n_steps=1024, batch_size=256, n_epochs=2, gamma=0.9, **common)
    else:
        agent = stable_baselines3.SAC("MlpPolicy", "Pendulum-v1", batch_size=100, learning_starts=100, **common)
        agent.learn(100)

    def run() -> float:
        torch.set_num_threads(threads)
        return seconds(lambda: agent.learn(n_steps, reset_num_timesteps=False)) / n_steps

    return run
