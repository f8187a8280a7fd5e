"""Calibrates a pass-phrase system. Every trial compares one phrase, since an impostor may know it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from whosevoice.features import codec_frames
from whosevoice.learning.dtw import shrink
from whosevoice.media.recording import Recording, from_samples
from whosevoice.scoring.calibration import Quality
from whosevoice.scoring.measures import Measures
from whosevoice.systems.dtw import log_distances
from whosevoice.systems.protocol import System
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import augment
from whosevoice.training.augment import RATE
from whosevoice.training.calibrating import MIN_SPEAKERS, Example, Trials, fit_to_trials, repeated_speakers
from whosevoice.training.corpus import over_telephone
from whosevoice.types import Floats

MAX_RECORDINGS = 1000

_WORDING_ROWS = 96
_SAME_PHRASE_RATIO = 0.96  # strangers average 0.86 on one phrase, and 0.99 on different ones
_MAX_SPEAKERS_AT_ONCE = 50
_MAX_ROUNDS = 40
# Of the template and the test, in turn: 0 is a take as it is, and 1 its degraded version.
_VERSIONS = ((0, 0), (0, 1), (0, 0), (1, 1))
_TEMPLATE_COUNTS = (1, 4)


@dataclass(frozen=True)
class Take:
    """`wording` is what was said, as [n_rows, n_features] with the voice's own average taken out."""

    example: Example
    wording: Floats


def degrade(samples: Floats, rng: np.random.Generator) -> Recording:
    """The whole take, in a noisier room and over a telephone."""
    coloured = augment.equalise(samples, rng, 2)
    noisy = augment.mix(coloured, augment.coloured_noise(len(samples), rng), rng.uniform(20, 35))
    return over_telephone(augment.at_level(noisy, -26), rng)


def hear_take(system: System, speaker: str, session: str, samples: Floats, rng: np.random.Generator) -> Take | None:
    """None if there is too little speech."""
    recording = from_samples(samples, RATE)
    if not (evidence := system.extract(recording)).is_enough:
        return None
    degraded = system.extract(degrade(samples, rng))
    wording = np.concatenate([block.wording()[block.is_clear] for block in codec_frames.blocks(recording)])
    centred = wording - wording.mean(axis=0)
    example = Example(speaker, session, [evidence, degraded if degraded.is_enough else evidence])
    return Take(example, shrink(centred / np.sqrt(centred.std(axis=0) + 1e-6), _WORDING_ROWS))


def shared_phrases(takes: Sequence[Take]) -> list[list[Example]]:
    """The takes of each phrase that enough speakers repeat, found by their sound."""
    if len(takes) < 2:
        return []
    wordings = [take.wording for take in takes]
    ratios = np.zeros((len(takes), len(takes)))
    for index in range(1, len(takes)):
        ratios[index, :index] = np.exp(np.subtract(*log_distances(wordings[index], wordings[:index])))
    tree = hierarchy.linkage(squareform(ratios + ratios.T), "average")
    phrases = defaultdict(list)
    for take, label in zip(takes, hierarchy.fcluster(tree, _SAME_PHRASE_RATIO, "distance"), strict=True):
        phrases[label].append(take.example)
    return [phrase for phrase in phrases.values() if len(_repeaters(phrase)) >= MIN_SPEAKERS]


def calibrate(
    recogniser: Recogniser, phrases: Sequence[Sequence[Example]], n_trials: int = 30_000
) -> tuple[Recogniser, Measures]:
    """From about `n_trials` comparisons, shared evenly among the phrases."""
    rng = np.random.default_rng(0)
    parts = [_trials(recogniser.system, phrase, n_trials // len(phrases), rng) for phrase in phrases]
    # Templates add to a speaker's seconds of speech, but do not make the phrase any longer.
    trials = np.concatenate([part * [1, 1, count, 1] for part in parts for count in _TEMPLATE_COUNTS])
    first, second = (Quality(seconds, np.ones(len(trials), bool)) for seconds in trials.T[2:])
    return fit_to_trials(recogniser, Trials(trials[:, 0], trials[:, 1] == 1, first, second))


def _repeaters(phrase: Sequence[Example]) -> list[str]:
    return repeated_speakers([(each.speaker, each.session) for each in phrase])


def _trials(system: System, phrase: Sequence[Example], n_trials: int, rng: np.random.Generator) -> Floats:
    """Rows of score, 1 for a target, and each side's seconds. Strangers are the more similar half of the others."""
    speakers = rng.permutation(_repeaters(phrase))[:_MAX_SPEAKERS_AT_ONCE]
    by_speaker = [[each for each in phrase if each.speaker == speaker] for speaker in speakers]
    is_target, rounds = np.eye(len(speakers), dtype=bool), []
    for index in range(np.clip(n_trials // is_target.size, len(_VERSIONS), _MAX_ROUNDS)):
        versions = _VERSIONS[index % len(_VERSIONS)]
        templates, probes = (
            [each.versions[version] for each in side]
            for side, version in zip(zip(*_two_takes_each(by_speaker, rng), strict=True), versions, strict=True)
        )
        scores = system.score(system.voiceprints([[each] for each in templates]), probes)
        seconds = np.meshgrid(*([each.speech_seconds for each in side] for side in (templates, probes)))
        rounds.append(np.stack([scores, is_target, *seconds], axis=-1))
    likeness = np.mean(rounds, axis=0)[..., 0]
    return np.array(rounds)[:, is_target | (likeness >= np.median(likeness[~is_target]))].reshape(-1, 4)


def _two_takes_each(by_speaker: list[list[Example]], rng: np.random.Generator) -> Iterator[tuple[Example, Example]]:
    for takes in by_speaker:
        first, *others = (takes[index] for index in rng.permutation(len(takes)))
        yield first, next(each for each in others if each.session != first.session)
