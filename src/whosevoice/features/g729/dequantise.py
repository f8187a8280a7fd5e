"""From indices to values, one frame at a time. The decoder and the encoder share these steps.

`history` is [4, 10]: the last four LSF residuals, the newest first. `corrections_db` is [4], likewise.
"""

import math

import numpy as np

from whosevoice.features.g729.compiling import step
from whosevoice.features.g729.tables import (
    ENERGY_PREDICTOR,
    LSF_PREDICTORS,
    LSF_RESIDUAL_SHARES,
    LSF_STAGE1,
    LSF_STAGE2,
    MAX_DELAY,
    MIN_DELAY,
    ORDER,
    SUBFRAME,
)
from whosevoice.types import Floats

QUIET_CORRECTION_DB = -14.0
MIN_SHARPENING, MAX_SHARPENING = 0.2, 0.7945
PULSES_POWER = 4 / SUBFRAME

_WIDE_GAP, _NARROW_GAP = np.float32(10 / 8192), np.float32(5 / 8192)
_LOWEST_LSF, _HIGHEST_LSF = np.float32(40 / 8192), np.float32(25681 / 8192)
_LSF_SPACING = np.float32(321 / 8192)
_MEAN_ENERGY_DB = 30.0
_NEPERS_PER_DB = math.log(10) / 20


@step
def look_up_residual(stage1: int, low: int, high: int, is_speech: bool, residual: Floats) -> None:
    for i in range(ORDER):
        residual[i] = LSF_STAGE1[stage1, i] + LSF_STAGE2[low if i < ORDER // 2 else high, i]
    _spread(residual, _WIDE_GAP)
    if is_speech:
        _spread(residual, _NARROW_GAP)


@step
def _spread(residual: Floats, gap: float) -> None:
    for i in range(1, ORDER):
        overlap = residual[i - 1] - residual[i] + gap
        if overlap > 0:
            residual[i - 1] -= overlap / 2
            residual[i] += overlap / 2


@step
def _predicted_lsf(history: Floats, predictor: int, i: int) -> float:
    total = LSF_PREDICTORS[predictor, 0, i] * history[0, i]
    for back in range(1, 4):
        total += LSF_PREDICTORS[predictor, back, i] * history[back, i]
    return total


@step
def residual_for(lsf: Floats, history: Floats, predictor: int, residual: Floats) -> None:
    """The residual that would give `lsf`."""
    for i in range(ORDER):
        residual[i] = (lsf[i] - _predicted_lsf(history, predictor, i)) / LSF_RESIDUAL_SHARES[predictor, i]


@step
def advance_lsf(residual: Floats, history: Floats, predictor: int, lsf: Floats) -> None:
    """Write the stable LSFs that `residual` gives, and add it to the history."""
    for i in range(ORDER):
        lsf[i] = LSF_RESIDUAL_SHARES[predictor, i] * residual[i] + _predicted_lsf(history, predictor, i)
        for back in range(3, 0, -1):
            history[back, i] = history[back - 1, i]
        history[0, i] = residual[i]
    for i in range(1, ORDER):
        if lsf[i] < lsf[i - 1]:
            lsf[i - 1], lsf[i] = lsf[i], lsf[i - 1]
    lowest = _LOWEST_LSF
    for i in range(ORDER):
        if lsf[i] < lowest:
            lsf[i] = lowest
        lowest = lsf[i] + _LSF_SPACING
    if lsf[ORDER - 1] > _HIGHEST_LSF:
        lsf[ORDER - 1] = _HIGHEST_LSF


@step
def lowest_second_delay(first_delay: int) -> int:
    """The whole delay from which P2 counts."""
    return min(max(first_delay - 5, MIN_DELAY), MAX_DELAY - 9)


@step
def sharpening_after(pitch_gain: float) -> float:
    return min(max(pitch_gain, MIN_SHARPENING), MAX_SHARPENING)


@step
def sharpen(vector: Floats, delay: int, sharpening: float) -> None:
    for n in range(delay, SUBFRAME):
        vector[n] += sharpening * vector[n - delay]


@step
def build_code(positions: int, signs: int, delay: int, sharpening: float, code: Floats) -> float:
    """Write the fixed codebook's vector for the fields C and S, and return its mean power."""
    for n in range(SUBFRAME):
        code[n] = 0
    for pulse in range(3):
        code[5 * (positions >> 3 * pulse & 7) + pulse] = 2 * (signs >> pulse & 1) - 1
    code[5 * (positions >> 10) + 3 + (positions >> 9 & 1)] = 2 * (signs >> 3) - 1
    sharpen(code, delay, sharpening)
    energy = np.float32(0)
    for n in range(SUBFRAME):
        energy += code[n] * code[n]
    return float(energy) / SUBFRAME


@step
def predicted_code_gain(corrections_db: Floats, code_power: float) -> float:
    level_db = _MEAN_ENERGY_DB
    for back in range(4):
        level_db += ENERGY_PREDICTOR[back] * corrections_db[back]
    return math.exp(_NEPERS_PER_DB * level_db) / math.sqrt(code_power)


@step
def push(newest_first: Floats, newest: float) -> None:
    """Add to a memory of four values."""
    for back in range(3, 0, -1):
        newest_first[back] = newest_first[back - 1]
    newest_first[0] = newest
