"""Turns in the files of other tools."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from whosevoice.diarization.formats import elan, rttm, tables, textgrid, timeline
from whosevoice.diarization.results import Diarization


class Format(NamedTuple):
    """`write` is also told the path that the text will have."""

    suffix: str
    write: Callable[[Diarization, Path], str]


FORMATS = {
    "rttm": Format(".rttm", lambda result, path: rttm.write(result, path.stem)),
    "json": Format(".json", lambda result, path: tables.write_json(result)),
    "csv": Format(".csv", lambda result, path: tables.write_csv(result)),
    "textgrid": Format(".TextGrid", lambda result, path: textgrid.write(result)),
    "elan": Format(".eaf", elan.write),
    "audacity": Format(".txt", lambda result, path: tables.write_audacity(result)),
    "timeline": Format(".svg", lambda result, path: timeline.write(result)),
}
