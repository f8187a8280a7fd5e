import io
import random
import struct
from itertools import count

import numpy as np
import pytest

from tests.media.voip import build, wrapping
from tests.media.voip.build import ALICE, BOB, START, Datagram, call, frame, ip, pcap, send
from tests.media.voip.helpers import counts, drain, levels, mu_law, recordings, streams, tshark
from tests.media.voip.wrapping import MPLS, TUNNELS, ethernet, fragments, gre, in_ip, in_udp, labels
from whosevoice.errors import FileError
from whosevoice.media import voip
from whosevoice.media.voip import capture as capture_module
from whosevoice.media.voip.layers import MAX_TUNNELS

PAYLOADS = levels(12)
IPV6_ENDS = ("2001:db8::1", 20000), ("2001:db8::2", 30000)


def a_call(ends=(ALICE, BOB), **stream):
    """Its payload type is dynamic, so it is heard only if its SIP is read too."""
    signals = call("96", ["rtpmap:96 PCMU/8000"], ends=ends, call_id=f"call-{stream.get('ssrc', 1)}")
    return signals + send(PAYLOADS, 96, source=ends[0], destination=ends[1], **stream)


def through(wrap, sent):
    return [(each.arrival, frame(wrap(ip(each)))) for each in sent]


def assert_as_if_plain(capture, sent):
    (recording,) = recordings(capture)
    assert [recording.stream] == streams(sent)
    np.testing.assert_array_equal(recording.samples(8000), mu_law(PAYLOADS))


def assert_agrees_with_tshark(capture, n_streams, tmp_path):
    (path := tmp_path / "a.pcap").write_bytes(capture)
    seen = {}
    for ssrc, ports, payload in tshark(path, "rtp.ssrc", "udp.srcport", "rtp.payload"):
        if ssrc:
            seen.setdefault((int(ssrc, 16), ports.split(",")[-1]), []).append(bytes.fromhex(payload))
    found = {(each.stream.ssrc, each.stream.source.split(":")[-1]): each for each in recordings(capture)}
    assert (len(seen), set(found)) == (n_streams, set(seen))
    for key, payloads in seen.items():
        assert found[key].stream.packets == len(payloads)
        np.testing.assert_array_equal(found[key].samples(8000), mu_law(payloads))


@pytest.mark.parametrize("ends", [(ALICE, BOB), IPV6_ENDS])
@pytest.mark.parametrize("name", TUNNELS)
def test_a_call_in_a_tunnel_is_the_call(name, ends):
    assert_as_if_plain(through(TUNNELS[name], a_call(ends)), a_call(ends))


def test_every_tunnel_and_nests_of_them_agree_with_tshark(tmp_path):
    rng, frames = random.Random(0), []
    nests = [[name] for name in TUNNELS] * 2 + [rng.sample(list(TUNNELS), 3) for _ in range(30)]
    for ssrc, names in enumerate(nests):
        hosts = IPV6_ENDS if ssrc >= len(TUNNELS) and ssrc % 3 else (ALICE, BOB)
        for each in a_call([(host, port + 2 * ssrc) for host, port in hosts], ssrc=ssrc, start=START + ssrc):
            packet = ip(each)
            for name in names:
                packet = TUNNELS[name](packet)
            frames.append((each.arrival, frame(packet)))
    assert_agrees_with_tshark(pcap(frames), len(nests), tmp_path)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda p: wrapping.vxlan(p, 8472),
        lambda p: wrapping.vxlan(p, 10800),
        lambda p: wrapping.erspan_3(p, frame_type=2),
        lambda p: wrapping.gtp(ethernet(p)),
        *(lambda p, first=first: gre(labels(7) + ethernet(p, first), MPLS) for first in (0x00, 0x45, 0x60, 0xAC)),
    ],
)
def test_tunnels_that_tshark_must_be_told_of(wrap):
    assert_as_if_plain(through(wrap, a_call()), a_call())


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("ends", [(ALICE, BOB), IPV6_ENDS])
def test_nflog(order, ends, tmp_path):
    capture = pcap([(each.arrival, wrapping.nflog(ip(each), order)) for each in a_call(ends)], wrapping.NFLOG, order)
    assert_as_if_plain(capture, a_call(ends))
    assert_agrees_with_tshark(capture, 1, tmp_path)


def test_mpls_on_the_link(tmp_path):
    capture = pcap([(d.arrival, bytes(12) + b"\x81\0\0\5\x88\x47" + labels(16, 17, 18) + ip(d)) for d in a_call()])
    assert_as_if_plain(capture, a_call())
    assert_agrees_with_tshark(capture, 1, tmp_path)


@pytest.mark.parametrize("port", [2152, 4789, 4790, 6081, 6635, 8472, 37008])
def test_rtp_on_a_tunnels_port_is_still_rtp(port):
    rng = random.Random(port)
    payloads = [rng.randbytes(160) for _ in range(500)]
    assert counts(send(payloads, 0, source=(ALICE[0], port), destination=(BOB[0], port))) == [(500, 0)]


@pytest.mark.parametrize("seed", range(12))
def test_fragments_inside_and_outside_in_any_order(seed, monkeypatch, tmp_path):
    rng, numbers, frames = random.Random(seed), count(1), []
    monkeypatch.setattr(capture_module, "_READ_BYTES", rng.choice([1500, 1 << 20]))
    sent, names = a_call(rng.choice([(ALICE, BOB), IPV6_ENDS])), rng.sample(list(TUNNELS)[14:], 2)
    sizes = [rng.choice([96, 144, 9000]) for _ in range(3)] if seed else [96, 96, 96]
    for each in sent:
        packets = fragments(ip(each), sizes[0], next(numbers))
        for name, size in zip(names, sizes[1:], strict=True):
            packets = [piece for packet in packets for piece in fragments(TUNNELS[name](packet), size, next(numbers))]
        frames += [(each.arrival, frame(packet)) for packet in rng.sample(packets, len(packets))]
    assert_as_if_plain(frames, sent)
    assert [live.stream for live in drain(voip.follow_capture(io.BytesIO(pcap(frames)), "-"))] == streams(sent)
    if seed < 3:
        assert_agrees_with_tshark(pcap(frames), 1, tmp_path)


def test_a_stale_fragment_does_not_join_a_later_packet_with_its_number():
    stale = send(levels(1, 50), 0, start=START - 30)[0]
    sent = send(PAYLOADS, 0)
    frames = [(each.arrival, frame(piece)) for each in sent for piece in fragments(ip(each), 96, 7)]
    assert_as_if_plain([(stale.arrival, frame(fragments(ip(stale), 96, 7)[1])), *frames], sent)


def test_first_fragments_alone_are_counted(caplog):
    heads = [(d.arrival, frame(fragments(ip(d), 1480, 7)[0])) for d in send([bytes(3000)] * 20, 34, ticks=3000)]
    assert [(stream.packets, stream.unusable) for stream in streams(heads)] == [(20, "video")]
    assert not caplog.text


@pytest.mark.parametrize("name", ["gre 0x0", "vxlan", "mpls in udp", "in ipv6"])
@pytest.mark.parametrize("size", [200, 9000])
def test_tunnels_nest_to_the_limit_and_no_further(name, size):
    def nested(depth):
        frames = []
        for number, each in enumerate(a_call()):
            packet = ip(each)
            for level in range(depth):
                pieces = fragments(TUNNELS[name](packet), size if level == depth - 1 else 9000, number)
                packet = pieces[0]
            frames += [(each.arrival, frame(piece)) for piece in pieces]
        return frames

    assert_as_if_plain(nested(MAX_TUNNELS), a_call())
    with pytest.raises(FileError, match=f"tunnels nested more than {MAX_TUNNELS} deep"):
        recordings(nested(MAX_TUNNELS + 1))


@pytest.mark.parametrize(
    ("wrap", "layer"),
    [
        (lambda p: frame(in_ip(p, 50)), "IP protocol 50 (IPsec)"),
        (lambda p: frame(in_ip(p, 115, wrapping.OUTER_6)), "IP protocol 115"),
        (lambda p: frame(gre(p, 0x8200)), "EtherType 0x8200"),
        (lambda p: bytes(12) + b"\x88\xe5" + p, "EtherType 0x88e5"),
        (lambda p: frame(in_udp(b"\4\0\0\0" + p, 1701)), "UDP port 1701"),
        (lambda p: frame(wrapping.tzsp(p, encapsulation=18)), "TZSP encapsulation 18"),
    ],
)
def test_packets_that_are_skipped_are_told_of(wrap, layer, caplog):
    hidden = [(each.arrival, wrap(ip(each))) for each in a_call()]
    account = f"test.pcap: no call could be read: 14 of 14 packets were skipped as unknown ({layer})"
    for read in (recordings, lambda frames: list(voip.follow_capture(io.BytesIO(pcap(frames)), "test.pcap"))):
        with pytest.raises(FileError) as raised:
            read(hidden)
        assert str(raised.value) == account
    assert (streams(hidden), caplog.messages) == ([], [account])
    caplog.clear()
    assert counts(hidden + a_call()) == [(12, 0)]
    assert caplog.messages == [f"test.pcap: 14 of 28 packets were skipped as unknown ({layer})"][: "UDP" not in layer]


def test_a_networks_own_chatter_is_not_unknown():
    chatter = [
        bytes(12) + b"\x08\x06" + bytes(46),  # ARP
        bytes(12) + b"\0\x26\x42\x42\3" + bytes(43),  # spanning tree
        frame(in_ip(bytes(40), 1)),
        frame(in_udp(bytes(40), 53)),
        frame(in_udp(struct.pack(">BBHI", 0x81, 201, 7, 1) + bytes(24), 30001)),  # RTCP
        frame(ip(Datagram(0, b"", ALICE, BOB), build.tcp(Datagram(0, bytes(40)), 1), 6)),
    ]
    with pytest.raises(FileError, match=r"test\.pcap: the capture holds no RTP stream$"):
        recordings([*call(), *((START, each) for each in chatter)])


def test_a_snap_length_that_ends_in_a_tunnels_headers_is_named(caplog):
    assert streams(pcap(through(wrapping.vxlan, a_call()), snap=68)) == []
    assert "a small snap length" in caplog.text
