"""What the two estimators share in fitting: check the data, start or keep the weights, and call the solver."""

import warnings
from collections.abc import Callable
from inspect import signature
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from downslope.engine import Array
from downslope.errors import InputError, suggestion
from downslope.estimators.mlp import allowed, conversion, curvature, stochastic
from downslope.estimators.mlp.conventions import draw_weights
from downslope.estimators.mlp.data import Data, checked_weights
from downslope.estimators.mlp.fitted import FLOATS, SPARSE_FORMATS, FittedWeights
from downslope.estimators.mlp.job import Curves, Job, Judge, curves_after
from downslope.estimators.mlp.perceptron import Perceptron, activation_for, sizes_of
from downslope.estimators.mlp.plain import columns_of, plain_targets, plain_training_rows
from downslope.estimators.mlp.settings import Settings, takes_all_rows
from downslope.estimators.mlp.stopping import SolverState
from downslope.nn.curvature import LBFGS
from downslope.nn.losses import Loss
from downslope.sharing import changing, reads, undone_on_failure


def has_minibatches(settings: Settings) -> bool:
    if takes_all_rows(settings):
        name = getattr(settings.solver, "name", settings.solver)
        raise AttributeError(f"partial_fit is only available for stochastic optimizers. {name} is not stochastic.")
    return True


class BaseMLP(Settings, Curves, FittedWeights):
    _allowed: ClassVar[dict[str, allowed.Allowed]]
    _sklearn_class: ClassVar[Any]
    _takes_text_labels: ClassVar[bool]
    hidden_layer_sizes: Any
    loss: Any
    classes_: Array

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on the rows of X, which can be an array, a data frame or a sparse matrix.

        `X_val` and `y_val` are never trained on. Their loss after each epoch is kept in `validation_loss_curve_`, and
        early stopping watches them in place of a share of X.
        """

        def train(is_new: bool) -> Job:
            self._check_settings()
            for name in (*conversion.FITTED, "_solver_state") if is_new else ():
                self.__dict__.pop(name, None)
            data = self._checked(X, y, sample_weight, is_new)
            self._note_targets(data.y, is_new)
            data, held_out = self._prepared(data, self._checked_validation(X_val, y_val, sample_weight_val, data))
            return self._solve(data, held_out, is_new)

        return self._all_or_nothing(train, keeps_weights=self.warm_start)

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """The same fitted model, with the same settings. Further training starts a new optimizer."""
        ours = cls()
        ours.__dict__.update(conversion.attributes_of(estimator, cls._sklearn_class))
        ours._own_model()
        return ours

    @reads
    def to_sklearn(self) -> Any:
        """A fitted scikit-learn estimator that predicts the same. Settings that it lacks are left behind."""
        check_is_fitted(self, "coefs_")
        activations = self._form().architecture(sizes_of(self.coefs_, self.intercepts_)).activations
        return conversion.to_sklearn(self._sklearn_class, vars(self), activations)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What a classifier and a regressor do differently

    def _note_targets(self, y: Any, is_new: bool) -> None:
        """Learn from `fit`'s y what its labels are, or check them against those of the last fit."""

    def _prepared(self, data: Data, held_out: Data | None = None) -> tuple[Data, Data | None]:
        """The data with its targets and final weights."""
        raise NotImplementedError

    def _output_layer(self, data: Data) -> tuple[int, str]:
        """Its size and its function."""
        raise NotImplementedError

    def _loss_for(self, model: Perceptron) -> Loss:
        raise NotImplementedError

    def _strata(self, data: Data) -> Array | None:
        return None

    def _default_judge(self, held_out: Data) -> Judge:
        raise NotImplementedError

    # Checks

    @property
    def _is_lbfgs(self) -> bool:
        return self.solver == "lbfgs" or isinstance(self.solver, LBFGS)

    def _check_settings(self) -> None:
        if not get_config()["skip_parameter_validation"]:
            allowed.check(self, self._allowed)

    def _checked(self, X: Any, y: Any, sample_weight: Any, is_new: bool) -> Data:
        """Its targets are still y itself."""
        given, is_numeric = X, not self._takes_text_labels
        rows = plain_training_rows(X, columns_of(X) if is_new else self.__dict__)
        targets = None if rows is None else plain_targets(y, len(rows), self._takes_text_labels)
        if rows is not None and targets is not None:
            X, y, self.n_features_in_ = rows, targets, rows.shape[1]
        else:
            options = {"accept_sparse": SPARSE_FORMATS, "dtype": FLOATS, "multi_output": True, "y_numeric": is_numeric}
            X, y = validate_data(self, X, y, reset=is_new, **options)
            if y.shape[1:] == (1,):
                y = column_or_1d(y.toarray() if sparse.issparse(y) else y, warn=True)
        weights = None if sample_weight is None else checked_weights(sample_weight, X.shape[0])
        return Data(X, y, y, weights, given if self.scoring and hasattr(self, "feature_names_in_") else None)

    def _checked_validation(self, X: Any, y: Any, sample_weight: Any, data: Data) -> Data | None:
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise InputError("A validation set needs both X_val and y_val.")
        if self._is_lbfgs:
            raise InputError('solver="lbfgs" has no use for X_val, since it does not stop early. Use solver="adam".')
        try:
            held_out = self._checked(X, y, sample_weight, is_new=False)
        except ValueError as error:
            raise InputError(f"In X_val, y_val or sample_weight_val: {error}") from error
        if sparse.issparse(held_out.X) != sparse.issparse(data.X):
            raise InputError("X and X_val must be both sparse or both dense.")
        if held_out.y.shape[1:] != data.y.shape[1:]:
            raise InputError(f"y has shape {data.y.shape} and y_val {held_out.y.shape}. They need the same columns.")
        return held_out

    # Training

    def _all_or_nothing(self, train: Callable[[bool], Job], keeps_weights: bool) -> Self:
        """`train` is told whether to start from new weights. If it fails or is interrupted, nothing has changed."""
        with changing(self), undone_on_failure(self):
            undo = self._remembered() if keeps_weights and "coefs_" in self.__dict__ else None
            try:
                job = train(undo is None)
            except BaseException:
                if undo is not None:
                    undo()
                raise
            self.__dict__.update(vars(job.curves))
        for notice in job.notices:
            warnings.warn(notice, stacklevel=3)
        return self

    def _solve(self, data: Data, held_out: Data | None, is_new: bool) -> Job:
        generator = self._generator()
        job, rows = self._job(data, generator, is_new, FLOATS[0] if takes_all_rows(self) else None), None
        if self.early_stopping and held_out is None and not self._is_lbfgs:
            rows, held_out = self._split(data, generator)
        judge = self._judge(held_out, job) if held_out is not None and self.early_stopping else None
        if takes_all_rows(self):
            curvature.fit(job, is_new, rows, held_out, judge)
        else:
            self._solver_state = stochastic.fit(job, generator, rows, held_out, judge)
        return job

    def _step(self, X: Any, y: Any, sample_weight: Any, is_new: bool) -> Job:
        """All of `partial_fit` but the classes."""
        scratch = self._scratch
        session, scratch.session = scratch.session, None  # A call that fails leaves none behind.
        if session is None or not session.was_made_with(self):
            self._check_settings()
            session = None
        if self.early_stopping:
            raise InputError("partial_fit does not support early_stopping=True")
        data, generator = self._prepared(self._checked(X, y, sample_weight, is_new))[0], self._generator()
        job, state = self._job(data, generator, is_new), self.__dict__.setdefault("_solver_state", SolverState())
        self._scratch.session = stochastic.partial_fit(job, generator, state, session)
        return job

    def _asks_to_stop(self, curves: Curves) -> bool:
        """Call the user's callbacks, every one of them."""
        self.__dict__.update(vars(curves))
        model, answers = self._scratch.model, list[object]()
        assert model is not None
        for callback in self.callbacks or ():
            answers.append(callback(self))
            self._hand_weights_to(model)
        return any(answer is True or answer is np.True_ for answer in answers)

    def _generator(self) -> np.random.RandomState:
        """A whole-number `random_state` starts again at every call, as in scikit-learn."""
        scratch = self._scratch
        if not isinstance(self.random_state, int | Integral):
            return check_random_state(self.random_state)  # type: ignore[no-any-return]
        scratch.generator = scratch.generator or np.random.RandomState(0)
        scratch.generator.seed(int(self.random_state))
        return scratch.generator

    def _job(
        self, data: Data, generator: np.random.RandomState, is_new: bool, dtype: np.dtype[Any] | None = None
    ) -> Job:
        n_outputs, self.out_activation_ = self._output_layer(data)
        if is_new:
            model = self._new_model((data.X.shape[1], *self._hidden_sizes(), n_outputs), dtype or data.X.dtype)
            hidden = model.architecture.activations
            last = hidden[-1] if hidden else activation_for(self.activation or "identity")
            draw_weights(model.coefs, model.intercepts, (*hidden, last), generator)
        else:
            model = self._own_model(dtype)
            self._check_width(data.X, model)
            if n_outputs != model.sizes[-1]:
                raise InputError(f"y needs {n_outputs} outputs, and the fitted network has {model.sizes[-1]}.")
        self.n_layers_, self.n_outputs_ = len(model.sizes), n_outputs
        return Job(self, model, data, self._loss_for(model), curves_after(self.__dict__), self._asks_to_stop)

    def _hidden_sizes(self) -> list[int]:
        given = self.hidden_layer_sizes
        sizes = list(given) if hasattr(given, "__iter__") else [given]
        if any(size <= 0 for size in sizes):
            raise InputError(f"hidden_layer_sizes must be > 0, got {sizes}.")
        return sizes

    def _split(self, data: Data, generator: np.random.RandomState) -> tuple[Array, Data]:
        """The numbers of the rows to train on, and a copy of the others."""
        numbers, share = np.arange(len(data.targets), dtype=np.int64), self.validation_fraction
        rows, others = train_test_split(numbers, random_state=generator, test_size=share, stratify=self._strata(data))
        if len(others) < 2:
            raise InputError(
                "The validation set is too small. Increase 'validation_fraction' or the size of your dataset."
            )
        return rows, data.take(others)

    def _judge(self, held_out: Data, job: Job) -> Judge:
        if self.scoring is None:
            return self._default_judge(held_out)
        if self.scoring == "loss":
            return lambda loss: -loss
        if isinstance(self.scoring, str) and self.scoring not in (names := ["loss", *get_scorer_names()]):
            raise InputError(f'The scoring "{self.scoring}" is not known. {suggestion(self.scoring, names)}')
        scorer, X = check_scoring(self, self.scoring), held_out.X if held_out.frame is None else held_out.frame
        weights = {} if held_out.weights is None else {"sample_weight": held_out.weights}
        if weights and not _takes_weights(scorer):
            job.notices.append(
                UserWarning("The scorer takes no sample_weight, so it counts all validation rows alike.")
            )
            weights = {}

        def judge(loss: float) -> float:
            self.__dict__.update(vars(job.curves))
            with config_context(enable_metadata_routing=False):  # The weights are ours to pass, and need no request.
                return float(scorer(self, X, held_out.y, **weights))

        return judge


def _takes_weights(scorer: Any) -> bool:
    parameters = signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters)
