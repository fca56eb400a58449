"""The settings that every algorithm has, and how any of them are checked, stored and restored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np

from downslope import checks
from downslope.checks import count
from downslope.errors import InputError, suggestion
from downslope.nn.activations import Activation, Softmax
from downslope.nn.formulas import Formula
from downslope.nn.losses import Loss
from downslope.nn.optimizers import Adam, Optimizer
from downslope.nn.rules import Rule, Rules
from downslope.pickling import PubliclyNamed

Check = Callable[[str, Any], Any]
"""From a setting's name and what was given, to what is kept."""
_RULES: dict[str, type[Rule]] = {"activation": Activation, "optimizer": Optimizer, "loss": Loss}
_SCHEDULES = {"linear": (1.0, 0.0), "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2}
_SCHEDULE_POINTS = 201
_OF_LEARN = {"tensorboard_log": "tensorboard=...", "verbose": "progress=True"}  # settings in Stable-Baselines3


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def share(name: str, value: Any) -> float:
    return checks.number(name, value, least=0, most=1)


def count_or_off(name: str, value: Any) -> int | None:
    return None if value is None or (isinstance(value, Real) and value == 0) else count(name, value)


def _hidden(name: str, value: Any) -> tuple[int, ...]:
    widths = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return tuple(checks.whole("Each hidden layer's width", width) for width in widths)


def count_up_to(most: int, name: str, value: Any) -> int:
    checks.number(name, count(name, value), most=most)
    return int(value)


def positive_or_off(name: str, value: Any) -> float | None:
    return None if value is None else checks.number(name, value, above=0)


def _schedule(name: str, value: Any) -> tuple[float, ...] | None:
    """A function is kept as a table, so that compiled code can read it and a file can hold it."""
    given = _SCHEDULES.get(value, value) if isinstance(value, str) else value
    if callable(given):
        given = [given(done) for done in np.linspace(0, 1, _SCHEDULE_POINTS).tolist()]
    if given is not None and not (isinstance(given, list | tuple | np.ndarray) and len(given) >= 2):
        raise InputError(
            'schedule must be "linear", "cosine", a function of the share of the budget that is spent, or a list of '
            f"two factors or more, not {value!r}."
        )
    return None if given is None else tuple(checks.number("Each factor of schedule", one, least=0) for one in given)


@dataclass(frozen=True, kw_only=True)
class AgentSettings(PubliclyNamed):
    """All counts are in steps of the environments, taken together."""

    hidden: tuple[int, ...] = (64, 64)
    activation: Any = "relu"
    optimizer: Any = field(default_factory=lambda: Adam(0.001))
    schedule: Any = None
    clip_norm: float | None = None
    gamma: float = 0.99
    batch_size: int = 64
    precision: str = "full"
    n_envs: int = 1
    processes: bool = False

    budget: int = 300_000
    evaluate_every: int | None = 5000
    evaluation_episodes: int = 10
    score_episodes: int = 100
    stop_at: float | Literal["threshold"] | None = "threshold"
    episode_cap: int = 10_000
    own_rewards: bool = True

    _checks: ClassVar[dict[str, Check]] = {
        **dict.fromkeys(("batch_size", "n_envs", "budget", "episode_cap"), count),
        **dict.fromkeys(("evaluation_episodes", "score_episodes"), count),
        **dict.fromkeys(("processes", "own_rewards"), flag),
        **dict.fromkeys(_RULES, lambda name, value: _RULES[name].resolve(value)),
        "hidden": _hidden,
        "schedule": _schedule,
        "clip_norm": positive_or_off,
        "precision": lambda name, value: checks.product_precision(value),
        "gamma": share,
        "evaluate_every": count_or_off,
        "stop_at": lambda name, value: value if value in (None, "threshold") else checks.number(name, value),
    }
    _other_names: ClassVar[dict[str, str]] = {  # what Stable-Baselines3, or `learn`, calls them
        **dict.fromkeys(("steps", "total_timesteps"), "budget"),
        **dict.fromkeys(("policy_kwargs", "net_arch"), "hidden"),
        "lr": "learning_rate",
        "max_grad_norm": "clip_norm",
    }

    def __post_init__(self) -> None:
        for name in self._names():
            object.__setattr__(self, name, self._checks[name](name, getattr(self, name)))
        if isinstance(self.activation, Softmax):
            raise InputError("softmax cannot be a hidden activation.")
        if self.schedule is not None:
            self.optimizer.check_use(np.dtype(np.float32), True)

    @classmethod
    def _names(cls) -> list[str]:
        return [item.name for item in fields(cls)]

    @property
    def first_update(self) -> int:
        """The step at which it comes."""
        raise NotImplementedError

    def before_first_update(self) -> str:
        """What it has to wait for, and how to wait less."""
        raise NotImplementedError

    @classmethod
    def _implied_by(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def of(cls, given: Mapping[str, Any], preset: Mapping[str, Any]) -> Self:
        known, others = [*cls._names(), "learning_rate"], cls._other_names
        for name in given:
            if name not in known:
                hint = f'Here it is "{others[name]}".' if name in others else suggestion(name, known)
                if name in _OF_LEARN:
                    hint = f"Here it is learn({_OF_LEARN[name]})."
                raise InputError(f'{cls.__name__.removesuffix("Settings")} has no setting "{name}". {hint}')
        chosen = {**preset, **cls._implied_by(given), **given}
        if "optimizer" in given and "learning_rate" not in given:
            chosen.pop("learning_rate", None)
        if callable(chosen.get("learning_rate")):
            raise InputError('learning_rate must be a number. Give its course as schedule, such as schedule="linear".')
        if "learning_rate" in chosen:
            optimizer = Optimizer.resolve(chosen["optimizer"]) if "optimizer" in chosen else cls().optimizer
            chosen["optimizer"] = optimizer.at_rate(chosen.pop("learning_rate"))
        return cls(**chosen)

    def rules(self) -> list[Rule]:
        """In the order in which `describe` has them."""
        return [getattr(self, name) for name in self._names() if name in _RULES]

    def describe(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._names()}
        return {
            name: value.describe() if isinstance(value, Rule | Formula) else value for name, value in values.items()
        }

    @classmethod
    def restore(cls, description: Mapping[str, Any], rules: Rules) -> Self:
        if odd := description.keys() ^ cls._names():
            raise InputError(f"the setting {min(odd)} is missing or unknown")

        def restored(name: str, value: Any) -> Any:
            if name in _RULES:
                return _RULES[name].restore(value, rules)
            return Formula.restore(value) if isinstance(value, Mapping) else value

        return cls(**{name: restored(name, value) for name, value in description.items()})
