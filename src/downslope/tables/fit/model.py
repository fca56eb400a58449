"""`TabularModel`: the columns, their encoding and an ensemble of networks, as one model."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from downslope.errors import DataWarning, InputError
from downslope.files import PathLike
from downslope.nn.inspection import jacobian
from downslope.nn.model_file import ModelFile, write_model
from downslope.nn.rules import Rules
from downslope.tables.dataset import Schema
from downslope.tables.fit.calibration import Spread
from downslope.tables.fit.encoding import Encoder, Indicator, Lookup, Matrix, Scaled, Seen
from downslope.tables.fit.heads import ClassHead, NumberHead
from downslope.tables.fit.members import Member
from downslope.tables.reading.table import Table
from downslope.tables.schema.columns import Column, Floats
from downslope.tables.schema.inference import LeftOut
from downslope.tables.schema.new_rows import NewRows

_ROWS_AT_ONCE = 16_384


@dataclass(repr=False, eq=False)
class TabularModel:
    """What `downslope fit` saves and `downslope.load` returns. Its `data` is a data frame, a dict or a 2-D array."""

    schema: Schema
    encoder: Encoder
    members: list[Member]
    head: ClassHead | NumberHead

    def __repr__(self) -> str:
        targets = ", ".join(column.name for column in self.schema.targets)
        sizes = f"{len(self.schema.features)} columns, {len(self.members)} networks"
        return f"TabularModel({self.schema.task} of {targets}, {sizes})"

    # For data as users have it

    def predict(self, data: Any) -> NDArray[Any]:
        """Labels, or numbers as (rows,) for one target and (rows, targets) for several."""
        answers = self.answers(self.values_of(data))
        if isinstance(self.head, ClassHead):
            return np.array(self.head.labels)[self.head.decide(answers)]
        return _flat_if_single(answers)

    def predict_proba(self, data: Any) -> Floats:
        """Calibrated probabilities, as (rows, classes) in the order of `classes`."""
        self.class_head("Probabilities")
        return self.answers(self.values_of(data))

    def predict_interval(self, data: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold the truth for this share of rows."""
        low, high = self.number_head("Intervals").interval(self.answers(self.values_of(data)), coverage)
        return _flat_if_single(low), _flat_if_single(high)

    def jacobian(self, data: Any) -> Floats:
        """∂target/∂column in their own units, as (rows, targets, features). It is 0 for a category or a blank."""
        head, values = self.number_head("Jacobians"), self.values_of(data)
        inputs, answers = self.encoder.encode(values), self.answers(values)
        scales = np.where((answers > head.floors) & (answers < head.caps), head.scales, 0)
        slopes = sum(member.coefficient * jacobian(member.stack, inputs).astype(float) for member in self.members)
        out = np.zeros((*answers.shape, values.shape[1]))
        for index, number in enumerate(self.encoder.numbers):
            if number.part == "value":
                inner = number.slope(values[:, number.position].astype(float))
                inner /= self.schema.features[number.position].magnitude
                out[:, :, number.position] = np.asarray(slopes)[:, :, index] * scales * inner[:, None]
        return out

    @property
    def classes(self) -> NDArray[Any]:
        return np.array(self.class_head("Classes").labels)

    @property
    def features(self) -> list[str]:
        """The names of the columns that the model reads."""
        return [column.name for column in self.schema.features]

    def values_of(self, data: Any) -> Matrix:
        """Read data, with a `DataWarning` for each column that holds something unexpected."""
        from downslope.tables.reading.frames import table_for

        rows = self.new_rows(table_for(data, self.schema.inputs))
        parts = [values for _, values in rows]
        for notice in rows.tally.notices():
            warnings.warn(notice, DataWarning, stacklevel=3)
        return np.concatenate(parts) if parts else np.zeros((0, len(self.schema.features)), np.float32)

    # For values that have been read

    def new_rows(self, table: Table) -> NewRows:
        return NewRows(table, self.schema.features, self.encoder.seen)

    def outputs(self, values: Matrix) -> Floats:
        """The ensemble's sum: logits, or standardized targets."""
        out = np.zeros((len(values), len(self.head.baseline)))
        for start in range(0, len(values), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            inputs = self.encoder.encode(values[block])
            for member in self.members:
                out[block] += member.coefficient * member.stack.predict_checked(inputs).astype(np.float64)
        return out

    def answers(self, values: Matrix) -> Floats:
        """Probabilities, or targets in their own units."""
        return self.head.finish(self.outputs(values))

    def class_head(self, what: str) -> ClassHead:
        if not isinstance(self.head, ClassHead):
            raise InputError(f"{what} are for classification, and this model does regression.")
        return self.head

    def number_head(self, what: str) -> NumberHead:
        if not isinstance(self.head, NumberHead):
            raise InputError(f"{what} are for regression, and this model does classification.")
        return self.head

    # Files

    def save(self, path: PathLike) -> None:
        """Write a file for `downslope.load` and the command line."""
        description: dict[str, Any] = {name: asdict(getattr(self, name)) for name in ("schema", "encoder", "head")}
        description["members"] = [member.describe() for member in self.members]
        tensors: dict[str, Any] = {}
        for index, member in enumerate(self.members):
            tensors |= member.tensors(f"member{index}.")
        write_model(path, "table", description, tensors)

    @classmethod
    def from_file(cls, file: ModelFile, rules: Rules = ()) -> Self:
        saved = file.description
        schema = _restore(Schema, saved["schema"], targets=Column, features=Column, left_out=LeftOut)
        encoder = _restore(Encoder, saved["encoder"], numbers=Scaled, indicators=Indicator, lookups=Lookup, seen=Seen)
        head = _restore(ClassHead if schema.task == "classification" else NumberHead, saved["head"], spreads=Spread)
        members = [
            Member.from_file(file, rules, member, f"member{index}.", encoder)
            for index, member in enumerate(saved["members"])
        ]
        n_features = len(schema.features)
        reads_columns = len(encoder.seen) == n_features and all(0 <= x.position < n_features for x in encoder.inputs)
        if not reads_columns or {member.stack.n_outputs for member in members} != {len(head.baseline)}:
            raise InputError("its networks do not fit its columns")
        return cls(schema, encoder, members, head)


def _restore(kind: Any, fields: dict[str, Any], **item_kinds: Any) -> Any:
    """The inverse of `asdict`, for frozen dataclasses that hold tuples."""

    def restored(name: str, value: Any) -> Any:
        if name in item_kinds:
            return tuple(_restore(item_kinds[name], item) for item in value)
        return tuple(value) if isinstance(value, list) else value

    return kind(**{name: restored(name, value) for name, value in fields.items()})


def _flat_if_single(numbers: Floats) -> Floats:
    return numbers[:, 0] if numbers.shape[1] == 1 else numbers
