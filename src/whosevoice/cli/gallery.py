"""`gallery list`, `rename`, `remove`, `export` and `import`."""

from typing import Annotated

import typer
from typer import Argument

import whosevoice
from whosevoice.cli import options
from whosevoice.cli.output import harmless, present_table, say, write_json

app = typer.Typer(help="List, rename, remove, export or import enrolled people.", no_args_is_help=True)

_SomeNames = Annotated[list[str] | None, Argument(metavar="[NAME]...", help="Default: everyone.")]


@app.command("list")
def list_speakers(
    gallery: options.GalleryPath = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Show who is enrolled."""
    with whosevoice.Gallery(gallery) as people:
        speakers, tied_to = people.speakers(), people.tied_to
    present_table(
        speakers,
        as_json,
        ("Speaker", "Recordings", "Speech"),
        lambda each: (each.speaker, each.recordings, f"{each.speech_seconds:.0f} s"),
    )
    if not speakers:
        typer.echo(harmless(f"Nobody is enrolled in {people.path}."), err=True)
    if tied_to:
        typer.echo(harmless(f"This gallery is voiceprint-only: it keeps no audio, and is tied to {tied_to}."), err=True)


@app.command()
def rename(
    name: str,
    new_name: str,
    gallery: options.GalleryPath = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Change a person's name."""
    with whosevoice.Gallery(gallery) as people:
        people.rename(name, new_name)
    _report(as_json, f"Renamed {name} to {new_name}", speaker=new_name, was=name)


@app.command()
def remove(
    names: Annotated[list[str], Argument(metavar="NAME...")],
    gallery: options.GalleryPath = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Erase people's names, sound and voiceprints."""
    with whosevoice.Gallery(gallery) as people:
        people.remove(*names)
    for name in names:
        _report(as_json, f"Removed {name}", speaker=name)


@app.command()
def export(
    file: Annotated[str, Argument(metavar="FILE", help="The new gallery file to write.")],
    names: _SomeNames = None,
    gallery: options.GalleryPath = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Copy people to a new gallery file."""
    with whosevoice.Gallery(gallery) as people:
        n_copied = people.export(file, *names or ())
    _report(as_json, f"Exported {n_copied} recordings to {file}", file=file, recordings=n_copied)


@app.command("import")
def import_from(
    file: Annotated[str, Argument(metavar="FILE", help="An export, or any other gallery file.")],
    names: _SomeNames = None,
    gallery: options.GalleryPath = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Add people from another gallery file."""
    with whosevoice.Gallery(gallery) as people:
        n_copied = people.import_from(file, *names or ())
    _report(as_json, f"Imported {n_copied} new recordings from {file}", file=file, recordings=n_copied)


def _report(as_json: bool, line: str, **fields: object) -> None:
    if as_json:
        write_json(fields)
    else:
        say(line)
