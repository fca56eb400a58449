"""A model's view of its own weights for rows in another layout, or up to one of its hidden layers."""

from typing import Any

from downslope.engine.language.words import Part, View, simd
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.plan import Plan
from downslope.nn.activations import Identity
from downslope.nn.layers import Dense
from downslope.nn.layouts import Layout, Sparse
from downslope.nn.sparse import SparseDense
from downslope.nn.stack import Stack


class Reader(Stack):
    """It shares the parameters of a model whose first layer is `Dense`, so training it trains that model.

    With a `depth`, it ends after that many dense layers and their activations, and has no output function.
    `predict_checked` takes a matrix in the layout. A dense one need not be known to be finite: each batch is checked
    while it is in the cache, and FloatingPointError is raised.
    """

    def __init__(self, model: Stack, layout: type[Layout], depth: int | None = None) -> None:
        layers = list(model.layers)
        dense = [(i, layer) for i, layer in enumerate(layers) if isinstance(layer, Dense)]
        if layout is Sparse:
            layers[0] = SparseDense(**vars(layers[0]))
        if depth is not None and depth < len(dense):
            del layers[dense[depth][0] :]
        n_outputs, output = dense[:depth][-1][1].n_outputs, model.output if depth is None else Identity()
        super().__init__(model.n_inputs, layers, n_outputs, output, model.dtype, model.parameters)
        self.layout = layout

    def record_inputs(self, plan: Plan) -> tuple[Layout, Any]:
        source = self.layout(self.dtype, self.n_inputs)
        batch = source.record(plan, None)
        if isinstance(batch, Batch):
            plan.call(_require_finite, batch)
        return source, batch


def _require_finite(part: Part, x: View) -> None:
    n_bad = 0
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            n_bad += 0.0 * x[unit, row] != 0.0  # 0 × ∞ is NaN.
    if n_bad:
        raise FloatingPointError("X contains NaN or infinity.")
