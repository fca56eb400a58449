"""Cross-validation: each network of a trial is a task of its own, and their outputs together give the trial's loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Lock
from time import perf_counter
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from downslope.described import NotNegative
from downslope.errors import DivergedError
from downslope.search.space import Point, design_of
from downslope.tables.fit.calibration import best_sharpness
from downslope.tables.fit.designs import Design
from downslope.tables.fit.encoding import Matrix
from downslope.tables.fit.ensemble import Workbench
from downslope.tables.fit.fitting import Holdout
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.members import Member
from downslope.tables.fit.metrics import regression_scores
from downslope.tables.fit.splits import Rows
from downslope.tables.settings import Settings
from downslope.workers.threads import Workers

_building = Lock()


@dataclass(frozen=True)
class Outcome:
    loss: NotNegative | None
    """Log loss, or the chosen loss on standardized targets. It is None if a network diverged."""
    scores: dict[
        Annotated[str, Meta(pattern="^(accuracy|r2|rmse|mae|rmsle|pinball_loss|(poisson|tweedie)_deviance)$")],
        float | None,
    ]
    seconds: NotNegative
    """Of training, summed over the folds."""


@dataclass(frozen=True)
class Trained:
    outputs: Matrix | None
    """For the rows of its fold, or None if it diverged."""
    member: Member | None
    seconds: float


@dataclass
class Material:
    """What every task needs. It travels unencoded, and so only once: each process encodes the rows of a stage."""

    holdout: Holdout
    settings: Settings
    n_folds: int
    _ready: dict[int, tuple[Workbench, list[Rows]]] = field(default_factory=dict)

    def stage(self, number: int) -> tuple[Workbench, list[Rows]]:
        """Its encoded rows and their folds. Only the latest stage is kept in memory."""
        with _building:
            if number not in self._ready:
                self._ready.clear()
                bench = Workbench(
                    self.holdout.dataset, self.holdout.stages[number], self.holdout.splitter, self.settings
                )
                self._ready[number] = bench, bench.folds(self.n_folds)
            return self._ready[number]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_ready": {}}


def train_on_folds(
    workers: Workers[Material],
    material: Material,
    stage: int,
    points: Sequence[Point],
    receive: Callable[[int, list[Trained]], None],
    keep: bool = False,
) -> None:
    """Train each point on each fold. Once all its folds are done, `receive` gets its index and their results.

    With `keep` the networks come back too, and each point has random numbers of its own, for a varied ensemble.
    Without it all points have the same, so that less of the difference between them is chance.
    """
    bench, folds = material.stage(stage)
    designs = [design_of(point) for point in points]
    # The longest go first, so that a round does not end with all workers waiting for one.
    order = sorted(range(len(designs)), key=lambda i: -_cost(designs[i], bench))
    jobs = [(i, fold) for i in order for fold in range(len(folds))]
    done: dict[int, dict[int, Trained]] = {i: {} for i in order}

    def collect(job: int, trained: Trained) -> None:
        i, fold = jobs[job]
        done[i][fold] = trained
        if len(done[i]) == len(folds):
            receive(i, [trained for _, trained in sorted(done.pop(i).items())])

    workers.run([partial(_train, stage, designs[i], fold, i if keep else 0, keep) for i, fold in jobs], collect)


def _cost(design: Design, bench: Workbench) -> int:
    n_inputs = len(bench.encoder.inputs) + len(bench.encoder.numbers) * design.n_bins
    return design.epochs * design.hidden[0] * (n_inputs + sum(design.hidden[1:]))


def _train(stage: int, design: Design, fold: int, stream: int, keep: bool, material: Material, stop: Event) -> Trained:
    began = perf_counter()
    bench, folds = material.stage(stage)
    seed = int(np.random.default_rng([material.settings.seed, stream, fold]).integers(2**62))
    training = bench.training(design, folds[fold], seed)
    try:
        outputs = training.run(None, 1, stop)
    except DivergedError:
        return Trained(None, None, perf_counter() - began)
    return Trained(
        outputs if np.isfinite(outputs).all() else None, training.member if keep else None, perf_counter() - began
    )


def outcome_of(results: Sequence[Trained], bench: Workbench, folds: Sequence[Rows]) -> Outcome:
    """The scores of all folds' outputs together. Logits are calibrated first, as they will be in the model."""
    seconds = sum(result.seconds for result in results)
    parts = [result.outputs for result in results if result.outputs is not None]
    if len(parts) < len(results):
        return Outcome(None, {}, seconds)
    dataset, rows, outputs = bench.dataset, np.concatenate(folds), np.concatenate(parts).astype(np.float64)
    y, weights = dataset.y[rows], dataset.weights_of(rows)
    if isinstance(bench.head, ClassHead):
        codes = y[:, 0].astype(np.intp)
        accuracy = float(np.average(outputs.argmax(axis=1) == codes, weights=weights))
        return Outcome(best_sharpness(outputs, codes, weights)[1], {"accuracy": accuracy}, seconds)
    criterion, names = bench.head.criterion, [one.name for one in dataset.schema.targets]
    losses = criterion.losses(outputs, bench.problem.targets[rows].astype(np.float64))
    if not np.isfinite(loss := float(np.average(losses.mean(axis=1), weights=weights))):
        return Outcome(None, {}, seconds)
    scores = regression_scores(y, bench.head.finish(outputs), names, weights, criterion)
    return Outcome(max(loss, 0), {key: scores[key] for key in ("r2", criterion.score_name) if key in scores}, seconds)
