"""Times listing a large capture beside tshark, whole process: python -m benchmarks.captures [--gigabytes 1]

The capture is built in a temporary folder: one-minute calls, 200 at a time, each with SIP and two RTP
streams, half of them G.729 and half G.711. Needs tshark.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import WHOSEVOICE, measure
from tests.media.voip import build
from tests.media.voip.helpers import g729_like, levels

N_CALLS_AT_ONCE = 200
PACKETS_PER_SECOND = 50
PACKETS_PER_CALL = 60 * PACKETS_PER_SECOND
PCAP_HEADER_BYTES = 24
RTP_AT = 16 + 14 + 20 + 8  # past a record's header, Ethernet, IPv4 and UDP


def records(datagrams: list[build.Datagram]) -> bytes:
    return build.pcap(datagrams)[PCAP_HEADER_BYTES:]


def plan_calls(first_call: int, start: float) -> tuple[bytes, list[bytes], bytes]:
    """For calls that run together: the records that set them up, each stream's first, and the BYEs."""
    signals, firsts, byes = [], [], []
    for number in range(first_call, first_call + N_CALLS_AT_ONCE):
        ends = tuple((f"10.{side}.{number // 250 % 250}.{number % 250 + 1}", 20000) for side in (1, 2))
        payload_type, payload = (18, g729_like(1, number)[0]) if number % 2 else (0, levels(1, number)[0])
        signals += build.call(at=start - 0.01, ends=ends, call_id=f"call-{number}")
        byes.append(build.bye(start + PACKETS_PER_CALL / PACKETS_PER_SECOND, call_id=f"call-{number}"))
        for side in (0, 1):
            packet = build.rtp(payload, payload_type, 0, 0, ssrc=2 * number + side + 1)
            firsts.append(records([build.Datagram(start, packet, ends[side], ends[1 - side])]))
    return records(sorted(signals)), firsts, records(byes)


def write_capture(path: Path, n_bytes: float) -> tuple[int, int]:
    """Gives the number of streams and of RTP packets."""
    n_streams = n_packets = 0
    start = int(build.START)
    with path.open("wb") as file:
        file.write(build.pcap([]))
        while file.tell() < n_bytes:
            setup, firsts, byes = plan_calls(n_streams // 2, start)
            file.write(setup)
            round_ = np.frombuffer(bytearray().join(firsts), np.uint8)
            starts = np.cumsum([0, *map(len, firsts[:-1])])[:, None]
            for index in range(PACKETS_PER_CALL):
                seconds, part = divmod(index, PACKETS_PER_SECOND)
                arrival = np.array([start + seconds, part * 10**6 // PACKETS_PER_SECOND], "<u4")
                round_[starts + np.arange(8)] = arrival.view(np.uint8)
                round_[starts + RTP_AT + np.arange(2, 8)] = list(build.rtp(b"", 0, index, 160 * index)[2:8])
                file.write(round_.data)
                n_packets += len(firsts)
                if file.tell() >= n_bytes and index >= PACKETS_PER_SECOND:
                    break
            file.write(byes)
            n_streams, start = n_streams + len(firsts), start + 61
    return n_streams, n_packets


def our_command(path: Path) -> list[str]:
    return [WHOSEVOICE, "streams", str(path), "--json"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    n_bytes = parser.parse_args().gigabytes * 1e9
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.pcap")
        write_capture(path, 1e6)
        measure(our_command(path))  # so that Numba's one-time compilation is not timed
        n_streams, n_packets = write_capture(path, n_bytes)
        print(f"{path.stat().st_size / 1e9:.2f} GB, {n_streams:,} streams, {n_packets:,} RTP packets")
        ours = measure(our_command(path))
        peer = measure(["tshark", "-r", str(path), "-q", "-z", "rtp,streams"])

    listed = [json.loads(line)["packets"] for line in ours.output.splitlines()]
    if (len(listed), sum(listed), peer.output.count(" 0x")) != (n_streams, n_packets, n_streams):
        sys.exit("the programs did not both list every stream")
    for name, cost in [("whosevoice", ours), ("tshark", peer)]:
        print(f"{name:<11}{cost.seconds:7.1f} s{cost.cpu_seconds:7.1f} CPU s{cost.megabytes:7.0f} MB at peak")
    print(f"{peer.seconds / ours.seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
