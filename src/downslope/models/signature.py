"""What a model takes and gives, and the checks on users' data against that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows
from downslope.engine.tracing import walk
from downslope.errors import InputError
from downslope.models.ports import Ports
from downslope.nn import notes
from downslope.nn.formulas import name_of
from downslope.nn.graph import Graph
from downslope.nn.losses import Loss, loss_for
from downslope.nn.metrics import metric_for
from downslope.training.examples import Examples, checked_targets, checked_weights
from downslope.training.objective import Goal, Measure


@dataclass(frozen=True)
class Signature:
    graph: Graph
    inputs: Ports
    outputs: Ports
    dtype: np.dtype[Any]

    def checked_inputs(self, X: Any, name: str = "X") -> Array:
        """One array, with several inputs side by side. It may be given in that form too."""
        graph = self.graph
        if self.inputs.keys is None or not isinstance(X, Mapping | list | tuple):
            rows = checks.rows(name, X, self.dtype, graph.n_inputs, "input")
        else:
            names = self.inputs.names(name)
            parts = zip(names, self.inputs.parts(X, name), graph.inputs, strict=True)
            rows = _side_by_side([checks.rows(n, part, self.dtype, x.n_units, "input") for n, part, x in parts], names)
        for column, n_categories in self._code_columns:
            codes = rows[:, column]
            if (is_bad := (codes < 0) | (codes >= n_categories) | (codes != np.floor(codes))).any():
                row = int(is_bad.argmax())
                raise InputError(
                    f"Row {row} of {name} has {codes[row]:g} in column {column}, where an Embedding takes a whole "
                    f"number from 0 to {n_categories - 1}."
                )
        return rows

    @cached_property
    def _code_columns(self) -> list[tuple[int, int]]:
        """The inputs that go straight to an embedding, each with its number of categories."""
        found = []
        if any(parameter.by_rows for parameter in self.graph.parameters):
            x = notes.input_rows(setting=(self.graph.n_inputs, None))
            for lookup in (value for value in walk(self.graph.on(x)) if value.op.name == "lookup"):
                codes, first = lookup.operands[0], 0
                while codes.op.name == "columns":
                    codes, first = codes.operands[0], first + codes.setting[0]
                found += [(first, lookup.operands[1].shape[0])] if codes is x else []
        return found

    def predictions(self, rows: Array) -> Any:
        """From all the outputs side by side."""
        stops = np.cumsum([output.n_units for output in self.graph.outputs])
        return self.outputs.pack([part.copy() for part in np.split(rows, stops[:-1], axis=1)])

    def losses(self, given: Any) -> tuple[Loss, ...]:
        return tuple(map(loss_for, self.graph.outputs, self.outputs.each(given, "loss")))

    def goal(self, loss: Any, output_weights: Any = None, metrics: Any = (), frozen: Sequence[str] = ()) -> Goal:
        factors = () if output_weights is None else self._factors(output_weights)
        measures = self._measures(metrics) if metrics else ()
        return Goal(self.losses(loss), factors, measures, self.graph.parameters_of(frozen))

    def _factors(self, given: Any) -> tuple[float, ...]:
        """One for each output or, if there is only one, for each of its columns."""
        factors = given.tolist() if isinstance(given, np.ndarray) else given
        if len(self.outputs) > 1 or isinstance(given, Mapping):
            factors = [1 if factor is None else factor for factor in self.outputs.each(factors, "output_weights")]
        if len(self.outputs) == 1:
            factors = np.ravel(factors).tolist()
        checked = tuple(checks.number("Each of output_weights", factor, least=0) for factor in factors)
        if not any(checked):
            raise InputError("output_weights are all 0, so there is nothing to learn.")
        return checked

    def _measures(self, metrics: Any) -> tuple[Measure, ...]:
        """A list serves every output. With several outputs, a dict gives each its own."""
        keys, measures = self.outputs.keys, {}
        lists = self.outputs.each(metrics, "metrics") if isinstance(metrics, Mapping) else [metrics] * len(self.outputs)
        for output, given in enumerate(lists):
            for metric in map(metric_for, given if isinstance(given, list | tuple) else [given] if given else []):
                name = ("" if keys is None else f"{keys[output]}.") + name_of(metric)
                if name in measures:
                    raise InputError(f'Two metrics are named "{name}". Define each with def, under a name of its own.')
                measures[name] = Measure(name, output, metric)
        return tuple(measures.values())

    def examples(
        self, X: Any, y: Any, losses: Sequence[Loss], sample_weight: Any = None, role: str = "", place: str = ""
    ) -> Examples:
        """In messages, `role` comes before "X" and "y", and `place` after. With a place, these are some of the rows."""
        inputs, names = self.checked_inputs(X, f"{role}X{place}"), self.outputs.names(f"{role}y{place}")
        heads = zip(self.outputs.parts(y, f"{role}y"), self.graph.outputs, losses, names, strict=True)
        parts = [checked_targets(part, a, loss, self.dtype, name, len(names) == 1) for part, a, loss, name in heads]
        targets = _side_by_side(parts, names)
        if len(inputs) != len(targets):
            raise InputError(f"{role}X has {len(inputs)} rows and {role}y has {len(targets)}. They must be equal.")
        weights = None
        if sample_weight is not None:
            n_outputs = len(parts) if len(parts) > 1 else self.graph.n_outputs
            weights = ByRows.of(checked_weights(sample_weight, self.dtype, len(inputs), n_outputs, bool(place)))
        has_missing = targets.shape[1] > 1 and bool(np.isnan(targets.min()))
        if has_missing and not place and np.isnan(targets).all():
            raise InputError(f"Every target in {role}y is missing.")
        widths = tuple(part.shape[1] for part in parts)
        return Examples(ByRows.of(inputs), ByRows.of(targets), weights, None, widths, has_missing)


def _side_by_side(parts: list[Array], names: list[str]) -> Array:
    for part, name in zip(parts, names, strict=True):
        if len(part) != len(parts[0]):
            raise InputError(f"{names[0]} has {len(parts[0])} rows and {name} has {len(part)}. They must be equal.")
    return parts[0] if len(parts) == 1 else np.hstack(parts)
