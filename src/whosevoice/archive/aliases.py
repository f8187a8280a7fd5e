"""The other names by which `index` reached a file through symbolic links, so that `unindex` can undo it.

An alias is where a link lies, followed by the rest of the path. It outlives both the link and the file.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from whosevoice.archive.tasks import Task
from whosevoice.gallery.database import Database

_TABLE = (
    """CREATE TABLE aliases (
        path BLOB NOT NULL, file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
        PRIMARY KEY (path, file)) WITHOUT ROWID""",
    "CREATE INDEX aliases_by_file ON aliases (file)",
    "INSERT INTO aliases SELECT x'', id FROM files",
)
_UNDER = "path = ?1 OR path > ?2 AND path < ?3"


def add_table(connection: sqlite3.Connection) -> None:
    """Release 0.2.0 kept no aliases, so those of the files that are already there are marked as unknown."""
    if not _has_table(connection):
        for statement in _TABLE:
            connection.execute(statement)


def record(connection: sqlite3.Connection, task: Task) -> None:
    """A file takes the name of a link that has come to it from another."""
    path = os.fsencode(task.path or "")
    for alias in _of_task(task):
        is_taken = connection.execute("SELECT 1 FROM aliases WHERE path = ?", (alias,)).fetchone()
        added = connection.execute(
            "INSERT OR IGNORE INTO aliases SELECT ?, id FROM files WHERE path = ?", (alias, path)
        )
        if is_taken and added.rowcount:
            connection.execute("UPDATE files SET file = ? WHERE path = ?", (os.fsencode(task.file), path))


def unrecorded(archive: Database, tasks: Sequence[Task]) -> list[Task]:
    query = "SELECT 1 FROM aliases JOIN files ON id = aliases.file WHERE aliases.path = ? AND files.path = ?"
    linked = [(task, alias) for task in tasks for alias in _of_task(task)]
    with archive.reading() as connection:
        has_table = _has_table(connection)
        return [
            task
            for task, alias in linked
            if not (has_table and connection.execute(query, (alias, os.fsencode(task.path or ""))).fetchone())
        ]


def paths_under(archive: Database, name: str) -> list[str]:
    """The real paths of the indexed files that are at or under this name, or that were reached through it."""
    places = [os.path.realpath(name), *_of(name)]
    query = f"SELECT path FROM files WHERE {_UNDER}"
    unknown = "SELECT path, file FROM files"
    with archive.reading() as connection:
        if _has_table(connection):
            query += f" OR id IN (SELECT file FROM aliases WHERE {_UNDER})"
            unknown += " WHERE id IN (SELECT file FROM aliases WHERE path = x'')"
        found = {os.fsdecode(path) for place in places for (path,) in connection.execute(query, _bounds(place))}
        old = {os.fsdecode(path): os.fsdecode(file) for path, file in connection.execute(unknown)}
    return sorted(found.union(_inferred(old, places) if old else ()))


def _has_table(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'aliases'").fetchone())


def _of_task(task: Task) -> list[bytes]:
    is_direct = task.path is None or task.path == os.path.abspath(task.file)  # noqa: PTH100 (quicker)
    return [] if is_direct else list(map(os.fsencode, _of(task.file)))


def _of(name: str) -> Iterator[str]:
    """One for each link on the way, but for those that a later `..` leaves again."""
    root, *steps = Path(name).absolute().parts
    real = root
    for at, step in enumerate(steps):
        place = os.path.join(real, step)  # noqa: PTH118 (quicker)
        is_link = os.path.islink(place)  # noqa: PTH114
        if is_link and os.pardir not in steps[at:]:
            yield os.sep.join([place, *steps[at + 1 :]])  # noqa: PTH118
        real = os.path.realpath(place) if is_link else os.path.normpath(place)


def _bounds(place: str) -> tuple[bytes, bytes, bytes]:
    folder = os.fsencode(place.rstrip(os.sep))
    return folder, folder + os.sep.encode(), folder + bytes([ord(os.sep) + 1])


def _inferred(given: dict[str, str], places: Sequence[str]) -> Iterator[str]:
    """For files with unknown aliases. `given` maps each real path to the name that `index` was given for it.

    Such a file is under one of the places if a link there leads to it now, or if its name as given lay there.
    """
    if targets := _link_targets(places[0]):
        yield from (path for path in given if not targets.isdisjoint([path, *map(str, PurePath(path).parents)]))
    # The working folders were not kept, but a relative name that crossed no link shows its own.
    linked, homes = {}, {str(parent) for place in places for parent in PurePath(place).parents}
    for path, file in given.items():
        tail = os.sep + os.sep.join(step for step in file.split(os.sep) if step not in ("", os.curdir, os.pardir))  # noqa: PTH118, PTH206
        if not path.endswith(tail):
            linked[path] = file
        elif os.pardir not in file and path != tail:
            homes.add(path.removesuffix(tail))
    folders = tuple(map(_as_folder, places))
    for path, file in linked.items():
        names = {Path(home, file) for home in homes}
        suspects = [name for name in names if any(_as_folder(each).startswith(folders) for each in _spellings(name))]
        # A name that still leads to the file settles which working folder it was.
        if suspects and (working := {name for name in names if os.path.realpath(name) == path}):
            suspects = list(working.intersection(suspects))
        if suspects:
            yield path


def _spellings(name: Path) -> list[str]:
    return [os.path.realpath(name), *_of(str(name))]


def _link_targets(top: str) -> set[str]:
    """Where the links under a folder lead, even to what has gone. As in `index`, none may lead above it."""
    above = {top, *map(str, PurePath(top).parents)}
    targets, waiting = set[str](), [top]
    while waiting:
        for parent, folders, files in os.walk(waiting.pop()):
            links = (Path(parent, name) for name in folders + files if not name.startswith("."))
            new = {os.path.realpath(link) for link in links if os.path.islink(link)} - above - targets  # noqa: PTH114
            folders[:] = [name for name in folders if not name.startswith(".")]
            targets |= new
            waiting += new
    return targets


def _as_folder(path: str) -> str:
    return path.rstrip(os.sep) + os.sep
