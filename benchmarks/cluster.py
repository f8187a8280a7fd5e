"""A Dask scheduler and workers as processes of their own on loopback, for the benchmark and the tests."""

import json
import subprocess
import sys
import time
from contextlib import suppress

_ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class LoopbackCluster:
    """Its processes work in `folder`, so they can rely on nobody else's working folder."""

    def __init__(self, folder):
        self._folder, self._processes = folder, []

    def __enter__(self):
        self._folder.mkdir()
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        while self.scheduler.poll() is None:
            with suppress(OSError, ValueError):
                self.address = json.loads((self._folder / "scheduler.json").read_text())["address"]
                return self
            time.sleep(0.1)
        raise RuntimeError(f"the scheduler did not start: {(self._folder / 'log.txt').read_text()}")

    def __exit__(self, *exception):
        for process in self._processes:
            process.kill()
            process.wait()

    def add_worker(self):
        """With one thread, and no nanny to bring it back."""
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny", "--local-directory", ".")

    def _start(self, *arguments):
        with (self._folder / "log.txt").open("a") as log:
            command = [sys.executable, "-m", "dask", *arguments, *_ON_LOOPBACK]
            self._processes.append(subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log))
        return self._processes[-1]
