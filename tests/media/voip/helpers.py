"""Short ways to read a built capture, and sound to put in one."""

import io
import shutil
import subprocess

import numpy as np

from tests.conftest import missing
from tests.media.voip.build import pcap
from whosevoice.media import voip


def _file(capture):
    return io.BytesIO(capture if isinstance(capture, bytes) else pcap(capture))


def streams(capture):
    return voip.list_streams(_file(capture), "test.pcap")


def recordings(capture, payload_types=None):
    return voip.read_capture(_file(capture), "test.pcap", payload_types)


def counts(capture):
    return [(stream.packets, stream.lost) for stream in streams(capture)]


def levels(n_packets, first=0):
    """µ-law payloads, each of one steady level that is not silence and differs from its neighbours'."""
    return [bytes([index % 100]) * 160 for index in range(first, first + n_packets)]


def mu_law(payloads):
    """G.711's own formula. A payload of None is 20 ms of silence."""
    codes = ~np.frombuffer(b"".join(payload or b"\xff" * 160 for payload in payloads), np.uint8)
    magnitude = ((((codes & 15).astype(int) << 3) + 132) << (codes >> 4 & 7)) - 132
    return np.where(codes & 128, -magnitude, magnitude) / 32768


def g729_like(n_packets, seed=0):
    """Payloads of two random frames that pass G.729's parity check."""
    frames = np.random.default_rng(seed).integers(0, 256, (2 * n_packets, 10), np.uint8)
    frames[:, 3] &= 0x1F
    frames[:, 2] ^= ~np.bitwise_count(frames[:, 2] & 0x3F) & 1
    return [pair.tobytes() for pair in frames.reshape(-1, 20)]


def drain(receivers):
    """Take from every stream at each step. Gives the pieces of each live stream."""
    pieces = {}
    for receiver in receivers:
        for live in receiver.streams():
            piece = live.take()
            pieces.setdefault(live, []).extend([piece] if piece else [])
    return pieces


def feed(receiver, sent):
    for arrival, payload, source, destination in sent:
        receiver.feed(payload, source, destination, arrival)
    return receiver


def pieces_of(sent, n_packets):
    """The pieces of one stream, taken after every `n_packets`."""

    def steps():
        receiver = voip.Receiver()
        for at in range(0, len(sent), n_packets):
            yield feed(receiver, sent[at : at + n_packets])
        receiver.close()
        yield receiver

    (pieces,) = drain(steps()).values()
    return pieces


def tshark(path, *fields):
    if not shutil.which("tshark"):
        missing("tshark")
    command = [
        "tshark",
        "-r",
        path,
        "-o",
        "rtp.heuristic_rtp:TRUE",
        "-T",
        "fields",
        *(f"-e{f}" for f in fields),
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [line.split("\t") for line in output.splitlines()]
