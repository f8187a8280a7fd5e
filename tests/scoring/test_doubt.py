import numpy as np
import pytest

from whosevoice.scoring.calibration import Calibrated
from whosevoice.scoring.doubt import Doubt


def test_only_evidence_for_a_match_between_two_noisy_sides_shrinks():
    scores = np.array([[5.0, 5, -5, 5], [5, 5, -5, 5]])
    doubted = Doubt(30, 10).apply(Calibrated(scores, 2 * scores), np.array([20, 45]), np.array([20, 30, 20, -10]))
    assert doubted.z == pytest.approx(np.array([[0.5, 5, -5, 0.05], [5, 5, -5, 5]]))
    assert doubted.llrs == pytest.approx(2 * doubted.z)
