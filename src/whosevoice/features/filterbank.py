"""Kaldi's mel filterbank, which the 3D-Speaker and WeSpeaker models and our own were trained on."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whosevoice.types import Floats

RATE = 16000
N_BINS = 80
HOP = 160
_LENGTH = 400
_N_FFT = 512
_PRE_EMPHASIS = 0.97
_FRAMES_AT_ONCE = 256  # keeps the spectra in the processor's cache

Window = Literal["povey", "hamming"]


def mel(hertz: Floats | float) -> Floats:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


_MEL_EDGES = np.linspace(mel(20), mel(RATE / 2), N_BINS + 2)
CENTRES_HZ = 700 * np.expm1(_MEL_EDGES[1:-1] / 1127)


def bins_between(low_hz: float, high_hz: float) -> slice:
    low, high = np.searchsorted(CENTRES_HZ, (low_hz, high_hz))
    return slice(int(low), int(high))


@cache
def _triangles() -> Floats:
    """[n_fft / 2 + 1, n_bins], for the powers of a transform that was divided by its length."""
    mels = mel(np.fft.rfftfreq(_N_FFT, 1 / RATE))[:, None]
    distances = np.abs(mels - _MEL_EDGES[1:-1]) / (_MEL_EDGES[1] - _MEL_EDGES[0])
    return (_N_FFT**2 * np.maximum(1 - distances, 0)).astype(np.float32)


@cache
def _taper(window: Window) -> Floats:
    taper = np.hanning(_LENGTH) ** 0.85 if window == "povey" else np.hamming(_LENGTH)
    return np.pad(taper, (0, _N_FFT - _LENGTH)).astype(np.float32)


def energies(samples: Floats, window: Window = "povey") -> Floats:
    """Mel energies [n_frames, 80] of 16 kHz samples: 25 ms every 10 ms, whole frames only, no logarithm."""
    if len(samples) < _LENGTH:
        return np.empty((0, N_BINS), np.float32)
    emphasised = np.zeros(len(samples) + _N_FFT - _LENGTH, np.float32)
    emphasised[1 : len(samples)] = samples[1:] - np.float32(_PRE_EMPHASIS) * samples[:-1]
    frames = sliding_window_view(emphasised, _N_FFT)[::HOP]
    plain = sliding_window_view(samples, _LENGTH)[::HOP]
    offsets = (1 - _PRE_EMPHASIS) / _LENGTH * np.einsum("ij->i", plain)
    # Kaldi emphasises each frame on its own, so a frame's first sample has itself for a predecessor.
    firsts = (1 - _PRE_EMPHASIS) * plain[:, 0] - offsets
    result = np.empty((len(frames), N_BINS), np.float32)
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        rows = slice(start, start + _FRAMES_AT_ONCE)
        batch = np.subtract(frames[rows], offsets[rows, None], dtype=np.float32)
        batch[:, 0] = firsts[rows]
        batch *= _taper(window)
        # With its default norm, NumPy transforms in double precision, which takes three times as long.
        result[rows] = np.square(np.abs(np.fft.rfft(batch, norm="forward"))) @ _triangles()
    return result


def energy_blocks(blocks: Iterable[Floats], window: Window = "povey") -> Iterator[Floats]:
    """`energies` of consecutive blocks of samples, with no seam between them."""
    left_over = np.empty(0, np.float32)
    for block in blocks:
        samples = np.concatenate([left_over, block])
        frames = energies(samples, window)
        left_over = samples[len(frames) * HOP :]
        yield frames
