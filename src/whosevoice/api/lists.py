"""Speaker lists, trial lists and score files, as spreadsheets and editors save them."""

import csv
import io
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from whosevoice.api.cells import MAX_TITLE_LINES, SEPARATORS, named_rows, opening_rows, rows
from whosevoice.errors import FileError, GalleryError, file_errors
from whosevoice.gallery.speakers import clean_name
from whosevoice.media.sources import files_in
from whosevoice.text import read_text

PathLike: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")

_MAX_SCORE = 1e100  # sums of larger ones overflow
_SPEAKER_COLUMNS = {
    **dict.fromkeys(("speaker", "name"), "speaker"),
    **dict.fromkeys(("path", "file", "filename"), "path"),
    "session": "session",
    **dict.fromkeys(("text", "transcript"), "text"),
}
_TRIAL_COLUMNS = {
    **dict.fromkeys(("first", "enrol", "enroll", "enrolment", "enrollment", "model", "modelid"), "first"),
    **dict.fromkeys(("second", "test", "probe", "segment", "segmentid"), "second"),
    **dict.fromkeys(("label", "target", "targettype"), "label"),
    **dict.fromkeys(("score", "llr"), "score"),
}
_WORD_LABELS = {"target": True, "tgt": True, "nontarget": False, "non-target": False, "imp": False}
_FLAG_LABELS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_LABEL_PLACES = ((_WORD_LABELS, 2), (_WORD_LABELS, 0), (_FLAG_LABELS, 0), (_FLAG_LABELS, 2))

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Labelled:
    speaker: str
    path: str
    session: str | None = None
    text: str | None = None


class Trial(NamedTuple):
    first: str
    second: str
    is_target: bool | None


def beside(list_path: PathLike, entry: str) -> str:
    """Where a path in a list points: it is relative to the list's folder, and may be written for Windows."""
    folder = _folder_of(os.fspath(list_path))
    path = folder / entry
    if "\\" in entry and not os.path.exists(path):  # noqa: PTH110 (false, not an error, for any bad path)
        path = folder / entry.replace("\\", "/")
    return os.path.join(".", path) if str(path) == "-" else str(path)  # noqa: PTH118 (not standard input)


@lru_cache(maxsize=1)
def _folder_of(list_path: str) -> Path:
    return Path(list_path).parent


def read_speakers(path: PathLike) -> list[Labelled]:
    """From a table with `speaker` and `path` columns, or a folder with a subfolder for each speaker."""
    with file_errors(path):
        found = list(_speakers_in_folder(Path(path)) if Path(path).is_dir() else _speakers_in_table(path))
    if not found:
        raise FileError(path, "it lists no recordings")
    return found


def _speakers_in_folder(folder: Path) -> Iterator[Labelled]:
    for file in files_in(folder):
        speaker, *below = Path(file).relative_to(folder).parts
        if not below:
            raise FileError(file, "it is in no speaker's subfolder, so whose voice it holds is unknown")
        yield Labelled(clean_name(speaker), file, below[0] if len(below) > 1 else None)


def _speakers_in_table(path: PathLike) -> Iterator[Labelled]:
    table = named_rows(read_text(path).split("\n"), path, _SPEAKER_COLUMNS, ("speaker", "path"))
    if table is None:
        raise FileError(path, "it has no header row with the columns speaker and path")
    cleaned = cache(clean_name)
    for line, row in table:
        try:
            speaker = cleaned(row["speaker"])
        except GalleryError as error:
            raise FileError(path, f"line {line}: {error}") from None
        yield Labelled(speaker, beside(path, row["path"]), row.get("session"), row.get("text"))


def read_trials(path: PathLike) -> list[Trial]:
    """VoxCeleb's `1 first second`, Kaldi's `first second target`, or `first second` with no label."""
    return _read_pairs(path, "label", _to_trial, "`1 first second` or `first second target`")


def _to_trial(cells: list[str]) -> Trial | None:
    if len(cells) == 2:
        return Trial(cells[0], cells[1], None)
    if len(cells) == 3:
        for labels, at in _LABEL_PLACES:
            if (is_target := labels.get(cells[at].lower())) is not None:
                return Trial(cells[1], cells[2], is_target) if at == 0 else Trial(cells[0], cells[1], is_target)
    return None


def read_scores(path: PathLike) -> list[tuple[str, str, float]]:
    return _read_pairs(path, "score", _to_score, "`first second score`, with a finite number")


def _to_score(cells: list[str]) -> tuple[str, str, float] | None:
    try:
        first, second, text = cells
        score = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return (first, second, score) if abs(score) < _MAX_SCORE else None


def format_scores(scores: list[tuple[str, str, float]]) -> str:
    text = io.StringIO()
    spelt = ((first, second, f"{score:.4f}") for first, second, score in scores)
    csv.writer(text, delimiter=" ", lineterminator="\n").writerows(spelt)
    return text.getvalue()


def _read_pairs(path: PathLike, third: str, parse: Callable[[list[str]], T | None], form: str) -> list[T]:
    """By the names of the columns where a header gives them, and else by their places."""
    lines, wanted = read_text(path).split("\n"), ("first", "second", third)
    table = named_rows(lines, path, _TRIAL_COLUMNS, wanted)
    parsed = [] if table else _read_by_place(lines, path, parse, form)
    for line, named in table or ():
        if (flag := _FLAG_LABELS.get(named.get("label", "").lower())) is not None:
            named["label"] = "target" if flag else "nontarget"  # or a speaker called 1 would be taken for the label
        cells = [named[name] for name in wanted if name in named]
        if not (row := parse(cells)):
            raise _not_of_form(path, line, cells, form)
        parsed.append(row)
    if not parsed:
        raise FileError(path, f"it has no line of the form {form}")
    return parsed


def _read_by_place(lines: list[str], path: PathLike, parse: Callable[[list[str]], T | None], form: str) -> list[T]:
    """Rows of one width under any title, with the separator that suits the first lines best."""

    def fit(layout: tuple[str, int]) -> int:
        opening = (_filled(cells) for _, cells in opening_rows(lines, layout[0]))
        # A separator that splits a line in two may only have cut through a path, so three cells weigh more.
        return sum(len(cells) for cells in opening if len(cells) == layout[1] and parse(cells))

    separator, width = max(((each, width) for width in (3, 2) for each in SEPARATORS), key=fit)
    parsed: list[T] = []
    headings: dict[int, list[str]] = {}
    for line, cells in rows(lines, separator, path):
        cells = _filled(cells)
        if len(cells) == width and (row := parse(cells)):
            parsed.append(row)
            last_parsed = cells
        elif not parsed and len(headings) < MAX_TITLE_LINES:
            headings[line] = cells
        elif cells not in headings.values():
            raise _not_of_form(path, line, cells, form)
    if not parsed:
        return []
    suffixes = {Path(cell).suffix for cell in last_parsed} - {""}
    for line, cells in headings.items():
        if any(Path(cell).suffix in suffixes for cell in cells):  # a title names no recording
            raise _not_of_form(path, line, cells, form)
        log.warning("%s: line %d is taken for a heading: %r", os.fspath(path), line, " ".join(cells)[:80])
    return parsed


def _not_of_form(path: PathLike, line: int, cells: list[str], form: str) -> FileError:
    return FileError(path, f"line {line} is not {form}: {' '.join(cells)[:200]!r}")


def _filled(cells: list[str]) -> list[str]:
    return list(filter(None, cells))
