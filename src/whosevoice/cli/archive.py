"""Archives: `index`, `search` and `unindex`."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, BadParameter, Option

import whosevoice
from whosevoice.cli import options, wording
from whosevoice.cli.output import present, progress_bar

if TYPE_CHECKING:
    from whosevoice import Failure, Hit
    from whosevoice.api.inputs import PickOptions

app = typer.Typer()

_Archive = Annotated[str, Option("--archive", metavar="PATH", help="The archive: one file, which `index` makes.")]
_System = Annotated[
    str | None,
    Option("--system", metavar="NAME", help="Default: $WHOSEVOICE_SYSTEM, or the archive's own, or campplus."),
]


@app.command()
def index(
    files: options.Files,
    archive: _Archive,
    system: _System = None,
    channel: options.Channel = None,
    ssrc: options.Ssrc = None,
    span: options.Span = None,
    payload_types: options.PayloadTypes = None,
    cluster: options.Cluster = None,
    resume: options.UnusedResume = None,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Add recordings to an archive for `search`. Run it again to resume, or to take in what has changed."""
    pick = options.pick(channel, ssrc, span, payload_types)
    with progress_bar() as progress:
        results = whosevoice.index_each(
            files, archive, system=system, jobs=jobs, cluster=cluster, progress=progress, **pick
        )
        present(results, as_json, wording.indexed)


@app.command()
@options.picking
def search(
    pick: "PickOptions",
    file: options.File,
    archive: _Archive,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List the N likeliest talkers. Default: 20, and every other match.")
    ] = None,
    system: _System = None,
    false_accept: options.FalseAccept = options.FALSE_ACCEPT,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Rank the recordings and times in an archive at which a file's voice talks."""

    def lines() -> Iterator["Hit | str | Failure"]:
        try:
            hits = whosevoice.search(file, archive, system=system, top=top, false_accept=false_accept, **pick)
        except whosevoice.FileError as error:
            yield whosevoice.Failure(error.file, error.cause)
            return
        talkers = groupby(hits, lambda hit: (hit.path, hit.talker, hit.started))
        yield from hits if as_json else (wording.hits(list(own)) for _, own in talkers)

    present(lines(), as_json, str)


@app.command()
def unindex(
    archive: _Archive,
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help="Indexed files, or their folders.")] = None,
    missing: Annotated[bool, Option("--missing", help="Drop only the files that no longer exist.")] = False,
    gallery: options.UnusedGallery = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Erase files and their voices from an archive. The recordings are not touched."""
    if not (files or missing):
        raise BadParameter("give at least one FILE, or --missing")
    dropped = whosevoice.unindex(*files or (), archive=archive, missing=missing)
    present([{"file": path} for path in dropped], as_json, "Dropped {file}".format_map)
