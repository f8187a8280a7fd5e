"""The hearing of one file, which is the same in a thread, a helper process or a cluster's worker.

A job holds a system and options, but no gallery: what it hears is named by the process that asked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from whosevoice.api import inputs
from whosevoice.api.inputs import Pick
from whosevoice.media.excerpts import Span
from whosevoice.media.recording import Recording, Stream
from whosevoice.media.sources import Content, Source
from whosevoice.progress import Progress, ignore_progress
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence

if TYPE_CHECKING:
    from whosevoice.diarization.talkers import Talker
    from whosevoice.diarization.tracks import Findings

_NAMING_SECONDS = 30

H = TypeVar("H", covariant=True)


class Job(Protocol[H]):
    @property
    def recogniser(self) -> Recogniser | None: ...

    def split(self, source: Source | Content) -> Sequence[Any]:
        """The parts of a file that can be heard side by side."""

    def hear(self, part: Any) -> H: ...


@dataclass(frozen=True)
class HeardTalkers:
    """One channel or stream. It has no talkers if it cannot be decoded."""

    channel: int | None
    stream: Stream | None
    talkers: "list[Talker]"


@dataclass(frozen=True)
class TalkersJob:
    """For `identify` and `index`."""

    recogniser: Recogniser
    pick: Pick

    def split(self, source: Source | Content) -> list[Recording]:
        return inputs.load(source, self.pick, self.recogniser)

    def hear(self, part: Recording) -> HeardTalkers:
        talkers = [] if part.stream and part.stream.unusable else inputs.talkers_in(self.recogniser, part, self.pick)
        return HeardTalkers(part.channel, part.stream, talkers)


@dataclass(frozen=True, eq=False)
class HeardTrack:
    """A `Track` without its sound, which is at index `microphone` of the file's `microphones`."""

    label: str
    spans: list[Span]
    clean: list[Span]
    microphone: int
    channel: int | None
    stream: Stream | None
    evidence: Evidence | None


@dataclass(frozen=True)
class HeardTurns:
    tracks: list[HeardTrack]
    seconds: float


@dataclass(frozen=True)
class TurnsJob:
    """For `diarize`. `jobs` and `progress` are for the work within one file."""

    recogniser: Recogniser | None
    pick: Pick
    method: str
    n_speakers: int | None
    is_naming: bool
    jobs: int | None = 1
    progress: Progress = ignore_progress

    def split(self, source: Source | Content) -> list[list[Recording]]:
        return [inputs.load_usable(source, self.pick)]

    def hear(self, part: list[Recording]) -> HeardTurns:
        from whosevoice.diarization.runs import longest
        from whosevoice.diarization.talkers import hear_apart
        from whosevoice.diarization.tracks import of_file

        found = self._find(part)
        talking, places = of_file(found), {each: index for index, each in enumerate(microphones(part))}
        evidence: Sequence[Evidence | None] = [None] * len(talking)
        if self.recogniser and self.is_naming:
            evidence = hear_apart(self.recogniser, [(t.recording, longest(t.clean, _NAMING_SECONDS)) for t in talking])
        tracks = [
            HeardTrack(t.label, t.spans, t.clean, places[t.recording], t.recording.channel, t.recording.stream, own)
            for t, own in zip(talking, evidence, strict=True)
        ]
        return HeardTurns(tracks, max(each.seconds for each in found))

    def _find(self, recordings: list[Recording]) -> "list[Findings]":
        from whosevoice.diarization.sharing import diarize_all

        if self.method == "pitch":
            from whosevoice.diarization.by_pitch import diarize_by_pitch  # loads Numba

            # It cannot count, so unless told it expects two people in the file, or one in each of its sources.
            return diarize_all(recordings, lambda each, count: diarize_by_pitch(each, count or 1), self.n_speakers or 2)
        from whosevoice.diarization.neural import diarize_neural

        assert self.recogniser
        one: Callable[[Recording, int | None], Findings]
        one = partial(diarize_neural, self.recogniser, jobs=self.jobs, progress=self.progress)
        return diarize_all(recordings, one, self.n_speakers)


def microphones(recordings: Sequence[Recording]) -> list[Recording]:
    """Every recording from which someone in these may be heard best."""
    return [one for each in recordings for one in (each, *(each.layout.microphones if each.layout else ()))]
