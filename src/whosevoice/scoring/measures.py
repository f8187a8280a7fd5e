"""Error rates and costs of a list of trials.

Every measure follows from two histograms over the distinct scores, so trials may carry weights and a
resampled list needs no new sort.
"""

from dataclasses import astuple, dataclass

import numpy as np

from whosevoice.types import Floats, Integers, Mask

# NIST 2004 to 2008: a miss costs 10 and a false accept 1, and one trial in 100 is a target.
_MISS_WEIGHT = 10 * 0.01
_FALSE_ACCEPT_WEIGHT = 1 * 0.99


@dataclass(frozen=True)
class Measures:
    """All are fractions. `min_dcf` is divided by the cost of always rejecting."""

    eer: float
    min_dcf: float
    cllr: float
    min_cllr: float


@dataclass(frozen=True)
class Distributions:
    """The share of target and of non-target trials at each distinct score, in rising order."""

    scores: Floats
    targets: Floats
    non_targets: Floats

    def error_rates(self) -> tuple[Floats, Floats]:
        """Miss and false-accept rates with the threshold at each score, then above them all."""
        misses = np.concatenate([[0], np.cumsum(self.targets)])
        false_accepts = np.concatenate([np.cumsum(self.non_targets[::-1])[::-1], [0]])
        return misses, false_accepts

    def measures(self) -> Measures:
        misses, false_accepts = self.error_rates()
        costs = _MISS_WEIGHT * misses + _FALSE_ACCEPT_WEIGHT * false_accepts
        return Measures(
            eer=float(np.interp(0, misses - false_accepts, misses)),
            min_dcf=float(costs.min() / min(_MISS_WEIGHT, _FALSE_ACCEPT_WEIGHT)),
            cllr=self._cllr(self.scores),
            min_cllr=self._cllr(self._best_llrs()),
        )

    def _cllr(self, llrs: Floats) -> float:
        nats = self.targets @ np.logaddexp(0, -llrs) + self.non_targets @ np.logaddexp(0, llrs)
        return float(nats / (2 * np.log(2)))

    def _best_llrs(self) -> Floats:
        """The monotonic map of the scores with the least Cllr. Both classes weigh the same: no prior."""
        from scipy.optimize import isotonic_regression

        weights = self.targets + self.non_targets
        posteriors = isotonic_regression(self.targets / weights, weights=weights).x.clip(1e-15, 1 - 1e-15)
        return np.log(posteriors / (1 - posteriors))


def distributions(scores: Floats, is_target: Mask) -> Distributions:
    return _weigh(*np.unique(scores, return_inverse=True), is_target, np.ones(len(scores)))


def measure(scores: Floats, is_target: Mask) -> Measures:
    return distributions(scores, is_target).measures()


def _weigh(distinct: Floats, ranks: Integers, is_target: Mask, weights: Floats) -> Distributions:
    targets = np.bincount(ranks, weights * is_target, len(distinct))
    non_targets = np.bincount(ranks, weights * ~is_target, len(distinct))
    seen = targets + non_targets > 0
    return Distributions(distinct[seen], targets[seen] / targets.sum(), non_targets[seen] / non_targets.sum())


def infer_speakers(sides: Integers, is_target: Mask) -> Integers:
    """Speakers [n_trials, 2] of the recordings `sides`: those joined by target trials are one speaker."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n_recordings = int(sides.max()) + 1
    links = coo_array((np.ones(is_target.sum()), tuple(sides[is_target].T)), (n_recordings, n_recordings))
    return connected_components(links, directed=False)[1][sides]


def intervals(scores: Floats, is_target: Mask, speakers: Integers, n_resamples: int = 400) -> tuple[Measures, Measures]:
    """The low and high ends of 95% intervals, from drawing speakers with replacement.

    Trials that share a speaker are not independent, so drawing trials would give intervals far too narrow.
    """
    rng = np.random.default_rng(0)
    distinct, ranks = np.unique(scores, return_inverse=True)
    n_speakers = int(speakers.max()) + 1
    first, second = speakers.T
    resampled: list[tuple[float, ...]] = []
    while len(resampled) < n_resamples:
        draws = np.bincount(rng.integers(n_speakers, size=n_speakers), minlength=n_speakers)
        weights = draws[first] * np.where(first == second, 1.0, draws[second])
        if weights[is_target].any() and weights[~is_target].any():
            resampled.append(astuple(_weigh(distinct, ranks, is_target, weights).measures()))
    low, high = np.percentile(resampled, (2.5, 97.5), axis=0).tolist()
    return Measures(*low), Measures(*high)
