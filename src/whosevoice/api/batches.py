"""A job over many files: on threads, helper processes or a cluster, with results in the files' order."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from threading import Semaphore
from typing import Any, Generic, TypeAlias, TypeVar

from whosevoice.api.inputs import as_list, or_failure
from whosevoice.api.jobs import Job
from whosevoice.api.results import Failure
from whosevoice.archive.tasks import Task
from whosevoice.errors import FileError
from whosevoice.features.inference import uses_gpu
from whosevoice.parallel import as_finished, one_thread_each, ordered_map, share

H = TypeVar("H")
R = TypeVar("R")

Finished: TypeAlias = Generator[Sequence[tuple[Task, Iterable[R | Failure]]], None, None]
"""Groups of files that were done at about one time, with their results."""

_Spread: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# A helper takes up to a second to start. These are the amounts for each core that repay it.
FILES_FOR_A_HELPER = 50
_BYTES_FOR_A_HELPER = 20 << 20
_AHEAD = 4


@dataclass(frozen=True)
class Batch(Generic[H, R]):
    """`job` runs anywhere. `conclude` turns what it heard in one part of a file into results, in this process."""

    job: Job[H]
    conclude: Callable[[Task, H], list[R]]
    n_cores: int
    cluster: str | None = None

    def run(self, tasks: Sequence[Task]) -> Finished[R]:
        """In the order of finishing."""
        if not tasks:
            return
        with one_thread_each(), ExitStack() as cleanup:
            if self.cluster:
                yield from self._on_cluster(self.cluster, tasks, cleanup)
            elif min(self.n_cores, len(tasks)) == 1:
                yield from ([(task, self._here(task, self._side_by_side))] for task in tasks)
            else:
                pool = _pool(self.n_cores, cleanup)
                work = self._with_helpers(cleanup) if self._repays_helpers(tasks) else partial(self._on_threads, pool)
                yield from as_finished(pool, work, tasks, _AHEAD * self.n_cores)

    def digest(self, task: Task) -> str:
        """None is taken for a cluster, whose speed would otherwise be that at which this machine reads."""
        return "" if self.cluster else task.digest()

    def _here(self, task: Task, spread: _Spread = map) -> Iterator[R | Failure]:
        """The streams of one capture can be spread over the cores too."""
        parts = as_list(or_failure(self.job.split)(task.source))
        answer = or_failure(lambda part: self.conclude(task, self.job.hear(part)))
        for results in (spread if len(parts) > 1 else map)(answer, parts):
            yield from as_list(results)

    def _side_by_side(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterable[Any]:
        return ordered_map(function, parts, self.n_cores)

    def _on_threads(self, pool: ThreadPoolExecutor, task: Task) -> Iterable[R | Failure]:
        return list(self._here(task, partial(share, pool)))

    def _concluded(self, task: Task, heard: list[H | Failure] | Failure) -> list[R | Failure]:
        """From what another process heard."""
        conclude = or_failure(partial(self.conclude, task))
        results = (result for each in as_list(heard) for result in as_list(conclude(each)))
        return [
            replace(each, file=task.file) if isinstance(each, Failure) and each.file == task.absolute else each
            for each in results
        ]

    def _repays_helpers(self, tasks: Sequence[Task]) -> bool:
        if uses_gpu():  # each process would take memory of its own there
            return False
        n_files, n_bytes = len(tasks) / self.n_cores, sum(task.n_bytes for task in tasks) / self.n_cores
        return n_files >= FILES_FOR_A_HELPER or (n_files >= 2 and n_bytes >= _BYTES_FOR_A_HELPER)

    def _with_helpers(self, cleanup: ExitStack) -> Callable[[Task], Iterable[R | Failure]]:
        """This process takes one core's share itself, and so begins at once."""
        from whosevoice.archive import parcels
        from whosevoice.archive.helpers import CannotStart, Helper

        parcel, already_said = parcels.pack(partial(_hear_file, self.job)), set[str]()
        idle: SimpleQueue[Helper | None] = SimpleQueue()
        idle.put(None)
        for _ in range(self.n_cores - 1):
            idle.put(cleanup.enter_context(closing(Helper(parcel, already_said))))

        def work(task: Task) -> list[R | Failure]:
            helper = idle.get()
            try:
                if helper and task.can_travel:
                    with suppress(CannotStart):
                        return self._concluded(task, or_failure(helper.ask)(task))
                return list(self._here(task))
            finally:
                idle.put(helper)

        return work

    def _on_cluster(self, address: str, tasks: Sequence[Task], cleanup: ExitStack) -> Finished[R]:
        from whosevoice.archive.cluster import Cluster

        cluster = cleanup.enter_context(closing(Cluster(address, partial(_hear_file, self.job), self.job.recogniser)))
        cores = Semaphore(self.n_cores)

        def work(bundle: list[Task]) -> list[tuple[Task, list[R | Failure]]]:
            sent = [task for task in bundle if task.can_travel]
            heard = {
                task: Failure(each.file, each.cause) if isinstance(each, FileError) else each
                for task, each in zip(sent, cluster.ask(sent) if sent else (), strict=True)
            }
            with cores:
                return [
                    (task, self._concluded(task, heard[task]) if task in heard else list(self._here(task)))
                    for task in bundle
                ]

        pool = _pool(cluster.n_in_flight, cleanup)
        for group in as_finished(pool, work, cluster.bundles(tasks), 2 * cluster.n_in_flight):
            yield [pair for _, pairs in group for pair in pairs]


def in_order(
    items: Sequence[Task | Failure],
    to_do: Iterable[Task],
    finished: Finished[R],
    recall: Callable[[Task], Iterable[R]],
    progress: Callable[[int, int], None],
) -> Iterator[R | Failure]:
    """The results of every item: `finished` brings those of `to_do`, and `recall` those of an earlier run."""
    waiting, n_done = set(to_do), 0
    ready: dict[Task, Iterable[R | Failure]] = {}
    progress(0, len(items))
    with closing(finished):
        for item in items:
            if isinstance(item, Failure):
                yield item
            elif item in waiting:
                while item not in ready:
                    progress(n_done + len(ready), len(items))
                    ready.update(next(finished))
                yield from ready.pop(item)
            else:
                yield from recall(item)
            n_done += 1
    progress(n_done, len(items))


def _pool(n_threads: int, cleanup: ExitStack) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(n_threads)
    cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
    return pool


def _hear_file(job: Job[H], task: Task) -> list[H | Failure]:
    return list(map(or_failure(job.hear), job.split(task.absolute or task.source)))
