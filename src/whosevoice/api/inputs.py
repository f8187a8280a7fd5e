"""From what users name to the voices in it."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar

from whosevoice.api.results import Failure
from whosevoice.errors import Error, FileError
from whosevoice.media import sources
from whosevoice.media.excerpts import Span, excerpt
from whosevoice.media.recording import Recording
from whosevoice.media.sources import Content, Source
from whosevoice.media.voip.ssrc import parse_ssrc, shortest_names
from whosevoice.systems import registry
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import MIN_SPEECH_SECONDS, Evidence

if TYPE_CHECKING:
    from whosevoice.diarization.talkers import Talker

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Pick:
    """Picks one voice out of a file: a channel (from 0), an RTP stream, a span of seconds, or a talker."""

    channel: int | None = None
    ssrc: int | str | None = None
    """An SSRC, or text such as `"1111.2"` for the second stream that has it."""
    span: Span | None = None
    talker: str | None = None
    """A label of `diarize`, or of `turns`, which is a corrected RTTM, TextGrid or ELAN file."""
    turns: str | os.PathLike[str] | None = None
    payload_types: Mapping[int, str] | None = None
    """The codecs of dynamic RTP payload types, such as `{96: "opus/48000"}`, for a capture with no SDP."""

    def __post_init__(self) -> None:
        if self.ssrc is not None:  # stores keep the pick, and must know it again however it is spelled
            object.__setattr__(self, "ssrc", parse_ssrc(self.ssrc))
        if self.span and not (0 <= self.span[0] < self.span[1] and math.isfinite(self.span[0])):
            raise Error(f"the span {self.span[0]:g}-{self.span[1]:g} does not run forward from 0 or later")
        if self.turns and (self.span or not self.talker):
            raise Error("--turns needs --talker to pick one of its labels, and cannot go with --span")

    def from_anywhere(self) -> "Pick":
        """For a process that has another working folder."""
        return replace(self, turns=self.turns and os.fspath(Path(self.turns).absolute()))


class PickOptions(TypedDict, total=False):
    """The fields of `Pick`, as keyword arguments."""

    channel: int | None
    ssrc: int | str | None
    span: Span | None
    talker: str | None
    turns: str | os.PathLike[str] | None
    payload_types: Mapping[int, str] | None


EVERYTHING = Pick()


@dataclass(frozen=True)
class Heard:
    recording: Recording
    evidence: Evidence


def as_batch(files: Iterable[Source]) -> list[Source]:
    """A lone path would otherwise be taken letter by letter, and `/` is a folder."""
    return [files] if isinstance(files, str | bytes | os.PathLike) else list(files)


def expand(given: Iterable[Source], but: Iterable[str | os.PathLike[str] | None] = ()) -> list[Source | Failure]:
    """Folders are replaced by the files under them, `but` for those that the batch itself keeps there."""
    expanded: list[Source | Failure] = []
    own = [os.path.realpath(path) for path in but if path]
    endings = tuple(Path(path).name for path in own)

    def is_input(file: str) -> bool:
        return not (file.endswith(endings) and os.path.realpath(file) in own)

    for source in as_batch(given):
        if not sources.is_folder(source):
            sources.name_of(source)  # refuses what is no source, before any work
            expanded.append(source)
            continue
        try:
            empty = Failure(os.fspath(source), "the folder holds no recordings")
            expanded += [file for file in sources.files_in(source) if is_input(file)] or [empty]
        except FileError as error:
            expanded.append(Failure(error.file, error.cause))
    return expanded


def load(source: Source | Content, pick: Pick = EVERYTHING, recogniser: Recogniser | None = None) -> list[Recording]:
    """Picking a talker takes a recogniser: the default one, if none is given."""
    recordings = sources.load(source, pick.channel, pick.ssrc, pick.payload_types)
    if pick.span:
        recordings = [excerpt(each, [pick.span]) for each in recordings]
    if pick.talker:
        from whosevoice.diarization.picking import find_talker

        return [excerpt(*find_talker(_usable(recordings), recogniser or registry.load(), pick.talker, pick.turns))]
    return recordings


def load_usable(source: Source | Content, pick: Pick, recogniser: Recogniser | None = None) -> list[Recording]:
    return _usable(load(source, pick, recogniser))


def load_one(source: Source, pick: Pick = EVERYTHING, recogniser: Recogniser | None = None) -> Recording:
    usable = load_usable(source, pick, recogniser)
    if len(usable) > 1:
        raise _several_sources(usable)
    return usable[0]


def _usable(recordings: list[Recording]) -> list[Recording]:
    if usable := [each for each in recordings if not (each.stream and each.stream.unusable)]:
        return usable
    reasons = sorted({str(each.stream.unusable) for each in recordings if each.stream})
    raise FileError(recordings[0].file, f"no RTP stream can be heard: {'; '.join(reasons)}")


def talkers_in(recogniser: Recogniser, recording: Recording, pick: Pick) -> "list[Talker]":
    """With times in the file. Whoever was picked by their label is not searched for others."""
    from whosevoice.diarization.talkers import Talker, hear_talkers

    if pick.talker:
        return [Talker(pick.talker, [], recogniser.extract(recording))]
    offset = pick.span[0] if pick.span else 0
    return [
        replace(each, spans=[(round(start + offset, 3), round(end + offset, 3)) for start, end in each.spans])
        for each in hear_talkers(recogniser, recording)
    ]


def hear_source(recogniser: Recogniser, source: Source | Content, pick: Pick) -> Heard:
    """A file's one channel or stream, whole, however many people talk in it."""
    return _hear_only(recogniser.extract, load_usable(source, pick, recogniser))


def hear_person(recogniser: Recogniser, source: Source | Content, pick: Pick) -> Heard:
    """A file's one voice. A file of several is refused, with the ways to pick one."""

    def hear(recording: Recording) -> Evidence:
        talkers = talkers_in(recogniser, recording, pick)
        if len(talkers) > 1:
            raise _several_talkers(recording, talkers)
        return talkers[0].evidence

    return _hear_only(hear, load_usable(source, pick, recogniser))


def _hear_only(hear: Callable[[Recording], Evidence], recordings: list[Recording]) -> Heard:
    """Other channels or streams do not count unless someone speaks in them."""
    heard: list[Heard] = []
    for recording in recordings:
        heard.append(Heard(recording, hear(recording)))
        if sum(each.evidence.is_enough for each in heard) > 1:
            raise _several_sources(recordings)
    return max(heard, key=lambda each: each.evidence.speech_seconds)


def _several_talkers(recording: Recording, talkers: "list[Talker]") -> FileError:
    listed = ", ".join(f"{each.label} (from {each.spans[0][0]:.1f} s)" for each in talkers[:20])
    return FileError(
        recording.file,
        f"it holds more than one voice: {listed}; pick one with --talker LABEL, with --span START-END,"
        " or with --talker and --turns after correcting what `diarize` writes",
    )


def _several_sources(recordings: list[Recording]) -> FileError:
    if recordings[0].stream:
        ssrcs, uses = [each.stream.ssrc for each in recordings if each.stream], [each.ssrc_use for each in recordings]
        kind, option, choices = "RTP stream", "--ssrc", shortest_names(ssrcs, uses)
    else:
        kind, option, choices = "channel", "--channel", [str(each.channel or 0) for each in recordings]
    listed = ", ".join(choices[:20]) + (", …" if len(choices) > 20 else "")
    return FileError(
        recordings[0].file,
        f"it holds more than one voice or sound, each in its own {kind}; pick one with {option}: {listed}",
    )


def enough(heard: Heard) -> Heard:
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


def as_list(result: Sequence[R] | Failure) -> list[R | Failure]:
    return [result] if isinstance(result, Failure) else [*result]


def raising(results: Iterable[R | Failure]) -> Iterator[R]:
    for result in results:
        if isinstance(result, Failure):
            raise FileError(result.file, result.error)
        yield result
