"""One recording under the conditions that a calibration must cover."""

from collections.abc import Iterator

import numpy as np

from whosevoice.media.recording import Recording, from_samples
from whosevoice.training.augment import RATE
from whosevoice.training.corpus import over_telephone
from whosevoice.types import Floats

N_WHOLE_VERSIONS = 2

_SHORTEST_SECONDS, _LONGEST_CROP_SECONDS = 0.9, 5


def versions(samples: Floats, rng: np.random.Generator) -> Iterator[Recording]:
    """As it is and over a telephone: whole, then cut short."""

    def crop() -> Floats:
        length = round(RATE * np.exp(rng.uniform(np.log(_SHORTEST_SECONDS), np.log(_LONGEST_CROP_SECONDS))))
        start = rng.integers(max(len(samples) - length, 0) + 1)
        return samples[start : start + length]

    yield from_samples(samples, RATE)
    yield over_telephone(samples, rng)
    yield from_samples(crop(), RATE)
    yield over_telephone(crop(), rng)
