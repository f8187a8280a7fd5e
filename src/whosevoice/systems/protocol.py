"""What every system offers. Calibration, decisions, batching and caching are written once, around this."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

from whosevoice.media.recording import Recording
from whosevoice.types import Evidence, Floats

Files: TypeAlias = Mapping[str, bytes]
"""A system as data: file names and contents, whether from the wheel, a user's folder or a gallery."""


class System(Protocol):
    """A system's module also has `load(files: Files) -> System`, which the registry calls."""

    @property
    def fingerprint(self) -> str:
        """The same for two systems only if `extract` gives them the same evidence."""

    def extract(self, recording: Recording) -> Evidence:
        """Reduces a recording, in memory that does not grow with its length."""

    def combine(self, parts: Sequence[Evidence]) -> Evidence:
        """The evidence of one recording from that of its consecutive parts."""

    def voiceprints(self, enrolled: Sequence[Sequence[Evidence]]) -> Any:
        """Whatever `score` needs to know of these speakers, each given by one or more recordings."""

    def score(self, voiceprints: Any, probes: Sequence[Evidence]) -> Floats:
        """[n_probes, n_speakers], higher for the same voice."""

    def learn(self, evidence: Sequence[Evidence], speakers: Sequence[str]) -> Self:
        """A copy whose back end is fitted to labelled evidence. Its fingerprint stays the same."""

    def files(self) -> dict[str, bytes]:
        """What `load` needs to give this system again."""


@runtime_checkable
class Itemised(Protocol):
    """A system whose score is the sum of its parts' shares."""

    def shares(self, voiceprints: Any, probe: Evidence, index: int) -> dict[str, float]:
        """What each part adds to the score against one speaker."""


@runtime_checkable
class Limited(Protocol):
    """A system that takes only so many speakers."""

    def check_gallery(self, n_speakers: int) -> None:
        """Raises `ModelError` if they are too many."""
