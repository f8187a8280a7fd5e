"""Copies speakers from one gallery to another."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress

from whosevoice.errors import GalleryError
from whosevoice.gallery import speakers
from whosevoice.gallery.database import Database
from whosevoice.gallery.tie import get_tie, read_tie, write_tie

_COLUMNS = "digest, file, speech_seconds, encoding, rate, added"
_DEPENDENT_COLUMNS = {"sound": "position, scale, data", "evidence": "fingerprint, speech_seconds, band, width, data"}


def copy(source: Database, target: Database, names: Sequence[str] = ()) -> int:
    """Adds the named speakers, or all, in one transaction. Returns the number of new recordings."""
    from whosevoice.gallery.checks import check_speaker  # loads NumPy

    if target.exists() and source.exists() and target.is_same_file(source):
        raise GalleryError(f"{source.path}: a gallery cannot be copied into itself")
    tie = get_tie(source)
    tie = tie and tie.in_memory()
    n_added = 0
    with source.reading() as reader:
        chosen = {name: speakers.find(source, reader, name) for name in names} or _everyone(source, reader)
        # Damage must not spread to the target, nor be met while writing, where the target would be blamed.
        for name, speaker in chosen.items():
            check_speaker(source, reader, name, speaker)
        with target.writing() as writer:
            if tie:
                write_tie(target, writer, tie)
            elif read_tie(writer):
                raise GalleryError(f"{target.path}: it is voiceprint-only, and {source.path} holds audio")
            for name, speaker in chosen.items():
                new_speaker = speakers.find_or_add(writer, name)
                for recording, *values in reader.execute(
                    f"SELECT id, {_COLUMNS} FROM recordings WHERE speaker = ?", (speaker,)
                ):
                    inserted = writer.execute(
                        f"INSERT OR IGNORE INTO recordings (speaker, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)",
                        (new_speaker, *values),
                    )
                    if not inserted.rowcount:
                        continue
                    n_added += 1
                    for table, columns in _DEPENDENT_COLUMNS.items():
                        rows = reader.execute(
                            f"SELECT ?, {columns} FROM {table} WHERE recording = ?", (inserted.lastrowid, recording)
                        )
                        marks = ", ".join("?" * len(rows.description))
                        writer.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    return n_added


def _everyone(source: Database, reader: sqlite3.Connection) -> dict[str, int]:
    """A damaged index could hide someone, so the file is checked first."""
    is_whole = reader.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    everyone = dict(reader.execute("SELECT name, id FROM speakers ORDER BY name"))
    if not everyone:
        raise GalleryError(f"{source.path}: there is no gallery there, or nobody is enrolled in it")
    with suppress(GalleryError, TypeError):
        if is_whole and all(name == speakers.clean_name(name) for name in everyone):
            return everyone
    raise GalleryError(f"{source.path}: it is damaged; name the people to copy, and those who are whole can be saved")
