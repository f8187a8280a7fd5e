"""What is in a file: the streams of a capture, or a recording's features."""

from collections.abc import Iterator, Mapping
from typing import Unpack

import numpy as np

from whosevoice.api import inputs, lists
from whosevoice.api.inputs import Pick, PickOptions
from whosevoice.errors import Error, FileError, file_errors
from whosevoice.features.mfcc import mfcc
from whosevoice.media import sources, voip
from whosevoice.media.recording import Recording, Stream
from whosevoice.media.sources import Source
from whosevoice.systems import registry
from whosevoice.text import replacing
from whosevoice.types import Floats

_N_CODED_COLUMNS = {"fields": 7, "lsf": 10, "lpc": 10, "lpcc": 12}
_PRESETS = ("best", "paper", "plain")
_KINDS = ("mfcc", "pitch", *_N_CODED_COLUMNS)


def streams(capture: lists.PathLike | bytes, payload_types: Mapping[int, str] | None = None) -> list[Stream]:
    """The RTP streams of a pcap or pcapng file, gzipped or not, in the order in which they start."""
    content = sources.open_content(capture)
    if not voip.is_capture(content.head):
        raise FileError(content.file, "not a pcap or pcapng capture")
    with file_errors(content.file), content.open() as binary:
        return voip.list_streams(binary, content.file, payload_types)


def extract_features(
    file: Source,
    kind: str,
    output: lists.PathLike | None = None,
    *,
    preset: str | None = None,
    only_speech: bool = False,
    system: lists.PathLike | None = None,
    **pick: Unpack[PickOptions],
) -> Floats:
    """A row for every 10 ms of the file, pauses and lost frames included. `output` is an `.npy` file.

    For `mfcc`, `preset` is `best`, `paper` or `plain`, and with the first two `only_speech` leaves the pauses out.
    `system` matters only to `talker`, whose labels depend on it.
    """
    if kind not in _KINDS:
        raise Error(f"{kind}: no such kind of features; choose from {', '.join(_KINDS)}")
    if preset not in (None, *_PRESETS):
        raise Error(f"{preset}: no such preset; choose from {', '.join(_PRESETS)}")
    if (preset and kind != "mfcc") or (only_speech and (kind != "mfcc" or preset == "plain")):
        raise Error("--preset is for --kind mfcc, and --only-speech for its presets best and paper")
    picked = Pick(**pick)
    recording = inputs.load_one(file, picked, registry.load(system) if picked.talker else None)
    rows = _features(recording, kind, preset, only_speech)
    if output is not None:
        with replacing(output, inputs=[file]) as binary:
            np.save(binary, rows)
    return rows


def _features(recording: Recording, kind: str, preset: str | None, only_speech: bool) -> Floats:
    if kind == "mfcc":
        from whosevoice.systems.classical.front import front_end_rows

        return mfcc(recording) if preset == "plain" else front_end_rows(recording, preset == "paper", only_speech)
    if kind == "pitch":
        from whosevoice.features.pitch import track_pitch  # loads Numba

        return track_pitch(recording)
    blocks = list(_coded_blocks(recording, kind))
    return np.concatenate(blocks or [np.empty((0, _N_CODED_COLUMNS[kind]), np.float32)])


def _coded_blocks(recording: Recording, kind: str) -> Iterator[Floats]:
    from whosevoice.features import g729

    if kind == "fields":
        yield from map(g729.raw_fields, g729.bitstreams(recording))
        return
    previous = None
    for piece in g729.parameters(recording):
        if len(piece.lsf):
            lsf, previous = g729.first_subframe_lsf(piece.lsf, previous), piece.lsf[-1]
            yield lsf if kind == "lsf" else g729.lpc(lsf) if kind == "lpc" else g729.lpcc(g729.lpc(lsf))
