"""Evidence against a gallery's voiceprints, to answers."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress

from whosevoice.api.enrolled import Enrolled
from whosevoice.api.results import Candidate, Identification, Verdict
from whosevoice.archive.screening import score_all
from whosevoice.errors import GalleryError
from whosevoice.gallery import recordings, speakers
from whosevoice.gallery.database import Database
from whosevoice.media.recording import Stream
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence, main_band

N_CANDIDATES = 5

_CACHED_AT_ONCE = 200

log = logging.getLogger("whosevoice")


class Matcher:
    """Keeps a gallery's voiceprints in memory, and brings them up to date when any process changes it."""

    def __init__(
        self, database: Database, recogniser: Recogniser, fingerprint: str, jobs: int | None, progress: Progress
    ) -> None:
        self.recogniser, self.fingerprint = recogniser, fingerprint
        self._database, self._jobs, self._progress = database, jobs, progress
        self._enrolled: Enrolled | None = None
        self._census: recordings.Census | None = None
        self._revision: object = None
        self._lock = threading.Lock()

    def enrolled(self) -> Enrolled:
        with self._lock:
            revision = recordings.revision(self._database)
            if self._enrolled is None or self._revision != revision:
                entries, census, has_grown = recordings.entries_since(self._database, self.fingerprint, self._census)
                self.recogniser.check_gallery(len({entry.speaker for entry in entries}))  # before hearing them all
                evidence = self._by_speaker(entries, census)
                if self._enrolled and has_grown:
                    self._enrolled = self._enrolled.joined_by(evidence)
                elif evidence:
                    self._enrolled = Enrolled(self.recogniser, evidence)
                else:
                    raise GalleryError(f"{self._database.path}: nobody is enrolled; start with `whosevoice enroll`")
                self._revision, self._census = revision, census
                if unheard := {entry.speaker for entry in entries if entry.speaker not in self._enrolled.evidence}:
                    names = ", ".join(sorted(unheard))
                    log.warning("%s finds too little speech to name %s", self.recogniser.name, names)
            return self._enrolled

    def digest(self) -> str:
        """Changes when anyone is enrolled, renamed or removed."""
        return recordings.digest(self._database)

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
        scored, calibration = enrolled.nearest(evidence, N_CANDIDATES), self.recogniser.calibration
        best = scored.ranking()[:N_CANDIDATES]
        candidates = tuple(
            Candidate(enrolled.names[scored.places[at]], round(float(scored.llrs[at]), 3) if calibration else None)
            for at in best
        )
        shares = self.recogniser.contributions(scored.voiceprints, evidence, best[0], float(scored.llrs[best[0]]))
        named = calibration and scored.is_named(self.recogniser, best[0], false_accept)
        return Identification(
            **common,
            band=evidence.band,
            decision=None if calibration is None else "match" if named else "unknown",
            speaker=candidates[0].speaker if named else None,
            llr=candidates[0].llr,
            candidates=candidates,
            contributions=shares,
        )

    def check_enrolled(self, name: str) -> Enrolled:
        enrolled = self.enrolled()
        if speakers.clean_name(name) not in enrolled.evidence:
            raise speakers.not_enrolled(self._database, name)
        return enrolled

    def verify(self, name: str, evidence: Evidence, false_accept: float) -> Verdict:
        enrolled, name = self.check_enrolled(name), speakers.clean_name(name)
        return verdict(self.recogniser, enrolled.evidence[name], evidence, false_accept, (enrolled, name))

    def _by_speaker(self, entries: Sequence[recordings.Entry], census: recordings.Census) -> dict[str, list[Evidence]]:
        heard = self._hear([entry.recording for entry in entries if entry.evidence is None], census)
        by_speaker: dict[str, list[Evidence]] = {}
        for entry in entries:
            evidence = entry.evidence or heard[entry.recording]
            if evidence.is_enough:
                by_speaker.setdefault(entry.speaker, []).append(evidence)
        return by_speaker

    def _hear(self, missing: Sequence[int], census: recordings.Census) -> dict[int, Evidence]:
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
                recordings.cache(self._database, self.fingerprint, batch, census)
            heard |= batch
        return heard


def verdict(
    recogniser: Recogniser,
    claimed: Sequence[Evidence],
    probe: Evidence,
    false_accept: float,
    among: tuple[Enrolled, str] | None = None,
) -> Verdict:
    """`among` is a gallery's people and the claimed voice's name among them."""
    seconds = (round(sum(each.speech_seconds for each in claimed), 2), probe.speech_seconds)
    bands = (main_band(claimed) if claimed[0].is_enough else None, probe.band if probe.is_enough else None)
    if None in bands:
        return Verdict("too-little-speech", None, recogniser.name, seconds, bands)
    if recogniser.calibration is None:
        return Verdict(None, None, recogniser.name, seconds, bands)
    if among:
        scored, index = among[0].claimed(probe, among[1])
    else:
        scored, index = score_all(recogniser, recogniser.voiceprints([claimed]), probe), 0
    decision = recogniser.calibration.tail.decide(*scored.amid_crowd(index), false_accept)
    llr = float(scored.llrs[index])
    contributions = recogniser.contributions(scored.voiceprints, probe, index, llr)
    return Verdict(decision, round(llr, 3), recogniser.name, seconds, bands, contributions)
