"""The main job: `demo`, `enroll`, `identify`, `verify` and `compare`."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, BadParameter, Option

import whosevoice
from whosevoice.cli import options, wording
from whosevoice.cli.output import present, progress_bar, say

if TYPE_CHECKING:
    from whosevoice.api.inputs import PickOptions

app = typer.Typer()

_EACH_SIDE = " Give it once for both files, or twice for each in turn, with - for no choice."


@app.command()
def demo(
    system: options.System = None,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Try it on bundled synthetic voices, in a throwaway gallery."""
    if not as_json:
        say("These voices are synthetic. Two are enrolled, and the third is a stranger.")
    present(whosevoice.demo(system, jobs), as_json, wording.demo_result)


@app.command()
@options.picking
def enroll(
    pick: "PickOptions",
    name: Annotated[str | None, Argument(metavar="NAME", help="Whose voice it is.")] = None,
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help="Recordings of them alone.")] = None,
    listed: Annotated[
        str | None,
        Option("--from", metavar="CSV|FOLDER", help="A table of speaker,path, or a subfolder for each speaker."),
    ] = None,
    voiceprint_only: Annotated[
        bool, Option("--voiceprint-only", help="Make a new gallery that keeps no audio and is tied to one system.")
    ] = False,
    gallery: options.GalleryPath = None,
    system: options.System = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Add recordings of a person to the gallery."""
    if not (name is None if listed else files):
        raise BadParameter("give NAME and at least one FILE, or else --from")
    if name and "." in name and name not in (files or ()) and os.path.isfile(name):  # noqa: PTH113 (never raises)
        raise BadParameter(f"{name!r} is a file; give the person's name first", param_hint="NAME")
    named = listed or [(name or "", file) for file in files or ()]
    with (
        progress_bar() as progress,
        whosevoice.open(gallery, system, voiceprint_only=voiceprint_only, jobs=jobs, progress=progress) as voices,
    ):
        results = voices.enroll_each(named, **pick)
        present(results, as_json, wording.enrolment)


@app.command()
@options.picking
def identify(
    pick: "PickOptions",
    files: options.Files,
    gallery: options.GalleryPath = None,
    system: options.System = None,
    false_accept: options.FalseAccept = options.FALSE_ACCEPT,
    resume: options.Resume = None,
    cluster: options.Cluster = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Name each voice in each file, or say that it is unknown."""
    with progress_bar() as progress, whosevoice.open(gallery, system, jobs=jobs, progress=progress) as voices:
        results = voices.identify_each(files, false_accept=false_accept, resume=resume, cluster=cluster, **pick)
        _present_answers(results, as_json, wording.identification)


@app.command()
@options.picking
def verify(
    pick: "PickOptions",
    name: Annotated[str, Argument(metavar="NAME", help="Who it is claimed to be.")],
    file: options.File,
    gallery: options.GalleryPath = None,
    system: options.System = None,
    false_accept: options.FalseAccept = options.FALSE_ACCEPT,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Check that a file holds an enrolled person's voice. Exits with 1 if it cannot say so."""
    with progress_bar() as progress, whosevoice.open(gallery, system, jobs=jobs, progress=progress) as voices:
        result = _or_failure(lambda: voices.verify(name, file, false_accept=false_accept, **pick))
    _conclude(result, as_json)


@app.command()
def compare(
    first: options.File,
    second: options.File,
    system: options.System = None,
    false_accept: options.FalseAccept = options.FALSE_ACCEPT,
    channel: Annotated[list[str] | None, Option(metavar="N", help="A channel; 0 is the left." + _EACH_SIDE)] = None,
    ssrc: Annotated[list[str] | None, Option(metavar="N", help="An RTP stream." + _EACH_SIDE)] = None,
    span: Annotated[list[str] | None, Option(metavar="START-END", help="A span of time." + _EACH_SIDE)] = None,
    talker: Annotated[list[str] | None, Option(metavar="LABEL", help="A label of `diarize`." + _EACH_SIDE)] = None,
    turns: Annotated[list[str] | None, Option(metavar="FILE", help="Corrected turns." + _EACH_SIDE)] = None,
    payload_types: options.PayloadTypes = None,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Say whether two files hold the same voice. Exits with 1 if it cannot say so."""
    sides = zip(*map(_for_each_side, (channel, ssrc, span, talker, turns)), strict=True)
    a, b = (
        whosevoice.Pick(**options.pick(channel, ssrc, span, payload_types, talker, turns))
        for channel, ssrc, span, talker, turns in sides
    )
    result = _or_failure(
        lambda: whosevoice.compare(first, second, system=system, false_accept=false_accept, picks=(a, b), jobs=jobs)
    )
    _conclude(result, as_json)


def _for_each_side(given: list[str] | None) -> list[str | None]:
    given = given or ["-"]
    if len(given) > 2:
        raise BadParameter("an option that picks a voice may be given once or twice")
    return [None if text == "-" else text for text in (given[0], given[-1])]


def _or_failure(ask: Callable[[], "whosevoice.Verdict"]) -> "whosevoice.Verdict | whosevoice.Failure":
    try:
        return ask()
    except whosevoice.FileError as error:
        return whosevoice.Failure(error.file, error.cause)


def _present_answers(results: Iterable[Any], as_json: bool, describe: Callable[[Any], str]) -> None:
    def lines() -> Iterator["str | whosevoice.Failure"]:
        for result in results:
            is_failure = isinstance(result, whosevoice.Failure)
            yield from [result] if is_failure else [describe(result), *wording.contributions(result)]

    present(results if as_json else lines(), as_json, str)


def _conclude(result: "whosevoice.Verdict | whosevoice.Failure", as_json: bool) -> None:
    _present_answers([result], as_json, wording.verdict)
    if isinstance(result, whosevoice.Verdict) and result.decision != "same":
        raise typer.Exit(1)
