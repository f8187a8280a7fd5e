"""Rebuilds the shipped weights, in place.

    python -m recipes.weights DATA [PART ...]

DATA holds `background/`, `noise/` and `calibration/`; see docs/training.md. With no PART, all are rebuilt in
the order that they depend on each other, which takes about two and a half hours of one core.
"""

import json
from dataclasses import replace
from functools import cached_property

import numpy as np

from recipes import command
from recipes.noises import NOISES, Background
from whosevoice.api import lists
from whosevoice.api.examples import hear_examples, read_samples
from whosevoice.cli.output import progress_bar
from whosevoice.features.extension import EXTENSION_FILE
from whosevoice.features.front_ends import front_end
from whosevoice.features.inference import WEIGHTS, Network
from whosevoice.media.recording import from_samples
from whosevoice.media.sources import load
from whosevoice.parallel import ordered_map
from whosevoice.scoring.backend import Backend
from whosevoice.systems import hub, pretrained, registry
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import calibrating
from whosevoice.training.augment import RATE, mix
from whosevoice.training.corpus import over_telephone
from whosevoice.training.extension import fit_extension

NETWORKS = ("compact", "coded")
PARTS = ("detectors", "extension", *NETWORKS, *(f"{name}-calibration" for name in ("campplus", *NETWORKS)))

NOISE_DIRECTIONS = {"campplus": 3, "compact": 8}
"""How many directions of a network's vectors its back end ignores, as those in which noise moves them."""


class Builder:
    def __init__(self, data, jobs, progress):
        self.data, self.jobs, self.progress = data, jobs, progress
        self.rows = lists.read_speakers(data / "background" / "recordings.csv")

    @cached_property
    def speech(self):
        return list(ordered_map(read_samples, self.rows, self.jobs))

    @cached_property
    def noises(self):
        return [load(path)[0].samples(RATE) for path in sorted((self.data / "noise").glob("*.opus"))]

    def detectors(self):
        from whosevoice.training.detector import scenes, train_detector

        examples = list(scenes(self.speech, self.noises, 4000, np.random.default_rng(0)))
        for name in ("filterbank", "coded"):
            model = train_detector(front_end(name), examples, 2500, self.progress)
            (WEIGHTS / f"speech-{name}.onnx").write_bytes(model)

    def extension(self):
        np.save(EXTENSION_FILE, fit_extension(self.speech[::8]))

    def network(self, name):
        from whosevoice.training.speakers import RECIPES, train_recogniser

        speech = [(row.speaker, samples) for row, samples in zip(self.rows, self.speech, strict=True)]
        trained = train_recogniser(name, speech, self.noises, RECIPES[name].n_steps, self.jobs, self.progress)
        registry.save(trained, WEIGHTS / name)

    def calibration(self, name):
        """The back end learns from background speakers only, so every calibration trial is a fair one."""
        if name == "campplus":
            response = pretrained.response(Network(hub.fetch(hub.CAMPPLUS), name))
            pretrained.CAMPPLUS_RESPONSE_FILE.write_text(json.dumps([round(float(x), 4) for x in response]) + "\n")
        system = pretrained.load({}, name) if name == "campplus" else registry.load(WEIGHTS / name).system
        system = replace(system, backend=Backend())

        def hear(index):
            row = self.rows[index]
            samples = read_samples(row)[: 8 * RATE]
            both = (from_samples(samples, RATE), over_telephone(samples, np.random.default_rng([1, index])))
            return calibrating.Example(row.speaker, row.speaker, [system.extract(each) for each in both])

        background = list(ordered_map(hear, self.one_of_each_speaker(), self.jobs))
        system = calibrating.learn_back_end(system, background)
        if name in NOISE_DIRECTIONS:
            system = replace(system, backend=self.deaf_to_noise(system, NOISE_DIRECTIONS[name]))
        recogniser = Recogniser(name, name, system, None)
        rows = lists.read_speakers(self.data / "calibration" / "recordings.csv")
        examples = hear_examples(recogniser, rows, self.jobs, self.progress)
        calibrated, measures = calibrating.calibrate(recogniser, examples, adapt=False)
        registry.save(calibrated, WEIGHTS / name)
        print(name, measures)

    def deaf_to_noise(self, system, n_directions):
        """Loud noise moves everyone's vectors the same way, so that strangers in it would pass for each other."""
        background, backend = Background(self.data), system.backend

        def shift(index):
            rng, samples = np.random.default_rng([2, index]), read_samples(background.voices[index][0])[: 6 * RATE]
            noisy = mix(samples, background.noise(NOISES[index % len(NOISES)], len(samples), rng), rng.uniform(-3, 6))
            both = [system.extract(from_samples(each, RATE)) for each in (samples, noisy)]
            if not all(each.is_enough for each in both):
                return np.zeros(len(backend.nuisance))
            return np.subtract(*(each.values - backend.means[int(each.band == "narrowband")] for each in both))

        shifts, root = np.array(list(ordered_map(shift, range(400), self.jobs))), np.linalg.cholesky(backend.nuisance)
        directions = root @ np.linalg.svd(np.linalg.solve(root, shifts.T), full_matrices=False).U[:, :n_directions]
        return replace(backend, nuisance=(backend.nuisance + 100 * directions @ directions.T).astype(np.float32))

    def one_of_each_speaker(self):
        """Speech Commands has most of the speakers but only isolated words, so a quarter of them will do."""
        first = {}
        for index, row in enumerate(self.rows):
            first.setdefault(row.speaker, index)
        indices = enumerate(first.values())
        return [index for n, index in indices if "speech-commands" not in self.rows[index].path or n % 4 == 0]


def main():
    data, parts, jobs = command.parse(__doc__, PARTS)
    with progress_bar() as progress:
        builder = Builder(data, jobs, progress)
        for part in parts:
            if part in NETWORKS:
                builder.network(part)
            elif part.endswith("-calibration"):
                builder.calibration(part.removesuffix("-calibration"))
            else:
                getattr(builder, part)()


if __name__ == "__main__":
    main()
