"""Running the experiments and writing their files."""

from collections.abc import Callable, Iterable
from pathlib import Path

from downslope import checks
from downslope.errors import InputError
from downslope.experiments import control, curvature, descent, report, starts, terrain
from downslope.experiments.findings import Finding
from downslope.files import PathLike

MAX_SEEDS = 200

EXPERIMENTS: dict[int, Callable[[int], Finding]] = {
    1: descent.easy_sets,
    2: descent.small_rate,
    3: descent.medium_rate,
    4: descent.large_rate,
    5: descent.adam_against_sgd,
    6: control.classic_dqn,
    7: control.stopping_early,
    8: control.stabilizers,
    9: terrain.canyon_and_saddle,
    10: starts.starting_well,
    11: curvature.seeing_curvature,
}
"""By number. Each takes a count of seeds, and uses those from 0 up."""


def reproduce(
    out: PathLike,
    n_seeds: int = 20,
    only: Iterable[int] = (),
    on_finding: Callable[[int, Finding], None] = lambda number, finding: None,
) -> dict[int, Finding]:
    """Run all the experiments, or `only` some. Writes index.html and verdicts.csv, and a figure and a CSV for each.

    An earlier report in that folder keeps the experiments that are not run.
    """
    if checks.whole("The number of seeds", n_seeds) > MAX_SEEDS:
        raise InputError(f"The number of seeds must be at most {MAX_SEEDS}, not {n_seeds}.")
    numbers = set(only) or set(EXPERIMENTS)
    for number in numbers - set(EXPERIMENTS):
        raise InputError(f"There is no experiment {number}. They are numbered from 1 to {len(EXPERIMENTS)}.")
    folder = Path(out)
    report.prepare(folder, numbers)
    findings = {}
    for number in sorted(numbers):
        findings[number] = EXPERIMENTS[number](n_seeds)
        on_finding(number, findings[number])
    # Only now, or an interrupted run would leave its figures under an earlier report's verdicts.
    for number, finding in findings.items():
        report.write_experiment(folder, number, finding)
    report.write_summary(folder, findings, n_seeds)
    return findings
