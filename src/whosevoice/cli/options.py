"""Options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import whosevoice
from whosevoice.api.spans import parse_span
from whosevoice.errors import Error

if TYPE_CHECKING:
    from whosevoice.api.inputs import PickOptions

Files = Annotated[
    list[str], Argument(metavar="FILE...", help="Audio, video, captures or folders; - is standard input.")
]
File = Annotated[str, Argument(metavar="FILE", help="Audio, video or a capture; - is standard input.")]
GalleryPath = Annotated[
    str | None,
    Option("--gallery", metavar="PATH", help="The gallery file. Default: $WHOSEVOICE_GALLERY, or your own."),
]
System = Annotated[
    str | None,
    Option(
        "--system",
        metavar="NAME",
        help="A name from `systems`, a folder, an .onnx file or hf:OWNER/REPO/FILE."
        " Default: $WHOSEVOICE_SYSTEM, or campplus.",
    ),
]
Device = Annotated[
    str | None,
    Option(
        "--device",
        metavar="cpu|cuda",
        callback=lambda device: device and os.environ.update(WHOSEVOICE_DEVICE=device),
        help="Where networks run. Default: $WHOSEVOICE_DEVICE, or cpu.",
    ),
]
Json = Annotated[bool, Option("--json", help="Write JSON Lines.")]
Jobs = Annotated[int | None, Option("--jobs", min=1, metavar="N", help="Cores to use. Default: all.")]
FalseAccept = Annotated[
    float, Option("--false-accept", metavar="RATE", help="The largest share of strangers to accept or name.")
]
Channel = Annotated[str | None, Option("--channel", metavar="N", help="Use one channel; 0 is the left.")]
Ssrc = Annotated[str | None, Option("--ssrc", metavar="N", help="Use one RTP stream; decimal or 0x hex.")]
Span = Annotated[
    str | None, Option("--span", metavar="START-END", help="Use one span of time, such as 12.5-40 or 1:05-2:00.")
]
Talker = Annotated[str | None, Option("--talker", metavar="LABEL", help="Use one talker, by a label of `diarize`.")]
Turns = Annotated[
    str | None, Option("--turns", metavar="FILE", help="Take the talker's turns from a corrected RTTM or TextGrid.")
]
PayloadTypes = Annotated[
    list[str] | None,
    Option("--payload-type", metavar="N=CODEC", help="Name a dynamic RTP payload type: 96=opus/48000."),
]
Resume = Annotated[
    str | None,
    Option("--resume", metavar="FILE", help="Keep results here, so that a second run redoes no finished file."),
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Hear the files on this Dask scheduler's workers.")
]

# Scripts may give these to every command, also to those that have no use for them.
UnusedGallery = Annotated[str | None, Option("--gallery", hidden=True)]
UnusedSystem = Annotated[str | None, Option("--system", hidden=True)]
UnusedJobs = Annotated[int | None, Option("--jobs", hidden=True)]
UnusedResume = Annotated[str | None, Option("--resume", hidden=True)]

FALSE_ACCEPT = 0.01


def picking(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `pick` in place of its first parameter, which gets their result."""
    own, added = list(inspect.signature(command).parameters.values())[1:], inspect.signature(pick).parameters

    @functools.wraps(command, ("__name__", "__doc__"))
    def with_options(**given: Any) -> None:
        command(pick(**{name: given.pop(name) for name in added}), **given)

    signature = inspect.Signature([*own, *added.values()])
    with_options.__signature__ = signature  # type: ignore[attr-defined]
    with_options.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    return with_options


def pick(
    channel: Channel = None,
    ssrc: Ssrc = None,
    span: Span = None,
    payload_types: PayloadTypes = None,
    talker: Talker = None,
    turns: Turns = None,
) -> "PickOptions":
    return {
        "channel": _integer(channel, "--channel"),
        "ssrc": _integer(ssrc, "--ssrc"),
        "span": _span(span),
        "talker": talker,
        "turns": turns,
        "payload_types": parse_payload_types(payload_types),
    }


def parse_payload_types(texts: list[str] | None) -> dict[int, str] | None:
    return whosevoice.parse_payload_types(*texts) if texts else None


def _integer(text: str | None, option: str) -> int | None:
    try:
        return None if text is None else int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise BadParameter(f"{text!r} is not a whole number", param_hint=option) from None


def _span(text: str | None) -> tuple[float, float] | None:
    try:
        return None if text is None else parse_span(text)
    except Error as error:
        raise BadParameter(str(error), param_hint="--span") from None
