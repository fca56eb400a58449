"""Times the whole `downslope sweep` command on one core and on two. With --tables it compares errors with `fit`."""

import argparse
import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np

import downslope as ds
from bench.tables import splits
from bench.timing import interleaved, machine, print_table, seconds
from downslope.engine.cpu import default_threads

SMALL_TABLES = ["concrete", "german_credit", "phoneme", "segment", "vehicle"]


def write_table(path: Path, n_rows: int) -> None:
    """Friedman's first regression problem: ten columns, of which five matter."""
    generator = np.random.default_rng(0)
    x = generator.random((10, n_rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + generator.normal(size=n_rows)
    np.savetxt(path, np.c_[x.T, y], "%.5f", ",", header=",".join([*"abcdefghij", "y"]), comments="")


def time_command(table: Path, n_cores: int) -> float:
    """In a new folder, since a journal from the last run would leave nothing to do."""
    line = [sys.executable, "-c", "from downslope.cli import main; main()", "sweep", str(table), "--target", "y"]
    variables = os.environ | {"OMP_NUM_THREADS": str(n_cores)}
    with TemporaryDirectory() as folder:
        return seconds(partial(subprocess.run, line, cwd=folder, env=variables, check=True, capture_output=True))


def speed_row(n_rows: int, n_rounds: int) -> list[str]:
    with TemporaryDirectory() as folder:
        write_table(table := Path(folder, "table.csv"), n_rows)
        times = interleaved({n_cores: partial(time_command, table, n_cores) for n_cores in (1, 2)}, n_rounds)
    return [f"{n_rows:,}", f"{times[1]:.1f}", f"{times[2]:.1f}", f"{times[1] / times[2]:.2f}x"]


def compare_errors(folder: Path, names: list[str]) -> None:
    warnings.simplefilter("ignore", ds.DataWarning)
    ratios = []

    def rows():
        for split in splits(folder, names):
            task = "classification" if split.is_classification else "regression"
            models = split.estimator().fit(split.X, split.y), ds.sweep(split.X, split.y, task=task, holdout=0).model
            fitted, swept = (split.error(model.predict(split.X_test)) for model in models)
            ratios.append(swept / fitted if fitted else 1)
            yield [split.name, f"{fitted:.4f}", f"{swept:.4f}"]

    print_table(["table", "fit's error", "sweep's error"], rows())
    print(f"\nThe sweep's error over fit's: geometric mean {geometric_mean(ratios):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[300, 3000], help="the sizes of table to time")
    parser.add_argument("--rounds", type=int, default=1, help="timed, after one that warms up")
    parser.add_argument("--tables", type=Path, help="a folder of gzipped CSV files with an index.json")
    parser.add_argument("--names", nargs="+", default=SMALL_TABLES, help="of those tables")
    arguments = parser.parse_args()
    print(f"{machine()}\n")
    if default_threads() < 2:
        print("Skipped the timing: it needs two cores.")
    elif arguments.rows:
        header = ["rows", "one core, s", "two cores, s", "speed-up"]
        print_table(header, (speed_row(n_rows, arguments.rounds) for n_rows in arguments.rows))
    if arguments.tables:
        print()
        compare_errors(arguments.tables, arguments.names)


if __name__ == "__main__":
    main()
