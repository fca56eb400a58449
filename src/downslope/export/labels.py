"""A classifier's outputs in ONNX."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope.export.graph import Graph, Value


def likeliest(probabilities: Value) -> Value:
    return probabilities.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)


def write_labels(graph: Graph, labels: Sequence[Any], codes: Value, probabilities: Value) -> None:
    """`codes` are the positions of the predicted labels."""
    dtype = np.array(labels).dtype
    graph.metadata["classes"] = json.dumps(labels)
    graph.output("prediction", graph.constant(labels, object if dtype.kind == "U" else dtype).apply("Gather", codes))
    graph.output("probabilities", probabilities, len(labels))
