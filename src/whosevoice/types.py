"""Plain types that several rooms share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Integers: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]

Band: TypeAlias = Literal["wideband", "narrowband"]

FRAMES_PER_SECOND = 100

MIN_SPEECH_SECONDS = 0.5
"""Speech found, not a file's length: one second of talk holds pauses too."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a system keeps of one recording: a vector, or a row for each frame."""

    values: Floats
    speech_seconds: float
    band: Band

    @property
    def is_enough(self) -> bool:
        return self.speech_seconds >= MIN_SPEECH_SECONDS


NOTHING_HEARD = Evidence(np.empty(0, np.float32), 0.0, "narrowband")


def main_band(evidence: Sequence[Evidence]) -> Band:
    """The band that holds most of the speech."""
    balance = sum(each.speech_seconds * (1 if each.band == "wideband" else -1) for each in evidence)
    return "wideband" if balance > 0 else "narrowband"
