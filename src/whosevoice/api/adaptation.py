"""A system's likelihood ratios, adapted to unlabelled recordings like the user's own."""

import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from whosevoice.api import inputs, lists
from whosevoice.api.inputs import Pick, PickOptions, or_failure, raising
from whosevoice.api.jobs import TalkersJob
from whosevoice.api.results import SavedSystem
from whosevoice.archive.screening import Scorer, Subset
from whosevoice.errors import Error, ModelError
from whosevoice.media.sources import Source
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted, ignore_progress
from whosevoice.scoring.decisions import FALSE_ACCEPT, Rule
from whosevoice.scoring.reference import MAX_VOICES
from whosevoice.systems import registry
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence

MIN_VOICES = 3
MAX_FILES = 4 * MAX_VOICES

_LEAST_SECONDS = 2


def adapt(
    files: Source | Iterable[Source],
    output: lists.PathLike,
    *,
    system: lists.PathLike | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
    **pick: Unpack[PickOptions],
) -> SavedSystem:
    """Saves a system that weighs every trial against the voices in these recordings, in a new folder.

    They need no labels, may repeat people, and may be conversations. Ten different voices are enough.
    """
    registry.check_new_folder(output)
    recogniser = replace(registry.load(system), reference=())
    registry.check_chosen(recogniser, output)
    if recogniser.calibration is None:
        raise ModelError(recogniser.calibration_advice)
    job, work = TalkersJob(recogniser, Pick(**pick)), inputs.expand(files)  # type: ignore[arg-type]
    work = [work[at] for at in np.unique(np.linspace(0, len(work) - 1, min(len(work), MAX_FILES)).round().astype(int))]

    def talkers_of(source: Source) -> list[Evidence]:
        found = (talker.evidence for part in job.split(source) for talker in job.hear(part).talkers)
        return [each for each in found if each.speech_seconds >= _LEAST_SECONDS]

    found = counted(ordered_map(or_failure(talkers_of), work, jobs), len(work), "Listening", progress)
    by_file = list(raising(found))
    voices = distinct_voices(recogniser, [each for talkers in by_file for each in talkers])
    if len(voices) < MIN_VOICES:
        raise Error(
            f"adapting needs at least {MIN_VOICES} different voices with {_LEAST_SECONDS} s of speech each, and"
            f" {len(voices)} were found; give recordings of ten people or more"
        )
    registry.save(replace(recogniser, reference=voices), output)
    return SavedSystem(os.fspath(output), recogniser.name, len(voices), sum(map(bool, by_file)), None, None)


def distinct_voices(recogniser: Recogniser, talkers: Sequence[Evidence]) -> tuple[Evidence, ...]:
    """A sample in which nobody matches another, or an agent who is in every call would be half the population."""
    talkers = sorted(talkers, key=lambda each: zlib.crc32(each.values.tobytes()))[:MAX_FILES]
    if not talkers:
        return ()
    sample, everyone = (
        Subset(recogniser.voiceprints([[each] for each in some]), np.arange(len(some)))
        for some in (talkers[:MAX_VOICES], talkers)
    )
    scorer, rule, kept, matched = (
        Scorer(recogniser, sample, are_named=False),
        Rule(FALSE_ACCEPT),
        list[Evidence](),
        set[int](),
    )
    for place, talker in enumerate(talkers):
        if place not in matched and len(kept) < MAX_VOICES:
            kept.append(talker)
            matched |= {each.place for each in scorer.best(talker, everyone, len(talkers)) if rule.accepts(each.llr)}
    return tuple(kept)
