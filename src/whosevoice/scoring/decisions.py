"""When a score is high enough to accept or name someone, so that few strangers are."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, Self

import numpy as np

from whosevoice.errors import Error
from whosevoice.types import Floats

FALSE_ACCEPT = 0.01

_DIFFERENT_LLR = -math.log(10)
_MEASURED_RATES = (1e-2, 1e-3)
_LEAST_SPREAD = 0.8

# Strangers who share a language, a text or a room that calibration never met all score higher against each
# other. The margins allow for that, in the tail's standard deviations: with nothing to go by, and by the upper
# quartile of the gallery's other voices. One gender alone lifts that to about 0.5; further up, the tail widens too.
_UNSEEN_MARGIN = 1.3
_QUARTILES, _MARGINS = (0, 0.7, 1.7), (0.3, 1.0, 3.5)
_UNSEEN_WEIGHT_IN_VOICES = 2


@dataclass(frozen=True)
class Tail:
    """Strangers' standardised scores, as the Gaussian that meets their measured top 1% and top 0.1%."""

    centre: float
    spread: float

    @classmethod
    def fit(cls, strangers_z: Floats) -> Self:
        near, far = (float(np.quantile(strangers_z, 1 - rate)) for rate in _MEASURED_RATES)
        near_deviate, far_deviate = map(_deviate, _MEASURED_RATES)
        # A few speakers cannot show how far a tail reaches.
        spread = max((far - near) / (far_deviate - near_deviate), _LEAST_SPREAD)
        return cls(round(near - spread * near_deviate, 4), round(spread, 4))

    def accepts(self, z: Floats, llrs: Floats, index: int, rate: float) -> bool:
        """Whether voice `index` of those scored is beyond all but `rate` of strangers."""
        return bool(llrs[index] > 0 and z[index] >= self.centre + self.spread * (_deviate(rate) + _margin(z, index)))

    def names(self, z: Floats, llrs: Floats, index: int, false_accept: float) -> bool:
        """A stranger has a chance against every enrolled voice, so each gets its share of the rate."""
        return self.accepts(z, llrs, index, false_accept / len(z))

    def decide(
        self, z: Floats, llrs: Floats, index: int, false_accept: float
    ) -> Literal["same", "different", "inconclusive"]:
        if self.accepts(z, llrs, index, false_accept):
            return "same"
        return "different" if llrs[index] <= _DIFFERENT_LLR else "inconclusive"


def check_rate(false_accept: float) -> None:
    if not 0 < false_accept < 1:
        raise Error(f"the false-accept rate must be a fraction between 0 and 1, such as 0.01, not {false_accept:g}")


def _deviate(rate: float) -> float:
    return -NormalDist().inv_cdf(max(rate, 1e-300))


def _margin(z: Floats, index: int) -> float:
    """The other voices are strangers to this one. Under familiar conditions their upper quartile is 0."""
    others = np.delete(z, index)
    if not len(others):
        return _UNSEEN_MARGIN
    rank = 3 * len(others) // 4
    seen = np.interp(np.partition(others, rank)[rank], _QUARTILES, _MARGINS)
    return float(np.average([seen, _UNSEEN_MARGIN], weights=[len(others), _UNSEEN_WEIGHT_IN_VOICES]))
