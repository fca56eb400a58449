"""Scores of predictions, with optional row weights. None stands for a score that these rows cannot give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.tables.fit.criteria import Criterion
from downslope.tables.schema.columns import Floats

Codes = NDArray[np.intp]
Scores = dict[str, Any]


def log_loss(y: Codes, probabilities: Floats, weights: Floats | None = None) -> float:
    return float(np.average(-np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-15)), weights=weights))


def confusion(y: Codes, predicted: Codes, n_classes: int, weights: Floats | None = None) -> Floats:
    """Rows are the true classes and columns the predicted ones."""
    return np.bincount(y * n_classes + predicted, weights, n_classes**2).reshape(n_classes, -1).astype(np.float64)


def hits_by_threshold(is_positive: NDArray[np.bool_], scores: Floats, weights: Floats | None) -> tuple[Floats, ...]:
    """Each distinct score from the highest down, and the true and false positives at or above it."""
    order = np.argsort(-scores, kind="stable")
    weights = np.ones(len(scores)) if weights is None else weights[order]
    last = np.append(np.diff(scores[order]) != 0, True)
    true, false = np.cumsum(weights * is_positive[order]), np.cumsum(weights * ~is_positive[order])
    return scores[order][last], true[last], false[last]


def ranking_scores(is_positive: NDArray[np.bool_], scores: Floats, weights: Floats | None) -> Scores:
    """The area under the ROC curve, and under the precision-recall curve as average precision."""
    _, true, false = hits_by_threshold(is_positive, scores, weights)
    if not true[-1] or not false[-1]:
        return {"roc_auc": None, "pr_auc": None}
    precision = true / np.maximum(true + false, 1e-300)
    return {
        "roc_auc": float(np.trapezoid(np.append(0, true), np.append(0, false)) / (true[-1] * false[-1])),
        "pr_auc": float(np.sum(np.diff(true, prepend=0) * precision) / true[-1]),
    }


def classification_scores(
    y: Codes,
    probabilities: Floats,
    predicted: Codes,
    labels: Sequence[str],
    positive: int | None,
    weights: Floats | None,
) -> Scores:
    """Overall scores, the scores of each class, and those of the `positive` class once more at the top."""
    counts = confusion(y, predicted, len(labels), weights)
    classes = {
        label: {
            "rows": int(np.sum(y == code)),
            "precision": _ratio(counts[code, code], counts[:, code].sum()),
            "recall": _ratio(counts[code, code], counts[code].sum()),
            **ranking_scores(y == code, probabilities[:, code], weights),
        }
        for code, label in enumerate(labels)
    }
    scores: Scores = {
        "accuracy": float(np.trace(counts) / counts.sum()),
        "balanced_accuracy": float(np.mean([c["recall"] for c in classes.values() if c["recall"] is not None])),
        "log_loss": log_loss(y, probabilities, weights),
    }
    if positive is not None:
        scores |= {key: value for key, value in classes[labels[positive]].items() if key != "rows"}
    return scores | {"classes": classes}


def regression_scores(
    y: Floats, predicted: Floats, names: Sequence[str], weights: Floats | None, criterion: Criterion
) -> Scores:
    """The scores of each target. At the top are those of a single target, or the mean R² of several."""
    targets = {}
    for name, truth, guesses in zip(names, y.T, predicted.T, strict=True):
        errors = guesses - truth
        size = max(np.abs(truth).max(), np.abs(errors).max()) or 1  # so that squares neither overflow nor vanish
        squared = np.average((errors / size) ** 2, weights=weights)
        variance = np.average(((truth - np.average(truth, weights=weights)) / size) ** 2, weights=weights)
        targets[name] = {
            **criterion.scores(truth, guesses, weights),
            "r2": _ratio(variance - squared, variance if np.ptp(truth) else 0),
            "rmse": float(np.sqrt(squared) * size),
            "mae": float(np.average(np.abs(errors), weights=weights)),
        }
    if len(names) == 1:
        return targets[names[0]] | {"targets": targets}
    known = [scores["r2"] for scores in targets.values() if scores["r2"] is not None]
    return {"r2": _ratio(sum(known), len(known)), "targets": targets}


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
