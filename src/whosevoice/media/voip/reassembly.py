"""IP packets out of fragments, and SIP messages out of TCP segments, in any order."""

from collections.abc import Hashable

from whosevoice.media.voip.recent import Recent
from whosevoice.media.voip.sip import find_messages

_MAX_STRETCHES = 16
_WAITING_BYTES = 16 << 20
_FRAGMENT_SECONDS = 2.0  # a busy sender soon uses a packet's number again
_UNRECOGNISED_BYTES = 8192  # enough for a message's tail to wait for its head

Stretch = tuple[int, bytes]


def _merge(stretches: list[Stretch], start: int, data: bytes) -> tuple[list[Stretch], Stretch]:
    """The stretches that new bytes do not touch, and the one that they are now part of."""
    apart = []
    for other_start, other in stretches:
        if other_start > start + len(data) or start > other_start + len(other):
            apart.append((other_start, other))
        else:
            data = other[: max(start - other_start, 0)] + data + other[start + len(data) - other_start :]
            start = min(start, other_start)
    return apart[-_MAX_STRETCHES:], (start, data)


def _n_bytes(stretches: list[Stretch]) -> int:
    return sum(len(data) + 150 for _, data in stretches)


class Fragments:
    def __init__(self) -> None:
        self._waiting: Recent[tuple[list[Stretch], int | None, float]] = Recent(_WAITING_BYTES)

    def add(self, packet: Hashable, offset: int, is_last: bool, data: bytes, arrival: float) -> bytes | None:
        """The packet's payload, if this fragment completes it."""
        waiting = self._waiting.pop(packet)
        is_fresh = waiting and abs(arrival - waiting[2]) <= _FRAGMENT_SECONDS
        stretches, size, started = waiting if waiting and is_fresh else ([], None, arrival)
        size = offset + len(data) if is_last else size
        stretches, (start, merged) = _merge(stretches, offset, data)
        if start == 0 and len(merged) == size:
            return merged
        stretches.append((start, merged))
        self._waiting.put(packet, (stretches, size, started), _n_bytes(stretches))
        return None


class Connections:
    def __init__(self) -> None:
        self._waiting: Recent[list[Stretch]] = Recent(_WAITING_BYTES)

    def add(self, flow: bytes, sequence_number: int, data: bytes) -> list[bytes]:
        """The messages that this segment completes. One that is sent again may be given again."""
        stretches = self._waiting.pop(flow) or []
        if stretches:  # unwrap the 32-bit counter
            sequence_number += round((stretches[-1][0] - sequence_number) / 2**32) * 2**32
        stretches, (start, merged) = _merge(stretches, sequence_number, data)
        spans, unfinished = find_messages(merged)
        if spans and spans[0].start:  # the tail of a message whose head is late
            stretches.append((start, merged[: spans[0].start]))
        end = spans[-1].stop if spans else 0
        end = max(end, min(len(merged) - _UNRECOGNISED_BYTES, len(merged) if unfinished is None else unfinished))
        if end < len(merged):
            stretches.append((start + end, merged[end:]))
        if stretches:
            self._waiting.put(flow, stretches, _n_bytes(stretches))
        return [merged[span] for span in spans]
