"""Downslope among other things on a machine: start-up, fits that compete for the cores, and data beyond memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from bench.timing import interleaved, machine, print_table, seconds

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
COMMAND = [sys.executable, "-c", "from downslope.cli import main; main()"]

FIT_ON_SIGNAL = """
import sys
from bench.workload import Workload, downslope_fit
fit = downslope_fit(Workload({sizes}, {batch_size}))
for line in sys.stdin:
    print(fit({epochs}), flush=True)
"""
FIT_FROM_DISK = """
import sys, numpy as np, downslope as ds
if sys.platform == "linux":  # A cap on all that the process allocates, at half the size of the data.
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))
X, y = (np.load(name, mmap_mode="r") for name in ("X.npy", "y.npy"))
net = ds.Network([X.shape[1], 64, 1], output="sigmoid")
print(ds.train(net, X, y, batch_size=256, epochs=2).loss[-1])
"""


def start_up(folder: Path) -> None:
    def run(*command: object, cache: str = "warm") -> float:
        environment = {**os.environ, "DOWNSLOPE_CACHE_DIR": str(folder / cache)}
        arguments = [str(word) for word in command]
        return seconds(lambda: subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True))

    fit = [*COMMAND, "fit", PENGUINS, "--target", "species", "--out", "model.safetensors"]
    turns = iter(range(100))
    commands = {
        "first fit, compiling": lambda: run(*fit, cache=f"cold{next(turns)}"),
        "later fit": lambda: run(*fit),
        "predict": lambda: run(*COMMAND, "predict", "model.safetensors", PENGUINS),
        "--help": lambda: run(*COMMAND, "--help"),
        "import downslope": lambda: run(sys.executable, "-c", "import downslope"),
    }
    times = interleaved(commands, 2)
    print_table(["on the penguins".ljust(20), "seconds"], ([name, f"{taken:.2f}"] for name, taken in times.items()))


def competing(sizes: tuple[int, ...], batch_size: int, epochs: int) -> list[str]:
    """Two processes that each may use every core: one after the other, and both at once."""
    code = FIT_ON_SIGNAL.format(sizes=sizes, batch_size=batch_size, epochs=epochs)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", code], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", code], **pipes) as second,
    ):

        def fit(*processes: subprocess.Popen) -> float:
            for process in processes:
                print(file=process.stdin, flush=True)
            return max(float(process.stdout.readline()) for process in processes)

        contestants = {"serial": lambda: fit(first) + fit(second), "together": lambda: fit(first, second)}
        serial, together = interleaved(contestants, 3).values()
    return ["-".join(map(str, sizes)), f"{serial:.2f}", f"{together:.2f}", f"{together / serial:.2f}x"]


def beyond_memory(folder: Path, n_rows: int = 1_000_000, n_columns: int = 250) -> None:
    """The rows are sorted by class, which is the hardest order for a shuffle in windows."""
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (n_rows, n_columns))
    y, generator = np.arange(n_rows) >= n_rows // 2, np.random.default_rng(0)
    for rows, labels in zip(np.array_split(X, 100), np.array_split(y, 100), strict=True):
        rows[:] = generator.standard_normal(rows.shape, np.float32) + 0.2 * labels[:, None]
    X.flush()
    np.save(folder / "y.npy", y)
    peak = 0
    with psutil.Popen([sys.executable, "-c", FIT_FROM_DISK], cwd=folder, stdout=subprocess.PIPE, text=True) as process:

        def watch() -> None:
            nonlocal peak
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.005)

        duration = seconds(watch)
        loss = float(process.stdout.read())
    print(f"Two epochs over {X.nbytes / 1e6:,.0f} MB on disk: {duration:.1f} s, a peak of {peak / 1e6:.0f} MB resident")
    print(f"(sampled every 5 ms), and a loss of {loss:.3f}.")


if __name__ == "__main__":
    print(f"{machine()}.\n")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        start_up(Path(scratch))
        print()
        jobs = [((20, 100, 1), 200, 600), ((784, 128, 10), 128, 40), ((512, 1024, 1024, 10), 512, 8)]
        print_table(["two fits of".ljust(20), "serial, s", "at once, s", "ratio"], (competing(*job) for job in jobs))
        print()
        beyond_memory(Path(scratch))
