"""Systems fitted to the user's own recordings."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whosevoice.api import inputs, lists
from whosevoice.api.lists import Labelled
from whosevoice.api.results import SavedSystem
from whosevoice.errors import FileError, ModelError
from whosevoice.parallel import count_cores, ordered_map
from whosevoice.progress import Progress, counted, ignore_progress
from whosevoice.systems import registry
from whosevoice.systems.catalogue import PHRASE_SYSTEMS
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import calibrating
from whosevoice.training.augment import RATE
from whosevoice.training.calibrating import Example
from whosevoice.training.versions import versions
from whosevoice.types import Floats

MAX_SECONDS_OF_A_RECORDING = 180

_HELD_OUT_EVERY = 4

log = logging.getLogger("whosevoice")


def calibrate(
    data: lists.PathLike,
    output: lists.PathLike,
    *,
    system: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> SavedSystem:
    """Fits a system's back end and likelihood ratios to labelled recordings, and saves it in a new folder."""
    registry.check_new_folder(output)
    rows = _read_enough(data)
    recogniser = registry.load(system)
    fit = _calibrate_phrases if recogniser.kind in PHRASE_SYSTEMS else _calibrate_and_save
    return fit(recogniser, rows, data, output, jobs, progress)


def train(
    system: str,
    data: lists.PathLike,
    output: lists.PathLike,
    *,
    steps: int | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> SavedSystem:
    """Trains a network from nothing on most of the speakers, and calibrates it on the others."""
    if system not in ("compact", "coded"):
        raise ModelError(f"{system}: only compact and coded can be trained; `calibrate` fits any system's back end")
    try:
        from whosevoice.training.speakers import train_recogniser
    except ModuleNotFoundError as error:
        raise ModelError(f'training needs {error.name}; in a checkout, run: pip install ".[train]"') from None
    registry.check_new_folder(output)
    rows = _read_enough(data)
    repeated = calibrating.repeated_speakers([_session(row) for row in rows])
    held_out = set(repeated[: max(len(repeated) // _HELD_OUT_EVERY, calibrating.MIN_SPEAKERS)])
    taught = [row for row in rows if row.speaker not in held_out]
    if len({row.speaker for row in taught}) < 2:
        raise FileError(data, f"training needs two speakers or more besides the {len(held_out)} kept to calibrate")
    speech = [
        (row.speaker, samples) for row, samples in zip(taught, ordered_map(read_samples, taught, jobs), strict=True)
    ]
    recogniser = train_recogniser(system, speech, [], steps, count_cores(jobs), progress)
    calibration_rows = [row for row in rows if row.speaker in held_out]
    saved = _calibrate_and_save(recogniser, calibration_rows, data, output, jobs, progress)
    return replace(saved, speakers=len({row.speaker for row in rows}), recordings=len(rows))


def read_samples(row: Labelled) -> Floats:
    return inputs.load_one(row.path, inputs.Pick(span=(0, MAX_SECONDS_OF_A_RECORDING))).samples(RATE)


def hear_examples(
    recogniser: Recogniser, rows: Sequence[Labelled], jobs: int | None, progress: Progress = ignore_progress
) -> list[Example]:
    def hear(index: int) -> Example:
        row, rng = rows[index], np.random.default_rng([0, index])
        samples = read_samples(row)
        evidence = [recogniser.extract(each) for each in versions(samples, rng)] if len(samples) > RATE // 2 else []
        return Example(*_session(row), evidence)

    examples = []
    heard = counted(ordered_map(hear, range(len(rows)), jobs), len(rows), "Listening", progress)
    for row, example in zip(rows, heard, strict=True):
        if example.versions and example.versions[0].is_enough:
            examples.append(example)
        else:
            log.warning("%s: too little speech, so it is left out", row.path)
    return examples


def _session(row: Labelled) -> tuple[str, str]:
    return row.speaker, row.session or row.path


def _read_enough(data: lists.PathLike) -> list[Labelled]:
    """Where the sessions named are too few to compare, every recording counts as a session of its own."""
    rows = list({row.path: row for row in lists.read_speakers(data)}.values())
    if len(calibrating.repeated_speakers([_session(row) for row in rows])) < calibrating.MIN_SPEAKERS:
        rows = [replace(row, session=None) for row in rows]
    _check_enough(data, [_session(row) for row in rows])
    return rows


def _check_enough(data: lists.PathLike, sessions: Sequence[tuple[str, str]]) -> None:
    if (n_repeated := len(calibrating.repeated_speakers(sessions))) < calibrating.MIN_SPEAKERS:
        raise FileError(
            data,
            f"at least {calibrating.MIN_SPEAKERS} speakers need speech in two or more recordings, and {n_repeated}"
            " have it; 30 or more, each recorded on several days, make a calibration trustworthy",
        )


def _calibrate_and_save(
    recogniser: Recogniser,
    rows: Sequence[Labelled],
    data: lists.PathLike,
    output: lists.PathLike,
    jobs: int | None,
    progress: Progress,
) -> SavedSystem:
    examples = hear_examples(recogniser, rows, jobs, progress)
    _check_enough(data, [(each.speaker, each.session) for each in examples])
    fitted, measures = calibrating.calibrate(recogniser, examples, adapt=True)
    registry.save(fitted, output)
    n_speakers = len({each.speaker for each in examples})
    return SavedSystem(os.fspath(output), recogniser.name, n_speakers, len(examples), measures.eer, measures.cllr)


def _calibrate_phrases(
    recogniser: Recogniser,
    rows: Sequence[Labelled],
    data: lists.PathLike,
    output: lists.PathLike,
    jobs: int | None,
    progress: Progress,
) -> SavedSystem:
    from whosevoice.training import phrases  # loads Numba

    def hear(index: int) -> phrases.Take | None:
        row, rng = rows[index], np.random.default_rng([0, index])
        take = phrases.hear_take(recogniser.system, *_session(row), read_samples(row), rng)
        if take is None:
            log.warning("%s: too little speech, so it is left out", row.path)
        return take

    if len(rows) > phrases.MAX_RECORDINGS:
        raise FileError(data, f"{recogniser.name} calibrates on at most {phrases.MAX_RECORDINGS} recordings")
    heard = counted(ordered_map(hear, range(len(rows)), jobs), len(rows), "Listening", progress)
    if not (shared := phrases.shared_phrases([take for take in heard if take])):
        raise FileError(
            data,
            f"{recogniser.name} needs a phrase that at least {calibrating.MIN_SPEAKERS} speakers each say in two or"
            " more recordings, and none was found; an impostor is someone else who says the same words",
        )
    fitted, measures = phrases.calibrate(recogniser, shared)
    registry.save(fitted, output)
    speakers = [each.speaker for phrase in shared for each in phrase]
    return SavedSystem(
        os.fspath(output), recogniser.name, len(set(speakers)), len(speakers), measures.eer, measures.cllr
    )
