"""One small network, taught by the ensemble (Bucilă, Caruana and Niculescu-Mizil, 2006).

The ensemble answers for far more rows than the table has, and without their noise. So one network can learn what it
could not from the table itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from downslope.nn.losses import CrossEntropy, Loss, SquaredError
from downslope.tables.fit.calibration import softmax
from downslope.tables.fit.designs import compact_design
from downslope.tables.fit.encoding import Encoder, Matrix, blocks
from downslope.tables.fit.ensemble import Blend, Workbench
from downslope.tables.fit.splits import Rows
from downslope.tables.fit.training import Problem, train_all

_EXAMPLES_PER_ROW = 12
_LEAST_EXAMPLES, _MOST_EXAMPLES = 20_000, 200_000
_MOST_CELLS = 30_000_000
_MOST_MIXED = 0.4


@dataclass(frozen=True)
class _Lesson(Problem):
    """Its targets are the ensemble's probabilities, or its outputs."""

    def loss(self, is_tuned: bool) -> Loss:
        return CrossEntropy() if self.n_classes else SquaredError()

    def is_surely_better(self, outputs: Matrix, others: Matrix, rows: Rows) -> bool:
        return True  # These targets have no noise.


def compacted(teacher: Blend, bench: Workbench, deadline: float | None, progress: Callable[[float], None]) -> Blend:
    """The same model with one network. It keeps the ensemble's threshold and intervals."""
    model, problem, generator = teacher.model, bench.problem, bench.generator
    width = problem.inputs.shape[1] + len(model.head.baseline)
    n_examples = max(min(_EXAMPLES_PER_ROW * len(bench.rows), _MOST_EXAMPLES), _LEAST_EXAMPLES)
    n_examples = min(n_examples, max(_MOST_CELLS // width, 2000))
    inputs = np.empty((n_examples, problem.inputs.shape[1]), np.float32)
    targets = np.empty((n_examples, len(model.head.baseline)), np.float32)
    rows = np.resize(generator.permutation(bench.rows), n_examples)
    partners = generator.choice(bench.rows, n_examples)
    for block in blocks(n_examples, width + len(model.members) * targets.shape[1]):
        inputs[block] = _mixed(problem.inputs[rows[block]], problem.inputs[partners[block]], model.encoder, generator)
        outputs = model.total(inputs[block])
        targets[block] = softmax(outputs) if problem.n_classes else outputs
    weights = None if problem.weights is None else problem.weights[rows]
    lesson = _Lesson(model.encoder, inputs, targets, weights, problem.head)
    widest = max(max(member.architecture.sizes[2:-1], default=0) for member in model.members)
    design, examples = compact_design(bench.settings, len(model.encoder.numbers), widest), np.arange(n_examples)
    training = bench.training(design, examples[-n_examples // 40 :], int(generator.integers(2**62)), lesson, examples)
    train_all([training], deadline, bench.settings.threads, progress)
    student = replace(model, members=[training.member])
    bench.match_total(student)
    return replace(teacher, model=student)


def _mixed(rows: Matrix, partners: Matrix, encoder: Encoder, generator: Generator) -> Matrix:
    """Rows like those that may come: each takes some columns from its partner, or moves their numbers toward it."""
    shares = _MOST_MIXED * generator.random((len(rows), 1), np.float32)
    is_mixed = (generator.random((len(rows), len(encoder.seen)), np.float32) < shares)[:, encoder.owners]
    mixed, numbers = np.where(is_mixed, partners, rows), slice(len(encoder.numbers))
    pull = generator.random((len(rows), 1), np.float32) * 2 - 1
    mixed[:, numbers] += pull.clip(min=0) * (rows - mixed)[:, numbers]
    return mixed
