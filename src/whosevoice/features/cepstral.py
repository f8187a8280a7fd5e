"""The front end of the Lincoln Laboratory systems: cepstra, RASTA, deltas and normalisation."""

from dataclasses import dataclass

import numpy as np

from whosevoice.features.mfcc import TELEPHONE, WIDE, MelBands, cepstra, log_energy_blocks
from whosevoice.features.passages import Passage
from whosevoice.types import Band, Floats


@dataclass(frozen=True)
class Settings:
    """A row holds cepstra `first` to `last`, then the deltas of the first `n_deltas` of them."""

    bands: MelBands
    first: int
    last: int
    n_deltas: int
    has_rasta: bool = False
    has_unit_variance: bool = False


PAPER = Settings(TELEPHONE, 1, 19, 19, has_rasta=True, has_unit_variance=True)
BEST: dict[Band, Settings] = {
    "wideband": Settings(WIDE, 0, 28, 20),
    "narrowband": Settings(MelBands(8000, 256, 100, 3800, 32, corner_hz=2000), 0, 20, 21),
}
FOR_POLYNOMIALS: dict[Band, Settings] = {
    "wideband": Settings(MelBands(16000, 512, 40, 7800, 48, corner_hz=3000), 0, 24, 12, has_unit_variance=True),
    "narrowband": Settings(MelBands(8000, 256, 100, 3800, 28), 0, 18, 15, has_unit_variance=True),
}
"""Fewer values, as their cubes are many. Other filters, so that the errors differ from the mixtures' in a fusion."""


def cepstral_rows(passage: Passage, settings: Settings) -> Floats:
    """A row for every 10 ms, not yet normalised. Coefficient 0 is measured from the speech's own level."""
    blocks = [
        np.empty((0, settings.bands.n_filters), np.float32),
        *log_energy_blocks(passage.recording, settings.bands),
    ]
    energies = np.concatenate(blocks)[: len(passage.speech)]
    if passage.speech.any():
        energies -= energies[passage.speech].mean()
    rows = cepstra(energies, settings.first, settings.last)
    if settings.has_rasta and len(rows):
        rows = rasta(rows)
    return np.hstack([rows, deltas(rows[:, : settings.n_deltas])])


def rasta(rows: Floats) -> Floats:
    """Hermansky and Morgan's band-pass filter along time. The mean is taken out first, to soften its start."""
    from scipy.signal import lfilter

    return lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.98], rows - rows.mean(axis=0), axis=0).astype(np.float32)


def deltas(rows: Floats) -> Floats:
    """The slope over 50 ms, with the end rows repeated."""
    padded = np.concatenate([rows[:1], rows[:1], rows, rows[-1:], rows[-1:]])
    return (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10


def normalise(rows: Floats, speech: Floats, settings: Settings) -> Floats:
    """`rows`, by the mean and the spread of `speech`."""
    centred = rows - speech.mean(axis=0)
    return centred / (speech.std(axis=0) + np.float32(1e-4)) if settings.has_unit_variance else centred
