"""`TabularClassifier` and `TabularRegressor`: `downslope fit` for data frames, as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from downslope import checks
from downslope.engine.cpu import default_threads
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.model_file import ModelFile
from downslope.nn.activations import Activation
from downslope.nn.optimizers import Optimizer
from downslope.options import only, spelling
from downslope.pickling import ModelData, PickledAsData
from downslope.sharing import Shared, changes, reads, undone_on_failure
from downslope.tables.dataset import Dataset, Roles
from downslope.tables.fit.fitting import Fit, fit_dataset
from downslope.tables.fit.model import TabularModel
from downslope.tables.reading.frames import cells_of
from downslope.tables.reading.table import DateOrder, Decimal, ReadOptions, as_strings
from downslope.tables.report.summary import column_rows
from downslope.tables.schema.columns import Floats
from downslope.tables.settings import Effort, LossName, Precision, Settings, Task
from downslope.tables.sources import frame_dataset, is_one_column, warn_of

_ARGUMENTS_OF_FIT = {"weight": "sample_weight", "group": "groups", "time": "times"}


class TabularEstimator(Shared, PickledAsData, BaseEstimator):  # type: ignore[misc]
    """What the two estimators share. Their parameters are the options of `downslope fit`.

    Args:
        effort: "fast", "standard" or "best".
        compact: Whether to keep one small network, taught by the ensemble, in its place.
        time_limit: Seconds for training.
        holdout: A share of the rows on which to test a separate model, for `metrics_` and `baseline_`.
        loss: For numbers: "squared_error", "absolute_error", "quantile", "poisson", "tweedie" or "log".
        quantile, power: For the quantile loss, by default 0.5; for the Tweedie loss, from 1 to 2 and by default 1.5.
        exposure: For the Poisson and Tweedie losses: the name of a column that predictions are proportional to.
        threshold: For two classes: predict `positive` from this probability on, or from the best by "f1".
        positive: For two classes: the one to find. By default the rarer.
        drop, numeric, categorical, date, text: Names of columns to leave out, or to read in this way.
        missing: Cells that stand for a missing value.
        decimal, dates: How text is to be read where it is ambiguous: "." or ","; "day-first" or "month-first".
        hidden, activation, optimizer: Any of these asks for plain networks in place of the built-in designs.
        epochs, batch_size, dropout: For each network.
        precision: Of training: "mixed" or "full". By default mixed, unless the networks are plain.
        random_state: The seed.
        n_jobs: The most threads to use; all cores for None or -1, all but one for -2. It changes no result.
    """

    _task: ClassVar[Task]

    def __init__(
        self,
        *,
        effort: Effort = Settings.effort,
        compact: bool = False,
        time_limit: float | None = None,
        holdout: float = 0.0,
        loss: LossName = Settings.loss,
        quantile: float | None = None,
        power: float | None = None,
        exposure: str | None = None,
        threshold: float | Literal["f1"] | None = None,
        positive: Any = None,
        drop: Sequence[str] = (),
        numeric: Sequence[str] = (),
        categorical: Sequence[str] = (),
        date: Sequence[str] = (),
        text: Sequence[str] = (),
        missing: Sequence[Any] = (),
        decimal: Decimal | None = None,
        dates: DateOrder | None = None,
        hidden: Sequence[int] | None = None,
        activation: Activation | str | None = None,
        optimizer: Optimizer | str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        dropout: float | None = None,
        precision: Precision | None = None,
        random_state: Any = Settings.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.effort, self.time_limit, self.holdout = effort, time_limit, holdout
        self.loss, self.quantile, self.power, self.exposure = loss, quantile, power, exposure
        self.threshold, self.positive = threshold, positive
        self.drop, self.numeric, self.categorical, self.date, self.text = drop, numeric, categorical, date, text
        self.missing, self.decimal, self.dates = missing, decimal, dates
        self.hidden, self.activation, self.optimizer = hidden, activation, optimizer
        self.epochs, self.batch_size, self.dropout = epochs, batch_size, dropout
        self.compact, self.precision = compact, precision
        self.random_state, self.n_jobs = random_state, n_jobs

    @changes
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Rows with a blank y are left out. `groups` or `times`, one for each row, decide how rows are split."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        settings, y = self._settings(), self._checked(y)
        with spelling(only({name: name for name in self.get_params(deep=False)} | _ARGUMENTS_OF_FIT)):
            roles = Roles.of(
                (), self._task, self.drop, self.numeric, self.categorical, self.date, self.text, exposure=self.exposure
            )
            options = ReadOptions(decimal=self.decimal, dates=self.dates, missing=as_strings(self.missing))
            dataset, names = frame_dataset(X, roles, options, y, weight=sample_weight, group=groups, time=times)
            warn_of(dataset.notices, stacklevel=4)
            result = fit_dataset(dataset, settings)
        warn_of(result.notices, stacklevel=4)
        with undone_on_failure(self):
            self._keep(result, dataset, names, is_one_column(y))
        return self

    def _keep(self, result: Fit, dataset: Dataset, names: list[str] | None, is_flat: bool) -> None:
        self.metrics_ = result.evaluation and result.evaluation.metrics
        self.baseline_ = result.evaluation and result.evaluation.baseline
        self.model_, self._is_flat = result.model, is_flat
        self.columns_ = {row[0]: row[1] for row in column_rows(dataset.schema)}
        self.n_features_in_ = len(dataset.schema.inputs)
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        if dataset.labels is not None:
            self.classes_ = dataset.labels

    def fitted_model(self) -> TabularModel:
        if "model_" not in vars(self):  # The check takes a twentieth of one row's prediction.
            check_is_fitted(self, "model_")
        return self.model_

    @reads
    def explain(self, X: Any) -> Floats:
        """The effect of each of `model_.features`, as (rows, targets, features). See `TabularModel.explain`."""
        return self.fitted_model().explain(X)

    @reads
    def explanation(self, X: Any) -> dict[str, Any]:
        """For shap's plots: `shap.Explanation(**estimator.explanation(X))`."""
        return self.fitted_model().explanation(X)

    @property
    @reads
    def feature_importances_(self) -> Floats:
        """Each column of X's share of the absolute effects. One that was left out has 0."""
        model = self.fitted_model()
        shares = dict(zip(model.features, model.importances, strict=True))
        return np.array([shares.get(name, 0.0) for name in model.schema.inputs])

    @reads
    def save(self, path: PathLike) -> None:
        """Write a file for `downslope.load` and the command line."""
        self.fitted_model().save(path)

    def _checked(self, y: Any) -> Any:
        return y

    def _settings(self) -> Settings:
        seed = self.random_state
        return Settings(
            **{name: getattr(self, name) for name in ("effort", "time_limit", "holdout", "threshold")},
            **{name: getattr(self, name) for name in ("activation", "optimizer", "epochs", "batch_size", "dropout")},
            **{name: getattr(self, name) for name in ("loss", "quantile", "power", "compact", "precision")},
            positive=None if self.positive is None else str(self.positive),
            hidden=None if self.hidden is None else tuple(np.atleast_1d(self.hidden).tolist()),
            seed=int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)),
            threads=self._threads(),
        )

    def _threads(self) -> int | None:
        """As joblib counts them: -1 is all cores, -2 all but one."""
        if self.n_jobs in (None, -1):
            return None
        if isinstance(self.n_jobs, Integral) and self.n_jobs < 0:
            return max(1, default_threads() + 1 + self.n_jobs)
        return checks.whole("n_jobs, unless it is negative,", self.n_jobs)

    @changes
    def set_params(self, /, **params: Any) -> Self:
        super().set_params(**params)
        return self

    @reads
    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__()

    def _to_data(self) -> ModelData:
        return ModelData("tabular", {"is_flat": getattr(self, "_is_flat", None)}, covers=["_is_flat"])

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        if file.description["is_flat"] is not None:
            self._is_flat = file.description["is_flat"]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = self._task == "regression"
        tags.non_deterministic = self.time_limit is not None
        return tags


class TabularClassifier(ClassifierMixin, TabularEstimator):  # type: ignore[misc]
    """Predicts labels from a raw table, with calibrated probabilities. See `TabularEstimator` for the parameters."""

    _task = "classification"

    @reads
    def predict(self, X: Any) -> NDArray[Any]:
        codes = self.fitted_model().decisions(self.model_.values_of(X))
        return np.asarray(self.classes_[codes])

    @reads
    def predict_proba(self, X: Any) -> Floats:
        """As (rows, classes), in the order of `classes_`."""
        return self.fitted_model().predict_proba(X)

    @reads
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Labels are read as in `fit`, so a row with a blank one does not count."""
        model = self.fitted_model()
        codes, is_new = model.schema.targets[0].read(cells_of(self._checked(y)))
        predicted = model.decisions(model.values_of(X))
        check_consistent_length(codes, predicted, sample_weight)
        is_labelled = is_new | ~np.isnan(codes)
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labelled]
        return float(np.average((predicted == codes)[is_labelled], weights=weights))

    def _checked(self, y: Any) -> Any:
        """One column, and no fractions, which are seldom meant as classes."""
        y = y if is_one_column(y) else column_or_1d(y, warn=True)
        if (cells := cells_of(y)).dtype.kind == "f":
            check_classification_targets(cells[~np.isnan(cells)])
        return y


class TabularRegressor(RegressorMixin, TabularEstimator):  # type: ignore[misc]
    """Predicts one number or several from a raw table. See `TabularEstimator` for the parameters."""

    _task = "regression"

    @reads
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The numbers and, with `return_std`, the standard deviations of their errors."""
        found = self.fitted_model().predict(X, return_std)
        return tuple(map(self._shaped, found)) if return_std else self._shaped(found)

    @reads
    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold the truth for this share of rows."""
        low, high = self.fitted_model().predict_interval(X, coverage)
        return self._shaped(low), self._shaped(high)

    @reads
    def jacobian(self, X: Any) -> Floats:
        """∂target/∂column in their own units, as (rows, targets, features), over `model_.features`."""
        return self.fitted_model().jacobian(X)

    def _shaped(self, numbers: Floats) -> Floats:
        return numbers[:, None] if numbers.ndim == 1 and not self._is_flat else numbers
