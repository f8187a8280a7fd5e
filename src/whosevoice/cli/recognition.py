"""The main job: `demo`, `enroll`, `identify`, `verify` and `compare`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click

import whosevoice
from whosevoice.cli import options, wording
from whosevoice.cli.output import present, progress_bar, say

app = options.Group()


@app.command()
@options.system
@options.hardware
def demo(system: str | None, jobs: int | None, as_json: bool) -> None:
    """Try it on bundled synthetic voices, in a throwaway gallery."""
    if not as_json:
        say("These voices are synthetic. Two are enrolled, and the third is a stranger.")
    present(whosevoice.demo(system, jobs), as_json, wording.demo_result)


@app.command()
@click.argument("name", required=False, help="Whose voice it is.")
@click.argument("files", nargs=-1, metavar="[FILE]...", help="Recordings of them alone.")
@click.option(
    "--from", "listed", metavar="CSV|FOLDER", help="A table of speaker,path, or a subfolder for each speaker."
)
@options.flag("--voiceprint-only", "Make a new gallery that keeps no audio and is tied to one system.")
@options.gallery
@options.system
@options.picking
@options.hardware
def enroll(
    name: str | None,
    files: Sequence[str],
    listed: str | None,
    voiceprint_only: bool,
    gallery: str | None,
    system: str | None,
    jobs: int | None,
    as_json: bool,
    **pick: Any,
) -> None:
    """Add recordings of a person to the gallery."""
    if not (name is None if listed else files):
        raise click.UsageError("give NAME and at least one FILE, or else --from")
    if name and "." in name and name not in files and os.path.isfile(name):  # noqa: PTH113 (never raises)
        raise click.UsageError(f"{name!r} is a file; give the person's name first")
    named = listed or [(name or "", file) for file in files]
    with (
        progress_bar() as progress,
        whosevoice.open(gallery, system, voiceprint_only=voiceprint_only, jobs=jobs, progress=progress) as voices,
    ):
        present(voices.enroll_each(named, **pick), as_json, wording.enrolment)


@app.command()
@options.files
@options.gallery
@options.system
@options.false_accept
@options.picking
@options.resume
@options.cluster
@options.hardware
def identify(gallery: str | None, system: str | None, jobs: int | None, as_json: bool, **given: Any) -> None:
    """Name each voice in each file, or say that it is unknown."""
    with progress_bar() as progress, whosevoice.open(gallery, system, jobs=jobs, progress=progress) as voices:
        _present_answers(voices.identify_each(**given), as_json, wording.identification)


@app.command()
@click.argument("name", help="Who it is claimed to be.")
@options.a_file("file")
@options.gallery
@options.system
@options.false_accept
@options.picking
@options.hardware
def verify(gallery: str | None, system: str | None, jobs: int | None, as_json: bool, **given: Any) -> None:
    """Check that a file holds an enrolled person's voice. Exits with 1 if it cannot say so."""
    with progress_bar() as progress, whosevoice.open(gallery, system, jobs=jobs, progress=progress) as voices:
        result = _or_failure(lambda: voices.verify(**given))
    _conclude(result, as_json)


def _for_each_side(name: str) -> options.Decorator:
    parse, metavar, help = options.PICKS[name]

    def sides(context: click.Context, option: click.Parameter, given: Sequence[str]) -> list[Any]:
        if len(given := given or ["-"]) > 2:
            raise click.BadParameter("it may be given once or twice")
        return [None if text == "-" else parse(text) for text in (given[0], given[-1])]

    return click.option(f"--{name}", multiple=True, callback=sides, metavar=metavar, help=help)


@app.command()
@options.a_file("first")
@options.a_file("second", help="The other.")
@options.system
@options.false_accept
@options.together(*map(_for_each_side, options.PICKS))
@options.payload_types
@options.hardware
def compare(payload_types: dict[int, str] | None, as_json: bool, **given: Any) -> None:
    """Say whether two files hold the same voice. Exits with 1 if it cannot say so.

    Give an option that picks a voice once for both files, or twice for each in turn, with - for no choice.
    """
    sides = zip(*map(given.pop, options.PICKS), strict=True)
    a, b = (
        whosevoice.Pick(**dict(zip(options.PICKS, side, strict=True)), payload_types=payload_types) for side in sides
    )
    _conclude(_or_failure(lambda: whosevoice.compare(picks=(a, b), **given)), as_json)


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
        click.get_current_context().exit(1)
