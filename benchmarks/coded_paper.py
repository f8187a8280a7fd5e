"""Reruns the experiments of the paper on DTW in the G.729 coded domain: python -m benchmarks.coded_paper DATA

The paper's own methods are used bare: every frame, pauses included, with no learnt metric and no normalisation.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.pass_phrases import TESTS, Takes, accuracy, eer, own_voice, print_table, print_target, timed
from whosevoice.features import g729
from whosevoice.features.codec_frames import Block, thin
from whosevoice.features.mfcc import mfcc
from whosevoice.learning import dtw, mixture
from whosevoice.media.recording import Recording
from whosevoice.parallel import one_thread_each
from whosevoice.types import FRAMES_PER_SECOND, Floats

LENGTHS = range(10, 61, 5)
PAPER_FRAMES, PAPER_THRESHOLD, N_COMPONENTS = 64, 0.3, 64
HALF_TAKE = 5 * FRAMES_PER_SECOND
BAND_SECONDS = 1
N_SLOW_TAKES = 3
N_TIMED_TAKES, N_TIMED_TEMPLATES = 5, 10

FEATURES: dict[str, Callable[[Recording], Floats]] = {
    "fields": lambda recording: Block(recording.bitstream).fields(),
    "fields and gains": lambda recording: g729.raw_fields(recording.bitstream, gains=True, scaled=True),
    "LSF, LPC and LPCC": lambda recording: Block(recording.bitstream).lsf(),
}


def describe(takes: Takes, name: str) -> tuple[Floats, Floats]:
    """Templates as [speaker, frame, feature], and tests as [take, speaker, frame, feature]."""
    frames = np.array([[FEATURES[name](each) for each in takes(take)] for take in (1, *TESTS)])
    if not name.startswith("fields"):
        frames /= frames[0].std(axis=(0, 1))  # or the LPC would outweigh the rest
    return frames[0], frames[1:]


def lengthen(templates: Floats, tests: Floats, n_rows: int) -> tuple[Floats, Floats]:
    """Each test goes on with the takes after it, and the template is repeated to match."""
    n_takes = -(-n_rows // templates.shape[1])
    joined = np.concatenate([np.roll(tests, -step, axis=0) for step in range(n_takes)], axis=2)
    return np.tile(templates, (1, n_takes, 1))[:, :n_rows], joined[:, :, :n_rows]


def each_sequence(reduce: Callable[[Floats], Floats], sequences: Floats) -> Floats:
    reduced = np.array([reduce(each) for each in sequences.reshape(-1, *sequences.shape[-2:])])
    return reduced.reshape(*sequences.shape[:-2], *reduced.shape[1:])


def warp(templates: Floats, tests: Floats, band: float | None = None) -> Floats:
    """[n_tests, n_speakers] of distances."""
    return np.array([dtw.distances(test, templates, band) for test in tests.reshape(-1, *tests.shape[-2:])])


def warp_averages(templates: Floats, tests: Floats) -> Floats:
    return warp(*(each_sequence(partial(dtw.shrink, length=PAPER_FRAMES), each) for each in (templates, tests)))


def warp_samples(templates: Floats, tests: Floats) -> Floats:
    chosen = np.linspace(0, templates.shape[1] - 1, PAPER_FRAMES).round().astype(int)
    return warp(templates[:, chosen], tests[..., chosen, :])


def warp_blocks(templates: Floats, tests: Floats) -> Floats:
    blocks = (slice(at, at + PAPER_FRAMES) for at in range(0, templates.shape[1] - PAPER_FRAMES + 1, PAPER_FRAMES))
    return np.mean([warp(templates[:, block], tests[..., block, :]) for block in blocks], axis=0)


READINGS = {
    "every frame": partial(warp, band=0.2),
    "64 averages": warp_averages,
    "64 sampled frames": warp_samples,
    "blocks of 64 frames": warp_blocks,
}


def fit_mixtures(templates: Floats) -> list[mixture.Mixture]:
    """One for each speaker, by plain EM on the template."""
    floor = templates.var(axis=(0, 1)) / 100
    return [mixture.fit(template, N_COMPONENTS, variance_floor=floor) for template in templates]


def errors_by_length(templates: Floats, tests: Floats) -> list[list[float]]:
    """[length, method]. Averages and likelihoods add up, so each is taken once and then joined."""
    frames = tests.reshape(-1, tests.shape[-1])
    likelihoods = [each.log_likelihoods(frames).reshape(-1, HALF_TAKE).sum(axis=1) for each in fit_mixtures(templates)]
    halves = np.transpose(likelihoods).reshape(*tests.shape[:2], -1, len(templates))
    tenths = [each_sequence(partial(thin, n_averaged=10), each) for each in (templates, tests)]
    errors = []
    for seconds in LENGTHS:
        joined = lengthen(*tenths, 10 * seconds)
        summed = lengthen(halves[0], halves, seconds // 5)[1].sum(axis=2).reshape(-1, len(templates))
        scores = (-warp_averages(*joined), -warp(*joined, BAND_SECONDS / seconds), summed)
        errors.append([1 - accuracy(each) for each in scores])
    return errors


def print_lengths(described: dict[str, tuple[Floats, Floats]]) -> None:
    methods = ("DTW, 64 averages", "DTW, 100 ms averages", "GMM-64")
    rows = [
        (f"{name}: {method}", *(f"{100 * error:.1f}" for error in errors))
        for name, sides in described.items()
        for method, errors in zip(methods, np.transpose(errors_by_length(*sides)), strict=True)
    ]
    print_table("Errors in 270 tests, in per cent", ("Features and method", *(f"{each} s" for each in LENGTHS)), rows)


def print_readings(described: dict[str, tuple[Floats, Floats]]) -> None:
    readings, thresholds = [], []
    for name, (templates, tests) in described.items():
        found = {reading: run(templates, tests[:N_SLOW_TAKES]) for reading, run in READINGS.items()}
        readings.append((name, *(f"{1 - accuracy(-each):.1%}" for each in found.values())))
        if name == "fields":
            thresholds = [(reading, *threshold_cells(each)) for reading, each in found.items()]
    print_table("Errors under each reading of 64 frames, 90 tests of 10 s", ("Features", *READINGS), readings)
    header = ("Reading", "Mean distance, same", "Others", "Missed at 0.3", "Accepted at 0.3", "EER", "Its threshold")
    print_table("The threshold, on the seven fields", header, thresholds)


def threshold_cells(distances: Floats) -> list[str]:
    same, others, rate = distances[own_voice(distances)], distances[~own_voice(distances)], eer(-distances)
    shares = (np.mean(same >= PAPER_THRESHOLD), np.mean(others < PAPER_THRESHOLD), rate)
    means = [f"{same.mean():.3f}", f"{others.mean():.3f}"]
    return [*means, *(f"{share:.1%}" for share in shares), f"{np.quantile(others, rate):.3f}"]


def least_seconds(work: Callable[[], object]) -> float:
    return min(timed(work)[1] for _ in range(2))


def print_times(takes: Takes) -> None:
    """Decoding is FFmpeg's. The same 25 minutes go through each route, and 30 tests meet 10 templates."""
    recordings = [each for take in range(1, N_TIMED_TAKES + 1) for each in takes(take)]
    speech_seconds = sum(len(each.bitstream.kinds) for each in recordings) / FRAMES_PER_SECOND
    rows = []
    for name, extract in [*FEATURES.items(), ("decoding, then 19 MFCC", mfcc)]:
        extraction = least_seconds(lambda extract=extract: [extract(each) for each in recordings])
        templates, tests = (np.array([extract(each) for each in takes(take)]) for take in (1, 2))
        templates = templates[:N_TIMED_TEMPLATES]
        mixtures = fit_mixtures(templates)
        methods = (
            partial(warp_averages, templates, tests),
            partial(READINGS["every frame"], templates, tests),
            partial(likelihoods_of, mixtures, tests),
        )
        milliseconds = [1000 * extraction / len(recordings), *(1000 * least_seconds(f) / len(tests) for f in methods)]
        rows.append((name, f"{speech_seconds / extraction:,.0f}", *(f"{each:.2f}" for each in milliseconds)))
    header = ("Features", "Extraction, times real time", "Extraction", "DTW, 64 averages", "DTW, every frame", "GMM-64")
    print_table("CPU milliseconds for a test of 10 s against 10 templates", header, rows)


def likelihoods_of(mixtures: list[mixture.Mixture], tests: Floats) -> Floats:
    return np.array([[each.log_likelihoods(test).mean() for each in mixtures] for test in tests])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds phrases/")
    takes = Takes(parser.parse_args().data)
    with one_thread_each():
        described = {name: describe(takes, name) for name in FEATURES}
        print_lengths(described)
        print_readings(described)
        print_times(takes)
        print_target(takes)


if __name__ == "__main__":
    main()
