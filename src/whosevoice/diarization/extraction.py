"""A talker's clean speech as a sound file."""

from typing import BinaryIO

import numpy as np
import soundfile

from whosevoice.diarization.runs import seconds_in
from whosevoice.diarization.tracks import Track

_MAX_WAV_SAMPLES = (1 << 31) - 1000


def write_speech(track: Track, binary: BinaryIO) -> None:
    """16-bit WAV at the source's rate. The stretches are joined as they are, with no fade or gain."""
    rate = track.recording.rate
    kind = "WAV" if seconds_in(track.clean) * rate < _MAX_WAV_SAMPLES else "RF64"
    with soundfile.SoundFile(binary, "w", rate, 1, "PCM_16", format=kind) as sound:
        for block in track.clean_speech().read():
            sound.write(np.rint(block * 32768).clip(-32768, 32767).astype(np.int16))
