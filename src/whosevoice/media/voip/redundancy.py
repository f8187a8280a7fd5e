"""Payloads that also carry copies of earlier ones (RFC 2198).

Each copy has a header of four bytes and the primary payload one of a single byte. The payloads follow in that order.
"""

import numpy as np

from whosevoice.media.voip.containers import Table
from whosevoice.media.voip.formats import Codec
from whosevoice.media.voip.octets import Octets, inner, u8, u16
from whosevoice.media.voip.payloads import amr_packing, clock_rate, duration_ticks
from whosevoice.media.voip.sequence import is_missing
from whosevoice.types import Integers

MAX_COPIES = 8


@inner
def _copy_at(data: Octets, header: int) -> tuple[int, int, int]:
    """A copy's payload type, the ticks by which it is older than the primary, and its size."""
    return u8(data, header) & 127, u16(data, header + 1) >> 2, u16(data, header + 2) & 0x3FF


@inner
def _count_copies(data: Octets, at: int, size: int) -> int:
    n_copies = 0
    while n_copies < MAX_COPIES and 4 * n_copies + 4 < size and u8(data, at + 4 * n_copies) >= 128:
        n_copies += 1
    return n_copies


@inner
def unwrap(data: Octets, at: int, size: int, payload_type: int, codecs: Octets, latest: int) -> tuple[int, int, int]:
    """A payload's own type and codec, and the bytes to skip to reach it. One that stays `RED` is malformed.

    `latest` is the codec of the speech before it.
    """
    n_skipped = 0
    if codecs[payload_type] == Codec.RED and size:
        n_copies = _count_copies(data, at, size)
        offset = 4 * n_copies + 1
        for index in range(n_copies):
            offset += _copy_at(data, at + 4 * index)[2]
        if offset <= size and u8(data, at + 4 * n_copies) < 128:
            payload_type, n_skipped = u8(data, at + 4 * n_copies), offset
    codec = amr_packing(u8(codecs, payload_type), latest, data, at + n_skipped, size - n_skipped)
    return payload_type, codec, n_skipped


@inner
def recover(
    data: Octets, at: int, size: int, number: int, codecs: Octets, state: np.void, memory: Integers, rows: Table
) -> int:
    """After a well-formed payload's row, which is the first, write one for each copy of a missing packet."""
    primary, n_copies, n_recovered = rows[0], _count_copies(data, at, size), 0
    start = at + 4 * n_copies + 1
    for index in range(n_copies):
        payload_type, age, n_bytes = _copy_at(data, at + 4 * index)
        codec = amr_packing(u8(codecs, payload_type), state["speech_codec"], data, start, n_bytes)
        ticks = duration_ticks(codec, data, start, n_bytes) if codec >= Codec.PCMU else 0
        n_before = round(age / (state["stride"] if state["stride"] else ticks)) if ticks else 0
        if is_missing(state, memory, n_before, number, primary["order"]):
            n_recovered += 1
            row = rows[n_recovered]
            row["order"], row["timestamp"] = primary["order"] - n_before, primary["timestamp"] - age & 0xFFFFFFFF
            row["arrival"] = primary["arrival"] - n_before * ticks / clock_rate(codec)
            row["start"], row["size"], row["n_cut"] = start, n_bytes, 0
            row["payload_type"], row["codec"] = payload_type, codec
        start += n_bytes
    return n_recovered
