"""Processes on this machine that take a share of a long batch.

A third of the work on a file holds the GIL, so threads alone would fill three cores at most. These are not
`multiprocessing`'s workers, which run the user's script again, and which outlive a parent that is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from whosevoice.archive import parcels
from whosevoice.archive.tasks import Task
from whosevoice.errors import FileError

_LOST = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class CannotStart(Exception):
    """No helper can be had, as in a program that embeds Python."""


class Helper:
    """One process, started on first use and again if it dies. One thread at a time may ask it."""

    def __init__(self, parcel: bytes, already_said: set[str]) -> None:
        self._parcel, self._already_said = parcel, already_said
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed, self._lock = False, threading.Lock()

    def ask(self, task: Task) -> Any:
        process = self._process or self._start()
        try:
            answer = _exchange(process, task)
        except _LOST:
            self._stop()
            raise FileError(task.file, "the process that was hearing it died, perhaps for lack of memory") from None
        if isinstance(answer, Exception):
            raise answer
        return answer.open(self._already_said)

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _start(self) -> "subprocess.Popen[bytes]":
        settings = {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
        }
        try:
            with self._lock:
                if self._is_closed:
                    raise CannotStart
                self._process = process = subprocess.Popen(
                    [sys.executable or "", "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | settings,
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
            _exchange(process, self._parcel)
        except _LOST:
            self.close()
            raise CannotStart from None
        return process

    def _stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _exchange(process: "subprocess.Popen[bytes]", message: object) -> Any:
    assert process.stdin and process.stdout
    process.stdin.write(pickle.dumps(message))
    process.stdin.flush()
    return pickle.load(process.stdout)


def _serve() -> None:
    """The work goes on in a thread, so that the parent's end is seen at once."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # or a library that prints would spoil the answers

    def send(message: object) -> None:
        try:
            answers.write(pickle.dumps(message))
            answers.flush()
        except Exception:
            os._exit(1)

    def answer(task: Task) -> None:
        try:
            send(parcels.reply(lambda: job(task)))
        except Exception as error:
            error.add_note(traceback.format_exc())
            send(error)

    job: Callable[[Task], Any] = pickle.loads(pickle.load(sys.stdin.buffer))
    send("ready")
    worker = ThreadPoolExecutor(1)
    with suppress(*_LOST):
        while True:
            worker.submit(answer, pickle.load(sys.stdin.buffer))
    os._exit(0)


if __name__ == "__main__":
    _serve()
