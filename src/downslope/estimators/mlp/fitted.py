"""What an estimator does with its fitted weights: predict, look inside, and survive assignment and pickling."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.estimators.mlp.job import CURVES
from downslope.estimators.mlp.perceptron import Form, Perceptron, dtype_of, sizes_of
from downslope.estimators.mlp.plain import plain_rows
from downslope.estimators.mlp.stopping import SolverState
from downslope.estimators.mlp.trainers import remember, run_from_file
from downslope.model_file import ModelFile
from downslope.models.network import Network
from downslope.pickling import ModelData, PickledAsData
from downslope.sharing import Shared, changes, reads

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
SPARSE_FORMATS = ["csr", "csc"]


@dataclass
class Scratch:
    """All that is rebuilt on demand, and so is never pickled."""

    model: Perceptron | None = None  # behind the weights, unless the user has assigned others since
    spares: dict[np.dtype[Any], Perceptron] = field(default_factory=dict)  # to predict with copies of the weights
    session: Any = None  # of `partial_fit`
    generator: np.random.RandomState | None = None  # Seeding one again is far quicker than making one.


class FittedWeights(Shared, PickledAsData, BaseEstimator):  # type: ignore[misc]
    """`coefs_` and `intercepts_` are plain lists, and whatever they hold is the truth.

    After a fit they hold views of a model. If the user puts other arrays there, prediction copies those to a spare
    model at each call, and the next training moves them to a new one. The old arrays stay as they were.
    """

    activation: Any
    dropout: Any
    threads: int | None
    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str

    @reads
    def hidden_output(self, X: Any, layer: int = -1) -> Array:
        """What a hidden layer passes on for these rows, as (rows, units). By default that is the last one."""
        check_is_fitted(self, "coefs_")
        n_hidden = len(self.coefs_) - 1
        if not isinstance(layer, int | np.integer) or not -n_hidden <= layer < n_hidden:
            raise InputError(f"There is no hidden layer {layer!r}. This network has {n_hidden}, counted from 0.")
        return self._forward(X, depth=int(layer) % n_hidden + 1)

    @changes
    def set_params(self, /, **params: Any) -> Any:
        return super().set_params(**params)

    @reads
    def to_network(self) -> Network:
        """A `Network` with a copy of the weights, to inspect, save or export. It knows no labels or feature names."""
        check_is_fitted(self, "coefs_")
        shape = self._form().architecture(sizes_of(self.coefs_, self.intercepts_))
        net = Network(shape.sizes, shape.activations, shape.output, dropout=shape.dropout, dtype=dtype_of(self.coefs_))
        net.weights, net.biases = self.coefs_, self.intercepts_
        return net

    def _forward(self, X: Any, depth: int | None = None) -> Array:
        """The outputs, in the wider of the two precisions: that of X and that of the weights."""
        model = self._linked_model()
        if model is None:
            check_is_fitted(self, "coefs_")
        rows = plain_rows(X, self.__dict__)
        X = validate_data(self, X, accept_sparse=SPARSE_FORMATS, reset=False) if rows is None else rows
        if model is None or (X.dtype != model.dtype and _wider(X.dtype, model.dtype) != model.dtype):
            model = self._spare_model(_wider(X.dtype, dtype_of(self.coefs_)))
        self._check_width(X, model)
        if self.threads is not None:
            checks.whole("threads", self.threads)
        try:
            out: Array = model.forward(X, depth, self.threads)
        except FloatingPointError as error:
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")  # for scikit-learn's message
            raise InputError(str(error)) from None
        return out

    def _check_width(self, X: Any, model: Perceptron) -> None:
        if X.shape[1] != model.sizes[0]:
            raise InputError(f"X has {X.shape[1]} features, but coefs_[0] has weights for {model.sizes[0]}.")

    @property
    def _scratch(self) -> Scratch:
        scratch: Scratch = self.__dict__.get("_scratch") or self.__dict__.setdefault("_scratch", Scratch())
        return scratch

    def _form(self) -> Form:
        return Form(self.activation, self.dropout, self.out_activation_)

    def _linked_model(self) -> Perceptron | None:
        try:
            model: Perceptron = self.__dict__["_scratch"].model
            return model if model.is_behind(self.coefs_, self.intercepts_, self._form()) else None
        except (KeyError, AttributeError):
            return None

    def _spare_model(self, dtype: np.dtype[Any]) -> Perceptron:
        sizes, spares = sizes_of(self.coefs_, self.intercepts_), self._scratch.spares
        spare = spares.get(dtype)
        if spare is None or (spare.sizes, spare.form) != (sizes, self._form()):
            spare = spares[dtype] = Perceptron(sizes, self._form(), dtype)
        spare.assign(self.coefs_, self.intercepts_)
        return spare

    def _new_model(self, sizes: Sequence[int], dtype: np.dtype[Any]) -> Perceptron:
        model = Perceptron(sizes, self._form(), dtype)
        self.__dict__["_scratch"] = Scratch(model)
        self.coefs_, self.intercepts_ = model.coefs.copy(), model.intercepts.copy()
        return model

    def _own_model(self, dtype: np.dtype[Any] | None = None) -> Perceptron:
        """A model that the weights are views of, so that training it changes them."""
        model = self._linked_model()
        if model is None or (dtype is not None and dtype != model.dtype):
            coefs, intercepts = self.coefs_, self.intercepts_
            model = self._new_model(sizes_of(coefs, intercepts), dtype or dtype_of(coefs))
            model.assign(coefs, intercepts)
        return model

    def _hand_weights_to(self, model: Perceptron) -> None:
        """Give the model that is in training whatever a callback has assigned, and make the weights its views again."""
        if model.is_behind(self.coefs_, self.intercepts_, model.form):
            return
        if (sizes := sizes_of(self.coefs_, self.intercepts_)) != tuple(model.sizes):
            raise InputError(f"A callback cannot change the layers' sizes, from {model.sizes} to {sizes}.")
        model.assign(self.coefs_, self.intercepts_)
        self.coefs_, self.intercepts_ = model.coefs.copy(), model.intercepts.copy()

    def _remembered(self) -> Callable[[], None]:
        """Returns a function that undoes what further training changes in place."""
        fitted, model = self.__dict__, self._scratch.model
        lists = [(items, len(items)) for name in CURVES if isinstance(items := fitted.get(name), list)]
        state = fitted.get("_solver_state")
        put_back = remember(model, state and state.run)
        # A callback may assign to the items of these.
        weights = [(items, items.copy()) for items in (self.coefs_, self.intercepts_) if isinstance(items, list)]
        if state is not None:
            self._solver_state = SolverState(**vars(state))

        def undo() -> None:
            put_back()
            for items, length in lists:
                del items[length:]
            for items, arrays in weights:
                items[:] = arrays

        return undo

    @reads
    def __getstate__(self) -> dict[str, Any]:
        """With copies of what training changes in place, since the pickler reads them when our turn is over."""
        state = super().__getstate__()
        return state | deepcopy({name: state[name] for name in ("coefs_", "intercepts_", *CURVES) if name in state})

    def _to_data(self) -> ModelData:
        description: dict[str, Any] = {"has_sparse_labels": getattr(self, "_has_sparse_labels", False)}
        tensors: dict[str, Array] = {}
        if (solver := getattr(self, "_solver_state", None)) is not None:
            description["solver"] = {"rate_factor": solver.rate_factor, "n_stale": solver.n_stale}
            if solver.run is not None:
                description["run"], tensors = solver.run.to_file()
        return ModelData("mlp", description, tensors, covers=["_has_sparse_labels", "_solver_state", "_scratch"])

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        saved = file.description
        if saved["has_sparse_labels"]:
            self._has_sparse_labels = True
        if "solver" in saved:
            self._solver_state = SolverState(**saved["solver"])
        # It may not be fitted, or have assigned weights that its first use will report or that its run does not fit.
        with suppress(AttributeError, InputError):
            model = self._own_model()
            if "run" in saved:
                self._solver_state.run = run_from_file(saved["run"], file, model)


def _wider(given: np.dtype[Any], weights: np.dtype[Any]) -> np.dtype[Any]:
    return FLOATS[1] if np.promote_types(given, weights) == np.float32 else FLOATS[0]
