"""`compact` and `coded`: our own network, on a filterbank or on G.729 parameters."""

import hashlib
from functools import cache, lru_cache

from whosevoice.features.front_ends import front_end, limit_to_band
from whosevoice.features.inference import WEIGHTS, Network
from whosevoice.scoring.backend import Backend
from whosevoice.systems.embedding import BACKEND_FILE, EmbeddingSystem
from whosevoice.systems.protocol import Files

NETWORK_FILE = "network.onnx"


def load(files: Files, name: str) -> EmbeddingSystem:
    model = files[NETWORK_FILE]
    network = _open(model, name)
    hearing = front_end(network.metadata["front_end"])
    return EmbeddingSystem(
        hearing,
        lambda speech, band: network(limit_to_band(hearing, speech, band)[None])[0],
        hashlib.sha256(model).hexdigest()[:16],
        Backend.from_bytes(files.get(BACKEND_FILE)),
        {NETWORK_FILE: model},
    )


@cache
def shipped(name: str) -> EmbeddingSystem:
    return load({file: (WEIGHTS / name / file).read_bytes() for file in (NETWORK_FILE, BACKEND_FILE)}, name)


_open = lru_cache(maxsize=4)(Network)  # `shipped` and the registry share a session
