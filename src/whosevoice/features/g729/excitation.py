"""The choice of each subframe's delay, pulses and gains, by analysis by synthesis (ITU-T G.729 Annex A)."""

import numpy as np

from whosevoice.features.g729 import dequantise
from whosevoice.features.g729.compiling import kernel, routine
from whosevoice.features.g729.dequantise import MIN_SHARPENING, QUIET_CORRECTION_DB
from whosevoice.features.g729.fields import C1, C2, P0, P1, P2, parity
from whosevoice.features.g729.filters import all_pole, correlate, dot, index_of_least
from whosevoice.features.g729.pitch import PAST, closed_loop_thirds, open_loop_delay, repeat_past
from whosevoice.features.g729.pulses import choose_pulses
from whosevoice.features.g729.tables import (
    CORRECTIONS,
    CORRECTIONS_DB,
    MAX_DELAY,
    MIN_DELAY,
    ORDER,
    PITCH_GAINS,
    SUBFRAME,
)
from whosevoice.media.g729 import FRAME_SAMPLES
from whosevoice.types import Floats, Integers

_WEIGHTING = (0.75 ** np.arange(1, ORDER + 1)).astype(np.float32)
_TILT = np.float32(0.7)
_IMPULSE = np.eye(1, SUBFRAME, dtype=np.float32)[0]
# Keeps the filters' memories from decaying into subnormal numbers, which are slow.
_HUM = np.float32(1e-6)


class ExcitationEncoder:
    """Chooses every field but L0 to L3 for the consecutive frames of one stream."""

    def __init__(self) -> None:
        self._past = np.zeros((2, PAST), np.float32)
        self._target = np.zeros(ORDER + 2 * SUBFRAME, np.float32)
        self._corrections_db = np.full(4, QUIET_CORRECTION_DB)
        self._sharpening = MIN_SHARPENING

    def encode(self, signal: Floats, lpc: Floats, fields: Integers) -> None:
        """Fill in `fields`. `lpc` is [n_subframes, 10], and `signal` starts ten samples before the first."""
        signals = np.empty((2, PAST + FRAME_SAMPLES * len(fields)), np.float32)
        signals[:, :PAST] = self._past
        excitation, weighted = signals
        rough_delays = np.empty(len(fields), np.int64)
        weighting = lpc * _WEIGHTING
        _find_rough_delays(
            *(signal, lpc, weighting, excitation, weighted, rough_delays),
            np.empty(ORDER, np.float32),
            np.empty((2, (PAST + FRAME_SAMPLES) // 2), np.float32),
            np.empty((2, 64), np.float32),
        )
        self._sharpening = _search(
            *(weighting, rough_delays, excitation, self._target, self._corrections_db, self._sharpening),
            *(fields, _IMPULSE),
            np.zeros((4, ORDER + 2 * SUBFRAME), np.float32),
            np.empty((5, SUBFRAME), np.float32),
            np.zeros((SUBFRAME + 1, SUBFRAME + 1), np.float32),
            np.empty(len(PITCH_GAINS), np.float32),
        )
        self._past = signals[:, -PAST:].copy()


@kernel
def _find_rough_delays(
    signal: Floats,
    lpc: Floats,
    weighting: Floats,
    residual: Floats,
    weighted: Floats,
    delays: Integers,
    tilted: Floats,
    phases: Floats,
    correlations: Floats,
) -> None:
    """Also writes the prediction residual and the weighted speech, each after its `PAST`."""
    for subframe in range(len(lpc)):
        at = SUBFRAME * subframe
        for n in range(SUBFRAME):
            total = signal[np.uint64(at + ORDER + n)] + _HUM
            for k in range(ORDER):
                total += lpc[subframe, k] * signal[np.uint64(at + ORDER - 1 + n - k)]
            residual[np.uint64(PAST + at + n)] = total
        before = np.float32(1)
        for k in range(ORDER):
            tilted[k] = weighting[subframe, k] - _TILT * before
            before = weighting[subframe, k]
        all_pole(tilted, residual[PAST + at :], weighted[PAST + at - ORDER :])
    for frame in range(len(delays)):
        delays[frame] = open_loop_delay(weighted[FRAME_SAMPLES * frame :], phases, correlations)


@kernel
def _search(
    weighting: Floats,
    rough_delays: Integers,
    excitations: Floats,
    target_memory: Floats,
    corrections_db: Floats,
    sharpening: float,
    fields: Integers,
    impulse: Floats,
    filtered: Floats,
    vectors: Floats,
    products: Floats,
    scores: Floats,
) -> float:
    """Replace the residual in `excitations` by what a decoder will build, and return the last sharpening.

    `target_memory` and the rows of `filtered` hold a filter's memory, a subframe, and a subframe of zeros.
    """
    end = ORDER + SUBFRAME
    target, response = target_memory[ORDER:end], filtered[0, ORDER:end]
    adaptive, fixed, remainder = filtered[1, ORDER:end], filtered[2, ORDER:end], filtered[3]
    backward, code = vectors[0], vectors[1]
    delay = 0
    for subframe in range(len(weighting)):
        chosen, a = fields[subframe >> 1], weighting[subframe]
        excitation = excitations[SUBFRAME * subframe :]
        current = excitation[PAST:]
        all_pole(a, impulse, filtered[0])
        all_pole(a, current, target_memory)

        correlate(response, target_memory[ORDER:], backward)
        is_second = subframe & 1
        if is_second:
            lowest = dequantise.lowest_second_delay(delay)
        else:
            lowest = min(max(rough_delays[subframe >> 1] - 3, MIN_DELAY), MAX_DELAY - 6)
        thirds = closed_loop_thirds(backward, excitation, lowest, lowest + (9 if is_second else 6), scores)
        delay = (thirds + 1) // 3
        if is_second:
            chosen[P2] = thirds - 3 * lowest + 2
        else:
            thirds = thirds if delay < 85 else 3 * delay
            chosen[P1] = thirds - 58 if delay < 85 else delay + 112
            chosen[P0] = parity(chosen[P1])
        repeat_past(excitation, thirds)
        all_pole(a, current, filtered[1])

        adaptive_energy, adaptive_match = dot(adaptive, adaptive), dot(adaptive, target)
        ideal_gain = np.float32(min(max(adaptive_match / (adaptive_energy + 0.01), 0.0), 1.2))
        for n in range(SUBFRAME):
            remainder[n] = target[n] - ideal_gain * adaptive[n]
        dequantise.sharpen(response, delay, sharpening)
        correlate(response, remainder, backward)
        positions, signs = choose_pulses(backward, response, products, vectors[2:])
        code_power = dequantise.build_code(positions, signs, delay, sharpening, code)
        all_pole(a, code, filtered[2])

        predicted_gain = np.float32(dequantise.predicted_code_gain(corrections_db, code_power))
        index = _choose_gains(target, adaptive, fixed, adaptive_energy, adaptive_match, predicted_gain, scores)
        pitch_gain, code_gain = PITCH_GAINS[index], predicted_gain * CORRECTIONS[index]
        at = C2 if is_second else C1
        chosen[at], chosen[at + 1], chosen[at + 2], chosen[at + 3] = positions, signs, index >> 4, index & 15

        dequantise.push(corrections_db, CORRECTIONS_DB[index])
        sharpening = dequantise.sharpening_after(pitch_gain)
        for n in range(SUBFRAME):
            current[n] = np.rint(pitch_gain * current[n] + code_gain * code[n])
        for k in range(ORDER):
            n = SUBFRAME - ORDER + k
            target_memory[k] = target[n] - pitch_gain * adaptive[n] - code_gain * fixed[n]
    return sharpening


@routine
def _choose_gains(
    target: Floats,
    adaptive: Floats,
    fixed: Floats,
    adaptive_energy: np.float32,
    adaptive_match: np.float32,
    predicted_gain: np.float32,
    errors: Floats,
) -> int:
    """16 GA + GB for the pair of gains that leaves the least weighted error."""
    two = np.float32(2)
    fixed_energy, fixed_match, overlap = dot(fixed, fixed), dot(fixed, target), dot(fixed, adaptive)
    for index in range(len(PITCH_GAINS)):
        pitch_gain, code_gain = PITCH_GAINS[index], predicted_gain * CORRECTIONS[index]
        errors[index] = pitch_gain * (pitch_gain * adaptive_energy - two * adaptive_match) + code_gain * (
            code_gain * fixed_energy - two * fixed_match + two * pitch_gain * overlap
        )
    return index_of_least(errors)
