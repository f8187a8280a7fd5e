"""One RTP stream: its counts, its call, and whether its voice can be heard."""

from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from whosevoice.media.recording import Stream
from whosevoice.media.voip.calls import Call
from whosevoice.media.voip.containers import Table
from whosevoice.media.voip.formats import TELEPHONE_EVENT, Codec, Format, Formats
from whosevoice.media.voip.octets import Octets, compiled, inner, octets, signed_step, u8, u16, u32
from whosevoice.media.voip.payloads import (
    MAX_PAYLOAD_BYTES,
    clock_rate,
    duration_ticks,
    looks_random,
    overruns,
)
from whosevoice.media.voip.rtp import PACKET, Endpoint, Key, Packets, payload_bounds
from whosevoice.media.voip.sequence import DUPLICATE, SEQUENCE_FIELDS, new_memory, place
from whosevoice.types import Integers

_STATE = np.dtype(
    [
        *SEQUENCE_FIELDS,
        ("first_arrival", "f8"),
        ("last_arrival", "f8"),
        ("n_junk", "i8"),
        ("n_speech", "i8"),
        ("n_cut", "i8"),
        ("n_scrambled", "i8"),
        ("suspicion", "i8"),
        ("speech_order", "i8"),  # these four describe the latest speech packet
        ("speech_timestamp", "i8"),
        ("speech_ticks", "i8"),
        ("speech_seconds", "f8"),
    ]
)
_PRESUMED_EVENT = 128  # stands for any unannounced dynamic type whose payload has DTMF's four bytes

# An odd payload adds to the suspicion and a sound one takes 1 off, so encryption that starts mid-call is
# silenced within three packets while a stray fault costs one.
_SUSPICION_STEP, _SUSPICION_LIMIT, _SUSPICION_CEILING = 4, 12, 32
_LAST_SECOND_OF_9999 = 253402300799


class Track:
    __slots__ = (
        "_assumed",
        "_counts",
        "_earlier_counts",
        "_formats",
        "_is_encrypted",
        "_memory",
        "_revision",
        "_state",
        "_was_encrypted",
        "call",
        "codecs",
        "key",
    )

    def __init__(self, key: Key, assumed: Formats, call: Call | None) -> None:
        self.key, self.call = key, call
        self._assumed = assumed
        self._state, self._memory = np.zeros(1, _STATE), new_memory()
        self._counts = np.zeros(_PRESUMED_EVENT + 1, np.uint32)
        self._earlier_counts: Counter[Format] = Counter()
        self._formats: Formats = {}
        self._revision, self._is_encrypted, self._was_encrypted = 0, False, False
        self._describe()

    def follow(self, latest: Call | None) -> bool:
        """Catch up with SIP. False if `latest` is a new call that reuses these ports and this SSRC."""
        if latest is not None and latest is not self.call:
            if latest.opened <= self.first_arrival:
                self.call = self.call or latest
            elif latest.joins(*self.key[:2]) or (self.call and self.call.is_over):
                return False
        if self.call and self.call.revision != self._revision:
            self._describe()
        return True

    def add(self, data: bytes, datagrams: Table) -> Packets:
        """Count `DATAGRAM` rows, and give the packets among them that are new."""
        rows = np.empty(len(datagrams), PACKET)
        n_rows = _add(octets(data), datagrams, self.codecs, self._state, self._memory, self._counts, rows)
        self._was_encrypted |= self._is_encrypted
        return Packets(rows[:n_rows], data)

    @property
    def first_arrival(self) -> float:
        return self._state["first_arrival"].item()

    @property
    def n_packets(self) -> int:
        return self._state["n_packets"].item()

    @property
    def n_junk(self) -> int:
        return self._state["n_junk"].item()

    @property
    def packet_seconds(self) -> float:
        """How long the latest speech packet lasts."""
        return self._state["speech_seconds"].item()

    @property
    def has_sound(self) -> bool:
        """Whether most of its speech packets can be played. Far cheaper than `stream`."""
        state = self._state[0]
        return not self._was_encrypted and 2 * (state["n_cut"] + state["n_scrambled"]) < state["n_speech"]

    def speech_codecs(self) -> set[Codec]:
        return {format_.codec for format_ in self._format_counts() if format_.codec >= Codec.PCMU}

    def stream(self) -> Stream:
        source, destination, ssrc = self.key
        state = dict(zip(_STATE.names or (), self._state.item(), strict=True))
        formats = [format_ for format_, _ in self._format_counts().most_common()]
        shown = (
            [format_ for format_ in formats if format_.codec >= Codec.PCMU]
            or [format_ for format_ in formats if format_.codec != Codec.NO_SPEECH]
            or formats
        )
        codec = "+".join(dict.fromkeys(format_.name for format_ in shown))
        started = datetime.fromtimestamp(min(max(state["first_arrival"], 0), _LAST_SECOND_OF_9999), UTC)
        return Stream(
            ssrc=int.from_bytes(ssrc, "big"),
            source=_spell(source),
            destination=_spell(destination),
            codec=codec,
            packets=state["n_packets"],
            lost=max(state["n_expected"] - state["n_packets"], 0),
            seconds=round(state["last_arrival"] - state["first_arrival"], 6),
            started=started.isoformat(timespec="microseconds").replace("+00:00", "Z"),
            call_id=self.call.call_id if self.call else None,
            from_=self.call.from_ if self.call else None,
            to=self.call.to if self.call else None,
            unusable=self._why_unusable(shown[0].codec, codec, state),
        )

    def _why_unusable(self, codec: Codec, name: str, state: dict[str, int]) -> str | None:
        if codec == Codec.VIDEO:
            return "video"
        if self._was_encrypted:
            return "encrypted (SRTP)"
        if codec == Codec.UNKNOWN:
            return f"unknown codec ({name})"
        if codec == Codec.NO_SPEECH:
            return "only DTMF or comfort noise"
        if 2 * state["n_cut"] > state["n_speech"]:
            return "payloads cut off by the capture's snap length"
        if 2 * state["n_scrambled"] > state["n_speech"]:
            return f"encrypted, it seems: the payloads are not {name}"
        return None

    def _describe(self) -> None:
        """Give payload types their present meaning. Counted packets keep theirs, if they had one."""
        for number in np.flatnonzero(self._counts).tolist():
            if number in self._formats:
                self._earlier_counts[self._formats[number]] += int(self._counts[number])
                self._counts[number] = 0
        formats = self._assumed
        if self.call:
            announced, self._is_encrypted = self.call.describe(*self.key[:2])
            formats, self._revision = {**formats, **announced}, self.call.revision
        self._formats, self.codecs = _shared_tables(tuple(formats.items()))

    def _format_counts(self) -> Counter[Format]:
        counts = self._earlier_counts.copy()
        for number in self._counts.nonzero()[0].tolist():
            unknown = TELEPHONE_EVENT if number == _PRESUMED_EVENT else Format(f"type {number}", Codec.UNKNOWN)
            counts[self._formats.get(number, unknown)] += int(self._counts[number])
        return counts


@lru_cache(maxsize=1024)
def _shared_tables(formats: tuple[tuple[int, Format], ...]) -> tuple[Formats, Octets]:
    """The format and the `Codec` of each payload type, held once for all the streams that agree on them."""
    codecs = np.zeros(128, np.uint8)
    for number, format_ in formats:
        codecs[number] = format_.codec
    return dict(formats), codecs


def _spell(endpoint: Endpoint) -> str:
    host, port = endpoint[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@inner
def _is_sound(state: np.void, codec: int, data: Octets, at: int, size: int, order: int, timestamp: int) -> bool:
    """Whether a speech payload is to be played, given its own shape and that of those before it."""
    ticks = duration_ticks(codec, data, at, size)
    is_odd = ticks == 0 or looks_random(codec, data, at, size)
    if order == state["speech_order"] + 1:
        step_ticks = signed_step(timestamp, state["speech_timestamp"], 32)
        is_odd |= overruns(codec, state["speech_ticks"], step_ticks, ticks)
    state["speech_order"], state["speech_timestamp"], state["speech_ticks"] = order, timestamp, ticks
    if ticks:
        state["speech_seconds"] = ticks / clock_rate(codec)
    state["suspicion"] = min(max(state["suspicion"] + (_SUSPICION_STEP if is_odd else -1), 0), _SUSPICION_CEILING)
    is_scrambled = state["suspicion"] >= _SUSPICION_LIMIT
    state["n_scrambled"] += is_odd or is_scrambled
    return ticks > 0 and not is_scrambled


@compiled
def _add(
    data: Octets,
    datagrams: Table,
    codecs: Octets,
    states: Table,
    memory: Integers,
    counts: Integers,
    rows: Table,
) -> int:
    state, n_rows = states[0], 0
    for datagram in datagrams:
        at, arrival = datagram["start"], datagram["arrival"]
        offset, sent_size = payload_bounds(data, at, datagram["size"], datagram["sent_size"])
        if sent_size < 0:
            state["n_junk"] += 1
            continue
        start, size = at + offset, max(min(sent_size, datagram["size"] - offset), 0)
        payload_type, number, timestamp = u8(data, at + 1) & 127, u16(data, at + 2), u32(data, at + 4)

        fingerprint = (timestamp * 65599 + number) & 0xFFFFFFFF
        for index in range(start, start + min(size, 16)):
            fingerprint = (fingerprint * 65599 + u8(data, index)) & 0xFFFFFFFF
        if state["n_packets"] == 0:
            state["first_arrival"] = state["last_arrival"] = arrival
        state["first_arrival"] = min(state["first_arrival"], arrival)
        state["last_arrival"] = max(state["last_arrival"], arrival)
        order = place(state, memory, number, timestamp, fingerprint | 1, arrival)
        if order == DUPLICATE:
            continue

        codec = u8(codecs, payload_type)
        if codec == Codec.UNKNOWN and payload_type >= 96 and sent_size == 4:
            payload_type, codec = _PRESUMED_EVENT, Codec.NO_SPEECH.value
        counts[payload_type] += 1
        if sent_size == 0:  # a keep-alive
            codec = Codec.NO_SPEECH.value
        elif codec >= Codec.PCMU:
            state["n_speech"] += 1
            # G.711 has no state, so most of a payload is still good sound.
            if size < sent_size and not (codec <= Codec.PCMA and 2 * size >= sent_size):
                state["n_cut"] += 1
                codec = Codec.DAMAGED.value
            elif not _is_sound(state, codec, data, start, size, order, timestamp):
                codec = Codec.DAMAGED.value
        # A description that comes later may yet explain an unknown type.
        is_kept = codec >= Codec.PCMU or (codec == Codec.UNKNOWN and size == sent_size <= MAX_PAYLOAD_BYTES)

        row = rows[n_rows]
        row["order"], row["arrival"], row["timestamp"] = order, arrival, timestamp
        row["start"], row["size"] = start, size if is_kept else 0
        row["payload_type"], row["codec"] = payload_type, codec
        n_rows += 1
    return n_rows
