"""Other views of the spectral envelope, from line spectral frequencies."""

import numpy as np

from whosevoice.features.g729.compiling import kernel
from whosevoice.features.g729.tables import INITIAL_LSP, ORDER
from whosevoice.types import Floats

_HALF = ORDER // 2


def first_subframe_lsf(lsf: Floats, previous: Floats | None = None) -> Floats:
    """[n_frames, 10], halfway between each frame and the one before it.

    `previous` is the last row of the piece before this one, or None at the start of a stream.
    """
    lsp = np.concatenate([[INITIAL_LSP if previous is None else np.cos(previous)], np.cos(lsf)])
    return np.arccos((lsp[:-1] + lsp[1:]) / 2)


def lpc(lsf: Floats) -> Floats:
    """[n_frames, 10] of a₁ to a₁₀, where the synthesis filter is 1 / (1 + Σ aₖ z⁻ᵏ)."""
    coefficients = np.empty(lsf.shape, np.float32)
    _expand(np.cos(lsf, dtype=np.float32, order="C"), np.empty((2, _HALF + 2)), coefficients)
    return coefficients


@kernel
def _expand(lsp: Floats, halves: Floats, coefficients: Floats) -> None:
    """A(z) is the mean of a symmetric and an antisymmetric polynomial, and half of each tells the rest.

    `halves` holds their coefficients after a leading zero.
    """
    for frame in range(len(lsp)):
        for side in range(2):
            for k in range(_HALF + 2):
                halves[side, k] = 0
            halves[side, 1], halves[side, 2] = 1, 1 - 2 * side
            for pair in range(_HALF):
                twice_lsp = 2.0 * lsp[frame, 2 * pair + side]
                for k in range(_HALF + 1, 1, -1):
                    halves[side, k] += halves[side, k - 2] - twice_lsp * halves[side, k - 1]
        for k in range(_HALF):
            coefficients[frame, k] = (halves[0, k + 2] + halves[1, k + 2]) / 2
            coefficients[frame, ORDER - 1 - k] = (halves[0, k + 2] - halves[1, k + 2]) / 2


def lpcc(lpc: Floats, n_cepstra: int = 12) -> Floats:
    """[n_frames, n_cepstra] of c₁ onwards, the cepstrum of the synthesis filter."""
    a = np.zeros((max(n_cepstra, ORDER) + 1, len(lpc)))
    a[1 : ORDER + 1] = lpc.T
    cepstra = -a[: n_cepstra + 1]
    for n in range(2, n_cepstra + 1):
        cepstra[n] -= np.arange(1, n) / n @ (cepstra[1:n] * a[n - 1 : 0 : -1])
    return cepstra[1:].T.astype(np.float32, order="C")
