"""Feature mapping (Reynolds 2003): frames are moved from their channel's mixture to the one that all channels share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whosevoice.learning import mixture
from whosevoice.learning.mixture import Mixture
from whosevoice.types import Floats


@dataclass(frozen=True, eq=False)
class FeatureMap:
    root: Mixture
    channels: tuple[Mixture, ...]

    def likeliest_channel(self, frames: Floats) -> Mixture:
        return max(self.channels, key=lambda channel: channel.log_likelihoods(frames).sum())

    def apply(self, frames: Floats, channel: Mixture) -> Floats:
        best = channel.log_densities(frames).argmax(axis=1)
        scales = np.sqrt(self.root.variances / channel.variances)
        return ((frames - channel.means[best]) * scales[best] + self.root.means[best]).astype(np.float32)


def fit_map(frames_of_channels: Sequence[Floats], n_components: int) -> FeatureMap:
    root = mixture.fit(np.concatenate(frames_of_channels), n_components)
    return FeatureMap(root, tuple(root.adapt(root.statistics(frames)) for frames in frames_of_channels))
