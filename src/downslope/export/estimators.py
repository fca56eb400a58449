"""An MLP estimator, with its labels."""

import numpy as np

from downslope.estimators.mlp.base import BaseMLP
from downslope.export.networks import of_each_class, through
from downslope.export.operations import first_largest
from downslope.export.statement import Export


def state_mlp(export: Export, mlp: BaseMLP) -> None:
    network = mlp.to_network()
    dtype, features = export.precision(network.dtype), list(getattr(mlp, "feature_names_in_", ()))
    outputs = through(network, export.input("input", network.n_inputs, dtype, units=features))
    if features:
        export.metadata["features"] = features
    if not hasattr(mlp, "classes_"):
        export.output("prediction", outputs, dtype)
    elif network.n_outputs > 1 and mlp.out_activation_ == "logistic":  # several labels a row
        export.output("prediction", outputs > 0.5, np.int64, "labels", note="1 or 0 for each label")
        export.output("probabilities", outputs, dtype)
    else:
        labels = mlp.classes_.tolist() if mlp.classes_.dtype.kind in "biuf" else list(map(str, mlp.classes_))
        probabilities = of_each_class(outputs, len(labels))
        export.classes(labels, first_largest(probabilities), probabilities, dtype)
