"""A model of a table: its encoding, then the ensemble and the head."""

from functools import reduce
from typing import Any

import numpy as np

from downslope import ops
from downslope.engine.tracing import Value
from downslope.export.encoding import encoded_columns
from downslope.export.networks import through
from downslope.export.operations import cast, first_largest
from downslope.export.statement import Export
from downslope.tables.fit.criteria import MOST_EXPONENT
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.model import TabularModel


def state_estimator(export: Export, estimator: Any) -> None:
    state_table_model(export, estimator.fitted_model())


def state_table_model(export: Export, model: TabularModel) -> None:
    x, head = encoded_columns(export, model.schema, model.encoder, model.scorers), model.head
    terms = [cast(through(member.model, x), setting=np.float64) * member.coefficient for member in model.members]
    outputs = reduce(Value.__add__, terms)
    if isinstance(head, ClassHead):
        probabilities = ops.softmax(outputs)
        export.classes(head.labels, _decided(head, probabilities), probabilities, np.float64)
    else:
        export.metadata["targets"] = targets = [column.name for column in model.schema.targets]
        numbers = outputs * head.scales + head.means
        if head.criterion.is_logarithmic:
            numbers = ops.exp(ops.minimum(numbers, MOST_EXPONENT)) - head.criterion.shift
        export.output("prediction", ops.clip(numbers, head.floors, head.caps), np.float64, units=targets)


def _decided(head: ClassHead, probabilities: Value) -> Value:
    if head.positive is None or head.threshold is None:
        return first_largest(probabilities)
    return ops.where(probabilities[:, head.positive] >= head.threshold, head.positive, 1 - head.positive)
