"""One file of a batch, as other processes and later runs can recognise it."""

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
    modified_ns: int = 0

    @classmethod
    def of(cls, source: Source | Content, stem: str = "") -> "Task":
        file = source.file if isinstance(source, Content) else name_of(source)
        if isinstance(source, str | os.PathLike) and file != STANDARD_INPUT:
            with suppress(OSError, ValueError):  # opening the file will name the cause
                if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116 (quicker)
                    folder, name = os.path.split(file)
                    absolute = os.path.join(os.path.realpath(folder), name)  # noqa: PTH118
                    path = os.path.realpath(absolute) if os.path.islink(absolute) else absolute  # noqa: PTH114
                    return cls(file, file, stem, path, absolute, status.st_size, status.st_mtime_ns)
        return cls(source, file, stem)

    @property
    def stamp(self) -> str:
        """Changes when the file does."""
        return f"{self.n_bytes} {self.modified_ns}"

    @property
    def can_travel(self) -> bool:
        """A pipe can be read only by this process."""
        return self.path is not None or isinstance(self.source, bytes | tuple)
