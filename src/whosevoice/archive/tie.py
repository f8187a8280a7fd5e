"""An archive keeps no sound, so it is tied to the system that made its vectors, and holds a copy of it."""

import logging
import os
import sqlite3
from functools import lru_cache

from whosevoice.archive.sketches import backend_of
from whosevoice.errors import ModelError
from whosevoice.gallery.database import Database
from whosevoice.gallery.tie import get_tie, read_tie
from whosevoice.scoring.backend import Backend
from whosevoice.systems import registry
from whosevoice.systems.catalogue import SYSTEMS
from whosevoice.systems.embedding import EmbeddingSystem
from whosevoice.systems.recogniser import Recogniser

log = logging.getLogger("whosevoice")


def system_for(archive: Database, system: str | os.PathLike[str] | None) -> tuple[Recogniser, Backend]:
    """The archive's own, unless another is named. That must be the same network, but may be calibrated anew.

    Its own name means its copy, whatever weights a later release ships, unless a folder is there to be read.
    """
    tie, name = get_tie(archive), registry.chosen_name(system)
    if tie and (name is None or (name == tie.name and (name in SYSTEMS or not os.path.isdir(name)))):  # noqa: PTH112
        recogniser = _load_copy(tuple(tie.files().items()), tie.name)
    else:
        recogniser = registry.load(name)
        registry.check_chosen(recogniser, archive.path)
    if backend := backend_of(recogniser):
        if tie:
            _check(archive, tie.name, tie.fingerprint, recogniser)
        return recogniser, backend
    if isinstance(recogniser.system, EmbeddingSystem):
        raise ModelError(recogniser.calibration_advice)
    raise ModelError(
        f"{recogniser.name} has no speaker vectors that an archive can hold; use campplus, compact or coded"
    )


def write_tie(archive: Database, connection: sqlite3.Connection, recogniser: Recogniser) -> None:
    """Ties a new archive, or checks that no other process has tied it to another system."""
    if existing := read_tie(connection):
        _check(archive, *existing, recogniser)
        return
    connection.execute("INSERT INTO tied_system VALUES (?, ?)", (recogniser.name, recogniser.system.fingerprint))
    connection.executemany("INSERT INTO tied_files VALUES (?, ?)", registry.to_files(recogniser).items())
    log.info("%s: a new archive, tied to the system %s", archive.path, recogniser.name)


def _check(archive: Database, name: str, fingerprint: str, recogniser: Recogniser) -> None:
    if fingerprint != recogniser.system.fingerprint:
        raise archive.refusal(
            f"this archive is tied to the system {name}, and its vectors are not those that {recogniser.name} gives;"
            " use it with no --system, or index into another archive"
        )


@lru_cache(maxsize=2)
def _load_copy(files: tuple[tuple[str, bytes], ...], name: str) -> Recogniser:
    return registry.from_files(dict(files), name)
