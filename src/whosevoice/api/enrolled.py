"""The people of a gallery at one moment, ready to be scored."""

from collections.abc import Mapping

import numpy as np

from whosevoice.archive.screening import Graded, Scored, Screen, score_all
from whosevoice.archive.sketches import Probe, Sketches, backend_of, sketch
from whosevoice.systems.recogniser import Recogniser, Voiceprints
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
        self._known: Sketches | Voiceprints
        if self._backend and len(evidence) >= SKETCHED_FROM:
            self._known = sketches or sketch(self._backend, list(evidence.values()))
            self._graded = Graded(self._known.quality)
        else:  # all at once, since some systems are fitted to the whole gallery
            self._known = recogniser.voiceprints(list(evidence.values()))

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

    def nearest(self, probe: Evidence, n_best: int) -> Scored:
        if isinstance(self._known, Voiceprints):
            return score_all(self._recogniser, self._known, probe)
        return self._screen(self._known, probe).best(n_best)

    def claimed(self, probe: Evidence, name: str) -> tuple[Scored, int]:
        """Scores, and the index of this person's among them."""
        place = self.names.index(name)
        if isinstance(self._known, Voiceprints):
            return score_all(self._recogniser, self._known, probe), place
        return self._screen(self._known, probe).at(np.array([place])), 0

    def _screen(self, sketches: Sketches, probe: Evidence) -> Screen:
        assert self._backend
        cosines = sketches.cosines(Probe(self._backend, probe))
        return Screen(self._recogniser, probe, cosines, self._graded, self._evidence_at)

    def _evidence_at(self, places: Integers) -> list[list[Evidence]]:
        return [self.evidence[self.names[place]] for place in places.tolist()]
