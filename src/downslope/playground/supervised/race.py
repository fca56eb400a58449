"""Networks with the same initial weights and the same batches, each trained by its own optimizer."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import downslope as ds
from downslope.datasets import Array
from downslope.playground.supervised.points import Task
from downslope.playground.supervised.settings import EDIT, NetworkSettings

MAX_EPOCHS = 2_000_000  # The library keeps each epoch's loss, so this bounds a tab's memory.
_CURVE_GROWTH = 1.08  # from one point of a loss curve to the next, whose axis is logarithmic
_WATCH_GROWTH = 1.5  # of the updates since a change, from one look at its effect to the next
_RUNAWAY = 100  # times the loss that it began with. Such a run is lost long before a number overflows.
_FLATTENED = 1e-3  # of how much the answers differed at the start. A penalty brings weights near 0, and seldom to it.
_OVERFLOW = "The loss grew past the largest number that can be stored."
_GRACE = 20  # updates after a change, in which momentum or dropout may yet revive a unit


@dataclass(frozen=True)
class Failure:
    verb: str
    update: int
    symptom: str
    can_be_edited_away: bool = True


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
    n_epochs: int = 0
    _losses: tuple[float, float] | None = None
    _loss_at_change: float = 0.0
    _first_spread: float = 0.0

    def train(self, updates: int, arguments: dict[str, Any], until: int) -> None:
        self._losses = None
        try:
            resume = self.net.run is not None
            history = ds.train(self.net, *self.task.train, **arguments, updates=updates, resume=resume, threads=1)
        except ds.DivergedError:
            self.curve.append((until, math.inf, math.inf))
            self.failure = Failure("diverged", until, _OVERFLOW, can_be_edited_away=False)
            return
        self.n_epochs = history.n_epochs
        last = self.journal[-1] if self.journal else None
        if isinstance(last, Stretch) and last.arguments == arguments:
            self.journal[-1] = replace(last, updates=last.updates + updates)
        else:
            self.journal.append(Stretch(arguments, updates))

    def edit(self, edit: Edit) -> None:
        (self.net.weights if len(edit.index) == 2 else self.net.biases)[edit.layer][edit.index] = edit.value
        self.journal.append(edit)
        self._losses = None
        if self.failure and self.failure.can_be_edited_away:
            self.failure = None

    def losses(self) -> tuple[float, float]:
        """On the training and on the test points, without dropout or penalties."""
        if self._losses is None:
            task = self.task
            train, test = (self.net.loss(X, y, task.loss) if len(y) else math.nan for X, y in (task.train, task.test))
            self._losses = train, test
        return self._losses

    def note_change(self, update: int) -> None:
        """What an edit itself does to the loss is no divergence."""
        if not update:
            self._first_spread = self._spread()
        self.curve.append((update, *self.losses()))
        self._loss_at_change = self.losses()[0]

    def examine(self, update: int, n_since_change: int, has_penalty: bool) -> None:
        """Add a point to the curve, and stop if the run is lost."""
        self.curve.append((update, *self.losses()))
        before, now = self._loss_at_change, self.losses()[0]
        if not math.isfinite(now):
            self.failure = Failure("diverged", update, _OVERFLOW)
        elif now > _RUNAWAY * max(self.curve[0][1], before, 0.1):
            self.failure = Failure("diverged", update, f"The loss rose from {_short(before)} to {_short(now)}.")
        elif n_since_change >= _GRACE and (symptom := self._stall(has_penalty)):
            self.failure = Failure("stalled", update, symptom)

    def _stall(self, has_penalty: bool) -> str:
        if not np.ptp(self.task.train[1]) or self._spread() > _FLATTENED * self._first_spread:
            return ""
        if layer := self.dead_layer():
            return f"From layer {layer} on, every point gets the same answer, and no gradient gets through."
        return "Every point gets the same answer, and hardly any gradient gets through." if has_penalty else ""

    def _spread(self) -> float:
        """How much the answers for the training points differ."""
        return float(np.ptp(self.net.predict(self.task.train[0], threads=1), axis=0).max())

    def dead_layer(self) -> int | None:
        """If the answer is the same everywhere, and no gradient gets back, the first layer that is so, from 1."""
        X, y = self.task.train
        if not np.ptp(y) or self._spread():
            return None
        layers = self.net.inspect(X, y, self.task.loss).layers
        constant = (number for number, layer in enumerate(layers, 1) if not np.ptp(layer.a, axis=0).any())
        return None if np.any(layers[0].delta) else next(constant, None)

    def accuracy(self, X: Array, y: Array) -> float:
        if not len(y) or not self.task.points.classes:
            return math.nan
        a = self.net.predict(X, threads=1)
        return float(np.mean((a[:, 0] > 0.5 if a.shape[1] == 1 else a.argmax(axis=1)) == y))


def _short(loss: float) -> str:
    return f"{loss:,.0f}" if 100 <= loss < 1e9 else f"{loss:.3g}"


class Race:
    """The racers are examined at updates that follow from the changes alone, so a run ends the same at any speed."""

    def __init__(self, task: Task, n_racers: int, only: Collection[int] | None = None) -> None:
        self.task, self.steps = task, 0
        self.racers = [Racer(ds.Network(**task.network_arguments), task) for _ in range(n_racers)]
        self._entered = range(n_racers) if only is None else only
        self._live: dict[str, Any] | None = None  # the settings of the last update, unless an edit came after it
        self._changed_at, self._next_watch, self._next_point = 0, 1, 1

    @property
    def n_epochs(self) -> int:
        return max(racer.n_epochs for racer in self.racers)

    def stopped(self) -> dict[int, Failure]:
        return {position: racer.failure for position, racer in enumerate(self.racers) if racer.failure}

    def obstacle(self) -> str:
        """What keeps all the racers from going on, if anything does."""
        if self.n_epochs >= MAX_EPOCHS:
            return f"This run has reached the limit of {MAX_EPOCHS:,} epochs. Reset it to train again."
        return "" if len(self.task.X_train) else "There are no points to learn from yet. Draw some on the square."

    @property
    def is_over(self) -> bool:
        return bool(self.obstacle()) or len(self.stopped()) == len(self._entered)

    def edit(self, key: str, value: float) -> bool:
        """Returns whether there is a weight of that name."""
        if not (named := EDIT.fullmatch(key)):
            return False
        layer, unit, source, racer = map(int, named.groups("0"))
        sizes = self.racers[0].net.sizes
        if not (0 < layer < len(sizes) and 0 < unit <= sizes[layer] and source <= sizes[layer - 1]):
            return False
        chosen = self.racers[racer - 1 : racer] if racer else self.racers
        for each in chosen:
            each.edit(Edit(layer - 1, (source - 1, unit - 1) if source else (unit - 1,), value))
        self._live = None
        return bool(chosen)

    def advance(self, most: int, settings: NetworkSettings) -> bool:
        """Train all that have not stopped, up to the next examination at most. Returns whether one stops."""
        running = {position: self.racers[position] for position in self._entered if not self.racers[position].failure}
        if self._live != settings.of("live"):
            self._live, self._changed_at, self._next_watch = settings.of("live"), self.steps, self.steps + 1
            for racer in running.values():
                racer.note_change(self.steps)
        due = min(self._next_watch, self._next_point)
        n_updates = min(most, due - self.steps)
        self.steps += n_updates
        shared = {"loss": self.task.loss, **{name: vars(settings)[name] for name in ("batch_size", "l1", "l2", "seed")}}
        for position, racer in running.items():
            racer.train(n_updates, {"optimizer": settings.optimizer(position), **shared}, self.steps)
            if self.steps == due and not racer.failure:
                racer.examine(self.steps, self.steps - self._changed_at, bool(settings.l1 or settings.l2))
        if self.steps == self._next_point:
            self._next_point = math.ceil(self.steps * _CURVE_GROWTH)
        if self.steps == due:
            self._next_watch = self._changed_at + math.ceil((self.steps - self._changed_at) * _WATCH_GROWTH)
        return any(racer.failure for racer in running.values())
