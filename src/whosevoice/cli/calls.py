"""VoIP traffic: `streams` and `listen`."""

import signal
import threading
from typing import Annotated

import typer
from typer import Argument, Option

import whosevoice
from whosevoice.cli import options, wording
from whosevoice.cli.output import present, present_table, progress_bar

app = typer.Typer()


@app.command()
def streams(
    capture: Annotated[str, Argument(metavar="CAPTURE", help="A pcap or pcapng file; - is standard input.")],
    payload_types: options.PayloadTypes = None,
    gallery: options.UnusedGallery = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """List the RTP streams of a capture."""
    found = whosevoice.streams(capture, options.parse_payload_types(payload_types))
    if not found:
        typer.echo("The capture holds no RTP stream.", err=True)
    header = ("SSRC", "Source", "Destination", "Codec", "Packets", "Lost", "Seconds", "Started", "Call", "Note")
    present_table(found, as_json, header, _stream_row)


def _stream_row(stream: "whosevoice.Stream") -> tuple[object, ...]:
    call = f"{stream.from_} to {stream.to}" if stream.from_ else ""
    route = (stream.ssrc, stream.source, stream.destination, stream.codec)
    return (*route, stream.packets, stream.lost, f"{stream.seconds:.1f}", stream.started, call, stream.unusable or "")


@app.command()
def listen(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The UDP port; 0 takes a free one.")],
    host: Annotated[str, Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    idle: Annotated[float, Option(min=0.1, metavar="SECONDS", help="End a stream after this much quiet.")] = 10,
    gallery: options.GalleryPath = None,
    system: options.System = None,
    false_accept: options.FalseAccept = options.FALSE_ACCEPT,
    payload_types: options.PayloadTypes = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Name the voices in live RTP. Ctrl-C ends every stream, then the program."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    types = options.parse_payload_types(payload_types)
    with progress_bar() as progress, whosevoice.open(gallery, system, jobs=jobs, progress=progress) as voices:
        answers = voices.listen(
            port, host, false_accept=false_accept, payload_types=types, idle_seconds=idle, stop=stop
        )
        present(answers, as_json, wording.identification)
