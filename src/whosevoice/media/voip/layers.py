"""The headers of links and tunnels, each read only as far as it tells what follows and where.

A layer is named by its EtherType, or by one of the constants here. Every routine gives the next layer and its start.
"""

from whosevoice.media.voip.octets import Octets, inner, u8, u16, u32

MAX_TUNNELS = 8

IP, MPLS = 0x0800, 0x8847
NOTHING, CUT_SHORT = 0, 1
"""What cannot hold a call, and a header that runs past the end of its frame."""

# A layer that is not read is one of these plus its number. An EtherType that is not read stands for itself.
LINK_TYPE, IP_PROTOCOL, UDP_PORT, TZSP_TYPE, ERSPAN_TYPE, TOO_DEEP = (kind << 16 for kind in range(1, 7))

TUNNEL_PROTOCOLS = _IPV4_IN_IP, _IPV6_IN_IP, _GRE, _MPLS_IN_IP = 4, 41, 47, 137

_IPV6, _ETHERNET, _MPLS_MULTICAST, _PPP, _PPPOE = 0x86DD, 0x6558, 0x8848, 0x880B, 0x8864
_ERSPAN_2, _ERSPAN_3 = 0x88BE, 0x22EB
_VLANS = (0x8100, 0x88A8, 0x9100)
_LEAST_ETHER_TYPE = 0x600  # what is less is a length, as in spanning tree's frames
# ARP, wake-on-LAN, RARP, flow control, LACP, PPPoE discovery, EAPOL, LLDP, HomePlug, PTP, CFM and loopback tests.
_HOUSEKEEPING = (0x0806, 0x0842, 0x8035, 0x8808, 0x8809, 0x8863, 0x888E, 0x88CC, 0x88E1, 0x88F7, 0x8902, 0x9000)
_ETHERNET_LINK, _COOKED, _COOKED_2, _NFLOG = 1, 113, 276, 239
_LOOPBACKS = (0, 108)
_RAW_IPS = (12, 14, 101, 228, 229)
_GTP_PORT, _GENEVE_PORT, _MPLS_PORT, _TZSP_PORT, _GPE_PORT = 2152, 6081, 6635, 37008, 4790
_VXLAN_PORTS = (4789, 8472)  # the standard's, and Linux's
_NFLOG_PAYLOAD = 9


def kind_of(layer: int) -> int:
    return layer & ~0xFFFF


def describe(layer: int) -> str:
    """A layer that is not read, for users."""
    number = layer & 0xFFFF
    return {
        0: f"EtherType 0x{number:04x}",
        LINK_TYPE: f"link type {number}",
        IP_PROTOCOL: f"IP protocol {number}" + " (IPsec)" * (number == 50),
        UDP_PORT: f"UDP port {number}",
        TZSP_TYPE: f"TZSP encapsulation {number}",
        ERSPAN_TYPE: f"ERSPAN frame type {number}",
        TOO_DEEP: f"tunnels nested more than {MAX_TUNNELS} deep",
    }[kind_of(layer)]


@inner
def _typed(ether_type: int) -> int:
    return ether_type if ether_type >= _LEAST_ETHER_TYPE else NOTHING


@inner
def in_link(data: Octets, at: int, end: int, link: int) -> tuple[int, int]:
    if link == _ETHERNET_LINK:
        return _ETHERNET, at
    if link == _COOKED:
        return _typed(u16(data, at + 14)) if at + 16 <= end else CUT_SHORT, at + 16
    if link == _COOKED_2:
        return _typed(u16(data, at)) if at + 20 <= end else CUT_SHORT, at + 20
    if link in _RAW_IPS:
        return IP, at
    if link in _LOOPBACKS:
        return IP, at + 4
    if link == _NFLOG:
        return _in_nflog(data, at, end)
    return LINK_TYPE + link, at


@inner
def _in_nflog(data: Octets, at: int, end: int) -> tuple[int, int]:
    """Attributes are in the capturing machine's byte order, which shows in their types, since those are small."""
    at += 4
    while at + 4 <= end:
        is_big = u8(data, at + 2) & 0x3F == 0
        size = u16(data, at) if is_big else u8(data, at) | u8(data, at + 1) << 8
        if u8(data, at + 3 if is_big else at + 2) == _NFLOG_PAYLOAD:
            return IP, at + 4
        at += (max(size, 4) + 3) // 4 * 4
    return NOTHING, at


@inner
def find_ip(data: Octets, at: int, end: int, layer: int, depth: int) -> tuple[int, int, int]:
    """Passes on to `IP`, or to the layer that stops the search. Also gives the depth of tunnels there."""
    while depth <= MAX_TUNNELS:
        if layer in (IP, _IPV6):
            return IP, at, depth
        if layer <= CUT_SHORT or layer >= LINK_TYPE:
            return layer, at, depth
        if at + 14 > end:  # no header below needs more, and no call fits in less
            return CUT_SHORT, at, depth
        if layer == _ETHERNET:
            layer, at = _typed(u16(data, at + 12)), at + 14
        elif layer in _VLANS:
            layer, at = _typed(u16(data, at + 2)), at + 4
        elif layer in (_PPPOE, _PPP):
            layer, at = _in_ppp(data, at + 6 if layer == _PPPOE else at)
        elif layer in (MPLS, _MPLS_MULTICAST):
            layer, at = _in_unlabelled(data, _after_labels(data, at, end), end)
            depth += 1
        elif layer in (_ERSPAN_2, _ERSPAN_3):
            layer, at = _in_erspan(data, at)
        else:
            return NOTHING if layer in _HOUSEKEEPING else layer, at, depth
    return TOO_DEEP, at, depth


@inner
def _in_ppp(data: Octets, at: int) -> tuple[int, int]:
    """The address and the protocol's leading zero may each be left out."""
    at += 2 if u16(data, at) == 0xFF03 else 0
    at += 1 if u8(data, at) == 0 else 0
    return IP if u8(data, at) in (0x21, 0x57) else NOTHING, at + 1


@inner
def _in_erspan(data: Octets, at: int) -> tuple[int, int]:
    """Types II and III, which call themselves versions 1 and 2."""
    if u8(data, at) >> 4 != 2:
        return _ETHERNET, at + 8
    frame_type, has_subheader = u8(data, at + 10) >> 2 & 31, u8(data, at + 11) & 1
    layer = _ETHERNET if frame_type == 0 else IP if frame_type == 2 else ERSPAN_TYPE + frame_type
    return layer, at + 12 + 8 * has_subheader


@inner
def _leads_to_ip(ether_type: int) -> bool:
    return ether_type in (IP, _IPV6, MPLS, _PPPOE) or ether_type in _VLANS


@inner
def _after_labels(data: Octets, at: int, end: int) -> int:
    while at + 4 <= end and not u8(data, at + 2) & 1:  # the bit that marks the last
        at += 4
    return at + 4


@inner
def _is_whole_ip(data: Octets, at: int, end: int) -> bool:
    if at + 20 > end:
        return False
    version = u8(data, at) >> 4
    size = u16(data, at + 2) if version == 4 else 40 + u16(data, at + 4)
    return version in (4, 6) and 0 <= end - at - size <= 4  # a frame's check sequence may follow


@inner
def _in_unlabelled(data: Octets, at: int, end: int) -> tuple[int, int]:
    """MPLS and GTP do not say whether they carry IP or Ethernet, whose addresses can start as IP does."""
    if at + 20 > end:
        return CUT_SHORT, at
    if _is_whole_ip(data, at, end):
        return IP, at
    version = u8(data, at) >> 4
    if version == 0 and _leads_to_ip(u16(data, at + 16)):  # a pseudowire's control word (RFC 4448)
        return _ETHERNET, at + 4
    if _leads_to_ip(u16(data, at + 12)):
        return _ETHERNET, at
    return IP if version in (4, 6) else NOTHING, at


@inner
def in_ip_tunnel(data: Octets, at: int, end: int, protocol: int) -> tuple[int, int]:
    """For one of `TUNNEL_PROTOCOLS`. GRE is that of RFC 1701, 2637 and 2890."""
    if protocol != _GRE:
        return MPLS if protocol == _MPLS_IN_IP else IP, at
    if at + 4 > end:
        return CUT_SHORT, at
    flags, layer = u16(data, at), _typed(u16(data, at + 2))
    has_routing, has_key, has_sequence = flags & 0x4000 != 0, flags & 0x2000 != 0, flags & 0x1000 != 0
    has_checksum, has_acknowledgement = flags & 0xC000 != 0, flags & 0x87 == 0x81
    at += 4 * (1 + has_checksum + has_key + has_sequence + has_acknowledgement)
    while has_routing and at + 4 <= end:
        has_routing = u8(data, at + 3) != 0
        at += 4 + u8(data, at + 3)
    # ERSPAN's type I has no header, and is known by having no sequence number.
    return _ETHERNET if layer == _ERSPAN_2 and not has_sequence else layer, at


@inner
def in_udp_tunnel(data: Octets, at: int, end: int) -> tuple[int, int]:
    """From a UDP header. Gives `at` back if this is no tunnel: RTP and SIP may use the same ports."""
    if at + 16 > end:
        return NOTHING, at
    ports, start = (u16(data, at), u16(data, at + 2)), at + 8
    first = u8(data, start)
    if ports[1] == _MPLS_PORT and (first >> 6 != 2 or _is_whole_ip(data, _after_labels(data, start, end), end)):
        return MPLS, start
    if ports[1] in _VXLAN_PORTS and first & 0x7F == 8:  # the top bit marks a group policy
        return _ETHERNET, start + 8
    if first >= 0x80:
        return NOTHING, at
    if u32(data, start) == 8 << 24 and u8(data, start + 7) == 0:  # plain VXLAN is distinct enough for any port
        return _ETHERNET, start + 8
    if ports[1] == _GPE_PORT and first & 0xFC == 0x0C:
        following = u8(data, start + 3)
        return IP if following in (1, 2) else _ETHERNET if following == 3 else UDP_PORT + _GPE_PORT, start + 8
    if _GENEVE_PORT in ports and first < 0x40:
        return _typed(u16(data, start + 2)), start + 8 + 4 * first
    if _GTP_PORT in ports and first >> 4 == 3:
        return _in_gtp(data, start, end)
    if _TZSP_PORT in ports and first == 1:
        return _in_tzsp(data, start, end)
    return NOTHING, at


@inner
def _in_gtp(data: Octets, at: int, end: int) -> tuple[int, int]:
    """3GPP TS 29.281. Each extension header follows the byte that gives its type."""
    flags, is_user_data = u8(data, at), u8(data, at + 1) == 255
    at += 12 if flags & 7 else 8
    if not is_user_data:
        return NOTHING, at
    while flags & 4 and at < end and u8(data, at - 1):
        at += 4 * max(u8(data, at), 1)
    return _in_unlabelled(data, at, end)


@inner
def _in_tzsp(data: Octets, at: int, end: int) -> tuple[int, int]:
    """Tags come first: 0 is padding, 1 is the last, and the others have a length."""
    has_packet, encapsulation = u8(data, at + 1) <= 1, u16(data, at + 2)
    at += 4
    while at + 2 <= end and u8(data, at) != 1:
        at += 2 + u8(data, at + 1) if u8(data, at) else 1
    return NOTHING if not has_packet else _ETHERNET if encapsulation == 1 else TZSP_TYPE + encapsulation, at + 1
