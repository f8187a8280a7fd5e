"""The fifteen fields of a speech frame."""

import numpy as np
from numpy.typing import NDArray

from whosevoice.features.g729.compiling import kernel, step
from whosevoice.media.recording import Bitstream, FrameKind
from whosevoice.types import Floats, Integers

L0, L1, L2, L3, P1, P0, C1, S1, GA1, GB1, P2, C2, S2, GA2, GB2 = range(15)
N_FIELDS = 15

_WIDTHS = np.array([1, 7, 5, 5, 8, 1, 13, 4, 3, 4, 5, 13, 4, 3, 4])
_LARGEST = 2**_WIDTHS - 1
# No field straddles the middle of the frame, so each is a shift of one 40-bit half.
_SHIFTS = -np.cumsum(_WIDTHS) % 40

_SEVEN = [L0, L1, L2, L3, P1, P0, P2]
_GAINS = [GA1, GB1, GA2, GB2]


def raw_fields(bitstream: Bitstream, *, gains: bool = False, scaled: bool = False) -> Floats:
    """[n_frames, 7] of L0, L1, L2, L3, P1, P0 and P2, then GA1, GB1, GA2 and GB2 if `gains`.

    `scaled` brings each to 0..1. The rows of frames that are not speech are zero.
    """
    fields = np.empty((len(bitstream.frames), N_FIELDS), np.int32)
    _unpack_all(read_only(bitstream.frames), fields)
    fields[bitstream.kinds != FrameKind.SPEECH] = 0
    columns = _SEVEN + _GAINS if gains else _SEVEN
    chosen = fields[:, columns].astype(np.float32, order="C")
    return chosen / _LARGEST[columns].astype(np.float32) if scaled else chosen


def pack(fields: Integers) -> NDArray[np.uint8]:
    """[n_frames, 10] bytes from [n_frames, 15] fields."""
    halves = np.add.reduceat(fields << _SHIFTS, [0, S1], axis=1).astype(">u8", order="C")
    return halves.view(np.uint8).reshape(-1, 2, 8)[:, :, 3:].reshape(-1, 10)


def read_only(array: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A view of one type whatever the array's origin, so that a kernel is compiled once."""
    view = np.ascontiguousarray(array, np.uint8).view()
    view.flags.writeable = False
    return view


@kernel
def _unpack_all(frames: NDArray[np.uint8], fields: Integers) -> None:
    for frame in range(len(frames)):
        unpack(frames[frame], fields[frame])


@step
def unpack(frame: NDArray[np.uint8], fields: Integers) -> None:
    first = second = 0
    for byte in range(5):
        first = first << 8 | frame[byte]
        second = second << 8 | frame[5 + byte]
    for field in range(N_FIELDS):
        fields[field] = (first if field < S1 else second) >> _SHIFTS[field] & _LARGEST[field]


@step
def parity(p1: int) -> int:
    """The P0 that goes with a P1."""
    bit = 1
    for shift in range(2, 8):
        bit ^= p1 >> shift & 1
    return bit
