"""MLPClassifier and MLPRegressor against scikit-learn's: whole fits on real tables, single calls, and peak memory."""

import argparse
import json
import multiprocessing
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import downslope as ds
from bench.timing import interleaved, machine, print_mean, print_table, seconds, settle
from downslope.engine.cpu import default_threads

THREADS = sorted({1, default_threads()})  # Each peer gets the better of these. Downslope runs with its default.


def race(ours: Callable[[], object], theirs: Callable[[], object], n_rounds: int, n_calls: int = 1) -> list[float]:
    """Seconds a call, for Downslope and for scikit-learn."""
    contestants = {0: partial(per_call, ours, n_calls)}
    contestants |= {n: partial(with_blas_threads, n, theirs, n_calls) for n in THREADS}
    found = interleaved(contestants, n_rounds)
    return [found.pop(0), min(found.values())]


def per_call(function: Callable[[], object], n_calls: int) -> float:
    return seconds(lambda: [function() for _ in range(n_calls)]) / n_calls


def with_blas_threads(n_threads: int, function: Callable[[], object], n_calls: int = 1) -> float:
    with threadpool_limits(n_threads):
        return per_call(function, n_calls)


def pair(kind: str, **settings: Any) -> list[Any]:
    return [getattr(library, kind)(random_state=0, **settings) for library in (ds, neural_network)]


# Whole fits


def load(folder: Path, table: dict[str, Any]) -> tuple[Any, Any]:
    """The training rows: blanks filled with the median, categories as indicators, and all standardized, in float64."""
    frame = pd.read_csv(folder / f"{table['name']}.csv.gz")
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))[: len(frame) * 3 // 4]]
    y = frame.pop(table["target"]).to_numpy()
    X = scale(pd.get_dummies(frame.fillna(frame.median(numeric_only=True))).to_numpy(np.float64))
    return np.ascontiguousarray(X), y if table["task"] == "classification" else scale(y.astype(np.float64))


def fits(folder: Path, names: list[str], max_iter: int) -> None:
    """Default arguments but for `max_iter`, and the whole call of `fit` with its checks of the input."""
    ratios = []

    def rows() -> Iterator[list[str]]:
        for table in json.loads((folder / "index.json").read_text()):
            if names and table["name"] not in names:
                continue
            X, y = load(folder, table)
            kind = "MLPClassifier" if table["task"] == "classification" else "MLPRegressor"
            ours, theirs = time_fits(models := pair(kind, max_iter=max_iter), X, y)
            ratios.append(theirs / ours)
            curves = [np.array(model.loss_curve_[:10]) for model in models]
            yield [
                *(table["name"], f"{X.shape[0]:,} x {X.shape[1]}", " / ".join(str(model.n_iter_) for model in models)),
                *(f"{ours:.3f}", f"{theirs:.3f}", f"{ratios[-1]:.1f}x", f"{abs(curves[0] / curves[1] - 1).max():.0e}"),
            ]

    print_table(["table", "shape", "epochs", "Downslope s", "scikit-learn s", "speed-up", "loss difference"], rows())
    print_mean("Fits", ratios)


def time_fits(models: list[Any], X: Any, y: Any) -> list[float]:
    """A long fit is its own average, so it is run once, with the BLAS threads that were better over a few epochs."""
    short = [partial(type(model)(max_iter=3).fit, X, y) for model in models]
    trial = interleaved({n: partial(with_blas_threads, n, short[1]) for n in THREADS}, 2)
    short[0]()
    ours, theirs = (partial(model.fit, X, y) for model in models)
    if min(trial.values()) < 0.015:
        return race(ours, theirs, n_rounds=2)
    first = seconds(ours)
    theirs_seconds = with_blas_threads(min(trial, key=trial.__getitem__), theirs)
    settle()
    return [(first + seconds(ours)) / 2, theirs_seconds]


# Single calls


def random_rows(kind: str, n_rows: int, n_columns: int, dtype: str = "float64") -> tuple[Any, Any]:
    X = np.random.default_rng(0).standard_normal((n_rows, n_columns), dtype)
    return X, X[:, :5].argmax(axis=1) if kind == "MLPClassifier" else X[:, 0] * X[:, 1]


def calls() -> Iterator[list[str]]:
    def row(name: str, ours: float, theirs: float) -> list[str]:
        return [name, f"{ours * 1e6:,.1f}", f"{theirs * 1e6:,.1f}", f"{theirs / ours:.1f}x"]

    for kind in ("MLPClassifier", "MLPRegressor"):
        X, y = random_rows(kind, 100_000, 20)
        models = [model.fit(X[:1000], y[:1000]) for model in pair(kind, max_iter=5)]
        yield row(f"{kind}.predict, 1 row", *race(*(partial(m.predict, X[:1]) for m in models), 5, 500))
        yield row(f"{kind}.predict, 100,000 rows", *race(*(partial(m.predict, X) for m in models), 5))
        steps = (partial(model.partial_fit, X[:32], y[:32]) for model in models)
        yield row(f"{kind}.partial_fit, 32 rows", *race(*steps, 5, 100))
        frame, series = pd.DataFrame(X[:1000]).add_prefix("x"), pd.Series(y[:1000])
        models = [model.fit(frame, series) for model in pair(kind, max_iter=5)]
        yield row(f"{kind}.predict, 1 row of pandas", *race(*(partial(m.predict, frame[:1]) for m in models), 5, 200))
        steps = (partial(model.partial_fit, frame[:32], series[:32]) for model in models)
        yield row(f"{kind}.partial_fit, 32 rows of pandas", *race(*steps, 5, 100))
    for n_columns, n_entries in (1000, 20), (20_000, 100):
        X = sparse.random_array((4000, n_columns), density=n_entries / n_columns, format="csr", rng=0)
        y = (X @ np.random.default_rng(0).standard_normal((n_columns, 5))).argmax(axis=1)
        steps = (partial(model.fit, X, y) for model in pair("MLPClassifier", max_iter=3))
        yield row(f"sparse fit, {n_entries} of {n_columns:,} columns", *race(*steps, 2))
    X, y = random_rows("MLPRegressor", 5000, 20)
    steps = (partial(model.fit, X, y) for model in pair("MLPRegressor", solver="lbfgs", max_iter=50))
    yield row("lbfgs fit, 5,000 rows", *race(*steps, 2))


def against_onnx_runtime() -> Iterator[list[str]]:
    """`predict_proba` on 100,000 rows of float32. Unlike ONNX Runtime, it also checks that they are finite."""
    for n_columns, hidden in (20, (100,)), (32, (64, 64)), (54, (256, 256, 256)):
        X, y = random_rows("MLPClassifier", 100_000, n_columns, "float32")
        model = ds.MLPClassifier(hidden, max_iter=2, random_state=0).fit(X[:1000], y[:1000])
        contestants = {(0, 0): partial(seconds, partial(model.predict_proba, X))}
        for n_threads in THREADS:
            session = onnx_session(model, n_threads)
            np.testing.assert_allclose(in_batches(session, X[:100], 100), model.predict_proba(X[:100]), atol=1e-5)
            for size in 2000, len(X):  # It is quicker on pieces that stay in the cache.
                contestants[n_threads, size] = partial(seconds, partial(in_batches, session, X, size))
        found = interleaved(contestants, 3)
        ours, theirs = found.pop((0, 0)), min(found.values())
        name = "-".join(map(str, (n_columns, *hidden, 5)))
        yield [name, f"{ours * 1e3:.1f}", f"{theirs * 1e3:.1f}", f"{theirs / ours:.2f}x"]


def in_batches(session: Any, X: Any, size: int) -> Any:
    return np.concatenate([session.run(None, {"a0": X[start : start + size]})[0] for start in range(0, len(X), size)])


def onnx_session(model: Any, n_threads: int) -> Any:
    """The bare network, as the products and activations that ONNX Runtime fuses."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    nodes, tensors, n_layers = [], [], len(model.coefs_)
    for i, (W, b) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        tensors += [numpy_helper.from_array(W.copy(), f"W{i}"), numpy_helper.from_array(b.copy(), f"b{i}")]
        nodes.append(helper.make_node("Gemm", [f"a{i}", f"W{i}", f"b{i}"], [f"z{i}"]))
        nodes.append(helper.make_node("Relu" if i + 1 < n_layers else "Softmax", [f"z{i}"], [f"a{i + 1}"]))
    inputs = [helper.make_tensor_value_info("a0", TensorProto.FLOAT, [None, model.n_features_in_])]
    outputs = [helper.make_tensor_value_info(f"a{n_layers}", TensorProto.FLOAT, [None, model.n_outputs_])]
    graph = helper.make_graph(nodes, "mlp", inputs, outputs, tensors)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    proto = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


# Memory

MEMORY_CASES = {
    "default": {},
    "by columns": {},
    "sparse": {},
    "early stopping": {"early_stopping": True},
    "lbfgs": {"solver": "lbfgs"},
}


def memory_of_fit(case: str, contestant: int) -> list[float]:
    """In a new process: the MB that a first small fit adds for good, and those that a large fit adds at its peak."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = random_rows("MLPClassifier", 200_000, 50)
    if case == "sparse":
        X, y = sparse.random_array((4000, 50_000), density=0.002, format="csr", rng=0), y[:4000]
    X = np.asfortranarray(X) if case == "by columns" else X
    process, is_done = psutil.Process(), threading.Event()
    start = process.memory_info().rss
    pair("MLPClassifier", max_iter=2, **MEMORY_CASES[case])[contestant].fit(X[:500, :50], y[:500])
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not is_done.wait(0.0005):
            samples.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    pair("MLPClassifier", max_iter=2, **MEMORY_CASES[case])[contestant].fit(X, y)
    is_done.set()
    watcher.join()
    return [(samples[0] - start) / 1e6, (max(samples) - samples[0]) / 1e6]


def memory() -> Iterator[list[str]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in MEMORY_CASES:
            # The first process fills the kernel cache, so that the compiler is not counted.
            _, ours, theirs = (pool.submit(memory_of_fit, case, contestant).result() for contestant in (0, 0, 1))
            yield [case, f"{ours[1]:.0f}", f"{theirs[1]:.0f}", f"{ours[0]:.0f} / {theirs[0]:.0f}"]


def main() -> None:
    sections = ["fits", "calls", "onnx", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, help="a folder of gzipped CSV files with an index.json, for the fits")
    parser.add_argument("--only", nargs="+", default=[], metavar="TABLE", help="fit only these tables")
    parser.add_argument("--max-iter", type=int, default=200, help="the most epochs of a fit")
    parser.add_argument("--sections", nargs="+", default=sections, choices=sections)
    arguments = parser.parse_args()
    if "fits" in arguments.sections and arguments.tables is None:
        parser.error("the fits need --tables")
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(machine())
    if "fits" in arguments.sections:
        print()
        fits(arguments.tables, arguments.only, arguments.max_iter)
    for section, header, rows in (
        ("calls", ["call", "Downslope µs", "scikit-learn µs", "speed-up"], calls),
        ("onnx", ["network", "Downslope ms", "ONNX Runtime ms", "speed-up"], against_onnx_runtime),
        ("memory", ["fit", "Downslope peak MB", "scikit-learn peak MB", "fixed MB"], memory),
    ):
        if section in arguments.sections:
            print()
            print_table(header, rows())


if __name__ == "__main__":
    main()
