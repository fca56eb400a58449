"""`Model`: a graph of layers and operations, with its numbers."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from downslope import checks, ops
from downslope.engine import Array
from downslope.engine.lowering.function import Function
from downslope.engine.lowering.program import Program
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.model_file import ModelFile, write_model
from downslope.models import inspection, parts
from downslope.models.ports import Ports
from downslope.models.signature import Signature
from downslope.nn import notes
from downslope.nn.graph import Graph
from downslope.nn.rules import Rule, Rules
from downslope.pickling import ModelData, PickledAsData
from downslope.sharing import Shared, changes, reads
from downslope.training.examples import Examples
from downslope.training.full_batch import FullBatch, mean_loss
from downslope.training.history import History
from downslope.training.objective import Goal
from downslope.training.run import Run
from downslope.training.windows import WindowedExamples, is_large_map, predict_in_windows

_ONE = Ports(None)


class Model(PickledAsData, Shared):
    """A model of any shape: all the layers and operations that lead from the inputs to the outputs.

    Args:
        inputs: An `Input`, or a list or dict of them. Data is then given in the same form.
        outputs: A traced value, or a list or dict of them. Targets are given, and predictions come, in the same form.
        dtype: "float32" or "float64". By default float32, unless a float64 model is among its layers.
        seed: For the initial weights; 0 by default.
    """

    _KIND = "model"
    _ATTRIBUTES: tuple[str, ...] = "signature", "graph", "dtype", "parameters", "seed", "run", "function", "_twins"

    def __init__(self, inputs: Any, outputs: Any, *, dtype: DTypeLike | None = None, seed: int | None = None) -> None:
        ports = Ports.of(inputs), Ports.of(outputs)
        graph = Graph.checked(ports[0].parts(inputs, "inputs"), ports[1].parts(outputs, "outputs"))
        starts = {name: leaf.setting.start for name, leaf in graph.leaves.items() if leaf.setting.start is not None}
        dtype = np.result_type(np.float32, *{start.dtype for start in starts.values()}) if dtype is None else dtype
        self._set_up(Signature(graph, *ports, checks.precision(dtype)), 0 if seed is None else seed)
        self.reset()
        for name, start in starts.items():
            self.parameters[name][...] = start
        parts.warn_of_layers_in_use(graph, is_meant=seed is not None)

    def _set_up(self, signature: Signature, seed: int, parameters: Tensors | None = None) -> None:
        self.signature, self.graph, self.dtype = signature, signature.graph, signature.dtype
        self.parameters: Tensors = Tensors(self.graph.parameters, self.dtype) if parameters is None else parameters
        """Each tensor by name, as a live array. Write into it, or assign to it."""
        self.seed = checks.whole("seed", seed, least=0)
        self.run: Run | None = None
        """The state of the last call of `train`, from which `resume=True` goes on."""

    @staticmethod
    def of(graph: Graph, dtype: DTypeLike, parameters: Tensors | None = None) -> "Model":
        """For a graph of one input and one output. It shares these parameters, or else has its own, which are all 0."""
        model = Model.__new__(Model)
        model._set_up(Signature(graph, _ONE, _ONE, np.dtype(dtype)), 0, parameters)
        return model

    @property
    def n_inputs(self) -> int:
        return self.graph.n_inputs

    @property
    def n_outputs(self) -> int:
        return self.graph.n_outputs

    @property
    def n_parameters(self) -> int:
        return sum(self.parameters[parameter.name].size for parameter in self.graph.parameters if parameter.is_learned)

    @property
    def history(self) -> History | None:
        """That of the last run, also after Ctrl-C."""
        return self.run.history() if self.run else None

    def __repr__(self) -> str:
        inputs, outputs = (" + ".join(str(x.n_units) for x in side) for side in (self.graph.inputs, self.graph.outputs))
        layers = ", ".join(self.graph.names.values()) or "no layers"
        return f"Model({inputs} → {outputs}; {layers}; {self.dtype.name}, {self.n_parameters:,} parameters)"

    # Predicting

    @reads
    def predict(self, X: Any, *, threads: int | None = None) -> Any:
        """The outputs, as (rows, outputs). Any number of threads may call this at once."""
        if threads is not None:
            checks.whole("threads", threads)
        if is_large_map(X):
            rows = predict_in_windows(self.signature.checked_inputs, self.function, X, threads)
        else:
            rows = self.function(self.signature.checked_inputs(X), threads)
        return rows if self.signature.outputs.keys is None else self.signature.predictions(rows)

    @cached_property
    def function(self) -> Function:
        """`predict` without its checks, with all inputs side by side, and all outputs."""
        return Function(*_prediction(self.graph), self.graph.feeds(self.parameters), self.dtype)

    @reads
    def loss(self, X: Any, y: Any, loss: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean loss over the rows, without dropout or penalties."""
        goal = self.signature.goal(loss)
        return mean_loss(self.graph, self.parameters, goal, self.examples(X, y, goal, sample_weight))

    def examples(self, X: Any, y: Any, goal: Goal, weights: Any, role: str = "", in_windows: bool = True) -> Examples:
        """Checked data. A large memory map is read a window at a time."""
        if not (in_windows and is_large_map(X)):
            return self.signature.examples(X, y, goal.losses, weights, role)
        ports = self.signature.outputs
        return WindowedExamples(
            lambda X, ys, weights, place: self.signature.examples(X, ports.pack(ys), goal.losses, weights, role, place),
            X,
            ports.parts(y, f"{role}y"),
            weights,
            role,
        )

    # Making others

    @changes
    def reset(self, seed: int | None = None) -> None:
        """Draw the initial weights again, from the model's own seed by default, and forget the last run."""
        self.seed = self.seed if seed is None else checks.whole("seed", seed, least=0)
        self.parameters.initialize(self.seed)
        self.run = None

    def untrained(self) -> dict[str, Array]:
        """The parameters that are as they were drawn, here or in an inner model. In float32, as a copy may be."""
        drawn, now = (Tensors(self.graph.parameters, np.float32) for _ in range(2))
        drawn.initialize(self.seed)
        with np.errstate(over="ignore"):
            now.assign(self.parameters)
        return {
            name: now[name]
            for name, leaf in self.graph.leaves.items()
            if np.array_equal(now[name], drawn[name]) or np.array_equal(now[name], leaf.setting.drawn)
        }

    @reads
    def copy(self, dtype: DTypeLike | None = None) -> Self:
        """An independent twin. In another precision it has the weights but not the last run."""
        dtype = self.dtype if dtype is None else checks.precision(dtype)
        twin = type(self).__new__(type(self))
        vars(twin).update(copy.deepcopy({k: v for k, v in vars(self).items() if k not in Model._ATTRIBUTES}))
        twin._set_up(replace(self.signature, dtype=dtype), self.seed)
        twin.parameters.assign(self.parameters)
        twin.run = copy.deepcopy(self.run) if dtype == self.dtype else None
        return twin

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    @reads
    def part(self, end: str | Value | None = None, *, start: str | Value | None = None) -> "Model":
        """A new model, with a copy of the weights, from the output of the layer `start` to that of the layer `end`.

        Each is a layer's name or a traced value. By default they are this model's own inputs and outputs.
        """
        graph, names = parts.cut(self.graph, start, end)
        has_all = set(graph.inputs) == set(self.graph.inputs)
        inputs = self.signature.inputs if has_all else _ONE if len(graph.inputs) == 1 else Ports.of(graph.inputs)
        part = Model.__new__(Model)
        part._set_up(Signature(graph, inputs, self.signature.outputs if end is None else _ONE, self.dtype), self.seed)
        part.parameters.assign({new: self.parameters[old] for new, old in names.items()})
        return part

    def __call__(self, inputs: Any) -> Any:
        """Use this model as a layer of another, which starts with a copy of the weights as they are when it is made."""
        if not hasattr(self, "_twins"):
            self._twins = parts.Twins(self.graph, self.parameters, self.untrained())
        return self.signature.outputs.pack(self._twins.on(self.signature.inputs.parts(inputs, "the argument")))

    def names_of(self, layers: Any) -> list[str]:
        """For `frozen`: names as they are, and the names that layers or inner models have in this model."""
        listed = layers if isinstance(layers, Collection) and not isinstance(layers, str | Mapping) else [layers]
        inner = (one._twins.layers if hasattr(one, "_twins") else [one] for one in listed)
        return [parts.name_in(self.graph, layer) for some in inner for layer in some]

    # Looking inside

    @reads
    def inspect(self, X: Any, y: Any = None, loss: Any = None, sample_weight: Any = None) -> inspection.Trace:
        """Every layer's z and a for a batch and, given targets, its δ and gradients. Dropout is off."""
        inputs = self.signature.checked_inputs(X)
        if len(inputs) == 0:
            raise InputError("X has no rows.")
        if y is None:
            return inspection.trace_forward(self.graph, self.parameters, inputs)
        goal = self.signature.goal(loss)
        data = self.signature.examples(inputs, y, goal.losses, sample_weight)
        return inspection.trace_backward(self.graph, self.parameters, goal, data)

    @reads
    def jacobian(self, X: Any) -> Array:
        """∂output/∂input for each row, as (rows, outputs, inputs). Several outputs, or inputs, stand side by side."""
        return inspection.jacobian(self.graph, self.parameters, self.signature.checked_inputs(X))

    def check_gradients(
        self,
        X: Any,
        y: Any,
        loss: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_samples: int = 100,
        tolerance: float = 1e-5,
    ) -> inspection.GradientCheck:
        """Compare backpropagation with finite differences, on a float64 copy and `n_samples` numbers of each tensor."""
        twin, goal = self.copy("float64"), self.signature.goal(loss)
        data = twin.signature.examples(X, y, goal.losses, sample_weight)
        batch = FullBatch(self.graph, twin.parameters, goal, data, threads=1, is_training=True)
        return inspection.check_gradients(batch, twin.parameters, checks.whole("n_samples", n_samples), tolerance)

    # Files

    @reads
    def save(self, path: PathLike, *, checkpoint: bool = False) -> None:
        """Write a file for `downslope.load`. A checkpoint also holds the last run, so that it can be resumed."""
        description, tensors = self._to_file(checkpoint)
        if not all(np.isfinite(tensors[name]).all() for name in self.parameters):
            raise InputError("The network's weights are not all finite, so it was not saved.")
        write_model(path, self._KIND, description, tensors)

    def _to_file(self, checkpoint: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        description, tensors = self.describe(), dict(self.parameters)
        if checkpoint and self.run is not None:
            description["run"], run_tensors = self.run.to_file()
            if not tensors.keys().isdisjoint(run_tensors):
                raise InputError('A layer whose name starts with "run" is in the way of the checkpoint. Rename it.')
            tensors |= run_tensors
        return description, tensors

    def describe(self) -> dict[str, Any]:
        """All but the weights, as JSON."""
        return {**self._describe_shape(), "dtype": self.dtype.name, "seed": self.seed}

    def _describe_shape(self) -> dict[str, Any]:
        return {**self.graph.describe(), "names": [self.signature.inputs.keys, self.signature.outputs.keys]}

    def _restore_shape(self, description: Mapping[str, Any], rules: Rules) -> tuple[Graph, Ports, Ports]:
        graph = Graph.restore(description, rules)
        inputs, outputs = map(Ports.restore, description["names"], (len(graph.inputs), len(graph.outputs)))
        _prediction(graph)  # What cannot be lowered is refused now.
        return graph, inputs, outputs

    @classmethod
    def from_file(cls, file: ModelFile, rules: Rules = ()) -> Self:
        model = cls.__new__(cls)
        model._from_data(file, rules, {})
        return model

    def _from_data(self, file: ModelFile, rules: Rules, objects: Mapping[str, Any]) -> None:
        description = file.description
        signature = Signature(*self._restore_shape(description, rules), checks.precision(description["dtype"]))
        parameters = Tensors.from_file(file, signature.graph.parameters, signature.dtype, "")
        self._set_up(signature, description["seed"], parameters)
        if "run" in description:
            self.run = Run.from_file(description["run"], file, parameters)

    def _rules(self) -> Sequence[Rule]:
        """Those that its description names, in that order."""
        found = [v.setting.parameter.initializer if v.op is notes.parameter else v.setting for v in self.graph.values]
        return [rule for rule in found if isinstance(rule, Rule)]

    __getstate__ = reads(PickledAsData.__getstate__)  # type: ignore[type-var]

    def _to_data(self) -> ModelData:
        return ModelData(self._KIND, *self._to_file(checkpoint=True), self._rules(), covers=self._ATTRIBUTES)


@lru_cache(maxsize=128)
def _prediction(graph: Graph) -> tuple[Program, Value]:
    x = notes.input_rows(setting=(graph.n_inputs, None))
    return Program([ops.concat(graph.on(x))]), x
