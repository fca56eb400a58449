"""The settings of a DQN run, checked on creation, and the presets for well-known environments."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from downslope import checks
from downslope.checks import count
from downslope.errors import InputError, suggestion
from downslope.nn.activations import Activation, Softmax
from downslope.nn.formulas import Formula
from downslope.nn.losses import CrossEntropy, Loss, Poisson
from downslope.nn.optimizers import Adam, Optimizer
from downslope.nn.rules import Rule, Rules
from downslope.pickling import PubliclyNamed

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
"""By environment, the settings that differ from the defaults. What the caller passes comes first."""

_RULES: dict[str, type[Rule]] = {"activation": Activation, "optimizer": Optimizer, "loss": Loss}
_OWN = "target", "explore", "epsilon"  # These may be functions of traced values.


@dataclass(frozen=True)
class DQNSettings(PubliclyNamed):
    """Every keyword of `DQN`. All counts are in steps of the environment. docs/dqn.md explains each."""

    hidden: tuple[int, ...] = (64, 64)
    activation: Any = "relu"
    dueling: bool = True
    scale_inputs: bool | Literal["auto"] = "auto"

    optimizer: Any = field(default_factory=lambda: Adam(0.001))
    loss: Any = "squared_error"
    clip_norm: float | None = None
    gamma: float = 0.99
    n_step: int = 3
    double: bool = True
    target: Any = None

    epsilon: Any = (1.0, 0.02, 10_000)
    explore: Any = None
    memory: int | None = 100_000
    batch_size: int = 64
    warmup: int = 1000
    train_every: int = 2
    train_repeats: int = 1
    target_every: int | Literal["episode"] | None = 500
    tau: float = 1.0
    prioritized: bool = False
    priority_alpha: float = 0.6
    priority_beta: float = 0.4

    budget: int = 300_000
    evaluate_every: int | None = 5000
    evaluation_episodes: int = 10
    score_episodes: int = 100
    stop_at: float | Literal["threshold"] | None = "threshold"
    episode_cap: int = 10_000
    own_rewards: bool = True

    def __post_init__(self) -> None:
        for name in _CHECKS:
            object.__setattr__(self, name, _CHECKS[name](name, getattr(self, name)))
        if isinstance(self.activation, Softmax):
            raise InputError("softmax cannot be a hidden activation.")
        if isinstance(self.loss, CrossEntropy | Poisson):
            raise InputError(f'The loss "{self.loss.name}" does not suit Q-values. Use "squared_error" or "huber".')
        if self.prioritized and self.memory is None:
            raise InputError("prioritized=True needs a replay memory, and memory is None.")
        if self.tau < 1 and self.target_every is None:
            raise InputError("tau moves the target network, and target_every=None turns that network off.")

    @property
    def first_update(self) -> int:
        """The step at which it comes."""
        return (self.warmup // self.train_every + 1) * self.train_every

    @classmethod
    def of(cls, given: Mapping[str, Any], preset: Mapping[str, Any]) -> "DQNSettings":
        known = [*_CHECKS, "learning_rate"]
        for name in given:
            if name not in known:
                hint = f'Here it is "{_OTHER_NAMES[name]}".' if name in _OTHER_NAMES else suggestion(name, known)
                raise InputError(f'DQN has no setting "{name}". {hint}')
        implied = {"target_every": 1} if given.get("tau", 1) != 1 else {}
        if given.get("explore") is not None:
            implied |= {"epsilon": 0}
        if given.get("memory", 1) in (None, 0):
            implied |= {"train_every": 1, "prioritized": False}
        chosen = {**preset, **implied, **given}
        if "learning_rate" in chosen:
            optimizer = Optimizer.resolve(chosen.get("optimizer", "adam"))
            chosen["optimizer"] = type(optimizer)(**{**vars(optimizer), "learning_rate": chosen.pop("learning_rate")})
        return cls(**chosen)

    def describe(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {
            name: value.describe() if isinstance(value, Rule | Formula) else value for name, value in values.items()
        }

    @classmethod
    def restore(cls, description: Mapping[str, Any], rules: Rules) -> "DQNSettings":
        if odd := description.keys() ^ _CHECKS.keys():
            raise InputError(f"the setting {min(odd)} is missing or unknown")
        restored = {name: family.restore(description[name], rules) for name, family in _RULES.items()}
        formulas = {name: Formula.restore(description[name]) for name in _OWN if isinstance(description[name], Mapping)}
        return cls(**{**description, **restored, **formulas})


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _share(name: str, value: Any) -> float:
    return checks.number(name, value, least=0, most=1)


def _count_or_off(name: str, value: Any) -> int | None:
    return None if value is None or (isinstance(value, Real) and value == 0) else count(name, value)


def _hidden(name: str, value: Any) -> tuple[int, ...]:
    widths = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return tuple(checks.whole("Each hidden layer's width", width) for width in widths)


def _function(name: str, value: Any) -> Any:
    if not (value is None or callable(value)):
        raise InputError(f"{name} must be a function of traced values, or None, not {value!r}.")
    return value


def _epsilon(name: str, value: Any) -> Any:
    if callable(value):
        return value
    if not isinstance(value, list | tuple):
        return _share(name, value)
    if len(value) != 3:
        raise InputError(f"epsilon must be a number, (start, end, steps) or a function of the step, not {value!r}.")
    return _share(name, value[0]), _share(name, value[1]), count("The steps of epsilon", value[2])


def _count_up_to(most: int, name: str, value: Any) -> int:
    checks.number(name, count(name, value), most=most)
    return int(value)


def _target_every(name: str, value: Any) -> Any:
    if isinstance(value, str) and value != "episode":
        raise InputError(f'target_every must be a number of steps, "episode" or None, not {value!r}.')
    return value if isinstance(value, str) else _count_or_off(name, value)


_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("batch_size", "train_every", "budget", "episode_cap"), count),
    **dict.fromkeys(("evaluation_episodes", "score_episodes"), count),
    **dict.fromkeys(("dueling", "double", "prioritized", "own_rewards"), _flag),
    **dict.fromkeys(("gamma", "priority_alpha", "priority_beta"), _share),
    **dict.fromkeys(("memory", "evaluate_every"), _count_or_off),
    **dict.fromkeys(_RULES, lambda name, value: _RULES[name].resolve(value)),
    "scale_inputs": lambda name, value: value if value == "auto" else _flag(f'{name}, unless it is "auto",', value),
    **dict.fromkeys(("target", "explore"), _function),
    "hidden": _hidden,
    "epsilon": _epsilon,
    "n_step": partial(_count_up_to, 10_000),
    "train_repeats": partial(_count_up_to, 10**7),  # Nothing can interrupt them.
    "target_every": _target_every,
    "warmup": lambda name, value: count(name, value, least=0),
    "tau": lambda name, value: checks.number(name, value, above=0, most=1),
    "clip_norm": lambda name, value: None if value is None else checks.number(name, value, above=0),
    "stop_at": lambda name, value: value if value in (None, "threshold") else checks.number(name, value),
}

# What Stable-Baselines3, or `learn`, calls them.
_OTHER_NAMES = {
    "steps": "budget",
    "total_timesteps": "budget",
    "lr": "learning_rate",
    "buffer_size": "memory",
    "learning_starts": "warmup",
    "train_freq": "train_every",
    "gradient_steps": "train_repeats",
    "target_update_interval": "target_every",
    "max_grad_norm": "clip_norm",
    "n_steps": "n_step",
    "policy_kwargs": "hidden",
    "exploration_fraction": "epsilon",
    "exploration_initial_eps": "epsilon",
    "exploration_final_eps": "epsilon",
}
