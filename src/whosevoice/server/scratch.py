"""The private folder in which uploads lie while their request lasts."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from whosevoice.errors import file_errors

_PREFIX = "whosevoice-uploads-"
_LOCK = "lock"
_UPLOADS = "uploads"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Also clears away what a killed server left: its folder is the one whose lock nobody holds."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # in use, or another user's
            if not folder.is_symlink() and (folder / _UPLOADS).is_dir():
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder / _UPLOADS)
                shutil.rmtree(folder)
    with file_errors(tempfile.gettempdir()):
        own = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with own as name, FileLock(Path(name, _LOCK)):
        uploads = Path(name, _UPLOADS)
        uploads.mkdir()  # only now, under the lock, can another server take the folder for one of ours
        yield uploads
