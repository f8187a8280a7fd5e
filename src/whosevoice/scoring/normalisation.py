"""A score measured against those of a cohort of strangers, for any system."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from whosevoice.scoring.memo import Memo
from whosevoice.types import Evidence, Floats, Integers

METHODS = ("z", "t", "zt", "adaptive-t", "s")
"""`adaptive-t` is Sturim and Reynolds's (2005). `s` is the mean of Z-norm and T-norm, each on its highest scores."""

_NEAREST_SHARE = 0.3
_LEAST_NEAREST = 15
_LEAST_VARIANCE = 1e-12


Cohort: TypeAlias = tuple[Sequence[Evidence], Integers]
"""Strangers' recordings, and a number for each one's speaker."""


class Scorer(Protocol):
    """The part of a system that scores. Each of `enrolled` is a sequence of one speaker's evidence."""

    def voiceprints(self, enrolled: Sequence[Any]) -> Any: ...

    def score(self, voiceprints: Any, probes: Sequence[Evidence]) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Speakers:
    """`impostors` is [n_cohort, n_speakers]: the cohort's scores against them."""

    voiceprints: Any
    impostors: Floats | None


class Normaliser:
    """The strangers of `models` are enrolled for T-norm, and those of `probes` are tested for Z-norm."""

    def __init__(self, scorer: Scorer, method: str, models: Cohort, probes: Cohort) -> None:
        self._scorer, self._method = scorer, method
        (self._enrolled, model_speakers), (self._cohort, probe_speakers) = models, probes
        self._is_one_voice = probe_speakers[:, None] == model_speakers
        self._n_nearest = min(max(round(_NEAREST_SHARE * len(model_speakers)), _LEAST_NEAREST), len(model_speakers))
        self._against_cohort = Memo(lambda heard: scorer.score(self._models, heard))

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> Speakers:
        voiceprints = self._scorer.voiceprints(enrolled)
        return Speakers(voiceprints, None if self._method == "t" else self._scorer.score(voiceprints, self._cohort))

    def score(self, voiceprints: Speakers, probes: Sequence[Evidence]) -> Floats:
        return self.normalise(self._scorer.score(voiceprints.voiceprints, probes), voiceprints, probes)

    def normalise(self, scores: Floats, voiceprints: Speakers, probes: Sequence[Evidence]) -> Floats:
        """Each trial's result is a linear function of its score."""
        if (impostors := voiceprints.impostors) is None:
            return _standardise(scores, np.array(self._against_cohort(probes)), axis=1)
        if self._method == "z":
            return _standardise(scores, impostors, axis=0)
        others = np.array(self._against_cohort(probes))
        if self._method == "zt":
            others = _standardise(others, self._among_cohort, axis=0)
            return _standardise(_standardise(scores, impostors, axis=0), others, axis=1)
        if self._method == "adaptive-t":
            shares = self._nearest_models(impostors)
            others, scores = others.astype(float), scores.astype(float)
            means = others @ shares
            return (scores - means) / np.sqrt(np.maximum(others**2 @ shares - means**2, _LEAST_VARIANCE))
        for_speakers = _standardise(scores, np.sort(impostors, axis=0)[-self._n_nearest :], axis=0)
        return (for_speakers + _standardise(scores, np.sort(others)[:, -self._n_nearest :], axis=1)) / 2

    @cached_property
    def _models(self) -> Any:
        return self._scorer.voiceprints([[each] for each in self._enrolled])

    @cached_property
    def _among_cohort(self) -> Floats:
        """[recording, model], and NaN for one voice."""
        return np.where(self._is_one_voice, np.nan, self._against_cohort(self._cohort))

    def _nearest_models(self, impostors: Floats) -> Floats:
        """[n_cohort, n_speakers]: equal shares for the models that impostors score most like each speaker."""
        shares = np.zeros((len(self._enrolled), impostors.shape[1]))
        for index, own in enumerate(impostors.T):
            distances = np.nanmean(np.abs(self._among_cohort - own[:, None]), axis=0)
            shares[np.argsort(distances, kind="stable")[: self._n_nearest], index] = 1 / self._n_nearest
        return shares


def _standardise(scores: Floats, impostors: Floats, axis: int) -> Floats:
    variances = np.maximum(np.nanvar(impostors, axis, keepdims=True), _LEAST_VARIANCE)
    return (scores - np.nanmean(impostors, axis, keepdims=True)) / np.sqrt(variances)
