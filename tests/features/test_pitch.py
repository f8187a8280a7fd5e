import numpy as np
import parselmouth
import pytest

import whosevoice
from tests.sounds import VOICE_A, samples_of
from whosevoice.features.pitch import track_pitch
from whosevoice.media.recording import Recording, from_samples


def agreement_with_praat(samples, rate):
    pitch = track_pitch(from_samples(samples, rate))
    praat = parselmouth.Sound(samples.astype(float), rate).to_pitch()
    expected = praat.selected_array["frequency"]
    assert 0.1 < np.mean(expected > 0) < 0.95
    return np.mean(np.abs(pitch[(100 * praat.xs() + 1e-6).astype(int)] - expected) <= expected / 100)


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
def test_agrees_with_praat_on_real_speech(data, rate):
    files = sorted((data / "calibration/audio").glob("*.opus"))[::300]
    assert agreement_with_praat(np.concatenate([samples_of(file, rate) for file in files])[:-31], rate) > 0.99


def test_agrees_with_praat_on_a_synthetic_voice():
    assert agreement_with_praat(samples_of(VOICE_A), 16000) > 0.99


@pytest.mark.parametrize("hertz", [80, 123.4, 440, 590])
def test_a_buzz_has_its_pitch_in_the_rows_where_it_sounds(hertz):
    times = np.arange(16000) / 16000
    buzz = sum(np.sin(2 * np.pi * hertz * harmonic * times) / harmonic for harmonic in range(1, 6))
    pitch = track_pitch(from_samples(np.r_[np.zeros(8000), buzz, np.zeros(8000)] / 3 + 0.1, 16000))
    assert len(pitch) == 200
    assert pitch[53:147] == pytest.approx(hertz, rel=0.002)
    assert not pitch[:47].any() and not pitch[153:].any()


def test_the_size_of_blocks_does_not_matter():
    samples = np.tile(samples_of(VOICE_A), 3)
    in_bits = Recording("bits", 16000, lambda: iter(np.array_split(samples, 977)))
    np.testing.assert_array_equal(track_pitch(in_bits), track_pitch(from_samples(samples, 16000)))


@pytest.mark.parametrize("n_samples", [0, 1, 159, 500, 640, 641, 4000])
def test_short_and_silent_recordings_have_a_row_for_every_10_ms(n_samples):
    noise = np.random.default_rng(0).normal(0, 0.1, n_samples)
    for samples in (noise, 0 * noise):
        assert whosevoice.extract_features((samples, 16000), "pitch").tolist() == [0] * (n_samples // 160)
