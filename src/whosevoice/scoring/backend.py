"""Cosine scoring of vectors, after taking out what the channel does to them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whosevoice.types import Evidence, Floats

# What is already known counts for this many speakers. A mean is learnt from few, a covariance only from many.
_MEAN_PRIOR_SPEAKERS = 15
_NUISANCE_PRIOR_SPEAKERS = 1200
_MAX_COSINE = 0.99


def unit_length(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def fisher(cosines: Floats) -> Floats:
    """Fisher's transform. Cosines are crowded together near 1, as calibration's Gaussians are not."""
    return np.arctanh(cosines.clip(-_MAX_COSINE, _MAX_COSINE))


@dataclass(frozen=True, eq=False)
class Backend:
    """Telephone speech moves every vector the same way, so each band has its own mean.

    `means` is [wideband or narrowband, n_dimensions]. `nuisance` is the covariance of one speaker's vectors,
    with a mean variance of 1; directions count for less as it grows. Both are None until something is learnt.
    """

    means: Floats | None = None
    nuisance: Floats | None = None

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> Floats:
        """[n_speakers, n_dimensions]. A recording's weight grows with its speech, but a long one cannot rule."""
        recordings = [each for speaker in enrolled for each in speaker]
        weights = np.sqrt([min(each.speech_seconds, 30) for each in recordings], dtype=np.float32)
        starts = np.cumsum([0] + [len(speaker) for speaker in enrolled[:-1]])
        weighted = self.project(recordings) * weights[:, None]
        return unit_length(weighted if len(recordings) == len(enrolled) else np.add.reduceat(weighted, starts))

    def score(self, voiceprints: Floats, probes: Sequence[Evidence]) -> Floats:
        return fisher(self.project(probes) @ voiceprints.T)

    def project(self, evidence: Sequence[Evidence]) -> Floats:
        """[n_recordings, n_dimensions], at unit length, in the space of the voiceprints."""
        vectors, bands = _stack(evidence)
        if self.means is None or self._whitening is None:
            return unit_length(vectors)
        return unit_length((vectors - self.means[bands]) @ self._whitening)

    def learn(self, evidence: Sequence[Evidence], speakers: Sequence[str]) -> "Backend":
        """Moves towards these speakers' statistics, as far as their number warrants."""
        vectors, bands = _stack(evidence)
        labels = np.unique(speakers, return_inverse=True)[1]
        n_dimensions = vectors.shape[1]
        means = np.zeros((2, n_dimensions)) if self.means is None else self.means.astype(float)
        for band in np.unique(bands):
            own = _speaker_means(vectors[bands == band], labels[bands == band])[np.unique(labels[bands == band])]
            means[band] = _blend(own.mean(axis=0), len(own), means[band], _MEAN_PRIOR_SPEAKERS)
        centred = vectors - means[bands]
        deviations = centred - _speaker_means(centred, labels)[labels]
        scatter = deviations.T @ deviations
        prior = np.eye(n_dimensions) if self.nuisance is None else self.nuisance
        found = scatter * (n_dimensions / max(np.trace(scatter), 1e-12))
        nuisance = _blend(found, labels.max() + 1, prior, _NUISANCE_PRIOR_SPEAKERS)
        return Backend(means.astype(np.float32), nuisance.astype(np.float32))

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        np.savez(
            content, **{name: array for name in ("means", "nuisance") if (array := getattr(self, name)) is not None}
        )
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes | None) -> "Backend":
        return cls() if content is None else cls(**np.load(io.BytesIO(content)))

    @cached_property
    def _whitening(self) -> Floats | None:
        return None if self.nuisance is None else np.linalg.inv(np.linalg.cholesky(self.nuisance)).T


def _stack(evidence: Sequence[Evidence]) -> tuple[Floats, np.ndarray]:
    return np.array([each.values for each in evidence]), np.array([each.band == "narrowband" for each in evidence], int)


def _speaker_means(vectors: Floats, labels: np.ndarray) -> Floats:
    sums = np.zeros((labels.max() + 1, vectors.shape[1]))
    np.add.at(sums, labels, vectors)
    return sums / np.bincount(labels).clip(1)[:, None]


def _blend(found: Floats, n_speakers: int, prior: Floats, n_prior_speakers: int) -> Floats:
    return (n_speakers * found + n_prior_speakers * prior) / (n_speakers + n_prior_speakers)
