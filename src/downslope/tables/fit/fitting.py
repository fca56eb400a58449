"""The whole fit, for the command, the estimators and the sweep alike: test on held-out rows, then fit on all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from downslope.errors import InputError
from downslope.tables.dataset import Dataset, check_enough
from downslope.tables.fit.ensemble import Blend
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.model import TabularModel
from downslope.tables.fit.selection import fit_ensemble
from downslope.tables.fit.splits import Rows, Splitter, splitter_for
from downslope.tables.settings import Settings
from downslope.tables.text.scorer import with_scores


@dataclass(frozen=True)
class Fit:
    model: TabularModel
    """Fitted on all the rows."""
    evaluation: Evaluation | None
    """Of another model, made in the same way without the rows that it is scored on."""
    split: str
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Holdout:
    """The rows that each model of a fit may see."""

    dataset: Dataset
    splitter: Splitter
    stages: tuple[Rows, ...]
    """If some rows are held out, the others; and then all rows."""
    held: Rows | None

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings) -> "Holdout":
        rows, splitter = _usable_rows(dataset), splitter_for(dataset)
        if not settings.holdout:
            return cls(dataset, splitter, (rows,), None)
        fitted, held = splitter.hold_out(rows, settings.holdout, settings.seed)
        return cls(dataset, splitter, (fitted, rows), held)

    def fit(self, fit_stage: Callable[[int], Blend]) -> Fit:
        """Make a model for each stage, by its number. The first is tested, and the last is kept."""
        blends = [fit_stage(number) for number in range(len(self.stages))]
        dataset, held, evaluation = self.dataset, self.held, None
        if held is not None:  # The held-out rows are copied only now, when training has given its memory back.
            texts = {position: [cells[row] for row in held] for position, cells in dataset.texts.items()}
            values = with_scores(dataset.values[held], blends[0].model.scorers, texts)
            evaluation = Evaluation(blends[0].model, values, dataset.y[held], dataset.weights_of(held))
        return Fit(blends[-1].model, evaluation, self.splitter.description, blends[-1].notices)


def fit_dataset(dataset: Dataset, settings: Settings, progress: Callable[[float], None] = lambda share: None) -> Fit:
    began = perf_counter()
    holdout = Holdout.of(dataset, settings)
    sizes = [len(rows) for rows in holdout.stages]

    def fit_stage(number: int) -> Blend:
        """Each stage gets its rows' share of the time, and of the progress."""
        start, end = sum(sizes[:number]) / sum(sizes), sum(sizes[: number + 1]) / sum(sizes)
        seconds = settings.time_limit and max(settings.time_limit * end - (perf_counter() - began), 0.01)
        rows, timed = holdout.stages[number], replace(settings, time_limit=seconds)
        return fit_ensemble(dataset, rows, holdout.splitter, timed, lambda done: progress(start + done * (end - start)))

    return holdout.fit(fit_stage)


def _usable_rows(dataset: Dataset) -> Rows:
    """Those that have a weight, once it is clear that something can be learned from them."""
    rows = np.arange(len(dataset.y)) if dataset.weights is None else np.flatnonzero(dataset.weights)
    check_enough(len(rows))
    target = dataset.schema.targets[0]
    if len(target.categories) == 1:
        raise InputError(f'The target "{target.name}" has one class, "{target.categories[0]}". It needs two or more.')
    return rows
