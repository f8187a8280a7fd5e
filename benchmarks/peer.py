"""sherpa-onnx, set up with the models that we use."""

import onnx

from benchmarks.sherpa_jobs import Peer
from whosevoice.systems import hub

SEGMENTATION_FACTS = {
    **{"num_speakers": 3, "powerset_max_classes": 2, "num_classes": 7, "sample_rate": 16000},
    **{"window_size": 160000, "receptive_field_size": 991, "receptive_field_shift": 270},
}


def peer_in(folder):
    (folder / "campplus.onnx").write_bytes(hub.fetch(hub.CAMPPLUS).read_bytes())
    model = onnx.load(hub.fetch(hub.SEGMENTATION))
    onnx.helper.set_model_props(model, {name: str(value) for name, value in SEGMENTATION_FACTS.items()})
    onnx.save(model, folder / "segmentation.onnx")
    return Peer(folder)
