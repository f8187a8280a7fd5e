"""One voice against every segment of an archive."""

from contextlib import suppress
from typing import Any

import numpy as np

from whosevoice.archive import store
from whosevoice.archive.screening import Graded, Screen
from whosevoice.archive.sketches import Probe
from whosevoice.gallery.database import Database
from whosevoice.parallel import one_thread_each
from whosevoice.scoring.backend import Backend
from whosevoice.scoring.calibration import Quality
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence, Integers

N_SHOWN = 20
_WIDENING = 4


def rank(
    archive: Database, recogniser: Recogniser, backend: Backend, probe: Evidence, false_accept: float, top: int | None
) -> list[dict[str, Any]]:
    """Segments with their `llr` and `decision`, best first: the `top` best, or else every match and `N_SHOWN`."""
    with one_thread_each():
        with suppress(store.ArchiveError):  # a read-only or full disk costs time, not answers
            store.save_sketches(archive, backend)
        with store.viewing(archive) as view:
            ids, screen = _scan(view, recogniser, backend, probe)
            if screen is None:
                return []
            best = _best(screen, recogniser, false_accept, top)
            found = [
                view.describe(int(ids[place])) | {"llr": round(llr, 3), "decision": "match" if is_match else "unknown"}
                for place, llr, is_match in best
            ]
    # Segments are stored as they finish, and ties must not depend on that.
    return sorted(found, key=lambda each: (-each["llr"], each["path"], each["talker"]))


def _scan(
    view: store.View, recogniser: Recogniser, backend: Backend, probe: Evidence
) -> tuple[Integers, Screen | None]:
    sketched = Probe(backend, probe)
    blocks = [
        (ids, sketches.cosines(sketched), sketches.quality.seconds, sketches.quality.narrow)
        for ids, sketches in view.sketches(backend)
    ]
    if not blocks:
        return np.arange(0), None
    ids, cosines, seconds, narrow = map(np.concatenate, zip(*blocks, strict=True))

    def evidence_at(places: Integers) -> list[list[Evidence]]:
        return [[view.evidence(segment)] for segment in ids[places].tolist()]

    return ids, Screen(recogniser, probe, cosines, Graded(Quality(seconds, narrow)), evidence_at)


def _best(
    screen: Screen, recogniser: Recogniser, false_accept: float, top: int | None
) -> list[tuple[int, float, bool]]:
    """Looks further for as long as there are matches in the lower half of what it has seen."""
    n_shown = n_best = top or N_SHOWN
    while True:
        scored = screen.best(n_best)
        best = [
            (int(scored.places[at]), float(scored.llrs[at]), scored.is_named(recogniser, at, false_accept))
            for at in scored.ranking()[:n_best]
        ]
        if top or n_best >= scored.n_voices or not any(is_match for *_, is_match in best[n_best // 2 :]):
            return best[:n_shown] + [each for each in best[n_shown:] if each[-1]]
        n_best *= _WIDENING
