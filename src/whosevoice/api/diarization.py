"""Who spoke when, with the names of those in the gallery."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack

from whosevoice.api import inputs, turn_files
from whosevoice.api.batches import Batch
from whosevoice.api.inputs import Pick, or_failure, raising
from whosevoice.api.jobs import HeardTrack, HeardTurns, TurnsJob, microphones
from whosevoice.api.lists import PathLike
from whosevoice.api.matching import Matcher
from whosevoice.api.results import Failure, Identification
from whosevoice.api.resuming import journal_at, resumed, settings_of
from whosevoice.api.voices import Voices
from whosevoice.archive.tasks import Task
from whosevoice.diarization import names, runs
from whosevoice.diarization.results import Diarization, Participant, Turn
from whosevoice.diarization.tracks import Track
from whosevoice.errors import Error, FileError
from whosevoice.media.excerpts import Span
from whosevoice.media.sources import STANDARD_INPUT, Source, is_folder, is_pipe, name_of, open_content
from whosevoice.parallel import count_cores
from whosevoice.progress import Progress, ignore_progress
from whosevoice.scoring.decisions import FALSE_ACCEPT, check_rate
from whosevoice.systems import registry

MAX_SPEAKERS = 100

log = logging.getLogger("whosevoice")

Method: TypeAlias = Literal["neural", "pitch"]


class DiarizeOptions(inputs.PickOptions, total=False):
    """The keyword arguments of `diarize_each`."""

    speakers: int | None
    method: Method
    gallery: PathLike | Voices | None
    system: PathLike | None
    name_talkers: bool
    false_accept: float
    rttm: PathLike | None
    extract: PathLike | None
    output: PathLike | None
    formats: Iterable[str] | None
    resume: PathLike | None
    cluster: str | None
    jobs: int | None
    progress: Progress


def diarize(file: Source, **options: Unpack[DiarizeOptions]) -> Diarization:
    """The turns in one file. The options are those of `diarize_each`."""
    if is_folder(file):
        raise Error(f"{name_of(file)}: it is a folder; `diarize_each` takes those")
    [result] = raising(diarize_each([file], **options))
    return result


def diarize_each(
    files: Iterable[Source],
    *,
    speakers: int | None = None,
    method: Method = "neural",
    gallery: PathLike | Voices | None = None,
    system: PathLike | None = None,
    name_talkers: bool = True,
    false_accept: float = FALSE_ACCEPT,
    rttm: PathLike | None = None,
    extract: PathLike | None = None,
    output: PathLike | None = None,
    formats: Iterable[str] | None = None,
    resume: PathLike | None = None,
    cluster: str | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
    **pick: Unpack[inputs.PickOptions],
) -> Iterator[Diarization | Failure]:
    """Yields a `Failure` for a bad file and goes on.

    `speakers` is the number of people in each file; without it `neural` counts them and `pitch` assumes two.
    The folder `rttm` gets STEM.rttm, `extract` gets STEM/SPEAKER.wav, and `output` gets each of `formats`.
    `gallery` may be open already, and then brings its own system.
    `resume` and `cluster` are as for `Voices.identify_each`.
    """
    if method not in ("neural", "pitch"):
        raise Error(f"{method}: no such method; choose neural or pitch")
    if speakers is not None and not 1 <= speakers <= MAX_SPEAKERS:
        raise Error(f"the number of speakers must be from 1 to {MAX_SPEAKERS}, not {speakers}")
    if pick.get("talker"):  # the times would be those of the joined excerpts
        raise Error("diarize finds every talker, so it cannot be given one; pick a channel, a stream or a span")
    if isinstance(gallery, Voices) and system is not None:
        raise Error("an open gallery has a system of its own; give the system to `whosevoice.open`")
    check_rate(false_accept)
    files, formats = inputs.as_batch(files), [formats] if isinstance(formats, str) else list(formats or ())
    if resume is not None and extract is not None:
        _check_outside(extract, files)
    picked, expanded = Pick(**pick), inputs.expand(files, but=[resume])
    writer = turn_files.Writer(expanded, rttm, extract, output, formats)
    is_batch = len(expanded) > 1

    opened = (
        nullcontext(gallery) if isinstance(gallery, Voices) else Voices(gallery, system, jobs=jobs, progress=progress)
    )
    with opened as voices:
        matcher = voices.matcher if name_talkers and not voices.is_empty else None
        if matcher:
            matcher.recogniser.warn_if_uncalibrated()
        elif name_talkers and isinstance(gallery, str | os.PathLike):
            log.info("Nobody is enrolled in %s, so no talker is named", voices.path)
        recogniser = voices.matcher.recogniser if matcher or method == "neural" else None
        if resume is not None:
            registry.check_chosen(recogniser, resume)
        job = TurnsJob(recogniser, picked.from_anywhere() if cluster else picked, method, speakers, bool(matcher))
        if not (is_batch or cluster):
            job = replace(job, jobs=jobs, progress=progress)

        def conclude(task: Task, heard: HeardTurns) -> list[Diarization]:
            if not heard.tracks:
                log.warning("%s: no speech found", task.file)
            named = _name(task.file, heard.tracks, matcher, false_accept)
            result = _describe(task.file, named, picked.span[0] if picked.span else 0, heard.seconds, method)
            tracks = _with_sound(heard.tracks, task, picked) if extract is not None else []
            return [writer.write(result, tracks, task.stem)]

        def settings() -> dict[str, object]:
            folders = [each and Path(each).resolve() for each in (rttm, extract, output)]
            options = {"speakers": speakers, "method": method, "false_accept": false_accept, "formats": formats}
            people = matcher.digest() if matcher else None
            return settings_of("diarize", recogniser, people, picked, folders=folders, **options)

        as_task = or_failure(partial(_as_task, is_read_twice=extract is not None))
        pairs = zip(expanded, writer.stems, strict=True)
        items = [as_task(each if isinstance(each, Failure) else (each, stem)) for each, stem in pairs]
        batch = Batch(job, conclude, count_cores(jobs), cluster)
        report = partial(progress if is_batch else ignore_progress, "Diarizing")
        with journal_at(resume, settings) as journal:
            yield from resumed(batch, items, journal, _from_json, report)


def _check_outside(extract: PathLike, files: Sequence[Source]) -> None:
    target = Path(extract).resolve()
    for file in files:
        if is_folder(file) and target.is_relative_to(Path(file).resolve()):
            cause = f"it lies in {os.fspath(file)}, so a resumed run would take the extracted speech for recordings"
            raise FileError(extract, f"{cause}; extract to a folder outside it")


def _as_task(item: tuple[Source, str], is_read_twice: bool) -> Task:
    source, stem = item
    if is_read_twice and ((name := name_of(source)) == STANDARD_INPUT or is_pipe(name)):
        return Task.of(open_content(name), stem)
    return Task.of(source, stem)


def _with_sound(tracks: Sequence[HeardTrack], task: Task, pick: Pick) -> list[Track]:
    """The file is opened again, since another process may have heard it."""
    sounds = microphones(inputs.load_usable(task.source, pick))
    return [Track(each.label, each.spans, each.clean, sounds[each.microphone]) for each in tracks]


def _from_json(fields: dict[str, Any], file: str) -> Diarization:
    turns = tuple(Turn(**each | {"file": file}) for each in fields["turns"])
    talkers = tuple(Participant(**each | {"clean": tuple(map(tuple, each["clean"]))}) for each in fields["talkers"])
    return replace(Diarization(**fields), file=file, turns=turns, talkers=talkers)


@dataclass(frozen=True)
class _Named:
    track: HeardTrack
    speaker: str
    llr: float | None


def _name(file: str, tracks: list[HeardTrack], matcher: Matcher | None, false_accept: float) -> list[_Named]:
    """Of two people in one conversation who both resemble an enrolled voice, only the likelier gets the name."""
    best: dict[tuple[object, str], tuple[Identification, HeardTrack]] = {}
    for track in tracks if matcher else ():
        assert matcher and track.evidence
        stream = track.stream
        answer = matcher.identify(file, track.channel, stream, track.evidence, false_accept)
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
        track = each.track
        place = track.channel, track.stream.ssrc if track.stream else None
        turns += [Turn(file, *span, each.speaker, track.label, *place) for span in in_file(track.spans)]
        spoken = runs.seconds_in(track.spans)
        talkers.append(Participant(each.speaker, track.label, each.llr, spoken, in_file(track.clean), *place))
    turns.sort(key=lambda turn: (turn.start, turn.end))
    return Diarization(file, tuple(turns), tuple(talkers), round(offset + seconds, 3), method)
