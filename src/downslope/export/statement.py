"""`Export`: what a model takes and gives, and the traced operations between the two. It knows no format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine.tracing import Value, walk
from downslope.export.operations import cast, code_of, scores_of
from downslope.export.simplify import simplified
from downslope.nn import notes

DType = np.dtype[Any]
TEXT = np.dtype(object)


@dataclass(frozen=True, eq=False)
class Port:
    """An input or an output."""

    name: str
    value: Value
    dtype: DType
    argument: str | None
    """In C, ports with the same argument lie side by side in it. The output that has none is returned."""
    is_flat: bool = False
    """Whether its shape in ONNX is (rows,), and not (rows, units)."""
    note: str = ""
    """For the header in C."""
    units: Sequence[Any] = ()
    """The user's names for its units, if they have any."""
    labels: Sequence[Any] = ()
    """If there are any, the value is a position among them."""


@dataclass
class Export:
    has_float64_networks: bool
    """ONNX runtimes lack many operators in float64."""
    reads_free_text: bool = False
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    """It is written as JSON."""

    def precision(self, dtype: DTypeLike) -> DType:
        """That in which a network of this precision is written."""
        return np.dtype(dtype if self.has_float64_networks else np.float32)

    def input(self, name: str, n_units: int, dtype: DTypeLike, argument: str = "input", **details: Any) -> Value:
        value = notes.input_rows(setting=(n_units, name))
        self.inputs.append(Port(name, value, np.dtype(dtype), argument, **details))
        return value

    def output(self, name: str, value: Value, dtype: DTypeLike, argument: str = "output", **details: Any) -> None:
        self.outputs.append(Port(name, value, np.dtype(dtype), argument, **details))

    def choice(self, name: str, position: Value, **details: Any) -> None:
        """One whole number for each row, such as an action."""
        self.outputs.append(Port(name, position, np.dtype(np.int64), None, is_flat=True, **details))

    def classes(self, labels: Sequence[Any], position: Value, probabilities: Value, dtype: DTypeLike) -> None:
        """A classifier's outputs."""
        self.metadata["classes"] = list(labels)
        self.choice("prediction", position, labels=labels, note="the position of its class, counted from 0")
        self.output("probabilities", probabilities, dtype, units=labels)

    def listed(self, rewrite: Callable[[list[Value]], list[Value]] = list) -> tuple[list[Value], dict[Value, DType]]:
        """The value of each output, and all that they are made from, in order, each with its precision.

        That is the widest of its operands', unless it is a `cast`. A constant takes that of whatever reads it.
        """
        outputs = rewrite(simplified([port.value for port in self.outputs]))
        given = {port.value: port.dtype for port in self.inputs}
        dtypes: dict[Value, DType] = {}
        for value in walk(outputs):
            known = [dtypes[operand] for operand in value.operands if operand in dtypes]
            if value in given:
                dtypes[value] = given[value]
            elif value.op in (cast, code_of, scores_of):
                dtypes[value] = np.dtype(value.setting if value.op is cast else np.float32)
            elif value.operands:
                dtypes[value] = np.result_type(*set(known or [self.outputs[-1].dtype]))
        return outputs, dtypes
