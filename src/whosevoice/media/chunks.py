"""Where the sound lies in WAV and its kin, whatever length their headers state.

A recorder that is cut off leaves the length that it last wrote, and a length over 4 GB does not fit in a WAV at all.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import BinaryIO, Literal

_KNOWN_CHUNKS = (
    *(b"LIST", b"list", b"JUNK", b"junk", b"PAD ", b"FLLR"),
    *(b"id3 ", b"ID3 ", b"bext", b"iXML", b"axml", b"_PMX", b"cue ", b"smpl", b"cart", b"levl", b"PEAK", b"fact"),
    *(b"COMM", b"COMT", b"MARK", b"INST", b"APPL", b"NAME", b"AUTH", b"ANNO", b"(c) "),
    *(b"pakt", b"info", b"free", b"chan", b"strg", b"mark", b"regn", b"ovvw", b"peak", b"uuid"),
)
_TAGS = (b"ID3\x02\x00", b"ID3\x03\x00", b"ID3\x04\x00", b"APETAGEX")
_ID3V1_BYTES = 128
_STRAY_BYTES = 128  # so few are padding or a torn chunk, and too few to be missed as sound
_MAX_HEADER_BYTES = 1 << 24
_METADATA_BYTES = 1 << 21  # the end of a file is searched so far for them, which leaves room for a cover picture
_MAX_CHUNKS = 10_000
_MAX_FOLLOWED_CHUNKS = 16
_MAX_CANDIDATES = 100


@dataclass(frozen=True)
class _Format:
    """A chunk is a name, a size and a body. The body of the chunk of `sound` begins with `sound_prefix` other bytes."""

    order: Literal["little", "big"]
    first_chunk: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counts_header: bool = False
    sound: bytes = b"data"
    sound_prefix: int = 0

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def aligned(self, start: int, end: int) -> int:
        return end + (start - end) % self.alignment


FORMATS = {
    **dict.fromkeys((b"RIFF", b"RF64", b"BW64"), _Format("little")),
    b"RIFX": _Format("big"),
    b"riff": _Format("little", first_chunk=40, name_bytes=16, size_bytes=8, alignment=8, counts_header=True),
    b"FORM": _Format("big", sound=b"SSND", sound_prefix=8),
    b"caff": _Format("big", first_chunk=8, size_bytes=8, alignment=1, sound_prefix=4),
}
_RF64_SIZES = slice(20, 28), slice(28, 36)  # of the file and of its sound


@dataclass(frozen=True)
class _Chunk:
    name: bytes
    start: int
    end: int


@dataclass(frozen=True)
class Sound:
    """The bytes of the `samples`, and a `header` that states their true length. The file's own has `n_stated`."""

    header: bytes
    samples: range
    n_stated: int


class Layout:
    """The chunks of a file whose first four bytes are among `FORMATS`."""

    def __init__(self, binary: BinaryIO, magic: bytes) -> None:
        self._binary, self._magic, self._format = binary, magic, FORMATS[magic]
        self._size = binary.seek(0, io.SEEK_END)
        self._signature = magic + self._read(8, 4)

    def sounds(self) -> Iterator[Sound]:
        """One, or one for each file where several were joined end to end."""
        form, at, opening, header, n_others = self._format, 0, 0, b"", 0
        while n_others < _MAX_CHUNKS and (chunk := self._chunk(at)):
            end, n_others = chunk.end, n_others + 1
            if self._is_opening(at):
                opening, header, end = at, b"", at + form.first_chunk
            elif chunk.name == form.sound:
                start = chunk.start + form.sound_prefix
                if start > self._size or (not header and start - opening > _MAX_HEADER_BYTES):
                    return
                header = header or self._read(opening, start - opening)
                if header[12:16] == b"ds64":
                    end = start + int.from_bytes(header[_RF64_SIZES[1]], "little")
                n_stated = max(end - start, 0)
                end = self._end_of_sound(start, start + n_stated)
                yield Sound(self._mended(header, end - start), range(start, end), n_stated)
                n_others = 0
            at = self._next_chunk(chunk.start, end)

    def _mended(self, stale: bytes, n_bytes: int) -> bytes:
        form, header = self._format, bytearray(stale)
        body, own = len(header) - form.sound_prefix, 0 if form.counts_header else form.header_bytes
        whole, sound = slice(form.name_bytes, form.header_bytes), slice(body - form.size_bytes, body)
        if header[12:16] == b"ds64":
            whole, sound = _RF64_SIZES
        sizes = [(sound, form.header_bytes + form.sound_prefix + n_bytes - own)]
        if self._magic != b"caff":  # which states no size of the whole
            sizes.append((whole, len(header) + n_bytes - own))
        for place, size in sizes:
            width = place.stop - place.start
            header[place] = min(size, 256**width - 1).to_bytes(width, form.order)  # all ones stand for "to the end"
        return bytes(header)

    def _read(self, at: int, n_bytes: int) -> bytes:
        self._binary.seek(min(at, self._size))
        return self._binary.read(n_bytes)

    def _chunk(self, at: int) -> _Chunk | None:
        form = self._format
        if len(header := self._read(at, form.header_bytes)) < form.header_bytes:
            return None
        start, size = at + form.header_bytes, int.from_bytes(header[form.name_bytes :], form.order)
        return _Chunk(header[:4], start, max(start, size + (at if form.counts_header else start)))

    def _next_chunk(self, start: int, end: int) -> int:
        """After the body of a chunk. Some writers leave its padding out."""
        padded = self._format.aligned(start, end)
        return end if padded > end and not self._is_metadata(padded) else padded

    def _end_of_sound(self, start: int, stated: int) -> int:
        if stated > self._size:
            stated = start
        elif self._is_metadata(self._next_chunk(start, stated)) or (stated > start and self._is_padding(stated)):
            return stated
        return next((at for at in self._starts_of_metadata if at >= stated), self._size)

    def _is_opening(self, at: int) -> bool:
        lead = self._read(at, 12)
        return lead[:4] + lead[8:] == self._signature

    def _is_metadata(self, at: int, trust_names: bool = True) -> bool:
        """Whether chunks, tags or another file begin here. Samples that look like a chunk do not lead on to the end."""
        for _ in range(_MAX_FOLLOWED_CHUNKS):
            lead = self._read(at, 8)
            is_tag = lead.startswith(_TAGS) or (lead.startswith(b"TAG") and at == self._size - _ID3V1_BYTES)
            if not lead or is_tag or self._is_opening(at) or (trust_names and lead.startswith(_KNOWN_CHUNKS)):
                return True
            chunk = self._chunk(at)
            if not (chunk and chunk.end <= self._size and chunk.name.isascii() and chunk.name.decode().isprintable()):
                return False
            at = self._format.aligned(chunk.start, chunk.end)
        return False

    def _is_padding(self, at: int) -> bool:
        blocks = (self._read(start, 1 << 16) for start in range(at, self._size, 1 << 16))
        return self._size - at < _STRAY_BYTES or not any(block.strip(b"\0") for block in blocks)

    @cached_property
    def _starts_of_metadata(self) -> list[int]:
        tail = self._read(earliest := max(self._size - _METADATA_BYTES, 0), _METADATA_BYTES)
        names = (self._magic, *_KNOWN_CHUNKS, *_TAGS)
        found = {earliest + at for name in names for at in islice(places(tail, name), _MAX_CANDIDATES)}
        found.add(max(self._size - _ID3V1_BYTES, 0))
        named = (at for at in sorted(found) if self._read(at, 8).startswith((b"TAG", *names)))
        return [at for at in named if self._is_metadata(at, trust_names=False)]


def places(content: bytes, name: bytes) -> Iterator[int]:
    at = -1
    while (at := content.find(name, at + 1)) >= 0:
        yield at
