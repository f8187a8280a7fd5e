"""Systems that reduce speech to one vector with a network."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from whosevoice.features.front_ends import FrontEnd
from whosevoice.features.speech import speech_blocks
from whosevoice.media.recording import Recording, regroup
from whosevoice.scoring.backend import Backend, unit_length
from whosevoice.types import (
    FRAMES_PER_SECOND,
    MIN_SPEECH_SECONDS,
    NOTHING_HEARD,
    Band,
    Evidence,
    Floats,
    main_band,
)

BACKEND_FILE = "backend.npz"

_CHUNK_FRAMES = 1500  # networks slow down and gain nothing on longer input
_MIN_LAST_CHUNK_FRAMES = 300
_MIN_FRAMES = round(MIN_SPEECH_SECONDS * FRAMES_PER_SECOND)


@dataclass(frozen=True)
class EmbeddingSystem:
    """`network` turns the front end's rows of speech, and their band, into a vector."""

    front_end: FrontEnd
    network: Callable[[Floats, Band], Floats]
    fingerprint: str
    backend: Backend
    model_files: Mapping[str, bytes]

    def extract(self, recording: Recording) -> Evidence:
        return self.extract_speech(speech_blocks(self.front_end, recording))

    def extract_speech(self, blocks: Iterable[Floats]) -> Evidence:
        """The evidence in consecutive blocks of the front end's rows, all of them speech."""
        return self.combine([self.embed(chunk) for chunk in regroup(blocks, _CHUNK_FRAMES, _MIN_LAST_CHUNK_FRAMES)])

    def embed(self, speech: Floats) -> Evidence:
        """The evidence in one stretch of the front end's rows, all of them speech."""
        seconds = len(speech) / FRAMES_PER_SECOND
        if len(speech) < _MIN_FRAMES:
            return replace(NOTHING_HEARD, speech_seconds=seconds)
        band = self.front_end.band(speech)
        return Evidence(unit_length(self.network(speech, band)), seconds, band)

    def combine(self, parts: Sequence[Evidence]) -> Evidence:
        """The mean vector of the band that holds most speech, since vectors of two bands do not average."""
        embedded = [part for part in parts if len(part.values)]
        if not embedded:
            return max(parts, key=lambda part: part.speech_seconds, default=NOTHING_HEARD)
        band = main_band(embedded)
        kept = [part for part in embedded if part.band == band]
        vector = np.average([part.values for part in kept], 0, [part.speech_seconds for part in kept])
        return Evidence(vector.astype(np.float32), round(sum(part.speech_seconds for part in embedded), 2), band)

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> Any:
        return self.backend.voiceprints(enrolled)

    def score(self, voiceprints: Any, probes: Sequence[Evidence]) -> Floats:
        return self.backend.score(voiceprints, probes)

    def learn(self, evidence: Sequence[Evidence], speakers: Sequence[str]) -> Self:
        return replace(self, backend=self.backend.learn(evidence, speakers))

    def files(self) -> dict[str, bytes]:
        return {**self.model_files, BACKEND_FILE: self.backend.to_bytes()}
