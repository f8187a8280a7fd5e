"""`campplus`, and any other 3D-Speaker or WeSpeaker model in ONNX."""

import hashlib
import json
from pathlib import Path

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.features import extension
from whosevoice.features.filterbank import N_BINS
from whosevoice.features.front_ends import Filterbank
from whosevoice.features.inference import WEIGHTS, Network
from whosevoice.scoring.backend import Backend, unit_length
from whosevoice.systems import hub
from whosevoice.systems.embedding import BACKEND_FILE, EmbeddingSystem
from whosevoice.systems.protocol import Files
from whosevoice.types import Band, Floats

MODEL_FILE = "model.onnx"
CAMPPLUS_FINGERPRINT = "campplus"
CAMPPLUS_RESPONSE_FILE = WEIGHTS / "campplus-response.json"


def load(files: Files, name: str) -> EmbeddingSystem:
    """CAM++ is never among a system's files, since users get it from the hub. Any other model is."""
    model: bytes | Path = files[MODEL_FILE] if MODEL_FILE in files else hub.fetch(hub.CAMPPLUS)
    network = Network(model, name if isinstance(model, bytes) else str(model))
    shapes = list(network.inputs.values())
    if len(shapes) != 1 or len(shapes[0]) != 3 or shapes[0][2] != N_BINS:
        raise ModelError(f"{network.name}: not a 3D-Speaker or WeSpeaker model, whose one input is [N, T, 80]")
    if _is_campplus(network):
        fingerprint, model_files = CAMPPLUS_FINGERPRINT, {}
    elif isinstance(model, bytes):
        fingerprint, model_files = hashlib.sha256(model).hexdigest()[:16], {MODEL_FILE: model}
    else:
        raise ModelError(f"{model}: not the CAM++ that campplus is calibrated for; give its path as the system")

    def embed(speech: Floats, band: Band) -> Floats:
        rows = extension.normalise(speech)
        return network((rows if band == "wideband" else extension.extend(rows))[None]).reshape(-1)

    is_wespeaker = network.metadata.get("framework", "") != "3d-speaker" and "feats" in network.inputs
    front_end = Filterbank("hamming" if is_wespeaker else "povey")
    return EmbeddingSystem(front_end, embed, fingerprint, Backend.from_bytes(files.get(BACKEND_FILE)), model_files)


def response(network: Network) -> Floats:
    """The vector for a fixed input. Exports of one model differ in their bytes, but not in this."""
    pattern = np.sin(np.arange(60 * N_BINS, dtype=np.float64) ** 1.3).reshape(1, -1, N_BINS)
    return unit_length(network(2 * pattern).reshape(-1))


def _is_campplus(network: Network) -> bool:
    expected, found = np.array(json.loads(CAMPPLUS_RESPONSE_FILE.read_text())), response(network)
    return found.shape == expected.shape and bool(found @ expected > 0.999)
