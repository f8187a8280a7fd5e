"""Link-layer frames to the UDP and TCP payloads that may be RTP or SIP."""

import socket
from functools import lru_cache

import numpy as np

from whosevoice.media.voip.containers import Table
from whosevoice.media.voip.octets import Octets, compiled, inner, octets, u8, u16, u32
from whosevoice.media.voip.rtp import DATAGRAM, is_rtp_start

OTHER, HEADERS_CUT, RTP, UDP_TEXT, TCP_TEXT, UDP_FRAGMENT, UNKNOWN_LINK = range(7)

TRANSPORT = np.dtype(
    [("kind", "i4"), ("is_last", "?"), ("is_snapped", "?"), ("offset", "i8"), ("identification", "i8")],
    align=True,
)
"""`offset` is a TCP sequence number, or a fragment's place in its datagram."""

# A flow is the source's and the destination's 16-byte address and port, then the SSRC.
SOURCE, DESTINATION, SSRC, FLOW_BYTES = 0, 18, 36, 40

_ETHERNET, _COOKED, _COOKED_2 = 1, 113, 276
_LOOPBACKS = (0, 108)
_RAW_IPS = (12, 14, 101, 228, 229)
_IPV4, _IPV6, _PPPOE, _PPP_IPS, _VLANS = 0x0800, 0x86DD, 0x8864, (0x21, 0x57), (0x8100, 0x88A8, 0x9100)
_TCP, _UDP, _FRAGMENT_HEADER, _AUTHENTICATION_HEADER, _OPTION_HEADERS = 6, 17, 44, 51, (0, 43, 60)
_IPV4_PREFIX = bytes(10) + b"\xff\xff"
_SIP_PORT = 5060


def dissect(data: bytes, frames: Table) -> tuple[Table, Table, Octets]:
    """A `TRANSPORT` row, a `DATAGRAM` row and a flow for each frame."""
    transports = np.zeros(len(frames), TRANSPORT)
    datagrams = np.zeros(len(frames), DATAGRAM)
    flows = np.zeros((len(frames), FLOW_BYTES), np.uint8)
    _dissect(octets(data), frames, transports, datagrams, flows)
    return transports, datagrams, flows


@lru_cache(maxsize=1 << 14)
def endpoint(packed: bytes) -> tuple[str, int]:
    """The host and port in one half of a flow."""
    port = int.from_bytes(packed[16:], "big")
    if packed.startswith(_IPV4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, packed[12:16]), port
    return socket.inet_ntop(socket.AF_INET6, packed[:16]), port


@inner
def _find_ip(data: Octets, at: int, end: int, link: int) -> int:
    """Where the IP header starts: `end` if the frame has none, and -1 if the link is unknown."""
    if link in _RAW_IPS:
        return at
    if link in _LOOPBACKS:
        return at + 4
    if link == _ETHERNET:
        type_at, at = at + 12, at + 14
    elif link == _COOKED:
        type_at, at = at + 14, at + 16
    elif link == _COOKED_2:
        type_at, at = at, at + 20
    else:
        return -1
    while at + 8 <= end:
        ether_type = u16(data, type_at)
        if ether_type in (_IPV4, _IPV6):
            return at
        if ether_type == _PPPOE and u16(data, at + 6) in _PPP_IPS:
            return at + 8
        if ether_type not in _VLANS:
            break
        type_at, at = at + 2, at + 4
    return end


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


@compiled
def _dissect(data: Octets, frames: Table, transports: Table, datagrams: Table, flows: Octets) -> None:
    for index in range(len(frames)):
        frame, transport, datagram, flow = frames[index], transports[index], datagrams[index], flows[index]
        end = frame["start"] + frame["size"]
        at = _find_ip(data, frame["start"], end, frame["link"])
        if at < 0:
            transport["kind"] = UNKNOWN_LINK
            continue
        if at + 20 > end:
            continue

        version, offset, has_more = u8(data, at) >> 4, 0, False
        if version == 4 and u8(data, at) & 15 >= 5:
            length, protocol = u16(data, at + 2), u8(data, at + 9)
            sent_end = at + length if length else end  # segmentation offload leaves the length zero
            offset, has_more = (u16(data, at + 6) & 0x1FFF) * 8, u8(data, at + 6) & 0x20 != 0
            transport["identification"] = u16(data, at + 4)
            address_at, address_size = at + 12, 4
            flow[SOURCE + 10] = flow[SOURCE + 11] = flow[DESTINATION + 10] = flow[DESTINATION + 11] = 0xFF
            at += (u8(data, at) & 15) * 4
        elif version == 6 and at + 40 <= end:
            sent_end, protocol = at + 40 + u16(data, at + 4), u8(data, at + 6)
            address_at, address_size = at + 8, 16
            at += 40
            while at + 8 <= end and offset == 0:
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
        else:
            continue
        transport["is_snapped"] = end < sent_end
        if protocol == _UDP and end < min(sent_end, at + 20):
            transport["kind"] = HEADERS_CUT
            continue
        end = min(end, sent_end)  # links pad short frames
        _copy(data, address_at, address_size, flow, SOURCE + 16 - address_size)
        _copy(data, address_at + address_size, address_size, flow, DESTINATION + 16 - address_size)

        # The first fragment of a large RTP packet, which is video, is enough to count it.
        if protocol == _UDP and not offset and at + 20 <= end and _is_rtp_start(data[at + 8], data[at + 9]):
            if u16(data, at + 4) < 20:
                continue
            transport["kind"], start, sent_end = RTP, at + 8, at + u16(data, at + 4)
            _copy(data, start + 8, 4, flow, SSRC)
        elif protocol == _UDP and (offset or has_more) and at < end:
            transport["kind"], transport["offset"], transport["is_last"] = UDP_FRAGMENT, offset, not has_more
            start = at
        elif protocol == _UDP and _is_text(data, at + 8, end):
            transport["kind"], start = UDP_TEXT, at + 8
        elif protocol == _TCP and not offset and at + 20 < end:
            start = at + (u8(data, at + 12) >> 4) * 4
            on_sip_port = start < end and _SIP_PORT in (u16(data, at), u16(data, at + 2))
            if not (on_sip_port or _is_text(data, start, end)):
                continue
            transport["kind"], transport["offset"] = TCP_TEXT, u32(data, at + 4)
        else:
            continue
        if transport["kind"] != UDP_FRAGMENT:
            flow[SOURCE + 16], flow[SOURCE + 17] = data[at], data[at + 1]
            flow[DESTINATION + 16], flow[DESTINATION + 17] = data[at + 2], data[at + 3]
        datagram["arrival"], datagram["start"] = frame["arrival"], start
        datagram["size"], datagram["sent_size"] = min(end, sent_end) - start, sent_end - start


_is_rtp_start = inner(is_rtp_start)
