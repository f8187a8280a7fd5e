"""Session descriptions (RFC 8866): where each party wishes to receive, and in what formats."""

import re
import socket
from dataclasses import dataclass
from enum import IntEnum

from whosevoice.media.voip.formats import STATIC_FORMATS, Codec, Format, Formats, audio_format
from whosevoice.media.voip.rtp import Endpoint

MAX_MEDIA = 16

_MEDIA = re.compile(r"(\w+) +([0-9]{1,5})(?:/[0-9]+)? +(\S*RTP\S*)(.*)")
_CONNECTION = re.compile(r"^c=IN +IP([46]) +\[?([0-9A-Fa-f.:]+)", re.MULTILINE)
_ATTRIBUTE = re.compile(r"^a=(rtpmap|fmtp): ?([0-9]{1,3}) ([^\r\n]*)", re.MULTILINE | re.IGNORECASE)
_KEYS = re.compile(r"^a=(?:crypto|fingerprint):", re.MULTILINE)


class Encryption(IntEnum):
    NONE = 0
    OFFERED = 1
    REQUIRED = 2


@dataclass(frozen=True, slots=True)
class Media:
    formats: Formats
    encryption: Encryption


def parse_sdp(body: str) -> dict[Endpoint, Media]:
    """The RTP media in a message body. The lines of other MIME parts are passed over."""
    session, *sections = body.split("\nm=")
    found: dict[Endpoint, Media] = {}
    for section in sections[:MAX_MEDIA]:
        line = _MEDIA.match(section[:1024])
        connection = _CONNECTION.search(section) or _CONNECTION.search(session)
        if not line or not connection or int(line[2]) == 0:
            continue
        family = socket.AF_INET if connection[1] == "4" else socket.AF_INET6
        try:
            endpoint = socket.inet_ntop(family, socket.inet_pton(family, connection[2])), int(line[2])
        except OSError:
            continue
        formats = _formats(line[4], section, is_video=line[1] == "video")
        if "SAVP" in line[3]:
            encryption = Encryption.REQUIRED
        else:
            encryption = Encryption.OFFERED if _KEYS.search(section) else Encryption.NONE
        if other := found.get(endpoint):  # bundled media, or a choice between SRTP and RTP
            formats = {**formats, **other.formats}
            encryption = encryption if encryption == other.encryption else Encryption.OFFERED
        found[endpoint] = Media(formats, encryption)
    return found


def _formats(payload_types: str, section: str, is_video: bool) -> Formats:
    attributes = {(kind.lower(), int(number)): text.strip() for kind, number, text in _ATTRIBUTE.findall(section)}
    formats = {}
    for number in set(map(int, re.findall(r"\b[0-9]{1,3}\b", payload_types))):
        if encoding := attributes.get(("rtpmap", number)):
            found = audio_format(encoding, attributes.get(("fmtp", number), ""))
        elif number in STATIC_FORMATS:
            found = STATIC_FORMATS[number]
        else:
            continue
        if number < 128:
            formats[number] = Format(found.name, Codec.VIDEO) if is_video else found
    return formats
