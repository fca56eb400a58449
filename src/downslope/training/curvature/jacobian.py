"""The derivatives of the residuals that Levenberg–Marquardt needs, traced from the same graph as any gradient."""

from functools import lru_cache

from downslope import ops
from downslope.engine.lowering.program import Program
from downslope.engine.tracing import Value, retraced
from downslope.errors import InputError
from downslope.nn import notes
from downslope.nn.operations import broadcast, gradients, sum_rows
from downslope.training.objective import Objective


class Residuals:
    """A row has a residual for each target. `picked` is a setting that is 1 for one of them, and 0 for the others."""

    def __init__(self, objective: Objective) -> None:
        graph, r = objective.graph, objective.residuals()
        learned = graph.learned(objective.goal.frozen)
        self.picked = notes.setting(setting=(1, r.n_units))
        r_picked = ops.sum(self.picked * r)

        # A layer's gradient is aᵀδ: the sum, over the rows, of the outer products of a and δ. Each is a row of J.
        slopes = graph.named(gradients(r_picked, learned))
        outers = [(name, *pair) for name, slope in slopes.items() for pair in _outer_products(name, slope)]
        self.owners = [name for name, _, _ in outers]
        self.for_jacobian = Program([r_picked, *(value for _, a, delta in outers for value in (a, delta))])

        # With other weights for `ahead`, the gradient of r_ahead · r in the present ones is Jᵀ r_ahead.
        self.ahead = {leaf: notes.parameter(setting=leaf.setting) for leaf in learned}
        r_ahead, loss_ahead = retraced([r, objective.row_loss], self.ahead)
        product = objective.scale * sum_rows(ops.sum(r_ahead * r))
        self.for_looking_ahead = Program(totals=[loss_ahead], tensors=graph.named(gradients(product, learned)))


residuals_of = lru_cache(maxsize=32)(Residuals)


def _outer_products(name: str, gradient: Value) -> list[tuple[Value, Value]]:
    """The a and δ of each sum over the rows that a gradient is made of. A layer that is called twice has two."""
    match gradient.op.name, gradient.operands:
        case "constant", _:  # the 0 that the shares are added to
            return []
        case "add", parts:
            return [pair for part in parts for pair in _outer_products(name, part)]
        case "matmul", (a, delta) if a.op.name == "transpose":
            return [(a.operands[0], delta)]
        case "sum_rows", (delta,):
            return [(broadcast(1, setting=(None, 1)), delta)]
        case "table_gradient", (codes, delta):
            return [(ops.one_hot(codes[:, i], gradient.shape[0]), delta) for i in range(codes.n_units)]
    raise InputError(f'Levenberg–Marquardt has no Jacobian for "{name}". Freeze it, or use ds.LBFGS().')
