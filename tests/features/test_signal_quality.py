from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.conditions import over_g729
from tests.sounds import VOICE_A, samples_of
from whosevoice.features.signal_quality import Meter
from whosevoice.media.recording import from_samples
from whosevoice.training.augment import mix
from whosevoice.training.corpus import without_pauses


def read(recording):
    meter = Meter(recording)
    deque(meter.recording.read(), maxlen=0)
    return meter


@pytest.mark.parametrize("decibels", [0, 10, 20])
@pytest.mark.parametrize("padding", [0, 200_000])
def test_the_snr_is_that_of_the_noise_that_was_added_whatever_silence_surrounds_it(decibels, padding):
    speech = samples_of(VOICE_A)
    noise = np.random.default_rng(0).normal(0, without_pauses(speech).std() / 10 ** (decibels / 20), len(speech))
    assert read(from_samples(np.pad(speech + noise, padding) / 50, 16000)).snr_db == pytest.approx(decibels, abs=3.5)


@pytest.mark.parametrize("gain", [1, 0.1])
def test_clipping_is_counted_at_any_level_and_in_blocks_of_any_length(gain):
    speech = samples_of(VOICE_A)
    low, high = np.quantile(speech, [0.02, 0.95])
    clipped = from_samples(gain * speech.clip(low, high), 16000)
    in_scraps = replace(clipped, read=lambda: iter(np.array_split(clipped.samples(16000), 777)))
    assert read(clipped).clipped == pytest.approx(0.07, abs=0.005)
    assert (read(in_scraps).clipped, read(in_scraps).snr_db) == pytest.approx((0.07, read(clipped).snr_db), abs=0.005)
    assert read(from_samples(gain * speech, 16000)).clipped == 0


def test_only_the_first_reading_counts_and_silence_has_no_snr():
    speech = samples_of(VOICE_A)
    meter = read(from_samples(mix(speech, np.random.default_rng(0).normal(size=len(speech)), 10), 16000))
    once = meter.snr_db, meter.clipped
    assert len(meter.recording.samples(16000)) == len(speech)
    assert (meter.snr_db, meter.clipped) == once
    assert read(from_samples(np.zeros(16000), 16000)).snr_db is None


def test_a_bitstream_that_nobody_decodes_has_an_snr_but_no_clipping():
    speech = samples_of(VOICE_A)
    call = over_g729(mix(speech, np.random.default_rng(0).normal(size=len(speech)), 10))
    assert Meter(call).clipped is None
    assert Meter(call).snr_db == pytest.approx(read(call).snr_db, abs=3)
