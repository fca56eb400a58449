"""An evaluation as one HTML page that needs no network and runs no script."""

from collections.abc import Sequence
from html import escape

import numpy as np

from downslope.file_kinds import REPORT
from downslope.files import PathLike, replacing
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.metrics import confusion
from downslope.tables.report import charts, summary
from downslope.tables.report.explanations import permutation_importance

_MOST_SHOWN = 30
_MOST_TARGETS = 12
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
.bar { background: #0072b2; height: 0.8rem; }
"""


def write_report(path: PathLike, evaluation: Evaluation, tested_on: str, notices: Sequence[str]) -> None:
    model, head = evaluation.model, evaluation.model.head
    title = escape(f"Predicting {', '.join(column.name for column in model.schema.targets)}")
    scores = _table(summary.score_rows(evaluation)) + _table(summary.detail_rows(evaluation))
    sections = [
        f"<h1>{title}</h1>",
        _section("Scores", f"Tested on {tested_on}. {summary.baseline_words(evaluation)}", scores),
        "<h2>Notices</h2><ul>" + "".join(f"<li>{escape(text)}</li>" for text in notices) + "</ul>" if notices else "",
        _class_sections(evaluation, head) if isinstance(head, ClassHead) else _number_sections(evaluation),
        _importance(evaluation),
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
    counts = confusion(y, head.decide(answers), len(evaluation.labels))
    words = "Each row is a true class, and each column a prediction."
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
            cells.append(f'<td style="background: {colour}{opacity:02x}">{f"{count:,.0f}" if count else "·"}</td>')
        rows.append(f"<tr><th>{escape(labels[true])}</th>{''.join(cells)}</tr>")
    names = [labels[code] for code in shown]
    style = f"{'dense' if len(names) > 12 else ''} {'upright' if max(map(len, names)) * len(names) > 60 else ''}"
    return _framed(["", *names], rows, style)


def _number_sections(evaluation: Evaluation) -> str:
    y, answers = evaluation.y, evaluation.answers
    targets = evaluation.model.schema.targets[:_MOST_TARGETS]
    figures = [_figure(charts.residuals(y[:, i], answers[:, i]), target.name) for i, target in enumerate(targets)]
    asked = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
    inside = [((low <= y) & (y <= high)).mean(axis=1) for low, high in map(evaluation.intervals.bounds, asked)]
    calibration = _figure(charts.coverage(asked, np.average(inside, axis=1, weights=evaluation.weights)), "")
    return _section("Residuals", "A good model leaves a shapeless band around zero.", "".join(figures)) + _section(
        "Calibration", "Intervals mean what they say where the points lie on the diagonal.", calibration
    )


def _importance(evaluation: Evaluation) -> str:
    rises, names = permutation_importance(evaluation), evaluation.model.features
    rows = [
        f"<tr><th>{escape(names[i])}</th><td>{rises[i]:z.3f}</td><td>"
        f'<div class="bar" style="width: {20 * max(rises[i], 0) / max(rises.max(), 1e-9):.2f}rem"></div></td></tr>'
        for i in np.argsort(-rises)[:_MOST_SHOWN]
    ]
    loss = "log loss" if isinstance(evaluation.model.head, ClassHead) else "squared error, as a share of the variance,"
    words = (
        f"How much the {loss} rises when one column is shuffled. It shows what the model uses, not what causes what."
    )
    return _section("Permutation importance", words, _framed(["column", "rise", ""], rows))


def _curves(evaluation: Evaluation) -> str:
    figures = []
    for design in dict.fromkeys(member.design for member in evaluation.model.members):
        members = [member for member in evaluation.model.members if member.design == design]
        shape = " × ".join(map(str, members[0].architecture.sizes))
        figures.append(_figure(charts.learning_curves(members), f"{len(members)} {design} networks, {shape}"))
    return _section("Learning curves", "Each network keeps the weights of its best validation epoch.", "".join(figures))


def _section(title: str, words: str, content: str) -> str:
    return f'<h2>{title}</h2><p>{escape(words)}</p><div class="row">{content}</div>\n'


def _figure(svg: str, caption: str) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{svg}</figure>"


def _table(rows: summary.TextRows, style: str = "") -> str:
    body = [
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in rows[1:]
    ]
    return _framed(rows[0], body, style) if rows else ""


def _framed(header: list[str], rows: list[str], style: str = "") -> str:
    titles = "".join(f"<th>{escape(title)}</th>" for title in header)
    return f'<table class="{style}"><thead><tr>{titles}</tr></thead><tbody>{"".join(rows)}</tbody></table>'
