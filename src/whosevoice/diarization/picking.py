"""One person out of a recording, by their label: `--talker LABEL [--turns FILE]`."""

import os
from collections.abc import Sequence

from whosevoice.diarization.corrections import find_label, read_turns
from whosevoice.diarization.neural import diarize_neural
from whosevoice.diarization.runs import subtract
from whosevoice.diarization.tracks import Track, of_file, prefix_of, source_prefix
from whosevoice.errors import FileError
from whosevoice.media.excerpts import Span
from whosevoice.media.recording import Recording
from whosevoice.systems.recogniser import Recogniser


def find_talker(
    recordings: Sequence[Recording],
    recogniser: Recogniser,
    label: str,
    turns_file: str | os.PathLike[str] | None = None,
) -> tuple[Recording, list[Span]]:
    """Which of a file's channels or streams holds a person, and where they talk alone.

    The label is one of `diarize`, or of a corrected RTTM, TextGrid or ELAN file.
    """
    if turns_file is not None:
        return _corrected(recordings, label, turns_file)
    track = _find_track(recordings, recogniser, label)
    return track.recording, track.clean


def _find_track(recordings: Sequence[Recording], recogniser: Recogniser, label: str) -> Track:
    meant = _meant_by(label, recordings)
    tracks = {track.label: track for track in of_file(diarize_neural(recogniser, each) for each in meant)}
    if len(meant) == 1 and not prefix_of(label):  # with --channel or --ssrc, the prefix may be left out
        label = prefixed if (prefixed := source_prefix(meant[0]) + label.lower()) in tracks else label
    return tracks[find_label(label, tracks, recordings[0].file)]


def _corrected(
    recordings: Sequence[Recording], label: str, turns_file: str | os.PathLike[str]
) -> tuple[Recording, list[Span]]:
    own, others = read_turns(turns_file, label, recordings[0].file)
    if not (spans := subtract(*([(line.start, line.end) for line in lines] for lines in (own, others)))):
        raise FileError(turns_file, f"{label} never talks alone in it")
    meant = _meant_by(own[0].speaker, recordings)
    if len(meant) == 1 and prefix_of(own[0].speaker) not in ("", source_prefix(meant[0])) and source_prefix(meant[0]):
        raise FileError(meant[0].file, f"{label} is not on the channel or stream that was picked")
    if len(meant) > 1:
        option = "--ssrc" if meant[0].stream else "--channel"
        raise FileError(meant[0].file, f"{os.fspath(turns_file)} does not say which source holds {label}; add {option}")
    return meant[0], spans


def _meant_by(label: str, recordings: Sequence[Recording]) -> Sequence[Recording]:
    prefix = prefix_of(label.lower())
    return [each for each in recordings if prefix and source_prefix(each) == prefix] or recordings
