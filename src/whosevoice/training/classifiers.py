"""Sets up and calibrates the neuro-fuzzy systems, which fit a classifier for every side that they enrol."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.scoring.measures import Measures
from whosevoice.systems.classifiers import ClassifierSystem
from whosevoice.systems.recogniser import Recogniser, quality_of
from whosevoice.training import calibrating
from whosevoice.training.calibrating import Example, Trials
from whosevoice.training.versions import N_WHOLE_VERSIONS
from whosevoice.types import Evidence, Integers

_MAX_ENROLLED = 208
_ENROLLED_RUNS, _PROBE_RUNS = (1, 1, 3, 6), (1, 1, 1, 1, 1, 3)
_MAX_SPEAKERS = 52


def configure(recogniser: Recogniser, chain: str) -> Recogniser:
    """The same classifier behind other reduction steps. It has no calibration until it is given one."""
    system = recogniser.system
    if not isinstance(system, ClassifierSystem):
        raise ModelError(f"{recogniser.name} is not one of the neuro-fuzzy classifiers, so it has no reduction steps")
    steps = replace(system.settings, chain=chain).steps
    settings = replace(system.settings, chain=",".join(map(str, steps)) or "none")
    return replace(recogniser, system=ClassifierSystem(settings, system.packed_cohort), calibration=None)


def calibrate(recogniser: Recogniser, examples: Sequence[Example]) -> tuple[Recogniser, Measures]:
    """On a sample of the trials, which stays small however many examples there are."""
    rng, system = np.random.default_rng(0), recogniser.system
    speakers, n_enrolled = _speakers(examples, rng), min(2 * len(examples), _MAX_ENROLLED)
    voices, voice_keys = _draw_sides(speakers, n_enrolled, _ENROLLED_RUNS, rng)
    runs, probe_keys = _draw_sides(speakers, 2 * n_enrolled, _PROBE_RUNS, rng)
    probes = [system.combine(run) for run in runs]
    scores = system.score(system.voiceprints(voices), probes)
    same_speaker, same_session = np.moveaxis(probe_keys[:, None] == voice_keys, -1, 0)
    are_similar = calibrating.similar_strangers(scores, probe_keys[:, :1], voice_keys[:, 0])
    row, column = np.nonzero(same_speaker & ~same_session | are_similar)
    first, second = quality_of(voices)[column], quality_of([[probe] for probe in probes])[row]
    return calibrating.fit_to_trials(recogniser, Trials(scores[row, column], same_speaker[row, column], first, second))


def _speakers(examples: Sequence[Example], rng: np.random.Generator) -> list[list[list[Example]]]:
    """Each speaker's sessions. Those with several come first, and few enough that a speaker often meets themself."""
    grouped: dict[str, dict[str, list[Example]]] = {}
    for index in rng.permutation(len(examples)):
        example = examples[index]
        grouped.setdefault(example.speaker, {}).setdefault(example.session, []).append(example)
    return [list(each.values()) for each in sorted(grouped.values(), key=lambda each: len(each) < 2)[:_MAX_SPEAKERS]]


def _draw_sides(
    speakers: Sequence[Sequence[Sequence[Example]]], n_sides: int, run_lengths: Sequence[int], rng: np.random.Generator
) -> tuple[list[list[Evidence]], Integers]:
    """Runs of one session's recordings in one version, and the number of each run's speaker and session."""
    sides, keys = [], []
    for turn in range(n_sides):
        speaker = turn % len(speakers)
        session = int(rng.integers(len(speakers[speaker])))
        recordings = speakers[speaker][session]
        version = rng.integers(len(recordings[0].versions))
        length = rng.choice(run_lengths) if version < N_WHOLE_VERSIONS else 1
        run = (recordings[index].versions[version] for index in rng.permutation(len(recordings))[:length])
        if side := [each for each in run if each.is_enough]:
            sides.append(side)
            keys.append((speaker, session))
    return sides, np.array(keys)
