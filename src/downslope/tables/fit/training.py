"""Training the networks of an ensemble, several at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Event
from time import perf_counter
from typing import Any

import numpy as np

from downslope import ops
from downslope.engine.cpu import default_threads
from downslope.engine.kernels.sources import ByRows
from downslope.engine.runtime.tensors import Tensors
from downslope.models.baseline import baseline_bias
from downslope.nn.graph import Graph
from downslope.nn.losses import CrossEntropy, Loss
from downslope.nn.schedules import CosineDecay, Schedule
from downslope.tables.fit.designs import Design
from downslope.tables.fit.encoding import Encoder, Matrix
from downslope.tables.fit.heads import ClassHead, NumberHead
from downslope.tables.fit.members import Member
from downslope.tables.fit.splits import Rows
from downslope.tables.schema.columns import Floats
from downslope.training.examples import Examples
from downslope.training.history import History
from downslope.training.objective import Goal
from downslope.training.recipe import Recipe
from downslope.training.trainer import Trainer
from downslope.workers.threads import Threads

_STANDARD_ERRORS = 2
_LEAST_PATIENCE = 24  # A short schedule runs to its end.
_ROWS_AT_ONCE = 16_384
_WORTH_THREADS = 1e8  # weights times rows seen; less is done before threads would pay


@dataclass(frozen=True)
class Problem:
    """Encoded rows, which all members read in place."""

    encoder: Encoder
    inputs: Matrix
    targets: Matrix
    weights: Matrix | None
    head: ClassHead | NumberHead

    @property
    def shares(self) -> tuple[float, ...]:
        """Of each class. There are none in regression."""
        return self.head.shares if isinstance(self.head, ClassHead) else ()

    @property
    def n_classes(self) -> int:
        return len(self.shares)

    def loss(self, is_tuned: bool) -> Loss:
        if isinstance(self.head, NumberHead):
            return self.head.criterion.for_training
        # A little smoothing keeps overconfidence from ending a run early. It stays far below the rarest class's share.
        return CrossEntropy(min(0.02, 0.04 * self.n_classes * min(self.shares)) if is_tuned else 0)

    def is_surely_better(self, outputs: Matrix, others: Matrix, rows: Rows) -> bool:
        """Whether these outputs for the rows have a lower loss than the others, beyond chance."""
        head, y = self.head, self.targets[rows].astype(np.float64)

        def losses(z: Floats) -> Floats:
            found = head.losses(head.finish(z), y) if isinstance(head, ClassHead) else head.criterion.losses(z, y)
            return np.asarray(found.sum(axis=1))

        with np.errstate(all="ignore"):
            gains = losses(others.astype(np.float64)) - losses(outputs.astype(np.float64))
            gains *= 1 if self.weights is None else self.weights[rows, 0]
            return not gains.mean() <= _STANDARD_ERRORS * gains.std() / math.sqrt(len(rows))

    def examples(self, rows: Rows) -> Examples:
        weights = None if self.weights is None else ByRows.of(self.weights)
        return Examples(ByRows.of(self.inputs), ByRows.of(self.targets), weights, rows.astype(np.int64, copy=False))


@dataclass(frozen=True)
class _Hurried(Schedule):
    """A schedule that skips ahead as far as the clock has, so that a run which is cut short still ends gently."""

    schedule: CosineDecay
    began: float
    seconds: float

    def __call__(self, epoch: Any) -> Any:
        return self.schedule(np.maximum(epoch, self.schedule.epochs * (perf_counter() - self.began) / self.seconds))


class Training:
    """One member on its way: it fits all `rows` but its `fold`, which picks its best epoch."""

    def __init__(self, problem: Problem, design: Design, ramps: Matrix, rows: Rows, fold: Rows, seed: int) -> None:
        self.problem, self.design, self.rows, self.fold, self.seed = problem, design, rows, fold, seed
        self.member = Member.of(design, problem.encoder, ramps, problem.n_classes or problem.targets.shape[1])
        self.work = self.member.model.n_parameters * design.epochs * (len(rows) - len(fold))
        self.share_done = 0.0

    def run(self, seconds: float | None, threads: int, stop: Event) -> Matrix:
        """Train, and return the outputs for the fold."""
        problem, design = self.problem, self.design
        is_fitted = np.ones(len(problem.inputs), bool)
        is_fitted[self.fold] = False
        rows = self.rows[is_fitted[self.rows]]
        cosine = CosineDecay(design.epochs, warmup=design.epochs / 10)
        loss = problem.loss(design.is_tuned)
        recipe = Recipe(
            Goal((loss,)),
            design.optimizer,
            design.batch_size,
            seed=self.seed,
            schedule=cosine if seconds is None else _Hurried(cosine, perf_counter(), seconds),
            patience=max(design.epochs // 2 + 1, _LEAST_PATIENCE),
            restore_best=True,
            threads=threads,
            precision=design.precision,
        )

        def watch(history: History) -> bool:
            n_updates = design.epochs * math.ceil(len(rows) / design.batch_size)
            self.share_done = max(history.n_updates / n_updates, min(1, history.seconds / (seconds or math.inf)))
            return stop.is_set()

        self._start_at_baseline(loss, rows)
        graph = _with_softmax(self.member.model.graph) if problem.n_classes else self.member.model.graph
        trainer = Trainer(graph, self.member.parameters, recipe, problem.examples(rows), problem.examples(self.fold))
        with trainer:
            history = trainer.train(design.epochs, seconds=seconds, watch=watch)
        self.member.curves = trainer.run.epoch_log[: history.n_epochs].copy()
        self.share_done = 1
        return self._best_or_last(trainer.run.latest, threads)

    def _best_or_last(self, last: Tensors | None, threads: int) -> Matrix:
        """An early epoch is often the best by luck, and the last has settled. Returns the outputs of the one kept."""
        weights, outputs = self.member.parameters.flat, self._outputs(threads)
        if last is None or np.array_equal(last.flat, weights):
            return outputs
        best, weights[:] = weights.copy(), last.flat
        if not self.problem.is_surely_better(outputs, last_outputs := self._outputs(threads), self.fold):
            return last_outputs
        weights[:] = best
        return outputs

    def _outputs(self, threads: int) -> Matrix:
        blocks = np.array_split(self.fold, math.ceil(len(self.fold) / _ROWS_AT_ONCE))
        return np.concatenate([self.member.model.function(self.problem.inputs[block], threads) for block in blocks])

    def _start_at_baseline(self, loss: Loss, rows: Rows) -> None:
        """Draw the member's weights, and set it to predict a constant."""
        problem, (W, b) = self.problem, self.member.last_layer
        self.member.parameters.initialize(self.seed)
        weights = None if problem.weights is None else problem.weights[rows, 0]
        W[:] = 0
        b[:] = baseline_bias(
            "softmax" if problem.n_classes else "identity", len(b), loss, problem.targets[rows], weights
        )


@lru_cache(maxsize=32)
def _with_softmax(graph: Graph) -> Graph:
    return Graph(graph.inputs, [ops.softmax(graph.outputs[0])])


def train_all(
    trainings: Sequence[Training], deadline: float | None, threads: int | None, progress: Callable[[float], None]
) -> list[Matrix]:
    """Run each on a thread of its own, as many at once as there are cores. Their number changes no result."""
    if not trainings:
        return []
    total = sum(training.work for training in trainings)
    threads = threads or (default_threads() if total > _WORTH_THREADS else 1)
    n_workers = min(threads, len(trainings))
    order = sorted(range(len(trainings)), key=lambda i: -trainings[i].work)  # so that none is left running alone

    def run(index: int, _: None, stop: Event) -> Matrix:
        allowed = None
        if deadline is not None:
            n_rounds = math.ceil((len(trainings) - index) / n_workers)
            allowed = max((deadline - perf_counter()) / n_rounds, 0.01)
        return trainings[order[index]].run(allowed, threads // n_workers, stop)

    def watch() -> None:
        progress(sum(training.work * training.share_done for training in trainings) / total)

    results: dict[int, Matrix] = {}
    Threads(None, n_workers).run([partial(run, index) for index in range(len(trainings))], results.__setitem__, watch)
    return [results[order.index(index)] for index in range(len(trainings))]
