"""Calls to recordings: packet captures and live RTP.

Bytes pass through `containers` and `network` to become datagrams. `sip` and `calls` say what the streams
are, `discovery` and `track` follow them, and `playout` turns their packets into sound. `capture` and `live`
drive these for a whole file and for packets as they arrive.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from whosevoice.media.voip.formats import parse_payload_types
from whosevoice.media.voip.magic import is_capture

__all__ = [
    "LiveStream",
    "Receiver",
    "follow_capture",
    "is_capture",
    "list_streams",
    "parse_payload_types",
    "read_capture",
]

if TYPE_CHECKING:
    from whosevoice.media.voip.capture import list_streams, read_capture
    from whosevoice.media.voip.live import LiveStream, Receiver, follow_capture
else:

    def __getattr__(name: str) -> object:
        """Import Numba only when a capture is really read."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "capture" if name in ("list_streams", "read_capture") else "live"
        return getattr(import_module(f"{__name__}.{module}"), name)
