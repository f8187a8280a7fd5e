"""Scores and their key, to error measures and a report."""

import logging
import os
from dataclasses import asdict
from typing import Any

import numpy as np

from whosevoice.api import trial_speakers
from whosevoice.api.lists import PathLike
from whosevoice.api.results import Evaluation
from whosevoice.api.trials import Trial, read_scores, read_trials
from whosevoice.errors import FileError
from whosevoice.scoring import measures
from whosevoice.text import replacing
from whosevoice.types import Floats

_FEW_SPEAKERS = 10

log = logging.getLogger("whosevoice")


def evaluate(
    scores: PathLike, key: PathLike, report: PathLike | None = None, *, speakers: PathLike | None = None
) -> Evaluation:
    """Measures a score file against a labelled trial list. `report` is an HTML file to write.

    `speakers` is a table of each recording's speaker, for the intervals. Without it they are inferred from the key.
    """
    trials = read_trials(key)
    for at, each in enumerate(trials):
        if "\\" in each.first or "\\" in each.second:
            trials[at] = each._replace(first=_slashed(each.first), second=_slashed(each.second))
    if trials[0].is_target is None:
        raise FileError(key, "its trials have no labels, so it cannot serve as a key")
    is_target = np.array([trial.is_target for trial in trials])
    if is_target.all() or not is_target.any():
        raise FileError(key, "it needs both target and non-target trials")
    llrs = _scores_in_order(scores, trials)
    if speakers is None:
        people = trial_speakers.from_key(trials, key, is_target)
    else:
        people = trial_speakers.from_table(trials, key, speakers)
    caution = ""
    if people.count < _FEW_SPEAKERS:
        log.warning(caution := f"With fewer than {_FEW_SPEAKERS} speakers, the intervals are too narrow.")
    distributions = measures.distributions(llrs, is_target)
    low, high = measures.intervals(llrs, is_target, people.numbers)
    intervals: dict[str, Any] = {
        f"{name}_interval": (value, getattr(high, name)) for name, value in asdict(low).items()
    }
    result = Evaluation(
        **asdict(distributions.measures()),
        **intervals,
        targets=int(is_target.sum()),
        non_targets=int((~is_target).sum()),
        speakers=people.count,
    )
    if report is not None:
        from whosevoice.scoring.report import render

        summary = (
            f"{result.targets:,} target and {result.non_targets:,} non-target trials from {os.fspath(key)}."
            f" The intervals come from resampling {result.speakers:,} speakers; {people.basis}. {caution}"
        )
        page = render(f"Evaluation of {os.fspath(scores)}", summary, distributions, low, high)
        with replacing(report, inputs=[scores, key, speakers]) as file:
            file.write(page.encode(errors="backslashreplace"))
    return result


def _scores_in_order(path: PathLike, trials: list[Trial]) -> Floats:
    """Where only one of the files has sides, they are ignored, so long as no pair is tried on both."""
    scored = read_scores(path)
    has_sides = any(each.side for each in trials)
    by_side = has_sides and any(each.side for each in scored)
    if has_sides and not by_side:
        sides: dict[tuple[str, str], str] = {}
        for first, second, _, side in trials:
            if sides.setdefault((first, second), side) != side:
                raise FileError(path, f"it has no side column, but the key has both sides of {first} {second}")
    by_trial: dict[str, float] = {}
    for first, second, score, side in scored:
        if by_trial.setdefault(_slashed(f"{first}\0{second}\0{side * by_side}"), score) != score:
            remedy = "; the key needs a side column too" if side and not by_side else ""
            raise FileError(path, f"it has two different scores for {first} {second}{remedy}")
    llrs = np.array([by_trial.get(f"{a}\0{b}\0{side * by_side}", np.nan) for a, b, _, side in trials])
    if len(missing := np.flatnonzero(np.isnan(llrs))):
        first, second, _, side = trials[missing[0]]
        cause = f"it has no score for {len(missing)} of the key's trials, such as {first} {second} {side}"
        raise FileError(path, cause.rstrip())
    return llrs


def _slashed(name: str) -> str:
    return name.replace("\\", "/")
