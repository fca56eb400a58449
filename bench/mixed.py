"""Whether mixed precision learns as well as float32: the best validation loss of each, over seeds."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import downslope as ds
from bench.timing import machine, print_table

N_SEEDS, MOST_ROWS = 5, 5000


def problems(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, int, str]]:
    """A name, standardized inputs, targets, and the network's outputs."""
    for name in ("circles", "regions", "spirals"):
        yield name, *getattr(ds.datasets, name)(2000, noise=0.1), 1, "sigmoid"
    for entry in json.loads((folder / "index.json").read_text("utf-8")):
        frame = pd.read_csv(folder / f"{entry['name']}.csv.gz").dropna(subset=entry["target"])
        frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
        y, X = (
            frame.pop(entry["target"]),
            pd.get_dummies(frame.loc[:, lambda f: (f.dtypes != "str") | (f.nunique() < 50)]).astype(float),
        )
        X = ((X - X.mean()) / X.std()).fillna(0).clip(-5, 5).to_numpy()
        if entry["task"] == "regression":
            yield entry["name"], X, ((y - y.mean()) / y.std()).to_numpy(), 1, "identity"
        else:
            yield entry["name"], X, pd.factorize(y)[0], y.nunique(), "softmax"


def best_loss(X: np.ndarray, y: np.ndarray, n_outputs: int, output: str, seed: int, precision: str) -> float:
    net, held_out = ds.Network([X.shape[1], 64, 64, n_outputs], output=output, seed=seed), np.arange(len(X)) % 5 == 0
    options = {"batch_size": 64, "epochs": 60, "seed": seed, "schedule": ds.CosineDecay(60), "precision": precision}
    history = ds.train(
        net, X[~held_out], y[~held_out], optimizer=ds.Adam(0.003), validation=(X[held_out], y[held_out]), **options
    )
    return history.validation_loss.min()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, required=True)
    shifts = []

    def rows() -> Iterator[list[str]]:
        for name, *problem in problems(parser.parse_args().tables):
            full, mixed = ([best_loss(*problem, seed, kind) for seed in range(N_SEEDS)] for kind in ("full", "mixed"))
            shifts.append((np.mean(mixed) - np.mean(full)) / np.std(full, ddof=1))
            yield [
                name,
                f"{np.mean(full):.5f}",
                f"{np.mean(mixed):.5f}",
                f"{np.std(full, ddof=1):.5f}",
                f"{shifts[-1]:+.2f}",
            ]

    print(f"{machine()}. Means over {N_SEEDS} seeds.\n")
    print_table(["data".ljust(24), "float32", "mixed", "spread", "shift, in spreads"], rows())
    print(f"\nShifts from {min(shifts):+.2f} to {max(shifts):+.2f} spreads; mean {np.mean(shifts):+.2f}")


if __name__ == "__main__":
    main()
