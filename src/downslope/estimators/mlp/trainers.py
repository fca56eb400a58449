"""The engine's training, in the terms that the solvers need."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from downslope.engine import Array
from downslope.engine.kernels.sources import ByColumns, ByRows, Source, in_place
from downslope.engine.lowering.updater import memory_fits
from downslope.estimators.mlp.data import Data
from downslope.estimators.mlp.job import Job
from downslope.estimators.mlp.perceptron import Perceptron
from downslope.estimators.mlp.settings import Settings, optimizer_for
from downslope.estimators.mlp.shuffling import Reshuffle, TwisterShuffle
from downslope.model_file import ModelFile
from downslope.nn.optimizers import Optimizer
from downslope.training.base import Callback as Callback
from downslope.training.examples import Examples
from downslope.training.history import History as History
from downslope.training.objective import Goal
from downslope.training.progress import progress_bar
from downslope.training.recipe import Recipe
from downslope.training.run import Run as Run
from downslope.training.trainer import Trainer

_COPY_BYTES = 8 * 2**20  # Shuffled rows are quicker to fetch by rows, which up to this size is worth a copy.


class Rows:
    """Data in a form that the engine reads."""

    def __init__(self, data: Data, dtype: np.dtype[Any]) -> None:
        layout, X = in_place(data.X, dtype)
        if layout is ByColumns and X.nbytes <= _COPY_BYTES:
            layout, X = ByRows, np.ascontiguousarray(X)
        self.layout: type[Source] = layout
        self.X, self.targets = X, np.array(data.targets, dtype, order="C")
        self.weights = None if data.weights is None else np.require(data.weights, dtype, ["C", "A"]).reshape(-1, 1)

    def examples(self, subset: Array | None = None) -> Examples:
        weights = None if self.weights is None else ByRows.of(self.weights)
        return Examples(self.layout.of(self.X), ByRows.of(self.targets), weights, subset)


class Minibatches:
    """A recorded training step, and its run. It goes on with `run` if that suits the model and the optimizer."""

    def __init__(
        self,
        job: Job,
        rows: Rows,
        batch_size: int,
        order: Reshuffle | TwisterShuffle,
        seed: int,
        run: Run | None = None,
        subset: Array | None = None,
        held_out: Rows | None = None,
    ) -> None:
        settings, model = job.settings, job.model
        recipe = Recipe(
            goal=Goal((job.loss,)),
            optimizer=optimizer_for(settings),
            batch_size=batch_size,
            shuffle=order if settings.shuffle else False,
            seed=seed,
            schedule=settings.learning_rate if callable(settings.learning_rate) else None,
            l2=settings.alpha,
            threads=settings.threads,
            precision=settings.precision,
            weigh_by_batch=True,
        )
        run = run if run is not None and _can_resume(run, recipe.optimizer, model) else None
        validation = None if held_out is None else held_out.examples()
        self.trainer = Trainer(model.graph, model.parameters, recipe, rows.examples(subset), validation, run)
        self._made_for, self._has_dropout = (model, rows.layout, rows.weights is None), any(model.architecture.dropout)
        self.run = self.trainer.run

    @property
    def n_epochs(self) -> int:
        return self.run.progress.epoch

    def serves(self, model: Perceptron, rows: Rows, batch_size: int) -> bool:
        """Whether its plan does what a new one would. One for larger batches does, but for dropout's masks."""
        step = self.trainer.step
        has_room = batch_size == step.capacity or (batch_size < step.capacity and not self._has_dropout)
        return has_room and self._made_for == (model, rows.layout, rows.weights is None) and not step.is_stale

    def bind(self, rows: Rows) -> None:
        for source, array in zip(self.trainer.data.sources, (rows.X, rows.targets, rows.weights), strict=False):
            source.bind(array)

    def release(self) -> None:
        """Let go of the user's data."""
        for source in self.trainer.data.sources:
            source.release()

    def set_rate(self, learning_rate: float) -> None:
        self.trainer.updater.settings.update({"learning_rate": learning_rate})

    def set_rate_factor(self, factor: float) -> None:
        self.trainer.updater.rates.schedule = factor

    def stay_quiet_until(self, epoch: int) -> None:
        """The callback may be spared the epochs that end before this one does."""
        self.trainer.quiet_until = epoch

    def train(self, epochs: int, seconds: float | None, callback: Callback, watch: Callback | None) -> History:
        """An epoch that the time limit cuts short is given up, since the next call brings other rows."""
        history, at = self.trainer.train(epochs, None, seconds, (callback,), watch), self.run.progress
        at.position, at.loss_sum, at.validation_sum = 0, 0.0, 0.0
        return history


def _can_resume(run: Run, optimizer: Optimizer, model: Perceptron) -> bool:
    return run.optimizer["name"] == optimizer.name and memory_fits(run.memory, optimizer, model.parameters)


def run_from_file(description: Mapping[str, Any], file: ModelFile, model: Perceptron) -> Run:
    return Run.from_file(description, file, model.parameters)


def remember(model: Perceptron | None, run: Run | None) -> Callable[[], None]:
    """Returns a function that puts the weights and the run back as they are now."""
    arrays = [] if model is None else [model.parameters.flat]
    if run is not None:
        arrays += [
            np.frombuffer(memoryview(run.progress), np.uint8),
            *(tensors.flat for tensors in run.memory.values()),
        ]
    copies, fields = [array.copy() for array in arrays], {} if run is None else vars(run).copy()

    def put_back() -> None:
        for array, copy in zip(arrays, copies, strict=True):
            array[:] = copy
        if run is not None:
            vars(run).update(fields)

    return put_back


def progress_of(settings: Settings) -> AbstractContextManager[Callback | None]:
    return progress_bar(None, settings.max_iter, None, settings.max_time) if settings.progress else nullcontext()
