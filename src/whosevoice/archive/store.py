"""The archive's SQLite file: a vector for each talker of each recording, and their sketches in blocks."""

import hashlib
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whosevoice.archive import aliases
from whosevoice.archive.sketches import Sketches, sketch
from whosevoice.archive.tasks import Task, size_and_time
from whosevoice.errors import Error
from whosevoice.gallery.database import Database, Schema
from whosevoice.scoring.backend import Backend
from whosevoice.scoring.quality import N_MEASURES
from whosevoice.types import Evidence, Integers

FORMAT_VERSION = 1
FILE_IN_FOLDER = "archive.db"

_BLOCK = 4096
_MEASURES = "measures"  # a key of `details`, which release 0.2.0 did not write
_QUALITY = [("seconds", "<f4"), ("narrow", "?"), ("measures", "<f2", N_MEASURES)]
_BESIDE_CODES = np.dtype([("id", "<i8"), ("step", "<f4"), ("offset", "<f4"), *_QUALITY])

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


class _Stamp(NamedTuple):
    """A file as it was indexed: its `Task`'s stamp and digest, and which part was picked, as a JSON list."""

    stamp: str = ""
    digest: str = ""
    part: str = ""

    @classmethod
    def parse(cls, text: str) -> "_Stamp":
        head, bracket, rest = text.partition("[")
        stamp, _, digest = head.strip().partition("/")
        return cls(stamp, digest, bracket + rest)

    def __str__(self) -> str:
        return f"{self.stamp}/{self.digest} {self.part}"


def open_archive(path: str | os.PathLike[str]) -> Database:
    is_folder = os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112 (never raises)
    return Database(Path(path, FILE_IN_FOLDER) if is_folder else path, _SCHEMA)


def lacking(archive: Database, tasks: Iterable[Task], part: str) -> list[Task]:
    """Those that it does not hold as they now are. Of the others, it notes any new inode or link."""
    with archive.reading() as connection:
        known = {task: _find(connection, task.path or "")[1] for task in tasks}
        # Release 0.2.0 stamped only size and time, which tell a file from the others unless one shares them.
        are_old = any(old.stamp == size_and_time(task.stamp) for task, old in known.items() if old.stamp)
        stamps = connection.execute("SELECT stamp FROM files") if are_old else ()
        n_alike = Counter(size_and_time(stamp) for (stamp,) in stamps)
    held = {
        task: old
        for task, old in known.items()
        if task.path and old.part == part and _is_unchanged(task, old) and n_alike[old.stamp] < 2
    }
    restamped = [
        (str(old._replace(stamp=task.stamp)), os.fsencode(task.path or ""), old.stamp + "%")
        for task, old in held.items()
        if old.stamp != task.stamp
    ]
    if (linked := aliases.unrecorded(archive, list(held))) or restamped:
        with archive.writing() as connection:
            aliases.add_table(connection)
            connection.executemany("UPDATE files SET stamp = ? WHERE path = ? AND stamp LIKE ?", restamped)
            for task in linked:
                aliases.record(connection, task)
    return [task for task in known if task not in held]


def count_speech(archive: Database, path: str) -> tuple[int, float]:
    """The number of an indexed file's talkers, and their seconds of speech."""
    with archive.reading() as connection:
        query = "SELECT count(*), round(total(speech_seconds), 2) FROM segments WHERE file = ?"
        return connection.execute(query, (_find(connection, path)[0],)).fetchone()


def put(connection: sqlite3.Connection, task: Task, part: str, segments: Iterable[Segment], digest: str = "") -> bool:
    """Replaces what is known of a file, unless that is just this part of it as it now is. Its aliases stay."""
    assert task.path
    aliases.add_table(connection)
    _, old = _find(connection, task.path)
    if is_new := (old.stamp, old.part) != (task.stamp, part):
        connection.execute(
            "INSERT INTO files VALUES (NULL, ?1, ?2, ?3) ON CONFLICT (path) DO UPDATE SET file = ?2, stamp = ?3",
            (os.fsencode(task.path), os.fsencode(task.file), str(_Stamp(task.stamp, digest, part))),
        )
        file, _ = _find(connection, task.path)
        connection.execute("DELETE FROM segments WHERE file = ?", (file,))
        rows = (
            (file, json.dumps(each.details | {_MEASURES: each.evidence.measures.tolist()}), *_to_row(each.evidence))
            for each in segments
        )
        connection.executemany("INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?)", rows)
    aliases.record(connection, task)
    return is_new


def drop_if_changed(connection: sqlite3.Connection, task: Task) -> None:
    """Whichever part of the file was indexed, its times hold only for as long as the file stays the same."""
    assert task.path
    file, old = _find(connection, task.path)
    if file and not _is_unchanged(task, old):
        connection.execute("DELETE FROM files WHERE id = ?", (file,))


def all_paths(archive: Database) -> list[str]:
    with archive.reading() as connection:
        return sorted(os.fsdecode(each) for (each,) in connection.execute("SELECT path FROM files"))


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
                voices = np.rec.fromarrays([ids, *(each.T for each in sketches.arrays[1:])], _BESIDE_CODES)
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
        query = "SELECT details, speech_seconds, band, vector FROM segments WHERE id = ?"
        return _from_row(*self._connection.execute(query, (segment,)).fetchone())

    def describe(self, segment: int) -> dict[str, Any]:
        """Its details, with its file's name and path and the length and quality of its speech."""
        file, path, details = self._connection.execute(
            "SELECT files.file, path, details FROM segments JOIN files ON files.id = segments.file"
            " WHERE segments.id = ?",
            (segment,),
        ).fetchone()
        fields, evidence = json.loads(details), self.evidence(segment)
        fields.pop(_MEASURES, None)
        fields |= {"speech_seconds": evidence.speech_seconds, "snr_db": evidence.snr_db, "clipped": evidence.clipped}
        return fields | {"file": os.fsdecode(file), "path": os.fsdecode(path)}

    def _read_block(self, row: int) -> tuple[Integers, Sketches]:
        voices = np.frombuffer(self._read_blob("voices", row), _BESIDE_CODES)
        codes = np.frombuffer(self._read_blob("codes", row), np.int8).reshape(-1, len(voices))
        ids, *others = (voices[name].T for name in _BESIDE_CODES.names or ())
        return ids, Sketches(codes, *others)

    def _read_blob(self, column: str, row: int) -> bytes:
        """With one copy less than a SELECT makes."""
        with self._connection.blobopen("sketches", column, row, readonly=True) as blob:
            return blob.read()


@contextmanager
def viewing(archive: Database) -> Iterator[View]:
    with archive.reading() as connection:
        yield View(connection)


def _is_unchanged(task: Task, old: _Stamp) -> bool:
    return task.is_unchanged(old.stamp, old.digest) or old.stamp == size_and_time(task.stamp)


def _find(connection: sqlite3.Connection, path: str) -> tuple[int | None, _Stamp]:
    found = connection.execute("SELECT id, stamp FROM files WHERE path = ?", (os.fsencode(path),)).fetchone()
    return (found[0], _Stamp.parse(found[1])) if found else (None, _Stamp())


def _key_of(backend: Backend) -> str:
    return hashlib.sha256(backend.to_bytes() + str(_BESIDE_CODES).encode()).hexdigest()[:16]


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
    query = "SELECT id, details, speech_seconds, band, vector FROM segments WHERE id >= ? AND id < ? ORDER BY id"
    rows = connection.execute(query, _ids_of(block)).fetchall()
    ids = np.array([row[0] for row in rows])
    return ids, sketch(backend, [[_from_row(*row[1:])] for row in rows]) if rows else None


def _ids_of(block: int) -> Sequence[int]:
    return block * _BLOCK, (block + 1) * _BLOCK


def _to_row(evidence: Evidence) -> tuple[float, str, bytes]:
    return evidence.speech_seconds, evidence.band, evidence.values.astype("<f4").tobytes()


def _from_row(details: str, seconds: float, band: Any, vector: bytes) -> Evidence:
    evidence, measures = Evidence(np.frombuffer(vector, "<f4"), seconds, band), json.loads(details).get(_MEASURES)
    return evidence.with_measures(np.array(measures, np.float32)) if measures else evidence
