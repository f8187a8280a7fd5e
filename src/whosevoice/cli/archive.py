"""Archives: `index`, `search` and `unindex`."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

import whosevoice
from whosevoice.cli import options, wording
from whosevoice.cli.output import present, progress_bar

if TYPE_CHECKING:
    from whosevoice import Failure, Hit

app = options.Group()

_archive = click.option("--archive", required=True, metavar="PATH", help="The archive: one file, which `index` makes.")
_system = options.a_system(help="Default: $WHOSEVOICE_SYSTEM, or the archive's own, or campplus.")


@app.command()
@options.files
@_archive
@_system
@options.picking_a_source
@options.cluster
@click.option("--resume", hidden=True, expose_value=False)
@options.hardware
def index(as_json: bool, **given: Any) -> None:
    """Add recordings to an archive for `search`. Run it again to resume, or to take in what has changed."""
    with progress_bar() as progress:
        present(whosevoice.index_each(progress=progress, **given), as_json, wording.indexed)


@app.command()
@options.a_file("file")
@_archive
@options.count("--top", "List the N likeliest talkers. Default: 20, and every other match.")
@_system
@options.false_accept
@options.picking
@options.device
def search(as_json: bool, **given: Any) -> None:
    """Rank the recordings and times in an archive at which a file's voice talks."""

    def lines() -> Iterator["Hit | str | Failure"]:
        try:
            hits = whosevoice.search(**given)
        except whosevoice.FileError as error:
            yield whosevoice.Failure(error.file, error.cause)
            return
        talkers = groupby(hits, lambda hit: (hit.path, hit.talker, hit.started))
        yield from hits if as_json else (wording.hits(list(own)) for _, own in talkers)

    present(lines(), as_json, str)


@app.command()
@click.argument("files", nargs=-1, metavar="[FILE]...", help="Indexed files, or their folders.")
@_archive
@options.flag("--missing", "Drop only the files that no longer exist.")
def unindex(files: Sequence[str], archive: str, missing: bool, as_json: bool) -> None:
    """Erase files and their voices from an archive. The recordings are not touched."""
    if not (files or missing):
        raise click.UsageError("give at least one FILE, or --missing")
    dropped = whosevoice.unindex(*files, archive=archive, missing=missing)
    present([{"file": path} for path in dropped], as_json, "Dropped {file}".format_map)
