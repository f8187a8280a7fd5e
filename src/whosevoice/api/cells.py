"""The lines of a list to rows of cells, by place or by the names in a header."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import TypeAlias

from whosevoice.errors import FileError

Row: TypeAlias = tuple[int, list[str]]
"""The number of its first line, and its trimmed cells."""
NamedRow: TypeAlias = tuple[int, dict[str, str]]

SEPARATORS = "\t;,| "
MAX_TITLE_LINES = 20

_OPENING_LINES, _OPENING_CHARACTERS = 1000, 100_000
_FILE_SUFFIX = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)


def rows(lines: list[str], separator: str, path: object) -> Iterator[Row]:
    """Less empty rows and comments."""

    def read(some: list[str], strict: bool) -> Iterator[Row]:
        spaced = (line.replace("\t", " ").replace("\xa0", " ") for line in some) if separator == " " else some
        reader = csv.reader((f"{line}\n" for line in spaced), delimiter=separator, skipinitialspace=True, strict=strict)
        return ((reader.line_num, row) for row in reader)

    n_read = 0
    try:
        for last, row in read(lines, strict=False):
            if last > n_read + 1:  # a cell may hold several lines, but a stray quote would swallow whole rows
                next(read(lines[n_read:last], strict=True))
                if any("\t" in cell and "\n" in cell for cell in row):
                    raise csv.Error
            cells = list(map(str.strip, row))
            if any(cells) and cells[0] != "#" and not cells[0].startswith("# "):
                yield n_read + 1, cells
            n_read = last
    except csv.Error:
        cause = f"a quote that is not closed, or a cell of more than {csv.field_size_limit():,} characters"
        raise FileError(path, f"line {n_read + 1} has {cause}") from None


def opening_rows(lines: list[str], separator: str) -> Iterator[Row]:
    """To try a separator on. The wrong one may upset the quotes, which is not the file's fault."""
    with suppress(FileError):
        yield from rows([line[:_OPENING_CHARACTERS] for line in lines[:_OPENING_LINES]], separator, "")


def named_rows(
    lines: list[str], path: object, meanings: Mapping[str, str], wanted: Sequence[str]
) -> Iterator[NamedRow] | None:
    """The filled cells of each row by the `meanings` of their headings, or None if there is no header.

    A header names all the `wanted` columns, or else the first two and nothing unknown. Between spaces only the
    latter counts, since a title may hold any words.
    """
    for separator in SEPARATORS:
        for line, header in opening_rows(lines, separator):
            names = [cell.lower() for cell in header]
            # An exact name outranks a synonym.
            columns = {meanings[name]: at for at, name in enumerate(names) if name in meanings}
            columns |= {name: at for at, name in enumerate(names) if name in meanings.values()}
            is_all_known = all(name in meanings for name in names if name)
            if columns.keys() >= set(wanted[:2] if is_all_known else wanted) and (is_all_known or separator != " "):
                if any(names.count(name) > 1 for name in columns):
                    raise FileError(path, f"line {line} names a column twice")
                required = {name: columns[name] for name in wanted if name in columns}
                return _under(rows(lines, separator, path), header, columns, required, path)
            if line > MAX_TITLE_LINES:
                break
    return None


def _under(
    table: Iterator[Row], header: list[str], columns: dict[str, int], required: dict[str, int], path: object
) -> Iterator[NamedRow]:
    for line, cells in takewhile(lambda row: row[1] != header, table):
        above = [cells[at] for at in required.values() if at < len(cells) and cells[at]]
        if len(above) == len(required) and any(map(_FILE_SUFFIX.search, above)):  # a title names no recording
            raise FileError(path, f"line {line} is above the header; move the header to the top")
    for line, cells in (row for row in table if row[1] != header):
        if any(cells[len(header) :]):
            raise FileError(path, f"line {line} has more cells than the header; quote those that hold the separator")
        named = {name: cells[at] for name, at in columns.items() if at < len(cells) and cells[at]}
        if not named.keys() >= required.keys():
            raise FileError(path, f"line {line} has no {min(required.keys() - named.keys())}")
        yield line, named
