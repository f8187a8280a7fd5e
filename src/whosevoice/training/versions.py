"""One recording under the conditions that a calibration must cover."""

from collections.abc import Iterator

import numpy as np

from whosevoice.media.recording import Recording, from_samples
from whosevoice.training import augment
from whosevoice.training.augment import RATE
from whosevoice.training.corpus import over_telephone
from whosevoice.types import Floats

N_WHOLE_VERSIONS = 2

_SHORTEST_SECONDS, _LONGEST_CROP_SECONDS = 0.9, 5


def versions(samples: Floats, rng: np.random.Generator) -> Iterator[Recording]:
    """As it is and over a telephone, whole and cut short, and cut short in a noisier room."""

    def crop(shortest_seconds: float) -> Floats:
        length = round(RATE * np.exp(rng.uniform(np.log(shortest_seconds), np.log(_LONGEST_CROP_SECONDS))))
        start = rng.integers(max(len(samples) - length, 0) + 1)
        return samples[start : start + length]

    yield from_samples(samples, RATE)
    yield over_telephone(samples, rng)
    yield from_samples(crop(_SHORTEST_SECONDS), RATE)
    yield over_telephone(crop(_SHORTEST_SECONDS), rng)
    noisy = augment.equalise(crop(3), rng)
    noisy = augment.mix(noisy, augment.coloured_noise(len(noisy), rng), rng.uniform(5, 25))
    noisy = augment.at_level(augment.echo(noisy, rng) if rng.random() < 0.5 else noisy, -26)
    yield from_samples(noisy, RATE) if rng.random() < 0.5 else over_telephone(noisy, rng)
