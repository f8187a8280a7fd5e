"""Runs ONNX networks."""

from pathlib import Path

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.types import Floats

WEIGHTS = Path(__file__).parents[1] / "weights"
SAMPLES = WEIGHTS.with_name("samples")


class Network:
    """A network with one input. A call uses one core; several threads may call at once."""

    def __init__(self, model: Path | bytes, name: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # a pattern is kept for every length of input ever seen
        options.log_severity_level = 4
        self.name = name
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's errors have no narrower base
            raise ModelError(f"{name}: not an ONNX model that can be loaded; it may be damaged") from None
        self.inputs = {each.name: each.shape for each in self._session.get_inputs()}
        self.metadata = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, batch: Floats) -> Floats:
        """The first output."""
        feed = {next(iter(self.inputs)): np.ascontiguousarray(batch, np.float32)}
        try:
            return self._session.run(None, feed)[0]
        except Exception as error:
            raise ModelError(f"{self.name}: the model failed: {error}") from None
