"""An MLP estimator in ONNX, with its labels."""

import json

import numpy as np

from downslope.estimators.mlp.base import BaseMLP
from downslope.export.graph import Graph, Value
from downslope.export.labels import likeliest, write_labels
from downslope.export.networks import through
from downslope.sharing import reads


def write_mlp(graph: Graph, mlp: BaseMLP) -> None:
    reads(_write)(mlp, graph)


def _write(mlp: BaseMLP, graph: Graph) -> None:
    network = mlp.to_network()
    n_outputs = network.sizes[-1]
    outputs = through(network, graph.input("input", np.float32, network.sizes[0]))
    if hasattr(mlp, "feature_names_in_"):
        graph.metadata["features"] = json.dumps(mlp.feature_names_in_.tolist())
    if not hasattr(mlp, "classes_"):
        graph.output("prediction", outputs, n_outputs)
    elif n_outputs > 1 and mlp.out_activation_ == "logistic":  # several labels a row
        graph.output("prediction", outputs.apply("Greater", 0.5, dtype=bool).cast(np.int64), n_outputs)
        graph.output("probabilities", outputs, n_outputs)
    else:
        labels = mlp.classes_.tolist() if mlp.classes_.dtype.kind in "biuf" else list(map(str, mlp.classes_))
        probabilities = outputs if n_outputs > 1 else _of_each_class(outputs, len(labels))
        write_labels(graph, labels, likeliest(probabilities), probabilities)


def _of_each_class(p: Value, n_classes: int) -> Value:
    """From one output, which is the probability of the second class."""
    return p * [-1, 1] + [1, 0] if n_classes == 2 else p * 0 + 1
