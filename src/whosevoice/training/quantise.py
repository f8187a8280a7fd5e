"""Layers in 8 bits, which run about twice as fast."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from whosevoice.training.corpus import Corpus
from whosevoice.types import Floats

_KEPT_IN_FLOAT = ("stem.0", "excite", "attention")


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, corpus: Corpus) -> None:
        rng = np.random.default_rng(0)
        self._batches = (corpus.crops(each, 200, rng) for each in rng.integers(len(corpus.utterances), size=(16, 8)))

    def get_next(self) -> dict[str, Floats] | None:
        batch = next(self._batches, None)
        return None if batch is None else {"frames": batch.astype(np.float32)}


def quantise(model: bytes, corpus: Corpus) -> bytes:
    """A sample of the corpus shows the range of each layer's values.

    The first and the smallest layers stay in floating point, where they cost little and matter most.
    """
    graph = onnx.load_from_string(model)
    return _written_by(
        quantization.quantize_static,
        graph,
        calibration_data_reader=_Examples(corpus),
        op_types_to_quantize=["Conv", "Relu"],
        nodes_to_exclude=[node.name for node in graph.graph.node if any(part in node.name for part in _KEPT_IN_FLOAT)],
        activation_type=quantization.QuantType.QUInt8,
    )


def quantise_product(model: bytes, layer: str) -> bytes:
    """Only the matrix of the layer so named. The range of its input is found on each call."""
    graph = onnx.load_from_string(model)
    chosen = [node.name for node in graph.graph.node if layer in node.name]
    return _written_by(quantization.quantize_dynamic, graph, nodes_to_quantize=chosen)


def _written_by(quantiser: Callable[..., None], graph: onnx.ModelProto, **options: object) -> bytes:
    """Weights use only 7 bits, since processors without VNNI would overflow on 8."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "quantised.onnx")
        logging.disable(logging.WARNING)  # it advises a step that these graphs do not need
        try:
            quantiser(
                graph, path, per_channel=True, reduce_range=True, weight_type=quantization.QuantType.QInt8, **options
            )
        finally:
            logging.disable(logging.NOTSET)
        return path.read_bytes()
