"""Whole processes on one core, beside sherpa-onnx: python -m benchmarks.speed [--hours 4] [--ten-hours]

Run it on an idle Linux machine. It needs ffmpeg and the extra `peers`.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import whosevoice
from benchmarks.common import SHARED, WHOSEVOICE, measure, print_table
from whosevoice.media.sources import load
from whosevoice.systems import hub

CALL_BYTES = 60_000
N_PEER_CALLS = 20
N_UTTERANCES = 200


def best_seconds(command, n_runs=1):
    return min(measure(command, one_core=True).seconds for _ in range(n_runs))


def write_calls(folder, data, n_calls):
    """One-minute calls, each of one reader, starting at different points of what they read."""
    readers = {}
    for path in sorted((data / "evaluation").rglob("*.g729")):
        readers.setdefault(path.name.split("-")[0], bytearray()).extend(path.read_bytes())
    calls = [folder / f"call-{index}.g729" for index in range(n_calls)]
    for index, call in enumerate(calls):
        content = list(readers.values())[index % len(readers)]
        call.write_bytes((content * 9)[index * 70 :][:CALL_BYTES])
    return calls


def write_utterances(folder, data):
    paths = sorted((data / "evaluation").rglob("*.opus"))
    files = [folder / f"utterance-{index}.wav" for index in range(N_UTTERANCES)]
    for file, path in zip(files, paths[:: len(paths) // N_UTTERANCES], strict=False):
        soundfile.write(file, load(path)[0].samples(16000), 16000)
    return files, sum(soundfile.info(file).duration for file in files)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data")
    parser.add_argument("--hours", type=float, default=4, help="of one-minute calls")
    parser.add_argument("--ten-hours", action="store_true", help="also the memory that a ten-hour file takes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peer = [sys.executable, Path(__file__).with_name("sherpa_embed.py"), hub.fetch(hub.CAMPPLUS), folder / "p.npz"]
        calls = write_calls(folder, arguments.data, round(60 * arguments.hours))
        files, seconds = write_utterances(folder, arguments.data)

        def embed(system, inputs):
            command = [WHOSEVOICE, "embed", "--system", system, "--jobs", 1, "-o", folder / "out.npz"]
            measure([*command, inputs[0]])  # so that Numba's one-time compilation is not timed
            return best_seconds([*command, *inputs])

        peer_on_calls = 60 * N_PEER_CALLS / best_seconds([*peer, *calls[:N_PEER_CALLS]])
        peer_on_files = seconds / best_seconds([*peer, *files])
        speeds = [
            ("`embed --system coded`, one-minute G.729 calls", 60 * len(calls) / embed("coded", calls), peer_on_calls),
            *(
                (f"`embed --system {system}`, short WAV files", seconds / embed(system, files), peer_on_files)
                for system in ("compact", "campplus")
            ),
        ]
        rows = [(job, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}") for job, ours, theirs in speeds]
        print_table(("Times real time", "whosevoice", "sherpa-onnx", "Ratio"), rows)

        gallery, short = (
            ["--gallery", folder / "voices.db"],
            min(files, key=lambda file: abs(file.stat().st_size - 2e5)),
        )
        rows = [("The peer embeds one 6 s file, from a cold start", best_seconds([*peer, short], 3))]
        for system in ("campplus", "compact"):
            with whosevoice.open(gallery[1], system) as voices:
                for index in range(10):
                    voices.enroll(f"reader {index}", files[index * 20])
                voices.identify(short)
                start = time.perf_counter()
                voices.identify(short)
                warm = time.perf_counter() - start
            cold = best_seconds([WHOSEVOICE, "identify", short, *gallery, "--system", system], 3)
            rows += [
                (f"`identify --system {system}` on it, from a cold start", cold),
                ("The same, warm, in Python", warm),
            ]
        rows += [("`gallery list`", best_seconds([WHOSEVOICE, "gallery", "list", *gallery], 3))]
        rows += [("`--help`", best_seconds([WHOSEVOICE, "--help"], 3))]
        print_table(("Job", "Seconds"), [(job, f"{taken:.3f}") for job, taken in rows])

        if arguments.ten_hours:
            minute = load(calls[0])[0].samples(16000)
            with soundfile.SoundFile(folder / "long.wav", "w", 16000, 1) as long:
                for _ in range(600):
                    long.write(np.clip(minute, -1, 1))
            cost = measure([WHOSEVOICE, "identify", folder / "long.wav", *gallery, "--system", "compact"], True)
            print(f"`identify --system compact` on ten hours: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB at peak")


if __name__ == "__main__":
    main()
