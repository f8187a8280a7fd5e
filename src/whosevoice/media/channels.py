"""Which channels of a file are sources in their own right."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from whosevoice.errors import FileError
from whosevoice.media.audio import Audio
from whosevoice.media.recording import Recording, regroup
from whosevoice.types import Floats

_KEPT_SAMPLES = 1 << 23  # 32 MB. Shorter files are decoded once, longer ones for each use.
_SILENT_DECIBELS_BELOW = 50
_SAME_WAVEFORM = 0.95
_SAME_ENVELOPE = 0.9
_ENVELOPE_SECONDS = 0.05
_MIN_ENVELOPE_POINTS = 20


def split_channels(audio: Audio, file: str, channel: int | None = None) -> list[Recording]:
    """A recording for each distinct channel, or for the one asked for. Channels count from 0."""
    if channel is not None and not 0 <= channel < audio.n_channels:
        raise FileError(file, f"it has no channel {channel}; its channels are 0 to {audio.n_channels - 1}")
    read = _remembering(audio.read)

    def read_channel(index: int) -> Iterator[Floats]:
        return (block[index] for block in read())

    if channel is not None or audio.n_channels == 1:
        chosen = [channel or 0]
    else:
        chosen = distinct_channels(read(), audio.rate, audio.n_channels)
    return [Recording(file, audio.rate, partial(read_channel, index), index) for index in chosen]


def distinct_channels(blocks: Iterator[Floats], rate: int, n_channels: int) -> list[int]:
    """Drops silent channels, and keeps the loudest of those that carry the same sound.

    Copies, inverted or not, have correlated waveforms. Two microphones in one room need not, but they
    grow loud and soft together, which the two sides of a call do not.
    """
    step = round(rate * _ENVELOPE_SECONDS)
    waveforms, envelopes = _Moments(n_channels), _Moments(n_channels)
    for rows in regroup((block.T for block in blocks), 100 * step):
        waveforms.add(rows)
        steps = rows[: len(rows) // step * step].T.copy().reshape(n_channels, -1, step)
        envelopes.add(steps.std(axis=2).T)
    same = np.abs(waveforms.correlations()) > _SAME_WAVEFORM
    if envelopes.count >= _MIN_ENVELOPE_POINTS:
        same |= envelopes.correlations() > _SAME_ENVELOPE
    powers = waveforms.covariances().diagonal()
    audible = powers > powers.max() * 10 ** (-_SILENT_DECIBELS_BELOW / 10)
    # Rounded to the decibel, so that the first of two copies wins whatever a codec did to them.
    loudness = np.round(10 * np.log10((powers + 1e-30) / (powers.max() + 1e-30)))
    kept: list[int] = []
    for index in np.argsort(-loudness, kind="stable"):
        if audible[index] and not same[index, kept].any():
            kept.append(int(index))
    return sorted(kept) or [0]


class _Moments:
    def __init__(self, n_columns: int) -> None:
        self.count = 0
        self._sums = np.zeros(n_columns)
        self._products = np.zeros((n_columns, n_columns))

    def add(self, rows: Floats) -> None:
        rows = rows.astype(np.float64)
        self.count += len(rows)
        self._sums += np.ones(len(rows)) @ rows
        self._products += rows.T @ rows

    def covariances(self) -> Floats:
        count = max(self.count, 1)
        return self._products / count - np.outer(self._sums, self._sums) / count**2

    def correlations(self) -> Floats:
        covariances = self.covariances()
        deviations = np.sqrt(covariances.diagonal().clip(1e-30))
        return covariances / np.outer(deviations, deviations)


def _remembering(read: Callable[[], Iterator[Floats]]) -> Callable[[], Iterator[Floats]]:
    remembered: list[Floats] = []

    def remembering_read() -> Iterator[Floats]:
        if remembered:
            yield from remembered
            return
        blocks, n_samples = [], 0
        for block in read():
            n_samples += block.size
            if n_samples <= _KEPT_SAMPLES:
                blocks.append(block)
            yield block
        if n_samples <= _KEPT_SAMPLES:
            remembered[:] = blocks

    return remembering_read
