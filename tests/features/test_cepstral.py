import numpy as np
import pytest

import whosevoice
from tests.sounds import VOICE_A, samples_of
from whosevoice.features import prosody
from whosevoice.features.cepstral import deltas, rasta
from whosevoice.features.passages import Passage, passages
from whosevoice.media.recording import from_samples


def test_deltas_are_the_least_squares_slope_over_five_frames():
    rows = np.random.default_rng(0).normal(size=(9, 2))
    assert deltas(rows)[4] == pytest.approx(np.polyfit(range(5), rows[2:7], 1)[0])
    assert deltas(rows)[0] == pytest.approx(np.polyfit(range(5), rows[[0, 0, 0, 1, 2]], 1)[0])
    assert not deltas(rows[:1]).any()


def test_rasta_passes_syllables_and_stops_a_drifting_channel():
    seconds = np.arange(6000)[:, None] / 100
    gains = rasta(np.sin(2 * np.pi * seconds * [0.02, 4, 45]))[1000:].std(axis=0) * np.sqrt(2)
    assert gains[0] < 0.1
    assert gains[1] == pytest.approx(1, abs=0.1)
    assert gains[2] < 0.1


@pytest.mark.parametrize(("preset", "rate", "width"), [(None, 16000, 49), (None, 8000, 42), ("paper", 16000, 38)])
def test_presets_give_a_row_for_every_10_ms_normalised_by_the_speech(preset, rate, width):
    samples = np.concatenate([np.zeros(rate), samples_of(VOICE_A, rate)])
    rows = whosevoice.extract_features((samples, rate), "mfcc", preset=preset)
    speech = whosevoice.extract_features((samples / 2, rate), "mfcc", preset=preset, only_speech=True)
    assert rows.shape == (len(samples) * 100 // rate, width)
    assert len(rows) / 2 < len(speech) < len(rows) - 90
    assert speech.mean(axis=0) == pytest.approx(0, abs=1e-3)
    assert np.allclose(speech.std(axis=0), 1, atol=0.01) == (preset == "paper")


@pytest.mark.parametrize("preset", ["best", "paper"])
@pytest.mark.parametrize("n_samples", [0, 79, 80, 161, 330_079])
def test_silence_has_finite_rows(preset, n_samples):
    rows = whosevoice.extract_features((np.zeros(n_samples), 8000), "mfcc", preset=preset)
    assert len(rows) == n_samples // 80
    assert np.isfinite(rows).all()


def test_a_short_remainder_joins_the_passage_before_it():
    lengths = [len(each.samples) / 16000 for each in passages(from_samples(np.zeros(65 * 16000), 16000))]
    assert lengths == [30, 35]


def test_stretches_under_30_ms_join_the_one_before():
    classes = np.array([1] * 4 + [2] * 2 + [1] * 3 + [4] * 5 + [0])
    assert prosody.join_stretches(classes).tolist() == [[1, 9], [4, 6]]


def test_a_rising_and_fading_tone_is_one_stretch():
    seconds = np.arange(16000) / 16000
    passage = Passage(
        (np.sin(2 * np.pi * (400 * seconds + 60 * seconds**2)) * np.exp(-2 * seconds) / 2).astype(np.float32)
    )
    passage.speech[10:90] = True
    assert prosody.stretches(passage).tolist() == [[2, 80]]
