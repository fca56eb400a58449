"""Seven fixed training jobs against scikit-learn, PyTorch and JAX: ReLU, cross-entropy and Adam."""

import argparse
from collections.abc import Iterator

from bench.cores import core_delay
from bench.peers import PEERS, best, lead, measure
from bench.timing import machine, peak_flops, print_mean, print_table
from bench.workload import Workload
from downslope.engine.cpu import default_threads

WORKLOADS = {
    "spiral": Workload((2, 8, 8, 1), 50),
    "cartq": Workload((4, 16, 16, 2), 128),
    "default": Workload((20, 100, 1), 200),
    "tab64": Workload((32, 64, 64, 1), 32),
    "tab256": Workload((54, 256, 256, 256, 7), 256),
    "mnist": Workload((784, 128, 10), 128),
    "wide": Workload((512, 1024, 1024, 10), 512),
}


def _delay() -> str:
    return f"{1e9 * core_delay():.0f}" if default_threads() > 1 else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    peak, leads = peak_flops(), []
    print(f"{machine()}. Measured peak: {peak / 1e9:.0f} GFLOP/s. µs a step, in float32 / bfloat16 if quicker.\n")

    def rows() -> Iterator[list[str]]:
        for name in arguments.names or WORKLOADS:
            job = WORKLOADS[name]
            before, times, after = _delay(), measure(job, arguments.rounds), _delay()
            leads.append((lead(times), lead(times, may_mix=False)))
            figures = [
                " / ".join(dict.fromkeys(f"{1e6 * best(times, who, may_mix):,.1f}" for may_mix in (False, True)))
                for who in (*PEERS, "Downslope")
            ]
            share = job.flops / best(times, "Downslope", may_mix=False) / peak
            yield [name, *figures, *(f"{ratio:.2f}x" for ratio in leads[-1]), f"{share:.0%}", f"{before}, {after}"]

    print_table(["workload", *PEERS, "Downslope", "at best", "in float32", "of peak", "core delay, ns"], rows())
    print_mean("Each library at its best", [at_best for at_best, _ in leads])
    print_mean("Float32 against float32", [in_float32 for _, in_float32 in leads])


if __name__ == "__main__":
    main()
