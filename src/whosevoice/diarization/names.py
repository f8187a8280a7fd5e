"""Users' names for people and files, made fit for a file name or a field, and kept apart."""

import re
import unicodedata
from collections.abc import Callable, Iterable

_MAX_BYTES = 180
_UNFIT_FOR_FILES = re.compile('[<>:"/\\\\|?*\x00-\x1f\x7f\ud800-\udfff]|^[. ]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_UNFIT_FOR_TEXT = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def as_file_name(name: str) -> str:
    """One visible step of a path, on any system."""
    short = name.encode(errors="replace")[:_MAX_BYTES].decode(errors="ignore")
    safe = _UNFIT_FOR_FILES.sub("_", short)
    return f"_{safe}" if not safe or _WINDOWS_DEVICE.match(safe) else safe


def as_field(name: str) -> str:
    """For formats that part their fields by white space."""
    return re.sub(r"\s", "_", as_line(name))


def as_line(text: str) -> str:
    return _UNFIT_FOR_TEXT.sub("\ufffd", text)


def as_on_disk(name: str) -> str:
    """The same for two names that some file system, or an RTTM field, would take for one."""
    return as_field(unicodedata.normalize("NFC", name).casefold())


def distinct(names: Iterable[str], key: Callable[[str], str] = str) -> list[str]:
    """Numbers the repeats: `a`, `a-2`. A name that comes only once is never changed."""
    result = list(names)
    taken = set(map(key, result))
    last_numbers: dict[str, int] = {}
    for index, name in enumerate(result):
        number = last_numbers.get(key(name), 0) + 1
        if number > 1:
            while key(f"{name}-{number}") in taken:
                number += 1
            result[index] = f"{name}-{number}"
            taken.add(key(result[index]))
        last_numbers[key(name)] = number
    return result
