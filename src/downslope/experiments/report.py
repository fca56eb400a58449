"""The files of a report: a figure and a CSV for each experiment, the verdicts, and one page."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from downslope.experiments.findings import Finding, Row
from downslope.files import replacing

PAGE, VERDICTS = "index.html", "verdicts.csv"
SIGNATURE = '<meta name="generator" content="downslope reproduce">'

_MARKS = {"holds": "✓", "holds in part": "◐", "does not hold": "✗"}


def _stem(number: int) -> str:
    return f"experiment-{number:02}"


def write_experiment(folder: Path, number: int, finding: Finding) -> None:
    with replacing(folder / f"{_stem(number)}.png") as file:
        finding.figure.savefig(file, format="png", dpi=130)
    cells = (
        [row.variant, str(row.seed), row.measure, "" if row.step is None else str(row.step), f"{row.value:.7g}"]
        for row in finding.rows
    )
    _write_csv(folder / f"{_stem(number)}.csv", [Row._fields, *cells])


def write_summary(folder: Path, findings: Mapping[int, Finding], n_seeds: int) -> None:
    verdicts = [
        [str(number), finding.verdict, check.claim, check.rule, check.measured, str(check.holds).lower()]
        for number, finding in findings.items()
        for check in finding.checks
    ]
    _write_csv(folder / VERDICTS, [["experiment", "verdict", "part", "rule", "measured", "holds"], *verdicts])
    page = Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        signature=SIGNATURE,
        seeds=f"seeds 0 to {n_seeds - 1}" if n_seeds > 1 else "seed 0",
        overview="\n".join(_overview_row(*pair) for pair in findings.items()),
        sections="\n".join(_section(*pair) for pair in findings.items()),
    )
    with replacing(folder / PAGE) as file:
        file.write(page.encode())


def _write_csv(path: Path, rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode())


def _badge(verdict: str) -> str:
    return f'<span class="verdict {verdict.replace(" ", "-")}">{_MARKS[verdict]} {verdict}</span>'


def _overview_row(number: int, finding: Finding) -> str:
    link = f'<a href="#{_stem(number)}">{escape(finding.title)}</a>'
    return f"<tr><td>{number}<td>{link}<td>{escape(finding.claim)}<td>{_badge(finding.verdict)}"


def _section(number: int, finding: Finding) -> str:
    checks = "\n".join(
        f"<tr><td>{escape(check.claim)}<td>{escape(check.rule)}<td>{escape(check.measured)}"
        f"<td>{_badge('holds' if check.holds else 'does not hold')}"
        for check in finding.checks
    )
    return f"""<section id="{_stem(number)}">
<h2>{number}. {escape(finding.title)} {_badge(finding.verdict)}</h2>
<p><b>Claim.</b> {escape(finding.claim)}
<p><b>Setup.</b> {escape(finding.setup)}
<table>
<tr><th>Part of the claim<th>It holds with<th>Measured<th>Verdict
{checks}
</table>
<figure>
<img src="{_stem(number)}.png" alt="The figure for: {escape(finding.title)}">
<figcaption>{escape(finding.caption)} <a href="{_stem(number)}.csv">The numbers</a></figcaption>
</figure>
</section>"""
