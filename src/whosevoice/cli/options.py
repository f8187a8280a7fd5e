"""Options that several commands share. Each gives its command a keyword of the public API's own name."""

import os
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click

import whosevoice
from whosevoice.api.spans import parse_span
from whosevoice.media.voip.ssrc import parse_ssrc

Decorator = Callable[[Any], Any]

FALSE_ACCEPT = 0.01

_EVERYWHERE = ("gallery", "system", "jobs")


class Command(click.Command):
    """Scripts may give some options to every command, also to those that have no use for them."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        own = {name for each in self.params for name in each.opts}
        unused = (f"--{name}" for name in _EVERYWHERE if f"--{name}" not in own)
        self.params += [click.Option([name], hidden=True, expose_value=False) for name in unused]
        self.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Write JSON Lines."))


class Group(click.Group):
    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        """The main job first, not the alphabet's."""
        return list(self.commands)


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def count(name: str, help: str, metavar: str = "N", **settings: Any) -> Decorator:
    return click.option(name, type=click.IntRange(min=1), metavar=metavar, help=help, **settings)


def flag(name: str, help: str) -> Decorator:
    return click.option(name, is_flag=True, help=help)


def output(metavar: str, help: str, required: bool = True) -> Decorator:
    return click.option("--output", "-o", metavar=metavar, required=required, help=help)


def whole_number(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a whole number") from None


files = click.argument(
    "files", nargs=-1, required=True, metavar="FILE...", help="Audio, video, captures or folders; - is standard input."
)
a_file = partial(click.argument, metavar="FILE", help="Audio, video or a capture; - is standard input.")
some_names = click.argument("names", nargs=-1, metavar="[NAME]...", help="Default: everyone.")

gallery = click.option("--gallery", metavar="PATH", help="The gallery file. Default: $WHOSEVOICE_GALLERY, or your own.")
a_system = partial(click.option, "--system", metavar="NAME")
system = a_system(
    help="A name from `systems`, a folder, an .onnx file or hf:OWNER/REPO/FILE."
    " Default: $WHOSEVOICE_SYSTEM, or campplus."
)
false_accept = click.option(
    "--false-accept",
    default=FALSE_ACCEPT,
    show_default=True,
    metavar="RATE",
    help="The largest share of strangers to accept or name.",
)
resume = click.option(
    "--resume", metavar="FILE", help="Keep results here, so that a second run redoes no finished file."
)
cluster = click.option("--cluster", metavar="ADDRESS", help="Hear the files on this Dask scheduler's workers.")
jobs = count("--jobs", "Cores to use. Default: all.")
device = click.option(
    "--device",
    metavar="cpu|cuda",
    expose_value=False,
    callback=lambda context, option, device: device and os.environ.update(WHOSEVOICE_DEVICE=device),
    help="Where networks run. Default: $WHOSEVOICE_DEVICE, or cpu.",
)
hardware = together(device, jobs)

payload_types = click.option(
    "--payload-type",
    "payload_types",
    multiple=True,
    metavar="N=CODEC",
    callback=lambda context, option, texts: whosevoice.parse_payload_types(*texts) if texts else None,
    help="Name a dynamic RTP payload type: 96=opus/48000.",
)

PICKS: dict[str, tuple[Callable[[str], Any], str, str]] = {
    "channel": (whole_number, "N", "Use one channel; 0 is the left."),
    "ssrc": (parse_ssrc, "N", "Use one RTP stream; decimal or 0x hex. 1111.2 is the second with that SSRC."),
    "span": (parse_span, "START-END", "Use one span of time, such as 12.5-40 or 1:05-2:00."),
    "talker": (str, "LABEL", "Use one talker, by a label of `diarize`."),
    "turns": (str, "FILE", "Take the talker's turns from a corrected RTTM, TextGrid or ELAN file."),
}
"""The parser, placeholder and help of each option that picks a voice."""


def _pick(name: str) -> Decorator:
    parse, metavar, help = PICKS[name]
    return click.option(f"--{name}", type=parse, metavar=metavar, help=help)


picking_a_source = together(*map(_pick, ("channel", "ssrc", "span")), payload_types)
picking = together(*map(_pick, PICKS), payload_types)
