"""A call in every codec, as a capture damaged at any of its layers."""

import gzip
import random

from tests.media.voip import build, wrapping
from tests.media.voip.helpers import g729_like, levels
from tests.stress.mutations import damage_bytes, damage_text

_FORMATS = ["rtpmap:96 opus/48000/2", "rtpmap:97 AMR/8000", "rtpmap:98 AMR-WB/16000", "fmtp:98 octet-align=1"]
_FORMATS += ["rtpmap:99 L16/16000/2", "rtpmap:100 red/8000"]
# For each payload type: what makes a payload well-formed, how many bytes follow, and how many ticks it lasts.
_SHAPES = {
    3: (b"\xd0", 32, 160),
    9: (b"", 160, 160),
    96: (b"\x08", 30, 960),
    97: (b"\xf3\xc0", 30, 160),
    98: (b"\xf0\x04", 17, 320),
    99: (bytes(300), 20, 80),
}
_N_PACKETS = 10
_LAYERS = ["sip", "rtp", "clock", "payload", "order", "pieces", "ip", "tunnel", "snap", "file", "gzip"]
_LINKS = (wrapping.NFLOG, build.ETHERNET, build.COOKED, build.COOKED_2, build.LOOPBACK, build.RAW_IP)
_IPV6_ENDS = ("2001:db8::1", 20000), ("2001:db8::2", 30000)


def _call(rng, ends):
    signals = [*build.call("0 3 9 18 96 97 98 99 100", _FORMATS, ends=ends), build.bye(build.START + 1)]
    signals += [build.call("0", at=build.START, ends=ends[::-1], tags="13")[1], build.bye(build.START + 0.1, tags="31")]
    streams = {0: (levels(_N_PACKETS), 160), 18: (g729_like(_N_PACKETS), 160)}
    for number, (head, size, ticks) in _SHAPES.items():
        streams[number] = [head + rng.randbytes(size) for _ in range(_N_PACKETS)], ticks
    inside, copied = rng.choices(list(streams), k=2)
    payloads, ticks = streams[inside]
    ages = rng.choice([(1,), (2, 1), range(7, 0, -1)])
    streams[100] = wrapping.redundant(payloads, inside, ages, ticks, streams[copied][0], copied), ticks
    return [each._replace(source=(ends[0][0], 5060), destination=(ends[1][0], 5060)) for each in signals], [
        build.send(payloads, number, ssrc=number, ticks=ticks, source=ends[0], destination=ends[1])
        for number, (payloads, ticks) in streams.items()
    ]


def clean():
    signals, streams = _call(random.Random(0), (build.ALICE, build.BOB))
    return build.pcap(sorted(sum(streams, signals)))


def damaged(rng):
    signals, streams = _call(rng, rng.choice([(build.ALICE, build.BOB), _IPV6_ENDS]))
    streams = rng.sample(streams, 2)
    if rng.random() < 0.2:  # a second hop
        streams.append([each._replace(source=each.destination, destination=(each.source[0], 9)) for each in streams[0]])
    sent = sorted(sum(streams, signals))
    # A few layers at a time, since damage to an outer one hides the inner ones.
    layers = rng.sample(_LAYERS, rng.choice([1, 2, 3]))
    tunnels = rng.choices(list(wrapping.TUNNELS.values()), k=rng.choice([1, 2, 9] if "tunnel" in layers else [0, 0, 1]))
    pace = rng.choice([0, 0.5, 2, 11, -1])

    def carried(packet):
        packets = [packet]
        for wrap in tunnels:
            packets = [wrap(each) for each in packets]
            if len(packets) == 1 and sometimes("pieces"):
                packets = wrapping.fragments(packets[0], max(104, len(packet) // 64 * 8), rng.randrange(3))
        return [damage_bytes(rng, each, 60 * len(tunnels)) or each if sometimes("tunnel") else each for each in packets]

    def sometimes(layer, share=0.3):
        return layer in layers and rng.random() < share

    link, frames = rng.choice(_LINKS), []
    for datagram in sent:
        payload, is_sip = datagram.payload, datagram in signals
        if is_sip and sometimes("sip", 0.7):
            payload = damage_text(rng, payload)[:60_000]
        if not is_sip and sometimes("payload"):
            payload = payload[:12] + damage_bytes(rng, payload[12:] * rng.choice([1, 1, 2, 14]), rng.choice([3, None]))
        if not is_sip and sometimes("rtp"):
            payload = damage_bytes(rng, payload, 8)
        if not is_sip and "clock" in layers:
            timestamp = round(pace * int.from_bytes(payload[4:8])) + rng.choice([0, 0, rng.randint(-400, 400)])
            payload = payload[:4] + (timestamp % 2**32).to_bytes(4) + payload[8:]
        datagram = datagram._replace(payload=payload)
        packets = _in_pieces(rng, datagram) if is_sip and "pieces" in layers else [build.ip(datagram)]
        for packet in (outer for inner in packets for outer in carried(inner)):
            if link == wrapping.NFLOG:
                frame = wrapping.nflog(packet, rng.choice("<>"))
            else:
                frame = build.frame(packet, link, rng.choice([(), (0x88A8, 0x8100)]))
            frame = damage_bytes(rng, frame, 80) if sometimes("ip") else frame
            frame = frame[: rng.randrange(120)] if sometimes("snap") else frame
            delay = rng.choice([-1e9, -30, 0.05, 30, 1e9]) if sometimes("order") else 0
            for _ in range(rng.choice([0, 1, 2]) if sometimes("order") else 1):
                frames.insert(rng.randint(0, len(frames)) if delay else len(frames), (datagram.arrival + delay, frame))
    order = rng.choice("<>")
    if rng.random() < 0.5:
        capture = build.pcap(frames, link, order, nanoseconds=rng.random() < 0.5)
    else:
        capture = build.pcapng(frames, (link, link), order, resolution=rng.choice([0, 6, 9, 0x8A]))
    capture = damage_bytes(rng, capture, rng.choice([200, None])) if "file" in layers else capture
    if "gzip" in layers:
        members = b"".join(gzip.compress(part, 1, mtime=0) for part in (capture[:1000], capture[1000:]))
        return damage_bytes(rng, members, rng.choice([20, None])) if rng.random() < 0.7 else members
    return capture


def _in_pieces(rng, datagram):
    """IP fragments or TCP segments, which may overlap and come in any order."""
    is_tcp, first_number = rng.random() < 0.5, rng.choice([0, 2**32 - 100])
    whole = datagram.payload if is_tcp else build.udp(datagram)
    step = 8 * rng.randint(1, 30) * (1 + len(whole) // 2000)
    packets = []
    for at in range(0, len(whole), step):
        piece = whole[at : at + step + rng.choice([0, 0, 16])]
        if is_tcp:
            packets.append(build.ip(datagram, build.tcp(datagram._replace(payload=piece), first_number + at), 6))
        else:
            packets.append(build.ip(datagram, piece, offset=at, more=at + len(piece) < len(whole)))
    return rng.sample(packets, len(packets)) if rng.random() < 0.5 else packets
