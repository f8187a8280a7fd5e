"""What the shape of an RTP payload tells without decoding it."""

import numpy as np

from whosevoice.media.voip.formats import L16_RATES, Codec
from whosevoice.media.voip.octets import Octets, compiled, inner, octets, u8, u16
from whosevoice.types import Integers

MAX_PAYLOAD_BYTES = 4096  # 20 ms of L16 in stereo at 48 kHz, or half a second of G.711
MAX_AMR_FRAMES = 16

# Bits for each AMR and AMR-WB frame type (3GPP TS 26.101 and 26.201); -1 marks a reserved type.
_AMR_BITS = np.array(
    [
        [95, 103, 118, 134, 148, 159, 204, 244, 39, 43, 38, 37, -1, -1, -1, 0],
        [132, 177, 253, 285, 317, 365, 397, 461, 477, 40, -1, -1, -1, -1, 0, 0],
    ]
)
# Ticks of one Opus frame for each configuration: SILK, hybrid, CELT (RFC 6716, section 3.1).
_OPUS_TICKS = np.array([480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4)
# A number for each configuration's mode and bandwidth.
_OPUS_BANDS = np.repeat(np.arange(9), [4, 4, 4, 2, 2, 4, 4, 4, 4])
_L16_RATES = np.array(L16_RATES)


@compiled
def clock_rate(codec: int) -> int:
    """Timestamp ticks in a second."""
    if codec >= Codec.L16:
        return _L16_RATES[(codec - Codec.L16.value) // 2]
    if codec == Codec.OPUS:
        return 48000
    return 16000 if codec >= Codec.AMR_WB else 8000


def is_amr(codec: int) -> bool:
    return Codec.AMR <= codec <= Codec.AMR_WB_OCTETS


def l16_channels(codec: int) -> int:
    return 1 + codec % 2


_is_amr, _l16_channels = inner(is_amr), inner(l16_channels)


@inner
def _is_aligned(codec: int) -> bool:
    return codec == Codec.AMR_OCTETS or codec == Codec.AMR_WB_OCTETS


@inner
def _amr_entry(data: Octets, at: int, size: int, bit: int) -> int:
    """Six bits: whether more entries follow, the frame's type, and its quality."""
    index = bit // 8
    pair = u16(data, at + index) if index + 1 < size else u8(data, at + index) << 8
    return pair >> (10 - bit % 8) & 63


def amr_contents(codec: int, payload: bytes) -> list[list[int]]:
    """Each frame's type and quality, first bit and bit count (RFC 4867). No rows if malformed."""
    frames = np.empty((MAX_AMR_FRAMES, 3), np.int64)
    return frames[: _read_amr(codec, octets(payload), 0, len(payload), frames)].tolist()


@compiled
def _read_amr(codec: int, data: Octets, at: int, size: int, frames: Integers | None) -> int:
    """The number of frames, which are described in `frames` if that is given."""
    aligned = _is_aligned(codec)
    first_entry, entry_bits = (8, 8) if aligned else (4, 6)
    n_frames, bit, has_more = 0, first_entry, True
    while has_more:
        if n_frames == MAX_AMR_FRAMES or bit + entry_bits > 8 * size:
            return 0
        has_more = _amr_entry(data, at, size, bit) >= 32
        n_frames, bit = n_frames + 1, bit + entry_bits
    for index in range(n_frames):
        header = _amr_entry(data, at, size, first_entry + index * entry_bits) & 31
        n_bits = _AMR_BITS[1 if codec >= Codec.AMR_WB else 0, header >> 1]
        if n_bits < 0:
            return 0
        if frames is not None:
            frames[index, 0], frames[index, 1], frames[index, 2] = header, bit, n_bits
        bit += (n_bits + 7) // 8 * 8 if aligned else n_bits
    return n_frames if (bit + 7) // 8 == size else 0


@inner
def _amr_fit(codec: int, data: Octets, at: int, size: int) -> int:
    """0 if a payload is malformed in this packing, 2 if it also has a good frame and clear spare bits, or else 1."""
    if not _read_amr(codec, data, at, size, None):
        return 0
    if _is_aligned(codec):
        return 2 if u16(data, at) & 0x0F07 == 0x0004 else 1
    return 2 if u16(data, at) & 0x0040 else 1


@inner
def amr_packing(codec: int, latest: int, data: Octets, at: int, size: int) -> int:
    """The codec, but for AMR in whichever packing fits the payload better: `octet-align` is often announced wrongly.

    Some payloads fit both, and those are taken to be like the `latest` before them.
    """
    if not _is_amr(codec):
        return codec
    other = codec - 1 if _is_aligned(codec) else codec + 1
    likelier, other = (other, codec) if latest == other else (codec, other)
    fit = _amr_fit(likelier, data, at, size)
    return other if fit < 2 and _amr_fit(other, data, at, size) > fit else likelier


@inner
def duration_ticks(codec: int, data: Octets, at: int, size: int) -> int:
    """How long a speech payload lasts, or 0 if it is malformed."""
    if not 0 < size <= MAX_PAYLOAD_BYTES:
        return 0
    if codec == Codec.G729:
        return (size + 8) // 10 * 80 if size % 10 in (0, 2) else 0
    if codec == Codec.GSM:
        return size // 33 * 160 if size % 33 == 0 and u8(data, at) >> 4 == 0xD else 0
    if codec == Codec.OPUS:
        code = u8(data, at) & 3
        n_frames = min(code + 1, 2) if code < 3 else (u8(data, at + 1) & 63 if size > 1 else 0)
        ticks = n_frames * _OPUS_TICKS[u8(data, at) >> 3]
        return ticks if ticks <= 5760 else 0
    if codec >= Codec.L16:
        return 0 if size % (2 * _l16_channels(codec)) else size // (2 * _l16_channels(codec))
    if _is_amr(codec):
        return _read_amr(codec, data, at, size, None) * (clock_rate(codec) // 50)
    return size


@inner
def looks_random(codec: int, data: Octets, at: int, size: int) -> bool:
    """Whether a well-formed payload fails a test that speech passes and ciphertext often does not."""
    if codec == Codec.G729:
        for frame in range(at, at + size - 9, 10):
            # Six bits of the pitch delay and their parity bit hold an odd number of ones.
            bits = u16(data, frame + 2) >> 5 & 0x1F9
            bits ^= bits >> 8
            bits ^= bits >> 4
            bits ^= bits >> 2
            if not (bits ^ bits >> 1) & 1:
                return True
    elif codec <= Codec.PCMA and size > 40:
        # Neighbouring magnitude codes differ by 43 on average in random bytes, and by about 20 in loud hiss.
        mask, total, n_steps = 0x55 if codec == Codec.PCMA else 0, 0, min(size - 1, 64)
        for index in range(at, at + n_steps):
            total += abs(((u8(data, index) ^ mask) & 127) - ((u8(data, index + 1) ^ mask) & 127))
        return 34 * n_steps < total < 54 * n_steps
    elif codec == Codec.G722 and size % 40:  # as SRTP's tag makes it: plain payloads are mostly of whole 5 ms
        # The lower band never takes its four least codes, which one random byte in 16 has.
        n_unused = 0
        for index in range(at, at + size):
            n_unused += u8(data, index) & 0x3C == 0
        return size < 64 * n_unused < 16 * size
    elif codec >= Codec.L16 and size > 64:
        # The upper bytes of a channel's neighbouring samples differ by 85 if random, and by about 43 in loud hiss.
        stride, total = 2 * _l16_channels(codec), 0
        n_steps = min(size // stride - 1, 64)
        for index in range(at, at + n_steps * stride, stride):
            total += abs((u8(data, index) ^ 128) - (u8(data, index + stride) ^ 128))
        return 64 * n_steps < total < 110 * n_steps
    return False


@inner
def opus_mode(first_byte: int) -> int:
    """Mode, bandwidth and channels. An encoder seldom changes them, and ciphertext does so with nearly every packet."""
    return 2 * _OPUS_BANDS[first_byte >> 3] + (first_byte >> 2 & 1)
