"""Two sides in one noise sound alike whoever speaks, so evidence for a match shrinks if both are noisy."""

from dataclasses import dataclass

import numpy as np

from whosevoice.scoring.calibration import Calibrated
from whosevoice.types import Floats


@dataclass(frozen=True)
class Doubt:
    """Evidence shrinks to a tenth for each `decibels_to_a_tenth` that the sides lack of `clear_decibels`.

    That is the geometric mean of what each lacks: nothing if either is clear, yet not all up to one side's estimate.
    """

    clear_decibels: float
    decibels_to_a_tenth: float

    def apply(self, assessed: Calibrated, probes: Floats, speakers: Floats) -> Calibrated:
        """`probes` and `speakers` are the headrooms of the rows and of the columns."""
        lacking = np.outer(*(np.maximum(self.clear_decibels - each, 0) ** 0.5 for each in (probes, speakers)))
        shares = 10 ** (-lacking / self.decibels_to_a_tenth)
        return Calibrated(*(np.minimum(each, shares * each) for each in (assessed.z, assessed.llrs)))
