"""The whole sweep: hold rows out, search on the rest, test the best on those held out, and fit them on all."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from downslope.engine.cpu import default_threads
from downslope.errors import DivergedError
from downslope.files import PathLike
from downslope.search.journal import Journal
from downslope.search.proposals import Proposer
from downslope.search.results import Sweep, Trial
from downslope.search.settings import SweepSettings
from downslope.search.space import Point, Space
from downslope.search.trials import Material, Trained, outcome_of, train_on_folds
from downslope.tables.dataset import Dataset
from downslope.tables.fit.designs import usual_designs
from downslope.tables.fit.ensemble import Blend
from downslope.tables.fit.fitting import Holdout
from downslope.tables.fit.model import TabularModel
from downslope.tables.settings import Settings
from downslope.workers import Scheduler, workers_for
from downslope.workers.threads import Workers


def sweep_dataset(
    dataset: Dataset,
    settings: Settings,
    search: SweepSettings,
    scheduler: "Scheduler | None" = None,
    journal: PathLike | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Sweep:
    holdout = Holdout.of(dataset, settings)
    material = Material(holdout, settings, search.folds)
    n_folds, book = len(material.stage(0)[1]), Journal(journal, material)
    with workers_for(material, settings.threads or default_threads(), scheduler) as workers:
        run = _Run(material, search, workers, book, progress)
        trials = sorted(run.trials(), key=lambda trial: math.inf if trial.outcome.loss is None else trial.outcome.loss)
        best = [trial for trial in trials[: search.ensemble] if trial.outcome.loss is not None]
        fit = holdout.fit(partial(run.blend, best))
    progress(1)
    return Sweep(fit, trials, _shares(fit.model, best), n_folds, run.n_resumed)


@dataclass
class _Run:
    material: Material
    search: SweepSettings
    workers: Workers[Material]
    journal: Journal
    progress: Callable[[float], None]
    n_done: int = 0
    n_resumed: int = 0

    def trials(self) -> list[Trial]:
        search, began, bench = self.search, perf_counter(), self.material.stage(0)[0]
        usual = usual_designs(len(bench.rows), len(bench.encoder.numbers))
        proposer = Proposer(Space(usual, search.space), self.material.settings.seed)
        trials: list[Trial] = []
        while points := proposer.propose(min(search.round_size, search.trials - len(trials))):
            latest = self._round(points, len(trials) + 1)
            proposer.tell([trial.outcome.loss for trial in latest])
            trials += latest
            if len(trials) > self.n_resumed and perf_counter() - began > (search.time_limit or math.inf):
                break
        return trials

    def _round(self, points: Sequence[Point], first: int) -> list[Trial]:
        outcomes = {i: outcome for i, point in enumerate(points) if (outcome := self.journal.find(point))}
        missing = [i for i in range(len(points)) if i not in outcomes]
        self.n_resumed += len(outcomes)
        self._advance(len(outcomes))

        def record(index: int, results: list[Trained]) -> None:
            i = missing[index]
            outcomes[i] = outcome_of(results, *self.material.stage(0))
            self.journal.add(points[i], outcomes[i])
            self._advance(1)

        train_on_folds(self.workers, self.material, 0, [points[i] for i in missing], record)
        return [Trial(first + i, point, outcomes[i]) for i, point in enumerate(points)]

    def blend(self, best: Sequence[Trial], stage: int) -> Blend:
        """Train these trials' networks on the rows of a stage, and blend them."""
        results: dict[int, list[Trained]] = {}

        def record(index: int, found: list[Trained]) -> None:
            results[index] = found
            self._advance(1)

        train_on_folds(self.workers, self.material, stage, [trial.point for trial in best], record, keep=True)
        members, fold_outputs = [], []
        for index, trial in enumerate(best):
            sound = [(one.member, one.outputs) for one in results[index] if one.member and one.outputs is not None]
            if len(sound) < len(results[index]):
                warnings.warn(f"Trial {trial.number} diverged when trained again, and is left out.", stacklevel=1)
                continue
            members += [replace(member, design=_name_of(trial)) for member, _ in sound]
            fold_outputs += [outputs for _, outputs in sound]
        if not members:
            raise DivergedError("Every trial diverged. Try lower values of learning_rate.")
        bench, folds = self.material.stage(stage)
        return bench.assemble(members, folds, fold_outputs)

    def _advance(self, n_trials: int) -> None:
        self.n_done += n_trials
        n_final = min(self.search.ensemble, self.search.trials) * len(self.material.holdout.stages)
        self.progress(self.n_done / (self.search.trials + n_final))


def _name_of(trial: Trial) -> str:
    return f"trial {trial.number}"


def _shares(model: TabularModel, best: Sequence[Trial]) -> dict[int, float]:
    sums = {t.number: sum(m.coefficient for m in model.members if m.design == _name_of(t)) for t in best}
    return {number: part / sum(sums.values()) for number, part in sums.items() if part}
