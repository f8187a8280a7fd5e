"""Identification and false accepts from clean speech down to 0 dB: python -m benchmarks.noise [--channels] [SYSTEM...]

No training or tuning used either noise. The babble is six meeting excerpts at once, and the music is Asterisk's, from
Debian's asterisk-moh-opsound-wav. A cell gives the result with clean enrolment, then with enrolment in the same noise.
"""

import argparse
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy import assess
from benchmarks.common import SHARED, print_table
from benchmarks.enrolment import Enrolment
from whosevoice.media.recording import from_samples
from whosevoice.media.sources import load
from whosevoice.parallel import ordered_map
from whosevoice.scoring.decisions import FALSE_ACCEPT
from whosevoice.systems import registry
from whosevoice.systems.catalogue import CLASSIFIERS
from whosevoice.training import channels
from whosevoice.training.augment import RATE, at_level, mix
from whosevoice.training.corpus import without_pauses

MUSIC = Path("/usr/share/asterisk/moh/macroform-cold_day.wav")
N_GROUPS = 10
CLEAN = "Clean"
CHANNELS = {
    "MP3, 8 kHz, 8 kbit/s": channels.codec("libmp3lame", 8000, 8),
    "MP3, 8 kHz, 16 kbit/s": channels.codec("libmp3lame", 8000, 16),
    "MP3, 16 kHz, 16 kbit/s": channels.codec("libmp3lame", 16000, 16),
    "Opus, 6 kbit/s": channels.codec("libopus", 16000, 6),
    "Clipped": channels.clipped,
    "Denoised": channels.denoised,
    "One hall": lambda samples, _: channels.in_a_hall(samples, np.random.default_rng(1)),
}


@cache
def samples_of(path):
    return load(path)[0].samples(RATE)


def in_noises(data):
    def add(noise, decibels, samples, rng):
        start = rng.integers(len(noise) - len(samples))
        return mix(samples, noise[start : start + len(samples)], decibels)

    excerpts = (without_pauses(samples_of(path)) for path in sorted((data / "conversations/meetings").glob("*.flac")))
    talkers = sorted(excerpts, key=len)[-6:]
    noises = {"Babble": sum(np.resize(at_level(each, -26), 120 * RATE) for each in talkers), "Music": samples_of(MUSIC)}
    return {
        f"{name}, {level} dB": partial(add, noise, level) for name, noise in noises.items() for level in (20, 10, 0)
    }


class Study:
    def __init__(self, enrolment, conditions, jobs):
        self.enrolment, self.jobs, self._heard = enrolment, jobs, {}
        self.conditions = {CLEAN: lambda samples, _: samples} | conditions

    def hear(self, recogniser, condition):
        """Systems that share a fingerprint share what they hear."""

        def extract(index):
            samples = self.conditions[condition](samples_of(paths[index]), np.random.default_rng(index))
            return recogniser.extract(from_samples(samples, RATE))

        paths, key = self.enrolment.paths, (recogniser.system.fingerprint, condition)
        if key not in self._heard:
            self._heard[key] = self.enrolment.split(list(ordered_map(extract, range(len(paths)), self.jobs)))
        return self._heard[key]

    def measure(self, recogniser):
        """For each condition, the shares that `shares` gives with clean and with noisy enrolment."""
        clean, _ = self.hear(recogniser, CLEAN)
        _held = recogniser.voiceprints(clean)  # so that classifiers are not fitted anew for each condition
        results = []
        for condition in self.conditions:
            noisy, probes = self.hear(recogniser, condition)
            enrolments = [clean] if condition == CLEAN else [clean, noisy]
            results.append([self.shares(recogniser, *assess(recogniser, each, probes)) for each in enrolments])
        return results

    def shares(self, recogniser, z, llrs):
        """Identified; rightly named; and strangers named by a gallery of one, of three and of all but themselves."""
        enrolment, tail, rng = self.enrolment, recogniser.calibration.tail, np.random.default_rng(0)

        def is_named(row, columns):
            columns = columns[np.isfinite(llrs[row, columns])]
            scored = z[row, columns], llrs[row, columns]
            return len(columns) > 0 and tail.names(*scored, scored[1].argmax(), FALSE_ACCEPT)

        everyone, known = np.arange(z.shape[1]), np.flatnonzero(enrolment.is_target.any(axis=1))
        right = (enrolment.is_target & np.isfinite(llrs))[known, llrs[known].argmax(axis=1)]
        named = right & [is_named(row, everyone) for row in known]
        others = [np.flatnonzero(~row) for row in enrolment.is_target]
        pairs = np.argwhere(enrolment.same_gender & ~enrolment.is_target)
        strangers = (
            [is_named(row, np.array([column])) for row, column in pairs],
            [is_named(row, rng.permutation(each)[:3]) for row, each in enumerate(others) for _ in range(N_GROUPS)],
            [is_named(row, each) for row, each in enumerate(others)],
        )
        return right.mean(), named.mean(), *map(np.mean, strangers)


def report(conditions, results):
    header = ["System", *conditions]
    for title, cell in (
        ("Identified: the first candidate is right", lambda shares: f"{100 * shares[0]:.0f}"),
        ("Rightly named", lambda shares: f"{100 * shares[1]:.0f}"),
        ("Strangers named, by the worst of the three sizes of gallery", lambda shares: f"{100 * max(shares[2:]):.1f}"),
    ):
        print(f"{title} (%)\n")
        print_table(header, [(f"`{name}`", *(" / ".join(map(cell, both)) for both in rows)) for name, rows in results])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=["campplus", "compact", "jfa", "gmm-ubm", *CLASSIFIERS])
    parser.add_argument("--data", type=Path, default=SHARED / "data")
    parser.add_argument("--every", type=int, default=2, metavar="N", help="test on every Nth recording")
    parser.add_argument("--channels", action="store_true", help="codecs, clipping and the like, in place of noise")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    enrolment = Enrolment(arguments.data / "evaluation", arguments.every)
    study = Study(enrolment, CHANNELS if arguments.channels else in_noises(arguments.data), arguments.jobs)
    print(f"{len(enrolment.is_target)} recordings, {enrolment.is_target.sum()} of them of enrolled speakers\n")
    report(study.conditions, [(name, study.measure(registry.load(name))) for name in arguments.systems])


if __name__ == "__main__":
    main()
