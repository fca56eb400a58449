"""`MLPRegressor`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neural_network
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from downslope.engine import Array
from downslope.errors import InputError
from downslope.estimators.mlp.allowed import Allowed, instance, number, one_of
from downslope.estimators.mlp.base import BaseMLP, has_minibatches
from downslope.estimators.mlp.conventions import AveragedSquaredError
from downslope.estimators.mlp.data import Data
from downslope.estimators.mlp.job import Judge
from downslope.estimators.mlp.perceptron import Perceptron
from downslope.estimators.mlp.settings import ALLOWED
from downslope.nn.losses import Loss, Poisson, Quantile
from downslope.sharing import reads


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A dense network for one or several numeric targets, in place of scikit-learn's class of this name.

    It has all of that one's arguments, defaults and fitted attributes. As in `MLPClassifier`, there are more values
    for `activation`, `solver` and `learning_rate`, and the arguments from `dropout` to `precision`.

    Args:
        loss: "squared_error", "poisson", "absolute_error", "huber", "quantile", or a `Loss` such as `Huber(2.0)`.
        quantile: The one that `loss="quantile"` predicts.
        scoring: What early stopping watches: "loss", a scorer's name or a scorer. By default that is R² for the two
            losses that predict the mean, "squared_error" and "poisson", and the loss for the others.
    """

    loss: Loss | str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"
    _: KW_ONLY
    quantile: float = 0.5

    _allowed: ClassVar[dict[str, Allowed]] = {
        **ALLOWED,
        "loss": one_of({*Loss.built_in} - {"cross_entropy"}) | instance("a Loss", Loss),
        "quantile": number("(0, 1)"),
    }
    _sklearn_class = neural_network.MLPRegressor
    _takes_text_labels = False

    @available_if(has_minibatches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._all_or_nothing(lambda is_new: self._step(X, y, sample_weight, is_new), keeps_weights=True)

    @reads
    def predict(self, X: Any) -> Array:
        """The predictions: (rows,) for one target, and else (rows, targets)."""
        out = self._forward(X)
        return out.ravel() if out.shape[1] == 1 else out

    @property
    def _predicts_rates(self) -> bool:
        return self.loss == "poisson" or isinstance(self.loss, Poisson)

    def _prepared(self, data: Data, held_out: Data | None = None) -> tuple[Data, Data | None]:
        return self._with_targets(data), None if held_out is None else self._with_targets(held_out)

    def _with_targets(self, data: Data) -> Data:
        y = data.y if isinstance(data.y, np.ndarray) else data.y.toarray()
        if y.dtype.kind not in "biuf":
            raise InputError(f"y must hold numbers, not {y.dtype}. For labels, use MLPClassifier.")
        if self._predicts_rates:
            Poisson().check("exp", y)
        elif isinstance(self.loss, Loss):
            self.loss.check("identity", y.reshape(len(y), -1))
        return Data(data.X, y, y.reshape(len(y), -1), data.weights, data.frame)

    def _output_layer(self, data: Data) -> tuple[int, str]:
        return data.targets.shape[1], "exp" if self._predicts_rates else "identity"

    def _loss_for(self, model: Perceptron) -> Loss:
        if self.loss == "squared_error":
            return AveragedSquaredError(1 / model.sizes[-1])
        return Quantile(self.quantile) if self.loss == "quantile" else Loss.resolve(self.loss)

    def _default_judge(self, held_out: Data) -> Judge:
        if not (self.loss == "squared_error" or self._predicts_rates):
            return lambda loss: -loss
        model, y, weights = self._own_model(), held_out.targets.astype(np.float64), held_out.weights
        variances = np.average((y - np.average(y, axis=0, weights=weights)) ** 2, axis=0, weights=weights)

        def r_squared(loss: float) -> float:
            """The checks in `r2_score` outlast a small epoch, so it is left only the constant targets."""
            predictions = model.forward(held_out.X, None, self.threads)
            if not variances.all():
                return float(r2_score(y, predictions, sample_weight=weights))
            with np.errstate(over="ignore"):
                return float(1 - (np.average((y - predictions) ** 2, axis=0, weights=weights) / variances).mean())

        return r_squared
