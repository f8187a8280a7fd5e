"""Any system with its scores normalised by a cohort of the user's own speakers."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from whosevoice.media.recording import Recording
from whosevoice.scoring.normalisation import Cohort, Normaliser
from whosevoice.systems.packing import pack, unpack
from whosevoice.systems.protocol import Files, System
from whosevoice.types import Band, Evidence, Floats, Integers, main_band

COHORT_FILE = "cohort.npz"

_MAX_IN_A_BAND = 200
_LEAST_IN_A_BAND = 6


class _Speakers:
    """For each band of speaker, and each band of probe as it is needed, the normaliser's voiceprints."""

    def __init__(self, enrolled: Sequence[Sequence[Evidence]]) -> None:
        self.enrolled, self.bands = enrolled, np.array([main_band(each) for each in enrolled])
        self.built: dict[tuple[Band, Band], Any] = {}


@dataclass(frozen=True, eq=False)
class Normalised:
    """The cohort's models are of the speaker's band, and its recordings of the probe's, as in the trial itself."""

    system: System
    method: str
    cohort: Sequence[Evidence]
    speakers: Integers

    @classmethod
    def among(cls, system: System, method: str, evidence: Sequence[Evidence], speakers: Sequence[str]) -> Self:
        """The cohort is these speakers' longest recordings in each band, one of each before a second of any."""
        labels, chosen = np.unique(speakers, return_inverse=True)[1], []
        longest = sorted(range(len(evidence)), key=lambda at: -evidence[at].speech_seconds)
        for band in ("wideband", "narrowband"):
            own = np.array([at for at in longest if evidence[at].band == band], int)
            chosen += own[in_rounds(labels[own])[:_MAX_IN_A_BAND]].tolist()
        return cls(system, method, [evidence[at] for at in chosen], labels[chosen])

    @property
    def fingerprint(self) -> str:
        return self.system.fingerprint

    @property
    def headroom(self) -> Any:
        return getattr(self.system, "headroom", None)

    def extract(self, recording: Recording) -> Evidence:
        return self.system.extract(recording)

    def combine(self, parts: Sequence[Evidence]) -> Evidence:
        return self.system.combine(parts)

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> _Speakers:
        return _Speakers(enrolled)

    def score(self, voiceprints: _Speakers, probes: Sequence[Evidence]) -> Floats:
        scores = np.zeros((len(probes), len(voiceprints.enrolled)), np.float32)
        bands = np.array([each.band for each in probes])
        for pair, normaliser in self._normalisers.items():
            columns, rows = np.flatnonzero(voiceprints.bands == pair[0]), np.flatnonzero(bands == pair[1])
            if len(columns) and len(rows):
                if pair not in voiceprints.built:
                    voiceprints.built[pair] = normaliser.voiceprints(
                        [voiceprints.enrolled[at] for at in columns.tolist()]
                    )
                scores[np.ix_(rows, columns)] = normaliser.score(
                    voiceprints.built[pair], [probes[at] for at in rows.tolist()]
                )
        return scores

    def learn(self, evidence: Sequence[Evidence], speakers: Sequence[str]) -> Self:
        return replace(self, system=self.system.learn(evidence, speakers))

    def files(self) -> dict[str, bytes]:
        content = io.BytesIO()
        np.savez_compressed(content, method=self.method, cohort=pack(self.cohort), speakers=self.speakers)
        return self.system.files() | {COHORT_FILE: content.getvalue()}

    @cached_property
    def _normalisers(self) -> dict[tuple[Band, Band], Normaliser]:
        def members(band: Band) -> Cohort:
            own = [at for at, each in enumerate(self.cohort) if each.band == band]
            chosen = own if len(own) >= _LEAST_IN_A_BAND else list(range(len(self.cohort)))
            return [self.cohort[at] for at in chosen], self.speakers[chosen]

        bands: tuple[Band, ...] = ("wideband", "narrowband")
        return {(a, b): Normaliser(self.system, self.method, members(a), members(b)) for a in bands for b in bands}


def in_rounds(labels: Integers) -> Integers:
    """An order in which every label comes once before any comes twice, and so on."""
    order = np.argsort(labels, kind="stable")
    rounds = np.empty(len(labels), int)
    rounds[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.argsort(rounds, kind="stable")


def with_cohort(system: System, files: Files) -> System:
    """The system as it is, if its files hold no cohort."""
    if COHORT_FILE not in files:
        return system
    saved = np.load(io.BytesIO(files[COHORT_FILE]))
    return Normalised(system, saved["method"].item(), unpack(saved["cohort"]), saved["speakers"])
