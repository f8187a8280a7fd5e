"""Naming one voice while it talks, from RTP or from plain samples."""

from dataclasses import dataclass, replace

import numpy as np

from whosevoice.api.matching import Matcher
from whosevoice.api.results import Identification
from whosevoice.api.voices import Voices
from whosevoice.media.audio import check_shape
from whosevoice.media.recording import Recording, Stream, from_samples
from whosevoice.scoring.decisions import FALSE_ACCEPT, check_rate
from whosevoice.types import NOTHING_HEARD, Evidence

_FIRST_PIECE_SECONDS, _LATER_PIECE_SECONDS = 2.5, 5.0
_FIRST_LOOK_SECONDS = 1.0
_LIVE = "<live>"
_SAMPLE = np.dtype("<i2")


@dataclass
class Hearing:
    """Hears a voice in pieces, and looks at the gallery whenever its speech has doubled.

    The looks share one false-accept rate: the final one has half of it, and the others a quarter, an
    eighth and so on. So a stranger is named in any line of a call no more often than in one answer on a file.
    """

    matcher: Matcher
    false_accept: float
    evidence: Evidence = NOTHING_HEARD
    n_looks: int = 0
    next_look_seconds: float = _FIRST_LOOK_SECONDS

    @property
    def piece_seconds(self) -> float:
        """How much new sound is worth hearing."""
        return _LATER_PIECE_SECONDS if self.n_looks else _FIRST_PIECE_SECONDS

    def hear(self, file: str, stream: Stream | None, piece: Recording | None, final: bool) -> Identification | None:
        recogniser = self.matcher.recogniser
        if stream and stream.unusable:
            self.evidence = NOTHING_HEARD
        elif piece:
            self.evidence = recogniser.combine([self.evidence, recogniser.extract(piece)])
        if final:
            share = 1 / 2
        elif self.evidence.speech_seconds >= self.next_look_seconds:
            self.n_looks += 1
            self.next_look_seconds = 2 * self.evidence.speech_seconds
            share = 1 / 2 ** (self.n_looks + 1)
        else:
            return None
        answer = self.matcher.identify(file, None, stream, self.evidence, self.false_accept * share)
        return replace(answer, final=final)


class LiveVoice:
    """Names the one speaker in mono 16-bit little-endian PCM, which may be cut anywhere."""

    def __init__(self, voices: Voices, rate: int, *, false_accept: float = FALSE_ACCEPT) -> None:
        check_rate(false_accept)
        check_shape(rate, 1, _LIVE)
        voices.matcher.enrolled()
        self._hearing, self._rate = Hearing(voices.matcher, false_accept), rate
        self._waiting, self._n_bytes = bytearray(), 0

    @property
    def seconds(self) -> float:
        """All the sound that has been fed."""
        return self._n_bytes / _SAMPLE.itemsize / self._rate

    def feed(self, pcm: bytes) -> list[Identification]:
        """The answers that this sound brings, which are usually none."""
        self._waiting += pcm
        self._n_bytes += len(pcm)
        answers = []
        while len(self._waiting) // _SAMPLE.itemsize >= (n_samples := round(self._hearing.piece_seconds * self._rate)):
            answers.append(self._hear(n_samples, final=False))
        return [each for each in answers if each]

    def finish(self) -> Identification:
        """The last answer, from all the sound."""
        answer = self._hear(len(self._waiting) // _SAMPLE.itemsize, final=True)
        assert answer
        return answer

    def _hear(self, n_samples: int, final: bool) -> Identification | None:
        samples = np.frombuffer(self._waiting, _SAMPLE, n_samples) / 32768
        del self._waiting[: n_samples * _SAMPLE.itemsize]
        return self._hearing.hear(_LIVE, None, from_samples(samples, self._rate, _LIVE) if n_samples else None, final)
