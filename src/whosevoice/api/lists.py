"""Speaker lists, trial lists and score files, as spreadsheets and editors save them."""

import csv
import io
import logging
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

from whosevoice.errors import FileError, file_errors
from whosevoice.media.sources import files_in
from whosevoice.text import read_text

PathLike: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")

_MAX_TITLE_LINES = 20
_COLUMNS = {
    **dict.fromkeys(("speaker", "name"), "speaker"),
    **dict.fromkeys(("path", "file", "filename"), "path"),
    "session": "session",
    **dict.fromkeys(("text", "transcript"), "text"),
}
_WORD_LABELS = {"target": True, "tgt": True, "nontarget": False, "non-target": False, "imp": False}
_FLAG_LABELS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Labelled:
    speaker: str
    path: str
    session: str | None = None
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Trial:
    first: str
    second: str
    is_target: bool | None


def beside(list_path: PathLike, entry: str) -> str:
    """Where a path in a list points: it is relative to the list's folder, and may be written for Windows."""
    path = Path(list_path).parent / entry
    if "\\" in entry and not os.path.exists(path):  # noqa: PTH110 (false, not an error, for any bad path)
        path = Path(list_path).parent / entry.replace("\\", "/")
    return os.path.join(".", path) if str(path) == "-" else str(path)  # noqa: PTH118 (not standard input)


def read_speakers(path: PathLike) -> list[Labelled]:
    """From a table with `speaker` and `path` columns, or a folder with a subfolder for each speaker."""
    with file_errors(path):
        rows = list(_speakers_in_folder(Path(path)) if Path(path).is_dir() else _speakers_in_table(path))
    if not rows:
        raise FileError(path, "it lists no recordings")
    return rows


def _speakers_in_folder(folder: Path) -> Iterator[Labelled]:
    for file in files_in(folder):
        speaker, *below = Path(file).relative_to(folder).parts
        if not below:
            raise FileError(file, "it is in no speaker's subfolder, so whose voice it holds is unknown")
        yield Labelled(speaker, file, below[0] if len(below) > 1 else None)


def _speakers_in_table(path: PathLike) -> Iterator[Labelled]:
    text = read_text(path)
    for separator in ",;\t|":
        rows = _rows(text, separator, path)
        for line, header in rows:
            names = [cell.lower() for cell in header]
            # An exact name outranks a synonym.
            columns = {_COLUMNS[name]: at for at, name in enumerate(names) if name in _COLUMNS}
            columns |= {name: at for at, name in enumerate(names) if name in _COLUMNS.values()}
            if {"speaker", "path"} <= columns.keys():
                if any(names.count(name) > 1 for name in columns):
                    raise FileError(path, f"line {line} names a column twice")
                return (_to_labelled(path, *row, columns, len(header)) for row in rows if row[1] != header)
            if line > _MAX_TITLE_LINES:
                break
    raise FileError(path, "it has no header row with the columns speaker and path")


def _to_labelled(path: PathLike, line: int, cells: list[str], columns: dict[str, int], width: int) -> Labelled:
    if any(cells[width:]):
        raise FileError(path, f"line {line} has more cells than the header; quote those that hold the separator")
    row = {name: cells[at] for name, at in columns.items() if at < len(cells) and cells[at]}
    for name in ("speaker", "path"):
        if name not in row:
            raise FileError(path, f"line {line} has no {name}")
    return Labelled(row["speaker"], beside(path, row["path"]), row.get("session"), row.get("text"))


def read_trials(path: PathLike) -> list[Trial]:
    """VoxCeleb's `1 first second`, Kaldi's `first second target`, or `first second` with no label."""
    return _read_rows(path, _to_trial, "`1 first second` or `first second target`")


def _to_trial(cells: list[str]) -> Trial | None:
    if len(cells) == 2:
        return Trial(cells[0], cells[1], None)
    if len(cells) == 3:
        for labels, at in ((_WORD_LABELS, 2), (_WORD_LABELS, 0), (_FLAG_LABELS, 0), (_FLAG_LABELS, 2)):
            if cells[at].lower() in labels:
                first, second = cells[1:] if at == 0 else cells[:2]
                return Trial(first, second, labels[cells[at].lower()])
    return None


def read_scores(path: PathLike) -> list[tuple[str, str, float]]:
    return _read_rows(path, _to_score, "`first second score`, with a finite number")


def _to_score(cells: list[str]) -> tuple[str, str, float] | None:
    try:
        first, second, text = cells
        score = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return (first, second, score) if math.isfinite(score) else None


def format_scores(scores: list[tuple[str, str, float]]) -> str:
    text = io.StringIO()
    rows = ((first, second, f"{score:.4f}") for first, second, score in scores)
    csv.writer(text, delimiter=" ", lineterminator="\n").writerows(rows)
    return text.getvalue()


def _read_rows(path: PathLike, parse: Callable[[list[str]], T | None], form: str) -> list[T]:
    """Rows of one width under any title, with the separator that suits the first lines best."""
    text = read_text(path)
    opening = "\n".join(text.split("\n", 1000)[:1000])

    def fit(layout: tuple[str, int]) -> int:
        rows = (_filled(cells) for _, cells in _rows(opening, layout[0], path))
        # A separator that splits a line in two may only have cut through a path, so three cells weigh more.
        return sum(len(cells) for cells in rows if len(cells) == layout[1] and parse(cells))

    separator, width = max(((each, width) for width in (3, 2) for each in "\t;,| "), key=fit)
    parsed: list[T] = []
    headings: dict[int, list[str]] = {}
    for line, cells in _rows(text, separator, path):
        cells = _filled(cells)
        if len(cells) == width and (row := parse(cells)):
            parsed.append(row)
            last_parsed = cells
        elif not parsed and len(headings) < _MAX_TITLE_LINES:
            headings[line] = cells
        elif cells not in headings.values():
            raise _not_of_form(path, line, cells, form)
    if not parsed:
        raise FileError(path, f"it has no line of the form {form}")
    suffixes = {Path(cell).suffix for cell in last_parsed} - {""}
    for line, cells in headings.items():
        if any(Path(cell).suffix in suffixes for cell in cells):  # a title names no recording
            raise _not_of_form(path, line, cells, form)
        log.warning("%s: line %d is taken for a heading: %r", os.fspath(path), line, " ".join(cells)[:80])
    return parsed


def _not_of_form(path: PathLike, line: int, cells: list[str], form: str) -> FileError:
    return FileError(path, f"line {line} is not {form}: {' '.join(cells)[:200]!r}")


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _rows(text: str, separator: str, path: PathLike) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and trimmed cells, less empty rows and comments."""
    if separator == " ":
        text = text.replace("\t", " ").replace("\xa0", " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and cells[0] != "#" and not cells[0].startswith("# "):
                yield reader.line_num, cells
    except csv.Error as error:
        raise FileError(path, f"line {reader.line_num} cannot be read: {error}") from None
