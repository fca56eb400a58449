"""Times `downslope fit` and `predict`, and watches their memory, on made-up CSV files of growing length."""

import argparse
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import duckdb
import psutil

N_COLUMNS = 50


def write_table(path: Path, n_rows: int) -> None:
    columns = ", ".join(f"round(random() * 4 - 2, 4) AS x{i}" for i in range(N_COLUMNS))
    target = "round(sin(2 * x0) + x1 * x2 + abs(x3) + random(), 4)"
    duckdb.sql(f"SELECT *, {target} AS y FROM (SELECT {columns} FROM range({n_rows}))").write_csv(str(path))


def measure(*arguments) -> str:
    """A command's seconds, by the clock and of CPU, and its peak resident memory in MB, looked at every 10 ms."""
    began, before, peak = perf_counter(), sum(os.times()[2:4]), 0
    command = [sys.executable, "-c", "from downslope.cli import main; main()", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            sleep(0.01)
    if process.returncode:
        sys.exit(f"downslope {arguments[0]} failed.")
    return f"{perf_counter() - began:12.1f}{sum(os.times()[2:4]) - before:9.1f}{peak / 1e6:9.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    further = f"{'CPU s':>9}{'peak MB':>9}"
    print(f"{'rows':>10}{'as float32, MB':>16}{'fit, s':>12}{further}{'predict, s':>12}{further}")
    for n_rows in parser.parse_args().rows:
        with TemporaryDirectory() as folder:
            data, model = Path(folder, "data.csv"), Path(folder, "model.safetensors")
            write_table(data, n_rows)
            fit = measure("fit", data, "--target", "y", "--out", model)
            predict = measure("predict", model, data)
        size = n_rows * N_COLUMNS * 4 / 1e6
        print(f"{n_rows:10,}{size:16.0f}{fit}{predict}", flush=True)


if __name__ == "__main__":
    main()
