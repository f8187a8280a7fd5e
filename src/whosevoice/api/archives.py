"""Indexing recordings, and finding a voice in them."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack

from whosevoice.api import inputs
from whosevoice.api.batches import Batch, Finished, in_order
from whosevoice.api.inputs import Pick, PickOptions, raising
from whosevoice.api.jobs import HeardTalkers, TalkersJob
from whosevoice.api.lists import PathLike
from whosevoice.api.results import Failure
from whosevoice.archive import aliases, store, tie
from whosevoice.archive.search import rank
from whosevoice.archive.store import Segment
from whosevoice.archive.tasks import Task
from whosevoice.errors import Error
from whosevoice.gallery.database import Database
from whosevoice.gallery.tie import get_tie
from whosevoice.media.excerpts import Span
from whosevoice.media.sources import STANDARD_INPUT, Source
from whosevoice.parallel import count_cores, one_thread_each
from whosevoice.progress import Progress, ignore_progress
from whosevoice.scoring.decisions import FALSE_ACCEPT, check_rate
from whosevoice.systems.recogniser import Recogniser

_PAUSE_SECONDS = 1.5
_STREAM_FIELDS = ("ssrc", "started", "call_id", "from_", "to")

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Indexed:
    """`added` is false when the archive already had this file as it is."""

    file: str
    talkers: int
    speech_seconds: float
    added: bool
    system: str


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One turn of one talker. The answer and the measures are those of all their speech in the file.

    `file` is the path as it was given to `index`, and `path` is absolute. The last fields describe an RTP stream.
    """

    file: str
    start: float
    end: float
    llr: float
    decision: Literal["match", "unknown"]
    talker: str
    speech_seconds: float
    path: str
    system: str
    threshold: float
    possible: bool
    llr_limits: tuple[float, float]
    snr_db: float | None
    clipped: float | None
    channel: int | None = None
    ssrc: int | None = None
    started: str | None = None
    call_id: str | None = None
    from_: str | None = None
    to: str | None = None


class IndexOptions(PickOptions, total=False):
    """The keyword arguments of `index_each`."""

    system: PathLike | None
    jobs: int | None
    cluster: str | None
    progress: Progress


def index(*files: Source, archive: PathLike, **options: Unpack[IndexOptions]) -> list[Indexed]:
    """Adds recordings to an archive. A bad file raises an error, and those before it stay indexed."""
    return list(raising(index_each(files, archive=archive, **options)))


def index_each(
    files: Iterable[Source],
    archive: PathLike,
    *,
    system: PathLike | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress = ignore_progress,
    **pick: Unpack[PickOptions],
) -> Iterator[Indexed | Failure]:
    """Goes on past bad files. A file is on the disk when it is yielded, and is heard again only if it changes."""
    picked = Pick(**pick)
    if picked.talker:
        raise Error("an archive holds every talker; pick one when you search")
    with closing(store.open_archive(archive)) as database:
        recogniser, backend = tie.system_for(database, system)
        batch = Batch(TalkersJob(recogniser, picked), _segments, count_cores(jobs), cluster)
        keeper, own = _Keeper(database, recogniser, picked, batch.digest), database.location
        items = [_as_task(each) for each in inputs.expand(files, but=(own, f"{own}-journal"))]
        to_do = store.lacking(database, (item for item in items if isinstance(item, Task)), keeper.part)
        finished = batch.run(to_do)
        yield from in_order(items, to_do, keeper.saved(finished), keeper.recall, partial(progress, "Indexing"))
        with one_thread_each():
            store.save_sketches(database, backend)


def unindex(*files: PathLike, archive: PathLike, missing: bool = False) -> list[str]:
    """Erases files, or the folders they are in, from an archive, with all that `index` reached through links there.

    Returns their absolute paths. With `missing`, only those that no longer exist go, and naming none means all.
    """
    with closing(store.open_archive(archive)) as database:
        _require(database)
        paths = store.all_paths(database) if missing and not files else []
        names = [os.fspath(file) for file in files]
        for name, found in zip(names, aliases.paths_under(database, names) if names else (), strict=True):
            if not (name and found):
                raise database.refusal(f"it holds no file at or under {name!r}")
            paths += found
        if paths := [path for path in dict.fromkeys(paths) if not (missing and os.path.exists(path))]:  # noqa: PTH110
            store.drop(database, paths)
        return paths


def search(
    file: Source,
    archive: PathLike,
    *,
    system: PathLike | None = None,
    top: int | None = None,
    false_accept: float = FALSE_ACCEPT,
    **pick: Unpack[PickOptions],
) -> list[Hit]:
    """Where the one voice in `file` talks: the likeliest talker first, and each talker's longest turn first.

    It gives the `top` likeliest talkers, or else the 20 likeliest and every other match.
    """
    check_rate(false_accept)
    if top is not None and top < 1:
        raise Error(f"the number of talkers to list must be at least 1, not {top}")
    with closing(store.open_archive(archive)) as database:
        _require(database)
        recogniser, backend = tie.system_for(database, system)
        probe = inputs.enough(inputs.hear_person(recogniser, file, Pick(**pick))).evidence
        found = rank(database, recogniser, backend, probe, false_accept, top)
    if not found:
        log.warning("%s: nobody talks in this archive", database.path)
    assert recogniser.calibration
    common = {"system": recogniser.name, "llr_limits": recogniser.calibration.limits}
    return [hit for each in found for hit in _hits(each.pop("turns"), each | common)]


class _Keeper:
    """The archive's side of a batch. A file is heard again if another part of it is picked."""

    def __init__(self, database: Database, recogniser: Recogniser, pick: Pick, digest: Callable[[Task], str]) -> None:
        self._database, self._recogniser, self._digest = database, recogniser, digest
        span = pick.span and [float(time) for time in pick.span]
        self.part = json.dumps([pick.channel, pick.ssrc, span, sorted((pick.payload_types or {}).items())], default=int)

    def recall(self, task: Task, added: bool = False) -> list[Indexed]:
        talkers, seconds = store.count_speech(self._database, task.path or "")
        return [Indexed(task.file, talkers, seconds, added, self._recogniser.name)]

    def saved(self, finished: Finished[Segment]) -> Finished[Indexed]:
        for group in finished:
            whole = [(task, *_part_failures(results)) for task, results in group]
            heard = {task: segments for task, segments, failures in whole if not failures}
            added = self._put(heard, failed=[task for task, _, failures in whole if failures and task.path])
            yield [(task, failures or self.recall(task, added[task])) for task, _, failures in whole]

    def _put(self, heard: dict[Task, list[Segment]], failed: list[Task]) -> dict[Task, bool]:
        if not (heard or get_tie(self._database)):
            return {}  # failures alone make no archive
        digests = {task: self._digest(task) for task in heard}
        with self._database.writing() as connection:
            tie.write_tie(self._database, connection, self._recogniser)
            for task in failed:
                store.drop_if_changed(connection, task)
            return {task: store.put(connection, task, self.part, heard[task], digests[task]) for task in heard}


def _require(database: Database) -> None:
    if not get_tie(database):
        raise database.refusal("there is no archive there; make one with `whosevoice index`")


def _as_task(source: Source | Failure) -> Task | Failure:
    if isinstance(source, Failure):
        return source
    task = Task.of(source)
    if task.path is None and (task.can_travel or task.file == STANDARD_INPUT or os.path.exists(task.file)):  # noqa: PTH110
        return Failure(task.file, "only a file on disk can be indexed, since a search must point to it")
    return task


def _part_failures(results: Iterable[Segment | Failure]) -> tuple[list[Segment], list[Failure]]:
    kept = list(results)
    return [each for each in kept if isinstance(each, Segment)], [each for each in kept if isinstance(each, Failure)]


def _segments(task: Task, heard: HeardTalkers) -> list[Segment]:
    place = {"channel": heard.channel} | {name: getattr(heard.stream, name) for name in _STREAM_FIELDS if heard.stream}
    return [
        Segment(place | {"talker": each.label, "turns": _as_turns(each.spans)}, each.evidence)
        for each in heard.talkers
        if each.evidence.is_enough
    ]


def _as_turns(spans: Sequence[Span]) -> list[Span]:
    """Whoever listens to a hit wants it whole, through a breath or another's "yes"."""
    turns = list(spans[:1])
    for start, end in spans[1:]:
        if start - turns[-1][1] < _PAUSE_SECONDS:
            start = turns.pop()[0]
        turns.append((start, end))
    return turns


def _hits(turns: list[Span], fields: dict[str, Any]) -> list[Hit]:
    longest_first = sorted(turns, key=lambda turn: turn[0] - turn[1])
    return [Hit(start=start, end=end, **fields) for start, end in longest_first]
