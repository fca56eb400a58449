"""`TabularClassifier` and `TabularRegressor`: `downslope fit` for data frames, as scikit-learn estimators."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from downslope.errors import DataWarning, InputError
from downslope.files import PathLike
from downslope.nn.activations import Activation
from downslope.nn.optimizers import Optimizer
from downslope.tables.dataset import Dataset, Roles, read_dataset
from downslope.tables.fit.fitting import fit_dataset
from downslope.tables.fit.model import TabularModel
from downslope.tables.reading.frames import categorical_names, cells_of, columns_of, positional_names, table_of
from downslope.tables.reading.table import Cells, DateOrder, Decimal, ReadOptions, as_strings, as_text, unused_name
from downslope.tables.report.explanations import effects
from downslope.tables.report.screening import screen
from downslope.tables.report.summary import column_rows
from downslope.tables.schema.columns import Floats
from downslope.tables.settings import Effort, Settings, Task


class TabularEstimator(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share. Their parameters are the options of `downslope fit`.

    Args:
        effort: "fast", "standard" or "best".
        time_limit: Seconds for training.
        holdout: A share of the rows on which to test a separate model, for `metrics_` and `baseline_`.
        threshold: For two classes: predict `positive` from this probability on, or from the best by "f1".
        positive: For two classes: the one to find. By default the rarer.
        drop, numeric, categorical, date: Names of columns to leave out, or to read in this way.
        missing: Cells that stand for a missing value.
        decimal, dates: How text is to be read where it is ambiguous: "." or ","; "day-first" or "month-first".
        hidden, activation, optimizer: Any of these asks for plain networks in place of the built-in designs.
        epochs, batch_size, dropout: For each network.
        random_state: The seed.
        n_jobs: The most threads to use; all cores for None or -1. It changes no result.
    """

    _task: ClassVar[Task]

    def __init__(
        self,
        *,
        effort: Effort = Settings.effort,
        time_limit: float | None = None,
        holdout: float = 0.0,
        threshold: float | Literal["f1"] | None = None,
        positive: Any = None,
        drop: Sequence[str] = (),
        numeric: Sequence[str] = (),
        categorical: Sequence[str] = (),
        date: Sequence[str] = (),
        missing: Sequence[Any] = (),
        decimal: Decimal | None = None,
        dates: DateOrder | None = None,
        hidden: Sequence[int] | None = None,
        activation: Activation | str | None = None,
        optimizer: Optimizer | str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        dropout: float | None = None,
        random_state: Any = Settings.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.effort, self.time_limit, self.holdout = effort, time_limit, holdout
        self.threshold, self.positive = threshold, positive
        self.drop, self.numeric, self.categorical, self.date = drop, numeric, categorical, date
        self.missing, self.decimal, self.dates = missing, decimal, dates
        self.hidden, self.activation, self.optimizer = hidden, activation, optimizer
        self.epochs, self.batch_size, self.dropout = epochs, batch_size, dropout
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Rows with a blank y are left out. `groups` or `times`, one for each row, decide how rows are split."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        dataset = self._read(X, self._targets(y), {"weight": sample_weight, "group": groups, "time": times})
        dataset.notices += screen(dataset)
        for notice in dataset.notices:
            warnings.warn(notice, DataWarning, stacklevel=2)
        result = fit_dataset(self._labelled(dataset), self._settings())
        self.model_ = result.model
        self.columns_ = {row[0]: row[1] for row in column_rows(dataset.schema)}
        self.metrics_ = result.evaluation and result.evaluation.metrics
        self.baseline_ = result.evaluation and result.evaluation.baseline
        return self

    def fitted_model(self) -> TabularModel:
        check_is_fitted(self, "model_")
        return self.model_

    def explain(self, X: Any) -> Floats:
        """How far each of `model_.features` moves each prediction, as (rows, targets, features)."""
        return effects(self.fitted_model(), self.model_.values_of(X))

    def save(self, path: PathLike) -> None:
        """Write a file for `downslope.load` and the command line."""
        self.fitted_model().save(path)

    def _targets(self, y: Any) -> list[tuple[str, Cells]]:
        raise NotImplementedError

    def _labelled(self, dataset: Dataset) -> Dataset:
        return dataset

    def _read(self, X: Any, targets: list[tuple[str, Cells]], extras: dict[str, Any]) -> Dataset:
        """Join the features, the targets and the rest into one table, and read it as a file is read."""
        names, columns = columns_of(X)
        if not columns:
            raise InputError(f"Found 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required.")
        self.n_features_in_ = len(columns)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        features = names or positional_names(len(columns))
        given = {role: cells_of(column) for role, column in extras.items() if column is not None}
        names = list(features)
        for name, cells in [*targets, *given.items()]:
            names.append(unused_name(name, names))
            columns.append(cells)
        added = names[len(features) :]
        kinds = as_strings(self.drop), as_strings(self.numeric), as_strings(self.categorical), as_strings(self.date)
        coded = categorical_names(X)
        extra_names: dict[str, Any] = dict(zip(given, added[len(targets) :], strict=True))
        roles = Roles(tuple(added[: len(targets)]), self._task, *kinds, **extra_names, beside=tuple(added), coded=coded)
        options = ReadOptions(decimal=self.decimal, dates=self.dates, missing=as_strings(self.missing))
        return read_dataset(table_of(names, columns, options), roles)

    def _settings(self) -> Settings:
        seed = self.random_state
        return Settings(
            **{name: getattr(self, name) for name in ("effort", "time_limit", "holdout", "threshold")},
            **{name: getattr(self, name) for name in ("activation", "optimizer", "epochs", "batch_size", "dropout")},
            positive=None if self.positive is None else str(self.positive),
            hidden=None if self.hidden is None else tuple(np.atleast_1d(self.hidden).tolist()),
            seed=int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)),
            threads=None if self.n_jobs == -1 else self.n_jobs,
        )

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

    def predict(self, X: Any) -> NDArray[Any]:
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[self.model_.class_head("Labels").decide(probabilities)])

    def predict_proba(self, X: Any) -> Floats:
        """As (rows, classes), in the order of `classes_`."""
        return self.fitted_model().predict_proba(X)

    def _targets(self, y: Any) -> list[tuple[str, Cells]]:
        """Labels go in as their positions in `classes_`, so that they come back exactly as given."""
        name, series = _name_of(y), nw.from_native(y, series_only=True, pass_through=True)
        if isinstance(series, nw.Series) and series.dtype.is_integer() and series.null_count():
            y = series.to_list()  # NumPy would make floats of them.
        labels = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list) else None), warn=True)
        blanks = {"", *as_strings(self.missing)}
        is_known = np.array([text.strip() not in blanks for text in as_text(cells_of(labels))], dtype=bool)
        known = np.array(labels[is_known].tolist()) if labels.dtype == object else labels[is_known]
        check_classification_targets(known)
        self.classes_, codes = np.unique(known, return_inverse=True)
        if self.classes_.dtype.kind == "U" and labels.dtype == object and not isinstance(y, list):
            self.classes_ = self.classes_.astype(object)
        cells = np.full(len(labels), "", dtype=object)
        cells[is_known] = np.array([f"class {code:04}" for code in range(len(self.classes_))], dtype=object)[codes]
        return [(name, cells)]

    def _labelled(self, dataset: Dataset) -> Dataset:
        texts = tuple(as_text(cells_of(self.classes_)))
        target = replace(dataset.schema.targets[0], categories=texts, missing=as_strings(self.missing))
        labels = tuple(self.classes_.tolist()) if self.classes_.dtype.kind in "biuf" else None
        return replace(dataset, schema=replace(dataset.schema, targets=(target,)), labels=labels)


class TabularRegressor(RegressorMixin, TabularEstimator):  # type: ignore[misc]
    """Predicts one number or several from a raw table. See `TabularEstimator` for the parameters."""

    _task = "regression"

    def predict(self, X: Any) -> Floats:
        return self._shaped(self.fitted_model().predict(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold the truth for this share of rows."""
        low, high = self.fitted_model().predict_interval(X, coverage)
        return self._shaped(low), self._shaped(high)

    def jacobian(self, X: Any) -> Floats:
        """∂target/∂column in their own units, as (rows, targets, features), over `model_.features`."""
        return self.fitted_model().jacobian(X)

    def _targets(self, y: Any) -> list[tuple[str, Cells]]:
        self._is_flat = not isinstance(y, dict) and np.asarray(y).ndim == 1
        if self._is_flat:
            return [(_name_of(y), cells_of(y))]
        names, columns = columns_of(y)
        return list(zip(names or [f"y{i}" for i in range(len(columns))], columns, strict=True))

    def _shaped(self, numbers: Floats) -> Floats:
        return numbers[:, None] if numbers.ndim == 1 and not self._is_flat else numbers


def _name_of(y: Any) -> str:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"
