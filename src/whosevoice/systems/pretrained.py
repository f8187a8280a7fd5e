"""`campplus`, and any other 3D-Speaker or WeSpeaker model in ONNX."""

import hashlib
import json
import logging
import threading
from pathlib import Path

import numpy as np

from whosevoice.errors import ModelError, file_errors
from whosevoice.features import extension
from whosevoice.features.filterbank import N_BINS
from whosevoice.features.front_ends import Filterbank
from whosevoice.features.inference import WEIGHTS, Network, uses_gpu
from whosevoice.scoring.backend import Backend, unit_length
from whosevoice.systems import hub
from whosevoice.systems.campplus import cache
from whosevoice.systems.embedding import BACKEND_FILE, EmbeddingSystem
from whosevoice.systems.protocol import Files
from whosevoice.types import Band, Floats

MODEL_FILE = "model.onnx"
CAMPPLUS_FINGERPRINT = "campplus"
CAMPPLUS_RESPONSE_FILE = WEIGHTS / "campplus-response.json"

_converting = threading.Lock()

log = logging.getLogger("whosevoice")


def load(files: Files, name: str) -> EmbeddingSystem:
    """CAM++ is never among a system's files, since users get it from the hub. Any other model is."""
    model: bytes | Path = files[MODEL_FILE] if MODEL_FILE in files else hub.fetch(hub.CAMPPLUS)
    network, is_campplus = _open(model, name if isinstance(model, bytes) else str(model))
    if is_campplus:
        fingerprint, model_files = CAMPPLUS_FINGERPRINT, {}
    elif isinstance(model, bytes):
        fingerprint, model_files = hashlib.sha256(model).hexdigest()[:16], {MODEL_FILE: model}
    else:
        raise ModelError(f"{model}: not the CAM++ that campplus is calibrated for; give its path as the system")

    def embed(speech: Floats, band: Band) -> Floats:
        return network(extension.for_band(speech, band)[None]).reshape(-1)

    is_wespeaker = not is_campplus and network.metadata.get("framework") != "3d-speaker" and "feats" in network.inputs
    front_end = Filterbank("hamming" if is_wespeaker else "povey")
    return EmbeddingSystem(front_end, embed, fingerprint, Backend.from_bytes(files.get(BACKEND_FILE)), model_files)


def _open(model: bytes | Path, name: str) -> tuple[Network, bool]:
    """The network, and whether it is CAM++. On a processor, CAM++ runs in 8 bits if its export allows that."""
    if uses_gpu():
        return _open_original(model, name)
    with file_errors(name):
        path = cache.path_for(model)
    with _converting:
        converted = cache.read(path)
        if not converted:
            original, is_campplus = _open_original(model, name)
            if is_campplus and not cache.is_unconvertible(path):
                converted = _convert(model, original, path)
            if not converted:
                return original, is_campplus
    return Network(converted, name, is_optimised=True), True


def _convert(model: bytes | Path, original: Network, entry: Path) -> bytes | None:
    """The cache keeps only what was found out about the export, so any other failure is tried again next time."""
    try:
        from whosevoice.systems.campplus.conversion import convert

        converted = convert(model if isinstance(model, bytes) else model.read_bytes(), original)
    except Exception as error:  # whatever went wrong, the original still serves
        log.warning("%s runs more slowly this time, since converting it to 8 bits failed: %r", original.name, error)
        return None
    if converted:
        cache.write(entry, converted)
    else:
        cache.mark_unconvertible(entry)
    return converted


def _open_original(model: bytes | Path, name: str) -> tuple[Network, bool]:
    network = Network(model, name)
    shapes = list(network.inputs.values())
    if len(shapes) != 1 or len(shapes[0]) != 3 or shapes[0][2] != N_BINS:
        raise ModelError(f"{name}: not a 3D-Speaker or WeSpeaker model, whose one input is [N, T, 80]")
    return network, _is_campplus(network)


def response(network: Network) -> Floats:
    """The vector for a fixed input. Exports of one model differ in their bytes, but not in this."""
    pattern = np.sin(np.arange(60 * N_BINS, dtype=np.float64) ** 1.3).reshape(1, -1, N_BINS)
    return unit_length(network(2 * pattern).reshape(-1))


def _is_campplus(network: Network) -> bool:
    expected, found = np.array(json.loads(CAMPPLUS_RESPONSE_FILE.read_text())), response(network)
    return found.shape == expected.shape and bool(found @ expected > 0.999)
