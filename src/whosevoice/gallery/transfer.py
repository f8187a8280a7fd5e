"""Copies speakers from one gallery to another."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from whosevoice.errors import GalleryError
from whosevoice.gallery import speakers
from whosevoice.gallery.database import Database
from whosevoice.gallery.tie import get_tie, read_tie, write_tie

_COLUMNS = "digest, file, speech_seconds, encoding, rate, added"
_DEPENDENT_COLUMNS = {"sound": "position, scale, data", "evidence": "fingerprint, speech_seconds, band, width, data"}


def copy(source: Database, target: Database, names: Sequence[str] = ()) -> int:
    """Adds the named speakers, or all, in one transaction. Returns the number of new recordings."""
    if source.exists() and source.inode() == target.inode():
        raise GalleryError(f"{source.path}: a gallery cannot be copied into itself")
    tie = get_tie(source)
    tie = tie and tie.in_memory()
    # The check is slow, so it is made before the target is locked.
    with source.reading() as reader:
        checked, chosen = source.revision(reader), _checked(source, reader, names)
    with _locked(source, target) as (reader, writer):
        with source.guarded():
            if source.revision(reader) != checked:
                chosen = _checked(source, reader, names)
            if read_tie(reader) != (tie and (tie.name, tie.fingerprint)):
                raise source.refusal("another process has just replaced it; try again")
        with target.guarded():
            if tie:
                write_tie(target, writer, tie)
            elif read_tie(writer):
                raise GalleryError(f"{target.path}: it is voiceprint-only, and {source.path} holds audio")
            return sum(_copy_speaker(reader, writer, name, speaker) for name, speaker in chosen.items())


@contextmanager
def _locked(source: Database, target: Database) -> Iterator[tuple[sqlite3.Connection, sqlite3.Connection]]:
    """Every process locks two files in the order of their inodes, so copies in opposite directions cannot deadlock."""
    if (inode := target.inode()) and inode < (source.inode() or ()):
        with target.writing(exclusive=True) as writer, source.reading() as reader:
            yield reader, writer
    else:
        with source.reading() as reader, target.writing() as writer:
            yield reader, writer


def _checked(source: Database, reader: sqlite3.Connection, names: Sequence[str]) -> dict[str, int]:
    """Damage must not spread to the target, nor be met while writing, where the target would be blamed."""
    from whosevoice.gallery.checks import check_speaker  # loads NumPy

    chosen = {name: speakers.find(source, reader, name) for name in names} or _everyone(source, reader)
    for name, speaker in chosen.items():
        check_speaker(source, reader, name, speaker)
    return chosen


def _copy_speaker(reader: sqlite3.Connection, writer: sqlite3.Connection, name: str, speaker: int) -> int:
    new_speaker, n_added = speakers.find_or_add(writer, name), 0
    for recording, *values in reader.execute(f"SELECT id, {_COLUMNS} FROM recordings WHERE speaker = ?", (speaker,)):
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
