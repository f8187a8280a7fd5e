"""Who spoke when, with the names of those in the gallery."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, Unpack

from whosevoice.api import inputs, turn_files
from whosevoice.api.inputs import Pick, or_failure, raising
from whosevoice.api.lists import PathLike
from whosevoice.api.matching import Matcher
from whosevoice.api.results import Failure, Identification
from whosevoice.api.voices import Voices
from whosevoice.diarization import names, runs
from whosevoice.diarization.neural import diarize_neural
from whosevoice.diarization.results import Diarization, Participant, Turn
from whosevoice.diarization.sharing import diarize_all
from whosevoice.diarization.tracks import Findings, Track, of_file
from whosevoice.errors import Error
from whosevoice.media.excerpts import Span, excerpt
from whosevoice.media.recording import Recording
from whosevoice.media.sources import Source, name_of
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted, ignore_progress
from whosevoice.scoring.decisions import FALSE_ACCEPT, check_rate

MAX_SPEAKERS = 100

_NAMING_SECONDS = 30

log = logging.getLogger("whosevoice")

Method: TypeAlias = Literal["neural", "pitch"]


class DiarizeOptions(inputs.PickOptions, total=False):
    """The keyword arguments of `diarize_each`."""

    speakers: int | None
    method: Method
    gallery: PathLike | None
    system: PathLike | None
    name_talkers: bool
    false_accept: float
    rttm: PathLike | None
    extract: PathLike | None
    output: PathLike | None
    formats: Iterable[str] | None
    jobs: int | None
    progress: Progress


def diarize(file: Source, **options: Unpack[DiarizeOptions]) -> Diarization:
    """The turns in one file. The options are those of `diarize_each`."""
    if not isinstance(file, tuple | bytes) and os.path.isdir(file):  # noqa: PTH112 (never raises)
        raise Error(f"{name_of(file)}: it is a folder; `diarize_each` takes those")
    [result] = raising(diarize_each([file], **options))
    return result


def diarize_each(
    files: Iterable[Source],
    *,
    speakers: int | None = None,
    method: Method = "neural",
    gallery: PathLike | None = None,
    system: PathLike | None = None,
    name_talkers: bool = True,
    false_accept: float = FALSE_ACCEPT,
    rttm: PathLike | None = None,
    extract: PathLike | None = None,
    output: PathLike | None = None,
    formats: Iterable[str] | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
    **pick: Unpack[inputs.PickOptions],
) -> Iterator[Diarization | Failure]:
    """Yields a `Failure` for a bad file and goes on.

    `speakers` is the number of people in each file; without it `neural` counts them and `pitch` assumes two.
    The folder `rttm` gets STEM.rttm, `extract` gets STEM/SPEAKER.wav, and `output` gets each of `formats`.
    """
    if method not in ("neural", "pitch"):
        raise Error(f"{method}: no such method; choose neural or pitch")
    if speakers is not None and not 1 <= speakers <= MAX_SPEAKERS:
        raise Error(f"the number of speakers must be from 1 to {MAX_SPEAKERS}, not {speakers}")
    check_rate(false_accept)
    picked, expanded = Pick(**pick), inputs.expand(files)
    writer = turn_files.Writer(expanded, rttm, extract, output, formats)
    is_batch = len(expanded) > 1

    with Voices(gallery, system, jobs=jobs, progress=progress) as voices:
        matcher = voices.matcher if name_talkers and voices.speakers() else None
        if matcher:
            matcher.recogniser.warn_if_uncalibrated()
        find: Callable[[Sequence[Recording]], list[Findings]] = partial(_by_pitch, n_speakers=speakers)
        if method == "neural":
            within = (1, ignore_progress) if is_batch else (jobs, progress)
            one = partial(diarize_neural, voices.matcher.recogniser, jobs=within[0], progress=within[1])
            find = partial(diarize_all, diarize=one, n_speakers=speakers)

        def work(item: tuple[Source, str]) -> Diarization:
            found = find(inputs.load_usable(item[0], picked))
            tracks = of_file(found)
            if not tracks:
                log.warning("%s: no speech found", name_of(item[0]))
            named = _name(tracks, matcher, false_accept)
            offset = picked.span[0] if picked.span else 0
            result = _describe(name_of(item[0]), named, offset, max(each.seconds for each in found), method)
            return writer.write(result, tracks, item[1])

        items = [
            each if isinstance(each, Failure) else (each, stem)
            for each, stem in zip(expanded, writer.stems, strict=True)
        ]
        results = ordered_map(or_failure(work), items, jobs if is_batch else 1)
        yield from counted(results, len(items), "Diarizing", progress) if is_batch else results


def _by_pitch(recordings: Sequence[Recording], n_speakers: int | None) -> list[Findings]:
    """It cannot count, so unless told it expects two people in the file, or one in each of its sources."""
    from whosevoice.diarization.by_pitch import diarize_by_pitch  # loads Numba

    return diarize_all(recordings, lambda each, count: diarize_by_pitch(each, count or 1), n_speakers or 2)


@dataclass(frozen=True)
class _Named:
    track: Track
    speaker: str
    llr: float | None


def _name(tracks: list[Track], matcher: Matcher | None, false_accept: float) -> list[_Named]:
    """Of two people in one conversation who both resemble an enrolled voice, only the likelier gets the name."""
    best: dict[tuple[object, str], tuple[Identification, Track]] = {}
    for track in tracks if matcher else ():
        assert matcher
        recording, stream = track.recording, track.recording.stream
        evidence = matcher.recogniser.extract(excerpt(recording, runs.longest(track.clean, _NAMING_SECONDS)))
        answer = matcher.identify(recording.file, recording.channel, stream, evidence, false_accept)
        if answer.speaker is not None:
            key = (stream and (stream.call_id or frozenset((stream.source, stream.destination))), answer.speaker)
            if key not in best or (answer.llr or 0) > (best[key][0].llr or 0):
                best[key] = answer, track
    known = {track: _Named(track, speaker, answer.llr) for (_, speaker), (answer, track) in best.items()}
    # Someone may have been enrolled as `talker2`, and the nameless talker2 must not pass for them.
    taken = sorted({speaker for _, speaker in best})
    nameless = [track for track in tracks if track not in known]
    labels = names.distinct([*taken, *(track.label for track in nameless)])[len(taken) :]
    known |= {track: _Named(track, label, None) for track, label in zip(nameless, labels, strict=True)}
    return [known[track] for track in tracks]


def _describe(file: str, named: list[_Named], offset: float, seconds: float, method: str) -> Diarization:
    def in_file(spans: Iterable[Span]) -> tuple[Span, ...]:
        return tuple((round(start + offset, 3), round(end + offset, 3)) for start, end in spans)

    turns, talkers = [], []
    for each in named:
        track, recording = each.track, each.track.recording
        place = recording.channel, recording.stream.ssrc if recording.stream else None
        turns += [Turn(file, *span, each.speaker, track.label, *place) for span in in_file(track.spans)]
        spoken = runs.seconds_in(track.spans)
        talkers.append(Participant(each.speaker, track.label, each.llr, spoken, in_file(track.clean), *place))
    turns.sort(key=lambda turn: (turn.start, turn.end))
    return Diarization(file, tuple(turns), tuple(talkers), round(offset + seconds, 3), method)
