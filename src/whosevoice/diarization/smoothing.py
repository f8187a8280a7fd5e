"""From rough labels to a speaker for every frame: a mixture for each person, and a price for each change."""

import numpy as np

from whosevoice.learning import mixture
from whosevoice.learning.mixture import Mixture
from whosevoice.types import Floats, Integers, Mask

EM_ITERATIONS = 2
VARIANCE_FLOOR = 0.1

_FRAMES_FOR_A_COMPONENT = 100
_MAX_TRAINING_FRAMES = 20_000
_N_COMPONENTS = 32
_STEP_FRAMES = 5
_FOLD_FRAMES = 70
_MAX_LOG_RATIO = 4
_PRICE_AT_A_PAUSE = 10.0


def spread_out(indices: Integers, at_most: int) -> Integers:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), at_most)).round().astype(int)]


def speaker_models(frames: Floats, labels: Integers, n_speakers: int, size: int = _N_COMPONENTS) -> list[Mixture]:
    """Empty if someone has no frames. All get one size, or the larger would win."""
    rows = [spread_out(np.flatnonzero(labels == each), _MAX_TRAINING_FRAMES) for each in range(n_speakers)]
    if not (fewest := min(map(len, rows))):
        return []
    size = int(np.clip(fewest // _FRAMES_FOR_A_COMPONENT, 1, size))
    return [mixture.fit(frames[each], size, EM_ITERATIONS, VARIANCE_FLOOR) for each in rows]


def relabel_frames(cepstra: Floats, speech: Mask, labels: Integers, trust: float, price: float) -> Integers:
    """A speaker for each frame of speech, and -1 elsewhere.

    `labels` is -1 where unknown, and `trust` is what a known one is worth, as a log ratio for each frame.
    `price` is that of a change of speaker with no pause.
    """
    times = np.flatnonzero(speech)
    known, n_speakers = labels[times], int(labels.max()) + 1
    scores = np.zeros((len(times), n_speakers), np.float32)
    for fold in (0, 1):  # each is scored by models of the other, which cannot just repeat its labels
        is_scored = np.arange(len(times)) // _FOLD_FRAMES % 2 == fold
        taught, frames = labels.copy(), cepstra[times[is_scored]]
        taught[times[is_scored]] = -1
        for speaker, model in enumerate(speaker_models(cepstra, taught, n_speakers)):
            scores[is_scored, speaker] = model.log_likelihoods(frames)
    scores -= scores.max(axis=1, keepdims=True)
    np.maximum(scores, -_MAX_LOG_RATIO, out=scores)
    scores[known >= 0, known[known >= 0]] += trust

    follows_pause = np.diff(times, prepend=-2) > 1
    starts = np.flatnonzero(follows_pause | (times % _STEP_FRAMES == 0))
    path = best_path(np.add.reduceat(scores, starts), np.where(follows_pause[starts], _PRICE_AT_A_PAUSE, price))
    relabelled = np.full(len(speech), -1, np.int32)
    relabelled[times] = np.repeat(path, np.diff(starts, append=len(times)))
    return relabelled


def best_path(scores: Floats, prices: Floats) -> Integers:
    """Viterbi's search. `scores` is [n_steps, n_speakers], and `prices` is the cost of a change before each step."""
    totals, behind = np.empty(scores.shape), np.zeros(scores.shape[1])
    for index, (step, price) in enumerate(zip(scores, prices, strict=True)):
        behind = np.maximum(behind, -price) + step
        totals[index] = behind = behind - behind.max()
    path = totals.argmax(axis=1)
    for index in range(len(path) - 1, 0, -1):
        if totals[index - 1, path[index]] >= -prices[index]:
            path[index - 1] = path[index]
    return path
