from .capture import list_streams, read_capture
from .formats import parse_payload_types
from .live import LiveStream, Receiver, follow_capture
from .magic import is_capture

__all__ = [
    "LiveStream",
    "Receiver",
    "follow_capture",
    "is_capture",
    "list_streams",
    "parse_payload_types",
    "read_capture",
]
