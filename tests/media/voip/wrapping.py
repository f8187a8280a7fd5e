"""Builds tunnels and redundant payloads, sharing no code with the reader.

Each of `TUNNELS` takes an IP packet and gives another that carries it, so they nest freely.
"""

import struct
from functools import partial

from tests.media.voip.build import Datagram, frame, ip

OUTER_4, OUTER_6 = ("198.51.100.1", "198.51.100.2"), ("2001:db8:f::1", "2001:db8:f::2")
BRIDGED, MPLS, NFLOG = 0x6558, 0x8847, 239


def ether_type(packet):
    return 0x0800 if packet[0] >> 4 == 4 else 0x86DD


def ethernet(packet, first_byte=0x02, vlans=()):
    return bytes([first_byte]) + b"\x1b\x21\0\0\1\2\0\0\0\0\2" + frame(packet, vlans=vlans)[12:]


def in_ip(body, protocol, hosts=OUTER_4):
    return ip(Datagram(0, b"", (hosts[0], 0), (hosts[1], 0)), body, protocol)


def in_udp(body, port, hosts=OUTER_4):
    return ip(Datagram(0, body, (hosts[0], 50123), (hosts[1], port)))


def gre(body, kind, flags=0, hosts=OUTER_4):
    fields = bytes(4) * (bool(flags & 0xC000) + bool(flags & 0x2000) + bool(flags & 0x1000))
    routes = b"\x08\0\0\4\xc6\x33\x64\x09" + bytes(4) if flags & 0x4000 else b""
    return in_ip(struct.pack(">HH", flags, kind) + fields + routes + body, 47, hosts)


def pptp(packet):
    body = (b"\x21" if packet[0] >> 4 == 4 else b"\x57") + packet
    return in_ip(struct.pack(">HHHHII", 0x3081, 0x880B, len(body), 1, 5, 4) + body, 47)


def erspan_3(packet, subheader=b"", frame_type=0):
    header = struct.pack(">HHIHH", 0x2005, 1, 99, 0, frame_type << 10 | bool(subheader))
    return gre(header + subheader + (packet if frame_type else ethernet(packet)), 0x22EB, 0x1000)


def labels(*numbers):
    return b"".join(struct.pack(">I", number << 12 | (number == numbers[-1]) << 8 | 64) for number in numbers)


def vxlan(packet, port=4789, flags=0x08, hosts=OUTER_4, vlans=()):
    return in_udp(struct.pack(">B3xI", flags, 42 << 8) + ethernet(packet, vlans=vlans), port, hosts)


def geneve(packet, options=b"", is_bridged=True):
    kind, body = (BRIDGED, ethernet(packet)) if is_bridged else (ether_type(packet), packet)
    return in_udp(struct.pack(">BxHI", len(options) // 4, kind, 42 << 8) + options + body, 6081)


def gtp(packet, flags=0x30, optional=b""):
    return in_udp(struct.pack(">BBHI", flags, 255, len(optional + packet), 7) + optional + packet, 2152)


def tzsp(packet, tags=b"", encapsulation=1):
    return in_udp(struct.pack(">BBH", 1, 0, encapsulation) + tags + b"\1" + ethernet(packet), 37008)


def _ip_in_ip(packet, hosts):
    return in_ip(packet, 4 if packet[0] >> 4 == 4 else 41, hosts)


TUNNELS = {
    **{f"gre {flags:#x}": lambda p, flags=flags: gre(p, ether_type(p), flags) for flags in range(0, 0x10000, 0x1000)},
    "gre over ipv6": lambda p: gre(p, ether_type(p), 0x2000, OUTER_6),
    "gre bridged": lambda p: gre(ethernet(p, vlans=[0x8100]), BRIDGED, 0x2000),
    "pptp": pptp,
    "erspan 1": lambda p: gre(ethernet(p), 0x88BE),
    "erspan 2": lambda p: gre(struct.pack(">HHI", 0x1005, 1, 0) + ethernet(p), 0x88BE, 0x1000),
    "erspan 3": erspan_3,
    "erspan 3 with subheader": partial(erspan_3, subheader=b"\x0c" + bytes(7)),
    "vxlan": vxlan,
    "vxlan over ipv6 with vlan": partial(vxlan, hosts=OUTER_6, vlans=[0x8100]),
    "vxlan with policy": partial(vxlan, flags=0x88),
    "vxlan gpe": lambda p: in_udp(struct.pack(">B2xBI", 0x0C, 1 if p[0] >> 4 == 4 else 2, 42 << 8) + p, 4790),
    "geneve": geneve,
    "geneve with options": partial(geneve, options=b"\1\2\x80\1abcd\1\2\3\0"),
    "geneve of ip": partial(geneve, is_bridged=False),
    "in ipv4": partial(_ip_in_ip, hosts=OUTER_4),
    "in ipv6": partial(_ip_in_ip, hosts=OUTER_6),
    "tzsp": tzsp,
    "tzsp with tags": partial(tzsp, tags=b"\0\x28\4\1\1\1\1\x29\2\0\1"),
    "mpls in gre": lambda p: gre(labels(100, 200) + p, MPLS),
    "mpls in ip": lambda p: in_ip(labels(100) + p, 137),
    "mpls in udp": lambda p: in_udp(labels(600_000) + p, 6635),
    "mpls pseudowire": lambda p: gre(labels(100, 200) + bytes(4) + ethernet(p, 0x44), MPLS),
    "gtp": gtp,
    "gtp with sequence": partial(gtp, flags=0x32, optional=b"\0\1\0\x85"),  # the type means nothing without its flag
    "gtp with extensions": partial(gtp, flags=0x34, optional=b"\0\0\0\x85\1\x10\1\xc0\1\0\7\0"),
}


def nflog(packet, order="<"):
    """A whole frame of that link type."""

    def attribute(kind, value):
        return struct.pack(order + "HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)

    header = struct.pack(">BBH", 2 if packet[0] >> 4 == 4 else 10, 0, 5)
    return (
        header
        + attribute(1, struct.pack(">HBx", ether_type(packet), 1))
        + attribute(10, b"voip\0")
        + attribute(9, packet)
    )


def fragments(packet, size, number):
    """An IP packet with no options, in pieces of `size` bytes that share the identification `number`."""
    is_ipv4 = packet[0] >> 4 == 4
    body, pieces = packet[20 if is_ipv4 else 40 :], []
    if len(body) <= size:
        return [packet]
    for at in range(0, len(body), size):
        piece, more = body[at : at + size], at + size < len(body)
        if is_ipv4:
            header = packet[:2] + struct.pack(">HHH", 20 + len(piece), number, at // 8 | more << 13) + packet[8:20]
        else:
            header = packet[:4] + struct.pack(">HB", 8 + len(piece), 44) + packet[7:40]
            header += struct.pack(">BxHI", packet[6], at | more, number)
        pieces.append(header + piece)
    return pieces


def redundant(payloads, payload_type, ages=(1,), ticks=160, copies=None, copy_type=None):
    """RFC 2198 payloads, each with copies of those that many packets before. `copies` may be in another codec."""
    copies, copy_type = copies or payloads, payload_type if copy_type is None else copy_type
    wrapped = []
    for index, payload in enumerate(payloads):
        earlier = [(age, copies[index - age]) for age in ages if index >= age and copies[index - age]]
        headers = [struct.pack(">I", (128 | copy_type) << 24 | age * ticks << 10 | len(c)) for age, c in earlier]
        wrapped.append(payload and b"".join([*headers, bytes([payload_type]), *(c for _, c in earlier), payload]))
    return wrapped
