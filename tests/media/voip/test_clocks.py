"""Whatever a sender's timestamps do, its sound must be that of the same packets with a true clock."""

import random
import struct

import numpy as np
import pytest

from tests.media.voip.build import START, call, rtp, send, split
from tests.media.voip.helpers import levels, mu_law, pieces_of, recordings
from tests.media.voip.speech import CODECS, PAYLOAD_TYPES, encoded, opus_payloads, spoken

CLOCKS = {
    "twice": lambda ticks, size, rng: 2 * ticks,
    "half": lambda ticks, size, rng: ticks // 2,
    "six times": lambda ticks, size, rng: 6 * ticks,
    "a sixth": lambda ticks, size, rng: ticks // 6,
    "44.1 for 48": lambda ticks, size, rng: ticks * 441 // 480,
    "slightly slow": lambda ticks, size, rng: ticks * 39 // 40,
    "alternating": lambda ticks, size, rng: ticks + ticks // size % 2 * size // 20,
    "wobbling": lambda ticks, size, rng: ticks + rng.randint(-size // 20, size // 20),
    "wobbling widely": lambda ticks, size, rng: ticks + rng.randint(-size // 4, size // 4),
    "twice and wobbling": lambda ticks, size, rng: 2 * ticks + rng.randint(-size // 10, size // 10),
    "in pairs": lambda ticks, size, rng: ticks // (2 * size) * 2 * size,
    "with strays": lambda ticks, size, rng: ticks + {10: 3 * size, 30: -3 * size}.get(ticks // size % 47, 0),
}


def retimed(sent, clock, size=160, jitter=0.0):
    rng, changed = random.Random(0), []
    for each in sent:
        timestamp = clock(int.from_bytes(each.payload[4:8]), size, rng) % 2**32
        payload = each.payload[:4] + struct.pack(">I", timestamp) + each.payload[8:]
        changed.append(each._replace(payload=payload, arrival=each.arrival + rng.uniform(0, jitter)))
    return sorted(changed)


def sound(sent):
    (recording,) = recordings(sent, PAYLOAD_TYPES)
    assert recording.stream.unusable is None
    return recording.samples(recording.rate)


def starts(samples):
    """The seconds at which sound follows silence, and the length."""
    return np.append(np.flatnonzero(np.diff((samples != 0).astype(int)) > 0) + 1, len(samples)) / 8000


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("codec", CODECS)
def test_any_codec_sounds_the_same_with_any_clock(codec, clock):
    payload_type, size = CODECS[codec]
    sent = send(encoded(codec), payload_type, ticks=size, timestamp=0)
    expected = sound(sent)
    for jitter in (0, 0.03):
        np.testing.assert_array_equal(sound(retimed(sent, CLOCKS[clock], size, jitter)), expected)


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_wrong_clock_is_noticed_live_and_without_arrival_times(clock):
    sent = retimed(send(levels(300), 0, timestamp=0), CLOCKS[clock])
    np.testing.assert_array_equal(sound([each._replace(arrival=START) for each in sent]), mu_law(levels(300)))
    n_samples = sum(len(piece.samples(8000)) for piece in pieces_of(sent, 1))
    assert n_samples == pytest.approx(300 * 160, abs=160 * (clock == "wobbling widely"))


@pytest.mark.parametrize("jitter", [0, 0.015])
@pytest.mark.parametrize("clock", ["true", *(name for name in CLOCKS if name not in ("in pairs", "with strays"))])
def test_pauses_loss_and_dtmf_keep_their_true_times(clock, jitter):
    payloads = [*levels(60), *[None] * 3, *levels(40), *[None] * 150, *levels(70), *[None] * 10, *levels(90)]
    sent = send(payloads, 0, timestamp=0)
    for index in range(200, 210):
        sent[index] = sent[index]._replace(payload=rtp(b"\5\n\0\xa0", 101, 1000 + index, 363 * 160))
    del sent[130:135], sent[20]
    expected = starts(sound(sent))
    assert expected.tolist() == pytest.approx(np.array([21, 63, 253, 288, 333, 373, 423]) * 0.02)
    found = starts(sound(retimed(sent, CLOCKS.get(clock, lambda ticks, *_: ticks), jitter=jitter)))
    assert found.tolist() == pytest.approx(expected, abs=0 if clock in ("true", "twice", "half") else 0.03)


@pytest.mark.parametrize("ticks", [80, 160, 320])
@pytest.mark.parametrize("seed", range(10))
def test_pauses_are_exact_through_loss_and_heavy_jitter(seed, ticks):
    rng, payloads = random.Random(seed), levels(10)
    while len(payloads) < 600:
        payloads += [None] * rng.choice([1, 2, 5, 30, 120]) + levels(rng.choice([1, 2, 3, 10, 100]))
    sent = send(payloads, 0, ticks=ticks)
    kept = [each for each in sent if each in (*sent[:10], sent[-1]) or rng.random() > 0.1]
    assert len(sound(retimed(kept, lambda ticks, *_: ticks, jitter=0.2))) == 160 * len(payloads)


@pytest.mark.parametrize("period", [2, 3, 8])
def test_steady_suppression_is_not_taken_for_a_fast_clock(period):
    payloads = [level if index % period == 0 else None for index, level in enumerate(levels(100 * period + 1))]
    np.testing.assert_array_equal(sound(send(payloads, 0)), mu_law(payloads))


def test_a_clock_may_change_mid_call():
    def clock(ticks, *_):
        return ticks + min(max(ticks - 16_000, 0), 16_000)

    np.testing.assert_array_equal(sound(retimed(send(levels(300), 0, timestamp=0), clock)), mu_law(levels(300)))


@pytest.mark.parametrize("step", [0, 160, 320])
def test_a_clock_that_stops_in_pauses_or_never_moves(step):
    sent = send(levels(50), 0, ticks=step)
    sent += send(levels(50), 0, ticks=step, number=1050, timestamp=50_000 + 50 * step, start=START + 3)
    np.testing.assert_array_equal(sound(call() + sent), mu_law([*levels(50), *[None] * 100, *levels(50)]))


@pytest.mark.parametrize("step", [160, 320])
def test_a_stalled_network_makes_no_pause(step):
    sent = send(levels(300), 0, ticks=step)
    sent[100:200] = [each._replace(arrival=START + 3.99 + index / 10_000) for index, each in enumerate(sent[100:200])]
    np.testing.assert_array_equal(sound(sent), mu_law(levels(300)))


def test_opus_that_changes_its_frame_length_is_not_ciphertext_with_a_slow_clock():
    short, long = opus_payloads(spoken(), 20), opus_payloads(spoken(), 40)
    sent, ticks = [], 0
    for index in range(60):
        payload, length = (long[index], 1920) if index % 2 else (short[index], 960)
        sent += send([payload], 111, number=index, timestamp=ticks // 2, start=START + ticks / 48000)
        ticks += length
    assert len(sound(sent)) == ticks


@pytest.mark.parametrize("clock", ["twice", "half", "wobbling"])
@pytest.mark.parametrize("tag_size", [4, 10, 16])
@pytest.mark.parametrize("codec", CODECS)
def test_ciphertext_is_reported_with_any_clock(codec, tag_size, clock):
    (payload_type, size), rng = CODECS[codec], random.Random(tag_size)
    sent = send([rng.randbytes(len(each) + tag_size) for each in encoded(codec)], payload_type, ticks=size)
    (recording,) = recordings(retimed(sent, CLOCKS[clock], size), PAYLOAD_TYPES)
    assert recording.stream.unusable.startswith("encrypted")


@pytest.mark.parametrize("size", [44, 128, 164, 170, 256])
@pytest.mark.parametrize("codec", ["PCMU", "PCMA", "G722"])
def test_plain_payloads_of_a_tagged_size_are_not_ciphertext(codec, size):
    payloads = split(b"".join(encoded(codec)), size)
    sent = send(payloads, CODECS[codec][0], ticks=size - 4, seconds=size / 8000)
    assert len(sound(sent)) == len(payloads) * size * (2 if codec == "G722" else 1)
