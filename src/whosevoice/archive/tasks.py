"""One file of a batch, as other processes and later runs can recognise it."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, replace

from whosevoice.errors import FileError
from whosevoice.media.sources import STANDARD_INPUT, Content, Source, name_of, open_content


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """`file` is the name as given. Only a file on disk has a `path`, which is absolute and free of links.

    `stem` names any files that are written for it.
    """

    source: Source | Content
    file: str
    stem: str = ""
    path: str | None = None
    n_bytes: int = 0
    modified_ns: int = 0

    @classmethod
    def of(cls, source: Source | Content, stem: str = "") -> "Task":
        file = source.file if isinstance(source, Content) else name_of(source)
        if isinstance(source, str | os.PathLike) and file != STANDARD_INPUT:
            with suppress(OSError, ValueError):  # opening the file will name the cause
                if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116 (quicker)
                    return cls(file, file, stem, os.path.realpath(file), status.st_size, status.st_mtime_ns)
        return cls(source, file, stem)

    @property
    def stamp(self) -> str:
        """Changes when the file does."""
        return f"{self.n_bytes} {self.modified_ns}"

    @property
    def can_travel(self) -> bool:
        """A pipe can be read only by this process."""
        return self.path is not None or isinstance(self.source, bytes | tuple)

    def from_anywhere(self) -> Source | Content:
        """The source, whatever the working folder is."""
        if self.path is None:
            return self.source
        try:
            return replace(open_content(self.path), file=self.file)
        except FileError as error:
            raise FileError(self.file, error.cause) from None
