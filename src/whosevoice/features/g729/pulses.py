"""The depth-first search for the fixed codebook's four pulses (ITU-T G.729 Annex A)."""

import numpy as np

from whosevoice.features.g729.compiling import routine
from whosevoice.features.g729.tables import SUBFRAME
from whosevoice.types import Floats

_N_TRACKS, _TRACK_LENGTH = 5, 8


@routine
def choose_pulses(backward: Floats, response: Floats, products: Floats, scratch: Floats) -> tuple[int, int]:
    """The fields C and S for a backward-filtered target, which is lost, and an impulse response.

    `products` is [41, 41], and zero in its last row and column.
    """
    signs, reversed_response = scratch[0], scratch[1]
    for n in range(SUBFRAME):
        signs[n] = 1 if backward[n] >= 0 else -1
        backward[n] = abs(backward[n])
        reversed_response[n] = response[SUBFRAME - 1 - n]
    for i in range(SUBFRAME - 1, -1, -1):
        row, next_row, tap = products[i], products[i + 1, 1:], reversed_response[i]
        for j in range(len(reversed_response)):
            row[j] = next_row[j] + tap * reversed_response[j]

    best_score, best = -1.0, (0, 1, 2, 3)
    for trial in range(4):
        last_track = 3 + (trial >> 1)
        tracks = (last_track, 0, 1, 2) if trial & 1 else (2, last_track, 0, 1)
        score, found = _search(backward, signs, products, scratch[2], tracks)
        if score > best_score:
            best_score, best = score, found

    positions = sign_bits = 0
    for position in best:
        place, track = position // _N_TRACKS, position % _N_TRACKS
        positions |= place << 3 * track if track < 3 else (2 * place + track - 3) << 9
        if signs[position] > 0:
            sign_bits |= 1 << min(track, 3)
    return positions, sign_bits


@routine
def _search(
    strengths: Floats, signs: Floats, products: Floats, added: Floats, tracks: tuple[int, int, int, int]
) -> tuple[float, tuple[int, int, int, int]]:
    """Place two pulses, the first at one of its track's two strongest places; then the other two."""
    strongest, runner_up = tracks[0], tracks[0] + _N_TRACKS
    for place in range(1, _TRACK_LENGTH):
        at = tracks[0] + _N_TRACKS * place
        if strengths[at] > strengths[strongest]:
            strongest, runner_up = at, strongest
        elif strengths[at] > strengths[runner_up]:
            runner_up = at

    two, floor = np.float32(2), np.float32(1e-6)
    best_score, first, second, pair_energy = np.float32(-1), strongest, tracks[1], floor
    for i in (strongest, runner_up):
        for place in range(_TRACK_LENGTH):
            j = tracks[1] + _N_TRACKS * place
            energy = products[i, i] + products[j, j] + two * signs[i] * signs[j] * products[i, j]
            strength = strengths[i] + strengths[j]
            score = strength * strength / max(energy, floor)
            if score > best_score:
                best_score, first, second, pair_energy = score, i, j, energy

    pair_strength = strengths[first] + strengths[second]
    first_row, first_sign, second_row, second_sign = (
        products[first],
        signs[first],
        products[second],
        signs[second],
    )
    # What each place would add to the pair's energy, worked out once for the 64 combinations.
    for track in tracks[2:]:
        for place in range(_TRACK_LENGTH):
            n = np.uint64(track + _N_TRACKS * place)
            added[n] = products[n, n] + two * signs[n] * (first_sign * first_row[n] + second_sign * second_row[n])
    best_score, third, fourth = np.float32(-1), np.uint64(tracks[2]), np.uint64(tracks[3])
    for third_place in range(_TRACK_LENGTH):
        m = np.uint64(tracks[2] + _N_TRACKS * third_place)
        triple_energy, triple_strength = pair_energy + added[m] + floor, pair_strength + strengths[m]
        row, twice_sign = products[m], two * signs[m]
        for fourth_place in range(_TRACK_LENGTH):
            n = np.uint64(tracks[3] + _N_TRACKS * fourth_place)
            energy = triple_energy + added[n] + twice_sign * signs[n] * row[n]
            strength = triple_strength + strengths[n]
            score = strength * strength / energy
            if score > best_score:
                best_score, third, fourth = score, m, n
    return float(best_score), (first, second, int(np.int64(third)), int(np.int64(fourth)))
