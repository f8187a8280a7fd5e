"""The weights in any export of CAM++.

Exports differ in names, opset and shape arithmetic. But layers of one shape feed one another, so every export
holds them in the same order.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from whosevoice.types import Floats

_RESHAPING = ("Identity", "Squeeze", "Unsqueeze", "Reshape", "Flatten")


class UnknownLayout(Exception):
    """The export does not hold CAM++'s layers in any way that we know."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution. `weights` is [n_out, n_in, *kernel]."""

    weights: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class Normalisation:
    """A slope and a bias for each channel, and the statistics of its input over all the training data."""

    slopes: Floats
    bias: Floats
    means: Floats
    deviations: Floats


class Weights:
    """A normalisation that only follows a convolution is folded into it, as most exports have done already.

    Weights that are computed, or asking for a layer that the model lacks, raise `UnknownLayout`.
    """

    def __init__(self, model: bytes) -> None:
        graph = onnx.load_from_string(model).graph
        constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        n_readers = Counter(name for node in graph.node for name in node.input)
        layers: dict[str, Layer] = {}  # by the name of their output, in order
        self._normalisations: deque[Normalisation] = deque()
        for node in graph.node:
            source, output = next(iter(node.input), ""), node.output[0]
            is_sole_reader = source in layers and n_readers[source] == 1
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                constants[output] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type == "Identity" and source in constants:
                constants[output] = constants[source]
            elif node.op_type in _RESHAPING and is_sole_reader:
                layers[output] = layers.pop(source)
            elif node.op_type == "Conv":
                weights, *bias = _parameters(node, constants)
                layers[output] = Layer(weights, bias[0] if bias else np.zeros(len(weights), np.float32))
            elif node.op_type == "BatchNormalization" and is_sole_reader:
                layers[output] = _fold(layers.pop(source), _normalisation(node, constants))
            elif node.op_type == "BatchNormalization":
                self._normalisations.append(_normalisation(node, constants))
        self._layers: defaultdict[tuple[int, ...], deque[Layer]] = defaultdict(deque)
        for layer in layers.values():
            self._layers[layer.weights.shape].append(layer)

    def convolution(self, *shape: int) -> Layer:
        """The next of this shape."""
        if not self._layers[shape]:
            raise UnknownLayout(f"too few convolutions of shape {shape}")
        return self._layers[shape].popleft()

    def normalisation(self) -> Normalisation:
        if not self._normalisations:
            raise UnknownLayout("too few normalisations")
        return self._normalisations.popleft()


def _parameters(node: onnx.NodeProto, constants: dict[str, Floats]) -> list[Floats]:
    names = [name for name in node.input[1:] if name]
    if any(name not in constants for name in names):
        raise UnknownLayout(f"the parameters of a {node.op_type} are computed")
    return [constants[name] for name in names]


def _normalisation(node: onnx.NodeProto, constants: dict[str, Floats]) -> Normalisation:
    gain, bias, mean, variance = _parameters(node, constants)
    epsilon = next((each.f for each in node.attribute if each.name == "epsilon"), 1e-5)
    deviation = np.sqrt(variance + epsilon)
    return Normalisation(gain / deviation, bias - gain / deviation * mean, mean, deviation)


def _fold(layer: Layer, norm: Normalisation) -> Layer:
    return Layer((layer.weights.T * norm.slopes).T, layer.bias * norm.slopes + norm.bias)
