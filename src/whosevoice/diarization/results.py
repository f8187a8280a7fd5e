"""Who spoke when in one file, as users get it."""

from dataclasses import dataclass

from whosevoice.media.excerpts import Span


@dataclass(frozen=True)
class Turn:
    """`speaker` is a name from the gallery or else `talker`, the label that `--talker` takes."""

    file: str
    start: float
    end: float
    speaker: str
    talker: str
    channel: int | None = None
    ssrc: int | None = None


@dataclass(frozen=True)
class Participant:
    """One talker. `llr` is that of their name, if they have one.

    `clean` is their speech without overtalk or doubtful stretches, and `extracted` the file that holds it.
    """

    speaker: str
    talker: str
    llr: float | None
    seconds: float
    clean: tuple[Span, ...]
    channel: int | None = None
    ssrc: int | None = None
    extracted: str | None = None


@dataclass(frozen=True)
class Diarization:
    """`turns` are in order of their starts, and overlap where people do."""

    file: str
    turns: tuple[Turn, ...]
    talkers: tuple[Participant, ...]
    seconds: float
    method: str
