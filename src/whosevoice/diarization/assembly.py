"""From a segmentation to pieces, and from labelled pieces back to who talks in each frame."""

from collections.abc import Iterator

import numpy as np

from whosevoice.diarization import pieces, runs
from whosevoice.diarization.links import Links
from whosevoice.diarization.segmentation import STEP_FRAMES, TRUST, Segmentation
from whosevoice.types import Floats, Integers, Mask

_LONGEST_FRAMES = 250
_SPEECH = 0.5
_OVERTALK = 0.6
_DOUBTFUL_OVERTALK = 0.15
_MARGIN_FRAMES = 10
_NEAR_FRAMES = 300
_COMPANY_FRAMES, _COMPANY_SHARE = 110, 0.04


def cut_pieces(segmentation: Segmentation) -> Integers:
    """The stretches in which one person talks, parted wherever any window hears a change."""
    alone = (segmentation.speech > _SPEECH) & (segmentation.overtalk < 0.5)
    return pieces.cut(alone, segmentation.power, _LONGEST_FRAMES, _changes(segmentation, alone))


def _changes(segmentation: Segmentation, alone: Mask) -> Iterator[int]:
    for index, who in enumerate(segmentation.windows):
        offset = index * STEP_FRAMES
        times = np.flatnonzero(alone[offset : offset + len(who)] & (who.max(axis=1, initial=0) > 0.3))
        yield from offset + times[1:][np.diff(who[times].argmax(axis=1)) != 0]


def add_overtalk(
    alone: list[Mask], segmentation: Segmentation, bounds: Integers, links: Links, labels: Integers
) -> list[Mask]:
    """Gives the speech between pieces to the two people whom its windows know from where they talk alone."""
    talking = [flags.copy() for flags in alone]
    talk = links.talk(np.eye(len(alone))[labels], len(segmentation.windows))
    identities = talk / (talk.sum(axis=2, keepdims=True) + 0.1)
    for start, end in runs.runs((segmentation.speech > _SPEECH) & ~runs.flags_of(bounds, len(alone[0]))):
        scores = _nearness(bounds, labels, start, end)
        for window, rows in segmentation.windows_over(start, end):
            scores += TRUST[rows] @ segmentation.windows[window][rows] @ identities[window] / (end - start)
        first, *second = np.argsort(-scores, kind="stable")[:2]
        talking[first][start:end] = True
        for speaker in second:
            talking[speaker][start:end] = segmentation.overtalk[start:end] > _OVERTALK
    return talking


def overtalk(segmentation: Segmentation) -> Mask:
    return (segmentation.overtalk > _OVERTALK) & (segmentation.speech > _SPEECH)


def has_company(segmentation: Segmentation) -> bool:
    """Whether there is more overtalk than an echo makes of one person."""
    least = max(_COMPANY_FRAMES, _COMPANY_SHARE * np.count_nonzero(segmentation.speech > _SPEECH))
    return bool(overtalk(segmentation).sum() >= least)


def possible_overtalk(segmentation: Segmentation) -> Mask:
    return runs.widen(segmentation.overtalk > _DOUBTFUL_OVERTALK, _MARGIN_FRAMES)


def _nearness(bounds: Integers, labels: Integers, start: int, end: int) -> Floats:
    """A little for each person, the more the closer they talk alone: it decides where the windows cannot."""
    scores = np.zeros(labels.max() + 1)
    distances = np.maximum(bounds[:, 0] - end, start - bounds[:, 1])
    np.maximum.at(scores, labels, 0.2 / (1 + distances / _NEAR_FRAMES))
    return scores
