"""Spending time where validation says that it pays: small networks first, and larger ones only while they help."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from downslope.tables.dataset import Dataset
from downslope.tables.fit.compact import compacted
from downslope.tables.fit.designs import Blueprint, Design, blueprint_for
from downslope.tables.fit.encoding import Matrix
from downslope.tables.fit.ensemble import Blend, Workbench
from downslope.tables.fit.members import Member
from downslope.tables.fit.splits import Rows, Splitter
from downslope.tables.fit.training import train_all
from downslope.tables.settings import Settings

_ROWS_TO_JUDGE = 1000
_STILL_LEARNING = 0.04
"""Where the second half of training lowers the validation loss by a smaller share, noise is the limit and not size."""
_GAIN_TO_KEEP = 0.01
_GAIN_TO_GO_ON = 0.15
_TEACHER_SHARE = 0.6  # of the time, for a compact model


def fit_ensemble(
    dataset: Dataset, rows: Rows, splitter: Splitter, settings: Settings, progress: Callable[[float], None]
) -> Blend:
    """A model that owes nothing to the rows outside `rows`."""
    began, seconds, share = perf_counter(), settings.time_limit, _TEACHER_SHARE if settings.compact else 1
    bench = Workbench(dataset, rows, splitter, settings)
    blueprint = blueprint_for(settings, len(rows), len(bench.encoder.numbers))
    deadline = seconds and began + share * seconds
    found = _Selection(bench, blueprint, deadline, lambda done: progress(share * done)).run()
    if settings.compact:
        found = compacted(found, bench, seconds and began + seconds, lambda done: progress(share + (1 - share) * done))
    progress(1)
    return found


@dataclass
class _Entry:
    """A design's networks so far, fold by fold, and their outputs for the folds."""

    design: Design
    members: list[Member] = field(default_factory=list)
    outputs: list[Matrix] = field(default_factory=list)

    @property
    def late_gain(self) -> float:
        losses = [member.curves[:, 1] for member in self.members if len(member.curves) > 1]
        early, best = sum(one[: len(one) // 2].min() for one in losses), sum(one.min() for one in losses)
        return float(1 - best / early) if early else 0.0


class _Selection:
    def __init__(
        self, bench: Workbench, blueprint: Blueprint, deadline: float | None, progress: Callable[[float], None]
    ) -> None:
        self.bench, self.blueprint, self.deadline, self.progress = bench, blueprint, deadline, progress
        self.folds = bench.folds(blueprint.n_folds)[-blueprint.n_members :]
        self.n_judged = min(max(2, math.ceil(_ROWS_TO_JUDGE / len(self.folds[0]))), len(self.folds))
        if deadline or not blueprint.larger:  # Under a time limit, what is sure to be needed comes first.
            self.n_judged = len(self.folds)
        self.done = 0.0

    def run(self) -> Blend:
        began, entries = perf_counter(), [_Entry(design) for design in self.blueprint.designs]
        self._train(entries, self.n_judged, share=0.4 if self.blueprint.larger else 1)
        has_time = not self.deadline or perf_counter() - began < (self.deadline - began) / 3
        if self.blueprint.larger and has_time:
            entries = self._grown(entries)
            is_costly = any(entry.design == last for entry in entries for *_, last in self.blueprint.larger.values())
            if is_costly and not self.bench.problem.n_classes:  # For numbers, more of the largest gain about 1%.
                self.folds = self.folds[: self.n_judged]
            self._train(entries, len(self.folds), share=1)
        members = [member for entry in entries for member in entry.members]
        return self.bench.assemble(members, self.folds, [outputs for entry in entries for outputs in entry.outputs])

    def _grown(self, entries: list[_Entry]) -> list[_Entry]:
        """With larger versions of the design that counts most, if they help, and without the designs that do not."""
        factors, loss = self._judged(entries)
        leader = entries[int(factors.argmax())]
        for design in self.blueprint.larger[leader.design.name] if leader.late_gain > _STILL_LEARNING else ():
            self._train([larger := _Entry(design)], self.n_judged, share=0.5)
            new_factors, new_loss = self._judged([*entries, larger])
            gain = 1 - new_loss / max(loss, 1e-300)
            if gain > _GAIN_TO_KEEP:
                entries, factors, loss = [*entries, larger], new_factors, new_loss
            if gain < _GAIN_TO_GO_ON or self.deadline:
                break
        return [entry for entry, factor in zip(entries, factors, strict=True) if factor]

    def _judged(self, entries: Sequence[_Entry]) -> tuple[np.ndarray, float]:
        return self.bench.judge(self.folds[: self.n_judged], [part for entry in entries for part in entry.outputs])

    def _train(self, entries: Sequence[_Entry], n_folds: int, share: float) -> None:
        """Until each has so many networks. That counts as this share of the progress that is left."""
        bench, start, span = self.bench, self.done, share * (1 - self.done)
        tasks = [
            (entry, bench.training(entry.design, fold, int(bench.generator.integers(2**62))))
            for entry in entries
            for fold in self.folds[len(entry.members) : n_folds]
        ]
        trainings = [training for _, training in tasks]
        found = train_all(trainings, self.deadline, bench.settings.threads, lambda x: self.progress(start + span * x))
        for (entry, training), outputs in zip(tasks, found, strict=True):
            entry.members.append(training.member)
            entry.outputs.append(outputs)
        self.done += span
