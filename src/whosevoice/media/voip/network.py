"""Link-layer frames to the UDP and TCP payloads that may be RTP or SIP, through any tunnels.

It is compiled, in place of a library such as dpkt, for the speed that `benchmarks/captures.py` shows.
"""

import socket
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from whosevoice.media.voip import layers
from whosevoice.media.voip.containers import Table
from whosevoice.media.voip.octets import Octets, compiled, inner, octets, u8, u16, u32
from whosevoice.media.voip.rtp import DATAGRAM, is_rtp_start

OTHER, HEADERS_CUT, RTP, UDP_TEXT, TCP_TEXT, FRAGMENT, SKIPPED = range(7)

TRANSPORT = np.dtype(
    [
        ("kind", "u1"),
        ("depth", "u1"),
        ("is_last", "?"),
        ("is_snapped", "?"),
        ("layer", "i4"),
        ("offset", "i8"),
        ("identification", "i8"),
    ]
)
"""`depth` counts the tunnels around it. `layer` is a fragment's IP protocol, or the layer of `layers` at which a
packet was skipped. `offset` is a TCP sequence number, or a fragment's place in its packet."""

# A flow is the source's and the destination's 16-byte address and port, then the SSRC.
SOURCE, DESTINATION, SSRC, FLOW_BYTES = 0, 18, 36, 40

RAW_IP_LINK = 101

_TCP, _UDP, _FRAGMENT_HEADER, _AUTHENTICATION_HEADER, _OPTION_HEADERS = 6, 17, 44, 51, (0, 43, 60)
_REASSEMBLED_PROTOCOLS = (_UDP, _TCP, _AUTHENTICATION_HEADER, *_OPTION_HEADERS, *layers.TUNNEL_PROTOCOLS)
_CONTROL_PROTOCOLS = (1, 2, 58, 59, 88, 89, 103, 112)  # ICMP, IGMP, ICMPv6, no payload, EIGRP, OSPF, PIM and VRRP
_SERVICE_PORTS = (1900, 3478, 5353, 5355)  # SSDP, STUN, mDNS and LLMNR, besides all below 1024
_IPV4_PREFIX = bytes(10) + b"\xff\xff"
_SIP_PORT = 5060


class Dissected(NamedTuple):
    """A `TRANSPORT` row, a `DATAGRAM` row and a flow for each frame."""

    transports: Table
    datagrams: Table
    flows: Octets


def dissect(data: bytes, frames: Table, depths: Octets | None = None) -> Dissected:
    """`depths` is for frames that have come out of tunnels."""
    transports = np.zeros(len(frames), TRANSPORT)
    if depths is not None:
        transports["depth"] = depths
    found = Dissected(transports, np.zeros(len(frames), DATAGRAM), np.zeros((len(frames), FLOW_BYTES), np.uint8))
    _dissect(octets(data), frames, *found)
    return found


def ip_packet(flow: bytes, protocol: int, payload: bytes) -> bytes:
    """For a reassembled payload. It is IPv6, as a flow's addresses are."""
    addresses = flow[SOURCE : SOURCE + 16] + flow[DESTINATION : DESTINATION + 16]
    return struct.pack(">IHBx", 6 << 28, min(len(payload), 0xFFFF), protocol) + addresses + payload


@lru_cache(maxsize=1 << 14)
def endpoint(packed: bytes) -> tuple[str, int]:
    """The host and port in one half of a flow."""
    port = int.from_bytes(packed[16:], "big")
    if packed.startswith(_IPV4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, packed[12:16]), port
    return socket.inet_ntop(socket.AF_INET6, packed[:16]), port


@inner
def _copy(data: Octets, at: int, size: int, flow: Octets, to: int) -> None:
    for index in range(size):
        flow[to + index] = data[at + index]


@inner
def _is_text(data: Octets, at: int, end: int) -> bool:
    for index in range(at, min(end, at + 64)):
        if data[index] < 9 or 13 < data[index] < 32:
            return False
    return at < end


@inner
def _read_ip(data: Octets, at: int, end: int, transport: np.void) -> tuple[int, int, int, bool]:
    """The protocol (-1 if this is not IP), the payload's start and its end as sent, and whether it is a fragment."""
    version, offset, has_more = u8(data, at) >> 4, 0, False
    if version == 4 and u8(data, at) & 15 >= 5:
        length, protocol = u16(data, at + 2), u8(data, at + 9)
        sent_end = at + length if length else end  # segmentation offload leaves the length zero
        offset, has_more = (u16(data, at + 6) & 0x1FFF) * 8, u8(data, at + 6) & 0x20 != 0
        transport["identification"] = u16(data, at + 4)
        at += (u8(data, at) & 15) * 4
    elif version == 6 and at + 40 <= end:
        sent_end, protocol = at + 40 + u16(data, at + 4), u8(data, at + 6)
        at += 40
    else:
        return -1, at, end, False
    # Only a whole fragment can be reassembled, so of a first one that is cut short, what there is will do.
    while protocol != _UDP and at + 8 <= end and not offset and not (has_more and sent_end <= end):
        if protocol in _OPTION_HEADERS:
            size = (u8(data, at + 1) + 1) * 8
        elif protocol == _AUTHENTICATION_HEADER:
            size = (u8(data, at + 1) + 2) * 4
        elif protocol == _FRAGMENT_HEADER:
            size, offset, has_more = 8, u16(data, at + 2) & 0xFFF8, u8(data, at + 3) & 1 != 0
            transport["identification"] = u32(data, at + 4)
        else:
            break
        protocol, at = u8(data, at), at + size
    transport["offset"], transport["is_last"] = offset, not has_more
    transport["is_snapped"] |= end < sent_end
    return protocol, at, sent_end, offset != 0 or (has_more and sent_end <= end)


@inner
def _read_udp(data: Octets, at: int, end: int, transport: np.void) -> None:
    if at + 20 > end:
        transport["kind"] = HEADERS_CUT if transport["is_snapped"] else OTHER
    elif _is_rtp_start(data[at + 8], data[at + 9]):
        transport["kind"] = RTP if u16(data, at + 4) >= 20 else OTHER
    elif _is_text(data, at + 8, end):
        transport["kind"] = UDP_TEXT
    else:
        port, is_rtcp = min(u16(data, at), u16(data, at + 2)), u8(data, at + 8) >> 6 == 2
        if port >= 1024 and port not in _SERVICE_PORTS and not is_rtcp:
            transport["kind"], transport["layer"] = SKIPPED, layers.UDP_PORT + port


@inner
def _find_transport(data: Octets, frame: np.void, transport: np.void) -> tuple[int, int, int, int]:
    """Sets the frame's kind. Gives the innermost IP header, and its payload's start, end, and end as sent."""
    ip = at = frame["start"]
    end = sent_end = at + frame["size"]
    depth = np.int64(transport["depth"])
    layer, at = layers.in_link(data, at, end, frame["link"])
    while True:
        layer, ip, depth = layers.find_ip(data, at, end, layer, depth)
        if layer != layers.IP or ip + 20 > end:
            break
        protocol, at, sent_end, is_fragment = _read_ip(data, ip, end, transport)
        end = min(end, sent_end)  # links pad short frames
        if protocol < 0 or protocol in _CONTROL_PROTOCOLS:
            layer = layers.NOTHING
        elif is_fragment and protocol in _REASSEMBLED_PROTOCOLS:
            if at < end == sent_end:
                transport["kind"], transport["layer"], transport["depth"] = FRAGMENT, protocol, depth
            return ip, at, end, sent_end
        elif protocol == _UDP:
            layer, start = layers.in_udp_tunnel(data, at, end)
            if start == at:
                _read_udp(data, at, end, transport)
                return ip, at, end, sent_end
            at, depth = start, depth + (layer != layers.MPLS)  # which counts itself
        elif protocol == _TCP:
            start = at + (u8(data, at + 12) >> 4) * 4 if at + 20 < end else end
            if start < end and (_SIP_PORT in (u16(data, at), u16(data, at + 2)) or _is_text(data, start, end)):
                transport["kind"], transport["offset"] = TCP_TEXT, u32(data, at + 4)
            return ip, at, end, sent_end
        elif protocol in layers.TUNNEL_PROTOCOLS:
            layer, at = layers.in_ip_tunnel(data, at, end, protocol)
            depth += layer != layers.MPLS
        else:
            layer = layers.IP_PROTOCOL + protocol
    if layer == layers.IP or layer == layers.CUT_SHORT:
        transport["kind"] = HEADERS_CUT if transport["is_snapped"] else OTHER
    elif layer != layers.NOTHING:
        transport["kind"], transport["layer"] = SKIPPED, layer
    return ip, at, end, sent_end


@compiled
def _dissect(data: Octets, frames: Table, transports: Table, datagrams: Table, flows: Octets) -> None:
    for index in range(len(frames)):
        frame, transport, datagram, flow = frames[index], transports[index], datagrams[index], flows[index]
        ip, at, end, sent_end = _find_transport(data, frame, transport)
        kind = transport["kind"]
        if not RTP <= kind <= FRAGMENT:
            continue
        if u8(data, ip) >> 4 == 4:
            flow[SOURCE + 10] = flow[SOURCE + 11] = flow[DESTINATION + 10] = flow[DESTINATION + 11] = 0xFF
            _copy(data, ip + 12, 4, flow, SOURCE + 12)
            _copy(data, ip + 16, 4, flow, DESTINATION + 12)
        else:
            _copy(data, ip + 8, 16, flow, SOURCE)
            _copy(data, ip + 24, 16, flow, DESTINATION)
        start = at
        if kind != FRAGMENT:
            _copy(data, at, 2, flow, SOURCE + 16)
            _copy(data, at + 2, 2, flow, DESTINATION + 16)
            start += (u8(data, at + 12) >> 4) * 4 if kind == TCP_TEXT else 8
        if kind == RTP:
            sent_end = at + u16(data, at + 4)
            _copy(data, start + 8, 4, flow, SSRC)
        elif kind == UDP_TEXT:
            sent_end = max(sent_end, at + u16(data, at + 4))
        datagram["arrival"], datagram["start"] = frame["arrival"], start
        datagram["size"], datagram["sent_size"] = min(end, sent_end) - start, sent_end - start


_is_rtp_start = inner(is_rtp_start)
