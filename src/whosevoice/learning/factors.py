"""Factor analysis of a mixture's statistics, as in JFA (Kenny et al. 2007) and i-vectors (Dehak et al. 2011).

Statistics are [n_recordings, n_components, 1 + n_dimensions]: a component's count, then its frames' summed offsets
from its mean, in its standard deviations.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whosevoice.types import Floats

_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Subspace:
    """`loadings` is [rank, n_components, n_dimensions]. Factors are standard normal beforehand."""

    loadings: Floats

    def factors(self, statistics: Floats) -> Floats:
        """[n_recordings, rank]: the means of the posteriors."""
        return np.linalg.solve(self.precisions(statistics), self.projections(statistics)[..., None])[..., 0]

    def offsets(self, factors: Floats) -> Floats:
        """[n_recordings, n_components, n_dimensions]"""
        return np.tensordot(factors, self.loadings, 1)

    def remove(self, statistics: Floats) -> Floats:
        """The statistics without the part that this subspace explains."""
        return without(statistics, self.offsets(self.factors(statistics)))

    def precisions(self, statistics: Floats) -> Floats:
        rank = len(self.loadings)
        return (statistics[..., 0] @ self._grams).reshape(-1, rank, rank) + np.eye(rank, dtype=np.float32)

    def projections(self, statistics: Floats) -> Floats:
        return statistics[..., 1:].reshape(len(statistics), -1) @ self.loadings.reshape(len(self.loadings), -1).T

    @cached_property
    def _grams(self) -> Floats:
        blocks = np.ascontiguousarray(self.loadings.transpose(1, 0, 2))
        return (blocks @ blocks.transpose(0, 2, 1)).reshape(len(blocks), -1)


def without(statistics: Floats, offsets: Floats) -> Floats:
    """The statistics about means that have moved by `offsets`."""
    counts = statistics[..., :1]
    return np.concatenate([counts, statistics[..., 1:] - counts * offsets], axis=-1)


def map_offsets(statistics: Floats, relevance: float) -> Floats:
    """Maximum a posteriori adaptation: a mean moves halfway when its component has `relevance` frames."""
    return statistics[..., 1:] / (statistics[..., :1] + np.float32(relevance))


def fit_subspace(batches: Callable[[], Iterable[Floats]], rank: int, n_iterations: int) -> Subspace:
    """EM from small random loadings. `batches` gives all the statistics anew for each iteration."""
    _, n_components, width = next(iter(batches())).shape
    subspace = Subspace(np.random.default_rng(0).normal(0, 0.01, (rank, n_components, width - 1)).astype(np.float32))
    for _ in range(n_iterations):
        subspace = improve(subspace, batches())
    return subspace


def improve(subspace: Subspace, batches: Iterable[Floats]) -> Subspace:
    """One iteration. It ends by making the factors' own covariance the identity, which converges far sooner."""
    rank, n_components, n_dimensions = subspace.loadings.shape
    weighted, crossed = np.zeros((n_components, rank * rank)), np.zeros((rank, n_components * n_dimensions))
    spread, n_recordings = np.zeros((rank, rank)), 0
    for statistics in batches:
        moments = np.linalg.inv(subspace.precisions(statistics))
        means = (moments @ subspace.projections(statistics)[..., None])[..., 0]
        moments += means[:, :, None] * means[:, None]
        weighted += statistics[..., 0].T @ moments.reshape(len(moments), -1)
        crossed += means.T @ statistics[..., 1:].reshape(len(means), -1)
        spread, n_recordings = spread + moments.sum(axis=0), n_recordings + len(means)
    blocks = np.linalg.solve(
        weighted.reshape(-1, rank, rank) + _RIDGE * np.eye(rank),
        crossed.reshape(rank, n_components, -1).transpose(1, 0, 2),
    )
    scaled = np.linalg.cholesky(spread / n_recordings).T @ blocks
    return Subspace(np.ascontiguousarray(scaled.transpose(1, 0, 2), np.float32))
