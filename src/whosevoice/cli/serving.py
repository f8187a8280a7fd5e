"""The web page and the HTTP API: `serve`."""

import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer
from typer import Option

import whosevoice
from whosevoice.cli import options
from whosevoice.cli.output import say, write_json
from whosevoice.server.limits import Limits

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The TCP port; 0 takes a free one.")] = 8765,
    host: Annotated[str, Option(metavar="H", help="The address to serve on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name by which clients or a proxy reach the server.")
    ] = None,
    no_open: Annotated[bool, Option("--no-open", help="Do not open the page in a browser.")] = False,
    max_upload: Annotated[int, Option(min=1, metavar="MB", help="The largest request.")] = Limits.upload_bytes // 10**6,
    max_minutes: Annotated[int, Option(min=1, metavar="N", help="The longest recording.")] = int(Limits.seconds // 60),
    gallery: options.GalleryPath = None,
    system: options.System = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Open the web page, and serve the HTTP API. The token is random unless WHOSEVOICE_TOKEN sets it."""

    def announce(link: str) -> None:
        if os.environ.get("WHOSEVOICE_TOKEN") and not sys.stdout.isatty():  # a lasting secret must not reach a log
            link = link.partition("#")[0]
        if as_json:
            write_json({"link": link})
        else:
            say(f"Ctrl-C stops the server. The page is at {link}")

    _stop_cleanly_on_signals()
    with suppress(KeyboardInterrupt):
        whosevoice.serve(
            port,
            host,
            gallery=gallery,
            system=system,
            allowed_hosts=allow_host or (),
            limits=Limits(upload_bytes=max_upload * 10**6, seconds=60 * max_minutes),
            jobs=jobs,
            open_browser=not (no_open or as_json) and sys.stdout.isatty() and _has_screen(),
            ready=announce,
        )
    # Python would wait for the thread of any long job, whose upload and client are gone.
    os._exit(0)


def _stop_cleanly_on_signals() -> None:
    """A closed terminal and a plain `kill` act as Ctrl-C, so uploads are removed. `nohup` still holds."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, signal.default_int_handler)


def _has_screen() -> bool:
    """With none, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
