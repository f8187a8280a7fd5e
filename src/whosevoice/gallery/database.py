"""A private, versioned SQLite file with transactions that survive a kill, and the gallery's schema for it."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from whosevoice.errors import Error, GalleryError

FORMAT_VERSION = 1
_WAIT_SECONDS, _SPELL_SECONDS = 600, 0.2
# The rollback journal is kept in preference to WAL, whose side file would hold removed voices.
_SETTINGS = ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA", "trusted_schema = OFF")


@dataclass(frozen=True)
class Schema:
    """One kind of file. `noun` is what messages call it."""

    noun: str
    application_id: int
    version: int
    tables: tuple[str, ...]
    error: type[Error]
    page_bytes: int = 4096


_TABLES = (
    "CREATE TABLE speakers (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    # Ids are never reused, so evidence computed outside a transaction cannot land on another recording.
    """CREATE TABLE recordings (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        speaker INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
        digest BLOB NOT NULL, file TEXT NOT NULL, speech_seconds REAL NOT NULL,
        encoding TEXT NOT NULL, rate INTEGER NOT NULL,
        added TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        UNIQUE (digest, speaker))""",
    "CREATE INDEX recordings_by_speaker ON recordings (speaker)",
    """CREATE TABLE sound (
        recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
        position INTEGER NOT NULL, scale REAL NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (recording, position))""",
    """CREATE TABLE evidence (
        recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
        fingerprint TEXT NOT NULL, speech_seconds REAL NOT NULL, band TEXT NOT NULL,
        width INTEGER NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (recording, fingerprint))""",
    "CREATE TABLE tied_system (name TEXT NOT NULL, fingerprint TEXT NOT NULL)",
    "CREATE TABLE tied_files (name TEXT PRIMARY KEY, data BLOB NOT NULL)",
)
GALLERY = Schema("gallery", int.from_bytes(b"whov"), FORMAT_VERSION, _TABLES, GalleryError)


class Database:
    """One connection, shared between threads. The file is made by the first write, never by a read.

    Each transaction is with whatever file is at the path then, so one that was replaced or deleted is never used.
    """

    def __init__(self, path: str | os.PathLike[str], schema: Schema = GALLERY) -> None:
        self.path, self._schema = Path(path), schema
        self.location = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (never raises)
        self._connection: sqlite3.Connection | None = None
        self._opened_as: tuple[int, ...] | None = None
        self._lock, self._is_closing = threading.RLock(), False

    def exists(self) -> bool:
        return os.path.exists(self.location)  # noqa: PTH110 (opening it will name the cause)

    def inode(self) -> tuple[int, ...] | None:
        """The same under any of the file's names, and None if there is no file."""
        status = self._status()
        return status and status[:2]

    def revision(self, connection: sqlite3.Connection) -> object:
        """Within a transaction. It changes whenever this or another process writes, replaces or deletes the file."""
        return self._opened_as, connection.execute("PRAGMA data_version").fetchone(), connection.total_changes

    def close(self) -> None:
        self._is_closing = True
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection, self._is_closing = None, False

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. A file that does not exist yet reads as an empty one."""
        with self.guarded():
            self._close_if_changed()
            if self._opened_as:
                with self._transaction("BEGIN") as connection:
                    if self._has_schema(connection):
                        yield connection
                        return
            empty = sqlite3.connect(":memory:")
            try:
                empty.executescript(";".join(self._schema.tables))
                yield empty
            finally:
                empty.close()

    @contextmanager
    def writing(self, exclusive: bool = False) -> Iterator[sqlite3.Connection]:
        """All of the block's changes are on the disk when it ends, or none is.

        With `exclusive`, it waits for readers before the block instead of after it.
        """
        with self.guarded():
            if not self.exists():
                self.location.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.location.touch(0o600)
            self._close_if_changed()
            with self._transaction("BEGIN EXCLUSIVE" if exclusive else "BEGIN IMMEDIATE") as connection:
                if not self._has_schema(connection):
                    self.location.chmod(0o600)  # the empty file may be someone else's making
                    for statement in self._schema.tables:
                        connection.execute(statement)
                    connection.execute(f"PRAGMA application_id = {self._schema.application_id}")
                    connection.execute(f"PRAGMA user_version = {self._schema.version}")
                yield connection

    def rewrite(self) -> None:
        """Rebuilds the file, since stale copies of deleted rows can outlive `secure_delete` in live pages."""
        with self.guarded():
            self._when_free(self._connect(), "VACUUM")

    def refusal(self, cause: object) -> Error:
        return self._schema.error(f"{self.path}: {cause}")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Keeps other threads out, and turns the block's SQLite and system errors into ones that name this file."""
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                foreign = getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB"
                raise self.refusal(f"not a whosevoice {self._schema.noun}" if foreign else error) from None
            except UnicodeDecodeError:  # SQLite's own message quotes the damaged bytes
                raise self.refusal("it is damaged") from None
            except OSError as error:
                raise self.refusal(error.strerror) from None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        connection = self._connect()
        with connection:
            self._when_free(connection, begin)
            self._when_free(connection, "PRAGMA schema_version")  # a reader takes its lock at its first statement
            yield connection
            self._when_free(connection, "COMMIT")

    def _when_free(self, connection: sqlite3.Connection, statement: str) -> None:
        """Waits for other processes in short spells, since SQLite's own waiting is deaf to Ctrl-C."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or self._is_closing or time.monotonic() > deadline:
                    raise

    def _status(self) -> tuple[int, ...] | None:
        try:
            status = self.location.stat()
        except (OSError, ValueError):  # opening it will name the cause
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _close_if_changed(self) -> None:
        """SQLite would stay with a deleted file, and keep its pages of one that `cp` has overwritten."""
        if (status := self._status()) != self._opened_as and self._connection:
            self._connection.close()
            self._connection = None
        self._opened_as = status

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(
                self.location, timeout=_SPELL_SECONDS, isolation_level=None, check_same_thread=False
            )
            for setting in (*_SETTINGS, f"page_size = {self._schema.page_bytes}"):
                self._when_free(connection, f"PRAGMA {setting}")
            self._connection = connection
        return self._connection

    def _has_schema(self, connection: sqlite3.Connection) -> bool:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application != self._schema.application_id:
            if application or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise self.refusal(f"not a whosevoice {self._schema.noun}")
            return False
        if version > self._schema.version:
            raise self.refusal(f"saved in format {version} by a later release; upgrade whosevoice")
        return True
