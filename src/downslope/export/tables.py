"""A model of a table in ONNX: an input for each column, then the encoding, the ensemble and the head."""

import json
from functools import reduce
from typing import Any

import numpy as np

from downslope.export.graph import Graph, Value
from downslope.export.labels import likeliest, write_labels
from downslope.export.networks import through
from downslope.tables.dataset import Schema
from downslope.tables.fit.criteria import MOST_EXPONENT
from downslope.tables.fit.encoding import (
    CALENDAR_DAYS,
    CLIP,
    LEAST_EXPOSURE,
    Indicator,
    Lookup,
    Offset,
    Scaled,
    calendar,
)
from downslope.tables.fit.heads import ClassHead
from downslope.tables.fit.model import TabularModel
from downslope.tables.schema.columns import LARGEST, Column


def write_estimator(graph: Graph, estimator: Any) -> None:
    write_table_model(graph, estimator.fitted_model())


def write_table_model(graph: Graph, model: TabularModel) -> None:
    features = model.schema.features
    inputs = [graph.input(column.name, object if column.kind == "category" else np.float64) for column in features]
    values = [
        _coded(column, cells, model.schema) if column.kind == "category" else _centred(column, cells)
        for column, cells in zip(features, inputs, strict=True)
    ]
    encoded = [_encoded(one, values[one.position]).cast(np.float32) for one in model.encoder.inputs]
    x = graph.concatenate([column.along("Unsqueeze", [1]) for column in encoded])
    terms = [through(member.model, x).cast(np.float64) * member.coefficient for member in model.members]
    outputs, head = reduce(Value.__add__, terms), model.head
    if isinstance(head, ClassHead):
        _write_classes(graph, head, outputs.apply("Softmax"))
    else:
        graph.metadata["targets"] = json.dumps([column.name for column in model.schema.targets])
        numbers = outputs * head.scales + head.means
        if head.criterion.is_logarithmic:
            numbers = numbers.apply("Min", MOST_EXPONENT).apply("Exp") - head.criterion.shift
        graph.output("prediction", numbers.apply("Max", head.floors).apply("Min", head.caps), len(head.means))


def _coded(column: Column, cells: Value, schema: Schema) -> Value:
    """As `Column.read`. ONNX can only look text up, so it gets the spellings of training and the likeliest others."""
    texts = ["", " ", "0", "1", "0.0", "1.0", "True", "False", *column.missing]
    texts += [text for name, text in schema.spellings if name == column.name]
    for text in column.categories:
        texts += [text, f" {text}", f"{text} ", text.lower(), text.upper(), text.title(), f"{text}.0", text.lstrip("0")]
    distinct = np.array(list(dict.fromkeys(texts)), object)
    codes, is_new = column.read(distinct)
    table = {"keys_strings": distinct[~is_new].tolist(), "values_floats": codes[~is_new].tolist()}
    unknown = float(len(column.categories))
    return cells.apply("LabelEncoder", dtype=np.float32, domain="ai.onnx.ml", default_float=unknown, **table)


def _centred(column: Column, cells: Value) -> Value:
    """As `Column.read` and `Column.centred`, with NaN for what is missing."""
    is_missing = cells.apply("IsNaN", dtype=bool)
    for declared in column.missing_numbers:
        is_missing = is_missing.apply("Or", cells.apply("Equal", declared, dtype=bool))
    centred = ((cells - column.origin) / column.magnitude).apply("Max", -LARGEST).apply("Min", LARGEST)
    return is_missing.where(np.nan, centred.cast(np.float32))


def _encoded(one: Scaled | Indicator | Lookup | Offset, values: Value) -> Value:
    is_blank = values.apply("IsNaN", dtype=bool)
    if isinstance(one, Indicator):
        return is_blank if one.code is None else values.apply("Equal", one.code, dtype=bool)
    if isinstance(one, Offset):
        return (
            (is_blank.where(one.usual, values).cast(np.float64) / one.usual).apply("Max", LEAST_EXPOSURE).apply("Log")
        )
    if isinstance(one, Lookup):
        rows: dict[str, Any] = {
            "keys_int64s": [-1, *one.codes],
            "values_int64s": list(range(len(one.codes) + 1)),
            "default_int64": 0,
        }
        return is_blank.where(-1, values).cast(np.int64).apply("LabelEncoder", domain="ai.onnx.ml", **rows)
    feature = is_blank.where(0, values).cast(np.float64)
    if one.part != "value":
        days = feature + one.origin
        whole = days.cast(np.float32).apply("Floor").cast(np.float64)
        whole = whole - whole.apply("Greater", days, dtype=bool).cast(np.float64)  # float32 may have rounded up
        feature = (days - whole) * 24
        if one.part != "hour":
            index = whole.cast(np.int64).apply("Mod", CALENDAR_DAYS)
            feature = values.graph.constant(calendar(one.part), np.uint8).apply("Gather", index).cast(np.float64)
    if one.knots:
        passed = (feature.along("Unsqueeze", [1]) - one.knots[:-1]) / np.diff(one.knots)
        feature = passed.apply("Max", 0).apply("Min", 1).along("ReduceSum", [1], keepdims=0)
    z = (feature - one.median) / one.scale
    return is_blank.where(0, (z / (z * z / CLIP**2 + 1).apply("Sqrt")).cast(np.float32))


def _write_classes(graph: Graph, head: ClassHead, probabilities: Value) -> None:
    codes = likeliest(probabilities)
    if head.positive is not None and head.threshold is not None:
        chance = probabilities.along("Gather", head.positive, axis=1)
        is_positive = chance.apply("GreaterOrEqual", head.threshold, dtype=bool)
        codes = is_positive.where(head.positive, graph.constant(1 - head.positive, np.int64))
    write_labels(graph, head.labels, codes, probabilities)
