import random
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.media.voip.build import START, Datagram, call, rtp, send
from tests.media.voip.helpers import counts, g729_like, levels, mu_law, recordings, streams
from whosevoice.errors import FileError
from whosevoice.media.recording import FrameKind
from whosevoice.media.voip import capture


def sound(sent):
    (recording,) = recordings(sent)
    return recording.samples(8000)


@pytest.mark.parametrize("seed", range(25))
def test_loss_reordering_duplicates_and_wrap(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(capture, "_READ_BYTES", rng.choice([333, 5000, 1 << 20]))
    payloads = levels(600)
    sent = send(payloads, 0, number=-rng.randrange(600), timestamp=-rng.randrange(600 * 160))
    burst = rng.randrange(20, 400)
    lost = {*rng.sample(range(1, 599), 40), *range(burst, burst + rng.randrange(150))}
    arrived = [
        datagram._replace(arrival=datagram.arrival + rng.uniform(0, 0.15))
        for index, datagram in enumerate(sent)
        for _ in range(0 if index in lost else rng.choice([1, 1, 1, 2, 3]))
    ]
    (recording,) = recordings(sorted(arrived))
    assert (recording.stream.packets, recording.stream.lost) == (600 - len(lost), len(lost))
    expected = mu_law([None if index in lost else payload for index, payload in enumerate(payloads)])
    np.testing.assert_array_equal(recording.samples(8000), expected)


@pytest.mark.parametrize("number", [0, 950, 1000, 1050, 1099, 1500, 3000, 20_000, 40_000])
@pytest.mark.parametrize("timestamp", [0, 50_000, 66_000, 3_000_000_000])
def test_packets_after_a_restart_are_new_and_nothing_is_lost(number, timestamp):
    before, after = levels(100), levels(100, first=37)
    sent = send(before, 0) + send(after, 0, number=number, timestamp=timestamp, start=START + 2)
    assert counts(sent) == [(200, 0)]
    np.testing.assert_array_equal(sound(sent), mu_law(before + after))


def test_a_restart_that_repeats_every_byte_is_not_a_duplicate():
    assert counts(send(levels(100), 0) + send(levels(100), 0, start=START + 2)) == [(200, 0)]


def test_loss_and_duplicates_around_a_restart():
    sent = send(levels(100), 0) + send(levels(100, 37), 0, number=1020, timestamp=0, start=START + 2)
    del sent[150], sent[50]
    echoes = [datagram._replace(arrival=datagram.arrival + 0.07) for datagram in sent]
    assert counts(sorted(sent + echoes)) == [(198, 2)]


def test_a_long_outage_is_loss():
    sent = send(levels(5000), 0)
    assert counts(sent[:100] + sent[4900:]) == [(200, 4800)]


def test_hold_is_silence_and_not_loss():
    payloads = [*levels(50), *[None] * 400, *levels(50)]
    assert counts(send(payloads, 0)) == [(100, 0)]
    np.testing.assert_array_equal(sound(send(payloads, 0)), mu_law(payloads))


@pytest.mark.parametrize("jump", [-(2**30), -8000, 80_000, 2**30])
def test_across_a_timestamp_jump_the_arrival_times_give_the_gap(jump):
    sent = send(levels(50), 0) + send(levels(50), 0, number=1050, timestamp=58_000 + jump, start=START + 1.5)
    assert counts(sent) == [(100, 0)]
    np.testing.assert_array_equal(sound(sent), mu_law([*levels(50), *[None] * 25, *levels(50)]))


def test_hostile_times_make_little_silence():
    sent = call() + send(levels(200), 0, ticks=8000 * 50, seconds=50)
    assert len(sound(sent)) / 8000 == pytest.approx(200 * 0.02 + 10 + 199 * 0.5, abs=0.01)
    patient = send([*levels(1000), *[None] * 50_000, *levels(1)], 0)
    assert len(sound(patient)) / 8000 == pytest.approx(1001 * 0.02 + 60)


def test_dtmf_comfort_noise_and_rtcp_are_neither_speech_nor_loss():
    sent = send(levels(60), 0)
    for index in range(20, 30):
        sent[index] = sent[index]._replace(payload=rtp(b"\5\n\0\xa0", 101, 1000 + index, 53_200))
    sent[40] = sent[40]._replace(payload=rtp(b"\x40", 13, 1040, 56_400))
    reports = [Datagram(START + n / 10, struct.pack(">BBHII", 0x81, 201, n, n, 1) + bytes(20)) for n in range(9)]
    (recording,) = recordings(sorted(sent + reports))
    assert (recording.stream.codec, recording.stream.packets, recording.stream.lost) == ("PCMU", 60, 0)
    expected = [None if 20 <= index < 30 or index == 40 else level for index, level in enumerate(levels(60))]
    np.testing.assert_array_equal(recording.samples(8000), mu_law(expected))


def test_g729_frames_keep_their_places_and_kinds():
    speech, sid = g729_like(8), b"\x34\x56"
    sent = send([*speech[:5], speech[5][:10] + sid, None, sid, None, speech[6], b"bad", speech[7]], 18)
    del sent[2]
    bitstream = recordings(sent)[0].bitstream
    letters = {FrameKind.SPEECH: "S", FrameKind.SID: "n", FrameKind.UNTRANSMITTED: ".", FrameKind.ERASED: "x"}
    assert "".join(letters[kind] for kind in bitstream.kinds) == "SSSSxxSSSSSn..n...SSxxSS"
    assert bitstream.frames[:2].tobytes() == speech[0]
    assert bitstream.frames[11].tobytes() == sid + bytes(8)
    assert not bitstream.frames[bitstream.kinds >= FrameKind.UNTRANSMITTED].any()


def test_streams_differ_by_address_port_or_ssrc_and_come_in_order_of_start():
    variants = [{"ssrc": 9}, {"source": ("192.0.2.1", 2)}, {"destination": ("192.0.2.9", 30000)}, {}]
    sent = []
    for index, variant in enumerate(variants):
        sent += send(levels(10, index), 0, start=START + index / 1000, seconds=0.02 - index / 1000, **variant)
    found = recordings(sorted(sent))
    assert len(found) == 4
    for index, recording in enumerate(found):
        np.testing.assert_array_equal(recording.samples(8000), mu_law(levels(10, index)))


def test_other_udp_is_not_taken_for_rtp():
    rng = random.Random(0)
    shapes = [
        lambda n: rng.randbytes(100),
        lambda n: b"\x80\0" + rng.randbytes(6) + b"same" + rng.randbytes(40),
        lambda n: struct.pack(">6H", 0x8000 + n, 0x0100, 1, 0, 0, 0) + b"\7example\0\0\1\0\1",  # DNS
        lambda n: struct.pack(">III", 0x80001234, n, 0) + rng.randbytes(60),  # IPsec
        lambda n: struct.pack(">HH", 0x8000, n) + bytes(60),  # a counter and nothing else
        lambda n: struct.pack(">HH", 0x8F00, n) + struct.pack(">II", 160 * n, 1),  # a false header length
    ]
    for shape in shapes:
        assert streams([Datagram(START + n / 50, shape(n)) for n in range(500)]) == []
    assert streams(send(levels(4), 0)) == []


def test_strays_from_long_before_do_not_join_a_stream():
    assert counts(send(levels(3), 0, number=5, start=START - 600) + send(levels(10), 0)) == [(10, 0)]


def test_too_many_streams_are_refused(monkeypatch):
    monkeypatch.setattr(capture, "MAX_STREAMS", 3)
    with pytest.raises(FileError, match="more than 3 RTP streams"):
        streams([datagram for ssrc in range(4) for datagram in send(levels(5), 0, ssrc=ssrc)])


def test_recordings_can_be_read_again_and_from_many_threads(monkeypatch):
    monkeypatch.setattr(capture, "_READ_BYTES", 20_000)
    found = recordings(sorted(d for ssrc in range(4) for d in send(levels(2000, ssrc), 0, ssrc=ssrc)))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda recording: recording.samples(8000), found * 2))
    for index, samples in enumerate(results):
        np.testing.assert_array_equal(samples, mu_law(levels(2000, index % 4)))
