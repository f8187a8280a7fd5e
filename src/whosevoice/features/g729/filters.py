"""Short filters and correlations for the encoder.

Offsets are made unsigned, since a test for negative indices keeps a loop from being vectorised.
"""

import numpy as np

from whosevoice.features.g729.compiling import ordered_routine, routine
from whosevoice.features.g729.tables import ORDER, SUBFRAME
from whosevoice.types import Floats


@routine
def dot(first: Floats, second: Floats) -> np.float32:
    """Over the length of `first`."""
    total = np.float32(0)
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@routine
def correlate(taps: Floats, signal: Floats, result: Floats) -> None:
    """result[n] = Σₖ taps[k] · signal[n + k]. The taps come in tens, which fit in registers."""
    for n in range(len(result)):
        result[n] = 0
    for tens in range(len(taps) // 10):
        for n in range(len(result)):
            total = result[n]
            for k in range(10):
                total += taps[np.uint64(10 * tens + k)] * signal[np.uint64(10 * tens + k + n)]
            result[n] = total


@ordered_routine
def all_pole(a: Floats, signal: Floats, result: Floats) -> None:
    """Filter a subframe by 1 / (1 + Σ aₖ z⁻ᵏ) into result[10:]. result[:10] is the filter's memory.

    The memory lives in registers and the newest term comes last, so a sample waits for one product only.
    """
    y9, y8, y7, y6, y5 = result[0], result[1], result[2], result[3], result[4]
    y4, y3, y2, y1, y0 = result[5], result[6], result[7], result[8], result[9]
    for n in range(SUBFRAME):
        older = signal[n] - a[9] * y9 - a[8] * y8 - a[7] * y7 - a[6] * y6 - a[5] * y5
        newest = older - a[4] * y4 - a[3] * y3 - a[2] * y2 - a[1] * y1 - a[0] * y0
        y9, y8, y7, y6, y5, y4, y3, y2, y1, y0 = y8, y7, y6, y5, y4, y3, y2, y1, y0, newest
        result[ORDER + n] = newest


@routine
def index_of_least(values: Floats) -> int:
    best, least = 0, values[0]
    for index in range(len(values)):
        if values[index] < least:
            best, least = index, values[index]
    return best
