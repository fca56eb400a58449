"""Rows made ready for networks, and the model that their outputs for the left-out folds blend and calibrate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.errors import InputError, suggestion
from downslope.options import advice, option
from downslope.tables.dataset import Dataset
from downslope.tables.fit.blending import blend
from downslope.tables.fit.calibration import Spread, best_f1_threshold
from downslope.tables.fit.criteria import Criterion
from downslope.tables.fit.designs import Design
from downslope.tables.fit.encoding import LEAST_EXPOSURE, Encoder, Matrix
from downslope.tables.fit.heads import ClassHead, NumberHead
from downslope.tables.fit.knots import ramps_for
from downslope.tables.fit.members import Member
from downslope.tables.fit.model import TabularModel
from downslope.tables.fit.splits import Rows, Splitter
from downslope.tables.fit.training import Problem, Training
from downslope.tables.reading.table import quoted
from downslope.tables.schema.columns import Floats
from downslope.tables.settings import Settings
from downslope.tables.targets import Label
from downslope.tables.text.learning import learn_text
from downslope.tables.text.scorer import Scorer

_ROWS_FOR_KNOTS = 20_000
_N_MARGINALS = 128
_TEXT_FOLDS = 5
_OUTPUTS_FOR_BLENDING = 400_000
_CELLS_FOR_INTERVALS = 500_000


@dataclass(frozen=True)
class Blend:
    model: TabularModel
    notices: tuple[str, ...]
    """What validation has shown."""


class Workbench:
    """Rows made ready for networks of any design. Nothing here owes anything to the rows outside `rows`."""

    def __init__(self, dataset: Dataset, rows: Rows, splitter: Splitter, settings: Settings) -> None:
        self.rows, self.splitter, self.settings = rows, splitter, settings
        self.generator = np.random.default_rng(settings.seed)
        self.scorers, self.dataset = self._with_scores(dataset)
        dataset, scored = self.dataset, tuple(one.position for one in self.scorers for _ in one.table.T)
        self.encoder = Encoder.fit(dataset.schema.features, dataset.values, rows, dataset.exposure, scored)
        self.head = _first_head(dataset, rows, settings, self.encoder)
        sample = self.generator.permutation(rows)[:_ROWS_FOR_KNOTS]
        ranks = ((np.arange(_N_MARGINALS) + 0.5) / _N_MARGINALS * len(sample)).astype(np.intp)
        self._marginals = np.sort(dataset.values[sample], axis=0)[ranks]
        self._ordered = self.encoder.encode(dataset.values[sample]).T[: len(self.encoder.numbers)].copy()
        self._ordered.sort()
        self._ramps: dict[int, Matrix] = {}

    def _with_scores(self, dataset: Dataset) -> tuple[list[Scorer], Dataset]:
        if not dataset.texts:
            return [], dataset
        targets, weights = _linear_targets(dataset, self.rows, self.settings)
        folds = self.folds(_TEXT_FOLDS)
        learned = [
            learn_text(position, texts, targets, weights, folds, np.random.default_rng(self.settings.seed))
            for position, texts in dataset.texts.items()
        ]
        values = np.hstack([dataset.values, *(scores for _, scores in learned)])
        return [scorer for scorer, _ in learned], replace(dataset, values=values)

    @cached_property
    def problem(self) -> Problem:
        """Made on first use, so that the encoded rows and the work of splitting are not in memory at once."""
        return _problem(self.dataset, self.encoder, self.head)

    def folds(self, n_folds: int) -> list[Rows]:
        splitter = self.splitter
        folds = splitter.folds(self.rows, n_folds, self.settings.seed)
        if len(folds) == 1:
            raise InputError(f"There are too few rows to set some aside for validation ({splitter.description}).")
        return folds

    def training(
        self, design: Design, fold: Rows, seed: int, problem: Problem | None = None, rows: Rows | None = None
    ) -> Training:
        """On the bench's own rows, unless it is given others."""
        if (n_bins := design.n_bins) not in self._ramps:
            self._ramps[n_bins] = ramps_for(self._ordered if n_bins else self._ordered[:0], n_bins)
        rows = self.rows if rows is None else rows
        return Training(problem or self.problem, design, self._ramps[n_bins], rows, fold, seed)

    def judge(self, folds: list[Rows], fold_outputs: list[Matrix]) -> tuple[Floats, float]:
        """Each design's factor in the best blend, and its loss. The outputs come as for `assemble`."""
        return self._blend(*self._validation(folds, fold_outputs))

    def _validation(self, folds: list[Rows], fold_outputs: list[Matrix]) -> tuple[Rows, Floats]:
        """Rows of these folds in a random order, and each design's outputs for them."""
        unseen = np.concatenate(folds)
        picks = np.random.default_rng(self.settings.seed).permutation(len(unseen))
        picks = picks[: _OUTPUTS_FOR_BLENDING // len(self.head.baseline)]
        designs = (fold_outputs[first : first + len(folds)] for first in range(0, len(fold_outputs), len(folds)))
        return unseen[picks], np.array([np.concatenate(parts)[picks] for parts in designs], np.float64)

    def _blend(self, unseen: Rows, outputs: Floats) -> tuple[Floats, float]:
        targets = self.problem.targets[unseen].astype(np.float64)
        return blend(outputs, targets, self.dataset.weights_of(unseen), self.head)

    def assemble(self, trained: list[Member], folds: list[Rows], fold_outputs: list[Matrix]) -> Blend:
        """Blend and calibrate. The members and their outputs come design by design, and within that fold by fold."""
        dataset, head, (unseen, outputs) = self.dataset, self.head, self._validation(folds, fold_outputs)
        y, weights = dataset.y[unseen], dataset.weights_of(unseen)
        targets = self.problem.targets[unseen].astype(np.float64)
        factors = self._blend(unseen, outputs)[0]
        members = [
            replace(member, coefficient=float(factor) / len(folds))
            for member, factor in zip(trained, np.repeat(factors, len(folds)), strict=True)
            if factor
        ]
        model = TabularModel(dataset.schema, self.encoder, members, head, self._marginals, self.scorers)
        answers = head.finish(self._centre(model, np.tensordot(factors, outputs, 1), targets, weights))
        if isinstance(head, ClassHead):
            model.head = _with_threshold(head, answers, y, weights, self.settings)
        else:
            n_inputs = len(self.encoder.inputs)
            few = slice(max(_CELLS_FOR_INTERVALS // (n_inputs * y.shape[1]), 2000 if n_inputs < 2000 else 500))
            inputs = self.problem.inputs[unseen[few]]
            model.head = _with_intervals(model, inputs, answers[few], y[few], dataset.weights_of(unseen[few]))
        return Blend(model, _unlearned(model, answers, model.baselines(dataset.values)[unseen], y, weights))

    def _centre(self, model: TabularModel, outputs: Floats, targets: Floats, weights: Floats | None) -> Floats:
        """Move the networks' outputs, and these of validation with them, where the loss leaves them off centre."""
        if isinstance(head := model.head, NumberHead) and head.criterion.is_pinball:
            # Networks hug their own rows, so on others a quantile falls short.
            return outputs + _move(model, head.criterion.best_offset(outputs, targets, weights))
        return outputs + self.match_total(model)

    def match_total(self, model: TabularModel) -> Floats:
        """A mean of logarithms is too low. As in a Poisson GLM, predictions are to add up to the training total."""
        if not (isinstance(model.head, NumberHead) and model.head.criterion.is_deviance):
            return np.zeros(1)
        fitted, y = model.outputs(self.dataset.values)[self.rows], self.problem.targets[self.rows].astype(float)
        return _move(model, Criterion("poisson").best_offset(fitted, y, self.dataset.weights_of(self.rows)))


def _move(model: TabularModel, offset: Floats) -> Floats:
    for member in model.members:
        member.last_layer[1][:] += offset.clip(-1, 1)
    return offset.clip(-1, 1)


def _first_head(dataset: Dataset, rows: Rows, settings: Settings, encoder: Encoder) -> ClassHead | NumberHead:
    y, weights = dataset.y[rows], dataset.weights_of(rows)
    labels = dataset.schema.targets[0].categories
    if len(labels) != 2 and (settings.threshold is not None or settings.positive is not None):
        raise InputError("A threshold and a positive class are for a target with two classes.")
    if dataset.schema.task == "classification" and (settings.task or encoder.offset):
        remedy = advice("If the target holds numbers, give {}.", option("task", "regression"))
        raise InputError(f"A loss and an exposure are for regression, and this is classification.{remedy}")
    if dataset.schema.task == "regression":
        criterion = Criterion.of(settings, y)
        if encoder.offset and not criterion.is_deviance:
            remedy = advice("Give {} or {}.", option("loss", "poisson"), option("loss", "tweedie"))
            raise InputError(f"An exposure is for the Poisson and Tweedie losses.{remedy}")
        for target, column in zip(dataset.schema.targets, y.T, strict=True):
            criterion.check(column, target.name)
        return NumberHead.of(y, weights, criterion, encoder.offsets(dataset.values)[rows])
    counts = np.bincount(y[:, 0].astype(np.intp), weights, len(labels))
    positive = None
    if settings.positive is not None:
        code = dataset.schema.targets[0].read(np.array([settings.positive], object)).values[0]
        if np.isnan(code):
            raise InputError(f'There is no class "{settings.positive}". {suggestion(settings.positive, labels)}')
        positive = int(code)
    elif len(labels) == 2:
        positive = int(dataset.y.mean() <= 0.5)  # the rarer, by all rows, so that each fit of a table has the same
    given = () if dataset.labels is None else tuple(dataset.labels.tolist())
    is_storable = given and all(isinstance(label, Label) for label in given)  # as dates are not
    return ClassHead(given if is_storable else labels, tuple((counts / counts.sum()).tolist()), positive)


def _linear_targets(dataset: Dataset, rows: Rows, settings: Settings) -> tuple[Matrix, Floats]:
    """What a text's n-grams are fitted to, and the rows' weights: classes, or standardized numbers without outliers."""
    weights = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights.astype(np.float64)
    if n_classes := len(dataset.schema.targets[0].categories):
        return np.equal(dataset.y, np.arange(n_classes == 2, n_classes)).astype(np.float32), weights
    criterion = Criterion.of(settings, dataset.y[rows])
    if dataset.exposure is None:
        y = criterion.evened(dataset.y)
    else:  # Rates, which count by the inverse of their variance, as in a GLM.
        exposures = dataset.values[:, dataset.exposure].astype(np.float64)
        exposures = np.maximum(exposures / (exposures[rows].max() or 1), LEAST_EXPOSURE)
        y, weights = dataset.y / exposures[:, None], weights * exposures ** (2 - criterion.power)
    low, high = np.quantile(y[rows], [0.002, 0.998], axis=0)
    low, high = np.where(low < high, (low, high), (y[rows].min(axis=0), y[rows].max(axis=0)))
    y = (y.clip(low, high) - low) / np.maximum(high - low, 1e-300)
    return np.asarray(y / np.maximum(y[rows].std(axis=0), 1e-6), np.float32), weights


def _problem(dataset: Dataset, encoder: Encoder, head: ClassHead | NumberHead) -> Problem:
    targets = dataset.y if isinstance(head, ClassHead) else head.targets(dataset.y)
    weights = dataset.weights
    return Problem(
        encoder,
        encoder.encode(dataset.values),
        np.clip(targets, -1e15, 1e15).astype(np.float32),
        None if weights is None else np.maximum(weights / weights.max(), 1e-20).astype(np.float32)[:, None],
        head,
    )


def _with_intervals(
    model: TabularModel, inputs: Matrix, answers: Floats, y: Floats, weights: Floats | None
) -> NumberHead:
    head, some = model.number_head("Intervals"), slice(1000)
    even = head.criterion.evened(answers)
    pairs = list(zip(head.criterion.evened(y).T, even.T, strict=True))
    spreads = tuple(Spread.of(*pair, weights, model.encoder, inputs) for pair in pairs)
    if 0 < head.criterion.root < 1:
        spreads = tuple(spread.with_zeros(*pair) for spread, pair in zip(spreads, pairs, strict=True))
    head = replace(head, spreads=spreads)
    disagreement = model.votes(inputs[some])[1] * (head.slopes(even[some]) / head.sizes(even[some], inputs[some]))
    return replace(head, usual_disagreement=tuple(np.quantile(disagreement, 0.95, axis=0).tolist()))


def _with_threshold(
    head: ClassHead, answers: Floats, y: Floats, weights: Floats | None, settings: Settings
) -> ClassHead:
    if settings.threshold == "f1":
        return replace(head, threshold=best_f1_threshold(y[:, 0] == head.positive, answers[:, head.positive], weights))
    return replace(head, threshold=settings.threshold)


def _unlearned(
    model: TabularModel, answers: Floats, baselines: Floats, y: Floats, weights: Floats | None
) -> tuple[str, ...]:
    """A notice of the targets whose gain over the baseline is small and within three standard errors."""
    head = model.head
    by_chance = head.losses(baselines, y)
    gains = by_chance - head.losses(answers, y)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    gain = shares @ gains
    doubt = 3 * np.sqrt(shares**2 @ (gains - gain) ** 2)
    is_unlearned = gain <= np.minimum(doubt, shares @ by_chance / 3)
    names = [target.name for target, flag in zip(model.schema.targets, is_unlearned, strict=True) if flag]
    notice = (
        f"In validation the model predicts {quoted(names)} little or no better than a baseline that ignores the other "
        "columns. They may say little about it, or there may be too few rows."
    )
    return (notice,) if names else ()
