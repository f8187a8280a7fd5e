"""Plain types that several rooms share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Integers: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]

Band: TypeAlias = Literal["wideband", "narrowband"]

FRAMES_PER_SECOND = 100

MIN_SPEECH_SECONDS = 0.5
"""Speech found, not a file's length: one second of talk holds pauses too."""

N_DOMAIN_MEASURES = 20

_UNKNOWN = -999


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a system keeps of one recording: a vector, or a row for each frame.

    The last three are None until a `Recogniser` measures them. `clipped` is a share of the samples. `domain` is what
    `Backend.describe` gives, for a system that has no such back end of its own.
    """

    values: Floats
    speech_seconds: float
    band: Band
    snr_db: float | None = None
    clipped: float | None = None
    domain: Floats | None = None

    @property
    def is_enough(self) -> bool:
        return self.speech_seconds >= MIN_SPEECH_SECONDS

    @property
    def measures(self) -> Floats:
        """The last three fields as stores keep them: one vector, with -999 for a number that is not known."""
        signal = [_UNKNOWN if each is None else each for each in (self.snr_db, self.clipped)]
        return np.array([*signal, *(() if self.domain is None else self.domain)], np.float32)

    def with_measures(self, measures: Floats) -> "Evidence":
        snr_db, clipped = (None if each == _UNKNOWN else round(each, 3) for each in measures[:2].tolist())
        domain = measures[2:].reshape(N_DOMAIN_MEASURES) if len(measures) > 2 else None
        return Evidence(self.values, self.speech_seconds, self.band, snr_db, clipped, domain)


NOTHING_HEARD = Evidence(np.empty(0, np.float32), 0.0, "narrowband")


def main_band(evidence: Sequence[Evidence]) -> Band:
    """The band that holds most of the speech."""
    balance = sum(each.speech_seconds * (1 if each.band == "wideband" else -1) for each in evidence)
    return "wideband" if balance > 0 else "narrowband"


def mean_measure(evidence: Sequence[Evidence], name: str) -> Any:
    """`snr_db`, `clipped` or `domain`, averaged by the speech of the recordings that have it, or else None."""
    known = [each for each in evidence if getattr(each, name) is not None and each.speech_seconds]
    if not known:
        return None
    return sum(getattr(each, name) * each.speech_seconds for each in known) / sum(each.speech_seconds for each in known)
