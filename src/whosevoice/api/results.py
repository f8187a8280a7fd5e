"""What the calls return. The fields are those of the command's JSON lines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Failure:
    """A file of a batch that could not be used."""

    file: str
    error: str


@dataclass(frozen=True)
class Enrolment:
    """`added` is false when the speaker already had this very sound."""

    speaker: str
    file: str
    speech_seconds: float
    added: bool


@dataclass(frozen=True)
class Candidate:
    speaker: str
    llr: float | None


@dataclass(frozen=True, kw_only=True)
class Identification:
    """One voice in a file. `decision` is None when the system has no calibration.

    `llr` is that of the best candidate, named or not. `spans` are the seconds in which `talker` talks, from
    `start` to `end`, and `talkers` counts the people in their channel or stream.
    The fields from `source` to `unusable` describe an RTP stream.
    `contributions` is each part's share of `llr`, for a system that fuses several.
    The fields from `threshold` on are as in a `Verdict`, and the last two describe this voice's recording.
    """

    file: str
    channel: int | None
    ssrc: int | None = None
    talker: str | None = None
    talkers: int = 1
    start: float | None = None
    end: float | None = None
    speech_seconds: float
    band: str | None
    decision: Literal["match", "unknown", "too-little-speech"] | None
    speaker: str | None
    llr: float | None
    candidates: tuple[Candidate, ...]
    system: str
    spans: tuple[tuple[float, float], ...] = ()
    final: bool = True
    source: str | None = None
    destination: str | None = None
    codec: str | None = None
    packets: int | None = None
    lost: int | None = None
    seconds: float | None = None
    started: str | None = None
    call_id: str | None = None
    from_: str | None = None
    to: str | None = None
    unusable: str | None = None
    contributions: Mapping[str, float] | None = field(default=None, hash=False)
    threshold: float | None = None
    possible: bool = False
    reason: str | None = None
    llr_limits: tuple[float, float] | None = None
    snr_db: float | None = None
    clipped: float | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any], file: str) -> Self:
        """From the fields of `dataclasses.asdict`, for a file that may now be called otherwise."""
        candidates = tuple(Candidate(**each) for each in fields["candidates"])
        limits, spans = fields["llr_limits"] and tuple(fields["llr_limits"]), tuple(map(tuple, fields["spans"]))
        return replace(cls(**fields), file=file, candidates=candidates, spans=spans, llr_limits=limits)

    def during(self, spans: Sequence[tuple[float, float]]) -> Self:
        return replace(self, start=spans[0][0], end=spans[-1][1], spans=tuple(spans)) if spans else self


@dataclass(frozen=True)
class Verdict:
    """The answer to one claim. The pairs describe the first (or enrolled) side, then the second.

    `contributions` is each part's share of `llr`, for a system that fuses several. The voice is accepted exactly when
    `llr` reaches `threshold`, and is `possible` if it would be at ten times the false-accept rate. `reason` says why
    the evidence settles nothing. Past `llr_limits`, an LLR ranks but claims more than the calibration's data can show.
    `clipped` is a share of the samples.
    """

    decision: Literal["same", "different", "inconclusive", "too-little-speech"] | None
    llr: float | None
    system: str
    speech_seconds: tuple[float, float]
    bands: tuple[str | None, str | None]
    contributions: Mapping[str, float] | None = field(default=None, hash=False)
    threshold: float | None = None
    possible: bool = False
    reason: str | None = None
    llr_limits: tuple[float, float] | None = None
    snr_db: tuple[float | None, float | None] = (None, None)
    clipped: tuple[float | None, float | None] = (None, None)


@dataclass(frozen=True)
class Score:
    """`decision` is as `compare` gives it, or None for a bad file. `side` is that of the second recording, if named."""

    first: str
    second: str
    llr: float
    decision: Literal["same", "different", "inconclusive", "too-little-speech"] | None = None
    side: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """Error measures as fractions, each with a 95% interval from resampling speakers."""

    eer: float
    min_dcf: float
    cllr: float
    min_cllr: float
    eer_interval: tuple[float, float]
    min_dcf_interval: tuple[float, float]
    cllr_interval: tuple[float, float]
    min_cllr_interval: tuple[float, float]
    targets: int
    non_targets: int
    speakers: int


@dataclass(frozen=True)
class SavedSystem:
    """A folder written by `calibrate`, `train` or `adapt`.

    The measures come from held-out speakers at all lengths. They need labels, so `adapt` gives None.
    """

    folder: str
    system: str
    speakers: int
    recordings: int
    eer: float | None
    cllr: float | None
