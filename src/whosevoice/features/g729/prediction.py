"""Linear prediction of each frame, and the choice of its LSF indices (ITU-T G.729)."""

import numpy as np

from whosevoice.features.g729 import dequantise
from whosevoice.features.g729.compiling import kernel, routine
from whosevoice.features.g729.fields import L0, L1, L2, L3
from whosevoice.features.g729.filters import dot, index_of_least
from whosevoice.features.g729.tables import FLAT_LSF, LSF_RESIDUAL_SHARES, LSF_STAGE1, LSF_STAGE2, ORDER
from whosevoice.media.g729 import FRAME_SAMPLES, RATE
from whosevoice.types import Floats, Integers

WINDOW_SAMPLES = 240

_HALF = ORDER // 2
_WINDOW = np.concatenate(
    [0.54 - 0.46 * np.cos(2 * np.pi * np.arange(200) / 399), np.cos(2 * np.pi * np.arange(40) / 159)]
).astype(np.float32)
# Widens each resonance by 60 Hz, and adds white noise 40 dB down.
_LAG_WINDOW = np.exp(-0.5 * (2 * np.pi * 60 / RATE * np.arange(ORDER + 1)) ** 2)
_LAG_WINDOW[0] = 1.0001

_N_GRID = 128
_GRID_STEP = np.pi / (_N_GRID - 1)
_GRID_COSINES = np.cos(np.outer(np.arange(_HALF, -1, -1), _GRID_STEP * np.arange(_N_GRID))).astype(np.float32)
_GRID_COSINES[_HALF] /= 2

# A column for each entry, so that all entries are tried at once.
_STAGE1_COLUMNS, _STAGE2_COLUMNS = LSF_STAGE1.T.copy(), LSF_STAGE2.T.copy()


class EnvelopeEncoder:
    """Chooses L0 to L3 for the consecutive frames of one stream."""

    def __init__(self) -> None:
        self._history = np.tile(FLAT_LSF, (4, 1))
        self._unquantised = FLAT_LSF.copy()

    def encode(self, signal: Floats, fields: Integers) -> Floats:
        """Fill in `fields` and return the quantised LSFs. Frame k's window starts at sample 80 k."""
        lsf = np.empty((len(fields), ORDER), np.float32)
        _find_lsf(signal, self._unquantised, lsf, np.zeros(WINDOW_SAMPLES + ORDER, np.float32), np.empty((3, 11)))
        _quantise(lsf, self._history, fields, np.empty((3, ORDER), np.float32), np.empty(128, np.float32))
        return lsf


@kernel
def _find_lsf(signal: Floats, previous: Floats, lsf: Floats, windowed: Floats, scratch: Floats) -> None:
    autocorrelation, a, spare = scratch[0], scratch[1], scratch[2]
    for frame in range(len(lsf)):
        for n in range(WINDOW_SAMPLES):
            windowed[n] = _WINDOW[n] * signal[np.uint64(FRAME_SAMPLES * frame + n)]
        for lag in range(ORDER + 1):
            autocorrelation[lag] = _LAG_WINDOW[lag] * dot(windowed[:WINDOW_SAMPLES], windowed[lag:])
        _levinson(autocorrelation, a, spare)
        found = _find_roots(a, spare, windowed, lsf[frame])
        for i in range(ORDER):
            previous[i] = lsf[frame, i] = lsf[frame, i] if found else previous[i]


@routine
def _levinson(autocorrelation: Floats, a: Floats, before: Floats) -> None:
    error = max(autocorrelation[0], 1.0)
    a[0] = 1
    for order in range(1, ORDER + 1):
        total = 0.0
        for k in range(order):
            before[k] = a[k]
            total += a[k] * autocorrelation[order - k]
        a[order] = reflection = -total / error
        for k in range(1, order):
            a[k] += reflection * before[order - k]
        error *= 1 - reflection * reflection


@routine
def _find_roots(a: Floats, half: Floats, values: Floats, lsf: Floats) -> bool:
    """Write the LSFs of a polynomial. False if two of them lie too close for the grid to part them."""
    for side in range(2):
        sign = 1 - 2 * side
        half[0] = 1
        for k in range(1, _HALF + 1):
            half[k] = a[k] + sign * (a[ORDER + 1 - k] - half[k - 1])
        for point in range(_N_GRID):
            total = np.float32(0)
            for k in range(_HALF + 1):
                total += np.float32(half[k]) * _GRID_COSINES[k, point]
            values[point] = total
        i = side
        for point in range(_N_GRID - 1):
            left, right = values[point], values[point + 1]
            if (left < 0) != (right < 0) and i < ORDER:
                lsf[i] = _GRID_STEP * (point + left / (left - right))
                i += 2
        if i < ORDER:
            return False
    return True


@kernel
def _quantise(lsf: Floats, history: Floats, fields: Integers, scratch: Floats, errors: Floats) -> None:
    """Replace each row of `lsf` by the nearest that the codebooks can give."""
    weights, wanted, residual = scratch[0], scratch[1], scratch[2]
    for frame in range(len(lsf)):
        row, chosen = lsf[frame], fields[frame]
        least_error = 1e30
        for predictor in range(2):
            dequantise.residual_for(row, history, predictor, wanted)
            for i in range(ORDER):
                weights[i] = 1
            stage1 = _nearest(_STAGE1_COLUMNS, wanted, weights, errors)
            _weigh(row, weights)
            for i in range(ORDER):
                residual[i] = wanted[i] - LSF_STAGE1[stage1, i]
            low = _nearest(_STAGE2_COLUMNS[:_HALF], residual, weights, errors)
            high = _nearest(_STAGE2_COLUMNS[_HALF:], residual[_HALF:], weights[_HALF:], errors)
            dequantise.look_up_residual(stage1, low, high, True, residual)
            error = 0.0
            for i in range(ORDER):
                miss = (residual[i] - wanted[i]) * LSF_RESIDUAL_SHARES[predictor, i]
                error += weights[i] * miss * miss
            if error < least_error:
                least_error = error
                chosen[L0], chosen[L1], chosen[L2], chosen[L3] = predictor, stage1, low, high
        dequantise.look_up_residual(np.int64(chosen[L1]), np.int64(chosen[L2]), np.int64(chosen[L3]), True, residual)
        dequantise.advance_lsf(residual, history, np.int64(chosen[L0]), row)


@routine
def _weigh(lsf: Floats, weights: Floats) -> None:
    """Crowded LSFs mark a formant, so their errors count for more."""
    for i in range(ORDER):
        below = lsf[i - 1] if i > 0 else 0.04 * np.pi
        above = lsf[i + 1] if i < ORDER - 1 else 0.92 * np.pi
        crowding = min(above - below - 1, 0.0)
        weights[i] = (10 * crowding * crowding + 1) * (1.2 if 4 <= i <= 5 else 1.0)


@routine
def _nearest(columns: Floats, wanted: Floats, weights: Floats, errors: Floats) -> int:
    n_entries = columns.shape[1]
    for entry in range(n_entries):
        errors[entry] = 0
    for i in range(len(columns)):
        value, weight = wanted[i], weights[i]
        for entry in range(n_entries):
            miss = columns[i, entry] - value
            errors[entry] += weight * miss * miss
    return index_of_least(errors[:n_entries])
