"""Recordings against each other, with no gallery: one pair, a trial list, or vectors for other tools."""

import logging
import os
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from whosevoice.api import inputs, lists
from whosevoice.api.answers import decide, verdict
from whosevoice.api.inputs import Pick, PickOptions, or_failure, raising
from whosevoice.api.results import Failure, Score, Verdict
from whosevoice.api.trials import SIDES, ScoredTrial, Trial, format_scores, read_trials
from whosevoice.errors import Error, FileError, ModelError
from whosevoice.media.sources import STANDARD_INPUT, Source, is_pipe, open_content
from whosevoice.parallel import ordered_map
from whosevoice.progress import Progress, counted, ignore_progress
from whosevoice.scoring.backend import unit_length
from whosevoice.scoring.decisions import FALSE_ACCEPT, check_rate
from whosevoice.systems import registry
from whosevoice.systems.recogniser import Recogniser
from whosevoice.text import replacing
from whosevoice.types import Evidence, Floats

System = str | os.PathLike[str] | Recogniser | None

log = logging.getLogger("whosevoice")


@dataclass(frozen=True, eq=False)
class Embedding:
    """A network's vector for one file, at unit length. Cosines of these are not calibrated."""

    file: str
    speech_seconds: float
    band: str
    vector: Floats


def compare(
    first: Source,
    second: Source,
    *,
    system: System = None,
    false_accept: float = FALSE_ACCEPT,
    picks: tuple[Pick, Pick] | None = None,
    jobs: int | None = None,
    **pick: Unpack[PickOptions],
) -> Verdict:
    """Whether two recordings hold one voice. `picks` chooses on each side, and keywords on both."""
    check_rate(false_accept)
    if picks and pick:
        raise Error("give either picks or keywords that pick a voice, not both")
    recogniser = registry.load(system)
    recogniser.warn_if_uncalibrated()
    is_one_pipe = all(isinstance(each, str) and each == STANDARD_INPUT for each in (first, second))
    files = [open_content(STANDARD_INPUT)] * 2 if is_one_pipe else [first, second]
    sides = zip(files, picks or (Pick(**pick),) * 2, strict=True)
    a, b = ordered_map(lambda side: inputs.hear_person(recogniser, *side).evidence, sides, jobs)
    return verdict(recogniser, [a], b, false_accept)


def embed(
    *files: Source, system: System = None, jobs: int | None = None, **pick: Unpack[PickOptions]
) -> list[Embedding]:
    """One vector for each file."""
    return list(raising(embed_each(files, system=system, jobs=jobs, **pick)))


def embed_each(
    files: Iterable[Source],
    output: lists.PathLike | None = None,
    *,
    system: System = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
    **pick: Unpack[PickOptions],
) -> Iterator[Embedding | Failure]:
    """Goes on past bad files. `output` is an `.npz` file of the vectors, keyed by path as given.

    Bytes and samples have no path, so they are numbered: `<samples>`, `<samples>-2`.
    """
    recogniser, picked, work = registry.load(system), Pick(**pick), inputs.expand(files)

    def embed_one(file: Source) -> Embedding:
        heard = inputs.enough(inputs.hear_source(recogniser, file, picked))
        evidence = heard.evidence
        if evidence.values.ndim != 1:
            raise ModelError(f"{recogniser.name} compares recordings frame by frame, and has no vector for one")
        return Embedding(heard.recording.file, evidence.speech_seconds, evidence.band, unit_length(evidence.values))

    results = counted(ordered_map(or_failure(embed_one), work, jobs), len(work), "Embedding", progress)
    if output is None:
        yield from results
        return
    # `numpy.savez` would hold every vector at once, and mistakes a file called "file" for its own argument.
    with suppress(_NoVector), replacing(output, inputs=work) as binary, zipfile.ZipFile(binary, "w") as archive:
        repeats = Counter[str]()
        for source, result in zip(work, results, strict=True):
            if isinstance(result, Embedding):
                repeats[key := result.file.encode(errors="backslashreplace").decode()] += 1
                if repeats[key] == 1 or isinstance(source, bytes | tuple):
                    with archive.open(f"{key}-{repeats[key]}.npy" if repeats[key] > 1 else f"{key}.npy", "w") as member:
                        np.save(member, result.vector)
            yield result
        if work and not repeats:
            raise _NoVector


class _NoVector(Exception):
    """Leaves an earlier output in place."""


def score(
    trials: lists.PathLike,
    enroll: lists.PathLike | None = None,
    *,
    system: System = None,
    false_accept: float = FALSE_ACCEPT,
    jobs: int | None = None,
    **pick: Unpack[PickOptions],
) -> list[Score]:
    """The LLR of each trial, in order. With `enroll`, the first side of a trial names one of its speakers."""
    return list(raising(score_each(trials, enroll, system=system, false_accept=false_accept, jobs=jobs, **pick)))


def score_each(
    trials: lists.PathLike,
    enroll: lists.PathLike | None = None,
    output: lists.PathLike | None = None,
    *,
    system: System = None,
    false_accept: float = FALSE_ACCEPT,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
    **pick: Unpack[PickOptions],
) -> Iterator[Score | Failure]:
    """First a `Failure` for each bad file, then every score. Trials with no evidence on a side score 0."""
    check_rate(false_accept)
    rows = read_trials(trials)
    seconds = {(name, side): (lists.beside(trials, name), side) for name, side in {(r.second, r.side) for r in rows}}
    firsts = _first_sides(trials, enroll, {row.first for row in rows})
    recogniser, picked = registry.load(system), Pick(**pick)
    if recogniser.calibration is None:
        raise ModelError(recogniser.calibration_advice)
    sources = sorted({*seconds.values(), *((path, "") for paths in firsts.values() for path in paths)})

    def hear(source: tuple[str, str]) -> Evidence:
        path, side = source
        own = replace(picked, channel=SIDES.index(side)) if side else picked
        return inputs.hear_source(recogniser, path, own).evidence

    with replacing(output or os.devnull, inputs=[trials, enroll, *(path for path, _ in sources)]) as file:
        heard: dict[tuple[str, str], Evidence] = {}
        bad: set[str] = set()
        results = counted(ordered_map(or_failure(hear), sources, jobs), len(sources), "Listening", progress)
        for (path, side), result in zip(sources, results, strict=True):
            if isinstance(result, Failure):
                bad.add(path)
                yield result
            elif result.is_enough:
                heard[path, side] = result
            else:
                log.warning("%s: too little speech%s", path, side and f" on side {side}")
        _warn_if_fitted_to(recogniser, {path for path, _ in heard})
        enrolled = {name: [heard[path, ""] for path in paths if (path, "") in heard] for name, paths in firsts.items()}
        probes = {second: heard[source] for second, source in seconds.items() if source in heard}
        llrs = _score_trials(recogniser, rows, enrolled, probes, jobs).tolist()
        scores = [ScoredTrial(r.first, r.second, round(llr, 4), r.side) for r, llr in zip(rows, llrs, strict=True)]
        file.write(format_scores(scores).encode())
    rule = recogniser.rule(false_accept)
    for each, llr in zip(scores, llrs, strict=True):
        second = each.second, each.side
        if enrolled[each.first] and second in probes:
            yield Score(each.first, each.second, each.score, decide(round(llr, 3), rule), each.side or None)
        else:
            is_bad = not bad.isdisjoint([*firsts[each.first], seconds[second][0]])
            yield Score(each.first, each.second, each.score, None if is_bad else "too-little-speech", each.side or None)


def _warn_if_fitted_to(recogniser: Recogniser, paths: set[str]) -> None:
    if (known := recogniser.taught | recogniser.calibrated_on) and (
        n_known := sum(lists.digest_of(path) in known for path in paths if not is_pipe(path))
    ):
        log.warning(
            "%s was trained or calibrated on %d of these %d recordings, so their scores flatter it",
            *(recogniser.name, n_known, len(paths)),
        )


def _first_sides(trials: lists.PathLike, enroll: lists.PathLike | None, names: set[str]) -> dict[str, list[str]]:
    if enroll is None:
        sides = {name: [lists.beside(trials, name)] for name in names}
        if not any(os.path.exists(side[0]) for side in sides.values()):  # noqa: PTH110 (never raises)
            cause = f"its first column holds no file that exists, such as {min(names)!r}"
            raise FileError(trials, f"{cause}; paths are relative to the list, and speakers' names need --enroll")
        return sides
    paths: dict[str, dict[str, None]] = {}
    for row in lists.read_speakers(enroll):
        paths.setdefault(row.speaker, {})[row.path] = None
    sides = {name: list(paths.get(unicodedata.normalize("NFC", name), ())) for name in names}
    if missing := sorted(name for name, side in sides.items() if not side):
        raise FileError(trials, f"{missing[0]!r} is not a speaker in {os.fspath(enroll)}")
    return sides


def _score_trials(
    recogniser: Recogniser,
    rows: list[Trial],
    enrolled: dict[str, list[Evidence]],
    probes: dict[tuple[str, str], Evidence],
    jobs: int | None,
) -> Floats:
    by_first: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        if enrolled[row.first] and (row.second, row.side) in probes:
            by_first.setdefault(row.first, []).append(index)

    def score_against(first: str) -> Floats:
        voiceprints = recogniser.voiceprints([enrolled[first]])
        return recogniser.llrs(voiceprints, [probes[rows[at].second, rows[at].side] for at in by_first[first]])[:, 0]

    llrs = np.zeros(len(rows))
    for indices, scores in zip(by_first.values(), ordered_map(score_against, by_first, jobs), strict=True):
        llrs[indices] = scores
    return llrs
