"""`downslope reproduce`: run the classic experiments and write a report."""

from pathlib import Path
from typing import Annotated

import typer


def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the page, the figures and the numbers.")],
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds to run each experiment on.")] = 20,
    only: Annotated[
        list[int] | None,
        typer.Option(metavar="NUMBER", help="Run just this experiment, from 1 to 11. Can be repeated."),
    ] = None,
) -> None:
    """Run the eleven experiments, and set each claim beside the result."""
    from downslope import experiments
    from downslope.cli.frame import progress, show, show_rows

    numbers = sorted(set(only or experiments.EXPERIMENTS))
    with progress("Running the experiments") as report:
        findings = experiments.reproduce(
            out, seeds, numbers, lambda number, _: report((numbers.index(number) + 1) / len(numbers))
        )
    show_rows([f"{number:2}", finding.verdict, finding.title] for number, finding in findings.items())
    show(f"The report is in {out / 'index.html'}")
