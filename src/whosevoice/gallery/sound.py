"""A recording to rows of bytes and back: G.729 as its bitstream, all else as 24-bit FLAC at its own rate."""

import hashlib
import io
import math
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from whosevoice.errors import FileError, file_errors
from whosevoice.media import g729
from whosevoice.media.recording import Bitstream, Recording, regroup
from whosevoice.types import Floats

Piece = tuple[float, bytes]
"""What to multiply the decoded samples by, and the coded samples."""

_PIECE_SAMPLES = 1 << 20
_FULL_SCALE = 1 << 23
_FLAC_RATE = 48000  # FLAC cannot express every rate, so the true one is kept beside it


class Packed:
    """A recording, ready to be stored. It is coded ahead of the write, which so holds its lock briefly."""

    def __init__(self, recording: Recording, keep_sound: bool) -> None:
        self.file, self.rate = recording.file, recording.rate
        self.encoding = "none" if not keep_sound else "g729" if recording.bitstream else "flac"
        self._spool = tempfile.SpooledTemporaryFile(1 << 24)  # noqa: SIM115 (closed by `close`)
        self._layout: list[tuple[float, int]] = []
        digest = hashlib.sha256(str(self.rate).encode())
        bitstream = recording.bitstream
        blocks: Iterable[np.ndarray] = (
            [np.column_stack([bitstream.kinds, bitstream.frames])] if bitstream else recording.read()
        )
        for block in regroup(blocks, _PIECE_SAMPLES):
            digest.update(block.tobytes())
            if keep_sound:
                scale, data = (1.0, zlib.compress(block.tobytes())) if bitstream else _to_flac(block)
                with file_errors(tempfile.gettempdir()):
                    self._layout.append((scale, self._spool.write(data)))
        self.digest = digest.digest()

    def pieces(self) -> Iterator[Piece]:
        self._spool.seek(0)
        return ((scale, self._spool.read(n_bytes)) for scale, n_bytes in self._layout)

    def close(self) -> None:
        self._spool.close()


def unpack(file: str, encoding: str, rate: int, pieces: Callable[[], Iterator[Piece]]) -> Recording:
    if encoding != "g729":
        return Recording(file, rate, lambda: (_from_flac(*piece, file) for piece in pieces()))
    try:
        content = b"".join(zlib.decompress(data) for _, data in pieces())
    except zlib.error:
        raise FileError(file, "its copy in the gallery is damaged") from None
    rows = np.frombuffer(content, np.uint8).reshape(-1, 1 + g729.FRAME_BYTES)
    return g729.from_bitstream(Bitstream(rows[:, 1:].copy(), rows[:, 0].copy()), file)


def _to_flac(samples: Floats) -> Piece:
    import soundfile

    # A power of two keeps 16- and 24-bit samples exact, and brings floats of any size into range.
    peak = max(float(samples.max()) * (1 + 0.5 / _FULL_SCALE), -float(samples.min()) * (1 - 0.5 / _FULL_SCALE))
    scale = 2.0 ** math.frexp(peak)[1]
    integers = np.rint(samples * (_FULL_SCALE / scale)).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int32)
    coded = io.BytesIO()
    soundfile.write(coded, integers << 8, _FLAC_RATE, "PCM_24", format="FLAC")
    return scale, coded.getvalue()


def _from_flac(scale: float, data: bytes, file: str) -> Floats:
    import soundfile

    try:
        return soundfile.read(io.BytesIO(data), dtype="float32")[0] * np.float32(scale)
    except soundfile.LibsndfileError:
        raise FileError(file, "its copy in the gallery is damaged") from None
