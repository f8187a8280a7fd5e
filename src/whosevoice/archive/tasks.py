"""One file of a batch, as other processes and later runs can recognise it."""

import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass

from whosevoice.media.sources import STANDARD_INPUT, Content, Source, name_of


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """`file` is the name as given. Only a file on disk has a `path`, which is absolute and free of links.

    Another process opens `absolute`, which keeps the name as given, since that tells a raw format and finds a
    transcript. `stem` names any files that are written for it.
    """

    source: Source | Content
    file: str
    stem: str = ""
    path: str | None = None
    absolute: str | None = None
    n_bytes: int = 0
    stamp: str = ""
    """Size, time of last write, and the inode with its time of last change, which `mv` and `cp -p` cannot keep."""

    @classmethod
    def of(cls, source: Source | Content, stem: str = "") -> "Task":
        file = source.file if isinstance(source, Content) else name_of(source)
        if isinstance(source, str | os.PathLike) and file != STANDARD_INPUT:
            with suppress(OSError, ValueError):  # opening the file will name the cause
                if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116 (quicker)
                    folder, name = os.path.split(file)
                    absolute = os.path.join(os.path.realpath(folder), name)  # noqa: PTH118
                    path = os.path.realpath(absolute) if os.path.islink(absolute) else absolute  # noqa: PTH114
                    return cls(file, file, stem, path, absolute, status.st_size, _stamp(status))
        return cls(source, file, stem)

    def digest(self) -> str:
        """Of the content. It is empty unless that is still what was stamped."""
        with suppress(OSError), open(self.path or "", "rb") as binary:  # noqa: PTH123
            digest = hashlib.file_digest(binary, "sha256").hexdigest()[:32]
            if _stamp(os.fstat(binary.fileno())) == self.stamp:
                return digest
        return ""

    def is_unchanged(self, stamp: str, digest: str) -> bool:
        """Since it had this stamp and digest. It is read only if the inode alone differs, as after a restore."""
        if stamp == self.stamp:
            return True
        return bool(digest) and size_and_time(stamp) == size_and_time(self.stamp) and digest == self.digest()

    @property
    def can_travel(self) -> bool:
        """A pipe can be read only by this process."""
        return self.path is not None or isinstance(self.source, bytes | tuple)


def size_and_time(stamp: str) -> str:
    return " ".join(stamp.split()[:2])


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}:{status.st_ctime_ns}"
