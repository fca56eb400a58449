"""Scores the default tabular models on a folder of real tables, beside the errors that peers reach there."""

import argparse
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from sklearn.metrics import log_loss

import downslope as ds

SLOW_FOR_CATBOOST = 200  # columns


@dataclass
class Split:
    name: str
    is_classification: bool
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    def error(self, predicted):
        if self.is_classification:
            return float(np.mean(predicted != self.y_test))
        return float(np.sqrt(np.mean((predicted - self.y_test) ** 2)) / self.y_test.std(ddof=0))

    def estimator(self, **settings):
        return (ds.TabularClassifier if self.is_classification else ds.TabularRegressor)(**settings)

    @property
    def text_columns(self):
        return list(self.X.select_dtypes(exclude="number"))


def split_of(name: str, is_classification: bool, X: pd.DataFrame, y: pd.Series, most_rows=None) -> Split:
    """Three quarters of the rows train, and the rest test."""
    rows = np.random.default_rng(0).permutation(len(X))[:most_rows]
    train, test = np.split(rows, [len(rows) * 3 // 4])
    return Split(name, is_classification, X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test])


def splits(folder: Path, names) -> Iterator[Split]:
    for table in json.loads((folder / "index.json").read_text()):
        if not names or table["name"] in names:
            X = pd.read_csv(folder / f"{table['name']}.csv.gz", keep_default_na=False, na_values=[""])
            y = X.pop(table["target"])
            yield split_of(table["name"], table["task"] == "classification", X, y)


def catboost_log_loss(split: Split) -> float | None:
    """With CatBoost's defaults. That takes minutes, so the result is kept."""
    if find_spec("catboost") is None or split.X.shape[1] > SLOW_FOR_CATBOOST:
        return None
    import catboost

    content = pd.util.hash_pandas_object(split.X).sum()
    kept = user_cache_path("downslope-bench", ensure_exists=True) / f"catboost-{catboost.__version__}-{content}"
    if not kept.exists():
        blanks = dict.fromkeys(split.text_columns, "")
        model = catboost.CatBoostClassifier(verbose=0, allow_writing_files=False)
        model.fit(split.X.fillna(blanks), split.y, cat_features=split.text_columns)
        probabilities = model.predict_proba(split.X_test.fillna(blanks))
        kept.write_text(repr(float(log_loss(split.y_test, probabilities, labels=model.classes_))))
    return float(kept.read_text())


def score(split: Split, peers: dict[str, float], settings: dict) -> dict:
    began = perf_counter()
    model = split.estimator(**settings).fit(split.X, split.y)
    row = {"seconds": perf_counter() - began, "error": split.error(model.predict(split.X_test))}
    row["best peer"] = best = min(peers.values())
    rows_worse = round((row["error"] - best) * len(split.y_test)) if split.is_classification else np.inf
    row["far behind"] = row["error"] > 1.25 * best and rows_worse > 5
    if split.is_classification:
        row["log loss"] = log_loss(split.y_test, model.predict_proba(split.X_test), labels=model.classes_)
        row["CatBoost's"] = catboost_log_loss(split)
    else:
        low, high = model.predict_interval(split.X_test, 0.9)
        row["90% covers"] = np.mean((low <= split.y_test) & (split.y_test <= high))
    return {"test rows": len(split.y_test), **row}


def summarize(results: pd.DataFrame, peers: pd.DataFrame) -> None:
    ours, theirs = geometric_mean(results["error"] + 0.01), (peers + 0.01).apply(geometric_mean)
    print(f"\nGeometric mean of error + 0.01: {ours:.4f}; " + ", ".join(f"{k} {v:.4f}" for k, v in theirs.items()))
    print(f"Ours over the best peer's: {ours / theirs.min():.3f}")
    print("Over 25% and five rows behind the best peer:", ", ".join(results.index[results["far behind"]]) or "none")
    losses = results.reindex(columns=["log loss", "CatBoost's"]).dropna()
    if len(losses):
        ours, catboost = losses.apply(geometric_mean)
        print(f"Geometric mean of log loss on {len(losses)} tables: {ours:.4f}; CatBoost {catboost:.4f}")


def table_arguments(description: str, names=()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="TABLE", default=names, help="only these tables")
    parser.add_argument("--tables", type=Path, required=True, help="a folder of gzipped CSV files with an index.json")
    parser.add_argument("--threads", type=int, help="by default, all cores")
    return parser


def main() -> None:
    parser = table_arguments(__doc__)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ds.DataWarning)
    peers = json.loads((arguments.tables / "peer_errors.json").read_text())
    settings = {"effort": arguments.effort, "random_state": arguments.seed, "n_jobs": arguments.threads}
    rows = {
        split.name: score(split, peers[split.name], settings) for split in splits(arguments.tables, arguments.names)
    }
    results = pd.DataFrame(rows.values(), index=list(rows))
    print(results.drop(columns="far behind").to_string(float_format="{:.4f}".format, na_rep=""))
    summarize(results, pd.DataFrame(peers).T.loc[results.index])


if __name__ == "__main__":
    main()
