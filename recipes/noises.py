"""Background voices, and the noises that recipes may learn from. The benchmark's noises are others."""

from functools import cached_property

import numpy as np

from whosevoice.api import lists
from whosevoice.api.examples import read_samples
from whosevoice.media.sources import load
from whosevoice.training import augment
from whosevoice.training.augment import RATE
from whosevoice.training.channels import Noises
from whosevoice.training.corpus import without_pauses


class Background:
    def __init__(self, data):
        self.data = data

    @cached_property
    def voices(self):
        """The rows of each background speaker who reads sentences, in a fixed random order."""
        by_speaker = {}
        for row in lists.read_speakers(self.data / "background" / "recordings.csv"):
            if "speech-commands" not in row.path:
                by_speaker.setdefault(row.speaker, []).append(row)
        voices = list(by_speaker.values())
        return [voices[index] for index in np.random.default_rng(0).permutation(len(voices))]

    @cached_property
    def machines(self):
        return [load(path)[0].samples(RATE) for path in sorted((self.data / "noise").glob("*.opus"))]

    @cached_property
    def crowd(self):
        return [augment.at_level(without_pauses(read_samples(rows[0])), -26) for rows in self.voices[-20:]]

    def noise(self, kind, n_samples, rng):
        return Noises(self.crowd, self.machines).make(kind, n_samples, rng)
