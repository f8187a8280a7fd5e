"""One stream's packets, as they arrived, to sound on the stream's own timeline."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from whosevoice.media.g729 import FRAME_BYTES, FRAME_SAMPLES, RATE, synthesize
from whosevoice.media.recording import Bitstream, FrameKind, resample
from whosevoice.media.voip.containers import Table
from whosevoice.media.voip.decoders import Decoder
from whosevoice.media.voip.formats import Codec
from whosevoice.media.voip.octets import Octets, compiled, inner, octets, signed_step, u8
from whosevoice.media.voip.payloads import clock_rate, duration_ticks
from whosevoice.media.voip.rtp import PACKET, Packets, join
from whosevoice.media.voip.sequence import RUN_SPACING
from whosevoice.types import Floats, Integers

MAX_GAP_SECONDS = 60.0
FREE_SILENCE_SECONDS = 10.0
SILENCE_SECONDS_PER_PACKET = 0.5
"""A stream earns further silence by sending, which keeps its sound in proportion to its bytes."""

_CLOCK_SLACK_SECONDS = 1.0
_JITTER_SECONDS = 0.1
_PACKETS_PER_PART = 1000
_LEAD_IN_FRAMES = 50

_TIMELINE = np.dtype(
    [
        ("order", "i8"),
        ("is_missing", "i8"),
        ("silence_seconds", "f8"),  # made so far, less what has been earned
        ("clock", "i8"),  # these four describe the latest speech packet
        ("timestamp", "i8"),
        ("ticks", "i8"),
        ("arrival", "f8"),
    ]
)


class Samples(NamedTuple):
    """Silence, then sound."""

    rate: int
    n_silent: int
    samples: Floats

    def blocks(self) -> Iterator[Floats]:
        if self.n_silent:
            yield np.zeros(self.n_silent, np.float32)
        yield self.samples


class Frames(NamedTuple):
    """G.729 frames, with those just before them.

    Decoding the lead-in first brings a new decoder close to the state that an unbroken one would have, so
    nothing is synthesized unless sound is asked for.
    """

    bitstream: Bitstream
    lead_in: Bitstream
    rate: int = RATE

    def blocks(self) -> Iterator[Floats]:
        n_unwanted = FRAME_SAMPLES * len(self.lead_in.kinds)
        for block in synthesize(join_bitstreams([self.lead_in, self.bitstream])):
            if n_unwanted < len(block):
                yield block[n_unwanted:]
            n_unwanted = max(n_unwanted - len(block), 0)


Part = Samples | Frames

_NO_FRAMES = Bitstream(np.empty((0, FRAME_BYTES), np.uint8), np.empty(0, np.uint8))
_NO_PACKETS = Packets(np.empty(0, PACKET), b"")


def join_bitstreams(bitstreams: Sequence[Bitstream]) -> Bitstream:
    if len(bitstreams) == 1:
        return bitstreams[0]
    return Bitstream(np.concatenate([b.frames for b in bitstreams]), np.concatenate([b.kinds for b in bitstreams]))


def sound(parts: Iterable[Part], rate: int) -> Iterator[Floats]:
    """The samples of consecutive parts at one rate."""
    for part_rate, run in groupby(parts, lambda part: part.rate):
        yield from resample((block for part in run for block in part.blocks()), part_rate, rate)


class Playout:
    """Puts packets in order, holding back the last `n_held` in case earlier ones are still to come."""

    def __init__(self, n_held: int) -> None:
        self._n_held, self._held = n_held, _NO_PACKETS
        self._timeline = np.zeros(1, _TIMELINE)
        self._decoder: Decoder | None = None
        self._lead_in = _NO_FRAMES

    def play(self, batches: Sequence[Packets], codecs: Octets, is_final: bool) -> Iterator[Part]:
        """The sound that these packets release. `codecs` explains types that were unknown on arrival."""
        packets = join([self._held, *batches])
        packets = packets.pick(packets.rows["order"].argsort(kind="stable"))
        n_released = max(len(packets.rows) - (0 if is_final else self._n_held), 0)
        self._held = packets.pick(slice(n_released, None)).compact()
        for first in range(0, n_released, _PACKETS_PER_PART):
            some = packets.pick(slice(first, min(first + _PACKETS_PER_PART, n_released)))
            ticks, gaps, missing, bounds = np.empty((4, len(some.rows) + 1), np.int64)
            n_runs = _lay_out(octets(some.data), some.rows, codecs, self._timeline, ticks, gaps, missing, bounds)
            for start, end in pairwise(bounds[: n_runs + 1].tolist()):
                run, span = some.pick(slice(start, end)), slice(start, end)
                codec = Codec(run.rows["codec"][0])
                if codec == Codec.G729:
                    yield self._frames(run, gaps[span], missing[span])
                else:
                    yield from self._samples(codec, run, ticks[span], gaps[span])

    def _frames(self, packets: Packets, gaps: Integers, missing: Integers) -> Frames:
        n_skipped = (gaps + FRAME_SAMPLES // 2) // FRAME_SAMPLES
        n_frames = (n_skipped + (packets.rows["size"] + FRAME_BYTES - 1) // FRAME_BYTES).sum()
        bitstream = Bitstream(np.zeros((n_frames, FRAME_BYTES), np.uint8), np.empty(n_frames, np.uint8))
        _unpack_g729(octets(packets.data), packets.rows, n_skipped, missing, bitstream.frames, bitstream.kinds)
        part = Frames(bitstream, self._lead_in)
        recent = bitstream if len(bitstream.kinds) >= _LEAD_IN_FRAMES else join_bitstreams([self._lead_in, bitstream])
        self._lead_in = Bitstream(recent.frames[-_LEAD_IN_FRAMES:].copy(), recent.kinds[-_LEAD_IN_FRAMES:].copy())
        return part

    def _samples(self, codec: Codec, packets: Packets, ticks: Integers, gaps: Integers) -> Iterator[Samples]:
        if self._decoder is None or self._decoder.codec != codec:
            self._decoder = Decoder(codec)
        decoder = self._decoder
        for start, end in pairwise(sorted({0, *gaps.nonzero()[0].tolist(), len(gaps)})):
            samples = decoder.decode(packets.pick(slice(start, end)), ticks[start:end])
            yield Samples(decoder.rate, int(gaps[start]) * decoder.samples_per_tick, samples)


@inner
def _gap_seconds(timeline: np.void, timestamp: int, arrival: float, clock: int) -> float:
    """The silence before a packet: by its timestamp where that is believable, and else by its arrival."""
    by_arrival = arrival - timeline["arrival"] - timeline["ticks"] / timeline["clock"]
    gap = (signed_step(timestamp, timeline["timestamp"], 32) - timeline["ticks"]) / clock
    if clock != timeline["clock"] or not -_JITTER_SECONDS <= gap <= max(by_arrival, 0.0) + _CLOCK_SLACK_SECONDS:
        gap = by_arrival if by_arrival > _JITTER_SECONDS else 0.0
    timeline["silence_seconds"] -= SILENCE_SECONDS_PER_PACKET
    gap = max(min(gap, MAX_GAP_SECONDS, FREE_SILENCE_SECONDS - timeline["silence_seconds"]), 0.0)
    timeline["silence_seconds"] += gap
    return gap


@compiled
def _lay_out(
    data: Octets,
    rows: Table,
    codecs: Octets,
    timelines: Table,
    ticks: Integers,
    gaps: Integers,
    missing: Integers,
    bounds: Integers,
) -> int:
    """Move the playable speech packets to the front of `rows`, and count the runs of one codec.

    Writes the ticks that each lasts, the ticks of the gap before it, whether speech is missing from that gap,
    and the bounds of the runs.
    """
    timeline = timelines[0]
    n_speech = n_runs = 0
    for row in rows:
        step = row["order"] - timeline["order"]
        if step <= 0:  # came after its turn
            continue
        if row["codec"] == Codec.UNKNOWN:
            row["codec"] = u8(codecs, np.int64(row["payload_type"]))
        codec, timestamp = np.int64(row["codec"]), np.int64(row["timestamp"])
        timeline["order"] = row["order"]
        timeline["is_missing"] |= 1 < step < RUN_SPACING // 2 or codec == Codec.DAMAGED
        n_ticks = duration_ticks(codec, data, row["start"], np.int64(row["size"])) if codec >= Codec.PCMU else 0
        if not n_ticks:
            continue
        clock = clock_rate(codec)
        gap = _gap_seconds(timeline, timestamp, row["arrival"], clock) if timeline["clock"] else 0.0
        ticks[n_speech], gaps[n_speech], missing[n_speech] = n_ticks, round(gap * clock), timeline["is_missing"]
        timeline["clock"], timeline["timestamp"], timeline["ticks"] = clock, timestamp, n_ticks
        timeline["arrival"], timeline["is_missing"] = row["arrival"], 0
        if n_speech == 0 or rows[n_speech - 1]["codec"] != codec:
            bounds[n_runs] = n_speech
            n_runs += 1
        rows[n_speech] = row
        n_speech += 1
    bounds[n_runs] = n_speech
    return n_runs


@compiled
def _unpack_g729(
    data: Octets, rows: Table, n_skipped: Integers, missing: Integers, frames: Octets, kinds: Octets
) -> None:
    to = 0
    for index in range(len(rows)):
        for _ in range(n_skipped[index]):
            kinds[to] = FrameKind.ERASED.value if missing[index] else FrameKind.UNTRANSMITTED.value
            to += 1
        end = rows[index]["start"] + rows[index]["size"]
        for at in range(rows[index]["start"], end, 10):
            kinds[to] = FrameKind.SPEECH.value if at + 10 <= end else FrameKind.SID.value
            for column in range(min(10, end - at)):
                frames[to, column] = data[at + column]
            to += 1
