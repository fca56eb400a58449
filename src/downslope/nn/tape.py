"""One pass through a model while it is being recorded, and what a layer must do to take part in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from numpy.typing import DTypeLike

from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.plan import Job, Plan
from downslope.engine.runtime.slabs import row_wise_pays
from downslope.nn.parameters import Parameter, Tensors


class Layer:
    """A layer holds settings and no numbers. Its methods compute nothing: they record kernel calls on `tape.plan`.

    A `Batch` has a row for each unit and a column for each row of data. `forward` may overwrite its input and
    `backward` its δ, unless `gradients` has used that δ, whose sums over the batch run after the whole backward pass.
    """

    suits_row_wise: ClassVar[bool] = True  # False if its loops over units cannot vectorize. Either layout is correct.

    def parameters(self) -> Sequence[Parameter]:
        return ()

    def forward(self, tape: "Tape", a: Any, /) -> tuple[Any, Any]:
        """The layer's output, and whatever the two methods below need to remember."""
        raise NotImplementedError

    def gradients(self, tape: "Tape", saved: Any, delta: Batch, out: Tensors, /) -> dict[str, Job]:
        """For each parameter, the job that computes its gradient in `out`. A job's range is the stored rows."""
        return {}

    def backward(self, tape: "Tape", saved: Any, delta: Batch, /) -> Batch:
        """∂J/∂input, from δ = ∂J/∂output."""
        raise NotImplementedError


def training_plan(layers: Sequence[Layer], dtype: DTypeLike, capacity: int, threads: int | None = 1) -> Plan:
    """An empty plan, in the layout that is quicker for full batches through these layers."""
    matrices = [shape for layer in layers for p in layer.parameters() if len(shape := p.shape) == 2]
    row_wise = all(layer.suits_row_wise for layer in layers) and row_wise_pays(capacity, dtype, matrices)
    return Plan(dtype, capacity, threads, row_wise=row_wise, moves_weights=True)


Probe = Callable[[Layer, Batch], None]


@dataclass
class Tape:
    plan: Plan
    values: Tensors
    for_backward: bool = False  # whether layers must remember their slopes
    is_training: bool = False  # whether dropout is on
    forward_probe: Probe | None = None  # is shown each layer's output
    backward_probe: Probe | None = None  # is shown ∂J/∂ of each layer's output
    _passed: list[tuple[Layer, Any]] = field(default_factory=list)

    def forward(self, layers: Sequence[Layer], a: Any) -> Any:
        for layer in layers:
            a, saved = layer.forward(self, a)
            self._passed.append((layer, saved))
            if self.forward_probe:
                self.forward_probe(layer, a)
        return a

    def backward(self, delta: Batch, out: Tensors) -> dict[str, Job]:
        """Backpropagate δ through all that `forward` has passed, and return the jobs that put the gradients in `out`.

        δ must be 0 from the last row of data to the end of that row's vector.
        """
        jobs: dict[str, Job] = {}
        for depth, (layer, saved) in reversed(list(enumerate(self._passed))):
            if self.backward_probe:
                self.backward_probe(layer, delta)
            jobs |= layer.gradients(self, saved, delta, out)
            if depth > 0:  # The inputs are not learned, so their δ is not needed.
                delta = layer.backward(self, saved, delta)
        return jobs

    def backward_to_inputs(self, delta: Batch) -> Batch:
        for layer, saved in reversed(self._passed):
            delta = layer.backward(self, saved, delta)
        return delta
