"""The two ways in which our networks hear a recording: as a filterbank, or as G.729 parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee
from typing import Protocol

import numpy as np

from whosevoice.features import filterbank
from whosevoice.features.band import TELEPHONE_BINS, find_band
from whosevoice.media.recording import Recording, regroup, resample
from whosevoice.types import Band, Floats, Mask

LOG_FLOOR = -30.0
_BLOCK_FRAMES = 3000


@dataclass(frozen=True, eq=False)
class Frames:
    """A row of `values` for every 10 ms. `intact` is false where a loss has spoilt the row."""

    values: Floats
    intact: Mask


class FrontEnd(Protocol):
    """Rows begin with `n_bins` log energies, from low to high frequency; any other features follow."""

    name: str
    n_bins: int
    n_telephone_bins: int
    n_features: int

    def blocks(self, recording: Recording) -> Iterator[Frames]:
        """Consecutive blocks of about 30 s."""

    def band(self, values: Floats) -> Band:
        """The band that these rows of speech fill."""


@dataclass
class Filterbank:
    window: filterbank.Window = "povey"
    name: str = "filterbank"
    n_bins: int = filterbank.N_BINS
    n_telephone_bins: int = TELEPHONE_BINS
    n_features: int = filterbank.N_BINS

    def blocks(self, recording: Recording) -> Iterator[Frames]:
        for values in _log_energies(recording.blocks(filterbank.RATE), self.window, filterbank.RATE):
            yield Frames(values, np.ones(len(values), bool))

    def band(self, values: Floats) -> Band:
        return find_band(values)


@dataclass
class TwoRateFilterbank(Filterbank):
    """For a model that was trained at another `rate`, whose bins follow the usual ones.

    Speech and its band are still found from the usual bins.
    """

    rate: int = 8000
    n_features: int = 2 * filterbank.N_BINS

    def blocks(self, recording: Recording) -> Iterator[Frames]:
        usual, own = (
            _log_energies(resample(samples, recording.rate, rate), self.window, rate)
            for samples, rate in zip(tee(recording.read()), (filterbank.RATE, self.rate), strict=True)
        )
        for pair in zip(usual, own, strict=False):  # rounding may give one of them a last frame more
            n_frames = min(map(len, pair))
            yield Frames(np.hstack([values[:n_frames] for values in pair]), np.ones(n_frames, bool))


def _log_energies(samples: Iterator[Floats], window: filterbank.Window, rate: int) -> Iterator[Floats]:
    for block in regroup(filterbank.energy_blocks(samples, window, rate), _BLOCK_FRAMES):
        yield np.log(block + np.float32(np.exp(LOG_FLOOR)))


def front_end(name: str) -> FrontEnd:
    if name == "filterbank":
        return Filterbank()
    from whosevoice.features.coded import Coded  # loads Numba

    return Coded()


def limit_to_band(front_end: FrontEnd, values: Floats, band: Band) -> Floats:
    """Blanks what a resampler or a codec has left above the telephone band, which says nothing of a voice."""
    if band == "narrowband":
        values = values.copy()
        values[:, front_end.n_telephone_bins : front_end.n_bins] = LOG_FLOOR
    return values
