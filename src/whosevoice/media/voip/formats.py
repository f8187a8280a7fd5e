"""What RTP payload types mean (RFC 3551), and the codecs that we decode."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from whosevoice.errors import Error


class Codec(IntEnum):
    """What one packet holds. From `PCMU` on, it is speech that we decode."""

    UNKNOWN = 0
    VIDEO = 1
    NO_SPEECH = 2
    DAMAGED = 3
    RED = 4
    PCMU = 5
    PCMA = 6
    G722 = 7
    GSM = 8
    G729 = 9
    OPUS = 10
    AMR = 11
    AMR_OCTETS = 12
    AMR_WB = 13
    AMR_WB_OCTETS = 14
    L16 = 16
    """The first of a range of numbers: mono and then stereo, at each of `L16_RATES`."""


L16_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


class Format(NamedTuple):
    name: str
    codec: int


Formats = Mapping[int, Format]

_SPEECH = {
    "pcmu/8000": Format("PCMU", Codec.PCMU),
    "pcma/8000": Format("PCMA", Codec.PCMA),
    "g722/8000": Format("G722", Codec.G722),
    "g722/16000": Format("G722", Codec.G722),  # a common mistake; the clock is 8000 all the same
    "gsm/8000": Format("GSM", Codec.GSM),
    **{f"g729{annex}/8000": Format("G729", Codec.G729) for annex in ("", "a", "b", "ab")},
    "opus/48000": Format("opus", Codec.OPUS),
    "amr/8000": Format("AMR", Codec.AMR),
    "amr-wb/16000": Format("AMR-WB", Codec.AMR_WB),
}
_SPEECH_BY_NAME = {encoding.partition("/")[0]: format_ for encoding, format_ in _SPEECH.items()}
_L16 = {
    (str(rate), channels): Format("L16", Codec.L16 + 2 * index + (channels == "2"))
    for index, rate in enumerate(L16_RATES)
    for channels in "12"
}
_OCTET_ALIGNED: dict[int, int] = {Codec.AMR: Codec.AMR_OCTETS, Codec.AMR_WB: Codec.AMR_WB_OCTETS}
_ENCODING = re.compile(r"([\w.+-]{1,40})(?:/([0-9]+)(?:/([0-9]+))?)?", re.ASCII)

TELEPHONE_EVENT = Format("telephone-event", Codec.NO_SPEECH)
_NO_SPEECH = {"telephone-event": TELEPHONE_EVENT, "cn": Format("CN", Codec.NO_SPEECH)}

_UNDECODED = {4: "G723", 5: "DVI4", 6: "DVI4", 7: "LPC", 12: "QCELP", 14: "MPA"}
_UNDECODED |= {15: "G728", 16: "DVI4", 17: "DVI4"}
_VIDEO = {25: "CelB", 26: "JPEG", 28: "nv", 31: "H261", 32: "MPV", 33: "MP2T", 34: "H263"}
STATIC_FORMATS: Formats = {
    0: _SPEECH["pcmu/8000"],
    3: _SPEECH["gsm/8000"],
    8: _SPEECH["pcma/8000"],
    9: _SPEECH["g722/8000"],
    10: _L16["44100", "2"],
    11: _L16["44100", "1"],
    13: _NO_SPEECH["cn"],
    18: _SPEECH["g729/8000"],
    19: _NO_SPEECH["cn"],  # comfort noise's number before RFC 3389, which old gateways still send
    **{number: Format(name, Codec.UNKNOWN) for number, name in _UNDECODED.items()},
    **{number: Format(name, Codec.VIDEO) for number, name in _VIDEO.items()},
}


def audio_format(encoding: str, parameters: str = "") -> Format:
    """The format that SDP gives as `a=rtpmap:96 ENCODING` and `a=fmtp:96 PARAMETERS`."""
    match = _ENCODING.fullmatch(encoding)
    if not match:
        return Format("unknown", Codec.UNKNOWN)
    name, clock, channels = match.groups()
    if name.lower() in _NO_SPEECH:
        return _NO_SPEECH[name.lower()]
    if name.lower() == "red":
        return Format("red", Codec.RED)
    if name.lower() == "l16":
        return _L16.get((clock, channels or "1"), Format(name, Codec.UNKNOWN))
    known = _SPEECH.get(f"{name.lower()}/{clock}") if clock else _SPEECH_BY_NAME.get(name.lower())
    if known is None or (channels not in (None, "1") and known.codec != Codec.OPUS):
        return Format(name, Codec.UNKNOWN)
    if known.codec in _OCTET_ALIGNED:
        parameters = parameters.lower().replace(" ", "")
        if re.search("crc=1|robust-sorting=1|interleaving=", parameters):
            return Format(f"{known.name} with CRCs or interleaving", Codec.UNKNOWN)
        if "octet-align=1" in parameters:
            return Format(known.name, _OCTET_ALIGNED[known.codec])
    return known


def assumed_formats(payload_types: Mapping[int, str] | None) -> Formats:
    """The static formats and the user's own, such as `{96: "opus/48000"}`."""
    formats = dict(STATIC_FORMATS)
    for number, text in (payload_types or {}).items():
        if number not in range(64) and number not in range(96, 128):
            raise Error(f"{number!r} is not an RTP payload type; dynamic types run from 96 to 127")
        encoding, _, parameters = text.partition(";")
        formats[number] = audio_format(encoding.strip(), parameters)
        if formats[number].codec == Codec.UNKNOWN:
            raise Error(
                f"payload type {number}: cannot decode {text!r}; choose from PCMU/8000, PCMA/8000, "
                "G722/8000, GSM/8000, G729/8000, opus/48000, AMR/8000, AMR-WB/16000, L16/RATE, L16/RATE/2, red, "
                "telephone-event and CN"
            )
    return formats


def parse_payload_types(*texts: str) -> dict[int, str]:
    """The map that options spell as `96=opus/48000,97=AMR/8000;octet-align=1`."""
    payload_types: dict[int, str] = {}
    for text in texts:
        for entry in text.split(","):
            match = re.fullmatch(r"\s*([0-9]{1,9})\s*=(.+)", entry)
            if not match:
                raise Error(f"cannot read {entry!r} as a payload type; write NUMBER=CODEC, as in 96=opus/48000")
            number, encoding = int(match[1]), match[2].strip()
            if payload_types.setdefault(number, encoding) != encoding:
                raise Error(f"payload type {number} is given two meanings")
    assumed_formats(payload_types)
    return payload_types
