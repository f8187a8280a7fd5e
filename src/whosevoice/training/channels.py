"""What recorders, rooms and lines do to 16 kHz speech, for a back end to learn to ignore."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import av
import numpy as np
from scipy import ndimage, signal

from whosevoice.media.sources import load
from whosevoice.training import augment, nonspeech
from whosevoice.training.augment import RATE
from whosevoice.types import Floats

Channel: TypeAlias = Callable[[Floats, np.random.Generator], Floats]

NOISES = ("babble", "music", "steady")

_CONTAINERS = {"libmp3lame": "mp3", "aac": "adts", "g726": "wav", "wmav2": "asf", "libopus": "ogg"}
_RATES_AND_KILOBITS = {
    "libmp3lame": ((8000, 8), (8000, 16), (11025, 16), (16000, 16), (16000, 24), (22050, 32)),
    "aac": ((8000, 12), (16000, 16)),
    "g726": ((8000, 16),),
    "wmav2": ((16000, 24),),
}


@dataclass(frozen=True)
class Noises:
    """`crowd` is speech without pauses, all at one level."""

    crowd: Sequence[Floats]
    machines: Sequence[Floats]

    def make(self, kind: str, n_samples: int, rng: np.random.Generator) -> Floats:
        if kind == "babble":
            talkers = (self.crowd[index] for index in rng.permutation(len(self.crowd))[:6])
            places = np.arange(n_samples)
            return np.sum([each.take(rng.integers(len(each)) + places, mode="wrap") for each in talkers], axis=0)
        return nonspeech.music(n_samples, rng) if kind == "music" else augment.some_noise(n_samples, self.machines, rng)


def channels(noises: Noises) -> list[Channel]:
    def in_noise(kind: str, samples: Floats, rng: np.random.Generator) -> Floats:
        return augment.mix(samples, noises.make(kind, len(samples), rng), rng.uniform(-3, 10))

    on_any_line: list[Channel] = [partial(in_noise, kind) for kind in NOISES]
    on_any_line += [clipped, coarse, denoised, levelled, in_a_hall]
    return [
        *on_any_line,
        *(partial(_saved_at, 8000, each) for each in (*on_any_line, augment.telephone_band)),
        *(partial(_saved_at, rate, augment.equalise) for rate in (11025, 12000)),
        *(partial(_cut_above, hertz) for hertz in (6000, 7000)),
        *(codec(name, *setting) for name, settings in _RATES_AND_KILOBITS.items() for setting in settings),
    ]


def codec(name: str, rate: int, kilobits: int) -> Channel:
    """By FFmpeg's name for the encoder."""

    def save_and_read(samples: Floats, _: np.random.Generator) -> Floats:
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
        frame.sample_rate = RATE
        saved = io.BytesIO()
        with av.open(saved, "w", format=_CONTAINERS[name]) as container:
            stream = container.add_stream(name, rate=rate, layout="mono", bit_rate=1000 * kilobits)
            assert isinstance(stream, av.AudioStream)
            container.mux(stream.encode(frame) + stream.encode())
        return load(saved.getvalue())[0].samples(RATE)

    return save_and_read


def clipped(samples: Floats, rng: np.random.Generator) -> Floats:
    return augment.at_level(samples, rng.uniform(-6, 3)) / 2


def coarse(samples: Floats, rng: np.random.Generator) -> Floats:
    """Eight bits a sample."""
    return np.round(128 * augment.at_level(samples, rng.uniform(-34, -22))) / 128


def denoised(samples: Floats, rng: np.random.Generator) -> Floats:
    """Spectral subtraction, which takes quiet speech with the noise."""
    transform = signal.ShortTimeFFT.from_window("hann", RATE, 512, 384)
    spectra = transform.stft(samples)
    powers = ndimage.uniform_filter(np.abs(spectra) ** 2, int(rng.integers(1, 6)))
    hiss = powers.mean() * 10 ** -rng.uniform(1.2, 3.5)
    return transform.istft(spectra * np.maximum(powers / (powers + hiss), 10 ** -rng.uniform(0.7, 2)), k1=len(samples))


def levelled(samples: Floats, rng: np.random.Generator) -> Floats:
    """Automatic gain, which lifts quiet sounds and the noise between words."""
    power = ndimage.uniform_filter1d(np.square(samples, dtype=float), int(RATE * rng.uniform(0.02, 0.15)))
    return augment.at_level(samples * (power + power.mean() / 1000) ** -rng.uniform(0.2, 0.45), -20)


def in_a_hall(samples: Floats, rng: np.random.Generator) -> Floats:
    return augment.echo(augment.echo(samples, rng), rng)


def _saved_at(rate: int, channel: Channel, samples: Floats, rng: np.random.Generator) -> Floats:
    return augment.convert(augment.convert(channel(samples, rng), RATE, rate), rate, RATE)


def _cut_above(hertz: float, samples: Floats, rng: np.random.Generator) -> Floats:
    corners = np.array([0, hertz, hertz + rng.uniform(100, 500), RATE / 2])
    return augment.shape(samples, corners, np.array([0, 0, -1, -1]) * rng.uniform(30, 80))
