"""Work spread over cores, with results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from whosevoice.errors import Error

T = TypeVar("T")
R = TypeVar("R")


def count_cores(jobs: int | None) -> int:
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jobs < 1:
        raise Error("the number of jobs must be at least 1")
    return jobs


@cache
def _thread_pools() -> Any:
    import numpy  # noqa: F401 (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_thread_each() -> AbstractContextManager[object]:
    """Stops NumPy's linear algebra from starting threads of its own beside ours."""
    return _thread_pools().limit(limits=1)


def ordered_map(function: Callable[[T], R], items: Iterable[T], jobs: int | None) -> Iterator[R]:
    """Lazy, and only a few items ahead. Threads suffice, as decoders, NumPy and networks release the GIL."""
    n_cores = count_cores(jobs)
    with one_thread_each():
        if n_cores == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(n_cores)
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) >= 4 * n_cores:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
