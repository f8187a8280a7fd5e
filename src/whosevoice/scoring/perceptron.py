"""The single-layer perceptron that fuses scores into a likelihood ratio (Reynolds et al. 2005)."""

from dataclasses import dataclass

import numpy as np

from whosevoice.types import Floats, Mask

MAX_PARTS = 8

_TARGET_PRIOR = 0.0917  # that of NIST's costs
_PENALTY = 1e-4


@dataclass(frozen=True, eq=False)
class Perceptron:
    """`weights` is [2 ** n_parts, n_parts + 1], with the bias last.

    Each subset of the parts has its own row, at the index whose bits say which parts are there, since the others
    count for more when one is missing. A missing score is NaN.
    """

    weights: Floats

    def shares(self, scores: Floats) -> Floats:
        """From [..., n_parts] to [..., n_parts + 1], whose sum is the fused score."""
        rows = self.weights[~np.isnan(scores) @ (1 << np.arange(scores.shape[-1]))]
        rows[..., :-1] *= np.nan_to_num(scores)
        return rows


def fit_perceptron(scores: Floats, is_target: Mask) -> Perceptron:
    """`scores` are [n_trials, n_parts] likelihood ratios, so 0 stands in for a missing one."""
    n_parts = scores.shape[1]
    weights = np.zeros((1 << n_parts, n_parts + 1), np.float32)
    for subset in range(1, len(weights)):
        parts = np.flatnonzero(subset >> np.arange(n_parts) & 1)
        weights[subset, [*parts, -1]] = fit_weights(np.nan_to_num(scores[:, parts]), is_target)
    return Perceptron(weights)


def fit_weights(scores: Floats, is_target: Mask) -> Floats:
    """Logistic regression, but with no weight below 0: a part's evidence for a voice never counts against it."""
    from scipy.optimize import minimize

    inputs, signs = np.column_stack([scores, np.ones(len(scores))]), np.where(is_target, 1.0, -1.0)
    costs = np.where(is_target, _TARGET_PRIOR / is_target.sum(), (1 - _TARGET_PRIOR) / (~is_target).sum())
    penalties = np.append(np.full(scores.shape[1], _PENALTY), 0)

    def loss(weights: Floats) -> tuple[float, Floats]:
        margins = signs * (inputs @ weights + np.log(_TARGET_PRIOR / (1 - _TARGET_PRIOR)))
        losses = np.logaddexp(0, -margins)
        gradient = (costs * signs * np.expm1(-losses)) @ inputs
        return costs @ losses + penalties @ weights**2, gradient + 2 * penalties * weights

    bounds = [(0, None)] * scores.shape[1] + [(None, None)]
    return minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options={"gtol": 1e-6}).x
