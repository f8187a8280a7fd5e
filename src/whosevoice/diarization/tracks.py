"""What a diarizer finds: for each person, when they talk."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from whosevoice.diarization import runs
from whosevoice.media.excerpts import Span
from whosevoice.media.recording import Recording
from whosevoice.types import FRAMES_PER_SECOND, Mask

MARGIN_SECONDS = 0.15
"""Boundaries are never exact, so clean speech keeps its distance from other people's."""

_PAUSE_FRAMES = 60
_LEAST_TURN_FRAMES = 10
_MARGIN_FRAMES = round(MARGIN_SECONDS * FRAMES_PER_SECOND)
_LEAST_CLEAN_FRAMES = 30


@dataclass(frozen=True, eq=False)
class Track:
    """`clean` is the part of `spans` with no overtalk or doubt. `recording` is where they are heard best."""

    label: str
    spans: list[Span]
    clean: list[Span]
    recording: Recording


@dataclass(frozen=True)
class Findings:
    """The people in one recording, and its length."""

    tracks: list[Track]
    seconds: float


def source_prefix(recording: Recording) -> str:
    """What keeps the labels of one file's channels or streams apart."""
    if recording.stream:
        use = f".{recording.ssrc_use}" if recording.ssrc_use > 1 else ""
        return f"ssrc{recording.stream.ssrc}{use}-"
    return f"channel{recording.channel}-" if recording.layout and recording.layout.is_one_of_several else ""


def prefix_of(label: str) -> str:
    match = re.fullmatch(r"((?:ssrc|channel)\d+(?:\.\d+)?-)talker\d+(?:-\d+)?", label)
    return match[1] if match else ""


def label_for(recording: Recording, number: int) -> str:
    return f"{source_prefix(recording)}talker{number}"


def of_file(found: Iterable[Findings]) -> list[Track]:
    """The tracks of all a file's sources."""
    return [track for each in found for track in each.tracks]


def join_pauses(talking: Iterable[Mask], anyone: Mask) -> Iterator[Mask]:
    """A turn goes on through a short pause, unless someone else fills it."""
    return (runs.bridge(flags, _PAUSE_FRAMES, unless=anyone) for flags in talking)


def make_tracks(recording: Recording, talking: Iterable[Mask], doubtful: Mask) -> Findings:
    """Numbers people in the order in which they first talk. Flags are for every 10 ms, and held one at a time."""
    people, n_talking = [], np.zeros(len(doubtful), np.int16)
    for flags in talking:
        if (turns := runs.without_short(flags, _LEAST_TURN_FRAMES)).any():
            people.append(runs.runs(turns))
            n_talking += turns
    tracks = []
    for number, bounds in enumerate(sorted(people, key=lambda bounds: bounds[0, 0]), 1):
        flags = runs.flags_of(bounds, len(doubtful))
        alone = flags & ~runs.widen(n_talking > flags, _MARGIN_FRAMES)
        clean = runs.without_short(alone & ~doubtful, _LEAST_CLEAN_FRAMES)
        spans = runs.spans_of(flags)
        tracks.append(Track(label_for(recording, number), spans, runs.spans_of(clean), _nearest(recording, alone)))
    return Findings(tracks, len(doubtful) / FRAMES_PER_SECOND)


def _nearest(recording: Recording, alone: Mask) -> Recording:
    """The microphone of which this person has the largest share, whatever its gain."""
    if not recording.layout or (powers := recording.layout.powers) is None:
        return recording
    own = powers[: len(alone)][alone[: len(powers)]]
    return recording.layout.microphones[np.argmax(own.sum(axis=0) / (powers.sum(axis=0) + 1e-30))]
