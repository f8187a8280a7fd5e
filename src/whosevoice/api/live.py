"""Answers for RTP streams while they last, from a UDP port or from a capture in a pipe."""

import contextlib
import io
import logging
import math
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

from whosevoice.api.hearing import Hearing
from whosevoice.api.matching import Matcher
from whosevoice.api.results import Identification
from whosevoice.errors import Error
from whosevoice.features.inference import SAMPLES
from whosevoice.media.recording import Recording, Stream
from whosevoice.media.voip import LiveStream, Receiver, follow_capture
from whosevoice.parallel import one_thread_each, ordered_map

_SOCKET_BUFFER_BYTES = 64 << 20
_SO_RCVBUFFORCE, _SO_MEMINFO = 33, 55  # Linux
_DATAGRAMS_AT_ONCE = 5000
_PIECES_AT_ONCE = 16
_TICK_SECONDS = 0.01
_REPORT_SECONDS = 5
_SPELL_SECONDS = 0.2
_CAN_SELECT = os.name == "posix"  # on Windows, only sockets can be watched

log = logging.getLogger("whosevoice")


@dataclass
class _Call:
    live: LiveStream
    hearing: Hearing
    busy: bool = False

    def urgency(self) -> float:
        """The waiting sound, in pieces."""
        return math.inf if self.live.ended else self.live.waiting_seconds / self.hearing.piece_seconds


@dataclass(frozen=True)
class _Piece:
    call: _Call
    recording: Recording | None
    stream: Stream
    final: bool
    is_copy: bool
    """Whether the sound is also that of another stream, which is heard in its place."""


@dataclass
class Looks:
    """A `Hearing` for each stream, and whose turn it is to be heard."""

    matcher: Matcher
    false_accept: float
    calls: dict[LiveStream, _Call] = field(default_factory=dict)
    n_streams: int = 0
    _n_dropped_by_ended: int = 0

    @property
    def n_dropped(self) -> int:
        return self._n_dropped_by_ended + sum(live.dropped for live in self.calls)

    def due(self, receiver: Receiver, limit: int | None = None) -> list[_Piece]:
        """New sound that is worth hearing, from the streams that have waited longest."""
        for live in receiver.streams():
            if live not in self.calls:
                self.calls[live] = _Call(live, Hearing(self.matcher, self.false_accept))
                self.n_streams += 1
        ready = [call for call in self.calls.values() if not call.busy and call.urgency() >= 1]
        pieces = []
        for call in sorted(ready, key=_Call.urgency, reverse=True)[:limit]:
            call.busy = True
            is_copy = not call.hearing.n_looks and call.live.is_copy  # a stream that has had a line gets its last
            pieces.append(_Piece(call, call.live.take(), call.live.stream, call.live.ended, is_copy))
        return pieces

    def hear(self, piece: _Piece, file: str) -> Identification | None:
        """Safe in any thread, since a call has one piece out at a time."""
        return None if piece.is_copy else piece.call.hearing.hear(file, piece.stream, piece.recording, piece.final)

    def release(self, pieces: list[_Piece]) -> None:
        for piece in pieces:
            piece.call.busy = False
            if piece.final:
                self._n_dropped_by_ended += self.calls.pop(piece.call.live).live.dropped


def follow(
    pipe: io.BufferedReader, file: str, looks: Looks, payload_types: Mapping[int, str] | None, jobs: int
) -> Iterator[Identification]:
    """An early answer is held back while more of the capture is waiting, as a later one may replace it."""
    held: dict[LiveStream, Identification] = {}

    def answers(receiver: Receiver) -> Iterator[Identification]:
        pieces = looks.due(receiver)
        for piece, answer in zip(pieces, ordered_map(lambda each: looks.hear(each, file), pieces, jobs), strict=True):
            if answer and answer.final:
                held.pop(piece.call.live, None)
                yield answer
            elif answer:
                held[piece.call.live] = answer
        looks.release(pieces)
        if held and not _has_more(pipe):
            yield from held.values()
            held.clear()

    with _EndedByInterrupt(pipe) as reader:
        for receiver in follow_capture(reader, file, payload_types):
            yield from answers(receiver)


class _EndedByInterrupt(io.BufferedIOBase):
    """Ctrl-C is how people stop tcpdump, and the calls still deserve their last lines.

    An exception could land anywhere, so the first one only ends the input, and is raised once the calls are answered.
    """

    def __init__(self, pipe: io.BufferedReader) -> None:
        self._pipe, self._is_interrupted = pipe, False
        self._peeked = pipe.read1()  # which `select` would not see
        is_main = threading.current_thread() is threading.main_thread()
        self._is_ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def __enter__(self) -> Self:
        if self._is_ours:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._is_interrupted and not any(exception):
            raise KeyboardInterrupt

    def read1(self, size: int = -1, /) -> bytes:
        """Waits in short spells: a signal that comes just before a read, or to another thread, does not end it."""
        if self._peeked:
            peeked, self._peeked = self._peeked, b""
            return peeked
        while not self._is_interrupted:
            if not _CAN_SELECT or _has_more(self._pipe, _SPELL_SECONDS):
                return self._pipe.read1(size)
        return b""

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _has_more(pipe: io.BufferedReader, within_seconds: float = 0) -> bool:
    return _CAN_SELECT and bool(select.select([pipe], [], [], within_seconds)[0])


def bind(host: str, port: int) -> socket.socket:
    """Comes before models are loaded, so that the first packets wait in the socket's buffer."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        with contextlib.ExitStack() as on_failure:
            udp = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            udp.bind(address)
            on_failure.pop_all()
    except (OSError, OverflowError, UnicodeError) as error:
        raise Error(f"cannot listen on {host} port {port}: {getattr(error, 'strerror', error)}") from None
    # Systems cap or refuse a large buffer; on Linux, a privileged process may pass the cap.
    sizes = [(socket.SO_RCVBUF, 4 << 20), (socket.SO_RCVBUF, _SOCKET_BUFFER_BYTES)]
    for option, size in sizes + [(_SO_RCVBUFFORCE, _SOCKET_BUFFER_BYTES)] * (sys.platform == "linux"):
        with contextlib.suppress(OSError):
            udp.setsockopt(socket.SOL_SOCKET, option, size)
    udp.setblocking(False)
    return udp


def listen(
    udp: socket.socket,
    looks: Looks,
    payload_types: Mapping[int, str] | None,
    idle_seconds: float,
    stop: threading.Event,
    jobs: int,
) -> Iterator[Identification]:
    """This thread empties the socket, and others hear the pieces."""
    address = udp.getsockname()[:2]
    file = f"udp://[{address[0]}]:{address[1]}" if ":" in address[0] else f"udp://{address[0]}:{address[1]}"
    receiver = Receiver(file, payload_types, idle_seconds=idle_seconds)
    overload = _Overload(udp, receiver, looks)
    running: deque[tuple[list[_Piece], Future[list[Identification | None]]]] = deque()
    _rehearse(looks)
    log.info("Listening on %s", file)
    with one_thread_each(), ThreadPoolExecutor(jobs) as pool:
        closed = False
        while not closed or looks.calls:
            stopping = stop.is_set()
            is_empty = closed or _drain(udp, receiver, address)
            if stopping and not closed:
                for _ in range(_SOCKET_BUFFER_BYTES // 512 // _DATAGRAMS_AT_ONCE):  # what has come, but no flood
                    is_empty = is_empty or _drain(udp, receiver, address)
                receiver.close()
                closed = True
            while running and running[0][1].done():
                pieces, answers = running.popleft()
                looks.release(pieces)
                yield from filter(None, answers.result())
            room = 2 * jobs - len(running)
            due = looks.due(receiver, room * _PIECES_AT_ONCE)
            for pieces in filter(None, (due[at::room] for at in range(room))):
                running.append((pieces, pool.submit(lambda some: [looks.hear(each, file) for each in some], pieces)))
            overload.report()
            if is_empty:
                receiver.expire(time.time())
                time.sleep(_TICK_SECONDS)
    overload.report(finally_=True)


def _rehearse(looks: Looks) -> None:
    """Hears a made-up G.729 call, so that no real packet is dropped while Numba compiles."""
    receiver, rehearsal, end = Receiver(), Looks(looks.matcher, looks.false_accept), ("0.0.0.0", 0)
    sound = (SAMPLES / "call-b.g729").read_bytes()
    for number in range(50):
        header = struct.pack(">BBHII", 0x80, 18, number, 160 * number, 1)
        receiver.feed(header + sound[20 * number : 20 * number + 20], end, end, number / 50)
    receiver.close()
    for piece in rehearsal.due(receiver):
        rehearsal.hear(piece, "")


def _drain(udp: socket.socket, receiver: Receiver, address: tuple[str, int]) -> bool:
    """Whether the socket was emptied."""
    now, receive, feed = time.time(), udp.recvfrom, receiver.feed
    try:
        for _ in range(_DATAGRAMS_AT_ONCE):
            payload, sender = receive(1 << 16)
            feed(payload, sender[:2], address, now)
    except BlockingIOError:
        return True
    receiver.expire(now)
    return False


class _Overload:
    def __init__(self, udp: socket.socket, receiver: Receiver, looks: Looks) -> None:
        self._udp, self._receiver, self._looks = udp, receiver, looks
        self._reported, self._checked = (0, 0), time.monotonic()

    def report(self, finally_: bool = False) -> None:
        if not finally_ and time.monotonic() - self._checked < _REPORT_SECONDS:
            return
        self._checked = time.monotonic()
        counts = (self._dropped_by_system() + self._looks.n_dropped, self._receiver.refused)
        if counts != self._reported:
            self._reported = counts
            log.warning("Overloaded: %d packets dropped and %d streams refused so far", *counts)
        if finally_:
            summary = "Heard %d streams; %d junk packets, %d packets dropped, %d streams refused"
            log.info(summary, self._looks.n_streams, self._receiver.junk, *counts)

    def _dropped_by_system(self) -> int:
        """Only Linux tells. Elsewhere such packets show as `lost`."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError, struct.error):
                return struct.unpack("9I", self._udp.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))[8]
        return 0
