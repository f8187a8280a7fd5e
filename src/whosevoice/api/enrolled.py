"""The people of a gallery at one moment, ready to be scored."""

import zlib
from collections.abc import Mapping

import numpy as np

from whosevoice.archive.screening import Scored, Scorer, Subset, sample_places
from whosevoice.archive.sketches import Probe, Sketches, backend_of, sketch
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence, Integers

SKETCHED_FROM = 2000
"""So many people are screened by their sketches, if the system allows."""


class Enrolled:
    """Never changes once made, so threads share it freely."""

    def __init__(
        self, recogniser: Recogniser, evidence: dict[str, list[Evidence]], sketches: Sketches | None = None
    ) -> None:
        self.evidence, self.names = evidence, list(evidence)
        self._recogniser, self._backend = recogniser, backend_of(recogniser)
        places = sample_places(np.array([zlib.crc32(name.encode()) for name in evidence], np.uint32))
        sample = self._voices_at(places)
        self._scorer = Scorer(recogniser, sample, are_named=True)
        self._known: Sketches | Subset
        if self._backend and len(evidence) >= SKETCHED_FROM:
            self._known = sketches or sketch(self._backend, list(evidence.values()))
        else:
            self._known = sample if len(places) == len(evidence) else self._voices_at(np.arange(len(evidence)))

    def joined_by(self, added: Mapping[str, list[Evidence]]) -> "Enrolled":
        """With more recordings, of new people or known ones."""
        if not added:
            return self
        changed = {name: self.evidence.get(name, []) + more for name, more in added.items()}
        evidence, sketches = self.evidence | changed, None
        if self._backend and isinstance(self._known, Sketches):
            places = {name: place for place, name in enumerate(evidence) if name in changed}
            new = sketch(self._backend, [changed[name] for name in places])
            sketches = self._known.patched(list(places.values()), new)
        return Enrolled(self._recogniser, evidence, sketches)

    def nearest(self, probe: Evidence, n_best: int) -> list[Scored]:
        if isinstance(voices := self._known, Sketches):
            assert self._backend
            cosines = voices.cosines(Probe(self._backend, probe))
            voices = self._voices_at(self._scorer.shortlist(probe, cosines, voices.narrow, voices.quality, n_best))
        return self._scorer.best(probe, voices, n_best)

    def claimed(self, probe: Evidence, name: str) -> Scored:
        place = self.names.index(name)
        voices = self._known if isinstance(self._known, Subset) else self._voices_at(np.array([place]))
        return self._scorer.one(probe, voices, place)

    def _voices_at(self, places: Integers) -> Subset:
        voiceprints = self._recogniser.voiceprints([self.evidence[self.names[at]] for at in places.tolist()])
        # With sketches these may be a shortlist, and an LLR must not depend on who else is on it.
        return Subset(voiceprints if self._backend else self._recogniser.in_gallery(voiceprints), places)
