"""Any system with its scores normalised by a cohort of the user's own speakers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from whosevoice.media.recording import Recording
from whosevoice.scoring.normalisation import Cohort, Normaliser
from whosevoice.systems.bands import BANDS, ByBand
from whosevoice.systems.packing import from_npz, pack, to_npz, unpack
from whosevoice.systems.protocol import Files, System
from whosevoice.types import Band, Evidence, Floats, Integers

COHORT_FILE = "cohort.npz"

_MAX_IN_A_BAND = 200
_LEAST_IN_A_BAND = 6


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
        for band in BANDS:
            own = np.array([at for at in longest if evidence[at].band == band], int)
            chosen += own[in_rounds(labels[own])[:_MAX_IN_A_BAND]].tolist()
        return cls(system, method, [evidence[at] for at in chosen], labels[chosen])

    @property
    def fingerprint(self) -> str:
        return self.system.fingerprint

    def extract(self, recording: Recording) -> Evidence:
        return self.system.extract(recording)

    def combine(self, parts: Sequence[Evidence]) -> Evidence:
        return self.system.combine(parts)

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> ByBand:
        return ByBand(enrolled, lambda *bands: self._normalisers[bands])

    def score(self, voiceprints: ByBand, probes: Sequence[Evidence]) -> Floats:
        return voiceprints.score(probes)

    def learn(self, evidence: Sequence[Evidence], speakers: Sequence[str]) -> Self:
        return replace(self, system=self.system.learn(evidence, speakers))

    def files(self) -> dict[str, bytes]:
        cohort = {"method": self.method, "cohort": pack(self.cohort), "speakers": self.speakers}
        return self.system.files() | {COHORT_FILE: to_npz(cohort)}

    @cached_property
    def _normalisers(self) -> dict[tuple[Band, Band], Normaliser]:
        def members(band: Band) -> Cohort:
            own = [at for at, each in enumerate(self.cohort) if each.band == band]
            chosen = own if len(own) >= _LEAST_IN_A_BAND else list(range(len(self.cohort)))
            return [self.cohort[at] for at in chosen], self.speakers[chosen]

        return {(a, b): Normaliser(self.system, self.method, members(a), members(b)) for a in BANDS for b in BANDS}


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
    saved = from_npz(files[COHORT_FILE])
    return Normalised(system, saved["method"].item(), unpack(saved["cohort"]), saved["speakers"])
