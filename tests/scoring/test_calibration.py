import numpy as np
import pytest

from whosevoice.scoring.backend import Backend
from whosevoice.scoring.calibration import Calibration, Quality, fit_calibration
from whosevoice.scoring.decisions import Tail
from whosevoice.scoring.measures import measure
from whosevoice.systems import registry
from whosevoice.types import Evidence


def simulate(rng, n_trials):
    """Gaussian scores whose true LLR is known. Telephone trials score higher, and short ones separate less."""
    first, second = (Quality(np.exp(rng.uniform(0, 4, n_trials)), rng.random(n_trials) < 0.5) for _ in range(2))
    is_target = rng.random(n_trials) < 0.3
    separation = 4.5 - 1.5 * (first.seconds**-0.5 + second.seconds**-0.5)
    z = rng.normal(separation * is_target, 1)
    return 0.3 * (first.narrow & second.narrow) + z / 10, is_target, first, second, separation * (z - separation / 2)


def test_the_true_llrs_are_recovered_and_survive_saving():
    rng = np.random.default_rng(0)
    calibration = Calibration.from_json(fit_calibration(*simulate(rng, 60_000)[:4]).to_json())
    scores, is_target, first, second, truth = simulate(rng, 60_000)
    llrs = calibration.apply(scores, first, second).llrs
    assert measure(llrs, is_target).cllr < measure(truth, is_target).cllr + 0.005
    assert (calibration.tail.centre, calibration.tail.spread) == pytest.approx((0, 1), abs=0.3)


@pytest.mark.parametrize("system", ["compact", "coded"])
def test_shipped_llrs_rise_with_the_score_under_every_condition(system):
    calibration = registry.load(system).calibration
    sides = Quality(np.tile([0.5, 1, 5, 60, 600], 2), np.repeat([False, True], 5))
    llrs = calibration.apply(np.linspace(-1, 2.6, 50)[:, None, None], sides, sides[:, None]).llrs
    assert (np.diff(llrs, axis=0) > 0).all()


@pytest.mark.parametrize("n_enrolled", [1, 2, 10, 1000])
@pytest.mark.parametrize("shift", [0, 1])
def test_few_strangers_are_named_in_any_gallery_even_when_all_sound_alike(n_enrolled, shift):
    galleries = np.random.default_rng(0).normal(shift, 1, (4000, n_enrolled))
    named = [Tail(0, 1).names(z, z, z.argmax(), 0.05) for z in galleries]
    assert np.mean(named) <= 0.05


def test_a_clear_match_is_named_even_beside_its_own_duplicate():
    z = np.array([8.0, 8.0])
    assert Tail(0, 1).names(z, z, 0, 0.01)


def test_the_back_end_removes_a_bands_shift():
    rng = np.random.default_rng(0)
    voices, shift = rng.normal(size=(300, 50)), 3 * rng.normal(size=50)

    def heard(voice, band):
        return Evidence(voice + rng.normal(0, 0.3, 50) + shift * (band == "narrowband"), 5, band)

    evidence = [heard(voice, band) for voice in voices for band in ("wideband", "narrowband")]
    backend = Backend.from_bytes(Backend().learn(evidence, np.repeat(np.arange(300), 2)).to_bytes())
    calls = [heard(voice, "narrowband") for voice in rng.normal(size=(20, 50))]
    strangers = ~np.eye(20, dtype=bool)
    before, after = (each.score(each.voiceprints([[call] for call in calls]), calls) for each in (Backend(), backend))
    assert before[strangers].mean() > 1
    assert abs(after[strangers].mean()) < 0.1
