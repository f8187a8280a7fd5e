"""A system's back end, fusion, cohort and likelihood ratios, fitted to the user's own recordings."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from whosevoice.api import lists
from whosevoice.api.examples import as_sources, check_enough, digests_of, having_learnt, new_to, read_enough, session_of
from whosevoice.api.lists import Labelled
from whosevoice.api.results import SavedSystem
from whosevoice.errors import Error, FileError
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, ignore_progress
from whosevoice.scoring import normalisation
from whosevoice.scoring.measures import Measures
from whosevoice.systems import registry
from whosevoice.systems.catalogue import PHRASE_SYSTEMS
from whosevoice.systems.classical.system import Classical
from whosevoice.systems.fusion import Fusion
from whosevoice.systems.normalised import Normalised
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import calibrating, classifiers, fusing
from whosevoice.training.calibration_sets import CalibrationSet, Extractor, repeated_speakers

_LEAST_COHORT_SPEAKERS = 6

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Fitted:
    recogniser: Recogniser
    measures: Measures
    speakers: Sequence[str]
    """That of each recording used."""

    def save(self, output: lists.PathLike) -> SavedSystem:
        registry.save(self.recogniser, output)
        counts = len(set(self.speakers)), len(self.speakers)
        return SavedSystem(os.fspath(output), self.recogniser.name, *counts, self.measures.eer, self.measures.cllr)


@dataclass(frozen=True)
class Fitter:
    """`data` is named in errors."""

    data: lists.PathLike
    jobs: int | None
    progress: Progress

    def extract(self, recogniser: Recogniser, rows: Sequence[Labelled]) -> CalibrationSet:
        found = Extractor(recogniser.extract, self.jobs, self.progress).calibration_set(as_sources(rows))
        check_enough(self.data, [(each.speaker, each.session) for each in found.examples])
        return found

    def calibrate(self, recogniser: Recogniser, rows: Sequence[Labelled]) -> Fitted:
        recogniser = replace(recogniser, calibration=None, calibrated_on=digests_of(rows), reference=())
        if recogniser.kind in PHRASE_SYSTEMS:
            return self._calibrate_phrases(recogniser, rows)
        return self.fit(recogniser, self.extract(recogniser, rows))

    def fit(self, recogniser: Recogniser, population: CalibrationSet) -> Fitted:
        fitted = calibrating.calibrate_with_back_end(recogniser, population)
        return Fitted(*fitted, [each.speaker for each in population.examples])

    def normalise(self, recogniser: Recogniser, method: str, rows: Sequence[Labelled]) -> Fitted:
        """Half the speakers become the cohort, and the rest calibrate, since no cohort may hold a test speaker."""
        repeated = repeated_speakers([session_of(row) for row in rows])
        speakers = {row.speaker for row in rows}
        tested = set(repeated[: max(len(speakers) // 2, calibrating.MIN_SPEAKERS)])
        cohort = [row for row in rows if row.speaker not in tested]
        strangers = Extractor(recogniser.extract, self.jobs, self.progress).examples(as_sources(cohort))
        if len({each.speaker for each in strangers}) < _LEAST_COHORT_SPEAKERS:
            needed = 2 * _LEAST_COHORT_SPEAKERS
            raise FileError(self.data, f"normalising needs speech of {needed} speakers or more: half become the cohort")
        system = recogniser.system.system if isinstance(recogniser.system, Normalised) else recogniser.system
        if isinstance(system, Fusion) and recogniser.calibration is None:
            system = self.fit(recogniser, self.extract(recogniser, rows)).recogniser.system
        elif isinstance(system, Classical):
            system = replace(system, norm=None)
        normalised = Normalised.among(system, method, *calibrating.labelled_evidence(strangers))
        recogniser = having_learnt(replace(recogniser, system=normalised), cohort)
        fitted = self.calibrate(recogniser, [row for row in rows if row.speaker in tested])
        return replace(fitted, speakers=[*fitted.speakers, *(each.speaker for each in strangers)])

    def _calibrate_phrases(self, recogniser: Recogniser, rows: Sequence[Labelled]) -> Fitted:
        from whosevoice.training import phrases  # loads Numba

        if len(rows) > phrases.MAX_RECORDINGS:
            raise FileError(self.data, f"{recogniser.name} calibrates on at most {phrases.MAX_RECORDINGS} recordings")
        takes = as_sources(rows)
        wordings = list(ordered_map(phrases.wording_of, takes, self.jobs))
        for take, wording in zip(takes, wordings, strict=True):
            if wording is None:
                log.warning("%s: too little speech, so it is left out", take.name)
        takes = [take for take, wording in zip(takes, wordings, strict=True) if wording is not None]
        if not (shared := phrases.shared_phrases(takes, [each for each in wordings if each is not None])):
            raise FileError(
                self.data,
                f"{recogniser.name} needs a phrase that at least {calibrating.MIN_SPEAKERS} speakers each say in two"
                " or more recordings, and none was found; an impostor is someone else who says the same words",
            )
        extractor = Extractor(recogniser.extract, self.jobs, self.progress, versions=phrases.versions, crops=False)
        found = [extractor.calibration_set(each, seed=number) for number, each in enumerate(shared)]
        speakers = [each.speaker for phrase in found for each in phrase.examples]
        return Fitted(*calibrating.calibrate(recogniser, found), speakers)


def calibrate(
    data: lists.PathLike,
    output: lists.PathLike,
    *,
    system: str | os.PathLike[str] | None = None,
    norm: str | None = None,
    reduce: str | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> SavedSystem:
    """Fits a system's back end and likelihood ratios to labelled recordings, and saves it in a new folder.

    Systems joined by `+` are fused. `norm` is `z`, `t`, `zt`, `adaptive-t` or `s`, with a cohort from `data`.
    `reduce` is a classifier's chain of reduction steps, such as `edit,condense`.
    """
    registry.check_new_folder(output)
    check_norm(norm)
    rows, fitter, name = read_enough(data), Fitter(data, jobs, progress), registry.chosen_name(system)
    recogniser = fusing.of_named(name.split("+")) if name and registry.names_a_fusion(name) else registry.load(name)
    registry.check_chosen(recogniser, output)
    if reduce is not None:
        recogniser = classifiers.configure(recogniser, reduce)
    new = new_to(recogniser, rows, data)
    return (fitter.normalise(recogniser, norm, new) if norm else fitter.calibrate(recogniser, new)).save(output)


def check_norm(norm: str | None) -> None:
    if norm is not None and norm not in normalisation.METHODS:
        raise Error(f"{norm}: no such normalisation; choose from {', '.join(normalisation.METHODS)}")
