"""Numba kernels, and the folder in which their machine code is kept between runs.

Numba's own choice of folder fails where nothing can be written, and loads code from wherever it can write, whoever
else can. It also notices a change only in a kernel's own file, and not in those of the routines that it calls.
"""

import hashlib
import inspect
import os
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

Function = Callable[..., Any]

_OTHERS_WRITE, _OTHERS_ANY = 0o022, 0o077
_config: Any = numba.config  # which makes its settings as it is imported
_choosing = threading.Lock()


def cached_njit(**options: Any) -> Callable[[Function], Function]:
    """`njit` that releases the GIL. With no private folder to be had, the kernel is compiled in every run."""

    def decorate(function: Function) -> Function:
        if not _config.DISABLE_JIT and (folder := _private_folder()):
            folder /= _digest(Path(inspect.getfile(function)).parent)
            with _choosing, suppress(RuntimeError):  # Numba's word for a folder that it cannot write
                chosen, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
                try:
                    kernel = numba.njit(cache=True, nogil=True, **options)(function)
                finally:
                    _config.CACHE_DIR = chosen
                if Path(kernel.stats.cache_path).is_relative_to(folder):  # it may have fallen back on another
                    return kernel
        return numba.njit(nogil=True, **options)(function)

    return decorate


@cache
def _digest(package: Path) -> str:
    """A kernel's routines are in its own package."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(package.glob("*.py")))).hexdigest()[:16]


def _places() -> Iterator[str | Path]:
    if _config.CACHE_DIR:
        yield _config.CACHE_DIR
    yield Path(__file__).with_name("__pycache__")
    import platformdirs

    yield os.environ.get("WHOSEVOICE_CACHE") or platformdirs.user_cache_dir("whosevoice", appauthor=False)
    with suppress(OSError):
        yield tempfile.gettempdir()


@cache
def _private_folder() -> Path | None:
    user = os.geteuid() if os.name == "posix" else None
    for place in _places():
        with suppress(OSError, RuntimeError):  # the latter is for a home that is not known
            folder = Path(place).expanduser().resolve() / f"whosevoice-kernels-{user or 0}"
            folder.mkdir(0o700, parents=True, exist_ok=True)  # Windows, too, keeps other users out for this mode
            if os.access(folder, os.W_OK) and (user is None or _is_private(folder, user)):
                return folder
    return None


def _is_private(folder: Path, user: int) -> bool:
    """Whether others can neither enter the folder nor put another in its place."""
    for step in (*reversed(folder.parents), folder):
        found = step.lstat()
        is_open = found.st_mode & _OTHERS_WRITE and not found.st_mode & stat.S_ISVTX
        if found.st_uid not in (0, user) or is_open or not stat.S_ISDIR(found.st_mode):
            return False
        if found.st_uid == user and not found.st_mode & _OTHERS_ANY:
            return not folder.is_symlink()
    return False
