"""The files of a report: a figure and a CSV for each experiment, the verdicts, and one page."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

from downslope.errors import OutputError
from downslope.experiments.findings import Finding, Row
from downslope.file_kinds import PLOT, PLOT_METADATA, Kind, csv_with_header
from downslope.files import Output, check_outputs, replacing

PAGE, VERDICTS = "index.html", "verdicts.csv"
SIGNATURE = '<meta name="generator" content="downslope reproduce">'

_MARKS = {"holds": "✓", "holds in part": "◐", "does not hold": "✗"}
_COLUMNS = "experiment", "verdict", "part", "rule", "measured", "holds"
_PAGE_KIND = Kind("a report on the experiments", rb".{,1000}" + SIGNATURE.encode(), (".html",))
_VERDICTS_KIND = csv_with_header("a CSV file of verdicts", ",".join(_COLUMNS).encode())
_NUMBERS_KIND = csv_with_header("a CSV file of an experiment's numbers", ",".join(Row._fields).encode())


class _Entry(NamedTuple):
    """An experiment's part of the page."""

    overview: str
    section: str


def _stem(number: int) -> str:
    return f"experiment-{number:02}"


def prepare(folder: Path, numbers: Iterable[int]) -> None:
    """Make the folder, and check that these experiments' files would replace only those of an earlier report."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise OutputError(f"Cannot make the folder {folder}: {reason}.") from error

    def check(name: str, kind: Kind, is_known: bool = False) -> None:
        check_outputs([Output(folder / name, kind, is_known, "Choose another folder")])

    check(PAGE, _PAGE_KIND)
    check(VERDICTS, _VERDICTS_KIND)
    earlier = _entries_in(folder)
    for number in numbers:
        check(f"{_stem(number)}.png", PLOT, number in earlier)
        check(f"{_stem(number)}.csv", _NUMBERS_KIND)


def write_experiment(folder: Path, number: int, finding: Finding) -> None:
    with replacing(folder / f"{_stem(number)}.png", PLOT) as file:
        finding.figure.savefig(file, format="png", dpi=130, metadata=PLOT_METADATA)
    cells = (
        [row.variant, str(row.seed), row.measure, "" if row.step is None else str(row.step), f"{row.value:.7g}"]
        for row in finding.rows
    )
    _write_csv(folder / f"{_stem(number)}.csv", _NUMBERS_KIND, [Row._fields, *cells])


def write_summary(folder: Path, findings: Mapping[int, Finding], n_seeds: int) -> None:
    """The verdicts and the page, with what an earlier report there says of the other experiments."""
    earlier = list(csv.reader(io.StringIO(_text_of(folder / VERDICTS))))[1:]
    verdicts = [row for row in earlier if row and row[0] not in map(str, findings)] + [
        [str(number), finding.verdict, check.claim, check.rule, check.measured, str(check.holds).lower()]
        for number, finding in findings.items()
        for check in finding.checks
    ]
    _write_csv(folder / VERDICTS, _VERDICTS_KIND, [_COLUMNS, *sorted(verdicts, key=lambda row: row[0].zfill(2))])
    seeds, entries = f"seeds 0 to {n_seeds - 1}" if n_seeds > 1 else "seed 0", _entries_in(folder)
    for number, finding in findings.items():
        entries[number] = _Entry(_overview_row(number, finding), _with_seeds(_section(number, finding), seeds))
    page = Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        signature=SIGNATURE,
        overview="\n".join(entries[number].overview for number in sorted(entries)),
        sections="\n".join(entries[number].section for number in sorted(entries)),
    )
    with replacing(folder / PAGE, _PAGE_KIND) as file:
        file.write(page.encode())


def _entries_in(folder: Path) -> dict[int, _Entry]:
    page = _text_of(folder / PAGE)
    rows = {int(found[1]): found[0] for found in re.finditer(r'^<tr><td>(\d+)<td><a href="#.*', page, re.MULTILINE)}
    sections = re.finditer(r'<section id="experiment-(\d+)">.*?</section>', page, re.DOTALL)
    for_all = re.search(r"run here on\s(seeds 0 to \d+|seed 0),", page)  # as the first release says it
    return {
        int(found[1]): _Entry(rows.get(int(found[1]), ""), _with_seeds(found[0], for_all[1]) if for_all else found[0])
        for found in sections
    }


def _with_seeds(section: str, seeds: str) -> str:
    return section.replace("\n<table>", f" It ran on {seeds}.\n<table>", 1)


def _text_of(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _write_csv(path: Path, kind: Kind, rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    with replacing(path, kind) as file:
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
