"""Networks with the same initial weights and the same batches, each trained by its own optimizer."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

import downslope as ds
from downslope.datasets import Array
from downslope.playground.controls import RATES, line_up
from downslope.playground.supervised.points import Task
from downslope.playground.supervised.settings import NetworkSettings
from downslope.playground.views.view import Halt

MAX_EPOCHS = 2_000_000  # The library keeps each epoch's loss, so this bounds a tab's memory.
MAX_EDITS = 10_000
_CURVE_GROWTH = 1.08  # from one point of a loss curve to the next, whose axis is logarithmic
_RUNAWAY = 100  # times the first loss. Such a run is lost long before a number overflows.


class Failure(NamedTuple):
    verb: str
    cause: str


_OVERSHOOTING = (
    "Its steps are too long: each jumps over the valley and lands higher up the other side, where the gradient is "
    "steeper and the next step longer still."
)
_OVERFLOW = Failure("diverged", f"Its loss grew past the largest number that can be stored. {_OVERSHOOTING}")
_STALL = Failure(
    "stalled",
    "The network gives the same answer for every point. All the units of a layer are where their activation is flat, "
    "so no gradient gets through. A step that was too long usually puts them there, above all in a narrow layer.",
)


@dataclass(frozen=True)
class Stretch:
    """Updates in a row under the same arguments of `train`."""

    arguments: dict[str, Any]
    updates: int


@dataclass(frozen=True)
class Edit:
    """A number set by hand. A bias has one index and a weight two."""

    layer: int
    index: tuple[int, ...]
    value: float


@dataclass(eq=False)
class Racer:
    net: ds.Network
    task: Task
    journal: list[Stretch | Edit] = field(default_factory=list)
    """All that has happened to the network, from which the run can be repeated."""
    curve: list[tuple[int, float, float]] = field(default_factory=list)
    """Updates, training loss and test loss."""
    failure: Failure | None = None

    def train(self, updates: int, arguments: dict[str, Any]) -> None:
        try:
            resume = self.net.run is not None
            ds.train(self.net, *self.task.train, **arguments, updates=updates, resume=resume, threads=1)
        except ds.DivergedError:
            self.failure = _OVERFLOW
            return
        last = self.journal[-1] if self.journal else None
        if isinstance(last, Stretch) and last.arguments == arguments:
            self.journal[-1] = replace(last, updates=last.updates + updates)
        else:
            self.journal.append(Stretch(arguments, updates))

    def edit(self, edit: Edit) -> None:
        if len(self.journal) >= MAX_EDITS:
            raise ds.InputError(f"This run has had {MAX_EDITS:,} changes, which is the limit. Reset it.")
        (self.net.weights if len(edit.index) == 2 else self.net.biases)[edit.layer][edit.index] = edit.value
        self.journal.append(edit)

    def losses(self) -> tuple[float, float]:
        """On the training and on the test points, without dropout or penalties."""
        train, test = (
            self.net.loss(X, y, self.task.loss) if len(y) else math.nan for X, y in (self.task.train, self.task.test)
        )
        return train, test

    def diagnosis(self, has_penalty: bool) -> Failure | None:
        """What has gone wrong by the last point of the curve, if anything."""
        first, now = self.curve[0][1], self.curve[-1][1]
        if not math.isfinite(now):
            return _OVERFLOW
        if now > _RUNAWAY * max(first, 0.1):
            return Failure("diverged", f"Its loss rose from {first:.3g} to {now:.3g}. {_OVERSHOOTING}")
        # A penalty can rightly flatten the answer, and early on momentum may yet revive a unit.
        return _STALL if not has_penalty and self.curve[-1][0] >= 50 and self._is_dead() else None

    def _is_dead(self) -> bool:
        X, y = self.task.train
        if not np.ptp(y) or np.ptp(self.net.predict(X, threads=1), axis=0).any():
            return False
        return not np.any(self.net.inspect(X, y, self.task.loss).layers[0].delta)

    def accuracy(self, X: Array, y: Array) -> float:
        if not len(y) or not self.task.points.classes:
            return math.nan
        a = self.net.predict(X, threads=1)
        return float(np.mean((a[:, 0] > 0.5 if a.shape[1] == 1 else a.argmax(axis=1)) == y))


class Race:
    def __init__(self, task: Task, n_racers: int) -> None:
        self.task = task
        self.racers = [Racer(ds.Network(**task.network_arguments), task) for _ in range(n_racers)]
        self.n_updates = 0
        self._next_point = 1
        losses = self.racers[0].losses()
        for racer in self.racers:
            racer.curve.append((0, *losses))

    @property
    def n_epochs(self) -> int:
        return max(history.n_epochs if (history := racer.net.history) else 0 for racer in self.racers)

    def advance(self, most: int, settings: NetworkSettings) -> int:
        """Train all that have not diverged, up to the next point of the curves at most."""
        if not len(self.task.X_train):
            raise Halt("There are no points to learn from yet. Draw some on the square.")
        if self.n_epochs >= MAX_EPOCHS:
            raise Halt(f"This run has reached the limit of {MAX_EPOCHS:,} epochs. Reset it to train again.")
        n_updates = min(most, self._next_point - self.n_updates)
        running = [position for position, racer in enumerate(self.racers) if not racer.failure]
        optimizers = line_up(settings.optimizers, settings.rates)
        shared = {"loss": self.task.loss, **{name: vars(settings)[name] for name in ("batch_size", "l1", "l2", "seed")}}
        for position in running:
            self.racers[position].train(n_updates, {"optimizer": optimizers[position][1], **shared})
        self.n_updates += n_updates
        if self.n_updates == self._next_point:
            self._next_point = math.ceil(self.n_updates * _CURVE_GROWTH)
            for racer in self.racers:
                if not racer.failure:
                    racer.curve.append((self.n_updates, *racer.losses()))
                    racer.failure = racer.diagnosis(has_penalty=bool(settings.l1 or settings.l2))
        if failed := [position for position in running if self.racers[position].failure]:
            raise self._explanation(failed, settings)
        return n_updates

    def _explanation(self, failed: list[int], settings: NetworkSettings) -> Halt:
        label, optimizer = line_up(settings.optimizers, settings.rates)[failed[0]]
        verb, cause = self.racers[failed[0]].failure or _OVERFLOW
        rate = optimizer.learning_rate
        text = f"{label} {verb} by update {self.n_updates:,}, at a learning rate of {rate:g}. {cause}"
        if any(not racer.failure for racer in self.racers):
            text += " Press play to let the others go on."
        rates = [
            max(float(f"{rate / 10:g}"), RATES.least) if position in failed else rate
            for position, rate in enumerate(settings.rates)
        ]
        return Halt(text, {"label": "Start again at a tenth of the rate", "settings": {"rates": rates}})
