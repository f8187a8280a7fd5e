"""Rebuilds the shipped weights, in place.

    python -m recipes.weights DATA [PART ...]

DATA holds `background/`, `noise/` and `calibration/`; see docs/training.md. With no PART, all are rebuilt in
the order that they depend on each other, which takes about two and a half hours of one core.
"""

import json
from functools import cached_property

import numpy as np

from recipes import command
from recipes.noises import Background
from whosevoice.api import lists
from whosevoice.api.examples import hear_examples, read_samples
from whosevoice.cli.output import progress_bar
from whosevoice.features.extension import EXTENSION_FILE
from whosevoice.features.front_ends import front_end
from whosevoice.features.inference import WEIGHTS, Network
from whosevoice.parallel import ordered_map
from whosevoice.systems import hub, pretrained, registry
from whosevoice.systems.recogniser import Recogniser
from whosevoice.training import calibrating
from whosevoice.training.back_ends import with_back_end
from whosevoice.training.extension import fit_extension

NETWORKS = ("compact", "coded")
PARTS = ("detectors", "extension", *NETWORKS, *(f"{name}-calibration" for name in ("campplus", *NETWORKS)))


class Builder:
    def __init__(self, data, jobs, progress):
        self.data, self.jobs, self.progress = data, jobs, progress
        self.rows = lists.read_speakers(data / "background" / "recordings.csv")
        self.machines = Background(data).machines

    @cached_property
    def speech(self):
        return list(ordered_map(read_samples, self.rows, self.jobs))

    @property
    def labelled(self):
        return [(row.speaker, samples) for row, samples in zip(self.rows, self.speech, strict=True)]

    def detectors(self):
        from whosevoice.training.detector import scenes, train_detector

        examples = list(scenes(self.speech, self.machines, 4000, np.random.default_rng(0)))
        for name in ("filterbank", "coded"):
            model = train_detector(front_end(name), examples, 2500, self.progress)
            (WEIGHTS / f"speech-{name}.onnx").write_bytes(model)

    def extension(self):
        np.save(EXTENSION_FILE, fit_extension(self.speech[::8]))

    def network(self, name):
        from whosevoice.training.speakers import RECIPES, train_system

        trained = train_system(name, self.labelled, self.machines, RECIPES[name].n_steps, self.jobs, self.progress)
        registry.save(Recogniser(name, name, trained, None), WEIGHTS / name)

    def calibration(self, name):
        """The back end learns from background speakers only, so every calibration trial is a fair one."""
        if name == "campplus":
            response = pretrained.response(Network(hub.fetch(hub.CAMPPLUS), name))
            pretrained.CAMPPLUS_RESPONSE_FILE.write_text(json.dumps([round(float(x), 4) for x in response]) + "\n")
        system = pretrained.load({}, name) if name == "campplus" else registry.load(WEIGHTS / name).system
        system = with_back_end(system, self.labelled, self.machines, self.jobs, self.progress)
        recogniser = Recogniser(name, name, system, None)
        rows = lists.read_speakers(self.data / "calibration" / "recordings.csv")
        examples = hear_examples(recogniser, rows, self.jobs, self.progress)
        calibrated, measures = calibrating.calibrate(recogniser, examples, adapt=False)
        registry.save(calibrated, WEIGHTS / name)
        print(name, measures)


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
