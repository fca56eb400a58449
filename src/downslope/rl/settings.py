"""The settings of each algorithm, checked on creation, and its presets for well-known environments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Literal

from downslope import checks
from downslope.checks import count
from downslope.errors import InputError
from downslope.nn.losses import CrossEntropy, Poisson
from downslope.nn.optimizers import Adam
from downslope.rl.common_settings import AgentSettings, Check, count_or_off, count_up_to, flag, positive_or_off, share

PRESETS: dict[str, dict[str, Any]] = {
    "CartPole-v1": {"scale_inputs": True, "epsilon": (1.0, 0.05, 20_000), "target_every": 200, "evaluate_every": 2500},
    "Acrobot-v1": {"epsilon": (1.0, 0.05, 20_000), "target_every": 200},
    # Random actions never reach the flag. What does is a greedy policy that is still too hopeful of the unknown.
    "MountainCar-v0": {"epsilon": (1.0, 0.002, 2000), "target_every": 1000, "n_step": 8, "dueling": False},
    "LunarLander-v3": {
        "gamma": 0.995,
        "train_every": 1,
        "target_every": 250,
        "evaluate_every": 10_000,
        "budget": 500_000,
    },
    # The registered threshold, 8, is above the optimum. It takes many episodes to try most of the 300 starts.
    "Taxi-v4": {"stop_at": 7.5, "score_episodes": 1000},
    # Longer returns count the falls of exploration, and so teach a detour.
    "CliffWalking-v1": {"n_step": 1, "stop_at": -13, "episode_cap": 1000},
}
"""By environment, DQN's settings that differ from the defaults. What the caller passes comes first."""

PPO_PRESETS: dict[str, dict[str, Any]] = {
    "CartPole-v1": {"evaluate_every": 4096},
    "Pendulum-v1": {"stop_at": -200, "gamma": 0.98, "gae_lambda": 0.85, "evaluate_every": 4096}
    | {"hidden": (32, 32), "activation": "relu", "learning_rate": 0.003, "initial_std": 1.5}
    | {"n_envs": 16, "rollout": 64, "batch_size": 128, "epochs": 4},
}
SAC_PRESETS: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"stop_at": -200, "gamma": 0.98, "evaluate_every": 256}
    | {"learning_rate": 0.005, "tau": 0.05, "batch_size": 64, "warmup": 200},
    "LunarLanderContinuous-v3": {"n_step": 3, "learning_rate": 0.002, "tau": 0.01, "evaluate_every": 10_000},
}


def _function(name: str, value: Any) -> Any:
    if not (value is None or callable(value)):
        raise InputError(f"{name} must be a function of traced values, or None, not {value!r}.")
    return value


def _epsilon(name: str, value: Any) -> Any:
    if callable(value):
        return value
    if not isinstance(value, list | tuple):
        return share(name, value)
    if len(value) != 3:
        raise InputError(f"epsilon must be a number, (start, end, steps) or a function of the step, not {value!r}.")
    return share(name, value[0]), share(name, value[1]), count("The steps of epsilon", value[2])


def _target_every(name: str, value: Any) -> Any:
    if isinstance(value, str) and value != "episode":
        raise InputError(f'target_every must be a number of steps, "episode" or None, not {value!r}.')
    return value if isinstance(value, str) else count_or_off(name, value)


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(AgentSettings):
    """Of an algorithm that learns from a replay memory."""

    n_step: int = 3
    memory: int | None = 100_000
    warmup: int = 1000
    train_every: int = 2
    train_repeats: int = 1
    tau: float = 1.0

    _checks: ClassVar[dict[str, Check]] = AgentSettings._checks | {
        "n_step": partial(count_up_to, 10_000),
        "memory": count_or_off,
        "warmup": lambda name, value: count(name, value, least=0),
        "train_every": count,
        "train_repeats": partial(count_up_to, 10**7),  # Nothing can interrupt them.
        "tau": lambda name, value: checks.number(name, value, above=0, most=1),
    }
    _other_names: ClassVar[dict[str, str]] = AgentSettings._other_names | {
        "buffer_size": "memory",
        "learning_starts": "warmup",
        "train_freq": "train_every",
        "gradient_steps": "train_repeats",
        "n_steps": "n_step",
    }

    @property
    def first_update(self) -> int:
        return (self.warmup // self.train_every + 1) * self.train_every

    def before_first_update(self) -> str:
        return f"a warm-up of {self.warmup:,}. Learn for more steps, or lower warmup."


@dataclass(frozen=True, kw_only=True)
class DQNSettings(ReplaySettings):
    """Every keyword of `DQN`. docs/dqn.md explains each."""

    dueling: bool = True
    scale_inputs: bool | Literal["auto"] = "auto"
    loss: Any = "squared_error"
    double: bool = True
    target: Any = None
    epsilon: Any = (1.0, 0.02, 10_000)
    explore: Any = None
    target_every: int | Literal["episode"] | None = 500
    prioritized: bool = False
    priority_alpha: float = 0.6
    priority_beta: float = 0.4

    _checks: ClassVar[dict[str, Check]] = ReplaySettings._checks | {
        **dict.fromkeys(("dueling", "double", "prioritized"), flag),
        **dict.fromkeys(("priority_alpha", "priority_beta"), share),
        **dict.fromkeys(("target", "explore"), _function),
        "scale_inputs": lambda name, value: value if value == "auto" else flag(f'{name}, unless it is "auto",', value),
        "epsilon": _epsilon,
        "target_every": _target_every,
    }
    _other_names: ClassVar[dict[str, str]] = ReplaySettings._other_names | {
        "target_update_interval": "target_every",
        **dict.fromkeys(("exploration_fraction", "exploration_initial_eps", "exploration_final_eps"), "epsilon"),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.loss, CrossEntropy | Poisson):
            raise InputError(f'The loss "{self.loss.name}" does not suit Q-values. Use "squared_error" or "huber".')
        if self.prioritized and self.memory is None:
            raise InputError("prioritized=True needs a replay memory, and memory is None.")
        if self.tau < 1 and self.target_every is None:
            raise InputError("tau moves the target network, and target_every=None turns that network off.")

    @classmethod
    def _implied_by(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        implied = {"target_every": 1} if given.get("tau", 1) != 1 else {}
        if given.get("explore") is not None:
            implied |= {"epsilon": 0}
        if given.get("memory", 1) in (None, 0):
            implied |= {"train_every": 1, "prioritized": False}
        return implied


@dataclass(frozen=True, kw_only=True)
class PPOSettings(AgentSettings):
    """Every keyword of `PPO`. docs/ppo-sac.md explains each."""

    activation: Any = "tanh"
    optimizer: Any = field(default_factory=lambda: Adam(0.0003, epsilon=1e-5))
    clip_norm: float | None = 0.5
    rollout: int = 2048
    epochs: int = 10
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    value_weight: float = 0.5
    entropy_weight: float = 0.0
    target_kl: float | None = None
    initial_std: float = 1.0
    scale_inputs: bool = True
    scale_rewards: bool = True
    budget: int = 1_000_000
    evaluate_every: int | None = 20_000

    _checks: ClassVar[dict[str, Check]] = AgentSettings._checks | {
        **dict.fromkeys(("scale_inputs", "scale_rewards"), flag),
        **dict.fromkeys(("value_weight", "entropy_weight"), partial(checks.number, least=0)),
        **dict.fromkeys(("clip_range", "initial_std"), partial(checks.number, above=0, most=1e6)),
        "rollout": count,
        "epochs": partial(count_up_to, 10_000),  # Nothing can interrupt them.
        "gae_lambda": share,
        "target_kl": positive_or_off,
    }
    _other_names: ClassVar[dict[str, str]] = AgentSettings._other_names | {
        "n_steps": "rollout",
        "n_epochs": "epochs",
        "vf_coef": "value_weight",
        "ent_coef": "entropy_weight",
        "log_std_init": "initial_std",
    }

    @classmethod
    def of(cls, given: Mapping[str, Any], preset: Mapping[str, Any]) -> "PPOSettings":
        """Unless `rollout` is given, more environments share out as many steps in all, down to 32 each."""
        usual = preset.get("n_envs", cls.n_envs) * preset.get("rollout", cls.rollout)
        shared = {"rollout": max(32, usual // count("n_envs", given["n_envs"]))} if "n_envs" in given else {}
        return super().of(given, {**preset, **shared})

    @property
    def first_update(self) -> int:
        return self.n_envs * self.rollout

    def before_first_update(self) -> str:
        return f"a rollout of {self.first_update:,}. Learn for more steps, or lower rollout."


@dataclass(frozen=True, kw_only=True)
class SACSettings(ReplaySettings):
    """Every keyword of `SAC`. docs/ppo-sac.md explains each."""

    batch_size: int = 128
    n_step: int = 1
    memory: int | None = 1_000_000
    train_every: int = 1
    tau: float = 0.005
    temperature: float = 0.01
    target_entropy: float | Literal["auto"] | None = "auto"
    scale_inputs: bool = True
    scale_rewards: bool = True

    _checks: ClassVar[dict[str, Check]] = ReplaySettings._checks | {
        **dict.fromkeys(("scale_inputs", "scale_rewards"), flag),
        "memory": count,
        "temperature": partial(checks.number, above=0, most=1e6),
        "target_entropy": lambda name, value: value if value in (None, "auto") else checks.number(name, value),
    }
    _other_names: ClassVar[dict[str, str]] = ReplaySettings._other_names | {"ent_coef": "temperature"}
