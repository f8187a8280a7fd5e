"""`--resume`: a batch that keeps its results in a journal, and gives them again instead of redoing them."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any, TypeVar

from whosevoice.api.batches import Batch, Finished, in_order
from whosevoice.api.inputs import Pick
from whosevoice.api.results import Failure
from whosevoice.archive.journal import Journal
from whosevoice.archive.tasks import Task
from whosevoice.systems import registry
from whosevoice.systems.recogniser import Recogniser

R = TypeVar("R")

log = logging.getLogger("whosevoice")


@contextmanager
def journal_at(
    path: str | os.PathLike[str] | None, settings: Callable[[], Mapping[str, object]]
) -> Iterator[Journal | None]:
    if path is None:
        yield None
        return
    with closing(Journal(path, settings())) as journal:
        yield journal


def settings_of(
    command: str, recogniser: Recogniser | None, gallery: str | None, pick: Pick, **options: object
) -> dict[str, object]:
    """All that a batch's results depend on, under the names by which a message can point to a difference."""
    from importlib.metadata import version

    system = None
    if recogniser:
        digests = sorted((name, hashlib.sha256(data).digest()) for name, data in registry.to_files(recogniser).items())
        system = [recogniser.name, hashlib.sha256(repr(digests).encode()).hexdigest()[:16]]
    given = vars(pick) | options | {"payload_types": dict(pick.payload_types or {})}
    given["turns"] = pick.turns and [(turns := Task.of(pick.turns)).path, turns.digest()]
    named = {f"choice of {name.replace('_', ' ')}": value for name, value in given.items()}
    return {"command": command, "release": version("whosevoice"), "system": system, "gallery": gallery} | named


def resumed(
    batch: Batch[Any, R],
    items: Sequence[Task | Failure],
    journal: Journal | None,
    from_json: Callable[[dict[str, Any], str], R],
    progress: Callable[[int, int], None],
) -> Iterator[R | Failure]:
    """The results of every item, in order. Without a journal, every file is heard."""
    tasks = [item for item in items if isinstance(item, Task)]
    to_do = [task for task in tasks if not (journal and journal.has(task))]
    if len(to_do) < len(tasks):
        log.info("Resuming: %s of %s files are already done", f"{len(tasks) - len(to_do):,}", f"{len(tasks):,}")

    def recall(task: Task) -> list[R]:
        assert journal
        return journal.recall(task, from_json)

    finished = batch.run(to_do)
    return in_order(items, to_do, _recorded(finished, journal, batch.digest) if journal else finished, recall, progress)


def _recorded(finished: Finished[Any], journal: Journal, digest: Callable[[Task], str]) -> Finished[Any]:
    """A file that failed is left out, so that the next run tries it again."""
    for group in finished:
        whole = [(task, list(results)) for task, results in group]
        journal.record(
            (task, digest(task), list(map(asdict, results)))
            for task, results in whole
            if not any(isinstance(result, Failure) for result in results)
        )
        yield whole
