"""Which network sorts the pieces."""

import logging

from whosevoice.systems import registry
from whosevoice.systems.embedding import EmbeddingSystem
from whosevoice.systems.recogniser import Recogniser

OWN_NETWORKS = {"filterbank": "compact", "coded": "coded"}
"""The small network that ships for each front end."""

log = logging.getLogger("whosevoice")


def calibrated_embedder(recogniser: Recogniser) -> tuple[Recogniser, EmbeddingSystem]:
    """Sorting pieces takes vectors and likelihood ratios. The default system stands in for one that lacks either."""
    embedder = recogniser
    if not (isinstance(embedder.system, EmbeddingSystem) and embedder.calibration):
        embedder = registry.default()
        log.info("Telling talkers apart with %s, since %s gives no calibrated vectors", embedder.name, recogniser.name)
    assert isinstance(embedder.system, EmbeddingSystem)
    return embedder, embedder.system
