"""Any recording or capture in forms that a screen can draw and a browser can play."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import soundfile

from whosevoice.api import inputs
from whosevoice.api.inputs import Pick, PickOptions
from whosevoice.diarization.tracks import source_prefix
from whosevoice.errors import FileError
from whosevoice.media.recording import Recording, Stream, regroup
from whosevoice.media.sources import Source, name_of
from whosevoice.text import replacing

_PLAYBACK_RATE = 16000
_PEAKS_PER_SECOND = 100
_MAX_PEAKS = 100_000


@dataclass(frozen=True)
class Waveform:
    """One channel or RTP stream, the labels of whose talkers start with `prefix`.

    `peaks` are the levels of equal stretches of it, in hundredths of the loudest.
    """

    channel: int | None
    stream: Stream | None
    prefix: str
    seconds: float
    peaks: tuple[int, ...]


def waveforms(file: Source, payload_types: Mapping[int, str] | None = None) -> list[Waveform]:
    """One for each channel or stream that `diarize` listens to."""
    return [_waveform(each) for each in inputs.load_usable(file, Pick(payload_types=payload_types))]


def _waveform(recording: Recording) -> Waveform:
    step, n_samples = recording.rate // _PEAKS_PER_SECOND, 0
    parts = [np.empty(0, np.float32)]
    for block in regroup(recording.read(), 1000 * step):
        n_samples += len(block)
        parts.append(np.maximum.reduceat(np.abs(block), np.arange(0, len(block), step)))
    peaks = np.concatenate(parts)
    if len(peaks) > _MAX_PEAKS:
        peaks = np.maximum.reduceat(peaks, np.arange(_MAX_PEAKS) * len(peaks) // _MAX_PEAKS)
    levels = tuple(np.rint(100 * peaks / peaks.max(initial=1e-9)).astype(int).tolist())
    seconds = round(n_samples / recording.rate, 3)
    return Waveform(recording.channel, recording.stream, source_prefix(recording), seconds, levels)


def write_playback(
    file: Source, output: str | os.PathLike[str], *, prefix: str | None = None, **pick: Unpack[PickOptions]
) -> None:
    """One channel or stream as 16-bit WAV, at the 16 kHz that the systems hear or at its own lower rate.

    A `Waveform`'s `prefix` picks its stream, even where another has the same SSRC.
    """
    recording = _with_prefix(file, Pick(**pick), prefix) if prefix else inputs.load_one(file, Pick(**pick))
    rate = min(recording.rate, _PLAYBACK_RATE)
    write_wav(replace(recording, rate=rate, read=lambda: recording.blocks(rate)), output, inputs=[file])


def _with_prefix(file: Source, pick: Pick, prefix: str) -> Recording:
    for recording in inputs.load_usable(file, pick):
        if source_prefix(recording) == prefix:
            return recording
    raise FileError(name_of(file), f"it has no channel or stream with the prefix {prefix!r}")


def write_wav(recording: Recording, output: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    with (
        replacing(output, inputs) as binary,
        soundfile.SoundFile(binary, "w", recording.rate, 1, "PCM_16", format="WAV") as sound,
    ):
        for block in recording.read():
            sound.write(block)  # soundfile clips what is past full scale
