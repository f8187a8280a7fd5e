"""Audio and video files to blocks of samples."""

import io
import logging
import wave
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from whosevoice.errors import FileError
from whosevoice.types import Floats

if TYPE_CHECKING:
    import av

MIN_RATE = 4000
MAX_RATE = 768_000
MAX_CHANNELS = 64

# Playlists, concatenation scripts and session descriptions name other files and hosts, so FFmpeg may
# use only demuxers that hold their own media, and no protocol.
_DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,ircam,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,qcp,rm,sox,tta,voc,w64,wav,wv"
)
_RAW_FORMATS = {
    **dict.fromkeys((".alaw", ".al", ".pcma"), ("alaw", 8000)),
    **dict.fromkeys((".ulaw", ".ul", ".mulaw", ".pcmu"), ("mulaw", 8000)),
    **dict.fromkeys((".sln", ".slin"), ("s16le", 8000)),
    ".sln16": ("s16le", 16000),
    ".gsm": ("gsm", 8000),
    ".g722": ("g722", 16000),
}
_SIGNATURES = (
    *(b"RIFF", b"RIFX", b"RF64", b"OggS", b"fLaC", b"FORM", b"caff", b".snd", b"#!AMR", b"NIST_1A"),
    *(b"ID3\x02", b"ID3\x03", b"ID3\x04", b"\x1a\x45\xdf\xa3", b"\x30\x26\xb2\x75"),
)
# By default FFmpeg searches a WAV's samples for a disguised codec, and hands them over in tiny packets.
_WAV_OPTIONS = {"max_probe_packets": "1", "max_size": "16384"}
_WAV_HEADER_BYTES = 8192
_AMR_CODECS = ("amrnb", "amrwb")
_AMR_PAUSE_BYTES = 7  # silence descriptors and empty frames are no longer than this
_BLOCK_SAMPLES = 1 << 16

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Audio:
    """Each call of `read` decodes from the start, as float32 blocks of [n_channels, n_samples]."""

    rate: int
    n_channels: int
    read: Callable[[], Iterator[Floats]]


def has_header(head: bytes) -> bool:
    """Whether a file announces its own format, which then outranks a raw format's extension."""
    return head.startswith(_SIGNATURES) or head[4:8] == b"ftyp"


def open_audio(opener: Callable[[], BinaryIO], head: bytes, file: str) -> Audio:
    """The first sound track of a file that begins with `head`."""
    if head.startswith(b"RIFX"):  # FFmpeg reads big-endian WAV as noise
        audio = _open_with_libsndfile(opener, file)
    elif head.startswith(b"RIFF") and (plain := _open_plain_wav(opener)):
        audio = plain
    else:
        raw = None if has_header(head) else _RAW_FORMATS.get(PurePath(file).suffix.lower())
        audio = _open_with_ffmpeg(opener, file, raw, _WAV_OPTIONS if head[8:12] == b"WAVE" else {})
    check_shape(audio.rate, audio.n_channels, file)
    return Audio(audio.rate, audio.n_channels, lambda: (check_finite(block, file) for block in audio.read()))


def check_shape(rate: int, n_channels: int, file: str) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise FileError(file, f"its sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
    if not 1 <= n_channels <= MAX_CHANNELS:
        raise FileError(file, f"it has {n_channels} channels; 1 to {MAX_CHANNELS} can be read")


def check_finite(block: Floats, file: str) -> Floats:
    if not np.abs(block).max(initial=0) < 1e10:
        raise FileError(file, "it holds samples that are infinite or not numbers")
    return block


def _open_plain_wav(opener: Callable[[], BinaryIO]) -> Audio | None:
    """16-bit samples that end with the file. FFmpeg takes longer to hand those over than `compact` to hear them."""
    with opener() as binary, suppress(wave.Error, EOFError, RuntimeError):  # FFmpeg judges all the rest
        header = io.BytesIO(binary.read(_WAV_HEADER_BYTES))
        sound = wave.Wave_read(header)
        n_channels, start, end = sound.getnchannels(), header.tell(), binary.seek(0, io.SEEK_END)
        if sound.getsampwidth() != 2 or start + 2 * n_channels * sound.getnframes() != end:
            return None

        def read() -> Iterator[Floats]:
            with opener() as binary:
                binary.seek(start)
                while n_rows := len(content := binary.read(2 * n_channels * _BLOCK_SAMPLES)) // (2 * n_channels):
                    rows = np.frombuffer(content, "<i2", n_rows * n_channels).reshape(n_rows, n_channels)
                    yield rows.T * np.float32(2**-15)

        return Audio(sound.getframerate(), n_channels, read)
    return None


def _open_with_libsndfile(opener: Callable[[], BinaryIO], file: str) -> Audio:
    import soundfile

    @contextmanager
    def opened() -> Iterator[soundfile.SoundFile]:
        try:
            with opener() as binary, soundfile.SoundFile(binary) as sound:
                yield sound
        except soundfile.LibsndfileError as error:
            raise FileError(file, f"cannot be decoded: {error.error_string}") from None

    def read() -> Iterator[Floats]:
        with opened() as sound:
            while len(block := sound.read(_BLOCK_SAMPLES, "float32", always_2d=True)):
                yield block.T

    with opened() as sound:
        return Audio(sound.samplerate, sound.channels, read)


class _Nameless:
    """A file without its name, so that FFmpeg judges it by content and knows no folder to look in."""

    def __init__(self, binary: BinaryIO) -> None:
        self.read, self.tell, self._seek = binary.read, binary.tell, binary.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):  # a damaged header points outside the file
            return -1


def _open_with_ffmpeg(
    opener: Callable[[], BinaryIO], file: str, raw: tuple[str, int] | None, tuning: dict[str, str]
) -> Audio:
    import av

    options = tuning | {"protocol_whitelist": "none", "format_whitelist": raw[0] if raw else _DEMUXERS}
    if raw and raw[0] != "g722":
        options["sample_rate"] = str(raw[1])
    # PyAV 18 refuses tags that are not UTF-8 unless told otherwise. Later releases take them, and lack the argument.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}

    @contextmanager
    def opened() -> Iterator[av.AudioStream]:
        with opener() as binary:
            try:
                container = av.open(_Nameless(binary), "r", raw[0] if raw else None, options, **lenient)
            except av.FFmpegError:
                raise FileError(file, "not audio, video or a capture in a known format, or damaged") from None
            with container:
                if not container.streams.audio:
                    raise FileError(file, "it has no sound track")
                track = container.streams.audio[0]
                if track.codec_context is None:
                    raise FileError(file, "its sound is in a codec that cannot be decoded")
                track.codec_context.thread_count = 1
                try:
                    yield track
                except av.FFmpegError as error:
                    raise FileError(file, f"cannot be decoded: {error.strerror}") from None

    def decode() -> Iterator[av.AudioFrame]:
        with opened() as track:
            yield from _decode(track, file)

    # Some headers leave the shape out or give half the rate (HE-AAC); a decoded frame is always right.
    if (first := next(frames := decode(), None)) is None:
        with opened() as track:
            return Audio(track.codec_context.sample_rate, track.codec_context.layout.nb_channels, lambda: iter(()))
    rate, n_channels = first.sample_rate, first.layout.nb_channels
    # The first reading goes on from that frame, and each later one starts again.
    readings = chain([chain([first], frames)], iter(decode, None))
    return Audio(rate, n_channels, lambda: _to_blocks(next(readings), rate, n_channels))


def _decode(track: "av.AudioStream", file: str) -> Iterator["av.AudioFrame"]:
    """The track's frames, with silence in place of pauses and damaged packets to keep time."""
    import av

    codec = track.codec_context
    is_amr = codec.name in _AMR_CODECS
    n_good = n_damaged = 0
    for packet in track.container.demux(track):  # type: ignore[attr-defined]
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            n_damaged += not (is_amr and packet.size <= _AMR_PAUSE_BYTES)
            seconds = min((packet.duration or 0) * (packet.time_base or 0), 1)
            if n_samples := round(seconds * codec.sample_rate):
                yield _silence(n_samples, codec)
        else:
            n_good += bool(frames)
            yield from frames
    if n_damaged > n_good:
        raise FileError(file, f"damaged: {n_damaged} of {n_damaged + n_good} packets cannot be decoded")
    if n_damaged:
        log.warning("%s: %d damaged packets were replaced by silence", file, n_damaged)


def _silence(n_samples: int, codec: "av.AudioCodecContext") -> "av.AudioFrame":
    import av

    zeros = np.zeros((1, n_samples * codec.layout.nb_channels), np.float32)
    frame = av.AudioFrame.from_ndarray(zeros, "flt", codec.layout)
    frame.sample_rate = codec.sample_rate
    return frame


def _to_blocks(frames: Iterator["av.AudioFrame"], rate: int, n_channels: int) -> Iterator[Floats]:
    """Frames as large blocks of one shape, even where joined files change their format midway."""
    import av

    def arrays(converted: list[av.AudioFrame]) -> Iterator[Floats]:
        return (frame.to_ndarray().reshape(-1, n_channels).T for frame in converted)  # type: ignore[misc]

    shape = layout = converter = None
    for frame in frames:
        frame.pts = None
        if shape != (shape := (frame.format.name, frame.layout.nb_channels, frame.sample_rate)):
            if converter:
                yield from arrays(converter.resample(None))
            layout = layout or frame.layout
            converter = av.AudioResampler("flt", layout, rate, _BLOCK_SAMPLES, threads=1)
        if converter:
            yield from arrays(converter.resample(frame))
    if converter:
        yield from arrays(converter.resample(None))
