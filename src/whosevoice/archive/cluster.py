"""A job on the workers of a Dask cluster."""

import logging
import os
import pickle
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from whosevoice.archive import parcels
from whosevoice.archive.tasks import Task
from whosevoice.errors import Error, FileError
from whosevoice.parallel import one_thread_each

_CONNECT_SECONDS = 10
_LEAST_IN_FLIGHT = 64

log = logging.getLogger("whosevoice")

Needs = Callable[[], Mapping[str, str]]
"""Finds what a machine has of the things that the results depend on and that a job does not carry."""


class Cluster:
    """Many threads may ask at once, and `n_in_flight` of them keep every worker busy."""

    def __init__(self, address: str, job: Callable[[Task], Any], needs: Needs) -> None:
        try:
            import dask
            from distributed import Client
        except ImportError:
            raise Error('--cluster needs Dask; install it with `pip install ".[cluster]"`') from None
        self._address, self._already_said = address, set[str]()
        delivery = _Delivery(parcels.pack(job), needs, needs())
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, ImportError) as error:
            raise Error(f"{address}: cannot connect to a Dask scheduler there ({error})") from None
        try:
            with self._errors(), dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                n_threads = sum(self._client.nthreads().values())
                # A task, since Dask can make that again when its worker dies, but not what was scattered.
                self._delivery = self._client.submit(_deliver, delivery, pure=False)
        except BaseException:
            self.close()
            raise
        if not n_threads:
            log.warning("%s: waiting for a worker; start one with `dask worker`", address)
        self.n_in_flight = max(3 * n_threads, _LEAST_IN_FLIGHT)

    def ask(self, task: Task) -> Any:
        """If a worker dies, Dask gives its files to another."""
        from distributed import KilledWorker

        with self._errors():
            try:
                answer = self._client.submit(_hear, self._delivery, task, pure=False).result()
            except KilledWorker:
                raise FileError(task.file, "each worker that was given it died, perhaps for lack of memory") from None
        return answer.open(self._already_said)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # Dask's errors have no common base
            advice = "the scheduler and every worker must be running, with this release of whosevoice installed"
            raise Error(f"{self._address}: the cluster failed ({type(error).__name__}: {error}); {advice}") from None


class _Delivery:
    """Reaches each worker once, and is unpacked by the first of its threads to need it."""

    def __init__(self, parcel: bytes, needs: Needs, expected: Mapping[str, str]) -> None:
        self._parcel, self._needs, self._expected = parcel, needs, expected
        self._job: Callable[[Task], Any] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Delivery, (self._parcel, self._needs, self._expected)

    def job(self) -> Callable[[Task], Any]:
        with self._lock:
            if self._job is None:
                for what, found in self._needs().items():
                    if found != (own := self._expected.get(what)):
                        cause = f"{what} is {found} on the worker {socket.gethostname()} but {own} here"
                        raise Error(f"{cause}, so the results would differ; set both up alike")
                self._job = pickle.loads(self._parcel)
            return self._job


def _deliver(delivery: _Delivery) -> _Delivery:
    return delivery


def _hear(delivery: _Delivery, task: Task) -> parcels.Reply:
    if task.path and not _is_seen(task.path, task.n_bytes):
        cause = f"the worker {socket.gethostname()} does not see the same file at {task.path}"
        raise FileError(task.file, f"{cause}; workers must share the folder, at the same path")
    with one_thread_each():
        return parcels.reply(lambda: delivery.job()(task))


def _is_seen(path: str, n_bytes: int) -> bool:
    with suppress(OSError):
        return os.stat(path).st_size == n_bytes  # noqa: PTH116
    return False
