"""What a sweep found."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from downslope.files import PathLike
from downslope.model_file import ModelFile
from downslope.pickling import ModelData, PickledAsData
from downslope.search.space import Point
from downslope.search.trials import Outcome
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.fit.fitting import Fit
from downslope.tables.fit.metrics import Scores
from downslope.tables.fit.model import TabularModel
from downslope.tables.report.summary import TITLES, spelled

_HELD_OUT = "values", "y", "weights"


@dataclass(frozen=True)
class Trial:
    number: int
    point: Point
    outcome: Outcome


@dataclass(frozen=True, repr=False)
class Sweep(PickledAsData):
    fit: Fit
    trials: list[Trial]
    """From the best to the worst."""
    shares: dict[int, float]
    """By their numbers, how much the trials that are in the model count."""
    n_folds: int
    n_resumed: int
    """The trials that came from the journal."""

    def __repr__(self) -> str:
        return f"Sweep({len(self.trials)} trials, {self.model})"

    @property
    def model(self) -> TabularModel:
        """Fitted on all the rows."""
        return self.fit.model

    @property
    def metrics(self) -> Scores | None:
        """Of the same trials' networks, fitted without the held-out rows and scored on them."""
        return self.fit.evaluation.metrics if self.fit.evaluation else None

    @property
    def baseline(self) -> Scores | None:
        return self.fit.evaluation.baseline if self.fit.evaluation else None

    @property
    def leaderboard(self) -> list[dict[str, Any]]:
        """A row for each trial, the best first, as `pandas.DataFrame` takes them."""
        return [
            {
                "trial": trial.number,
                "status": "diverged" if trial.outcome.loss is None else "complete",
                "loss": trial.outcome.loss,
                **trial.outcome.scores,
                "share": self.shares.get(trial.number, 0.0),
                **trial.point,
                "seconds": trial.outcome.seconds,
            }
            for trial in self.trials
        ]

    def save(self, path: PathLike) -> None:
        """Write the model for `downslope.load` and the command line."""
        self.model.save(path)

    def _to_data(self) -> ModelData:
        test = self.fit.evaluation
        description = {"trials": list(map(asdict, self.trials)), "shares": list(self.shares.items())}
        counts = {"n_folds": self.n_folds, "n_resumed": self.n_resumed, "split": self.fit.split}
        held_out = {name: array for name in _HELD_OUT if (array := getattr(test, name, None)) is not None}
        models = {"final": self.model, "tested": test and test.model}
        return ModelData("sweep", {**description, **counts}, held_out, objects=models)

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        saved = file.description
        held_out: list[Any] = [file.tensors.get(name) for name in _HELD_OUT]
        fit = Fit(objects["final"], objects["tested"] and Evaluation(objects["tested"], *held_out), saved["split"])
        trials = [Trial(one["number"], one["point"], Outcome(**one["outcome"])) for one in saved["trials"]]
        Sweep.__init__(self, fit, trials, dict(saved["shares"]), saved["n_folds"], saved["n_resumed"])


def leaderboard_rows(sweep: Sweep, count: int) -> list[list[str]]:
    """A header and the best trials, as text."""
    names = list(sweep.trials[0].outcome.scores)
    settings = ["hidden", "activation", "bins", "dropout", "epochs", "batch", "optimizer", "rate"]
    rows = [["trial", "loss", *(TITLES.get(name, name) for name in names), "share", *settings]]
    for row in sweep.leaderboard[:count]:
        loss = "diverged" if row["loss"] is None else f"{row['loss']:#.4g}"
        scores = [spelled(row, name) for name in names]
        share = f"{row['share']:.0%}" if row["share"] else ""
        hidden = f"{row['layers']}x{row['width']}"
        rest = [row[name] for name in ("activation", "bins", "dropout", "epochs", "batch_size", "optimizer")]
        rows.append([str(row["trial"]), loss, *scores, share, hidden, *map(str, rest), f"{row['learning_rate']:g}"])
    return rows
