"""Who spoke when: `diarize`, and how `evaluate` shows its errors."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import whosevoice
from whosevoice.cli import options
from whosevoice.cli.output import present, present_table, progress_bar, say, write_json
from whosevoice.cli.wording import clock

if TYPE_CHECKING:
    from whosevoice import Diarization, Failure, Participant, Turn, TurnEvaluation

app = typer.Typer()


@app.command()
def diarize(
    files: options.Files,
    speakers: Annotated[
        int | None, Option(metavar="N", help="How many people talk. Default: neural counts; pitch assumes two.")
    ] = None,
    method: Annotated[str, Option(metavar="neural|pitch", help="pitch needs no speaker model.")] = "neural",
    rttm: Annotated[str | None, Option(metavar="FOLDER", help="Write STEM.rttm here.")] = None,
    extract: Annotated[
        str | None, Option(metavar="FOLDER", help="Write each talker's clean speech here, as STEM/LABEL.wav.")
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FOLDER", help="Write the turns here in each format.")
    ] = None,
    formats: Annotated[
        list[str] | None,
        Option("--format", metavar="NAME", help="Only these: rttm, json, csv, textgrid, elan, audacity, timeline."),
    ] = None,
    no_names: Annotated[bool, Option("--no-names", help="Do not name talkers from the gallery.")] = False,
    gallery: options.GalleryPath = None,
    system: options.System = None,
    false_accept: options.FalseAccept = options.FALSE_ACCEPT,
    channel: options.Channel = None,
    ssrc: options.Ssrc = None,
    span: options.Span = None,
    payload_types: options.PayloadTypes = None,
    resume: options.Resume = None,
    cluster: options.Cluster = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Find who spoke when, and name those who are in the gallery."""
    with progress_bar() as progress:
        results = whosevoice.diarize_each(
            files,
            speakers=speakers,
            method=method,  # type: ignore[arg-type]
            gallery=gallery,
            system=system,
            name_talkers=not no_names,
            false_accept=false_accept,
            rttm=rttm,
            extract=extract,
            output=output,
            formats=[name.strip() for given in formats or () for name in given.split(",")],
            resume=resume,
            cluster=cluster,
            jobs=jobs,
            progress=progress,
            **options.pick(channel, ssrc, span, payload_types),
        )
        present(_lines(results, as_json), as_json, str)


def _lines(results: Iterable["Diarization | Failure"], as_json: bool) -> Iterator[Any]:
    for result in results:
        if isinstance(result, whosevoice.Failure):
            yield result
        elif as_json:
            yield from result.turns
        else:
            yield f"{result.file}: {len(result.talkers)} talker{'s' * (len(result.talkers) != 1)}"
            yield from map(describe_turn, result.turns)
            yield from map(_describe_talker, result.talkers)


def describe_turn(turn: "Turn") -> str:
    return f"  {clock(turn.start):>9} - {clock(turn.end):>9}  {turn.speaker}"


def _describe_talker(talker: "Participant") -> str:
    named = "" if talker.llr is None else f" ({talker.talker}, LLR {talker.llr:+.1f})"
    extracted = f"; clean speech in {talker.extracted}" if talker.extracted else ""
    return f"  {talker.speaker}{named} talks for {talker.seconds:.1f} s{extracted}"


def show_errors(result: "TurnEvaluation", as_json: bool) -> None:
    if as_json:
        write_json(result)
        return
    say(
        f"{result.speech_seconds:,.1f} s of speech scored, with a collar of {result.collar:g} s on each side and"
        f" overlap {'scored' if result.overlap_scored else 'left out'}."
        f" Speakers counted right in {result.files_counted_right} of {result.files} recordings."
    )
    rows = [
        ("DER", result.der),
        ("Missed", result.missed),
        ("False alarm", result.false_alarm),
        ("Confusion", result.confusion),
    ]
    present_table(rows, False, ("Measure", "Value"), lambda row: (row[0], f"{row[1]:.2%}"))
