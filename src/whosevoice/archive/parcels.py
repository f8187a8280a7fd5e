"""A job on its way to another process, and the replies. These are pickled in transit, and never stored."""

import io
import logging
import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from whosevoice.systems import registry
from whosevoice.systems.recogniser import Recogniser

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Reply:
    """A result, with the level and text of each notice that the work gave."""

    result: Any
    notices: list[tuple[int, str]]

    def open(self, already_said: set[str]) -> Any:
        """Every process gives the same notice of a missing model, and once is enough."""
        for level, text in self.notices:
            if text not in already_said:
                already_said.add(text)
                log.log(level, "%s", text)
        return self.result


class _Packer(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """A system travels as its files, so the other side needs no copy of a user's folder."""
        if isinstance(value, Recogniser):
            return registry.from_files, (registry.to_files(value), value.name)
        return NotImplemented


def pack(job: object) -> bytes:
    """For `pickle.loads`."""
    _Packer(content := io.BytesIO()).dump(job)
    return content.getvalue()


def reply(work: Callable[[], Any]) -> Reply:
    """Does the work on behalf of another process."""
    log.setLevel(logging.INFO)
    log.addHandler(_notices)
    own = _notices.of_thread
    own.notices = notices = list[tuple[int, str]]()
    try:
        return Reply(work(), notices)
    finally:
        del own.notices


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.of_thread = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        getattr(self.of_thread, "notices", []).append((record.levelno, record.getMessage()))


_notices = _Notices()
