"""Systems trained from nothing on the user's own recordings."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from whosevoice.api import lists
from whosevoice.api.examples import (
    as_item,
    digests_of,
    having_learnt,
    read_enough,
    read_samples,
    read_transcript,
    session_of,
)
from whosevoice.api.fitting import Fitted, Fitter, calibrate, check_norm
from whosevoice.api.lists import Labelled
from whosevoice.api.results import SavedSystem
from whosevoice.errors import Error, FileError, ModelError
from whosevoice.parallel import count_cores, ordered_map
from whosevoice.progress import Progress, ignore_progress
from whosevoice.systems import registry
from whosevoice.systems.catalogue import CLASSICAL_SYSTEMS, CLASSIFIERS, SMALL_NETWORKS
from whosevoice.systems.fusion import Fusion
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import calibrating, fusing
from whosevoice.training.calibration_sets import repeated_speakers
from whosevoice.training.classical.background import Background
from whosevoice.training.classical.trainer import MITLL_PARTS, TooFewWords, Trainer, preset_of

_OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(SMALL_NETWORKS, ("steps",)),
    **{name: ("preset", "components", *["norm"] * ("svm" not in name)) for name in (*CLASSICAL_SYSTEMS, "mitll")},
    **dict.fromkeys(CLASSIFIERS, ("reduce", "norm")),
}
_HELD_OUT_EVERY, _MAX_HELD_OUT = 4, 150
_MAX_CALIBRATING_RECORDINGS = 2000


def train(
    system: str,
    data: lists.PathLike,
    output: lists.PathLike,
    *,
    steps: int | None = None,
    preset: str | None = None,
    components: int | None = None,
    norm: str | None = None,
    reduce: str | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> SavedSystem:
    """Trains a system on most of the speakers, and calibrates it on the others.

    `steps` is for networks. `preset` (`best` or `paper`), `components` and `norm` are for the Lincoln Laboratory
    systems and their kin. Classifiers are fitted to each gallery, so for them this is `calibrate`.
    """
    if system not in _OPTIONS:
        raise ModelError(f"{system}: only {', '.join(_OPTIONS)} can be trained; `calibrate` fits any system's back end")
    given = {"steps": steps, "preset": preset, "components": components, "norm": norm, "reduce": reduce}
    if unused := [name for name, value in given.items() if value is not None and name not in _OPTIONS[system]]:
        raise Error(f"--{unused[0]} does not apply to {system}")
    if system in CLASSIFIERS:
        return calibrate(data, output, system=system, norm=norm, reduce=reduce, jobs=jobs, progress=progress)
    registry.check_new_folder(output)
    check_norm(norm)
    rows, fitter = read_enough(data), Fitter(data, jobs, progress)
    taught, held_out = _split(rows, data)
    if system in SMALL_NETWORKS:
        fitted = fitter.calibrate(_train_network(system, taught, steps, jobs, progress), held_out)
    else:
        background = Background([as_item(row) for row in taught], (), jobs, progress)
        trainer = Trainer(background, preset_of(preset, components, norm))
        if system == "mitll":
            fitted = _train_mitll(trainer, fitter, held_out)
        else:
            fitted = fitter.calibrate(trainer.train(system), held_out)
    speakers = [row.speaker for row in (*taught, *held_out)]
    return Fitted(having_learnt(fitted.recogniser, taught), fitted.measures, speakers).save(output)


def _split(rows: Sequence[Labelled], data: lists.PathLike) -> tuple[list[Labelled], list[Labelled]]:
    """In a random order, as lists are often sorted by gender or by place."""
    rng = random.Random(0)
    repeated = repeated_speakers([session_of(row) for row in rows])
    n_held_out = min(max(len(repeated) // _HELD_OUT_EVERY, calibrating.MIN_SPEAKERS), _MAX_HELD_OUT)
    chosen, shuffled = set(rng.sample(repeated, n_held_out)), rng.sample(rows, len(rows))
    taught = [row for row in shuffled if row.speaker not in chosen]
    if len({row.speaker for row in taught}) < 2:
        raise FileError(data, f"training needs two speakers or more besides the {n_held_out} kept to calibrate")
    return taught, [row for row in shuffled if row.speaker in chosen][:_MAX_CALIBRATING_RECORDINGS]


def _train_network(
    system: str, rows: Sequence[Labelled], steps: int | None, jobs: int | None, progress: Progress
) -> Recogniser:
    try:
        from whosevoice.training.back_ends import with_back_end
        from whosevoice.training.speakers import train_system
    except ModuleNotFoundError as error:
        raise ModelError(f'training needs {error.name}; in a checkout, run: pip install ".[train]"') from None
    speech = list(zip((row.speaker for row in rows), ordered_map(read_samples, rows, jobs), strict=True))
    network = train_system(system, speech, [], steps, count_cores(jobs), progress)
    return Recogniser(system, system, with_back_end(network, speech, jobs, progress), None)


def _train_mitll(trainer: Trainer, fitter: Fitter, held_out: Sequence[Labelled]) -> Fitted:
    """A fusion takes words only from transcripts. With too few to learn from, the shipped idiolect stays."""
    parts = [trainer.train(name) for name in MITLL_PARTS[:-1]] + [registry.load("idiolect")]
    if all(map(read_transcript, held_out)):
        with suppress(TooFewWords):
            parts[-1] = trainer.train("idiolect")
    whole = fusing.unfitted(parts, "mitll", "mitll")
    population = fitter.extract(whole, held_out)
    assert isinstance(whole.system, Fusion)
    calibrated = [part for part, _ in fusing.calibrate_parts(whole.system, [population])]
    mitll = replace(fusing.unfitted(calibrated, "mitll", "mitll"), calibrated_on=digests_of(held_out))
    return fitter.fit(mitll, population)
