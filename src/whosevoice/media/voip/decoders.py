"""Speech payloads to samples. G.729 is not here: it stays a bitstream until sound is asked for."""

from functools import cache

import av
import numpy as np

from whosevoice.media.g729 import as_packet
from whosevoice.media.voip.formats import Codec
from whosevoice.media.voip.octets import octets
from whosevoice.media.voip.payloads import amr_contents, clock_rate, is_amr, l16_channels
from whosevoice.media.voip.rtp import Packets
from whosevoice.types import Floats, Integers

_FFMPEG_NAMES: dict[int, str] = {
    Codec.PCMU: "pcm_mulaw",
    Codec.PCMA: "pcm_alaw",
    Codec.G722: "g722",
    Codec.GSM: "gsm",
    Codec.OPUS: "libopus",  # FFmpeg's own decoder delays samples from one packet into the next
    Codec.AMR: "amrnb",
    Codec.AMR_OCTETS: "amrnb",
    Codec.AMR_WB: "amrwb",
    Codec.AMR_WB_OCTETS: "amrwb",
}
_FEWEST_AMR_SPEECH_BITS = 95


def sample_rate(codec: int) -> int:
    return 16000 if codec == Codec.G722 else clock_rate(int(codec))


class Decoder:
    """One stream's decoder, whose state runs on from call to call."""

    def __init__(self, codec: int) -> None:
        self.codec, self.rate = codec, sample_rate(codec)
        self.samples_per_tick = self.rate // clock_rate(int(codec))
        self._context = None if codec <= Codec.PCMA or codec >= Codec.L16 else _open(codec)

    def decode(self, packets: Packets, ticks: Integers) -> Floats:
        """The sound of well-formed payloads that last `ticks` each. What cannot be decoded is silence."""
        if self.codec >= Codec.L16:
            channels = np.frombuffer(packets.compact().data, ">i2").reshape(-1, l16_channels(self.codec))
            return channels.mean(axis=1, dtype=np.float32) / np.float32(32768)
        if self._context is None:
            return _g711_levels(self.codec)[octets(packets.compact().data)]
        sizes = (ticks * self.samples_per_tick).tolist()
        samples, at = np.zeros(sum(sizes), np.float32), 0
        for (start, size), n_samples in zip(packets.rows[["start", "size"]].tolist(), sizes, strict=True):
            payload = packets.data[start : start + size]
            frames = _amr_frames(self.codec, payload) if is_amr(self.codec) else [payload]
            n_frame_samples = n_samples // len(frames)
            for frame in frames:
                sound = _decode(self._context, frame)[:n_frame_samples]
                samples[at : at + len(sound)] = sound
                at += n_frame_samples
        return samples


def _open(codec: int) -> av.AudioCodecContext:
    context = av.CodecContext.create(_FFMPEG_NAMES[codec], "r")
    assert isinstance(context, av.AudioCodecContext)
    context.sample_rate, context.layout = sample_rate(codec), av.AudioLayout("mono")
    return context


def _decode(context: av.AudioCodecContext, frame: bytes) -> Floats:
    try:
        # An empty packet would tell FFmpeg that the stream has ended.
        decoded = [part.to_ndarray()[0] for part in context.decode(as_packet(frame))] if frame else []
    except av.FFmpegError:
        decoded = []
    if not decoded:
        return np.empty(0, np.float32)
    samples = np.concatenate(decoded)
    return samples / np.float32(32768) if samples.dtype == np.int16 else np.clip(np.nan_to_num(samples), -1, 1)


@cache
def _g711_levels(codec: int) -> Floats:
    return _decode(_open(codec), bytes(range(256)))


def _amr_frames(codec: int, payload: bytes) -> list[bytes]:
    """Frames in the storage format. FFmpeg rejects all but good speech, so the rest are left empty."""
    bits = int.from_bytes(payload, "big")
    frames = []
    for header, first, n_bits in amr_contents(int(codec), payload):
        speech = bits >> (8 * len(payload) - first - n_bits) & ((1 << n_bits) - 1)
        frame = bytes([header << 2]) + (speech << -n_bits % 8).to_bytes((n_bits + 7) // 8, "big")
        frames.append(frame if header & 1 and n_bits >= _FEWEST_AMR_SPEECH_BITS else b"")
    return frames
