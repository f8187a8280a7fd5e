"""What requests may say. Any other field is refused, so none can name a path, a URL or a model."""

from collections import Counter
from collections.abc import Container
from typing import Annotated, Any, Literal, TypeAlias

from fastapi import Depends, Request, UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Json
from starlette.datastructures import FormData, QueryParams
from starlette.requests import HTTPConnection

from whosevoice.api.corrections import check_diarization
from whosevoice.api.inputs import PickOptions
from whosevoice.api.spans import parse_span
from whosevoice.diarization.results import Diarization
from whosevoice.errors import Error
from whosevoice.media.sources import Source
from whosevoice.media.voip import parse_payload_types
from whosevoice.media.voip.ssrc import parse_ssrc
from whosevoice.scoring.decisions import FALSE_ACCEPT
from whosevoice.server.limits import FILES, JSON_BYTES
from whosevoice.server.work import Saved, Work

MULTIPART = "multipart/form-data"

_FIELDS = 20


def _optional(description: str) -> Any:
    """With no example, the docs' form would fill in 0 or "string"."""
    return Field(description=description, examples=[""])


File: TypeAlias = Annotated[UploadFile, Field(description="Audio, video or a capture.")]
Files: TypeAlias = Annotated[list[UploadFile], Field(description=f"Audio, video or captures: up to {FILES}.")]
Name: TypeAlias = Annotated[str, Field(description="A person's name in the gallery.")]
FalseAccept: TypeAlias = Annotated[float, Field(gt=0, lt=1, description="The largest share of strangers to accept.")]
Channel: TypeAlias = Annotated[int | None, _optional("Use one channel; 0 is the left.")]
Ssrc: TypeAlias = Annotated[str | None, _optional("Use one RTP stream; 1111.2 is the second with SSRC 1111.")]
Span: TypeAlias = Annotated[str | None, _optional("Use one span of time, such as 12.5-40 or 1:05-2:00.")]
Talker: TypeAlias = Annotated[str | None, _optional("Use one talker, by a label of diarize.")]
Turns: TypeAlias = Annotated[UploadFile | None, _optional("A corrected RTTM, TextGrid or ELAN file for the talker.")]
PayloadType: TypeAlias = Annotated[str | None, _optional("Dynamic RTP payload types: 96=opus/48000,97=AMR/8000.")]
Checked: TypeAlias = Annotated[Diarization, AfterValidator(check_diarization)]


def _refuse_repeats(fields: FormData | QueryParams, but: Container[str] = ()) -> None:
    """Of a field that is given twice, FastAPI would use the last in silence."""
    for name, count in Counter(name for name, _ in fields.multi_items()).items():
        if count > 1 and name not in but:
            raise Error(f"{name}: it may be given only once")


def _form_options(*repeatable: str) -> dict[str, Any]:
    async def check(request: Request) -> None:
        _refuse_repeats(await request.form(), but=repeatable)

    limits = {"max_files": FILES, "max_fields": _FIELDS, "max_part_size": JSON_BYTES}
    return {"form_limits": limits, "dependencies": [Depends(check)]}


async def _check_query(connection: HTTPConnection) -> None:
    _refuse_repeats(connection.query_params)


SINGLE_FILES, MANY_FILES = _form_options(), _form_options("file")
"""Options for the routes that take a form."""

NO_REPEATS = Depends(_check_query)
"""For the routes that take a query."""


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Person(Strict):
    name: Name


class Rename(Person):
    new_name: str


class Live(Strict):
    rate: int
    false_accept: FalseAccept = FALSE_ACCEPT


class Upload(Strict):
    payload_type: PayloadType = None

    @property
    def payload_types(self) -> dict[int, str] | None:
        return parse_payload_types(self.payload_type) if self.payload_type else None

    def pick(self, work: Work, side: str = "") -> PickOptions:
        """From whichever of the fields that pick a voice this form has."""
        fields = ("channel", "ssrc", "span", "talker", "turns")
        channel, ssrc, span, talker, turns = (getattr(self, side + field, None) for field in fields)
        return {
            "channel": channel,
            "ssrc": parse_ssrc(ssrc) if ssrc else None,
            "span": parse_span(span) if span else None,
            "talker": talker,
            "turns": work.save(turns) if turns else None,
            "payload_types": self.payload_types,
        }


class _Part(Upload):
    channel: Channel = None
    ssrc: Ssrc = None
    span: Span = None


class _Voice(_Part):
    talker: Talker = None
    turns: Turns = None

    def source(self, file: Saved) -> Source:
        """An RTTM knows its recordings by name, which decoded sound lacks."""
        return file.path if self.turns else file.sound


class Enroll(_Voice):
    name: Name
    file: Files


class Identify(_Voice):
    file: Files
    false_accept: FalseAccept = FALSE_ACCEPT


class Verify(_Voice):
    name: Name
    file: File
    false_accept: FalseAccept = FALSE_ACCEPT


class Compare(Upload):
    first: File
    second: File
    false_accept: FalseAccept = FALSE_ACCEPT
    first_channel: Channel = None
    first_ssrc: Ssrc = None
    first_span: Span = None
    first_talker: Talker = None
    first_turns: Turns = None
    second_channel: Channel = None
    second_ssrc: Ssrc = None
    second_span: Span = None
    second_talker: Talker = None
    second_turns: Turns = None


class _Diarizing(Upload):
    speakers: Annotated[int | None, _optional("How many people talk, if it is known.")] = None
    method: Literal["neural", "pitch"] = "neural"
    name_talkers: bool = Field(True, description="Name those who are in the gallery.")
    false_accept: FalseAccept = FALSE_ACCEPT

    def options(self, work: Work) -> dict[str, Any]:
        own = {"gallery": work.service.voices, "jobs": work.service.jobs}
        return self.model_dump(include={"speakers", "method", "name_talkers", "false_accept"}) | own


class Diarize(_Diarizing, _Part):
    file: Files


class Timeline(_Diarizing):
    file: File


class Playback(_Part):
    file: File
    prefix: Annotated[str | None, _optional("Use the stream of the waveform that has this prefix.")] = None


class OneTalker(Upload):
    file: File
    diarization: Json[Checked] = Field(description="The file's turns, from timeline or as corrected.")
    talker: str


class EnrollTalker(OneTalker):
    name: Name


class MoveTurn(Strict):
    diarization: Checked
    turn: int = Field(description="Its place among the turns, from 0.")
    talker: str | None = Field(None, description="Whose it is. Leave it out for a new talker.")


class NameTalker(Strict):
    diarization: Checked
    talker: str
    name: str


class FormatTurns(Strict):
    diarization: Checked
    format: str = Field(description="rttm, json, csv, textgrid, elan, audacity or timeline.")
