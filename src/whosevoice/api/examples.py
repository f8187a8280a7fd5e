"""Labelled recordings, as training and calibration take them."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from whosevoice.api import inputs, lists
from whosevoice.api.lists import Labelled
from whosevoice.errors import FileError, file_errors
from whosevoice.media import transcripts
from whosevoice.media.recording import Line, Recording
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted, ignore_progress
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import calibrating
from whosevoice.training.augment import RATE
from whosevoice.training.calibrating import Example
from whosevoice.training.classical.background import Item
from whosevoice.training.versions import N_WHOLE_VERSIONS, versions
from whosevoice.types import Floats

T = TypeVar("T")

MAX_SECONDS_OF_A_RECORDING = 180

_WORDS_OF_A_CROP = 7

log = logging.getLogger("whosevoice")


def read_enough(data: lists.PathLike) -> list[Labelled]:
    """Where the sessions named are too few to compare, every recording counts as a session of its own."""
    rows = list({row.path: row for row in lists.read_speakers(data)}.values())
    if len(calibrating.repeated_speakers([session_of(row) for row in rows])) < calibrating.MIN_SPEAKERS:
        rows = [replace(row, session=None) for row in rows]
    check_enough(data, [session_of(row) for row in rows])
    return rows


def check_enough(data: lists.PathLike, sessions: Sequence[tuple[str, str]]) -> None:
    if (n_repeated := len(calibrating.repeated_speakers(sessions))) < calibrating.MIN_SPEAKERS:
        raise FileError(
            data,
            f"at least {calibrating.MIN_SPEAKERS} speakers need speech in two or more recordings, and {n_repeated}"
            " have it; 30 or more, each recorded on several days, make a calibration trustworthy",
        )


def having_learnt(recogniser: Recogniser, rows: Sequence[Labelled]) -> Recogniser:
    return replace(recogniser, taught=recogniser.taught | set(map(_digest, rows)))


def new_to(recogniser: Recogniser, rows: Sequence[Labelled], data: lists.PathLike) -> Sequence[Labelled]:
    """Without the speakers that it has learnt from, whose scores are unlike anyone else's."""
    if not (known := {row.speaker for row in rows if recogniser.taught and _digest(row) in recogniser.taught}):
        return rows
    kept = [row for row in rows if row.speaker not in known]
    if len(calibrating.repeated_speakers([session_of(row) for row in kept])) < calibrating.MIN_SPEAKERS:
        raise FileError(
            data, f"{recogniser.name} has learnt from {len(known)} of these speakers; calibrate it on others"
        )
    log.warning("Leaving out the %d speakers that %s has learnt from", len(known), recogniser.name)
    return kept


def _digest(row: Labelled) -> str:
    with file_errors(row.path), Path(row.path).open("rb") as binary:
        return hashlib.file_digest(binary, "sha256").hexdigest()[:12]


def session_of(row: Labelled) -> tuple[str, str]:
    return row.speaker, row.session or row.path


def read_samples(row: Labelled) -> Floats:
    return inputs.load_one(row.path, inputs.Pick(span=(0, MAX_SECONDS_OF_A_RECORDING))).samples(RATE)


def read_transcript(row: Labelled) -> list[Line] | None:
    return [Line(row.text)] if row.text else transcripts.transcript_beside(row.path)


def as_item(row: Labelled) -> Item:
    return Item(row.speaker, partial(read_samples, row), partial(read_transcript, row))


def hear_examples(
    recogniser: Recogniser, rows: Sequence[Labelled], jobs: int | None, progress: Progress = ignore_progress
) -> list[Example]:
    def hear(row: Labelled, samples: Floats, rng: np.random.Generator) -> Example | None:
        if len(samples) <= RATE // 2:
            return None
        heard = [recogniser.extract(_with_words(each, row, at)) for at, each in enumerate(versions(samples, rng))]
        return Example(*session_of(row), heard) if heard[0].is_enough else None

    return hear_rows(hear, rows, jobs, progress)


def hear_rows(
    hear: Callable[[Labelled, Floats, np.random.Generator], T | None],
    rows: Sequence[Labelled],
    jobs: int | None,
    progress: Progress,
) -> list[T]:
    """`hear` gives None for too little speech."""

    def hear_one(index: int) -> T | None:
        if (heard := hear(rows[index], read_samples(rows[index]), np.random.default_rng([0, index]))) is None:
            log.warning("%s: too little speech, so it is left out", rows[index].path)
        return heard

    results = counted(ordered_map(hear_one, range(len(rows)), jobs), len(rows), "Listening", progress)
    return [each for each in results if each is not None]


def _with_words(version: Recording, row: Labelled, index: int) -> Recording:
    def transcript() -> list[Line] | None:
        if (lines := read_transcript(row)) is None or index < N_WHOLE_VERSIONS:
            return lines
        return [Line(" ".join(" ".join(line.text for line in lines).split()[:_WORDS_OF_A_CROP]))]

    return replace(version, transcript=transcript)
