import random
import shutil
import subprocess

import av
import numpy as np
import pytest
from scipy.signal import correlate

from tests.conftest import missing
from tests.media.voip.build import START, call, send, split
from tests.media.voip.helpers import g729_like, levels, recordings
from whosevoice.errors import Error
from whosevoice.media.recording import from_samples
from whosevoice.media.voip import parse_payload_types

AMR_BITS = {
    "AMR": {0: 95, 1: 103, 2: 118, 3: 134, 4: 148, 5: 159, 6: 204, 7: 244, 8: 39, 15: 0},
    "AMR-WB": {0: 132, 1: 177, 2: 253, 3: 285, 4: 317, 5: 365, 6: 397, 7: 461, 8: 477, 9: 40, 15: 0},
}


def run(*command, feed=b""):
    if not shutil.which(command[0]):
        missing(command[0])
    return subprocess.run(command, input=feed, capture_output=True, check=True).stdout


def ffmpeg_samples(path, rate):
    decoded = run("ffmpeg", "-i", path, "-t", "6", "-ac", "1", "-ar", str(rate), "-f", "f32le", "-")
    return np.frombuffer(decoded, np.float32)


@pytest.fixture(scope="module")
def speech(data):
    return ffmpeg_samples(data / "g729/asterisk/conf-adminmenu.g729", 8000)


def encode(speech, *options):
    return run("ffmpeg", "-f", "f32le", "-ar", "8000", "-i", "-", *options, "-", feed=speech.tobytes())


def likeness(samples, reference):
    """The correlation at the best delay."""
    return correlate(samples, reference).max() / np.linalg.norm(samples) / np.linalg.norm(reference)


def opus_payloads(speech, milliseconds=20, layout="mono"):
    encoder = av.CodecContext.create("libopus", "w")
    encoder.sample_rate, encoder.layout, encoder.format, encoder.bit_rate = 48000, layout, "flt", 24000
    encoder.options = {"frame_duration": str(milliseconds), "application": "voip"}
    frame = av.AudioFrame.from_ndarray(from_samples(speech, 8000).samples(48000)[None], "flt", "mono")
    frame.sample_rate = 48000
    return [bytes(packet) for packet in encoder.encode(frame)]


def amr_frames(stored, name):
    """The type and the bits, as text, of each frame in an AMR file."""
    at, frames = stored.index(b"\n") + 1, []
    while at < len(stored):
        kind = stored[at] >> 3 & 15
        end = at + 1 + (AMR_BITS[name][kind] + 7) // 8
        frames.append((kind, "".join(f"{byte:08b}" for byte in stored[at + 1 : end])[: AMR_BITS[name][kind]]))
        at = end
    return frames


def amr_payload(frames, aligned):
    def padded(bits):
        return bits + "0" * (-len(bits) % 8)

    contents = [f"{index + 1 < len(frames):b}{kind:04b}1" for index, (kind, _) in enumerate(frames)]
    fields = ["1111", *contents, *(bits for _, bits in frames)]
    bits = padded("".join(map(padded, fields) if aligned else fields))
    return int(bits, 2).to_bytes(len(bits) // 8, "big")


@pytest.mark.parametrize(
    ("name", "payload_type", "options", "size", "rate", "least"),
    [
        ("PCMU", 0, ["-f", "mulaw"], 160, 8000, 0.999),
        ("PCMA", 8, ["-f", "alaw"], 160, 8000, 0.999),
        ("G722", 9, ["-ar", "16000", "-f", "g722"], 160, 16000, 0.99),
        ("GSM", 3, ["-f", "gsm"], 33, 8000, 0.95),
    ],
)
def test_static_codecs_decode_to_the_speech_sent(speech, name, payload_type, options, size, rate, least):
    (recording,) = recordings(send(split(encode(speech, *options), size), payload_type))
    samples = recording.samples(8000)
    assert (recording.stream.codec, recording.rate, recording.bitstream) == (name, rate, None)
    assert (len(samples), samples.dtype) == (len(speech), np.float32)
    assert likeness(samples, speech) > least
    assert samples.std() == pytest.approx(speech.std(), rel=0.1)


def test_g729_decodes_as_ffmpeg_does(data, speech):
    stored = (data / "g729/asterisk/conf-adminmenu.g729").read_bytes()[:6000]
    (recording,) = recordings(send(split(stored, 20), 18))
    assert recording.bitstream.frames.tobytes() == stored
    np.testing.assert_allclose(recording.samples(8000), speech, atol=1e-3)


@pytest.mark.parametrize(("milliseconds", "layout"), [(10, "mono"), (20, "stereo"), (60, "mono")])
def test_opus_keeps_its_timeline_across_a_loss(speech, milliseconds, layout):
    payloads = opus_payloads(speech, milliseconds, layout)
    sent = send(payloads, 111, ticks=48 * milliseconds, seconds=milliseconds / 1000)
    del sent[50]
    (recording,) = recordings(call("111", ["rtpmap:111 opus/48000/2"]) + sent)
    assert len(recording.samples(48000)) == len(payloads) * 48 * milliseconds
    assert likeness(recording.samples(8000), speech) > 0.9


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("n_frames", [1, 3])
def test_amr_with_silence_frames_decodes_to_the_speech_sent(speech, aligned, n_frames):
    paused = np.concatenate([speech[:24000], np.zeros(14400, np.float32), speech[24000:]])
    command = ["sox", "-D", "-t", "f32", "-r", "8000", "-c", "1", "-", "-C", "7", "-t", "amr-nb", "-"]
    frames = amr_frames(run(*command, feed=paused.tobytes()), "AMR")
    assert {kind for kind, _ in frames} == {7, 8, 15}
    payloads = [amr_payload(group, aligned) for group in split(frames, n_frames)]
    sent = send(payloads, 97, ticks=160 * n_frames, seconds=0.02 * n_frames)
    (recording,) = recordings(call("97", ["rtpmap:97 AMR/8000", f"fmtp:97 octet-align={aligned:d}"]) + sent)
    assert len(recording.samples(8000)) == len(paused)
    assert likeness(recording.samples(8000), paused) > 0.8


@pytest.mark.parametrize("aligned", [False, True])
def test_amr_wb_decodes_as_ffmpeg_decodes_the_file(data, aligned):
    path = next(path for path in (data / "formats").rglob("*.amr") if path.read_bytes().startswith(b"#!AMR-WB"))
    frames = amr_frames(path.read_bytes(), "AMR-WB")[:100]
    payloads = [amr_payload(pair, aligned) for pair in split([*frames, (9, "0" * 40), (15, "")], 2)]
    sent = send(payloads, 98, ticks=640, seconds=0.04)
    (recording,) = recordings(sent, {98: f"AMR-WB/16000;octet-align={aligned:d}"})
    expected = ffmpeg_samples(path, 16000)[:32000].clip(-1, 1)
    assert expected.std() > 0.001
    np.testing.assert_allclose(recording.samples(16000), np.pad(expected, (0, 640)), atol=1e-3)


def test_a_codec_change_keeps_the_timeline_at_the_higher_rate(speech):
    narrow = send(split(encode(speech[:24000], "-f", "alaw"), 160), 8)
    wide = split(encode(speech[24000:], "-ar", "16000", "-f", "g722"), 160)
    (recording,) = recordings(narrow + send(wide, 9, number=1150, timestamp=74_000, start=START + 3))
    samples = recording.samples(8000)
    assert (recording.stream.codec, recording.rate, len(samples)) == ("PCMA+G722", 16000, len(speech))
    assert likeness(samples[:24000], speech[:24000]) > 0.99
    assert likeness(samples[24000:], speech[24000:]) > 0.99


@pytest.mark.parametrize("tag_size", [0, 4, 10, 16])
@pytest.mark.parametrize(
    ("payload_type", "size", "ticks"),
    [
        (0, 160, 160),
        (8, 80, 80),
        (9, 160, 160),
        (3, 33, 160),
        (18, 20, 160),
        (18, 10, 80),
        (96, 60, 960),
        (97, 32, 160),
    ],
)
def test_ciphertext_is_never_offered_as_a_voice(payload_type, size, ticks, tag_size):
    if payload_type == 9:  # any bytes are valid G.722, so only a tag gives SRTP away
        tag_size = tag_size or 8
    rng = random.Random(size + tag_size)
    sent = send([rng.randbytes(size + tag_size) for _ in range(100)], payload_type, ticks=ticks)
    (recording,) = recordings(sent, {96: "opus", 97: "AMR"})
    assert recording.stream.unusable.startswith("encrypted")
    assert len(recording.samples(8000)) == 0


def test_encryption_that_starts_mid_call_is_silenced():
    rng = random.Random(0)
    (recording,) = recordings(send([*levels(100), *(rng.randbytes(164) for _ in range(50))], 0))
    assert 16000 <= len(recording.samples(8000)) <= 16000 + 3 * 164


def test_loud_hiss_and_a_few_bit_errors_are_not_taken_for_encryption():
    hiss = np.random.default_rng(0).normal(0, 0.3, 16000).astype(np.float32)
    (recording,) = recordings(send(split(encode(hiss, "-f", "alaw"), 160), 8))
    assert likeness(recording.samples(8000), hiss) > 0.99
    payloads = g729_like(100)
    payloads[::10] = [bytes(20)] * 10
    assert recordings(send(payloads, 18))[0].bitstream.frames.tobytes() == b"".join(payloads)


def test_payload_type_options():
    parsed = parse_payload_types("96=opus/48000/2, 97 = AMR/8000;octet-align=1", "101=telephone-event")
    assert parsed == {96: "opus/48000/2", 97: "AMR/8000;octet-align=1", 101: "telephone-event"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("opus", "write NUMBER=CODEC"),
        ("96=", "write NUMBER=CODEC"),
        ("200=opus", "200 is not an RTP payload type"),
        ("96=speex/8000", "cannot decode 'speex/8000'; choose from"),
        ("96=opus/8000", "cannot decode 'opus/8000'"),
        ("96=opus,96=AMR", "two meanings"),
    ],
)
def test_bad_payload_type_options_name_the_cause(text, cause):
    with pytest.raises(Error, match=cause):
        parse_payload_types(text)
