"""One voice against every segment of an archive."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from whosevoice.archive import store
from whosevoice.archive.screening import Scorer, Subset, sample_places
from whosevoice.archive.sketches import Probe
from whosevoice.gallery.database import Database
from whosevoice.parallel import one_thread_each
from whosevoice.scoring.backend import Backend
from whosevoice.scoring.quality import Quality
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence, Integers

N_SHOWN = 20
_WIDENING = 4


def rank(
    archive: Database, recogniser: Recogniser, backend: Backend, probe: Evidence, false_accept: float, top: int | None
) -> list[dict[str, Any]]:
    """Segments with their answers, best first: the `top` best, or else every match and `N_SHOWN`."""
    with one_thread_each():
        with suppress(store.ArchiveError):  # a read-only or full disk costs time, not answers
            store.save_sketches(archive, backend)
        with store.viewing(archive) as view:
            found = _search(view, recogniser, backend, probe, false_accept, top)
    # Segments are stored as they finish, and ties must not depend on that.
    return sorted(found, key=lambda each: (-each["llr"], each["path"], each["talker"]))


def _search(
    view: store.View, recogniser: Recogniser, backend: Backend, probe: Evidence, false_accept: float, top: int | None
) -> list[dict[str, Any]]:
    """Looks further for as long as there are matches in the lower half of what it has seen."""
    sketched = Probe(backend, probe)
    blocks, columns = [], []
    for own_ids, each in view.sketches(backend):
        blocks.append(replace(each, codes=each.codes[:0].copy()))  # the codes are most of an archive's size
        columns.append((own_ids, each.cosines(sketched), each.narrow, each.steps))
    if not blocks:
        return []
    ids, cosines, narrow, steps = map(np.concatenate, zip(*columns, strict=True))
    starts = np.cumsum([0] + [len(each.steps) for each in blocks[:-1]])

    def quality_at(places: Integers) -> Quality:
        by_block = zip(blocks, np.split(places, np.searchsorted(places, starts[1:])), starts, strict=True)
        return Quality.join([each.quality(own - start) for each, own, start in by_block])

    def voices_at(places: Integers) -> Subset:
        return Subset(recogniser.voiceprints([[view.evidence(segment)] for segment in ids[places].tolist()]), places)

    # A step's low bits follow from the voice alone, whereas its id depends on the order of indexing.
    scorer = Scorer(recogniser, voices_at(sample_places(steps)), are_named=False)
    rule, n_shown, n_best = recogniser.rule(false_accept, len(ids)), top or N_SHOWN, max(top or 0, N_SHOWN)
    while True:
        best = scorer.best(probe, voices_at(scorer.shortlist(probe, cosines, narrow, quality_at, n_best)), n_best)
        if top or n_best >= len(ids) or not any(rule.accepts(each.llr) for each in best[n_best // 2 :]):
            break
        n_best *= _WIDENING
    return [
        view.describe(int(ids[each.place]))
        | {"llr": each.llr, "decision": "match" if rule.accepts(each.llr) else "unknown"}
        | {"threshold": rule.threshold, "possible": rule.is_possible(each.llr)}
        for order, each in enumerate(best)
        if order < n_shown or (not top and rule.accepts(each.llr))
    ]
