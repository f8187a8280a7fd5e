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

_MEASURES = "/measures"  # ends the fingerprint of a second row of `evidence`, which holds the quality measures
_CENSUS = """SELECT
    (SELECT coalesce(max(id), 0) FROM recordings),
    (SELECT CAST(coalesce(group_concat((id << 32 | speaker) || digest), '') AS BLOB) FROM recordings NOT INDEXED),
    (SELECT coalesce(group_concat(name, char(10)), '') || char(10) FROM (SELECT name FROM speakers ORDER BY id))"""


class Entry(NamedTuple):
    """One enrolled recording. `evidence` is None until the system in question has heard it."""

    recording: int
    speaker: str
    has_sound: bool
    evidence: Evidence | None


@dataclass(frozen=True)
class Census:
    """Enough of a gallery to tell later whether it has only grown. Ids alone would fit its replacement too."""

    last_recording: int
    recordings: bytes
    names: str

    def extends(self, before: "Census") -> bool:
        return self.recordings.startswith(before.recordings) and self.names.startswith(before.names)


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


def revision(database: Database) -> object:
    with database.reading() as connection:
        return database.revision(connection)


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
        if (tie := read_tie(connection)) and tie[1] != fingerprint:
            raise database.refusal(f"it is now voiceprint-only and tied to the system {tie[0]}; open it again")
        now = _take_census(connection)
        has_grown = before is not None and now.extends(before)
        rows = connection.execute(
            "SELECT recordings.id, name, encoding, own.speech_seconds, own.band, own.width, own.data, measures.data"
            " FROM recordings JOIN speakers ON speakers.id = speaker"
            " LEFT JOIN evidence own ON own.recording = recordings.id AND own.fingerprint = ?"
            " LEFT JOIN evidence measures ON measures.recording = recordings.id AND measures.fingerprint = ?"
            " WHERE recordings.id > ? ORDER BY recordings.id",
            (fingerprint, fingerprint + _MEASURES, before.last_recording if before and has_grown else 0),
        )
        found = [
            Entry(
                recording, name, encoding != "none", None if cells[3] is None else to_evidence(database, name, *cells)
            )
            for recording, name, encoding, *cells in rows
        ]
    return found, now, has_grown


def _take_census(connection: sqlite3.Connection) -> Census:
    return Census(*connection.execute(_CENSUS).fetchone())


def cache(database: Database, fingerprint: str, evidence: Mapping[int, Evidence], census: Census) -> None:
    """`census` is of the gallery that the ids came from. Nothing is saved in one where they may mean other sounds."""
    if database.exists():
        with database.writing() as connection:
            if _take_census(connection).recordings.startswith(census.recordings):
                _insert_evidence(connection, fingerprint, evidence)


def load(database: Database, recording: int) -> Recording:
    """An enrolled recording's sound. It is empty if another process has removed it meanwhile."""

    def pieces() -> Iterator[sound.Piece]:
        for position in itertools.count():
            with database.reading() as connection:
                piece = connection.execute(
                    "SELECT scale, data FROM sound JOIN recordings ON id = recording"
                    " WHERE recording = ? AND position = ? AND digest = ?",
                    (recording, position, digest),
                ).fetchone()
            if piece is None:
                return
            yield piece

    with database.reading() as connection:
        row = connection.execute("SELECT file, encoding, rate, digest FROM recordings WHERE id = ?", (recording,))
        file, encoding, rate, digest = row.fetchone() or ("", "none", 8000, b"")
    return sound.unpack(file, encoding, rate, pieces, str(database.path))


def _insert_evidence(connection: sqlite3.Connection, fingerprint: str, evidence: Mapping[int, Evidence]) -> None:
    for recording, each in evidence.items():
        for key, values in ((fingerprint, each.values), (fingerprint + _MEASURES, each.measures)):
            width = values.shape[1] if values.ndim == 2 else 0
            connection.execute(
                "INSERT OR REPLACE INTO evidence SELECT id, ?, ?, ?, ?, ? FROM recordings WHERE id = ?",
                (key, each.speech_seconds, each.band, width, values.astype("<f4").tobytes(), recording),
            )
