"""A system with its calibration."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.features.signal_quality import Meter
from whosevoice.features.speech import speech_blocks
from whosevoice.media.recording import Recording, regroup
from whosevoice.scoring.backend import Backend
from whosevoice.scoring.calibration import Calibrated, Calibration
from whosevoice.scoring.decisions import Rule
from whosevoice.scoring.memo import Memo
from whosevoice.scoring.quality import Quality, quality_of
from whosevoice.scoring.reference import shipped_network
from whosevoice.systems import network
from whosevoice.systems.catalogue import SMALL_NETWORKS, domain_network
from whosevoice.systems.embedding import EmbeddingSystem
from whosevoice.systems.normalised import Normalised
from whosevoice.systems.protocol import Itemised, Limited, System
from whosevoice.types import Evidence, Floats, Mask, mean_measure

_DESCRIBED_FRAMES = 1500  # of speech; more tell no more of the channel
# Trained on a few hours, they mistake some unfamiliar speakers for each other, with no sign in the quality measures.
_SMALL_NETWORKS_LEAST_VOICES = 40

log = logging.getLogger("whosevoice")


@dataclass(frozen=True, eq=False)
class Voiceprints:
    """Some speakers in the system's own form, with their quality. `longest` is each one's longest recording."""

    native: Any
    quality: Quality
    longest: list[Evidence]


class Population:
    """Voices that show how high impostors score. A recording's standing among them is worked out once."""

    def __init__(self, recogniser: "Recogniser", voiceprints: Voiceprints) -> None:
        self.voiceprints = voiceprints
        self._standings = Memo(lambda probes: standings_of(recogniser.assess(voiceprints, probes)))

    def standings(self, probes: Sequence[Evidence]) -> Floats:
        return np.array(self._standings(probes))


@dataclass(frozen=True, eq=False)
class Others:
    """A store's other voices in some trials. The standings are [n_probes or n_speakers, n_voices, 2].

    `counts` is [n_speakers, n_voices], and false for each speaker's own place among them.
    """

    of_probes: Floats
    of_speakers: Floats
    counts: Mask


@dataclass(frozen=True)
class Recogniser:
    """`name` is what the user called it, and `kind` says how its files are read.

    `taught` holds digests of the user's recordings that it has learnt from, on which it cannot be calibrated, and
    `calibrated_on` of those on which it cannot be tested. `reference` is the voices that it was adapted to.
    `plain_calibration` is for diarization. It knows only lengths and bands, since one recording has one channel.
    """

    name: str
    kind: str
    system: System
    calibration: Calibration | None
    taught: frozenset[str] = frozenset()
    calibrated_on: frozenset[str] = frozenset()
    reference: tuple[Evidence, ...] = ()
    plain_calibration: Calibration | None = None

    def extract(self, recording: Recording) -> Evidence:
        meter = Meter(recording)
        return self.measured(self.system.extract(meter.recording), meter)

    def measured(self, evidence: Evidence, meter: Meter) -> Evidence:
        """With the quality measures of the recording that the system has just read through `meter`."""
        if not evidence.speech_seconds:
            return evidence
        domain = _describe(network.shipped(domain_network(self.kind)), meter.recording) if self._borrows else None
        return replace(evidence, snr_db=meter.snr_db, clipped=meter.clipped, domain=domain)

    def lacks_measures(self, evidence: Evidence) -> bool:
        """As it does if an earlier release, or a calibration that asks for less, extracted it."""
        return evidence.is_enough and (evidence.snr_db is None or (self._borrows and evidence.domain is None))

    def combine(self, parts: Sequence[Evidence]) -> Evidence:
        measures = {name: mean_measure(parts, name) for name in ("snr_db", "clipped", "domain")}
        return replace(self.system.combine(parts), **measures)

    def check_gallery(self, n_speakers: int) -> None:
        if isinstance(self._core, Limited):
            self._core.check_gallery(n_speakers)

    def quality(self, sides: Sequence[Sequence[Evidence]]) -> Quality:
        return self._describer.quality(sides) if self._describer else quality_of(sides)

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> Voiceprints:
        try:
            longest = [max(side, key=lambda each: each.speech_seconds) for side in enrolled]
            return Voiceprints(self.system.voiceprints(enrolled), self.quality(enrolled), longest)
        except ValueError as error:  # arrays whose shapes disagree
            raise ModelError(f"{self.name}: its files do not fit each other or the voiceprints ({error})") from None

    def in_gallery(self, voiceprints: Voiceprints) -> Voiceprints:
        """Borrowed measures of a domain vary with the voice too, which would upset the ranking within a domain."""
        if not (self.calibration and self._borrows):
            return voiceprints
        return replace(voiceprints, quality=voiceprints.quality.pooled(np.ptp(self.calibration.ranges, axis=0)))

    def assess(self, voiceprints: Voiceprints, probes: Sequence[Evidence]) -> Calibrated:
        """[n_probes, n_speakers], before any reference population is heard."""
        scores = self.system.score(voiceprints.native, probes)
        if self.calibration is None:
            return Calibrated.raw(scores)
        return self.calibration.apply(scores, voiceprints.quality, self.quality([[each] for each in probes])[:, None])

    def llrs(self, voiceprints: Voiceprints, probes: Sequence[Evidence]) -> Floats:
        """[n_probes, n_speakers]. No trial depends on another."""
        return self.correct(self.assess(voiceprints, probes), voiceprints.longest, probes)

    def correct(
        self, trials: Calibrated, speakers: Sequence[Evidence], probes: Sequence[Evidence], others: Others | None = None
    ) -> Floats:
        """The LLRs in the light of `reference` and of `others`. `speakers` has each one's longest recording."""
        heard = [others] if others else []
        if self.reference:
            counts = np.ones((len(speakers), len(self.reference)), bool)
            heard.append(Others(self._population.standings(probes), self._population.standings(speakers), counts))
        if not heard or self.calibration is None:
            return trials.llrs
        of_probes, of_speakers, counts = (
            np.concatenate(each, axis=1) for each in zip(*(vars(each).values() for each in heard), strict=True)
        )
        pairs = (np.concatenate(np.broadcast_arrays(own, of_speakers), axis=-1) for own in of_probes)
        return np.array([shipped_network().correct(trials[row], each, counts) for row, each in enumerate(pairs)])

    def rule(self, false_accept: float, n_voices: int = 1) -> Rule:
        return Rule(false_accept, n_voices, _SMALL_NETWORKS_LEAST_VOICES if self.kind in SMALL_NETWORKS else 1)

    def contributions(
        self, voiceprints: Voiceprints, probe: Evidence, index: int, llr: float
    ) -> dict[str, float] | None:
        """For a fusion, each part's share of the LLR against one speaker. With `offset`, they add up to it."""
        if self._itemised is None:
            return None
        shares = self._itemised.shares(voiceprints.native, probe, index)
        shares["offset"] = llr - sum(shares.values())
        return {name: round(share, 3) + 0 for name, share in shares.items()}

    @property
    def calibration_advice(self) -> str:
        return (
            f"{self.name} has no calibration, so it gives no likelihood ratios and no decisions; run"
            f" `whosevoice calibrate --system {self.name} --data CSV|FOLDER -o NEW` and use `--system NEW`"
        )

    def warn_if_uncalibrated(self) -> None:
        if self.calibration is None:
            log.warning(self.calibration_advice)

    @property
    def _core(self) -> System:
        return self.system.system if isinstance(self.system, Normalised) else self.system

    @cached_property
    def _describer(self) -> Backend | None:
        core = self._core
        return core.backend if isinstance(core, EmbeddingSystem) and core.backend.readout is not None else None

    @property
    def _borrows(self) -> bool:
        """Whether a shipped network must describe each recording's domain. Calibrations of format 2 do without."""
        return self._describer is None and (self.calibration is None or self.calibration.uses_measures)

    @cached_property
    def _population(self) -> Population:
        return Population(self, self.voiceprints([[each] for each in self.reference]))

    # Checking a protocol takes longer than a network's trial, so it is done once.
    @cached_property
    def _itemised(self) -> Itemised | None:
        return self.system if isinstance(self.system, Itemised) else None


def standings_of(trials: Calibrated) -> Floats:
    """[..., 2]: z and the LLR."""
    return np.stack([trials.z, trials.llrs], axis=-1).astype(np.float32)


def _describe(describer: EmbeddingSystem, recording: Recording) -> Floats | None:
    first = islice(regroup(speech_blocks(describer.front_end, recording), _DESCRIBED_FRAMES), 1)
    embedded = describer.extract_speech(first)
    return describer.backend.describe([embedded])[0] if embedded.is_enough else None
