"""One row through an exported network: the C file at -O2, against ONNX Runtime on the ONNX file."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

import downslope as ds
from bench.timing import interleaved, machine, print_mean, print_table, seconds

COMPILERS = ["gcc", "clang", "gcc -march=native"]
N_ROWS = 2000
WIDE = [8, 64, 64, 1]
CASES = [
    ([2, 8, 8, 1], "tanh", "float32"),
    ([5, 30, 30, 3], "tanh", "float32"),
    *((WIDE, name, "float32") for name in ("relu", "tanh", "silu", "selu", "gelu", "softplus", "sine")),
    ([64, 64, 64, 64, 10], "tanh", "float32"),
    ([5, 30, 30, 3], "tanh", "float64"),
    *((WIDE, name, "float64") for name in ("relu", "tanh", "gelu")),
    ([64, 64, 64, 64, 10], "tanh", "float64"),
]
CALLER = """
void net_predict(const REAL *input, REAL *output);
void each_row(const REAL *X, REAL *out, int n_rows, int n_inputs, int n_outputs)
{
    for (int row = 0; row < n_rows; row++) net_predict(X + row * n_inputs, out + row * n_outputs);
}
"""


def in_c(net: ds.Network, X: np.ndarray, compiler: str, folder: Path) -> Callable[[], float]:
    ds.export_model(net, folder / "net.c")
    (folder / "caller.c").write_text(CALLER.replace("REAL", "float" if net.dtype == np.float32 else "double"))
    words = f"{compiler} -std=c99 -O2 -fPIC -shared net.c caller.c -o {COMPILERS.index(compiler)}.so -lm"
    subprocess.run(words.split(), cwd=folder, check=True)
    each_row = ctypes.CDLL(folder / f"{COMPILERS.index(compiler)}.so").each_row
    out = np.empty((len(X), net.n_outputs), net.dtype)
    each_row(*(arguments := (X.ctypes, out.ctypes, *X.shape, net.n_outputs)))
    np.testing.assert_allclose(out, net.predict(X), atol=1e-4)
    return lambda: seconds(lambda: each_row(*arguments))


def in_onnx_runtime(net: ds.Network, X: np.ndarray, folder: Path) -> list[Callable[[], float]]:
    """By `run`, and with its buffers bound beforehand, which leaves Python one bare call for each row."""
    ds.export_model(net, folder / "net.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "net.onnx", options)
    feeds, binding = [{"input": row[None]} for row in X.astype(np.float32)], session.io_binding()
    binding.bind_cpu_input("input", feeds[0]["input"])
    out = onnxruntime.OrtValue.ortvalue_from_shape_and_type([1, net.n_outputs], np.float32)
    binding.bind_ortvalue_output("output", out)
    return [
        lambda: seconds(lambda: [session.run(["output"], feed) for feed in feeds]),
        lambda: seconds(lambda: [session.run_with_iobinding(binding) for _ in feeds]),
    ]


def rows(leads: list[float]) -> Iterator[list[str]]:
    for sizes, activation, dtype in CASES:
        net = ds.Network(sizes, activation, dtype=dtype)
        X = np.random.default_rng(0).normal(0, 3, (N_ROWS, sizes[0])).astype(dtype)
        with tempfile.TemporaryDirectory() as name:
            contestants = [*in_onnx_runtime(net, X, Path(name)), *(in_c(net, X, cc, Path(name)) for cc in COMPILERS)]
            times = [1e6 * time / N_ROWS for time in interleaved(dict(enumerate(contestants))).values()]
        leads.append(min(times[:2]) / max(times[2:4]))
        yield ["-".join(map(str, sizes)), activation, dtype, *(f"{time:.2f}" for time in times), f"{leads[-1]:.1f}x"]


if __name__ == "__main__":
    if not (shutil.which("gcc") and shutil.which("clang")):
        print("Skipped: it needs gcc and clang.")
        raise SystemExit
    print(f"{machine()}. ONNX Runtime {onnxruntime.__version__}, always in float32. Times are µs a row.\n")
    leads: list[float] = []
    print_table(
        ["layers", "activation", "precision", "Runtime, run", "Runtime, bound", *COMPILERS, "lead"], rows(leads)
    )
    print_mean("The lead of the slower of gcc and clang over the Runtime's quicker call", leads)
