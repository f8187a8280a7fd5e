"""Trial lists, keys and score files, in the layouts of the field's toolkits."""

import csv
import io
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from whosevoice.api.cells import Layout, named_rows, not_of_form, read_by_place, to_number
from whosevoice.errors import FileError
from whosevoice.text import read_text

T = TypeVar("T", bound=tuple[Any, ...])

SIDES = ("a", "b")
"""NIST's names for the channels of a telephone call, in order."""

_NO_SIDE = "-"
_COLUMNS = {
    **dict.fromkeys(("first", "enrol", "enroll", "enrolment", "enrollment", "model", "modelid"), "first"),
    **dict.fromkeys(("second", "test", "probe", "segment", "segmentid"), "second"),
    **dict.fromkeys(("label", "target", "targettype"), "label"),
    **dict.fromkeys(("score", "llr"), "score"),
    "side": "side",
}
_WORD_LABELS = {"target": True, "tgt": True, "nontarget": False, "non-target": False, "imp": False}
_LABELS = _WORD_LABELS | {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_SIDES = {_NO_SIDE: "", "": "", **{side: side for side in SIDES}}
_CONVERTERS: dict[str, Callable[[str], object]] = {
    "label": lambda cell: _LABELS.get(cell.lower()),
    "side": lambda cell: _SIDES.get(cell.lower()),
    "score": to_number,
    "number": to_number,
}
# Of those that fit a file equally well, the earlier is taken.
_LAYOUTS = (
    "label first second",  # VoxCeleb
    "first second label",  # Kaldi
    "first second score",
    "score first second",
    "first second side label",  # NIST
    "first second side score",
    "first second score label",  # WeSpeaker
    "first second score label number number number number",  # the same, after its score normalisation
    "label first second score",
    "score first second label",
    "first second side",
    "first second",
)


class Trial(NamedTuple):
    """`side` is that of the second recording: one of `SIDES`, or empty."""

    first: str
    second: str
    is_target: bool | None
    side: str = ""


class ScoredTrial(NamedTuple):
    first: str
    second: str
    score: float
    side: str = ""


def read_trials(path: str | os.PathLike[str]) -> list[Trial]:
    """With or without labels. Scores without labels are not a trial list."""
    layouts = [each for each in _LAYOUTS if "label" in each or "score" not in each]
    return _read(read_text(path), path, "label", Trial, layouts, "`1 first second` or `first second [a|b] target`")


def read_scores(path: str | os.PathLike[str]) -> list[ScoredTrial]:
    layouts = [each for each in _LAYOUTS if "score" in each]
    text, form = read_text(path), "`first second [a|b] score`, with a finite number"
    scores = _read(text, path, "score", ScoredTrial, layouts, form)
    if all(each.score in (0, 1) for each in scores):  # VoxCeleb's key is not a list with the score first
        return _read(text, path, "score", ScoredTrial, [each for each in layouts if each != "score first second"], form)
    return scores


def format_scores(scores: Sequence[ScoredTrial]) -> str:
    """Sides get a column only if some trial is on side b."""
    has_sides = any(each.side == SIDES[1] for each in scores)
    text = io.StringIO()
    csv.writer(text, delimiter=" ", lineterminator="\n").writerows(
        (first, second, *[side or _NO_SIDE] * has_sides, f"{score:.4f}") for first, second, score, side in scores
    )
    return text.getvalue()


def _read(text: str, path: object, value: str, kind: type[T], layouts: list[str], form: str) -> list[T]:
    """By the names of the columns where a header gives them, and else by their places."""
    lines, parsed = text.split("\n"), list[T]()
    if table := named_rows(lines, path, _COLUMNS, ("first", "second", value)):
        columns = ["first", "second", value, "side"]
        with_value, without = _layout(columns, value, kind), _layout([*columns[:2], "", "side"], value, kind)
        for line, named in table:
            cells = [named.get(name, "") for name in columns]
            if not (row := (with_value if value in named or value == "score" else without).parse(cells)):
                raise not_of_form(path, line, cells, form)
            parsed.append(row)
    else:
        parsed = read_by_place(lines, path, [_layout(each.split(), value, kind) for each in layouts], form)
    if not parsed:
        raise FileError(path, f"it has no line of the form {form}")
    return parsed


def _layout(columns: list[str], value: str, kind: type[T]) -> Layout[T]:
    first, second = columns.index("first"), columns.index("second")
    typed = [(name, at, _CONVERTERS[name]) for at, name in enumerate(columns) if name in _CONVERTERS]
    at_value, at_side = (columns.index(name) if name in columns else None for name in (value, "side"))

    def parse(cells: list[str]) -> T | None:
        values: list[object] = [*cells]
        for _, at, convert in typed:
            if (converted := convert(cells[at])) is None:
                return None
            values[at] = converted
        side = "" if at_side is None else values[at_side]
        row = cells[first], cells[second], None if at_value is None else values[at_value], side
        return tuple.__new__(kind, row)  # a named tuple's own constructor takes twice as long

    def n_sure(cells: list[str]) -> int:
        """A whole number may be a name, and 0 or 1 a label too. A fraction or a word for a label is neither."""
        return sum(
            cells[at].lower() in _WORD_LABELS if name == "label" else name == "score" and not cells[at].isdigit()
            for name, at, _ in typed
        )

    return Layout(len(columns), parse, n_sure)
