"""SIP messages (RFC 3261), as far as they name a call and describe its media."""

import re
from dataclasses import dataclass

from whosevoice.media.voip.rtp import Endpoint
from whosevoice.media.voip.sdp import Media, parse_sdp

MAX_FIELD_CHARACTERS = 256
MAX_MESSAGE_BYTES = 1 << 16

_METHODS = b"INVITE|ACK|PRACK|UPDATE|BYE|CANCEL|OPTIONS|REGISTER|INFO|SUBSCRIBE|NOTIFY|REFER|MESSAGE|PUBLISH"
_START_LINE = re.compile(rb"SIP/2\.0 ([0-9]{3})\b|(" + _METHODS + rb") [^ \r\n]{1,1024} SIP/2\.0\r?\n")
# Only what a start line has after its version. A search for this is a hundred times faster than for the whole.
_VERSION = re.compile(rb"SIP/2\.0(?: [0-9]{3}\b|\r?\n)")
_LONGEST_START_LINE = 1040
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\n(?:content-length|l)[ \t]*:[ \t]*([0-9]{1,9})", re.IGNORECASE)
_HEADER = re.compile(r"\n(call-id|i|from|f|to|t|cseq)[ \t]*:(.*(?:\n[ \t].*)*)", re.IGNORECASE | re.ASCII)
_COMPACT = {"i": "call-id", "f": "from", "t": "to"}
_TAG = re.compile(r"; ?tag ?= ?([^; ,]{1,256})", re.IGNORECASE | re.ASCII)
_DISPLAY_NAME = re.compile(r'"(?:[^"\\]|\\.)*"')
_CALL_METHODS = {"INVITE", "ACK", "PRACK", "UPDATE", "BYE"}


@dataclass(frozen=True, slots=True)
class Message:
    method: str
    """The request's method, or in a response that of the request it answers."""
    status: int | None
    call_id: str
    from_: str | None
    to: str | None
    from_tag: str
    to_tag: str
    """Empty in a call's first request."""
    media: dict[Endpoint, Media]

    @property
    def opens_call(self) -> bool:
        return self.method == "INVITE" and self.status is None and not self.to_tag


def parse_sip(data: bytes) -> Message | None:
    """The message, or None unless it is SIP that sets up, changes or ends a call."""
    data = data.lstrip(b"\r\n")
    start = _START_LINE.match(data)
    if not start:
        return None
    head, *body = (part.decode(errors="replace") for part in _END_OF_HEADERS.split(data, maxsplit=1))
    headers: dict[str, str] = {}
    for name, value in _HEADER.findall(head):
        headers.setdefault(_COMPACT.get(name.lower(), name.lower()), " ".join(value.split()))
    status = int(start[1]) if start[1] else None
    method = start[2].decode() if start[2] else headers.get("cseq", "").rpartition(" ")[2]
    call_id = _printable(headers.get("call-id", ""))
    if not call_id or method not in _CALL_METHODS:
        return None
    (from_, from_tag), (to, to_tag) = _party(headers.get("from", "")), _party(headers.get("to", ""))
    media = parse_sdp(body[0]) if body and (status or 0) < 300 else {}
    return Message(method, status, call_id, from_, to, from_tag, to_tag, media)


def find_messages(data: bytes) -> tuple[list[slice], int | None]:
    """Where the whole messages lie in a stretch of a TCP connection, and where an unfinished one starts."""
    messages: list[slice] = []
    at = 0
    while version := _VERSION.search(data, at):
        line = max(at, data.rfind(b"\n", at, version.start()), version.start() - _LONGEST_START_LINE)
        at = version.end()
        if not (start := _START_LINE.search(data, line, at)):
            continue
        first, end = start.start(), len(data) + 1
        if blank := _END_OF_HEADERS.search(data, first):
            length = _CONTENT_LENGTH.search(data, first, blank.end())
            end = blank.end() + (int(length[1]) if length else 0)
        if end - first > MAX_MESSAGE_BYTES:
            at = blank.end() if blank else len(data)
        elif end > len(data):
            return messages, first
        else:
            messages.append(slice(first, end))
            at = end
    return messages, None


def _party(value: str) -> tuple[str | None, str]:
    """The URI in a From or To header, without the display name, and the tag."""
    if name := _DISPLAY_NAME.match(value):
        value = value[name.end() :]
    uri, _, parameters = value.partition("<")[2].partition(">") if "<" in value else value.partition(";")
    tag = _TAG.search(f";{parameters}")
    return _printable(uri.strip()) or None, tag[1].lower() if tag else ""


def _printable(text: str) -> str:
    """Text from the network, made safe for a terminal."""
    text = text[:MAX_FIELD_CHARACTERS]
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)
