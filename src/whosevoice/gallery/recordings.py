"""Enrolled recordings, and each system's cached evidence for them."""

import itertools
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from whosevoice.errors import GalleryError
from whosevoice.gallery import sound, speakers
from whosevoice.gallery.database import Database
from whosevoice.gallery.tie import Tie, read_tie, write_tie
from whosevoice.media.recording import Recording
from whosevoice.types import Evidence


@dataclass(frozen=True)
class Entry:
    """One enrolled recording. `evidence` is None until the system in question has heard it."""

    recording: int
    speaker: str
    evidence: Evidence | None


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


def entries(database: Database, fingerprint: str) -> list[Entry]:
    with database.reading() as connection:
        rows = connection.execute(
            "SELECT recordings.id, name, evidence.speech_seconds, band, width, data FROM recordings"
            " JOIN speakers ON speakers.id = speaker"
            " LEFT JOIN evidence ON recording = recordings.id AND fingerprint = ? ORDER BY recordings.id",
            (fingerprint,),
        )
        return [
            Entry(recording, name, None if data is None else Evidence(_to_array(data, width), seconds, band))
            for recording, name, seconds, band, width, data in rows
        ]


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
    return sound.unpack(file, encoding, rate, pieces)


def _insert_evidence(connection: sqlite3.Connection, fingerprint: str, evidence: Mapping[int, Evidence]) -> None:
    for recording, each in evidence.items():
        width = each.values.shape[1] if each.values.ndim == 2 else 0
        connection.execute(
            "INSERT OR REPLACE INTO evidence SELECT id, ?, ?, ?, ?, ? FROM recordings WHERE id = ?",
            (fingerprint, each.speech_seconds, each.band, width, each.values.astype("<f4").tobytes(), recording),
        )


def _to_array(data: bytes, width: int) -> np.ndarray:
    values = np.frombuffer(data, "<f4")
    return values.reshape(-1, width) if width else values
