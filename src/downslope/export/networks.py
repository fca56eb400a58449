"""Layers in ONNX. Networks are written in float32, since runtimes lack many operators in float64."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.export.graph import Graph, Value
from downslope.nn import activations
from downslope.nn.embedding import CENTRE, HIGH, LOW, PER_NUMBER, SLOPE, Embedding
from downslope.nn.layer_norm import EPSILON, LayerNorm
from downslope.nn.layers import ActivationLayer, Dense, Dropout, ReLULayer, SoftmaxLayer
from downslope.nn.parameters import Tensors
from downslope.nn.stack import Stack
from downslope.nn.tape import Layer

_ACTIVATIONS: dict[type, Callable[[Value, Any], Value]] = {
    activations.LeakyReLU: lambda z, rule: z.apply("LeakyRelu", alpha=float(rule.slope)),
    activations.Sigmoid: lambda z, _: z.apply("Sigmoid"),
    activations.Tanh: lambda z, _: z.apply("Tanh"),
    activations.SELU: lambda z, _: z.apply("Selu", alpha=activations.SELU_ALPHA, gamma=activations.SELU_SCALE),
    activations.GELU: lambda z, _: z * ((z / math.sqrt(2)).apply("Erf") + 1) * 0.5,
    activations.SiLU: lambda z, _: z * z.apply("Sigmoid"),
    activations.Softplus: lambda z, _: z.apply("Softplus"),
    activations.Sine: lambda z, rule: (z * rule.frequency).apply("Sin"),
    activations.Exp: lambda z, _: z.apply("Exp"),
}


def write_network(graph: Graph, network: Stack) -> None:
    graph.output("output", through(network, graph.input("input", np.float32, network.n_inputs)), network.n_outputs)


def through(stack: Stack, x: Value) -> Value:
    """What `stack.predict` gives for x."""
    for layer in stack.all_layers:
        x = _through_layer(layer, stack.parameters, x)
    return x


def _through_layer(layer: Layer, parameters: Tensors, x: Value) -> Value:
    match layer:
        case Dense():
            return x.apply("Gemm", parameters[layer.weights], parameters[layer.biases])
        case LayerNorm():
            return x.apply("LayerNormalization", parameters[layer.gains], parameters[layer.biases], epsilon=EPSILON)
        case ReLULayer():
            return x.apply("Relu")
        case SoftmaxLayer():
            return x.apply("Softmax")
        case Dropout():
            return x
        case Embedding():
            return _embedded(layer, parameters, x)
        case ActivationLayer(activation) if type(activation) in _ACTIVATIONS:
            return _ACTIVATIONS[type(activation)](x, activation)
    name = layer.activation.name if isinstance(layer, ActivationLayer) else type(layer).__name__
    raise InputError(f'ONNX has no form for "{name}", which is not built in.')


def _embedded(layer: Embedding, parameters: Tensors, x: Value) -> Value:
    n_numbers, parts = len(layer.ramps), []
    if n_numbers:
        shapes = layer.ramps[:, None]  # (numbers, 1, ramps, 4)
        numbers = x.columns(0, n_numbers).apply("Transpose").along("Unsqueeze", [2])  # (numbers, rows, 1)
        lines = (numbers - shapes[..., CENTRE]) * shapes[..., SLOPE]
        ramps = lines.apply("Max", shapes[..., LOW]).apply("Min", shapes[..., HIGH])
        sums = ramps @ parameters[layer.weights].reshape(n_numbers, -1, PER_NUMBER)  # (numbers, rows, 4)
        parts.append(sums.apply("Transpose", perm=[1, 0, 2]).apply("Flatten"))
    first_code = n_numbers + layer.n_passed
    if layer.n_passed:
        parts.append(x.columns(n_numbers, first_code))
    for index in range(len(layer.category_sizes)):
        codes = x.along("Gather", first_code + index, axis=1).cast(np.int64)
        parts.append(x.graph.constant(parameters[layer.table(index)], x.dtype).apply("Gather", codes))
    return x.graph.concatenate(parts)
