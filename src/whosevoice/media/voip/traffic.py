"""A capture as batches of possible RTP packets and SIP messages."""

import logging
from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whosevoice.errors import FileError
from whosevoice.media.voip import network
from whosevoice.media.voip.containers import Table, read_frames
from whosevoice.media.voip.octets import Octets
from whosevoice.media.voip.reassembly import Connections, Fragments
from whosevoice.media.voip.rtp import Key
from whosevoice.media.voip.sip import Message, parse_sip

Positioned = TypeVar("Positioned", bound=tuple[Any, ...])

_log = logging.getLogger("whosevoice")


class Signal(NamedTuple):
    position: int
    """How many of its batch's RTP packets came before it."""
    arrival: float
    message: Message


class Batch(NamedTuple):
    data: bytes
    datagrams: Table
    flows: Octets
    signals: list[Signal]
    last_arrival: float


def in_order(signals: list[Signal], packets: Iterable[Positioned]) -> Iterable[Signal | Positioned]:
    """A batch's signals among its packets, which are tuples that start with a rising position."""
    return merge(signals, packets, key=itemgetter(0))


def stream_key(flow: bytes) -> Key:
    source, destination = flow[: network.DESTINATION], flow[network.DESTINATION : network.SSRC]
    return network.endpoint(source), network.endpoint(destination), flow[network.SSRC :]


def read_traffic(read: Callable[[], bytes], file: str) -> Iterator[Batch]:
    """A batch for each `read` that completes a frame."""
    fragments, connections = Fragments(), Connections()
    unknown_link, has_known_link, has_warned = None, False, False
    for data, frames in read_frames(read, file):
        if not len(frames):
            continue
        transports, datagrams, flows = network.dissect(data, frames)
        kinds = transports["kind"]
        is_unknown = kinds == network.UNKNOWN_LINK
        has_known_link = has_known_link or not is_unknown.all()
        if is_unknown.any():
            unknown_link = int(frames["link"][is_unknown][0])
        rtp = np.flatnonzero(kinds == network.RTP)
        is_snapped = bool(transports["is_snapped"][rtp].any())

        signals = []
        others = np.flatnonzero((kinds > network.RTP) & ~is_unknown)
        for index, position, transport, (arrival, start, size, _) in zip(
            others,
            rtp.searchsorted(others).tolist(),
            transports[others].tolist(),
            datagrams[others].tolist(),
            strict=True,
        ):
            kind, is_last, is_cut, offset, identification = transport
            payload = data[start : start + size]
            if kind == network.UDP_FRAGMENT:
                texts = fragments.add(flows[index].tobytes(), identification, offset, is_last, payload)
            elif kind == network.TCP_TEXT:
                texts = connections.add(flows[index].tobytes(), offset, payload)
            else:
                texts = [payload[: payload.rfind(b"\n") + 1] if is_cut else payload]
            is_snapped = is_snapped or (is_cut and b"SIP/2.0" in payload)
            signals += [Signal(position, arrival, message) for message in map(parse_sip, texts) if message]

        if not has_warned and (is_snapped or (kinds == network.HEADERS_CUT).any()):
            has_warned = True
            _log.warning("%s: a small snap length cut packets short; capture with -s 0 to keep them whole", file)
        yield Batch(data, datagrams.take(rtp), flows.take(rtp, axis=0), signals, float(frames["arrival"][-1]))

    if unknown_link is not None:
        cause = f"link type {unknown_link} is not Ethernet, Linux cooked, loopback or raw IP"
        if not has_known_link:
            raise FileError(file, cause)
        _log.warning("%s: some packets were skipped: %s", file, cause)
