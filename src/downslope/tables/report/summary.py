"""Results as rows of text, for the terminal and the report alike."""

from downslope.tables.dataset import Schema
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.metrics import Scores

TextRows = list[list[str]]

TITLES = {
    "poisson_deviance": "Poisson deviance",
    "tweedie_deviance": "Tweedie deviance",
    "pinball_loss": "pinball loss",
    "share_below": "at or below prediction",
    "rmsle": "RMSE of logarithms",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR-AUC",
    "precision": "precision",
    "recall": "recall",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "coverage_90": "within 90% interval",
}


def column_rows(schema: Schema) -> TextRows:
    """How each column was read, in the table's order."""
    readings = {column.name: column.describe() for column in schema.features}
    readings |= {column.name: f"left out: {column.reason}" for column in schema.left_out}
    targets = [[column.name, f"target, {column.describe()}"] for column in schema.targets]
    return targets + [[name, readings[name]] for name in schema.inputs]


def score_rows(evaluation: Evaluation) -> TextRows:
    """A header, and a row for each score of the model beside the baseline's."""
    head, metrics, baseline = evaluation.model.head, evaluation.metrics, evaluation.baseline
    rows = [["", "model", "baseline"]]
    for key, title in TITLES.items():
        if key in ("pr_auc", "precision", "recall") and isinstance(head, ClassHead) and head.positive is not None:
            title = f'{title} for "{evaluation.labels[head.positive]}"'
        if key in metrics:
            rows.append([title, spelled(metrics, key), spelled(baseline, key)])
    return rows


def detail_rows(evaluation: Evaluation) -> TextRows:
    """A header and a row for each class or target, where `score_rows` does not say it all."""
    is_classes = "classes" in evaluation.metrics
    parts: dict[str, Scores] = evaluation.metrics["classes" if is_classes else "targets"]
    if len(parts) <= (2 if is_classes else 1):
        return []
    keys = ["rows", "precision", "recall", "pr_auc"] if is_classes else [*next(iter(parts.values()))]
    header = ["class" if is_classes else "target", *(TITLES.get(key, key) for key in keys)]
    return [header, *([name, *(spelled(scores, key) for key in keys)] for name, scores in parts.items())]


def score_words(evaluation: Evaluation) -> str:
    weighted = "" if evaluation.weights is None else "Scores are weighted: each row counts by its weight. "
    return weighted + _baseline_words(evaluation)


def _baseline_words(evaluation: Evaluation) -> str:
    head = evaluation.model.head
    if not isinstance(head, ClassHead):
        criterion, usual = head.criterion, {"absolute_error": "median", "log": "geometric mean"}
        if offset := evaluation.model.encoder.offset:
            return f'The baseline predicts one rate, times "{evaluation.model.features[offset.position]}".'
        constant = f"{criterion.quantile:g} quantile" if criterion.name == "quantile" else usual.get(criterion.name)
        return f"The baseline always predicts the {constant or 'mean'}."
    words = f'The baseline always predicts "{evaluation.labels[int(head.baseline.argmax())]}".'
    if head.positive is not None and head.threshold is not None:
        words += f' The model predicts "{evaluation.labels[head.positive]}" from a probability of {head.threshold:.3g}.'
    return words


def spelled(scores: Scores, key: str) -> str:
    """Errors are in the target's units, so they keep four digits whatever their size."""
    score = scores.get(key)
    if score is None:
        return "-"
    if isinstance(score, int) or 1000 <= abs(score) < 1e15:
        return f"{score:,.0f}"
    return (
        f"{score:#.4g}"
        if key.endswith(("rmse", "mae", "pinball_loss", "deviance")) or abs(score) >= 1000
        else f"{score:z.3f}"
    )
