"""Networks with the same initial weights and the same batches, each trained by its own optimizer."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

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
_OVERFLOW = "its loss or its weights grew past the largest number that can be stored"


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
    failure: str = ""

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
            self._extend_curves()
        if failed := [position for position in running if self.racers[position].failure]:
            raise self._explanation(failed, settings)
        return n_updates

    def _extend_curves(self) -> None:
        for racer in self.racers:
            if not racer.failure:
                racer.curve.append((self.n_updates, *racer.losses()))
                first, now = racer.curve[0][1], racer.curve[-1][1]
                if not now < _RUNAWAY * max(first, 0.1):
                    racer.failure = f"its loss rose from {first:.3g} to {now:.3g}" if math.isfinite(now) else _OVERFLOW

    def _explanation(self, failed: list[int], settings: NetworkSettings) -> Halt:
        label, optimizer = line_up(settings.optimizers, settings.rates)[failed[0]]
        text = (
            f"{label} diverged by update {self.n_updates:,}: {self.racers[failed[0]].failure}. At a learning rate of "
            f"{optimizer.learning_rate:g}, each step jumps over the valley and lands higher up the other side, where "
            "the gradient is steeper and the next step longer still."
        )
        if any(not racer.failure for racer in self.racers):
            text += " Press play to let the others go on."
        rates = [
            max(float(f"{rate / 10:g}"), RATES.least) if position in failed else rate
            for position, rate in enumerate(settings.rates)
        ]
        return Halt(text, {"label": "Start again at a tenth of the rate", "settings": {"rates": rates}})
