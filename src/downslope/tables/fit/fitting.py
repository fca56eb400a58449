"""The whole fit, for the command line and the estimators alike: test on held-out rows, then fit on all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from downslope.errors import InputError
from downslope.tables.dataset import Dataset, check_enough
from downslope.tables.fit.ensemble import fit_ensemble
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.model import TabularModel
from downslope.tables.fit.splits import Rows, splitter_for
from downslope.tables.settings import Settings


@dataclass(frozen=True)
class Fit:
    model: TabularModel
    """Fitted on all the rows."""
    evaluation: Evaluation | None
    """Of another model, made in the same way without the rows that it is scored on."""
    split: str


def fit_dataset(dataset: Dataset, settings: Settings, progress: Callable[[float], None] = lambda share: None) -> Fit:
    began = perf_counter()
    rows, splitter = usable_rows(dataset), splitter_for(dataset)

    def fit(some: np.ndarray, start: float, end: float) -> TabularModel:
        """One ensemble, as the part of the job from `start` to `end`."""
        seconds = settings.time_limit and max(settings.time_limit * end - (perf_counter() - began), 0.01)
        timed = replace(settings, time_limit=seconds)
        return fit_ensemble(dataset, some, splitter, timed, lambda share: progress(start + share * (end - start)))

    if not settings.holdout:
        return Fit(fit(rows, 0, 1), None, splitter.description)
    fitted, held = splitter.hold_out(rows, settings.holdout, settings.seed)
    midway = len(fitted) / (len(fitted) + len(rows))
    tested, final = fit(fitted, 0, midway), fit(rows, midway, 1)
    # The held-out rows are copied only now, when training has given its memory back.
    weights = None if dataset.weights is None else dataset.weights[held]
    return Fit(final, Evaluation(tested, dataset.values[held], dataset.y[held], weights), splitter.description)


def usable_rows(dataset: Dataset) -> Rows:
    """Those that have a weight, once it is clear that something can be learned from them."""
    rows = np.arange(len(dataset.y)) if dataset.weights is None else np.flatnonzero(dataset.weights)
    check_enough(len(rows))
    target = dataset.schema.targets[0]
    if len(target.categories) == 1:
        raise InputError(f'The target "{target.name}" has one class, "{target.categories[0]}". It needs two or more.')
    return rows
