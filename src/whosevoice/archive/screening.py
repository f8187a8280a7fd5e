"""One probe against very many voices: rough cosines choose a shortlist, and only that is scored exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from whosevoice.scoring.backend import fisher
from whosevoice.scoring.calibration import Calibrated, Quality
from whosevoice.systems.recogniser import Recogniser, Voiceprints, quality_of
from whosevoice.types import Evidence, Floats, Integers

_CROWD = 4096
_SPARE_PLACES = 8
_LEVELS = np.linspace(0, 1, 48, dtype=np.float32)
_N_LENGTHS, _SHORTEST_SECONDS, _LONGEST_SECONDS = 12, 0.5, 64
_GRADE_EDGES = Quality(*np.meshgrid(np.geomspace(_SHORTEST_SECONDS, _LONGEST_SECONDS, _N_LENGTHS + 1), [False, True]))


@dataclass(frozen=True, eq=False)
class Scored:
    """`voiceprints`, `z` and `llrs` are those of the voices at `places`, out of `n_voices`.

    `crowd_z` is for the voices at `crowd`: all of them or an even sample. Decisions take their margin from it.
    """

    voiceprints: Voiceprints
    places: Integers
    z: Floats
    llrs: Floats
    crowd: Integers
    crowd_z: Floats
    n_voices: int

    def ranking(self) -> list[int]:
        """Indices into `places`, best first."""
        return np.argsort(-self.llrs, kind="stable").tolist()

    def amid_crowd(self, index: int) -> tuple[Floats, Floats, int]:
        """What a `Tail` needs to decide on one voice: its z and the others', its LLR, and its index."""
        others = self.crowd_z[self.crowd != self.places[index]]
        return np.concatenate([self.z[index : index + 1], others]), self.llrs[index : index + 1], 0

    def is_named(self, recogniser: Recogniser, index: int, false_accept: float) -> bool:
        """The crowd gets its share of the rate, as one part of all the voices."""
        assert recogniser.calibration
        z, llrs, own = self.amid_crowd(index)
        return recogniser.calibration.tail.names(z, llrs, own, false_accept * len(z) / self.n_voices)


def score_all(recogniser: Recogniser, voiceprints: Voiceprints, probe: Evidence) -> Scored:
    z, llrs = recogniser.assess_one(voiceprints, probe)
    places = np.arange(len(z))
    return Scored(voiceprints, places, z, llrs, places, z, len(z))


class Graded:
    """Many voices' quality. Within one grade of band and length, the LLR nearly follows the cosine."""

    def __init__(self, quality: Quality) -> None:
        lengths = np.log(quality.seconds / _SHORTEST_SECONDS) / np.log(_LONGEST_SECONDS / _SHORTEST_SECONDS)
        self.grades = (_N_LENGTHS * lengths).astype(int).clip(0, _N_LENGTHS - 1) + _N_LENGTHS * quality.narrow
        self.quality, self.crowd = quality, np.arange(0, len(lengths), -(-len(lengths) // _CROWD))
        self.crowd_quality = quality[self.crowd]


class Screen:
    """`cosines` are those of every voice, and `evidence_at` fetches the evidence of some."""

    def __init__(
        self,
        recogniser: Recogniser,
        probe: Evidence,
        cosines: Floats,
        voices: Graded,
        evidence_at: Callable[[Integers], Sequence[Sequence[Evidence]]],
    ) -> None:
        assert recogniser.calibration
        self._recogniser, self._calibration, self._probe = recogniser, recogniser.calibration, probe
        self._cosines, self._voices, self._evidence_at = cosines, voices, evidence_at
        self._own_quality = quality_of([[probe]])
        self._crowd_cosines = cosines[voices.crowd]
        self._crowd = self._calibrate(self._crowd_cosines, voices.crowd_quality)

    def best(self, n_best: int) -> Scored:
        """At least the `n_best` highest LLRs, and a few more, to allow for the cosines' errors."""
        n_kept = n_best + n_best // 8 + _SPARE_PLACES
        places = self._contenders(n_kept)
        llrs = self._calibrate(self._cosines[places], self._voices.quality[places]).llrs
        n_dropped = max(len(places) - n_kept, 0)
        return self.at(np.sort(places[np.argpartition(llrs, n_dropped)[n_dropped:]]))

    def at(self, places: Integers) -> Scored:
        voiceprints = self._recogniser.voiceprints(self._evidence_at(places))
        z, llrs = self._recogniser.assess_one(voiceprints, self._probe)
        return Scored(voiceprints, places, z, llrs, self._voices.crowd, self._crowd.z, len(self._cosines))

    def _contenders(self, n_kept: int) -> Integers:
        """The best of all are no worse than the crowd's best, which gives each grade a cosine to reach."""
        if n_kept >= len(self._crowd.llrs):
            return np.arange(len(self._cosines))
        least = np.partition(self._crowd.llrs, -n_kept)[-n_kept]
        levels = _LEVELS * self._crowd_cosines.max().clip(0)
        levels[0] = -np.inf
        is_short = self._calibrate(levels[:, None, None], _GRADE_EDGES).llrs < least
        n_short = (is_short[..., 1:] & is_short[..., :-1]).sum(axis=0).ravel()
        # One level lower than needed, since the LLR may peak between a grade's edges.
        return np.flatnonzero(self._cosines >= levels[(n_short - 2).clip(0)].take(self._voices.grades))

    def _calibrate(self, cosines: Floats, quality: Quality) -> Calibrated:
        return self._calibration.apply(fisher(cosines), quality, self._own_quality)
