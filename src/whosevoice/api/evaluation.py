"""Scores and their key, to error measures and a report."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np

from whosevoice.api import lists
from whosevoice.api.results import Evaluation
from whosevoice.errors import FileError
from whosevoice.scoring import measures
from whosevoice.text import replacing
from whosevoice.types import Floats


def evaluate(scores: lists.PathLike, key: lists.PathLike, report: lists.PathLike | None = None) -> Evaluation:
    """Measures a score file against a labelled trial list. `report` is an HTML file to write."""
    trials = lists.read_trials(key)
    if trials[0].is_target is None:
        raise FileError(key, "its trials have no labels, so it cannot serve as a key")
    is_target = np.array([trial.is_target for trial in trials])
    if is_target.all() or not is_target.any():
        raise FileError(key, "it needs both target and non-target trials")
    llrs = _scores_in_order(scores, trials)
    ids: dict[str, int] = {}
    sides = np.reshape([ids.setdefault(name, len(ids)) for each in trials for name in each[:2]], (-1, 2))
    speakers = measures.infer_speakers(sides, is_target)
    distributions = measures.distributions(llrs, is_target)
    low, high = measures.intervals(llrs, is_target, speakers)
    intervals: dict[str, Any] = {
        f"{name}_interval": (value, getattr(high, name)) for name, value in asdict(low).items()
    }
    result = Evaluation(
        **asdict(distributions.measures()),
        **intervals,
        targets=int(is_target.sum()),
        non_targets=int((~is_target).sum()),
        speakers=len(np.unique(speakers[is_target])),
    )
    if report is not None:
        from whosevoice.scoring.report import render

        summary = (
            f"{result.targets:,} target and {result.non_targets:,} non-target trials from {os.fspath(key)}."
            f" Target trials link {result.speakers:,} speakers; the intervals come from resampling them."
        )
        page = render(f"Evaluation of {os.fspath(scores)}", summary, distributions, low, high)
        with replacing(report, inputs=[scores, key]) as file:
            file.write(page.encode(errors="backslashreplace"))
    return result


def _scores_in_order(path: lists.PathLike, trials: list[lists.Trial]) -> Floats:
    by_pair: dict[tuple[str, str], float] = {}
    for first, second, score in lists.read_scores(path):
        if by_pair.setdefault(_pair(first, second), score) != score:
            raise FileError(path, f"it has two different scores for {first} {second}")
    llrs = np.array([by_pair.get(_pair(first, second), np.nan) for first, second, _ in trials])
    if len(missing := np.flatnonzero(np.isnan(llrs))):
        example = " ".join(trials[missing[0]][:2])
        raise FileError(path, f"it has no score for {len(missing)} of the key's trials, such as {example}")
    return llrs


def _pair(first: str, second: str) -> tuple[str, str]:
    return first.replace("\\", "/"), second.replace("\\", "/")
