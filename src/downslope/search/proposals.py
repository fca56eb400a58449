"""Optuna proposes trials, a round at a time. Its proposals depend on the seed and on earlier rounds' losses alone."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from downslope.search.space import Point, Range, Space, Values

_N_BEFORE_MODELLING = 8
_N_ATTEMPTS = 200  # to find an untried point, before a space counts as used up


class Proposer:
    def __init__(self, space: Space, seed: int) -> None:
        first, second = np.random.SeedSequence(seed).generate_state(2).tolist()
        # The "constant liar" counts running trials as bad ones, so that a round spreads out.
        self._guided = TPESampler(seed=first, n_startup_trials=_N_BEFORE_MODELLING, constant_liar=True)
        self._random = RandomSampler(second)
        self._space = space
        self._tried: list[Point] = []
        self._running: list[optuna.Trial] = []
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would announce the study.
        self._study = optuna.create_study(sampler=self._guided, direction="minimize")
        optuna.logging.set_verbosity(verbosity)
        for start in space.starts:
            self._study.enqueue_trial(self._parameters_of(start))

    def propose(self, count: int) -> list[Point]:
        """New points: fewer than `count` only if the space has no more."""
        points: list[Point] = []
        while len(points) < count and (point := self._untried()):
            points.append(point)
        return points

    def tell(self, losses: Sequence[float | None]) -> None:
        """The losses of the last round, in its order. A trial that diverged has none, and counts as the worst."""
        for trial, loss in zip(self._running, losses, strict=True):
            self._study.tell(trial, math.inf if loss is None else loss)
        self._running = []

    def _untried(self) -> Point | None:
        for attempt in range(_N_ATTEMPTS):
            self._study.sampler = self._random if attempt else self._guided
            trial = self._study.ask()
            point = {name: _suggested(trial, name, values) for name, values in self._space.common.items()}
            for name, values in self._space.of_optimizer(point["optimizer"]).items():
                point[name] = _suggested(trial, f"{point['optimizer']}.{name}", values)
            if point not in self._tried:
                self._tried.append(point)
                self._running.append(trial)
                return point
            self._study.tell(trial, state=TrialState.FAIL)  # The sampler ignores these.
        return None

    def _parameters_of(self, point: Point) -> dict[str, Any]:
        """The inverse of `_suggested`, for those of a point's values that are in the space."""
        optimizer = point["optimizer"]
        groups = {"": self._space.common, f"{optimizer}.": self._space.of_optimizer(optimizer)}
        return {
            prefix + name: value if isinstance(values, Range) or isinstance(value, str) else values.index(value)
            for prefix, group in groups.items()
            for name, values in group.items()
            if (value := point[name]) in values
        }


def _suggested(trial: optuna.Trial, name: str, values: Values) -> Any:
    if not isinstance(values, Range):
        if isinstance(values[0], str):
            return trial.suggest_categorical(name, values)
        return values[trial.suggest_int(name, 0, len(values) - 1)]  # By rank, so that neighbours count as alike.
    low, high = values.low, values.high
    if isinstance(low, int):
        return trial.suggest_int(name, low, int(high), log=low > 0)
    # Rounded, so that the leaderboard shows the very value that was trained. A narrow range needs more digits.
    digits = max(3, 2 + math.ceil(math.log10(high / (high - low))))
    return min(max(float(f"{trial.suggest_float(name, low, high, log=low > 0):.{digits}g}"), low), high)
