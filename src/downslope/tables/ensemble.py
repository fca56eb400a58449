"""Fitting an ensemble: train each design on several folds, then blend and calibrate on the rows that each left out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from downslope.errors import InputError, suggestion
from downslope.tables.calibration import Spread, best_f1_threshold, best_sharpness
from downslope.tables.columns import Floats
from downslope.tables.dataset import Dataset
from downslope.tables.designs import blueprint_for
from downslope.tables.encoding import Encoder, ramps_for
from downslope.tables.heads import ClassHead, NumberHead
from downslope.tables.model import TabularModel
from downslope.tables.settings import Settings
from downslope.tables.splits import Rows, Splitter
from downslope.tables.training import Problem, Training, train_all

_ROWS_FOR_KNOTS = 20_000
_OUTPUTS_FOR_BLENDING = 400_000
_BLEND_STEPS = 10


def fit_ensemble(
    dataset: Dataset, rows: Rows, splitter: Splitter, settings: Settings, progress: Callable[[float], None]
) -> TabularModel:
    """A model that owes nothing to the rows outside `rows`."""
    encoder = Encoder.fit(dataset.schema.features, dataset.values, rows)
    head = _first_head(dataset, rows, settings)
    problem = _problem(dataset, encoder, head)
    blueprint = blueprint_for(settings, len(rows), len(encoder.numbers))
    generator = np.random.default_rng(settings.seed)
    numbers = problem.inputs[generator.permutation(rows)[:_ROWS_FOR_KNOTS], : len(encoder.numbers)]
    folds = splitter.folds(rows, blueprint.n_folds, settings.seed)[-blueprint.n_members :]
    if len(folds[0]) == len(rows):
        raise InputError(f"There are too few rows to set some aside for validation ({splitter.description}).")
    trainings = []
    for design in blueprint.designs:
        ramps = ramps_for(numbers if design.n_bins else numbers[:, :0], design.n_bins)
        trainings += [Training(problem, design, ramps, rows, fold, int(generator.integers(2**62))) for fold in folds]
    fold_outputs = train_all(trainings, settings.time_limit, settings.threads, progress)

    unseen = np.concatenate(folds)
    by_design = np.concatenate(fold_outputs).reshape(len(blueprint.designs), len(unseen), -1)
    picks = generator.permutation(len(unseen))[: _OUTPUTS_FOR_BLENDING // by_design.shape[2]]
    unseen, outputs = unseen[picks], by_design[:, picks].astype(np.float64)
    weights = None if dataset.weights is None else dataset.weights[unseen]
    factors = _blend(outputs, problem.targets[unseen].astype(np.float64), weights, isinstance(head, ClassHead))
    head = _calibrated(head, np.tensordot(factors, outputs, 1), dataset.y[unseen], weights, settings)
    members = [
        replace(training.member, coefficient=float(factor) / len(folds))
        for training, factor in zip(trainings, np.repeat(factors, len(folds)), strict=True)
        if factor
    ]
    return TabularModel(dataset.schema, encoder, members, head)


def _first_head(dataset: Dataset, rows: Rows, settings: Settings) -> ClassHead | NumberHead:
    y, weights = dataset.y[rows], None if dataset.weights is None else dataset.weights[rows]
    labels = dataset.schema.targets[0].categories
    if len(labels) != 2 and (settings.threshold is not None or settings.positive is not None):
        raise InputError("A threshold and a positive class are for a target with two classes.")
    if dataset.schema.task == "regression":
        size = np.maximum(np.abs(y).max(axis=0), 1e-300)  # so that the squares of huge targets do not overflow
        means = np.average(y / size, axis=0, weights=weights)
        scales = np.sqrt(np.average((y / size - means) ** 2, axis=0, weights=weights))
        return NumberHead(tuple((means * size).tolist()), tuple((np.maximum(scales, 1e-12) * size).tolist()))
    counts = np.bincount(y[:, 0].astype(np.intp), weights, len(labels))
    positive = None
    if settings.positive is not None:
        code = dataset.schema.targets[0].read(np.array([settings.positive], object)).values[0]
        if np.isnan(code):
            raise InputError(f'There is no class "{settings.positive}". {suggestion(settings.positive, labels)}')
        positive = int(code)
    elif len(labels) == 2:
        positive = int(dataset.y.mean() <= 0.5)  # the rarer, by all rows, so that each fit of a table has the same
    return ClassHead(dataset.labels or labels, tuple((counts / counts.sum()).tolist()), positive)


def _problem(dataset: Dataset, encoder: Encoder, head: ClassHead | NumberHead) -> Problem:
    targets = dataset.y if isinstance(head, ClassHead) else (dataset.y - head.means) / head.scales
    weights = dataset.weights
    return Problem(
        encoder,
        encoder.encode(dataset.values),
        np.clip(targets, -1e15, 1e15).astype(np.float32),
        None if weights is None else np.maximum(weights / weights.max(), 1e-20).astype(np.float32)[:, None],
        head.shares if isinstance(head, ClassHead) else (),
    )


def _blend(outputs: Floats, targets: Floats, weights: Floats | None, is_classes: bool) -> Floats:
    """A factor for each design's outputs, by adding whichever design helps most, again and again (Caruana, 2004)."""

    def fitted(blend: Floats) -> tuple[float, float]:
        """The best factor on a blend, and its loss."""
        if is_classes:
            return best_sharpness(blend, targets[:, 0].astype(np.intp), weights)
        return 1.0, float(np.average(((blend - targets) ** 2).sum(axis=1), weights=weights))

    steps = np.diag([fitted(one)[0] for one in outputs])
    if len(steps) == 1:
        return np.asarray(steps[0])
    total = np.zeros(len(steps))
    for count in range(1, _BLEND_STEPS + 1):
        trials = [fitted(np.tensordot((total + step) / count, outputs, 1)) for step in steps]
        best = int(np.argmin([loss for _, loss in trials]))
        total += steps[best]
    return total / _BLEND_STEPS * trials[best][0]


def _calibrated(
    head: ClassHead | NumberHead, outputs: Floats, y: Floats, weights: Floats | None, settings: Settings
) -> ClassHead | NumberHead:
    answers = head.finish(outputs)
    if isinstance(head, NumberHead):
        return replace(head, spreads=tuple(Spread.of(*pair, weights) for pair in zip(y.T, answers.T, strict=True)))
    if settings.threshold == "f1":
        return replace(head, threshold=best_f1_threshold(y[:, 0] == head.positive, answers[:, head.positive], weights))
    return replace(head, threshold=settings.threshold)
