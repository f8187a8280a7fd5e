"""Rebuilds the shipped weights of the Lincoln Laboratory systems, their successors and `svm-gmm`, in place.

    python -m recipes.classical DATA [PART ...]

DATA holds `background/`, `noise/` and `calibration/`; see docs/training.md. The PART `models` trains every system,
which must then be calibrated. A system's name calibrates it. With no PART, all is rebuilt, which takes about half an
hour of one core. It needs the extra `phones`.
"""

from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from recipes import command
from whosevoice.api import examples, lists
from whosevoice.cli.output import progress_bar
from whosevoice.features import cepstral, sphinx
from whosevoice.features.inference import WEIGHTS
from whosevoice.media.sources import load
from whosevoice.systems import registry
from whosevoice.systems.catalogue import CLASSICAL_SYSTEMS, SYSTEMS
from whosevoice.systems.classical import storage
from whosevoice.systems.classical.front import PAPER_MAP_FILE
from whosevoice.systems.packing import to_npz
from whosevoice.training import fusing
from whosevoice.training.augment import RATE
from whosevoice.training.classical import spectral
from whosevoice.training.classical.background import Background
from whosevoice.training.classical.trainer import MITLL_PARTS, PRESETS, Trainer


def background_rows(data):
    """Readers of whole sentences first, since the first 300 speakers become the cohort; then the others in turn.

    Speech Commands has most of the speakers but only isolated words, so a quarter of them will do.
    """
    corpora = {}
    for row in lists.read_speakers(data / "background" / "recordings.csv"):
        corpora.setdefault(Path(row.path).parent.name, {}).setdefault(row.speaker, []).append(row)
    speakers = {name: list(each.values()) for name, each in corpora.items()}
    readers, speakers["speech-commands"] = speakers.pop("librispeech"), speakers["speech-commands"][::4]
    return list(chain(*readers, *filter(None, chain(*zip_longest(*speakers.values())))))


def background(data, jobs, progress, rows=None):
    noises = [load(path)[0].samples(RATE) for path in sorted((data / "noise").glob("*.opus"))]
    return Background([examples.as_item(row) for row in rows or background_rows(data)], noises, jobs, progress)


def ship(recogniser):
    folder = WEIGHTS / recogniser.kind
    registry.save(recogniser, folder)
    for lender in SYSTEMS[recogniser.kind].lenders:
        for lent in (WEIGHTS / lender).glob("*.npz"):
            if (own := folder / lent.name).exists() and own.read_bytes() == lent.read_bytes():
                own.unlink()
    for copy in folder.glob("[0-9].*"):  # the shipped fusion takes its parts by name
        copy.unlink()


def ship_feature_map(speech):
    def summarise(passage, _):
        return cepstral.cepstral_rows(passage, cepstral.PAPER)[passage.speech]

    mapping = spectral.fit_feature_map(speech.hear(summarise, ["narrowband"], only_strangers=True)["narrowband"])
    PAPER_MAP_FILE.write_bytes(to_npz(dict(storage.flatten(mapping, "map"))))


def train(speech):
    ship_feature_map(speech)
    trainer = Trainer(speech, PRESETS["best"])
    for name in CLASSICAL_SYSTEMS:
        ship(trainer.train(name))


def calibrate(names, hear):
    """`hear` gives a recogniser's examples. It is called once, for all these systems together."""
    needed = [name for name in CLASSICAL_SYSTEMS if name in names or ("mitll" in names and name in MITLL_PARTS)]
    parts = [replace(each, calibration=None) if each.name in names else each for each in map(registry.load, needed)]
    everything = fusing.unfitted(parts, "all", registry.FUSION)
    heard, calibrated = hear(everything), {}
    for part, measures in fusing.calibrate_parts(everything.system, heard):
        calibrated[part.name] = part
        if measures:
            print(part.name, measures, flush=True)
            ship(part)
    if "mitll" in names:
        mitll = fusing.unfitted([calibrated[name] for name in MITLL_PARTS], "mitll", "mitll")
        mitll, measures = fusing.calibrate(
            mitll, [fusing.narrowed(each, everything.system, mitll.system) for each in heard]
        )
        print("mitll", measures)
        ship(mitll)


def main():
    data, parts, jobs = command.parse(__doc__, ["models", *CLASSICAL_SYSTEMS, "mitll"])
    if not sphinx.is_installed():
        raise SystemExit(f"This needs pocketsphinx; {sphinx.INSTALL}")
    with progress_bar() as progress:
        if "models" in parts:
            train(background(data, jobs, progress))
        if names := set(parts) - {"models"}:
            rows = lists.read_speakers(data / "calibration" / "recordings.csv")
            calibrate(names, lambda recogniser: examples.hear_examples(recogniser, rows, jobs, progress))


if __name__ == "__main__":
    main()
