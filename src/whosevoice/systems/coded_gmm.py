"""A 64-component Gaussian mixture on the features of `dtw`, for speech of any wording.

The paper that `dtw` follows trains its rival's mixtures from nothing, which takes more speech than a short
recording holds. Here a voice is a background mixture with adapted means. Two voices are compared by the cosine
of their means' shifts, set against the scores of each one's nearest strangers.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from whosevoice.features import codec_frames
from whosevoice.learning.mixture import Mixture
from whosevoice.media.recording import Recording
from whosevoice.scoring.backend import unit_length
from whosevoice.systems.packing import from_npz, to_npz
from whosevoice.systems.protocol import Files
from whosevoice.types import NOTHING_HEARD, Evidence, Floats

BACKGROUND_FILE = "background.npz"
N_COMPONENTS = 64

_ARRAYS = ("projection", "strangers", "centre", "wording")
_RELEVANCE = 4
_N_NEAREST_STRANGERS = 40
_CENTRE_PRIOR_SPEAKERS = 30


@dataclass(frozen=True, eq=False)
class Voices:
    """Vectors of unit length, with the mean and the spread of each one's scores against its nearest strangers."""

    vectors: Floats
    means: Floats
    spreads: Floats


@dataclass(frozen=True, eq=False)
class CodedGmm:
    """Evidence has a row for each component: its share of the frames, then their summed offsets from its mean.

    `strangers` holds the supervectors of background speakers, and `centre` is the typical supervector. The rows of
    `wording` are the orthonormal directions in which one voice's supervector moves most with what is said.
    """

    mixture: Mixture
    projection: Floats
    strangers: Floats
    centre: Floats
    wording: Floats

    @cached_property
    def fingerprint(self) -> str:
        arrays = (self.projection, *asdict(self.mixture).values())
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]

    def extract(self, recording: Recording) -> Evidence:
        evidence = NOTHING_HEARD
        for block in codec_frames.blocks(recording):
            if block.is_clear.any():
                evidence = self.combine([evidence, self.summarise(block.voice()[block.is_clear], block.speech_seconds)])
        return evidence

    def summarise(self, frames: Floats, speech_seconds: float) -> Evidence:
        """The evidence in frames of the `voice` feature set."""
        found = self.mixture.statistics(frames @ self.projection)
        offsets = found.counts[:, None] * (found.means - self.mixture.means)
        return Evidence(np.column_stack([found.counts, offsets]).astype(np.float32), speech_seconds, "narrowband")

    def combine(self, parts: Sequence[Evidence]) -> Evidence:
        if not (heard := [part.values for part in parts if len(part.values)]):
            return NOTHING_HEARD
        return Evidence(np.sum(heard, axis=0), round(sum(part.speech_seconds for part in parts), 2), "narrowband")

    def supervectors(self, evidence: Sequence[Evidence]) -> Floats:
        """How far adaptation moves each mean, in its deviations and weighted as in Campbell's (2006) kernel."""
        values = np.array([each.values for each in evidence])
        shifts = values[..., 1:] / (values[..., :1] + _RELEVANCE)
        scales = np.sqrt(self.mixture.weights[:, None] / self.mixture.variances).astype(np.float32)
        return unit_length((shifts * scales).reshape(len(values), -1))

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> Voices:
        return self._voices([self.combine(speaker) for speaker in enrolled])

    def score(self, voiceprints: Voices, probes: Sequence[Evidence]) -> Floats:
        heard = self._voices(probes)
        cosines = heard.vectors @ voiceprints.vectors.T
        for_probes = (cosines - heard.means[:, None]) / heard.spreads[:, None]
        return (for_probes + (cosines - voiceprints.means) / voiceprints.spreads) / 2

    def learn(self, evidence: Sequence[Evidence], speakers: Sequence[str]) -> Self:
        """Moves the centre towards these speakers', as far as their number warrants."""
        _, labels, counts = np.unique(speakers, return_inverse=True, return_counts=True)
        total = (1 / counts[labels]).astype(np.float32) @ self.supervectors(evidence)
        return replace(
            self, centre=(total + _CENTRE_PRIOR_SPEAKERS * self.centre) / (len(counts) + _CENTRE_PRIOR_SPEAKERS)
        )

    def files(self) -> dict[str, bytes]:
        return {BACKGROUND_FILE: to_npz({name: getattr(self, name) for name in _ARRAYS} | asdict(self.mixture))}

    @cached_property
    def _cohort(self) -> Floats:
        return self._directions(self.strangers)

    def _directions(self, supervectors: Floats) -> Floats:
        centred = supervectors - self.centre
        return unit_length(centred - centred @ self.wording.T @ self.wording)

    def _voices(self, evidence: Sequence[Evidence]) -> Voices:
        vectors = self._directions(self.supervectors(evidence))
        nearest = np.sort(vectors @ self._cohort.T)[:, -_N_NEAREST_STRANGERS:]
        return Voices(vectors, nearest.mean(axis=1), nearest.std(axis=1))


def load(files: Files, name: str) -> CodedGmm:
    saved = from_npz(files[BACKGROUND_FILE])
    mixture = Mixture(saved["weights"], saved["means"], saved["variances"])
    return CodedGmm(mixture, *(saved[name] for name in _ARRAYS))
