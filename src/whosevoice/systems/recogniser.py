"""A system with its calibration."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.media.recording import Recording
from whosevoice.scoring.calibration import Calibrated, Calibration, Quality
from whosevoice.systems.protocol import System
from whosevoice.types import Evidence, Floats, main_band

_CLEAR_DECIBELS, _DECIBELS_TO_A_TENTH = 36, 17

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Voiceprints:
    """Some speakers in the system's own form, and how much speech of which band each stands on."""

    native: Any
    quality: Quality
    headrooms: Floats | None = None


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
        if voiceprints.headrooms is None or (headrooms := self._headrooms(sides)) is None:
            return assessed
        return _doubted(assessed, np.maximum.outer(headrooms, voiceprints.headrooms))

    def _headrooms(self, sides: Sequence[Sequence[Evidence]]) -> Floats | None:
        """None unless the system is one that noise misleads, and so measures it."""
        headroom = getattr(self.system, "headroom", None)
        return np.array([headroom(side) for side in sides]) if headroom else None

    def assess_one(self, voiceprints: Voiceprints, probe: Evidence) -> tuple[Floats, Floats]:
        """The standardised score and the LLR against each speaker."""
        assessed = self.assess(voiceprints, [probe])
        return assessed.z[0], assessed.llrs[0]

    def contributions(
        self, voiceprints: Voiceprints, probe: Evidence, index: int, llr: float
    ) -> dict[str, float] | None:
        """For a fusion, each part's share of the LLR against one speaker. With `offset`, they add up to it."""
        if not hasattr(self.system, "shares"):
            return None
        shares = self.system.shares(voiceprints.native, probe, index)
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


def _doubted(assessed: Calibrated, headrooms: Floats) -> Calibrated:
    """Two sides in one noise sound alike whoever speaks, so evidence for a match shrinks if both are noisy."""
    shares = 10 ** (np.minimum(headrooms - _CLEAR_DECIBELS, 0) / _DECIBELS_TO_A_TENTH)
    return Calibrated(*(np.minimum(each, shares * each) for each in (assessed.z, assessed.llrs)))


def quality_of(sides: Sequence[Sequence[Evidence]]) -> Quality:
    seconds = np.array([sum(each.speech_seconds for each in side) for side in sides])
    return Quality(seconds, np.array([main_band(side) == "narrowband" for side in sides], bool))
