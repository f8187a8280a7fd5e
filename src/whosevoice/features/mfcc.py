"""Mel cepstra 1 to 19 of 20 ms Hamming windows, each centred on its 10 ms of the recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whosevoice.features.filterbank import mel
from whosevoice.media.recording import Recording, regroup
from whosevoice.types import FRAMES_PER_SECOND, Floats

N_CEPSTRA = 19

_PRE_EMPHASIS = np.float32(0.97)
_FLOOR = np.float32(1e-10)
_BLOCK_FRAMES = 500


@dataclass(frozen=True)
class MelBands:
    rate: int
    n_fft: int
    low_hz: float
    high_hz: float
    n_filters: int


TELEPHONE = MelBands(8000, 256, 300, 3138, 24)
"""The band of the Lincoln Laboratory systems."""
WIDE = MelBands(16000, 512, 60, 7600, 40)


def mfcc(recording: Recording, bands: MelBands = TELEPHONE) -> Floats:
    """[n_frames, 19]"""
    return np.concatenate([np.empty((0, N_CEPSTRA), np.float32), *mfcc_blocks(recording, bands)])


def mfcc_blocks(recording: Recording, bands: MelBands = TELEPHONE) -> Iterator[Floats]:
    hop = bands.rate // FRAMES_PER_SECOND
    window = np.hamming(2 * hop).astype(np.float32)
    # The first sample is only the next one's predecessor, for the pre-emphasis.
    samples, margin = np.zeros(hop // 2 + 1, np.float32), np.zeros(hop // 2, np.float32)
    for block in regroup(chain(recording.blocks(bands.rate), [margin]), _BLOCK_FRAMES * hop):
        samples = np.concatenate([samples, block])
        if len(samples) > len(window):
            frames = sliding_window_view(samples[1:] - _PRE_EMPHASIS * samples[:-1], len(window))[::hop]
            powers = np.square(np.abs(np.fft.rfft(frames * window, bands.n_fft)))
            yield cepstra(np.log(np.maximum(powers @ _triangles(bands), _FLOOR)))
            samples = samples[len(frames) * hop :]


def cepstra(log_energies: Floats) -> Floats:
    """Coefficients 1 to 19 of each row's orthonormal DCT-II."""
    return log_energies @ _cosines(log_energies.shape[1])


@cache
def _cosines(n_filters: int) -> Floats:
    angles = np.outer(np.arange(n_filters) + 0.5, np.arange(1, N_CEPSTRA + 1)) * np.pi / n_filters
    return (np.cos(angles) * np.sqrt(2 / n_filters)).astype(np.float32)


@cache
def _triangles(bands: MelBands) -> Floats:
    edges, step = np.linspace(mel(bands.low_hz), mel(bands.high_hz), bands.n_filters + 2, retstep=True)
    mels = mel(np.fft.rfftfreq(bands.n_fft, 1 / bands.rate))[:, None]
    return np.maximum(1 - np.abs(mels - edges[1:-1]) / step, 0).astype(np.float32)
