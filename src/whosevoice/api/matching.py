"""Evidence against a gallery's voiceprints, to answers."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress

from whosevoice.api.answers import signal_fields, verdict, weighed_fields
from whosevoice.api.enrolled import Enrolled
from whosevoice.api.results import Candidate, Identification, Verdict
from whosevoice.errors import GalleryError
from whosevoice.gallery import recordings, speakers
from whosevoice.gallery.database import Database
from whosevoice.media.recording import Stream
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence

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
            **{"speech_seconds": evidence.speech_seconds, **signal_fields([evidence])},
        }
        if not evidence.is_enough:
            return Identification(
                **common, band=None, decision="too-little-speech", speaker=None, llr=None, candidates=()
            )
        enrolled, is_calibrated = self.enrolled(), self.recogniser.calibration is not None
        best = enrolled.nearest(evidence, N_CANDIDATES)
        candidates = tuple(Candidate(enrolled.names[each.place], each.llr if is_calibrated else None) for each in best)
        common |= {"band": evidence.band, "candidates": candidates}
        if not is_calibrated:
            return Identification(**common, decision=None, speaker=None, llr=None)
        rule, name = self.recogniser.rule(false_accept, len(enrolled.names)), candidates[0].speaker
        common |= weighed_fields(self.recogniser, best[0], enrolled.evidence[name], evidence, rule)
        is_named = rule.accepts(best[0].llr)
        return Identification(**common, decision="match" if is_named else "unknown", speaker=name if is_named else None)

    def check_enrolled(self, name: str) -> Enrolled:
        enrolled = self.enrolled()
        if speakers.clean_name(name) not in enrolled.evidence:
            raise speakers.not_enrolled(self._database, name)
        return enrolled

    def verify(self, name: str, evidence: Evidence, false_accept: float) -> Verdict:
        enrolled, name = self.check_enrolled(name), speakers.clean_name(name)
        scored = enrolled.claimed(evidence, name) if evidence.is_enough else None
        return verdict(self.recogniser, enrolled.evidence[name], evidence, false_accept, scored)

    def _by_speaker(self, entries: Sequence[recordings.Entry], census: recordings.Census) -> dict[str, list[Evidence]]:
        def is_due(entry: recordings.Entry) -> bool:
            return entry.evidence is None or (entry.has_sound and self.recogniser.lacks_measures(entry.evidence))

        heard = self._hear([entry.recording for entry in entries if is_due(entry)], census)
        by_speaker: dict[str, list[Evidence]] = {}
        for entry in entries:
            evidence = heard.get(entry.recording, entry.evidence)
            if evidence and evidence.is_enough:
                by_speaker.setdefault(entry.speaker, []).append(evidence)
        return by_speaker

    def _hear(self, missing: Sequence[int], census: recordings.Census) -> dict[int, Evidence]:
        """Runs this system on recordings that another system or an earlier release enrolled, and caches the result."""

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
