"""The state of a training run apart from the weights: all that resuming needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.engine.lowering.updater import memory_fits, new_memory
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Parameter
from downslope.errors import InputError
from downslope.model_file import ModelFile
from downslope.nn.losses import Loss
from downslope.nn.optimizers import Optimizer
from downslope.training.history import History
from downslope.training.loop import Progress
from downslope.training.measures import Measures


@dataclass(eq=False)
class Run:
    optimizer: Mapping[str, Any]  # its description, since a user's class may not outlive the process
    memory: dict[str, Tensors]
    seed: int
    progress: Progress = field(default_factory=lambda: Progress(best_loss=math.inf, loss_to_beat=math.inf))
    n_rows: int = 0  # for training, in the epoch under way
    n_validation: int = 0
    epoch_log: Array = field(default_factory=lambda: np.zeros((0, 2)))  # with room to spare, as is the next
    update_log: Array = field(default_factory=lambda: np.zeros(0))
    measures: Measures = field(default_factory=Measures)
    best: Tensors | None = None
    latest: Tensors | None = None  # the weights that `best` has replaced in the model
    point: tuple[Array, ...] = ()  # where an optimizer that sees curvature is, and then its memory: float64 vectors
    remembered: dict[str, Any] = field(default_factory=dict)  # what `train` needs of its last arguments, as JSON
    seconds: float = 0.0
    stopped_by: str | None = None

    @classmethod
    def start(cls, optimizer: Optimizer, parameters: Tensors, seed: int) -> "Run":
        return cls(optimizer.describe(), new_memory(optimizer, parameters), seed)

    def forget_best(self) -> None:
        """For when the losses to come cannot be compared with those so far."""
        at = self.progress
        at.best_loss, at.loss_to_beat, at.best_epoch, at.n_stale = math.inf, math.inf, 0, 0
        self.latest = None

    def history(self) -> History:
        """Its arrays are views of entries that no later step changes, so this is quick however long the run."""
        at = self.progress
        loss = self.epoch_log[: at.epoch, 0]
        if at.position:
            loss = np.concatenate((loss, [at.loss_sum / min(at.position, self.n_rows)]))
        metrics, validation_metrics, gradient_norms = self.measures.curves(at.epoch, bool(at.position))
        return History(
            loss=loss,
            validation_loss=self.epoch_log[: at.epoch, 1] if self.n_validation else None,
            update_loss=self.update_log[: at.update] if len(self.update_log) else None,
            n_epochs=at.epoch,
            n_updates=at.update,
            best_epoch=at.best_epoch or None,
            seconds=self.seconds,
            stopped_by=self.stopped_by,
            metrics=metrics,
            validation_metrics=validation_metrics if self.n_validation else {},
            gradient_norms=dict(reversed(gradient_norms.items())),
        )

    def to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """A description and tensors for a model file."""
        at = self.progress
        sets = {f"{_kind_of(tensors)}.{name}": tensors for name, tensors in self.memory.items()}
        sets |= {name: tensors for name in ("best", "latest") if (tensors := getattr(self, name)) is not None}
        arrays = {f"run.{prefix}.{name}": array for prefix, tensors in sets.items() for name, array in tensors.items()}
        arrays |= {"run.epoch_log": self.epoch_log[: at.epoch], "run.update_log": self.update_log[: at.update]}
        arrays |= {f"run.point.{i}": vector for i, vector in enumerate(self.point)}
        description = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        # Floats go as text, since JSON has no infinity.
        progress = {name: repr(getattr(at, name)) for name, _ in Progress._fields_}
        measures, sums = self.measures.to_file(at.epoch)
        return {**description, **measures, "progress": progress, "sets": list(sets)}, arrays | sums

    @classmethod
    def from_file(cls, description: Mapping[str, Any], file: ModelFile, like: Tensors) -> "Run":
        at = Progress()
        for name, _ in Progress._fields_:
            setattr(at, name, type(getattr(at, name))(description["progress"][name]))
        for name in ("epoch", "update", "position"):
            checks.whole(name, getattr(at, name), least=0)
        sets = {
            prefix: Tensors.from_file(file, _layout(file, prefix, like), like.dtype, f"run.{prefix}.")
            for prefix in dict.fromkeys(description["sets"])
        }
        run = cls(
            memory={name.partition(".")[2]: sets[name] for name in sets if name.startswith(("memory.", "matrices."))},
            progress=at,
            epoch_log=file.tensor("run.epoch_log", (at.epoch, 2), np.float64),
            update_log=file.tensor("run.update_log", (None,), np.float64),
            measures=Measures.from_file(description, file, at.epoch),
            best=sets.get("best"),
            latest=sets.get("latest"),
            point=_point_in(file),
            **{name: description[name] for name in _PLAIN_FIELDS},
        )
        for name in ("seed", "n_rows", "n_validation"):
            checks.whole(name, getattr(run, name), least=0)
        checks.number("position", at.position, most=run.n_rows + run.n_validation)
        checks.number("seconds", run.seconds)
        is_known = not run.optimizer["custom"]  # A user's own is checked when it is passed again.
        if is_known and not memory_fits(run.memory, Optimizer.restore(run.optimizer), like):
            raise InputError("the optimizer's memory does not fit the parameters")
        if 0 < len(run.update_log) < at.update:
            raise InputError("its count of updates does not match their log")
        _check_remembered(run.remembered)
        return run


def _check_remembered(remembered: Mapping[str, Any]) -> None:
    """Resuming makes a built-in loss again, and asks for the user's own."""
    checks.whole("batch_size", remembered.get("batch_size", 1))
    losses: Any = remembered.get("loss")
    for loss in losses if isinstance(losses, list) and losses else [losses]:
        if losses is not None and not loss["custom"]:
            Loss.restore(loss)


def _point_in(file: ModelFile) -> tuple[Array, ...]:
    """The memory is one number, or pairs of vectors as long as the point."""
    n_vectors = sum(name.startswith("run.point.") for name in file.tensors)
    shape = file.tensor("run.point.0", (None,), np.float64).shape if n_vectors else ()
    shapes = [shape, (1,)] if n_vectors == 2 else [shape] * (n_vectors and n_vectors | 1)
    return tuple(np.array(file.tensor(f"run.point.{i}", shape, np.float64)) for i, shape in enumerate(shapes))


def _kind_of(memory: Tensors) -> str:
    """Whether it is shaped like the parameters, or has matrices of its own shapes."""
    return "memory" if any(tensor.is_learned for tensor in memory.parameters.values()) else "matrices"


def _layout(file: ModelFile, prefix: str, like: Tensors) -> list[Parameter]:
    if not prefix.startswith("matrices."):
        return list(like.parameters.values())
    stored = {name: key for name in like if (key := f"run.{prefix}.{name}") in file.tensors}
    shapes: dict[str, Any] = {name: file.tensor(key, (None, None), like.dtype).shape for name, key in stored.items()}
    return [Parameter(name, shape, is_learned=False) for name, shape in shapes.items()]


_PLAIN_FIELDS = ("optimizer", "seed", "n_rows", "n_validation", "remembered", "seconds", "stopped_by")
