"""RTTM files and their key, to the diarization error rate."""

import logging
import math
import os
from dataclasses import dataclass
from pathlib import Path

from whosevoice.api.lists import PathLike
from whosevoice.diarization import names
from whosevoice.diarization.formats import rttm
from whosevoice.errors import Error, FileError, file_errors
from whosevoice.media.excerpts import Span
from whosevoice.text import read_text

MAX_LABELS = 1000

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class TurnEvaluation:
    """`der` and its three parts are fractions of `speech_seconds`, the key's speech that was scored."""

    der: float
    missed: float
    false_alarm: float
    confusion: float
    speech_seconds: float
    files: int
    files_counted_right: int
    collar: float
    overlap_scored: bool


def holds_turns(path: PathLike) -> bool:
    """Whether a key is RTTM, and not a trial list."""
    if os.path.isdir(path) or Path(path).suffix.lower() == ".rttm":  # noqa: PTH112 (never raises)
        return True
    with file_errors(path):
        if not Path(path).is_file():  # a pipe can be read only once
            return False
        with Path(path).open("rb") as binary:
            head = binary.read(4096).replace(b"\0", b"")
    return b"SPEAKER" in head and b"<NA>" in head


def evaluate_turns(found: PathLike, key: PathLike, collar: float = 0.25, skip_overlap: bool = False) -> TurnEvaluation:
    """Each is an RTTM file or a folder of them. `collar` is the seconds unscored on each side of a true boundary."""
    from whosevoice.diarization.measures import Errors, count_errors

    if not 0 <= collar < math.inf:
        raise Error(f"the collar must be 0 or more seconds, not {collar:g}")
    references, guesses = _read(key), _read(found)
    if len(references) == len(guesses) == 1 and references.keys() != guesses.keys():
        log.warning("Scoring the turns of %s against those of %s", *guesses, *references)
        guesses = dict(zip(references, guesses.values(), strict=True))
    if missing := [name for name in references if name not in guesses]:
        raise FileError(found, f"it has no turns for {len(missing)} of the key's recordings, such as {missing[0]}")
    if unscored := [name for name in guesses if name not in references]:
        log.warning("%d recordings are not in the key and are not scored, such as %s", len(unscored), unscored[0])
    errors = sum(
        (count_errors(turns, guesses[name], collar, skip_overlap) for name, turns in references.items()), Errors()
    )
    if not errors.speech:
        raise FileError(key, "it has no speech to score")
    return TurnEvaluation(
        der=errors.rate,
        missed=errors.missed / errors.speech,
        false_alarm=errors.false_alarm / errors.speech,
        confusion=errors.confusion / errors.speech,
        speech_seconds=round(errors.speech, 3),
        files=len(references),
        files_counted_right=sum(len(turns) == len(guesses[name]) for name, turns in references.items()),
        collar=collar,
        overlap_scored=not skip_overlap,
    )


def _read(given: PathLike) -> dict[str, dict[str, list[Span]]]:
    """Turns by recording and speaker. An empty file says that nobody talks in the recording of its name."""
    paths = [Path(given)]
    with file_errors(given):
        if Path(given).is_dir():
            listed = sorted(Path(given).iterdir())
            paths = [path for path in listed if path.suffix.lower() == ".rttm" and not path.name.startswith(".")]
    if not paths:
        raise FileError(given, "the folder holds no .rttm files")
    recordings: dict[str, dict[str, list[Span]]] = {}
    for path in paths:
        lines = rttm.read(read_text(path), path)
        in_file: dict[str, dict[str, list[Span]]] = {} if lines else {names.as_field(path.stem): {}}
        for line in lines:
            speakers = in_file.setdefault(line.file, {})
            if line.end > line.start:
                speakers.setdefault(line.speaker, []).append((line.start, line.end))
            if len(speakers) > MAX_LABELS:
                raise FileError(path, f"{line.file} has more than {MAX_LABELS} speakers, the limit")
        if repeated := sorted(in_file.keys() & recordings.keys()):
            raise FileError(path, f"it holds turns of {repeated[0]}, and so does another file in its folder")
        recordings |= in_file
    return recordings
