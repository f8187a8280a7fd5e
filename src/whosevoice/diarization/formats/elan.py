"""ELAN's annotation format, EAF 3.0."""

import mimetypes
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from whosevoice.diarization.formats.tiers import tiers
from whosevoice.diarization.results import Diarization

_TYPE = "turn"
_DOCUMENT = {
    "AUTHOR": "whosevoice",
    "DATE": "1970-01-01T00:00:00Z",  # required, and fixed so that every run writes the same bytes
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def write(result: Diarization, path: Path) -> str:
    document = Element("ANNOTATION_DOCUMENT", _DOCUMENT)
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if os.path.isfile(result.file):  # noqa: PTH113 (never raises)
        SubElement(header, "MEDIA_DESCRIPTOR", _describe_media(Path(result.file).resolve(), path))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(result.turns))

    order = SubElement(document, "TIME_ORDER")
    # Each boundary has a slot of its own, so that moving one in ELAN moves no other.
    boundaries = [(time, turn.talker) for turn in result.turns for time in (turn.start, turn.end)]
    slots = {boundary: f"ts{number}" for number, boundary in enumerate(sorted(set(boundaries)), 1)}
    for (time, _), slot in slots.items():
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(1000 * time)))

    numbers = {turn: number for number, turn in enumerate(result.turns, 1)}
    for name, turns in tiers(result).items():
        tier = SubElement(document, "TIER", LINGUISTIC_TYPE_REF=_TYPE, PARTICIPANT=name, TIER_ID=name)
        for turn in turns:
            annotation = SubElement(
                SubElement(tier, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{numbers[turn]}",
                TIME_SLOT_REF1=slots[turn.start, turn.talker],
                TIME_SLOT_REF2=slots[turn.end, turn.talker],
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = name
    SubElement(document, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true")
    indent(document)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(document, "unicode")}\n'


def _describe_media(media: Path, path: Path) -> dict[str, str]:
    described = {"MEDIA_URL": media.as_uri(), "MIME_TYPE": mimetypes.guess_type(media.name)[0] or "audio/*"}
    with suppress(ValueError):  # on another drive
        relative = Path(os.path.relpath(media, path.resolve().parent)).as_posix()
        described["RELATIVE_MEDIA_URL"] = quote(
            os.fsencode(relative if relative.startswith("../") else f"./{relative}")
        )
    return described
