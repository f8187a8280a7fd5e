"""The voiceprint-only mode. With no sound to hear again, such a gallery is tied to one system."""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from whosevoice.errors import GalleryError
from whosevoice.gallery.database import Database


@dataclass(frozen=True)
class Tie:
    """The gallery keeps a copy of the system's files, so that it outlives new weights in later releases."""

    name: str
    fingerprint: str
    files: Callable[[], Mapping[str, bytes]]

    def in_memory(self) -> "Tie":
        files = self.files()
        return Tie(self.name, self.fingerprint, lambda: files)


def get_tie(database: Database) -> Tie | None:
    def files() -> dict[str, bytes]:
        with database.reading() as connection:
            return dict(connection.execute("SELECT name, data FROM tied_files"))

    with database.reading() as connection:
        row = read_tie(connection)
    if row and not all(isinstance(cell, str) for cell in row):
        raise GalleryError(f"{database.path}: its record of the system that it is tied to is damaged")
    return Tie(*row, files) if row else None


def read_tie(connection: sqlite3.Connection) -> tuple[str, str] | None:
    return connection.execute("SELECT name, fingerprint FROM tied_system").fetchone()


def write_tie(database: Database, connection: sqlite3.Connection, tie: Tie) -> None:
    """Ties an empty gallery, or checks that it is already tied to this system."""
    if existing := read_tie(connection):
        if existing[1] != tie.fingerprint:
            raise tied_to_another(database, existing[0], tie.name)
        return
    if connection.execute("SELECT 1 FROM recordings").fetchone():
        raise GalleryError(f"{database.path}: it already keeps audio; only a new gallery can be voiceprint-only")
    connection.execute("INSERT INTO tied_system VALUES (?, ?)", (tie.name, tie.fingerprint))
    connection.executemany("INSERT INTO tied_files VALUES (?, ?)", tie.files().items())


def tied_to_another(database: Database, tied_name: str, name: str) -> GalleryError:
    return GalleryError(
        f"{database.path}: this gallery is voiceprint-only and tied to the system {tied_name}, whose"
        f" voiceprints are not those of {name}; use it with no --system, or enrol into another gallery"
    )
