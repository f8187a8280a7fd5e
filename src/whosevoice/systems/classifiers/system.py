"""The protocol of a system, around a classifier for each enrolled speaker.

The report's classifiers choose among a closed set. To be able to say `unknown`, each speaker here has a classifier
of their own against background voices. So one calibration holds for a gallery of any size, down to one.
"""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self
from weakref import WeakValueDictionary

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.features import real_cepstrum
from whosevoice.features.inference import WEIGHTS
from whosevoice.media.recording import Recording
from whosevoice.systems.classifiers import cohort
from whosevoice.systems.classifiers.detection import MAX_FRAMES, Detector, Panel, thin
from whosevoice.systems.classifiers.settings import LEARNERS, Settings
from whosevoice.systems.protocol import Files
from whosevoice.types import NOTHING_HEARD, Band, Evidence, Floats, main_band

SETTINGS_FILE = "classifier.json"
COHORT_FILE = "classifier-cohort.npz"

# A recording with less headroom than the first is noisy. Below the second, more noise makes strangers no more alike.
_CLEAR_DECIBELS, _NOISIEST_DECIBELS = 30, 18


@dataclass(eq=False)
class Voice:
    """A speaker's recordings, and their detector in each band that has been asked for."""

    recordings: Sequence[Evidence]
    band: Band
    noise: float
    detectors: dict[Band, Detector] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class ClassifierSystem:
    """Evidence is the rows of `real_cepstrum.speech_cepstra`, thinned evenly if there are many."""

    fingerprint = "real-cepstrum-1"

    def __init__(self, settings: Settings, packed_cohort: bytes) -> None:
        self.settings, self.packed_cohort = settings, packed_cohort
        self._panels: dict[Band, Panel] = {}
        self._voices: WeakValueDictionary[bytes, Voice] = WeakValueDictionary()
        self._lock = threading.Lock()

    def extract(self, recording: Recording) -> Evidence:
        evidence = NOTHING_HEARD
        for part in real_cepstrum.speech_cepstra(recording):
            evidence = self.combine([evidence, part])
        return evidence

    def combine(self, parts: Sequence[Evidence]) -> Evidence:
        """Each part keeps rows in proportion to its speech. Telephone parts have none for a wideband whole."""
        if not (heard := [part for part in parts if len(part.values)]):
            return NOTHING_HEARD
        band = main_band(heard)
        kept = _usable(heard, band)
        n_columns = real_cepstrum.N_NARROWBAND_COLUMNS if band == "narrowband" else None
        share = MAX_FRAMES / sum(part.speech_seconds for part in kept)
        rows = np.concatenate([thin(part.values[:, :n_columns], int(share * part.speech_seconds)) for part in kept])
        return Evidence(rows, round(sum(part.speech_seconds for part in heard), 2), band)

    def check_gallery(self, n_speakers: int) -> None:
        learner = self.settings.learner
        if n_speakers > (limit := LEARNERS[learner].max_speakers):
            raise ModelError(
                f"{learner} fits a classifier to every speaker and takes at most {limit}, but {n_speakers} are"
                " enrolled; use campplus or compact, or `gallery export` some of them to a smaller gallery"
            )

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> list[Voice]:
        """A speaker whose recordings have not changed keeps their detectors while earlier voiceprints are held."""
        self.check_gallery(len(enrolled))
        voices = []
        for recordings in enrolled:
            digest = hashlib.sha256(b"".join(hashlib.sha256(each.values.tobytes()).digest() for each in recordings))
            voice = Voice(recordings, main_band(recordings), noise_in(recordings))
            voices.append(self._voices.setdefault(digest.digest(), voice))
        return voices

    def score(self, voiceprints: Sequence[Voice], probes: Sequence[Evidence]) -> Floats:
        """A trial is wideband if both sides are."""
        scores = np.empty((len(probes), len(voiceprints)))
        for probe_band in {probe.band for probe in probes}:
            rows = [row for row, probe in enumerate(probes) if probe.band == probe_band]
            bands = [voice.band if probe_band == "wideband" else probe_band for voice in voiceprints]
            for band in set(bands):
                columns = [column for column, each in enumerate(bands) if each == band]
                detectors = [self.detector(voiceprints[column], band) for column in columns]
                scores[np.ix_(rows, columns)] = self._panel(band).score(detectors, [probes[row] for row in rows])
        return discounted(scores, shared_noise(voiceprints, probes), self.settings.noise_penalty)

    def detector(self, voice: Voice, band: Band) -> Detector:
        with voice.lock:
            if band not in voice.detectors:
                voice.detectors[band] = self._panel(band).fit(_usable(voice.recordings, band))
            return voice.detectors[band]

    def learn(self, evidence: Sequence[Evidence], speakers: Sequence[str]) -> Self:
        """The classifiers learn from the gallery alone, so no user's speech is kept in a system's files."""
        return self

    def files(self) -> dict[str, bytes]:
        return {SETTINGS_FILE: self.settings.to_bytes(), COHORT_FILE: self.packed_cohort}

    def _panel(self, band: Band) -> Panel:
        with self._lock:
            if band not in self._panels:
                self._panels[band] = Panel(self.settings, cohort.unpack(self.packed_cohort, band), band)
            return self._panels[band]


def noise_in(recordings: Sequence[Evidence]) -> float:
    """The decibels of headroom that these recordings lack, on average over their speech."""
    headrooms = [real_cepstrum.headroom(each.values) for each in recordings]
    lacking = _CLEAR_DECIBELS - np.clip(headrooms, _NOISIEST_DECIBELS, _CLEAR_DECIBELS)
    return float(np.average(lacking, weights=[len(each.values) for each in recordings]))


def shared_noise(voices: Sequence[Voice], probes: Sequence[Evidence]) -> Floats:
    """[n_probes, n_voices]: the noise of each trial's clearer side."""
    return np.minimum.outer([noise_in([probe]) for probe in probes], [voice.noise for voice in voices])


def discounted(scores: Floats, noise: Floats, penalty: float) -> Floats:
    """Two sides in one noise sound alike whoever speaks, so a good score shrinks towards that of the rivals."""
    return np.minimum(scores, scores / (1 + penalty * noise**2))


def _usable(recordings: Sequence[Evidence], band: Band) -> list[Evidence]:
    return [each for each in recordings if band in ("narrowband", each.band)]


def load(files: Files, name: str) -> ClassifierSystem:
    """The eight shipped systems share one cohort. A saved one has a copy, which its calibration stands on."""
    packed_cohort = files.get(COHORT_FILE) or (WEIGHTS / COHORT_FILE).read_bytes()
    return ClassifierSystem(Settings.from_bytes(files[SETTINGS_FILE]), packed_cohort)
