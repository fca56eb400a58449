"""The output bias with which a network that ignores its inputs makes the best constant prediction."""

from collections.abc import Callable

import numpy as np

from downslope.engine import Array
from downslope.errors import InputError
from downslope.nn.losses import CrossEntropy, Loss

_TINY = 1e-7  # stands in for a rate of 0, whose logit would be infinite

_INVERSES: dict[str, Callable[[Array], Array]] = {
    "identity": lambda a: a,
    "relu": lambda a: np.maximum(a, _TINY),
    "sigmoid": lambda a: np.log(np.maximum(a, _TINY) / np.maximum(1 - a, _TINY)),
    "softmax": lambda a: np.log(np.maximum(a, _TINY)),
    "exp": lambda a: np.log(np.maximum(a, _TINY)),
    "softplus": lambda a: np.maximum(a, _TINY) + np.log(-np.expm1(-np.maximum(a, _TINY))),
    "tanh": lambda a: np.arctanh(np.clip(a, _TINY - 1, 1 - _TINY)),
}


def baseline_bias(output: str, n_outputs: int, loss: Loss, y: Array, weights: Array | None) -> Array:
    """`y` is checked targets, (rows, outputs) or one column of class indices. `weights` is (rows,)."""
    if output not in _INVERSES:
        raise InputError(f'A baseline needs one of the outputs {", ".join(_INVERSES)}, not "{output}".')
    if y.shape[1] != n_outputs:
        counts = np.bincount(y[:, 0].astype(np.int64), weights, minlength=n_outputs)
        best = counts / counts.sum()
    else:
        columns = [(column[known := ~np.isnan(column)], known) for column in y.T.astype(np.float64)]
        best = np.hstack([loss.best_constant(y[:, None], None if weights is None else weights[k]) for y, k in columns])
    if isinstance(loss, CrossEntropy):
        best += loss.label_smoothing * (1 / (n_outputs if output == "softmax" else 2) - best)
    return _INVERSES[output](best)
