"""Fits a system's back end and calibration to labelled recordings."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whosevoice.scoring.calibration import Quality, fit_calibration
from whosevoice.scoring.measures import Measures, measure
from whosevoice.systems.catalogue import CLASSIFIERS, PHRASE_SYSTEMS
from whosevoice.systems.classical.system import Classical
from whosevoice.systems.fusion import Fusion
from whosevoice.systems.normalised import Normalised
from whosevoice.systems.protocol import System
from whosevoice.systems.recogniser import Recogniser, quality_of
from whosevoice.training.versions import N_WHOLE_VERSIONS
from whosevoice.types import Evidence, Floats, Integers, Mask

MIN_SPEAKERS = 4

_MAX_ENROLLED, _MAX_NON_TARGETS = 1500, 400_000
_FEWER_ENROLLED = {
    **dict.fromkeys(("gmm-ubm", "pitch-gmm", "mitll"), 900),
    "svm-gmm": 400,
    **dict.fromkeys((*PHRASE_SYSTEMS, *CLASSIFIERS), 100),
}
"""A trial of these takes a pass over the frames."""


@dataclass(frozen=True)
class Example:
    """One recording's evidence in each of its `versions`. Trials never compare two of one session."""

    speaker: str
    session: str
    versions: Sequence[Evidence]


@dataclass(frozen=True)
class Trials:
    scores: Floats
    is_target: Mask
    first: Quality
    second: Quality


def learn_back_end(system: System, examples: Sequence[Example]) -> System:
    return system.learn(*labelled_evidence(examples))


def labelled_evidence(examples: Sequence[Example]) -> tuple[list[Evidence], list[str]]:
    heard = [(each, example.speaker) for example in examples for each in example.versions if each.is_enough]
    return [each for each, _ in heard], [speaker for _, speaker in heard]


def calibrate(recogniser: Recogniser, examples: Sequence[Example], *, adapt: bool) -> tuple[Recogniser, Measures]:
    """With `adapt`, the back end learns too, and each half of the speakers is scored by what the other taught."""
    system, rng, kinds = recogniser.system, np.random.default_rng(0), [recogniser.kind]
    if adapt:
        halves = _halves(examples)
        parts = [draw_trials(learn_back_end(system, b), a, rng, kinds) for a, b in (halves, halves[::-1])]
        trials, system = join_trials(parts), learn_back_end(system, examples)
    else:
        trials = draw_trials(system, examples, rng, kinds)
    return fit_to_trials(replace(recogniser, system=system), trials)


def fit_to_trials(recogniser: Recogniser, trials: Trials) -> tuple[Recogniser, Measures]:
    is_lopsided = recogniser.kind in CLASSIFIERS or isinstance(recogniser.system, Classical | Fusion | Normalised)
    calibration = fit_calibration(trials.scores, trials.is_target, trials.first, trials.second, is_lopsided)
    measures = measure(calibration.apply(trials.scores, trials.first, trials.second).llrs, trials.is_target)
    return replace(recogniser, calibration=calibration), measures


def repeated_speakers(sessions: Sequence[tuple[str, str]]) -> list[str]:
    """Those with more than one session, given pairs of speaker and session."""
    counts = Counter(speaker for speaker, _ in set(sessions))
    return sorted(speaker for speaker, count in counts.items() if count > 1)


def _halves(examples: Sequence[Example]) -> list[list[Example]]:
    """Speakers with several sessions are dealt out first, so that both halves have target trials."""
    repeated = repeated_speakers([(each.speaker, each.session) for each in examples])
    first = set([*repeated, *sorted({each.speaker for each in examples} - set(repeated))][::2])
    return [[each for each in examples if (each.speaker in first) == wanted] for wanted in (True, False)]


def draw_trials(
    system: System,
    examples: Sequence[Example],
    rng: np.random.Generator,
    kinds: Sequence[str] = (),
    score: Callable[[Any, Sequence[Evidence]], Floats] | None = None,
) -> Trials:
    """Target trials across sessions, and non-target trials against the more similar half of the others.

    A stranger who is mistaken for someone sounds like them; at the least, they share a gender. `score` may
    stand in for the system's own, and give several scores for each trial along a last axis.
    """
    sides = _sides(examples)
    speakers, sessions = (
        np.unique(column, return_inverse=True)[1] for column in zip(*(key for key, _ in sides), strict=True)
    )
    most = min((_FEWER_ENROLLED.get(kind, _MAX_ENROLLED) for kind in kinds), default=_MAX_ENROLLED)
    enrolled, probed = (rng.permutation(len(sides))[:limit] for limit in (most, 2 * most))
    voices, probes = [sides[index][1] for index in enrolled], [system.combine(sides[index][1]) for index in probed]
    scores = (score or system.score)(system.voiceprints(voices), probes)
    overall = np.nansum(np.atleast_3d(scores), axis=2)
    rows, columns = speakers[probed, None], speakers[enrolled]
    targets = np.flatnonzero((rows == columns) & (sessions[probed, None] != sessions[enrolled]))
    non_targets = rng.permutation(np.flatnonzero(similar_strangers(overall, rows, columns)))[:_MAX_NON_TARGETS]
    chosen = np.concatenate([targets, non_targets])
    row, column = np.unravel_index(chosen, overall.shape)
    first, second = quality_of(voices)[column], quality_of([[each] for each in probes])[row]
    return Trials(scores[row, column], np.arange(len(chosen)) < len(targets), first, second)


def _sides(examples: Sequence[Example]) -> list[tuple[tuple[str, str], list[Evidence]]]:
    """Every version alone, then runs of a session's whole recordings, which stand for long ones."""
    sides = []
    runs: dict[tuple[tuple[str, str], int, str], list[Evidence]] = {}
    for example in examples:
        key = (example.speaker, example.session)
        for index, evidence in enumerate(example.versions):
            if evidence.is_enough:
                sides.append((key, [evidence]))
                if index < N_WHOLE_VERSIONS:
                    runs.setdefault((key, index, evidence.band), []).append(evidence)
    for (key, _, _), run in runs.items():
        sides += [(key, part) for part in (run[:3], run[3:], run[:20]) if 1 < len(part) <= 20]
    return sides


def similar_strangers(scores: Floats, rows: Integers, columns: Integers) -> Mask:
    """The trials of the more similar half of the pairs of strangers. The speakers are broadcast against the scores."""
    n_speakers = max(rows.max(), columns.max()) + 1
    pairs, inverse = np.unique(rows * n_speakers + columns, return_inverse=True)
    inverse = inverse.reshape(scores.shape)
    means = np.bincount(inverse.ravel(), scores.ravel()) / np.bincount(inverse.ravel())
    strangers = pairs // n_speakers != pairs % n_speakers
    return (strangers & (means >= np.median(means[strangers])))[inverse]


def join_trials(parts: Sequence[Trials]) -> Trials:
    def qualities(sides: list[Quality]) -> Quality:
        return Quality(
            np.concatenate([each.seconds for each in sides]), np.concatenate([each.narrow for each in sides])
        )

    return Trials(
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.is_target for part in parts]),
        qualities([part.first for part in parts]),
        qualities([part.second for part in parts]),
    )
