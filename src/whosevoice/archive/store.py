"""The archive's SQLite file: a vector for each talker of each recording, and their sketches in blocks."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from whosevoice.archive.sketches import Sketches, sketch
from whosevoice.archive.tasks import Task
from whosevoice.errors import Error
from whosevoice.gallery.database import Database, Schema
from whosevoice.scoring.backend import Backend
from whosevoice.types import Evidence, Integers

FORMAT_VERSION = 1
FILE_IN_FOLDER = "archive.db"

_BLOCK = 4096
_BESIDE_CODES = np.dtype([("id", "<i8"), ("step", "<f4"), ("offset", "<f4"), ("seconds", "<f4"), ("narrow", "?")])

_TABLES = (
    "CREATE TABLE tied_system (name TEXT NOT NULL, fingerprint TEXT NOT NULL)",
    "CREATE TABLE tied_files (name TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, file BLOB NOT NULL, stamp TEXT NOT NULL)",
    """CREATE TABLE segments (
        id INTEGER PRIMARY KEY, file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
        details TEXT NOT NULL, speech_seconds REAL NOT NULL, band TEXT NOT NULL, vector BLOB NOT NULL)""",
    "CREATE INDEX segments_by_file ON segments (file)",
    # A cache for each back end. A block goes when any of its segments comes or goes, so none is ever stale.
    """CREATE TABLE sketches (
        block INTEGER NOT NULL, backend TEXT NOT NULL, voices BLOB NOT NULL, codes BLOB NOT NULL,
        PRIMARY KEY (block, backend))""",
    f"CREATE TRIGGER added AFTER INSERT ON segments BEGIN DELETE FROM sketches WHERE block = new.id / {_BLOCK}; END",
    f"CREATE TRIGGER dropped AFTER DELETE ON segments BEGIN DELETE FROM sketches WHERE block = old.id / {_BLOCK}; END",
)


class ArchiveError(Error):
    """The archive cannot be opened, changed or searched as asked."""


_SCHEMA = Schema("archive", int.from_bytes(b"whoa"), FORMAT_VERSION, _TABLES, ArchiveError, page_bytes=1 << 15)


@dataclass(frozen=True)
class Segment:
    """One talker in one channel or stream. `details` says who and when, in JSON's types."""

    details: dict[str, Any]
    evidence: Evidence


def open_archive(path: str | os.PathLike[str]) -> Database:
    is_folder = os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112 (never raises)
    return Database(Path(path, FILE_IN_FOLDER) if is_folder else path, _SCHEMA)


def lacking(archive: Database, tasks: Iterable[Task], part: str) -> list[Task]:
    """Those that it does not hold as they now are. `part` describes what is picked from each file."""
    with archive.reading() as connection:
        return [task for task in tasks if not task.path or _find(connection, task.path)[1] != _stamp(task, part)]


def count_speech(archive: Database, path: str) -> tuple[int, float]:
    """The number of an indexed file's talkers, and their seconds of speech."""
    with archive.reading() as connection:
        query = "SELECT count(*), round(total(speech_seconds), 2) FROM segments WHERE file = ?"
        return connection.execute(query, (_find(connection, path)[0],)).fetchone()


def put(connection: sqlite3.Connection, task: Task, part: str, segments: Iterable[Segment]) -> bool:
    """Replaces what is known of a file, unless that is just this part of it as it now is."""
    assert task.path
    file, known = _find(connection, task.path)
    if known == (stamp := _stamp(task, part)):
        return False
    connection.execute("DELETE FROM files WHERE id = ?", (file,))
    names = os.fsencode(task.path), os.fsencode(task.file)
    file = connection.execute("INSERT INTO files VALUES (NULL, ?, ?, ?)", (*names, stamp)).lastrowid
    rows = ((file, json.dumps(each.details), *_to_row(each.evidence)) for each in segments)
    connection.executemany("INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?)", rows)
    return True


def drop_if_changed(connection: sqlite3.Connection, task: Task) -> None:
    """Whichever part of the file was indexed, its times hold only for as long as the file stays the same."""
    assert task.path
    file, known = _find(connection, task.path)
    if known and not known.startswith(_stamp(task, part="")):
        connection.execute("DELETE FROM files WHERE id = ?", (file,))


def paths_under(archive: Database, path: str | None) -> list[str]:
    """The indexed file at this absolute path, or those in this folder, or all."""
    query, values = "SELECT path FROM files", tuple[bytes, ...]()
    if path is not None:
        folder = os.fsencode(path.rstrip(os.sep))
        query += " WHERE path = ? OR path > ? AND path < ?"
        values = (folder, folder + os.sep.encode(), folder + bytes([ord(os.sep) + 1]))
    with archive.reading() as connection:
        return sorted(os.fsdecode(each) for (each,) in connection.execute(query, values))


def drop(archive: Database, paths: Iterable[str]) -> None:
    with archive.writing() as connection:
        connection.executemany("DELETE FROM files WHERE path = ?", ((os.fsencode(path),) for path in paths))
    archive.rewrite()


def save_sketches(archive: Database, backend: Backend) -> None:
    """Makes the blocks that are missing, each in a transaction of its own."""
    key = _key_of(backend)
    with archive.reading() as connection:
        missing = [block for block, row in _blocks(connection, key) if row is None]
    for block in missing:
        with archive.writing() as connection:
            ids, sketches = _sketch_block(connection, backend, block)
            if sketches:
                voices = np.rec.fromarrays([ids, *sketches.arrays[1:]], _BESIDE_CODES)
                row = (block, key, voices.tobytes(), sketches.codes.tobytes())
                connection.execute("INSERT OR REPLACE INTO sketches VALUES (?, ?, ?, ?)", row)


class View:
    """The archive at one moment."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def sketches(self, backend: Backend) -> Iterator[tuple[Integers, Sketches]]:
        """Every segment's id and sketch, a block at a time."""
        for block, row in _blocks(self._connection, _key_of(backend)):
            ids, sketches = _sketch_block(self._connection, backend, block) if row is None else self._read_block(row)
            if sketches:
                yield ids, sketches

    def evidence(self, segment: int) -> Evidence:
        query = "SELECT speech_seconds, band, vector FROM segments WHERE id = ?"
        return _from_row(*self._connection.execute(query, (segment,)).fetchone())

    def describe(self, segment: int) -> dict[str, Any]:
        """Its details, with its file's name and path and its seconds of speech."""
        file, path, seconds, details = self._connection.execute(
            "SELECT files.file, path, speech_seconds, details FROM segments JOIN files ON files.id = segments.file"
            " WHERE segments.id = ?",
            (segment,),
        ).fetchone()
        return json.loads(details) | {"file": os.fsdecode(file), "path": os.fsdecode(path), "speech_seconds": seconds}

    def _read_block(self, row: int) -> tuple[Integers, Sketches]:
        voices = np.frombuffer(self._read_blob("voices", row), _BESIDE_CODES)
        codes = np.frombuffer(self._read_blob("codes", row), np.int8).reshape(-1, len(voices))
        ids, *others = (voices[name] for name in _BESIDE_CODES.names or ())
        return ids, Sketches.from_arrays(codes, *others)

    def _read_blob(self, column: str, row: int) -> bytes:
        """With one copy less than a SELECT makes."""
        with self._connection.blobopen("sketches", column, row, readonly=True) as blob:
            return blob.read()


@contextmanager
def viewing(archive: Database) -> Iterator[View]:
    with archive.reading() as connection:
        yield View(connection)


def _stamp(task: Task, part: str) -> str:
    return f"{task.stamp} {part}"


def _find(connection: sqlite3.Connection, path: str) -> tuple[int | None, str | None]:
    found = connection.execute("SELECT id, stamp FROM files WHERE path = ?", (os.fsencode(path),))
    return found.fetchone() or (None, None)


def _key_of(backend: Backend) -> str:
    return hashlib.sha256(backend.to_bytes()).hexdigest()[:16]


def _blocks(connection: sqlite3.Connection, key: str) -> list[tuple[int, int | None]]:
    """Each block that has segments, and the row of its sketches if they are saved."""
    rows = dict(connection.execute("SELECT block, rowid FROM sketches WHERE backend = ?", (key,)))
    (last,) = connection.execute("SELECT coalesce(max(id), -1) FROM segments").fetchone()
    any_in = "SELECT 1 FROM segments WHERE id >= ? AND id < ?"
    return [
        (block, rows.get(block))
        for block in range(last // _BLOCK + 1)
        if block in rows or connection.execute(any_in, _ids_of(block)).fetchone()
    ]


def _sketch_block(connection: sqlite3.Connection, backend: Backend, block: int) -> tuple[Integers, Sketches | None]:
    query = "SELECT id, speech_seconds, band, vector FROM segments WHERE id >= ? AND id < ? ORDER BY id"
    rows = connection.execute(query, _ids_of(block)).fetchall()
    ids = np.array([row[0] for row in rows])
    return ids, sketch(backend, [[_from_row(*row[1:])] for row in rows]) if rows else None


def _ids_of(block: int) -> Sequence[int]:
    return block * _BLOCK, (block + 1) * _BLOCK


def _to_row(evidence: Evidence) -> tuple[float, str, bytes]:
    return evidence.speech_seconds, evidence.band, evidence.values.astype("<f4").tobytes()


def _from_row(seconds: float, band: Any, vector: bytes) -> Evidence:
    return Evidence(np.frombuffer(vector, "<f4"), seconds, band)
