"""Scores to likelihood ratios, for each channel condition and amount of speech.

A score is first standardised: z is its distance, in standard deviations, above the scores of similar-sounding
strangers under the same conditions. The LLR is a rising function of z, and decisions are taken on z.
"""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from whosevoice.scoring.decisions import Tail
from whosevoice.types import Floats, Integers, Mask

CONDITIONS = ("wideband", "mixed", "narrowband")
"""Indexed by how many of a trial's two sides are narrowband."""

_CURVES = ("mean", "log_spread", "offset", "slope", "bend")
_N_SYMMETRIC_TERMS, _N_TERMS = 3, 4
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.5, 60
_BEND_Z = 2
_LEAST_SLOPE = 0.05
_PENALTY = 1e-4
_MIN_TRIALS = 50


@dataclass(frozen=True)
class Quality:
    """What is known of one side of some trials, apart from its voice."""

    seconds: Floats
    narrow: Mask

    def __getitem__(self, index: Any) -> "Quality":
        return Quality(self.seconds[index], self.narrow[index])


@dataclass(frozen=True, eq=False)
class Calibrated:
    z: Floats
    llrs: Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    """`weights` is [condition, curve, term]: each curve is linear in terms of the two sides' speech.

    The LLR bends upward. A voice can sound unlike itself on another day, so low scores are weak evidence,
    while strangers seldom sound alike, so high scores are strong evidence.
    """

    weights: Floats
    tail: Tail

    def apply(self, scores: Floats, first: Quality, second: Quality) -> Calibrated:
        """The qualities are broadcast against the scores."""
        mean, log_spread, offset, slope, bend = self._curves(first, second)
        z = (scores - mean) / np.exp(log_spread)
        slope = np.maximum(slope, _LEAST_SLOPE)
        return Calibrated(z, offset + slope * z + np.maximum(bend, -slope / 2) * _bent(z))

    def _curves(self, first: Quality, second: Quality) -> Floats:
        """[curve, ...]. Each trial's terms are zero under all conditions but its own, so one product does all."""
        terms, conditions = _terms(first, second, self.weights.shape[2]), _conditions(first, second)
        is_own = np.equal.outer(np.arange(len(CONDITIONS)), conditions).astype(float)
        spread_out = (is_own[:, None] * terms).reshape(len(CONDITIONS) * len(terms), -1)
        weights = self.weights.swapaxes(0, 1).reshape(len(_CURVES), -1)
        return (weights @ spread_out).reshape(len(_CURVES), *conditions.shape)

    def to_json(self) -> dict[str, Any]:
        rows = zip(CONDITIONS, self.weights.round(5).tolist(), strict=True)
        curves = {condition: dict(zip(_CURVES, each, strict=True)) for condition, each in rows}
        return curves | {"tail": asdict(self.tail)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        weights = np.array([[fields[condition][curve] for curve in _CURVES] for condition in CONDITIONS], float)
        tail = Tail(float(fields["tail"]["centre"]), float(fields["tail"]["spread"]))
        is_bounded = (np.abs([*weights.flat, tail.centre, tail.spread]) < 1e9).all()
        has_terms = weights.shape[2:] in ((_N_SYMMETRIC_TERMS,), (_N_TERMS,))
        if not has_terms or not is_bounded or np.abs(weights[:, 1]).max() > 50:  # log_spread
            raise ValueError("the calibration holds impossible numbers")
        return cls(weights, tail)


def fit_calibration(
    scores: Floats, is_target: Mask, first: Quality, second: Quality, is_lopsided: bool = False
) -> Calibration:
    """A condition with too few trials of its own takes the fit to all of them.

    A system `is_lopsided` if it models one side and tests the other, so that it matters which has more speech.
    """
    terms = _terms(first, second, _N_TERMS if is_lopsided else _N_SYMMETRIC_TERMS).T
    conditions = _conditions(first, second)
    weights = []
    for condition in range(len(CONDITIONS)):
        chosen = conditions == condition
        if min(is_target[chosen].sum(), (~is_target[chosen]).sum()) < _MIN_TRIALS:
            chosen = np.ones_like(chosen)
        weights.append(_fit_curves(scores[chosen], is_target[chosen], terms[chosen]))
    z = Calibration(np.array(weights), Tail(0, 1)).apply(scores, first, second).z
    return Calibration(np.array(weights), Tail.fit(z[~is_target]))


def _fit_curves(scores: Floats, is_target: Mask, terms: Floats) -> list[Floats]:
    from sklearn.linear_model import GammaRegressor, LogisticRegression, Ridge

    # The penalties hold the curves flat where the recordings' lengths do not vary enough to tell.
    strangers, their_terms = scores[~is_target], terms[~is_target, 1:]
    line = Ridge(_PENALTY * len(strangers)).fit(their_terms, strangers)
    mean = np.r_[line.intercept_, line.coef_]
    squares = np.square(strangers - line.predict(their_terms)) + 1e-12
    variance = GammaRegressor(alpha=_PENALTY, solver="newton-cholesky").fit(their_terms, squares)
    log_spread = np.r_[variance.intercept_, variance.coef_] / 2
    z = ((scores - terms @ mean) / np.exp(terms @ log_spread))[:, None]
    model = LogisticRegression(C=1 / (_PENALTY * len(z)), class_weight="balanced", solver="newton-cholesky")
    fitted = model.fit(np.hstack([terms[:, 1:], terms * z, _bent(z)]), is_target).coef_[0]
    offset, slope, bend = np.split(np.r_[model.intercept_, fitted, np.zeros(terms.shape[1] - 1)], 3)
    return [mean, log_spread, offset, slope, bend]


def _bent(z: Floats) -> Floats:
    """`logaddexp(0, 2 * past) / 2`, in the functions that NumPy runs on many numbers at once."""
    past = z - _BEND_Z
    return np.maximum(past, 0) + np.log(1 + np.exp(-2 * np.abs(past))) / 2


def _conditions(first: Quality, second: Quality) -> Integers:
    return first.narrow.astype(int) + second.narrow


def _terms(first: Quality, second: Quality, n_terms: int) -> Floats:
    """[term, ...]. Flat past a minute, beyond which more speech tells no more."""
    a, b = (1 / np.sqrt(np.clip(side.seconds, _SHORTEST_SECONDS, _LONGEST_SECONDS)) for side in (first, second))
    terms = np.ones((n_terms, *np.broadcast_shapes(np.shape(a), np.shape(b))))
    terms[1], terms[2] = a + b, a * b
    if n_terms > _N_SYMMETRIC_TERMS:
        terms[3] = a - b
    return terms
