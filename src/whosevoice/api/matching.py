"""Evidence against a gallery's voiceprints, to answers."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from whosevoice.api.results import Candidate, Identification, Verdict
from whosevoice.errors import GalleryError
from whosevoice.gallery import recordings, speakers
from whosevoice.gallery.database import Database
from whosevoice.media.recording import Stream
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted
from whosevoice.systems.recogniser import Recogniser, Voiceprints
from whosevoice.types import Evidence, main_band

N_CANDIDATES = 5

_CACHED_AT_ONCE = 200

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class _Enrolled:
    revision: object
    evidence: dict[str, list[Evidence]]
    names: list[str]
    voiceprints: Voiceprints


class Matcher:
    """Keeps a gallery's voiceprints in memory, and rebuilds them when any process changes it."""

    def __init__(
        self, database: Database, recogniser: Recogniser, fingerprint: str, jobs: int | None, progress: Progress
    ) -> None:
        self.recogniser, self.fingerprint = recogniser, fingerprint
        self._database, self._jobs, self._progress = database, jobs, progress
        self._enrolled: _Enrolled | None = None
        self._lock = threading.Lock()

    def enrolled(self) -> _Enrolled:
        with self._lock:
            revision = recordings.revision(self._database)
            if self._enrolled is None or self._enrolled.revision != revision:
                if not (evidence := self._evidence_by_speaker()):
                    raise GalleryError(f"{self._database.path}: nobody is enrolled; start with `whosevoice enroll`")
                voiceprints = self.recogniser.voiceprints(list(evidence.values()))
                self._enrolled = _Enrolled(revision, evidence, list(evidence), voiceprints)
            return self._enrolled

    def identify(
        self, file: str, channel: int | None, stream: Stream | None, evidence: Evidence, false_accept: float
    ) -> Identification:
        common = {
            **(vars(stream) if stream else {}),
            **{"file": file, "channel": channel, "system": self.recogniser.name},
            "speech_seconds": evidence.speech_seconds,
        }
        if not evidence.is_enough:
            return Identification(
                **common, band=None, decision="too-little-speech", speaker=None, llr=None, candidates=()
            )
        enrolled = self.enrolled()
        z, scores = self.recogniser.assess_one(enrolled.voiceprints, evidence)
        nearest = np.argpartition(-scores, min(N_CANDIDATES, len(scores)) - 1)[:N_CANDIDATES]
        best = sorted(nearest.tolist(), key=lambda index: (-scores[index], index))
        calibration = self.recogniser.calibration
        candidates = tuple(
            Candidate(enrolled.names[index], round(float(scores[index]), 3) if calibration else None) for index in best
        )
        named = calibration and calibration.tail.names(z, scores, best[0], false_accept)
        return Identification(
            **common,
            band=evidence.band,
            decision=None if calibration is None else "match" if named else "unknown",
            speaker=candidates[0].speaker if named else None,
            llr=candidates[0].llr,
            candidates=candidates,
        )

    def check_enrolled(self, name: str) -> _Enrolled:
        enrolled = self.enrolled()
        if speakers.clean_name(name) not in enrolled.evidence:
            raise speakers.not_enrolled(self._database, name)
        return enrolled

    def verify(self, name: str, evidence: Evidence, false_accept: float) -> Verdict:
        enrolled, name = self.check_enrolled(name), speakers.clean_name(name)
        among = (enrolled.voiceprints, enrolled.names.index(name))
        return verdict(self.recogniser, enrolled.evidence[name], evidence, false_accept, among)

    def _evidence_by_speaker(self) -> dict[str, list[Evidence]]:
        entries = recordings.entries(self._database, self.fingerprint)
        heard = self._hear([entry.recording for entry in entries if entry.evidence is None])
        by_speaker: dict[str, list[Evidence]] = {}
        for entry in entries:
            evidence = entry.evidence or heard[entry.recording]
            if evidence.is_enough:
                by_speaker.setdefault(entry.speaker, []).append(evidence)
        if unheard := {entry.speaker for entry in entries} - by_speaker.keys():
            log.warning("%s finds too little speech to name %s", self.recogniser.name, ", ".join(sorted(unheard)))
        return by_speaker

    def _hear(self, missing: Sequence[int]) -> dict[int, Evidence]:
        """Runs this system on recordings that were enrolled with another, and caches what it finds."""

        def extract(recording: int) -> Evidence:
            return self.recogniser.extract(recordings.load(self._database, recording))

        heard: dict[int, Evidence] = {}
        if not missing:
            return heard
        results = counted(ordered_map(extract, missing, self._jobs), len(missing), "Voiceprints", self._progress)
        for at in range(0, len(missing), _CACHED_AT_ONCE):
            batch = dict(zip(missing[at : at + _CACHED_AT_ONCE], results, strict=False))
            with suppress(GalleryError):  # a read-only or full disk costs time, not answers
                recordings.cache(self._database, self.fingerprint, batch)
            heard |= batch
        return heard


def verdict(
    recogniser: Recogniser,
    claimed: Sequence[Evidence],
    probe: Evidence,
    false_accept: float,
    among: tuple[Voiceprints, int] | None = None,
) -> Verdict:
    """`among` is a gallery's voiceprints and the claimed voice's place in them."""
    seconds = (round(sum(each.speech_seconds for each in claimed), 2), probe.speech_seconds)
    bands = (main_band(claimed) if claimed[0].is_enough else None, probe.band if probe.is_enough else None)
    if None in bands:
        return Verdict("too-little-speech", None, recogniser.name, seconds, bands)
    if recogniser.calibration is None:
        return Verdict(None, None, recogniser.name, seconds, bands)
    voiceprints, index = among or (recogniser.voiceprints([claimed]), 0)
    z, llrs = recogniser.assess_one(voiceprints, probe)
    decision = recogniser.calibration.tail.decide(z, llrs, index, false_accept)
    return Verdict(decision, round(float(llrs[index]), 3), recogniser.name, seconds, bands)
