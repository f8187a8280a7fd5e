"""`campplus`, and any other 3D-Speaker or WeSpeaker model in ONNX."""

import hashlib
import json
import logging
import threading
from pathlib import Path

import numpy as np

from whosevoice.errors import ModelError, file_errors
from whosevoice.features import extension
from whosevoice.features.filterbank import N_BINS, Window
from whosevoice.features.front_ends import Filterbank, TwoRateFilterbank
from whosevoice.features.inference import WEIGHTS, Network, uses_gpu
from whosevoice.scoring.backend import Backend, unit_length
from whosevoice.systems import hub
from whosevoice.systems.campplus import cache
from whosevoice.systems.embedding import BACKEND_FILE, EmbeddingSystem
from whosevoice.systems.metadata import declared_front_end
from whosevoice.systems.protocol import Files
from whosevoice.types import Band, Floats

MODEL_FILE = "model.onnx"
CAMPPLUS_FINGERPRINT = "campplus"
BY_METADATA = "+metadata"
"""Ends the fingerprint of a model whose metadata change its front end."""
CAMPPLUS_RESPONSE_FILE = WEIGHTS / "campplus-response.json"

_converting = threading.Lock()

log = logging.getLogger("whosevoice")


def load(files: Files, name: str, ignore_metadata: bool = False) -> EmbeddingSystem:
    """CAM++ is never among a system's files, since users get it from the hub. Any other model is.

    `ignore_metadata` is for a stored system whose vectors were made without regard to them.
    """
    model: bytes | Path = files[MODEL_FILE] if MODEL_FILE in files else hub.fetch(hub.CAMPPLUS)
    backend = Backend.from_bytes(files.get(BACKEND_FILE))
    if isinstance(model, bytes) and ignore_metadata:
        network, is_campplus = Network(model, name), False
        _check_input(network)
    else:
        network, is_campplus = _open(model, name if isinstance(model, bytes) else str(model))
    if is_campplus:
        return _system(network, Filterbank(), CAMPPLUS_FINGERPRINT, backend, {})
    if not isinstance(model, bytes):
        raise ModelError(f"{model}: not the CAM++ that campplus is calibrated for; give its path as the system")

    window = _likely_window(network)
    front_end = Filterbank(window) if ignore_metadata else declared_front_end(network.metadata, window, name)
    fingerprint = hashlib.sha256(model).hexdigest()[:16] + ("" if front_end == Filterbank(window) else BY_METADATA)
    return _system(network, front_end, fingerprint, backend, {MODEL_FILE: model})


def _system(
    network: Network, front_end: Filterbank, fingerprint: str, backend: Backend, files: Files
) -> EmbeddingSystem:
    def embed(speech: Floats, band: Band) -> Floats:
        if isinstance(front_end, TwoRateFilterbank):  # the band's extension is fitted to the usual bins alone
            return network(extension.normalise(speech[:, N_BINS:])[None]).reshape(-1)
        return network(extension.for_band(speech, band)[None]).reshape(-1)

    return EmbeddingSystem(front_end, embed, fingerprint, backend, files)


def _likely_window(network: Network) -> Window:
    """WeSpeaker's own files have no metadata, but their input is named `feats`."""
    return "hamming" if "feats" in network.inputs and network.metadata.get("framework") != "3d-speaker" else "povey"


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
    """CAM++'s weights are another system if their metadata ask for other features than we calibrated them on."""
    network = Network(model, name)
    has_usual_features = declared_front_end(network.metadata, "povey", name) == Filterbank()
    _check_input(network)
    return network, has_usual_features and _is_campplus(network)


def _check_input(network: Network) -> None:
    shapes = list(network.inputs.values())
    if len(shapes) != 1 or len(shapes[0]) != 3 or shapes[0][2] != N_BINS:
        raise ModelError(f"{network.name}: not a 3D-Speaker or WeSpeaker model, whose one input is [N, T, 80]")


def response(network: Network) -> Floats:
    """The vector for a fixed input. Exports of one model differ in their bytes, but not in this."""
    pattern = np.sin(np.arange(60 * N_BINS, dtype=np.float64) ** 1.3).reshape(1, -1, N_BINS)
    return unit_length(network(2 * pattern).reshape(-1))


def _is_campplus(network: Network) -> bool:
    expected, found = np.array(json.loads(CAMPPLUS_RESPONSE_FILE.read_text())), response(network)
    return found.shape == expected.shape and bool(found @ expected > 0.999)
