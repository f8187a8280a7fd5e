"""The file of `--resume`: a line of settings, then a line for each finished file, in the order of finishing.

Lines are only ever appended. One that a kill has torn is not JSON, and is passed over.
"""

import json
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from whosevoice.archive.tasks import Task
from whosevoice.errors import FileError, file_errors

FORMAT_VERSION = 1

_MARK = "whosevoice-resume"
_OPENING = f'{{"{_MARK}": '.encode()
_MAX_HEADER_BYTES = 1 << 20
_STANDARD_OUTPUTS = (1, 2)

R = TypeVar("R")


class Journal:
    """Holds only where each file's line is, so memory does not grow with the results."""

    def __init__(self, path: str | os.PathLike[str], settings: Mapping[str, object]) -> None:
        """`settings` is all that the results depend on. A file that was written with others is refused."""
        self._name = os.fspath(path)
        self._lines: dict[tuple[str, str], tuple[str, str, int]] = {}
        with file_errors(self._name):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            if Path(path).exists() and not Path(path).is_file():
                raise FileError(self._name, "--resume needs an ordinary file")
            self._file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
            try:
                self._begin(json.loads(json.dumps(settings, default=str)))
            except BaseException:
                self._file.close()
                raise

    def close(self) -> None:
        with file_errors(self._name):
            self._file.close()

    def has(self, task: Task) -> bool:
        line = self._lines.get((task.path or "", task.stem))
        return line is not None and task.is_unchanged(*line[:2])

    def recall(self, task: Task, from_json: Callable[[Any, str], R]) -> list[R]:
        """`from_json` makes a result from its fields and the file's name in this run."""
        with file_errors(self._name):
            self._file.seek(self._lines[task.path or "", task.stem][2])
            line = self._file.readline()
        try:
            return [from_json(fields, task.file) for fields in json.loads(line)["results"]]
        except (ValueError, KeyError, TypeError):
            raise FileError(self._name, f"its line for {task.file} is damaged; delete that line") from None

    def record(self, finished: Iterable[tuple[Task, str, object]]) -> None:
        """Takes each file's digest and results. What is not on disk is left out, since it cannot be known again."""
        lines = (
            {"path": task.path, "stem": task.stem, "stamp": task.stamp, "digest": digest, "results": results}
            for task, digest, results in finished
            if task.path
        )
        self._append(b"".join(map(_as_line, lines)))

    def _begin(self, settings: dict[str, object]) -> None:
        status = os.fstat(self._file.fileno())
        for output in _STANDARD_OUTPUTS:
            with suppress(OSError):
                if os.path.samestat(status, os.fstat(output)):
                    raise FileError(self._name, "the output goes there too; give --resume a file of its own")
        self._file.seek(0)
        first = self._file.readline(_MAX_HEADER_BYTES)
        if not _OPENING.startswith(first[: len(_OPENING)]):
            raise FileError(self._name, "--resume did not write this file; give a new one")
        if first.endswith(b"\n"):
            self._check(first, settings)
            self._find_lines(len(first))
        else:
            Path(self._name).chmod(stat.S_IRUSR | stat.S_IWUSR)  # the empty file may be someone else's making
            self._file.truncate(0)
            self._append(_as_line({_MARK: FORMAT_VERSION, "settings": settings}))

    def _check(self, first: bytes, settings: dict[str, object]) -> None:
        try:
            header = json.loads(first)
            if header[_MARK] > FORMAT_VERSION:
                raise FileError(self._name, f"saved in format {header[_MARK]} by a later release; upgrade whosevoice")
            differing = [name for name, value in settings.items() if header["settings"].get(name) != value]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise FileError(self._name, "its first line is damaged; give --resume a new file") from None
        if differing:
            what = "command" if "command" in differing else " and ".join(differing)
            remedy = "run it as before, or give --resume a new file to start again"
            raise FileError(self._name, f"it holds results for another {what}; {remedy}")

    def _find_lines(self, offset: int) -> None:
        line = b"\n"
        for line in self._file:
            with suppress(ValueError, KeyError, TypeError):
                fields = json.loads(line)
                self._lines[fields["path"], fields["stem"]] = str(fields["stamp"]), fields["digest"], offset
            offset += len(line)
        if not line.endswith(b"\n"):
            self._append(b"\n")

    def _append(self, content: bytes) -> None:
        with file_errors(self._name):
            self._file.write(content)
            self._file.flush()


def _as_line(fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"
