"""Correcting what `diarize` found, and saving or enrolling a talker's clean speech from the corrected turns."""

import itertools
import math
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from whosevoice.api import inputs
from whosevoice.api.inputs import Pick
from whosevoice.api.results import Enrolment
from whosevoice.api.voices import Voices
from whosevoice.diarization import runs
from whosevoice.diarization.extraction import write_speech
from whosevoice.diarization.formats import rttm
from whosevoice.diarization.results import Diarization, Participant, Turn
from whosevoice.diarization.tracks import MARGIN_SECONDS, prefix_of, source_prefix
from whosevoice.errors import Error, FileError
from whosevoice.gallery.speakers import clean_name
from whosevoice.media.excerpts import Span
from whosevoice.media.recording import Recording
from whosevoice.media.sources import Source, name_of

_LATEST_SECONDS = 1e9
_LABEL = re.compile(r"((ssrc|channel)\d{1,10}(\.\d{1,9})?-)?talker\d{1,9}(-\d{1,9})?", re.ASCII)


def check_diarization(result: Diarization) -> Diarization:
    """For a result that has been in other hands, such as one read from JSON."""
    people = {(each.speaker, each.talker, each.ssrc) for each in result.talkers}
    labels = {each.talker for each in result.talkers}
    if len(labels) < len(result.talkers) or not all(map(_LABEL.fullmatch, labels)):
        raise Error("each talker must have a label of their own, of the kind that `diarize` gives")
    if any((turn.speaker, turn.talker, turn.ssrc) not in people for turn in result.turns):
        raise Error("each turn must have the speaker, talker and ssrc of one of the talkers")
    spans = [(0.0, result.seconds), *_spans(result.turns), *(span for each in result.talkers for span in each.clean)]
    numbers = [number for each in result.talkers for number in (each.seconds, each.llr or 0)]
    if not (all(0 <= start <= end < _LATEST_SECONDS for start, end in spans) and all(map(math.isfinite, numbers))):
        raise Error("numbers must be finite, and times must run forward from 0 or later")
    if any(a[1] > b[0] for each in result.talkers for a, b in itertools.pairwise(each.clean)):
        raise Error("a talker's clean spans must be in order, and must not overlap")
    return result


def move_turn(result: Diarization, turn: int, talker: str | None = None) -> Diarization:
    """Gives `result.turns[turn]` to another talker of its channel or stream, or with None to a new one.

    It becomes their clean speech, except in and around other people's turns. Whoever has no turn left is dropped.
    """
    if not 0 <= turn < len(result.turns):
        raise Error(f"there is no turn {turn}; they count from 0, and there are {len(result.turns)}")
    moved = result.turns[turn]
    giver, prefix = _find(result, moved.talker), prefix_of(moved.talker)
    taker = _newcomer(result, giver) if talker is None else _find(result, talker)
    if taker == giver:
        return result
    if prefix_of(taker.talker) != prefix:
        raise Error(f"{taker.talker} talks in another channel or stream than that turn")

    span = (moved.start, moved.end)
    rest = [*result.turns[:turn], *result.turns[turn + 1 :]]
    others = [each for each in rest if each.talker != taker.talker]
    taken = runs.subtract([span, *_spans(each for each in rest if each.talker == taker.talker)], [])
    near = _widened(_spans(each for each in others if prefix_of(each.talker) == prefix))
    clean = runs.subtract([*taker.clean, *runs.subtract([span], near)], [])
    taker = replace(taker, seconds=runs.seconds_in(taken), clean=tuple(clean))
    kept = _spans(each for each in others if each.talker == giver.talker)
    giver = replace(giver, seconds=runs.seconds_in(kept), clean=tuple(runs.subtract(giver.clean, _widened([span]))))

    turns = sorted([*others, *_turns_of(taker, taken, result.file)], key=lambda each: (each.start, each.end))
    talkers = {each.talker: each for each in (*result.talkers, giver, taker)}
    if not kept:
        del talkers[giver.talker]
    return replace(result, turns=tuple(turns), talkers=tuple(talkers.values()))


def name_talker(result: Diarization, talker: str, name: str) -> Diarization:
    """Changes only the result. The name is the caller's word, so it has no `llr`."""
    named = replace(_find(result, talker), speaker=clean_name(name), llr=None)
    turns = (replace(each, speaker=named.speaker) if each.talker == talker else each for each in result.turns)
    talkers = (named if each.talker == talker else each for each in result.talkers)
    return replace(result, turns=tuple(turns), talkers=tuple(talkers))


def extract_talker(
    file: Source,
    result: Diarization,
    talker: str,
    output: str | os.PathLike[str],
    payload_types: Mapping[int, str] | None = None,
) -> None:
    """Saves a talker's clean speech from `file`, whose turns are `result`, as `diarize --extract` does."""
    who = _find(result, talker)
    recording, _ = _source_of(file, who, payload_types)
    write_speech(recording, {Path(output): who.clean}, inputs=[file])


def enroll_talker(
    voices: Voices,
    name: str,
    file: Source,
    result: Diarization,
    talker: str,
    payload_types: Mapping[int, str] | None = None,
) -> Enrolment:
    """Enrols a talker's clean speech from `file`, whose turns are `result`."""
    who = replace(_find(result, talker), speaker=talker)
    _, pick = _source_of(file, who, payload_types)
    clean = replace(result, turns=tuple(_turns_of(who, who.clean, result.file)), talkers=(who,))
    with tempfile.TemporaryDirectory() as folder:
        turns = Path(folder, "clean.rttm")
        turns.write_text(rttm.write(clean, "clean"), "utf-8")
        [enrolment] = voices.enroll(name, file, **vars(replace(pick, talker=talker, turns=turns)))
    return enrolment


def _source_of(file: Source, who: Participant, payload_types: Mapping[int, str] | None) -> tuple[Recording, Pick]:
    """Where a talker is heard best. A channel is picked only if it must be, since that lets other channels leak in."""
    if not who.clean:
        raise FileError(name_of(file), f"{who.talker} never talks alone for long enough")
    place = (prefix_of(who.talker), who.channel)
    for channel in (None, who.channel):
        pick = Pick(channel, who.ssrc, payload_types=payload_types)
        found = inputs.load_usable(file, pick)
        if channel is None:
            found = [each for each in found if (source_prefix(each), each.channel) == place]
        if found:
            return found[0], pick
    raise FileError(name_of(file), f"it has no channel or stream that {who.talker} could be in")


def _find(result: Diarization, talker: str) -> Participant:
    for each in result.talkers:
        if each.talker == talker:
            return each
    raise Error(f"there is no talker {talker!r} in these turns")


def _newcomer(result: Diarization, beside: Participant) -> Participant:
    taken = {name for each in result.talkers for name in (each.talker, each.speaker)}
    labels = (f"{prefix_of(beside.talker)}talker{number}" for number in itertools.count(1))
    label = next(each for each in labels if each not in taken)
    return Participant(label, label, None, 0, (), beside.channel, beside.ssrc)


def _turns_of(who: Participant, spans: Iterable[Span], file: str) -> list[Turn]:
    return [Turn(file, start, end, who.speaker, who.talker, who.channel, who.ssrc) for start, end in spans]


def _spans(turns: Iterable[Turn]) -> list[Span]:
    return [(turn.start, turn.end) for turn in turns]


def _widened(spans: Iterable[Span]) -> list[Span]:
    return [(round(start - MARGIN_SECONDS, 3), round(end + MARGIN_SECONDS, 3)) for start, end in spans]
