"""From what users name to the voices in it."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict, TypeVar

from whosevoice.api.results import Failure
from whosevoice.errors import Error, FileError
from whosevoice.media import sources
from whosevoice.media.excerpts import Span, excerpt
from whosevoice.media.recording import Recording
from whosevoice.media.sources import Content, Source
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import MIN_SPEECH_SECONDS, Evidence

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Pick:
    """Picks one voice out of a file: a channel (from 0), an RTP stream, or a span of seconds."""

    channel: int | None = None
    ssrc: int | None = None
    span: Span | None = None
    payload_types: Mapping[int, str] | None = None
    """The codecs of dynamic RTP payload types, such as `{96: "opus/48000"}`, for a capture with no SDP."""

    def __post_init__(self) -> None:
        if self.span and not (0 <= self.span[0] < self.span[1] and math.isfinite(self.span[0])):
            raise Error(f"the span {self.span[0]:g}-{self.span[1]:g} does not run forward from 0 or later")


class PickOptions(TypedDict, total=False):
    """The fields of `Pick`, as keyword arguments."""

    channel: int | None
    ssrc: int | None
    span: Span | None
    payload_types: Mapping[int, str] | None


EVERYTHING = Pick()


@dataclass(frozen=True)
class Heard:
    recording: Recording
    evidence: Evidence


def expand(given: Iterable[Source]) -> list[Source | Failure]:
    """Folders are replaced by the files under them."""
    expanded: list[Source | Failure] = []
    for source in given:
        if isinstance(source, tuple | bytes) or not os.path.isdir(source):  # noqa: PTH112 (never raises)
            expanded.append(source)
            continue
        try:
            empty = Failure(os.fspath(source), "the folder holds no recordings")
            expanded += list(sources.files_in(source)) or [empty]
        except FileError as error:
            expanded.append(Failure(error.file, error.cause))
    return expanded


def load(source: Source | Content, pick: Pick = EVERYTHING) -> list[Recording]:
    recordings = sources.load(source, pick.channel, pick.ssrc, pick.payload_types)
    return [excerpt(each, [pick.span]) for each in recordings] if pick.span else recordings


def load_one(source: Source, pick: Pick = EVERYTHING) -> Recording:
    usable = _load_usable(source, pick)
    if len(usable) > 1:
        raise _several_voices(usable)
    return usable[0]


def _load_usable(source: Source | Content, pick: Pick) -> list[Recording]:
    recordings = load(source, pick)
    if usable := [each for each in recordings if not (each.stream and each.stream.unusable)]:
        return usable
    reasons = sorted({str(each.stream.unusable) for each in recordings if each.stream})
    raise FileError(recordings[0].file, f"no RTP stream can be heard: {'; '.join(reasons)}")


def hear_one(recogniser: Recogniser, source: Source | Content, pick: Pick = EVERYTHING) -> Heard:
    """The only voice in a file. Other channels or streams do not count unless someone speaks in them."""
    usable = _load_usable(source, pick)
    heard: list[Heard] = []
    for recording in usable:
        heard.append(Heard(recording, recogniser.extract(recording)))
        if sum(each.evidence.is_enough for each in heard) > 1:
            raise _several_voices(usable)
    return max(heard, key=lambda each: each.evidence.speech_seconds)


def _several_voices(recordings: list[Recording]) -> FileError:
    if recordings[0].stream:
        kind, option, choices = "RTP stream", "--ssrc", [each.stream.ssrc for each in recordings if each.stream]
    else:
        kind, option, choices = "channel", "--channel", [each.channel or 0 for each in recordings]
    listed = ", ".join(map(str, choices[:20])) + (", …" if len(choices) > 20 else "")
    return FileError(recordings[0].file, f"it has more than one {kind} in use; pick one with {option}: {listed}")


def hear_enough(recogniser: Recogniser, source: Source, pick: Pick = EVERYTHING) -> Heard:
    heard = hear_one(recogniser, source, pick)
    if not heard.evidence.is_enough:
        found = f"{heard.evidence.speech_seconds:.1f} s found, {MIN_SPEECH_SECONDS} s needed"
        raise FileError(heard.recording.file, f"too little speech ({found})")
    return heard


def or_failure(function: Callable[[T], R]) -> Callable[[T | Failure], R | Failure]:
    """For batches, in which a bad file must not stop the rest."""

    def attempt(item: T | Failure) -> R | Failure:
        try:
            return item if isinstance(item, Failure) else function(item)
        except FileError as error:
            return Failure(error.file, error.cause)

    return attempt


def raising(results: Iterable[R | Failure]) -> Iterator[R]:
    for result in results:
        if isinstance(result, Failure):
            raise FileError(result.file, result.error)
        yield result
