"""An evaluation as one HTML page that needs no network and runs no script."""

from collections.abc import Sequence
from html import escape

import numpy as np

from downslope.file_kinds import REPORT
from downslope.files import PathLike, replacing
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.metrics import confusion
from downslope.tables.reading.table import counted
from downslope.tables.report import charts, summary
from downslope.tables.report.importance import MOST_CATEGORIES, partial_dependence, permutation_importance
from downslope.tables.schema.columns import Column, Floats

_MOST_SHOWN = 30
_MOST_TARGETS = 12
_N_DEPENDENCES = 6
_LOSSES = {
    "squared_error": "squared error, as a share of the variance,",
    "log": "squared error of the logarithms, as a share of their variance,",
    "absolute_error": "absolute error, as a share of the target's spread,",
    "quantile": "pinball loss, relative to the target's spread,",
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin: 2.2rem 0 0.3rem; font-size: 1.25rem; border-bottom: 1px solid #ddd; }
p, figcaption { color: #555; margin: 0.3rem 0 0.8rem; }
.row { display: flex; flex-wrap: wrap; gap: 1rem 3rem; align-items: flex-start; overflow-x: auto; }
figure { margin: 0; width: 29rem; max-width: 100%; }
svg { width: 100%; height: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.7rem; text-align: right; border-bottom: 1px solid #eee; max-width: 30rem; }
th:first-child, .words td, .words th { text-align: left; }
tbody th { font-weight: normal; }
.dense { font-size: 0.75rem; } .dense th, .dense td { padding: 0.1rem 0.3rem; }
.upright thead th { writing-mode: vertical-rl; text-align: end; } .upright tbody th { white-space: nowrap; }
.bars { width: 100%; max-width: 40rem; } .bars th { overflow-wrap: anywhere; } .bars td { white-space: nowrap; }
.bars .track { width: 40%; } .bar { background: #0072b2; height: 0.8rem; }
.words td, .words th { overflow-wrap: anywhere; vertical-align: top; } .words th { min-width: 7rem; }
.key { display: inline-block; width: 0.8rem; height: 0.8rem; margin-right: 0.3rem; }
.keys { width: 100%; margin: 0; display: flex; flex-wrap: wrap; gap: 0 1rem; }
figure table { display: block; overflow-x: auto; } figure .bars { display: table; }
@media (max-width: 36rem) {
  body { font-size: 15px; margin: 1rem auto; padding: 0 0.7rem; } h1 { font-size: 1.5rem; }
  th, td { padding: 0.2rem 0.35rem; } table { font-size: 0.85rem; } ul { padding-left: 1.2rem; }
}
"""


def write_report(path: PathLike, evaluation: Evaluation, tested_on: str, notices: Sequence[str]) -> None:
    model, head = evaluation.model, evaluation.model.head
    title = escape(f"Predicting {', '.join(column.name for column in model.schema.targets)}")
    scores = _table(summary.score_rows(evaluation)) + _table(summary.detail_rows(evaluation))
    rises = permutation_importance(evaluation)
    sections = [
        f"<h1>{title}</h1>",
        _section("Scores", f"Tested on {tested_on}. {summary.score_words(evaluation)}", scores),
        "<h2>Notices</h2><ul>" + "".join(f"<li>{escape(text)}</li>" for text in notices) + "</ul>" if notices else "",
        _class_sections(evaluation, head) if isinstance(head, ClassHead) else _number_sections(evaluation),
        _importance(evaluation, rises),
        _dependences(evaluation, rises),
        _curves(evaluation),
        _section("Columns", "", _table([["column", "read as"], *summary.column_rows(model.schema)], "words")),
    ]
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{_STYLE}</style></head><body>{"".join(sections)}</body></html>
"""
    with replacing(path, REPORT) as file:
        file.write(page.encode(errors="replace"))


def _class_sections(evaluation: Evaluation, head: ClassHead) -> str:
    y, answers, weights = evaluation.y[:, 0].astype(np.intp), evaluation.answers, evaluation.weights
    if head.positive is None:
        figures = _figure(
            charts.reliability(answers.max(axis=1), answers.argmax(axis=1) == y, weights), "Of the likeliest class"
        )
    else:
        label, is_positive, chances = evaluation.labels[head.positive], y == head.positive, answers[:, head.positive]
        figures = _figure(charts.reliability(chances, is_positive, weights), f'Probability of "{label}"')
        figures += _figure(charts.thresholds(is_positive, chances, weights), "What each threshold would give")
    counts = confusion(y, head.decide(answers), len(evaluation.labels), weights)
    words = "Each row is a true class, and each column a prediction."
    words += "" if weights is None else " The cells add up the rows' weights."
    if len(counts) > _MOST_SHOWN:
        words += f" These are the {_MOST_SHOWN} commonest classes."
    calibration = "Probabilities mean what they say where the points lie within about two bars of the diagonal."
    matrix = _confusion_matrix(counts, evaluation.labels)
    return _section("Confusion matrix", words, matrix) + _section("Calibration", calibration, figures)


def _confusion_matrix(counts: np.ndarray, labels: list[str]) -> str:
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_SHOWN])
    rows = []
    for true in shown:
        cells = []
        for predicted in shown:
            count, colour = counts[true, predicted], charts.BLUE if true == predicted else charts.ORANGE
            opacity = int(30 + 110 * count / counts[true].sum()) if count else 0
            cells.append(f'<td style="background: {colour}{opacity:02x}">{_count(count)}</td>')
        rows.append(f"<tr><th>{escape(labels[true])}</th>{''.join(cells)}</tr>")
    names = [labels[code] for code in shown]
    style = f"{'dense' if len(names) > 12 else ''} {'upright' if max(map(len, names)) * len(names) > 60 else ''}"
    return _framed(["", *names], rows, style)


def _count(count: float) -> str:
    return "·" if not count else f"{count:,.0f}" if 100 <= count < 1e15 else f"{count:.3g}"


def _number_sections(evaluation: Evaluation) -> str:
    y, answers = evaluation.y, evaluation.answers
    targets = evaluation.model.schema.targets[:_MOST_TARGETS]
    figures = [_figure(charts.residuals(y[:, i], answers[:, i]), target.name) for i, target in enumerate(targets)]
    asked = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
    inside = [((low <= y) & (y <= high)).mean(axis=1) for low, high in map(evaluation.intervals.bounds, asked)]
    calibration = _figure(charts.coverage(asked, np.average(inside, axis=1, weights=evaluation.weights)), "")
    criterion, words = evaluation.model.number_head("Residuals").criterion, "a shapeless band around zero"
    if criterion.name == "quantile":
        words = f"{criterion.quantile:.0%} of the points below zero, at every prediction"
    elif criterion.is_logarithmic:
        words = "a band around zero that widens with the prediction"
    return _section("Residuals", f"A good model leaves {words}.", "".join(figures)) + _section(
        "Calibration", "Intervals mean what they say where the points lie on the diagonal.", calibration
    )


def _importance(evaluation: Evaluation, rises: Floats) -> str:
    head, names, shown = evaluation.model.head, evaluation.model.features, np.argsort(-rises)[:_MOST_SHOWN]
    loss = (
        "log loss"
        if isinstance(head, ClassHead)
        else _LOSSES.get(head.criterion.name, "deviance, on targets scaled to a mean of 1,")
    )
    words = (
        f"How much the {loss} rises when one column is shuffled. It shows what the model uses, not what causes what. "
        "A negative rise means that the model did better without the column's true values: it is of no help on these "
        "rows, and the rest is chance."
    )
    if len(shown) < len(names):
        words += f" These are the {len(shown)} most important of {len(names):,} columns."
    bars = _bars(["column", "rise"], [names[i] for i in shown], rises[shown], "z.3f")
    return _section("Permutation importance", words, bars)


def _dependences(evaluation: Evaluation, rises: Floats) -> str:
    """For the first target, the positive class, or the commonest classes."""
    model, head = evaluation.model, evaluation.model.head
    if isinstance(head, ClassHead):
        commonest = np.sort(np.argsort(-head.baseline, kind="stable")[: len(charts.COLOURS)]).tolist()
        outputs = commonest if head.positive is None else [head.positive]
        names, measure = [evaluation.labels[code] for code in outputs], "probability"
    else:
        outputs, names, measure = [0], [model.schema.targets[0].name], "prediction"
    shown = [i for i in np.argsort(-rises) if model.schema.features[i].kind != "text"][:_N_DEPENDENCES]
    curves = [(model.schema.features[i], *partial_dependence(evaluation, i)) for i in shown]
    curves = [(column, values, means[:, outputs]) for column, values, means in curves if len(values) > 1]
    if not curves:
        return ""
    limits = min(means.min() for *_, means in curves), max(means.max() for *_, means in curves)
    keys = (
        f'<span><span class="key" style="background: {colour}"></span>{escape(name)}</span>'
        for name, colour in zip(names, charts.COLOURS, strict=False)
    )
    figures = "".join(_dependence(*curve, names, measure, limits) for curve in curves)
    words = (
        f"The mean {measure} if every row had one value of a column, for the most important columns. "
        f"Of categories, up to {MOST_CATEGORIES} of the commonest are shown."
    )
    return _section("Partial dependence", words, f'<p class="keys">{"".join(keys)}</p>{figures}')


def _dependence(
    column: Column, values: Floats, means: Floats, names: list[str], measure: str, limits: tuple[float, float]
) -> str:
    if column.kind != "category":
        return _figure(charts.dependence(values, means, column.kind == "date", measure, limits), column.name)
    labels = [column.categories[int(code)] for code in values]
    if len(names) == 1:
        style = ",.0f" if 1000 <= np.abs(means).max() < 1e15 else "#.3g"
        return _figure(_bars(["", measure], labels, means[:, 0], style), column.name)
    rows = [[label, *(f"{mean:.2f}" for mean in row)] for label, row in zip(labels, means, strict=True)]
    return _figure(_table([["", *names], *rows]), column.name)


def _bars(header: list[str], names: list[str], numbers: Floats, style: str) -> str:
    rows = [
        f'<tr><th>{escape(name)}</th><td>{number:{style}}</td><td class="track">'
        f'<div class="bar" style="width: {max(number, 0) / max(numbers.max(), 1e-300):.1%}"></div></td></tr>'
        for name, number in zip(names, numbers, strict=True)
    ]
    return _framed([*header, ""], rows, "bars")


def _curves(evaluation: Evaluation) -> str:
    figures = []
    for design in dict.fromkeys(member.design for member in evaluation.model.members):
        members = [member for member in evaluation.model.members if member.design == design]
        shape = " × ".join(map(str, members[0].architecture.sizes))
        caption = f"{counted(len(members), f'{design} network')}, {shape}"
        figures.append(_figure(charts.learning_curves(members), caption))
    words = "Each network keeps the weights of its last epoch, unless its best in validation is clearly better."
    if evaluation.model.members[0].design == "compact":
        words = "The loss is that against the answers of the ensemble that taught this network."
    return _section("Learning curves", words, "".join(figures))


def _section(title: str, words: str, content: str) -> str:
    return f'<h2>{title}</h2><p>{escape(words)}</p><div class="row">{content}</div>\n'


def _figure(content: str, caption: str) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{content}</figure>"


def _table(rows: summary.TextRows, style: str = "") -> str:
    body = [
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in rows[1:]
    ]
    return _framed(rows[0], body, style) if rows else ""


def _framed(header: list[str], rows: list[str], style: str = "") -> str:
    titles = "".join(f"<th>{escape(title)}</th>" for title in header)
    return f'<table class="{style}"><thead><tr>{titles}</tr></thead><tbody>{"".join(rows)}</tbody></table>'
