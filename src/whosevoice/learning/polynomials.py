"""The expansion of Campbell's (2002) generalised linear discriminant sequence kernel."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from whosevoice.types import Floats, Integers

_BLOCK_FRAMES = 512


def monomial_sums(frames: Floats) -> Floats:
    """Every monomial of degree 0 to 3, summed over the frames. The first is their number.

    A monomial is a product of three of (1, x), so all the sums lie in one matrix product.
    """
    wanted = _indices(frames.shape[1] + 1)[2]
    products = ((pairs @ columns.T).ravel()[wanted] for pairs, columns in _blocks(frames))
    return sum(products, np.zeros(len(wanted), np.float32))


def evaluate(coefficients: Floats, recordings: Iterable[Floats]) -> Iterator[Floats]:
    """[n_frames, n_polynomials] for each recording, from coefficients of [n_polynomials, n_monomials]."""
    cubes = None
    for frames in recordings:
        first, _, wanted = _indices(width := frames.shape[1] + 1)
        if cubes is None:
            cubes = np.zeros((len(coefficients), len(first) * width), np.float32)
            cubes[:, wanted] = coefficients
            cubes = cubes.reshape(-1, len(first), width).transpose(0, 2, 1).reshape(-1, len(first))
        parts = (((cubes @ pairs).reshape(-1, *columns.shape) * columns).sum(1) for pairs, columns in _blocks(frames))
        yield np.hstack(list(parts)).T


def _blocks(frames: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The products of pairs of (1, x), and (1, x) itself, with frames along the last axis."""
    first, second, _ = _indices(frames.shape[1] + 1)
    for at in range(0, len(frames), _BLOCK_FRAMES):
        block = frames[at : at + _BLOCK_FRAMES].T
        columns = np.vstack([np.ones(block.shape[1], np.float32), block])
        yield columns[first] * columns[second], columns


@cache
def _indices(width: int) -> tuple[Integers, Integers, Integers]:
    first, second = np.triu_indices(width)
    return first, second, np.flatnonzero(second[:, None] <= np.arange(width))
