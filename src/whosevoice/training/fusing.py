"""Fits a fusion's perceptron, and then its calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from whosevoice.errors import ModelError
from whosevoice.scoring.measures import Measures
from whosevoice.scoring.perceptron import MAX_PARTS, Perceptron, fit_perceptron
from whosevoice.systems import registry
from whosevoice.systems.fusion import Fusion
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import calibrating
from whosevoice.training.calibrating import Example, Trials, draw_trials, fit_to_trials

_MAX_TRIALS = 60_000


def unfitted(parts: Sequence[Recogniser], name: str, kind: str) -> Recogniser:
    """It can hear examples, but not score them."""
    taught = frozenset().union(*(part.taught for part in parts))
    return Recogniser(name, kind, Fusion(tuple(parts), Perceptron(np.empty(0))), None, taught)


def of_named(names: Sequence[str]) -> Recogniser:
    if not len(set(names)) == len(names) <= MAX_PARTS or not all(names):
        raise ModelError(f"{'+'.join(names)}: a fusion takes 2 to {MAX_PARTS} different systems")
    parts = [registry.load(name) for name in names]
    if uncalibrated := [part for part in parts if part.calibration is None]:
        raise ModelError(uncalibrated[0].calibration_advice)
    return unfitted(parts, "+".join(names), registry.FUSION)


def calibrate_parts(fusion: Fusion, examples: Sequence[Example]) -> Iterator[tuple[Recogniser, Measures | None]]:
    """Each part on its own share of the fusion's evidence. One that is calibrated already stays as it is."""
    heard = [fusion.by_part(each.versions) for each in examples]
    for index, part in enumerate(fusion.parts):
        own = [
            replace(each, versions=[version[index] for version in all_])
            for each, all_ in zip(examples, heard, strict=True)
        ]
        yield (part, None) if part.calibration else calibrating.calibrate(part, own, adapt=False)


def narrowed(example: Example, whole: Fusion, some: Fusion) -> Example:
    """What a fusion of only some of the parts would have heard."""
    return replace(example, versions=[some.join(whole.pieces(each)) for each in example.versions])


def calibrate(recogniser: Recogniser, examples: Sequence[Example]) -> tuple[Recogniser, Measures]:
    """The parts stay as they are. So few weights need no speakers held out."""
    fusion = recogniser.system
    assert isinstance(fusion, Fusion)
    kinds = [part.kind for part in fusion.parts]
    return fit(recogniser, draw_trials(fusion, examples, np.random.default_rng(0), kinds, fusion.part_llrs))


def fit(recogniser: Recogniser, trials: Trials) -> tuple[Recogniser, Measures]:
    """From trials that have each part's LLR."""
    assert isinstance(recogniser.system, Fusion)
    step = len(trials.scores) // _MAX_TRIALS + 1
    chosen = trials.is_target | (np.arange(len(trials.scores)) % step == 0)
    is_narrow = trials.first.narrow | trials.second.narrow
    perceptron = fit_perceptron(trials.scores[chosen], trials.is_target[chosen], is_narrow[chosen])
    fused = replace(recogniser, system=replace(recogniser.system, perceptron=perceptron))
    return fit_to_trials(fused, replace(trials, scores=perceptron.shares(trials.scores, is_narrow).sum(axis=1)))
