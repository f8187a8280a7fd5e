"""Enrolled recordings, and each system's cached evidence for them."""

import hashlib
import itertools
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from whosevoice.errors import GalleryError
from whosevoice.gallery import sound, speakers
from whosevoice.gallery.checks import to_evidence
from whosevoice.gallery.database import Database
from whosevoice.gallery.tie import Tie, read_tie, write_tie
from whosevoice.media.recording import Recording
from whosevoice.types import Evidence

_CENSUS = """SELECT
    (SELECT count(*) FROM recordings),
    (SELECT coalesce(max(id), 0) FROM recordings),
    (SELECT coalesce(group_concat(name, char(10)), '') || char(10) FROM (SELECT name FROM speakers ORDER BY id))"""


class Entry(NamedTuple):
    """One enrolled recording. `evidence` is None until the system in question has heard it."""

    recording: int
    speaker: str
    evidence: Evidence | None


@dataclass(frozen=True)
class Census:
    """Enough of a gallery to tell later whether it has only grown. `names` has a line for each speaker."""

    n_recordings: int
    last_recording: int
    names: str


def add(
    database: Database, name: str, packed: sound.Packed, fingerprint: str, evidence: Evidence, tie: Tie | None
) -> bool:
    """Saves a recording, unless the speaker already has the same sound. `tie` is the mode it was packed for."""
    with database.writing() as connection:
        if tie:
            write_tie(database, connection, tie)
        elif read_tie(connection):
            raise GalleryError(f"{database.path}: another process has just made it voiceprint-only")
        speaker = speakers.find_or_add(connection, name)
        file = packed.file.encode(errors="backslashreplace").decode()
        inserted = connection.execute(
            "INSERT OR IGNORE INTO recordings (speaker, digest, file, speech_seconds, encoding, rate)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (speaker, packed.digest, file, evidence.speech_seconds, packed.encoding, packed.rate),
        )
        if not inserted.rowcount:
            return False
        recording = inserted.lastrowid or 0
        rows = ((recording, position, *piece) for position, piece in enumerate(packed.pieces()))
        connection.executemany("INSERT INTO sound VALUES (?, ?, ?, ?)", rows)
        _insert_evidence(connection, fingerprint, {recording: evidence})
        return True


def revision(database: Database) -> tuple[int, int, int]:
    """Changes whenever this or another process writes."""
    with database.reading() as connection:
        (others,) = connection.execute("PRAGMA data_version").fetchone()
        (pages,) = connection.execute("PRAGMA page_count").fetchone()
        return others, connection.total_changes, pages


def is_empty(database: Database) -> bool:
    with database.reading() as connection:
        return connection.execute("SELECT 1 FROM recordings").fetchone() is None


def digest(database: Database) -> str:
    """The same for two galleries only if they give the same names to the same sounds."""
    with database.reading() as connection:
        rows = connection.execute("SELECT hex(digest) || name FROM recordings JOIN speakers ON speakers.id = speaker")
        return hashlib.sha256("\n".join(sorted(line for (line,) in rows)).encode()).hexdigest()[:16]


def entries_since(database: Database, fingerprint: str, before: Census | None) -> tuple[list[Entry], Census, bool]:
    """Those added since `before` if the gallery has only grown, or else all. The flag says whether it has."""
    with database.reading() as connection:
        now = Census(*connection.execute(_CENSUS).fetchone())
        has_grown = before is not None and _has_only_grown(connection, before, now)
        rows = connection.execute(
            "SELECT recordings.id, name, evidence.speech_seconds, band, width, data FROM recordings"
            " JOIN speakers ON speakers.id = speaker"
            " LEFT JOIN evidence ON recording = recordings.id AND fingerprint = ?"
            " WHERE recordings.id > ? ORDER BY recordings.id",
            (fingerprint, before.last_recording if before and has_grown else 0),
        )
        found = [
            Entry(recording, name, None if data is None else to_evidence(database, name, seconds, band, width, data))
            for recording, name, seconds, band, width, data in rows
        ]
    return found, now, has_grown


def _has_only_grown(connection: sqlite3.Connection, before: Census, now: Census) -> bool:
    """A recording's id is never used again, so a removal shows in the count."""
    (n_new,) = connection.execute("SELECT count(*) FROM recordings WHERE id > ?", (before.last_recording,)).fetchone()
    return now.n_recordings == before.n_recordings + n_new and now.names.startswith(before.names)


def cache(database: Database, fingerprint: str, evidence: Mapping[int, Evidence]) -> None:
    with database.writing() as connection:
        _insert_evidence(connection, fingerprint, evidence)


def load(database: Database, recording: int) -> Recording:
    """An enrolled recording's sound. It is empty if another process has removed it meanwhile."""

    def pieces() -> Iterator[sound.Piece]:
        for position in itertools.count():
            with database.reading() as connection:
                piece = connection.execute(
                    "SELECT scale, data FROM sound WHERE recording = ? AND position = ?", (recording, position)
                ).fetchone()
            if piece is None:
                return
            yield piece

    with database.reading() as connection:
        row = connection.execute("SELECT file, encoding, rate FROM recordings WHERE id = ?", (recording,))
        file, encoding, rate = row.fetchone() or ("", "none", 8000)
    return sound.unpack(file, encoding, rate, pieces, str(database.path))


def _insert_evidence(connection: sqlite3.Connection, fingerprint: str, evidence: Mapping[int, Evidence]) -> None:
    for recording, each in evidence.items():
        width = each.values.shape[1] if each.values.ndim == 2 else 0
        connection.execute(
            "INSERT OR REPLACE INTO evidence SELECT id, ?, ?, ?, ?, ? FROM recordings WHERE id = ?",
            (fingerprint, each.speech_seconds, each.band, width, each.values.astype("<f4").tobytes(), recording),
        )
