"""Sounds and shortcuts that many tests use."""

import csv
import json
import subprocess
import sys
from collections import defaultdict

import numpy as np

from whosevoice.features.inference import SAMPLES
from whosevoice.media import sources

VOICE_A, VOICE_B = SAMPLES / "voice-a.opus", SAMPLES / "voice-b.opus"
MESSAGE_A, MESSAGE_B, STRANGER = (SAMPLES / f"message-{letter}.opus" for letter in "abc")
CALL_B = SAMPLES / "call-b.g729"
COMMAND = [sys.executable, "-m", "whosevoice"]


def samples_of(file, rate=16000):
    return sources.load(file)[0].samples(rate)


def correlation(a, b, reach=3000):
    """The best normalised correlation within `reach` samples of delay."""
    from scipy.signal import correlate

    products = correlate(a, b)[max(len(b) - 1 - reach, 0) : len(b) + reach]
    return products.max() / np.sqrt((a @ a) * (b @ b))


def sessions_by_speaker(folder):
    """{speaker: [the paths of one session, of the next, ...]} of a data set."""
    grouped = defaultdict(lambda: defaultdict(list))
    with (folder / "recordings.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            grouped[row["speaker"]][row["session"]].append(folder / row["path"])
    return {speaker: list(sessions.values()) for speaker, sessions in grouped.items()}


def run(*arguments, **options):
    """The command in a process of its own. Whatever happens, users must see no traceback."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=300, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
