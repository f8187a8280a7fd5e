"""Error rates and costs of a list of trials.

Every measure follows from two histograms over the scores, so a resampled list needs no new sort.
"""

from dataclasses import astuple, dataclass, replace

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
        return float(self.targets @ _cost(llrs) + self.non_targets @ _cost(-llrs))

    def _best_llrs(self) -> Floats:
        """The monotonic map of the scores with the least Cllr. Both classes weigh the same: no prior."""
        from scipy.optimize import isotonic_regression

        weights = self.targets + self.non_targets
        posteriors = isotonic_regression(self.targets / weights, weights=weights).x.clip(1e-15, 1 - 1e-15)
        return np.log(posteriors / (1 - posteriors))


def distributions(scores: Floats, is_target: Mask) -> Distributions:
    distinct, ranks = np.unique(scores, return_inverse=True)
    return _shares(distinct, np.bincount(ranks, is_target), np.bincount(ranks, ~is_target))


def measure(scores: Floats, is_target: Mask) -> Measures:
    return distributions(scores, is_target).measures()


def _cost(llrs: Floats) -> Floats:
    """What a target trial adds to Cllr. For a non-target, negate its LLR."""
    return np.logaddexp(0, -llrs) / (2 * np.log(2))


def _shares(scores: Floats, targets: Floats | Integers, non_targets: Floats | Integers) -> Distributions:
    seen = targets + non_targets > 0
    return Distributions(scores[seen], targets[seen] / targets.sum(), non_targets[seen] / non_targets.sum())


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
    from scipy.sparse import coo_array

    rng, n_speakers = np.random.default_rng(0), int(speakers.max()) + 1
    # Trials of one pair of speakers are drawn together, so they are added up once.
    pairs, columns = np.unique(np.sort(speakers) @ np.array([n_speakers, 1], np.int64), return_inverse=True)
    first, second = np.divmod(pairs, n_speakers)
    second[first == second] = n_speakers  # a speaker's own trials count once for each draw
    lowest, rows = _pool(scores, is_target)
    costs = _cost(np.where(is_target, scores, -scores))
    classes, shape = (is_target, ~is_target), (len(lowest), len(pairs))
    counts = [coo_array((np.ones(each.sum()), (rows[each], columns[each])), shape).tocsr() for each in classes]
    pair_costs = np.array([np.bincount(columns, costs * each) for each in classes])
    resampled: list[tuple[float, ...]] = []
    while len(resampled) < n_resamples:
        draws = np.append(np.bincount(rng.integers(n_speakers, size=n_speakers), minlength=n_speakers), 1.0)
        weights = draws.take(first) * draws.take(second)
        targets, non_targets = (each @ weights for each in counts)
        if targets.any() and non_targets.any():
            cllr = float((pair_costs @ weights / (targets.sum(), non_targets.sum())).sum())
            resampled.append(astuple(replace(_shares(lowest, targets, non_targets).measures(), cllr=cllr)))
    low, high = np.percentile(resampled, (2.5, 97.5), axis=0).tolist()
    whole, typical = measure(scores, is_target), Measures(*np.mean(resampled, axis=0))
    # A least value is fitted to its own trials, so a list's is too low, and a resampled list's lower by as much again.
    raised = {
        name: min(getattr(Measures(*high), name) * max(getattr(whole, name) / mean, 1) ** 2, 1.0)
        for name in ("min_dcf", "min_cllr")
        if (mean := float(getattr(typical, name))) > 0
    }
    return Measures(*low), replace(Measures(*high), **raised)


def _pool(scores: Floats, is_target: Mask) -> tuple[Floats, Integers]:
    """Joins neighbouring scores of one class, which only Cllr can tell apart: each pool's lowest, and each trial's."""
    whole = distributions(scores, is_target)
    kinds = np.sign(whole.targets) - np.sign(whole.non_targets)
    lowest = whole.scores[(kinds == 0) | (np.diff(kinds, prepend=np.nan) != 0)]
    return lowest, np.searchsorted(lowest, scores, "right") - 1
