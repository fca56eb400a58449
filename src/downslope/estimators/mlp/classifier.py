"""`MLPClassifier`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config, neural_network
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from downslope.engine import Array
from downslope.errors import InputError
from downslope.estimators.mlp import labels
from downslope.estimators.mlp.allowed import NONE, Allowed, instance, one_of
from downslope.estimators.mlp.base import BaseMLP, has_minibatches
from downslope.estimators.mlp.conventions import ClippedLogLoss
from downslope.estimators.mlp.data import Data
from downslope.estimators.mlp.job import Job, Judge
from downslope.estimators.mlp.perceptron import LOGITS, Perceptron
from downslope.estimators.mlp.settings import ALLOWED
from downslope.nn.losses import Loss
from downslope.sharing import reads


@dataclass(repr=False, eq=False)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A dense network for classes or for several labels a row, in place of scikit-learn's class of this name.

    It has all of that one's arguments, defaults and fitted attributes. These arguments are new, or take more:

    Args:
        activation: Also any of Downslope's, by name or as an `Activation`, or a list with one for each hidden layer.
        solver: Also "adamw", "adagrad", "rmsprop", "soap", "muon", or an `Optimizer`, which brings its own settings.
        learning_rate: Also a schedule such as `CosineDecay(200)`, which applies to every solver with minibatches.
        loss: "log_loss", another loss by name, or a `Loss` such as `CrossEntropy(label_smoothing=0.1)`.
        class_weight: A weight for each label, or "balanced". It multiplies `sample_weight`.
        dropout: The share of each hidden layer's outputs to drop in training, or a list with one for each.
        scoring: What early stopping watches: "loss", a scorer's name or a scorer. By default the accuracy.
        callbacks: Functions of the estimator, called after each epoch. One that returns True stops training.
        max_time: Stop `fit` after this many seconds of training, with a `ConvergenceWarning`.
        progress: Show a progress bar on stderr during `fit`.
        threads: The most threads to use; by default all that are allowed. It changes no bit of the result.
        precision: "mixed" lets a minibatch solver take the larger products of float32 data in bfloat16.
    """

    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"
    _: KW_ONLY
    loss: Loss | str = "log_loss"
    class_weight: Mapping[Any, float] | str | None = None

    _allowed: ClassVar[dict[str, Allowed]] = {
        **ALLOWED,
        "loss": one_of(["log_loss", *Loss.built_in]) | instance("a Loss", Loss),
        "class_weight": instance("a dict", Mapping) | one_of(["balanced"]) | NONE,
    }
    _sklearn_class = neural_network.MLPClassifier
    _takes_text_labels = True
    _has_sparse_labels = False

    @available_if(has_minibatches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs `classes`: every label that will ever come."""
        if self.class_weight == "balanced":
            raise InputError(
                'partial_fit cannot use class_weight="balanced", since it never sees all the rows. Pass a dict, '
                "which sklearn.utils.class_weight.compute_class_weight can estimate from a sample."
            )

        def train(is_new: bool) -> Job:
            self._note_classes(classes, y)
            return self._step(X, y, sample_weight, is_new)

        return self._all_or_nothing(train, keeps_weights=True)

    @reads
    def predict(self, X: Any) -> Any:
        """The most likely label of each row or, after multilabel training, a matrix of 0 and 1."""
        found = self._decide(self._forward(X, depth=LOGITS))
        if found.ndim == 1:
            return self.classes_.take(found, mode="clip")  # There may be only one class.
        if not self._has_sparse_labels:
            return found
        return sparse.csr_array(found) if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix(found)

    @reads
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, as (rows, classes) in the order of `classes_`."""
        p = self._forward(X)
        if p.shape[1] > 1:
            return p
        if len(self.classes_) == 1:
            return np.ones_like(p)
        both = np.empty((2, len(p)), p.dtype).T
        both[:, 0], both[:, 1] = 1 - p[:, 0], p[:, 0]
        return both

    @reads
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _decide(self, logits: Array) -> Array:
        """Class indices, or a column for each label."""
        if self.out_activation_ == "softmax":
            return np.asarray(logits.argmax(axis=1))
        return ((logits[:, 0] if logits.shape[1] == 1 else logits) > 0).astype(np.int64)

    def _note_classes(self, classes: Any, y: Any) -> None:
        """Take those that `partial_fit` is given, or check them against those that are known."""
        if "classes_" not in vars(self):
            if classes is None:
                raise InputError("classes must be passed on the first call to partial_fit.")
            self.classes_, self._has_sparse_labels = unique_labels(classes), sparse.issparse(y)
        elif classes is not None:
            was = self.classes_
            if not (np.array_equal(classes, was) or np.array_equal(unique_labels(classes), was)):
                raise InputError(f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {was!r}")

    def _note_targets(self, y: Any, is_new: bool) -> None:
        found = labels.classes_in(y)
        if is_new or not hasattr(self, "classes_"):
            self.classes_, self._has_sparse_labels = found, sparse.issparse(y)
        elif set(found) != set(self.classes_):
            raise InputError(
                "warm_start can only be used where `y` has the same classes as in the previous call to fit. "
                f"Previously got {self.classes_}, `y` has {found}"
            )

    def _prepared(self, data: Data, held_out: Data | None = None) -> tuple[Data, Data | None]:
        data = data._replace(targets=labels.encode(data.y, self.classes_))
        if held_out is not None:
            held_out = held_out._replace(targets=labels.encode(held_out.y, self.classes_, "y_val"))
        if self.class_weight is None:
            return data, held_out
        if data.y.ndim == 2:
            raise InputError("class_weight needs one class for each row. For multilabel y, pass sample_weight.")
        by_class = labels.class_weights(self.class_weight, self.classes_, data.targets[:, 0], data.weights)

        def weighted(rows: Data) -> Data:
            return rows._replace(weights=by_class[rows.targets[:, 0]] * (1 if rows.weights is None else rows.weights))

        return weighted(data), None if held_out is None else weighted(held_out)

    def _output_layer(self, data: Data) -> tuple[int, str]:
        n_classes, is_multilabel = len(self.classes_), data.y.ndim == 2
        layer = (
            (n_classes, "logistic") if is_multilabel else (n_classes, "softmax") if n_classes > 2 else (1, "logistic")
        )
        fitted = vars(self)
        if "n_outputs_" in fitted and layer != (fitted["n_outputs_"], fitted["out_activation_"]):
            raise InputError(f"The object was {'not ' if is_multilabel else ''}fitted with multilabel input.")
        return layer

    def _loss_for(self, model: Perceptron) -> Loss:
        return ClippedLogLoss.for_dtype(model.dtype) if self.loss == "log_loss" else Loss.resolve(self.loss)

    def _strata(self, data: Data) -> Array | None:
        """Only two classes are split evenly. They go as text, since scikit-learn's errors name them so."""
        return data.targets[:, 0].astype(bool).astype(str) if self.n_outputs_ == 1 else None

    def _default_judge(self, held_out: Data) -> Judge:
        model, targets = self._own_model(), held_out.targets

        def accuracy(loss: float) -> float:
            found = self._decide(model.forward(held_out.X, LOGITS, self.threads)).reshape(targets.shape)
            return float(np.average((found == targets).all(axis=1), weights=held_out.weights))

        return accuracy
