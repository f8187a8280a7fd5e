"""The command: it parses, calls the public API, and presents."""

import atexit
import gc
import logging
import os
import sys

import typer

from whosevoice.cli import archive, calls, diarization, gallery, measuring, recognition, rules, serving
from whosevoice.cli.output import NoticeHandler, complain
from whosevoice.errors import Error

# Plain help starts in a fraction of the time that Rich's panels take.
app = typer.Typer(
    help="Whose voice is this? Calibrated speaker recognition for recordings and VoIP traffic.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (recognition, diarization, calls, archive, serving, measuring, rules):
    app.add_typer(group.app)
app.add_typer(gallery.app, name="gallery")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("whosevoice"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version and exit."),
) -> None:
    pass


def main() -> None:
    # `--jobs` decides the cores. This must be said before NumPy starts its own threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # At exit, nothing needs collecting. The thresholds must stay: only the collector frees PyAV's resamplers.
    atexit.register(gc.freeze)
    if sys.stdout:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("whosevoice")
    log.setLevel(logging.INFO)
    log.addHandler(NoticeHandler())
    try:
        app(prog_name="whosevoice")
    except Error as error:
        complain(error)
        sys.exit(2)
    except Exception:  # a fault of ours must not exit with 1, which means "another voice"
        sys.excepthook(*sys.exc_info())
        sys.exit(2)
