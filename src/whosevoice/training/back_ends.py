"""A network's first back end, which learns from simulated channels what to take out of its vectors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whosevoice.errors import Error
from whosevoice.media.recording import from_samples
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted, ignore_progress
from whosevoice.scoring.backend import Backend, covariance_for, whitening_for
from whosevoice.systems.embedding import EmbeddingSystem
from whosevoice.training.augment import RATE, at_level
from whosevoice.training.channels import Noises, channels
from whosevoice.training.corpus import has_speech, over_telephone, without_pauses
from whosevoice.types import Evidence, Floats

_MAX_RECORDINGS, _SECONDS = 1750, 6
_N_TALKERS, _N_CHANNELS_EACH = 40, 2

_STRENGTHS = (0.5, 1, 1.5)
_ODDS_OF_A_CHANNEL = 0.1  # against none
_RIDGE = 0.3


def with_back_end(
    system: EmbeddingSystem,
    speech: Sequence[tuple[str, Floats]],
    machines: Sequence[Floats],
    jobs: int | None,
    progress: Progress = ignore_progress,
) -> EmbeddingSystem:
    """From pairs of speaker and 16 kHz samples."""
    return replace(system, backend=_fit(*_hear(system, speech, machines, jobs, progress)))


def _hear(
    system: EmbeddingSystem,
    speech: Sequence[tuple[str, Floats]],
    machines: Sequence[Floats],
    jobs: int | None,
    progress: Progress,
) -> tuple[list[Evidence], list[str], list[Floats]]:
    """Plain evidence, its speakers, and how each channel has moved some vectors.

    The longest recordings serve, being the likeliest to hold whole sentences.
    """
    longest = sorted(speech, key=lambda each: -len(each[1]))[:_MAX_RECORDINGS]
    chosen = [(speaker, start) for speaker, samples in longest if has_speech(start := samples[: _SECONDS * RATE])]
    crowd = [at_level(without_pauses(samples), -26) for _, samples in chosen[:: len(chosen) // _N_TALKERS + 1]]
    others = channels(Noises(crowd, machines))

    def hear(index: int) -> tuple[list[Evidence], dict[int, Evidence]]:
        """As it is and by telephone; then through the next of the other channels, by number."""
        samples, rng = chosen[index][1], np.random.default_rng([1, index])
        plain = [system.extract(each) for each in (from_samples(samples, RATE), over_telephone(samples, rng))]
        numbers = [(index * _N_CHANNELS_EACH + n) % len(others) for n in range(_N_CHANNELS_EACH)]
        changed = {n: system.extract(from_samples(others[n](samples, rng), RATE)) for n in numbers}
        return [each for each in plain if each.is_enough], changed

    evidence, speakers, shifts = [], [], defaultdict(list)
    heard = counted(ordered_map(hear, range(len(chosen)), jobs), len(chosen), "Learning channels", progress)
    for (speaker, _), (plain, changed) in zip(chosen, heard, strict=True):
        evidence += plain
        speakers += [speaker] * len(plain)
        before = {each.band: each.values for each in reversed(plain)}
        for number, after in changed.items():
            if after.is_enough and after.band in before:
                shifts[number].append(after.values - before[after.band])
    if not shifts:
        raise Error(f"none of the recordings to train on holds speech in its first {_SECONDS} seconds")
    return evidence, speakers, [np.array(each) for each in shifts.values()]


def _fit(evidence: Sequence[Evidence], speakers: Sequence[str], shifts: Sequence[Floats]) -> Backend:
    backend = Backend().learn(evidence, speakers)
    assert backend.whitening is not None
    vectors = backend.centre(evidence)
    variance = np.square(vectors).mean()
    nuisance = covariance_for(backend.whitening) + _moments(np.concatenate(shifts)) / variance
    # Linear discriminants among no shift and each channel's mean shift, at each strength.
    means = np.array([strength * each.mean(axis=0) for strength in _STRENGTHS for each in shifts])
    priors = np.r_[1, np.full(len(means), _ODDS_OF_A_CHANNEL / len(means))]
    means = np.vstack([np.zeros_like(means[:1]), means])
    detector = np.linalg.solve(_moments(vectors) + _RIDGE * variance * np.eye(len(nuisance)), means.T)
    odds = np.log(priors) - (means * detector.T).sum(axis=1) / 2
    means, detector, odds = (each.astype(np.float32) for each in (means, detector, odds))
    return replace(backend, whitening=whitening_for(nuisance), shifts=means, detector=detector, odds=odds)


def _moments(rows: Floats) -> Floats:
    return rows.T @ rows / len(rows)
