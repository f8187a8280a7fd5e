"""A system with its calibration."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.media.recording import Recording
from whosevoice.scoring.calibration import Calibrated, Calibration, Quality
from whosevoice.systems.normalised import Normalised
from whosevoice.systems.protocol import Itemised, Limited, MisledByNoise, System
from whosevoice.types import Evidence, Floats, main_band

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Voiceprints:
    """Some speakers in the system's own form, and how much speech of which band each stands on.

    `headrooms` is empty unless the system is one that noise misleads.
    """

    native: Any
    quality: Quality
    headrooms: Floats


@dataclass(frozen=True)
class Recogniser:
    """`name` is what the user called it, and `kind` says how its files are read.

    `taught` holds digests of the user's recordings that it has learnt from, on which it cannot be calibrated.
    """

    name: str
    kind: str
    system: System
    calibration: Calibration | None
    taught: frozenset[str] = frozenset()

    def extract(self, recording: Recording) -> Evidence:
        return self.system.extract(recording)

    def check_gallery(self, n_speakers: int) -> None:
        if isinstance(self._core, Limited):
            self._core.check_gallery(n_speakers)

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> Voiceprints:
        try:
            return Voiceprints(self.system.voiceprints(enrolled), quality_of(enrolled), self._headrooms(enrolled))
        except ValueError as error:  # arrays whose shapes disagree
            raise ModelError(f"{self.name}: its files do not fit each other or the voiceprints ({error})") from None

    def assess(self, voiceprints: Voiceprints, probes: Sequence[Evidence]) -> Calibrated:
        """[n_probes, n_speakers]. With no calibration these are raw scores, good only for ranking."""
        scores = self.system.score(voiceprints.native, probes)
        if self.calibration is None:
            return Calibrated(scores, scores)
        sides = [[each] for each in probes]
        assessed = self.calibration.apply(scores, voiceprints.quality, quality_of(sides)[:, None])
        if self._misled is None:
            return assessed
        return self._misled.doubt.apply(assessed, self._headrooms(sides), voiceprints.headrooms)

    def assess_one(self, voiceprints: Voiceprints, probe: Evidence) -> tuple[Floats, Floats]:
        """The standardised score and the LLR against each speaker."""
        assessed = self.assess(voiceprints, [probe])
        return assessed.z[0], assessed.llrs[0]

    def contributions(
        self, voiceprints: Voiceprints, probe: Evidence, index: int, llr: float
    ) -> dict[str, float] | None:
        """For a fusion, each part's share of the LLR against one speaker. With `offset`, they add up to it."""
        if self._itemised is None:
            return None
        shares = self._itemised.shares(voiceprints.native, probe, index)
        shares["offset"] = llr - sum(shares.values())
        return {name: round(share, 3) + 0 for name, share in shares.items()}

    def llrs(self, voiceprints: Voiceprints, probes: Sequence[Evidence]) -> Floats:
        return self.assess(voiceprints, probes).llrs

    @property
    def calibration_advice(self) -> str:
        return (
            f"{self.name} has no calibration, so it gives no likelihood ratios and no decisions; run"
            f" `whosevoice calibrate --system {self.name} --data CSV|FOLDER -o NEW` and use `--system NEW`"
        )

    def warn_if_uncalibrated(self) -> None:
        if self.calibration is None:
            log.warning(self.calibration_advice)

    def _headrooms(self, sides: Sequence[Sequence[Evidence]]) -> Floats:
        return np.array([self._misled.headroom(side) for side in sides] if self._misled else [])

    @property
    def _core(self) -> System:
        return self.system.system if isinstance(self.system, Normalised) else self.system

    # Checking a protocol takes longer than a network's trial, so it is done once.
    @cached_property
    def _misled(self) -> MisledByNoise | None:
        return self._core if isinstance(self._core, MisledByNoise) else None

    @cached_property
    def _itemised(self) -> Itemised | None:
        return self.system if isinstance(self.system, Itemised) else None


def quality_of(sides: Sequence[Sequence[Evidence]]) -> Quality:
    seconds = np.array([sum(each.speech_seconds for each in side) for side in sides])
    return Quality(seconds, np.array([main_band(side) == "narrowband" for side in sides], bool))
