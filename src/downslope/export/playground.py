"""What the playground has learned from a file, in that file's units."""

from typing import Any

import numpy as np

from downslope import ops
from downslope.datasets import FEATURES
from downslope.export.networks import of_each_class, through
from downslope.export.operations import cast, first_largest
from downslope.export.statement import Export


def state_playground_model(export: Export, model: Any) -> None:
    meaning = model.meaning
    axes: Any = [
        2 * (export.input(axis.name, 1, np.float64, is_flat=True) - low) / (high - low) - 1
        for axis, (low, high) in zip(meaning.axes, meaning.ranges, strict=False)
    ]
    axes = [cast(axis, setting=export.precision(model.network.dtype)) for axis in axes]
    x = ops.concat([FEATURES[name](*axes) for name in meaning.features])
    outputs = cast(through(model.network, x), setting=np.float64)
    if meaning.classes:
        probabilities = of_each_class(outputs, len(meaning.classes))
        export.classes(meaning.classes, first_largest(probabilities), probabilities, np.float64)
    else:
        low, high = meaning.ranges[2]
        export.output("prediction", low + (outputs + 1) / 2 * (high - low), np.float64, units=[meaning.target])
