"""Builds captures for tests and benchmarks, sharing no code with the reader.

sent = send(g729_payloads(bitstream), 18)
capture = pcap(sorted([*call(), *sent]))
"""

import ipaddress
import struct
from typing import NamedTuple

START = 1_700_000_000.0
ALICE, BOB = ("192.0.2.1", 20000), ("192.0.2.2", 30000)
ALICE_SIP, BOB_SIP = ("192.0.2.1", 5060), ("192.0.2.2", 5060)
ETHERNET, COOKED, COOKED_2, LOOPBACK, RAW_IP = 1, 113, 276, 0, 101


class Datagram(NamedTuple):
    """One UDP payload. Sorting a list of them puts it in order of arrival."""

    arrival: float
    payload: bytes
    source: tuple = ALICE
    destination: tuple = BOB


def rtp(payload, payload_type, number, timestamp, ssrc=1):
    return struct.pack(">BBHII", 0x80, payload_type, number % 2**16, timestamp % 2**32, ssrc) + payload


def send(
    payloads,
    payload_type,
    *,
    ssrc=1,
    number=1000,
    timestamp=50_000,
    ticks=160,
    start=START,
    seconds=0.02,
    source=ALICE,
    destination=BOB,
):
    """An RTP packet for each payload. A payload of None is a pause: time passes and nothing is sent."""
    sent = []
    for index, payload in enumerate(payloads):
        if payload is not None:
            packet = rtp(payload, payload_type, number + len(sent), timestamp + index * ticks, ssrc)
            sent.append(Datagram(start + index * seconds, packet, source, destination))
    return sent


def split(data, size):
    return [data[at : at + size] for at in range(0, len(data) - size + 1, size)]


def g729_payloads(bitstream):
    return split(bitstream.frames.tobytes(), 20)


def sdp(endpoint, payload_types="0 8 18", attributes=(), profile="RTP/AVP", kind="audio"):
    host, port = endpoint
    address = f"IN IP{ipaddress.ip_address(host).version} {host}"
    lines = ["v=0", f"o=- 1 1 {address}", "s=-", f"c={address}", "t=0 0"]
    lines += [f"m={kind} {port} {profile} {payload_types}", *(f"a={line}" for line in attributes)]
    return "\r\n".join(lines) + "\r\n"


def sip(method, body="", *, status=None, call_id="call-1", caller="alice", in_dialog=False, tags=("1", "2")):
    """A request, or with `status` the response to it."""
    lines = [
        f"SIP/2.0 {status} Reason" if status else f"{method} sip:bob@example.com SIP/2.0",
        "Via: SIP/2.0/UDP 192.0.2.1;branch=z9hG4bK1",
        f'From: "Caller" <sip:{caller}@example.com>;tag={tags[0]}',
        "To: <sip:bob@example.com>" + (f";tag={tags[1]}" if status or in_dialog else ""),
        f"Call-ID: {call_id}",
        f"CSeq: 1 {method}",
        "Content-Type: application/sdp",
        f"Content-Length: {len(body)}",
    ]
    return ("\r\n".join(lines) + "\r\n\r\n" + body).encode()


def call(*description, at=START - 0.01, ends=(ALICE, BOB), profile="RTP/AVP", kind="audio", **headers):
    """An INVITE and its answer, both with the same `sdp` description."""
    offer, answer = (sdp(end, *description, profile=profile, kind=kind) for end in ends)
    return [
        Datagram(at, sip("INVITE", offer, **headers), ALICE_SIP, BOB_SIP),
        Datagram(at + 0.001, sip("INVITE", answer, status=200, **headers), BOB_SIP, ALICE_SIP),
    ]


def bye(at, **headers):
    return Datagram(at, sip("BYE", in_dialog=True, **headers), ALICE_SIP, BOB_SIP)


def udp(datagram):
    ports = datagram.source[1], datagram.destination[1]
    return struct.pack(">HHHH", *ports, 8 + len(datagram.payload), 0) + datagram.payload


def tcp(datagram, sequence_number):
    ports = datagram.source[1], datagram.destination[1]
    return struct.pack(">HHIIBBHI", *ports, sequence_number % 2**32, 0, 0x50, 0x18, 9999, 0) + datagram.payload


def ip(datagram, body=None, protocol=17, offset=0, more=False):
    """An IP packet between a datagram's hosts, by default holding the datagram."""
    body = udp(datagram) if body is None else body
    addresses = b"".join(ipaddress.ip_address(end[0]).packed for end in datagram[2:])
    if len(addresses) == 8:
        fragment = offset // 8 | more << 13
        return struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(body), 7, fragment, 64, protocol, 0) + addresses + body
    if offset or more:
        body, protocol = struct.pack(">BBHI", protocol, 0, offset | more, 7) + body, 44
    return struct.pack(">IHBB", 6 << 28, len(body), protocol, 64) + addresses + body


def frame(packet, link=ETHERNET, vlans=()):
    """An IP packet in its link layer. `vlans` are the tags' EtherTypes, outermost first."""
    is_ipv4 = packet[0] >> 4 == 4
    ether_type = b"\x08\x00" if is_ipv4 else b"\x86\xdd"
    tags = b"".join(struct.pack(">HH", tag, 5) for tag in vlans)
    return {
        ETHERNET: (bytes(12) + tags + ether_type + packet).ljust(60, b"\0"),
        COOKED: struct.pack(">HHH8x", 0, 1, 6) + tags + ether_type + packet,
        COOKED_2: ether_type + struct.pack(">HIHBB8x", 0, 1, 1, 0, 6) + packet,
        LOOPBACK: struct.pack("<I", 2 if is_ipv4 else 30) + packet,
        RAW_IP: packet,
    }[link]


def _frames(items, link):
    return [(item[0], frame(ip(item), link) if isinstance(item, Datagram) else item[1]) for item in items]


def pcap(items, link=ETHERNET, order="<", nanoseconds=False, snap=262144):
    """A capture of `Datagram`s, or of pairs of arrival and finished frame."""
    magic, scale = (0xA1B23C4D, 1000) if nanoseconds else (0xA1B2C3D4, 1)
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap, link)]
    for arrival, data in _frames(items, link):
        seconds, microseconds = divmod(round(arrival * 1e6), 10**6)
        parts += [
            struct.pack(order + "4I", seconds, microseconds * scale, len(data[:snap]), len(data)),
            data[:snap],
        ]
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def pcapng(items, links=(ETHERNET,), order="<", resolution=6, offset=0):
    """One section, whose interfaces take the packets in turn. Sections can be joined with `+`."""
    parts = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    options = struct.pack(order + "HHB3xHHqI", 9, 1, resolution, 14, 8, offset, 0)
    parts += [block(1, struct.pack(order + "HHI", link, 0, 0) + options, order) for link in links]
    parts.append(block(4, bytes(4), order))  # name resolution, which says nothing of packets
    ticks_per_second = 2 ** (resolution & 0x7F) if resolution & 0x80 else 10**resolution
    for index, item in enumerate(items):
        interface = index % len(links)
        ((arrival, data),) = _frames([item], links[interface])
        high, low = divmod(round((arrival - offset) * ticks_per_second), 2**32)
        parts.append(block(6, struct.pack(order + "5I", interface, high, low, len(data), len(data)) + data, order))
    return b"".join(parts)
