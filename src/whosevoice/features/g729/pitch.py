"""The search for the pitch delay (ITU-T G.729 Annex A)."""

import math

import numpy as np

from whosevoice.features.g729.compiling import routine
from whosevoice.features.g729.filters import correlate, dot
from whosevoice.features.g729.tables import MAX_DELAY, MIN_DELAY, SUBFRAME
from whosevoice.types import Floats

# How many samples before a frame the searches read: the longest delay and the interpolation's reach.
PAST = 160

# [thirds of a sample, tap]: a Hamming-windowed sinc that cuts off at 3600 Hz.
_DISTANCES = np.arange(-9, 11) - np.arange(3)[:, None] / 3
_INTERPOLATORS = 0.9 * np.sinc(0.9 * _DISTANCES) * (0.54 + 0.46 * np.cos(np.pi * _DISTANCES / 10))
_INTERPOLATORS = _INTERPOLATORS.astype(np.float32)


@routine
def open_loop_delay(weighted: Floats, phases: Floats, correlations: Floats) -> int:
    """A rough delay for the frame at weighted[PAST:], from every second sample. Multiples are held back."""
    for n in range(phases.shape[1]):
        phases[0, n], phases[1, n] = weighted[2 * n], weighted[2 * n + 1]
    frame = phases[0, PAST // 2 :]
    for phase in range(2):
        correlate(frame, phases[phase, (PAST - MAX_DELAY) // 2 :], correlations[phase])
    short, short_score = _best_in_range(phases, correlations, MIN_DELAY, 40)
    middle, middle_score = _best_in_range(phases, correlations, 40, 80)
    long, long_score = _best_in_range(phases, correlations, 80, MAX_DELAY)
    middle_score += 0.25 * long_score * _n_multiples(middle, long)
    short_score += 0.2 * middle_score * _n_multiples(short, middle)
    if short_score >= middle_score and short_score >= long_score:
        return short
    return middle if middle_score >= long_score else long


@routine
def _best_in_range(phases: Floats, correlations: Floats, lowest: int, end: int) -> tuple[int, float]:
    best, greatest = lowest, np.float32(-1e30)
    for delay in range(lowest, end):
        correlation = correlations[delay & 1, (MAX_DELAY + 1 - delay) >> 1]
        if correlation > greatest:
            best, greatest = delay, correlation
    at = (PAST - best) >> 1
    past = phases[best & 1, at : at + SUBFRAME]
    return best, float(greatest) / math.sqrt(dot(past, past) + 0.01)


@routine
def _n_multiples(shorter: int, longer: int) -> int:
    return (abs(2 * shorter - longer) < 5) + (abs(3 * shorter - longer) < 7)


@routine
def closed_loop_thirds(backward: Floats, excitation: Floats, lowest: int, highest: int, scores: Floats) -> int:
    """The delay, in thirds of a sample, at which the past best matches the backward-filtered target.

    The standard tries each fraction. A parabola through three whole delays is far cheaper.
    """
    for delay in range(lowest - 1, highest + 2):
        scores[delay - lowest + 1] = dot(backward, excitation[PAST - delay :])
    best = 1
    for at in range(2, highest - lowest + 2):
        if scores[at] > scores[best]:
            best = at
    slope = scores[best + 1] - scores[best - 1]
    bend = 2 * scores[best] - scores[best - 1] - scores[best + 1]
    thirds = 3 * (lowest + best - 1)
    if 3 * abs(slope) > max(bend, 0.0):
        thirds += 1 if slope > 0 else -1
    return thirds


@routine
def repeat_past(excitation: Floats, thirds: int) -> None:
    """Fill the subframe at excitation[PAST:] from one delay before, which may reach into the subframe."""
    whole = (thirds + 2) // 3
    at = PAST
    while at < PAST + SUBFRAME:
        end = min(at + whole - 10, PAST + SUBFRAME)
        correlate(_INTERPOLATORS[3 * whole - thirds], excitation[at - whole - 9 :], excitation[at:end])
        at = end
