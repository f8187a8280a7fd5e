"""Real speech as the payloads of every codec, from encoders that are not ours."""

import shutil
import subprocess
from functools import cache

import av

from tests.conftest import missing
from tests.media.voip.build import split
from tests.sounds import CALL_B, VOICE_A, samples_of
from whosevoice.media.recording import from_samples

CODECS = {
    **{"PCMU": (0, 160), "PCMA": (8, 160), "G722": (9, 160), "GSM": (3, 160), "G729": (18, 160)},
    **{"opus": (111, 960), "AMR": (97, 160), "L16": (99, 160)},
}
"""The payload type of each, and its ticks in 20 ms."""
PAYLOAD_TYPES = {111: "opus", 97: "AMR", 99: "L16/8000"}
AMR_BITS = {
    "AMR": {0: 95, 1: 103, 2: 118, 3: 134, 4: 148, 5: 159, 6: 204, 7: 244, 8: 39, 15: 0},
    "AMR-WB": {0: 132, 1: 177, 2: 253, 3: 285, 4: 317, 5: 365, 6: 397, 7: 461, 8: 477, 9: 40, 15: 0},
}


def run(*command, feed=b""):
    if not shutil.which(command[0]):
        missing(command[0])
    return subprocess.run(command, input=feed, capture_output=True, check=True).stdout


def encode(speech, *options):
    return run("ffmpeg", "-f", "f32le", "-ar", "8000", "-i", "-", *options, "-", feed=speech.tobytes())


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


@cache
def spoken():
    return samples_of(VOICE_A, 8000)[8000:40_000].clip(-1, 1)


def amr_of(speech, mode=7):
    command = ["sox", "-D", "-t", "f32", "-r", "8000", "-c", "1", "-", "-C", str(mode), "-t", "amr-nb", "-"]
    return amr_frames(run(*command, feed=speech.tobytes()), "AMR")


@cache
def encoded(codec):
    """Four seconds in payloads of 20 ms."""
    if codec == "G729":
        return split(CALL_B.read_bytes()[:4000], 20)
    if codec == "opus":
        return opus_payloads(spoken())
    if codec == "AMR":
        return [amr_payload([each], aligned=False) for each in amr_of(spoken())]
    size, *options = {
        "PCMU": (160, "-f", "mulaw"),
        "PCMA": (160, "-f", "alaw"),
        "G722": (160, "-ar", "16000", "-f", "g722"),
        "GSM": (33, "-f", "gsm"),
        "L16": (320, "-f", "s16be"),
    }[codec]
    return split(encode(spoken(), *options), size)
