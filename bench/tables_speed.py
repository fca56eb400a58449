"""Times the default tabular fit beside RealMLP's, on the same rows and with the same number of threads."""

import logging
import warnings
from importlib.util import find_spec
from time import perf_counter

from bench.tables import Split, splits, table_arguments
from downslope.engine.cpu import default_threads


def fit_realmlp(split: Split, threads: int, **settings) -> None:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    logging.disable(logging.WARNING)
    kind = RealMLP_TD_Classifier if split.is_classification else RealMLP_TD_Regressor
    X = split.X.fillna(split.X.median(numeric_only=True)).astype(dict.fromkeys(split.text_columns, "category"))
    kind(device="cpu", random_state=0, n_threads=threads, verbosity=0, **settings).fit(X, split.y.to_numpy())


def seconds(work) -> float:
    began = perf_counter()
    work()
    return perf_counter() - began


def compare(split: Split, threads: int) -> None:
    # Each has a short run first, so that neither is timed while it imports or compiles.
    split.estimator(epochs=1).fit(split.X, split.y)
    fit_realmlp(split, threads, n_epochs=1)
    ours = seconds(lambda: split.estimator(n_jobs=threads).fit(split.X, split.y))
    theirs = seconds(lambda: fit_realmlp(split, threads))
    print(f"{split.name:16}{len(split.y):8,}{ours:12.2f}{theirs:10.1f}{theirs / ours:8.1f}", flush=True)


def main() -> None:
    arguments = table_arguments(__doc__, ["penguins", "german_credit", "concrete", "segment", "abalone"]).parse_args()
    if find_spec("pytabkit") is None:
        print("Skipped: it needs pytabkit.")
        return
    warnings.simplefilter("ignore")
    threads = arguments.threads or default_threads()
    print(f"Seconds on {threads} threads\n{'table':16}{'rows':>8}{'Downslope':>12}{'RealMLP':>10}{'ratio':>8}")
    for split in splits(arguments.tables, arguments.names):
        compare(split, threads)


if __name__ == "__main__":
    main()
