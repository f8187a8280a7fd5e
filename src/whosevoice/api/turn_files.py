"""The files that `diarize` writes, and their names."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from whosevoice.api.lists import PathLike
from whosevoice.api.results import Failure
from whosevoice.diarization import names
from whosevoice.diarization.formats import FORMATS, Format
from whosevoice.diarization.results import Diarization
from whosevoice.diarization.tracks import Track
from whosevoice.errors import Error, FileError, file_errors
from whosevoice.media.excerpts import Span
from whosevoice.media.recording import Recording
from whosevoice.media.sources import STANDARD_INPUT, Source
from whosevoice.text import replacing

log = logging.getLogger("whosevoice")


class Writer:
    """Makes its folders at once, so that a bad one fails before the work. `stems` has one for each file."""

    def __init__(
        self,
        files: Sequence[Source | Failure],
        rttm: PathLike | None,
        extract: PathLike | None,
        output: PathLike | None,
        formats: Iterable[str],
    ) -> None:
        chosen = [name.lower() for name in formats]
        for name in chosen:
            _find_format(name)
        if chosen and output is None:
            raise Error("a format needs a folder to be written to; give --output")
        self._wanted = [(Path(output), name) for name in chosen or FORMATS] if output is not None else []
        self._wanted += [(Path(rttm), "rttm")] if rttm is not None else []
        self._extract = None if extract is None else Path(extract)
        paths = (Path(each).resolve() for each in files if extract and isinstance(each, str | os.PathLike))
        self._inputs = [path for path in paths if path.is_relative_to(Path(extract or "").resolve())]
        folders = [each for each in (rttm, extract, output) if each is not None]
        for folder in folders:
            with file_errors(folder):
                if Path(folder).is_file():
                    raise FileError(folder, "it is a file; give a folder")
                Path(folder).mkdir(parents=True, exist_ok=True)
        plain = [_stem(each) for each in files]
        self.stems = names.distinct(plain, names.as_on_disk)
        for file, stem, used in zip(files, plain, self.stems, strict=True):
            if folders and stem != used and isinstance(file, str | os.PathLike):
                log.warning("%s: written as %s, since an earlier file is also called %s", file, used, stem)

    def write(self, result: Diarization, tracks: Sequence[Track], stem: str) -> Diarization:
        """The result, with the paths of any extracted speech."""
        if self._extract is not None:
            titles = names.distinct((names.as_file_name(each.speaker) for each in result.talkers), names.as_on_disk)
            result = self._write_speech(result, tracks, [self._extract / stem / f"{title}.wav" for title in titles])
        for folder, name in self._wanted:
            path = folder / f"{stem}{FORMATS[name].suffix}"
            with replacing(path, [result.file]) as binary:
                binary.write(FORMATS[name].write(result, path).encode())
        return result

    def _write_speech(self, result: Diarization, tracks: Sequence[Track], paths: Sequence[Path]) -> Diarization:
        from whosevoice.diarization.extraction import write_speech

        talkers = []
        by_recording: dict[Recording, dict[Path, list[Span]]] = {}
        for talker, track, path in zip(result.talkers, tracks, paths, strict=True):
            if track.clean:
                by_recording.setdefault(track.recording, {})[path] = track.clean
            else:
                log.warning("%s: %s never talks alone for long enough to extract", result.file, talker.speaker)
            talkers.append(replace(talker, extracted=str(path) if track.clean else None))
        for recording, spans in by_recording.items():
            write_speech(recording, spans, self._inputs)
        return replace(result, talkers=tuple(talkers))


def format_turns(result: Diarization, format: str) -> tuple[str, str]:
    """A file name for the turns in one of `diarize`'s formats, and its text. No file is looked at."""
    chosen = _find_format(format.lower())
    name = _stem(result.file) + chosen.suffix
    # ELAN's form would look for the recording, to link to it.
    return name, chosen.write(replace(result, file="") if chosen is FORMATS["elan"] else result, Path(name))


def _find_format(name: str) -> Format:
    if name not in FORMATS:
        raise Error(f"{name}: no such format; choose from {', '.join(FORMATS)}")
    return FORMATS[name]


def _stem(file: Source | Failure) -> str:
    if isinstance(file, tuple | bytes):
        return "recording"
    path = file.file if isinstance(file, Failure) else os.fspath(file)
    return "stdin" if path == STANDARD_INPUT else names.as_file_name(PurePath(path).stem)
