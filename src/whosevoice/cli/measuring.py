"""For research and tuning: `embed`, `features`, `score`, `evaluate`, `calibrate`, `train` and `systems`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import whosevoice
from whosevoice.cli import options, wording
from whosevoice.cli.diarization import show_errors
from whosevoice.cli.output import present, present_table, progress_bar, say, write_json

if TYPE_CHECKING:
    from whosevoice.api.inputs import PickOptions

app = typer.Typer()

_Output = Annotated[str, Option("--output", "-o", metavar="OUT", help="The file to write.")]
_Folder = Annotated[str, Option("--output", "-o", metavar="FOLDER", help="A new folder, to give as --system.")]
_Data = Annotated[
    str,
    Option("--data", metavar="CSV|FOLDER", help="A table of speaker,path[,session], or a subfolder for each speaker."),
]
_Norm = Annotated[str | None, Option(metavar="METHOD", help="Normalise scores: z, t, zt, adaptive-t or s.")]
_Reduce = Annotated[
    str | None, Option(metavar="CHAIN", help="For a classifier: steps such as select:4,edit,condense,vq:32,pca:8,lda.")
]


@app.command()
@options.picking
def embed(
    pick: "PickOptions",
    files: options.Files,
    output: _Output,
    system: options.System = None,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Write one vector for each file to an .npz file, keyed by its path as given."""
    with progress_bar() as progress:
        present(whosevoice.embed_each(files, output, system=system, jobs=jobs, progress=progress, **pick), as_json)
    if not as_json:
        say(f"Wrote {output}")


@app.command()
@options.picking
def features(
    pick: "PickOptions",
    file: options.File,
    kind: Annotated[
        str, Option("--kind", metavar="KIND", help="mfcc, pitch, or from G.729: fields, lsf, lpc or lpcc.")
    ],
    output: _Output,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="For mfcc: best (the default), paper, or plain cepstra.")
    ] = None,
    only_speech: Annotated[bool, Option("--only-speech", help="For mfcc: leave the pauses out.")] = False,
    gallery: options.UnusedGallery = None,
    system: Annotated[
        str | None, Option("--system", metavar="NAME", help="For --talker: as given to `diarize`.")
    ] = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Write a row of features for every 10 ms to an .npy file."""
    rows = whosevoice.extract_features(
        file, kind, output, preset=preset, only_speech=only_speech, system=system, **pick
    )
    if as_json:
        write_json({"file": file, "kind": kind, "shape": rows.shape})
    else:
        say(f"Wrote {len(rows)} rows to {output}")


@app.command()
@options.picking
def score(
    pick: "PickOptions",
    trials: Annotated[str, Argument(metavar="TRIALS", help="A VoxCeleb or Kaldi trial list.")],
    output: _Output,
    enroll: Annotated[
        str | None, Option(metavar="CSV", help="The speakers that the list's first column names.")
    ] = None,
    system: options.System = None,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Score a trial list. Writes `first second llr`, one line a trial."""
    with progress_bar() as progress:
        results = whosevoice.score_each(trials, enroll, output, system=system, jobs=jobs, progress=progress, **pick)
        present(results, as_json)
    if not as_json:
        say(f"Wrote {output}")


@app.command()
def evaluate(
    scores: Annotated[str, Argument(metavar="SCORES|RTTMS", help="What `score` wrote, or an RTTM file or folder.")],
    key: Annotated[str, Option("--key", metavar="TRIALS|RTTMS", help="The labelled trial list, or the true turns.")],
    report: Annotated[str | None, Option(metavar="OUT.html", help="Also write DET and Tippett plots.")] = None,
    collar: Annotated[
        float, Option(metavar="SECONDS", help="For turns: not scored on each side of a true boundary.")
    ] = 0.25,
    skip_overlap: Annotated[bool, Option("--skip-overlap", help="For turns: do not score overtalk.")] = False,
    gallery: options.UnusedGallery = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Measure scores (EER, minDCF and Cllr, with intervals) or turns (DER and its parts)."""
    if whosevoice.holds_turns(key):
        if report is not None:
            raise typer.BadParameter("only scores have a report, not turns", param_hint="--report")
        show_errors(whosevoice.evaluate_turns(scores, key, collar, skip_overlap), as_json)
        return
    result = whosevoice.evaluate(scores, key, report)
    if as_json:
        write_json(result)
        return
    say(f"{result.targets:,} target and {result.non_targets:,} non-target trials, {result.speakers:,} speakers")
    rows: list[tuple[Any, ...]] = [
        ("EER", "{:.2%}", result.eer, *result.eer_interval),
        ("minDCF", "{:.3f}", result.min_dcf, *result.min_dcf_interval),
        ("Cllr", "{:.3f}", result.cllr, *result.cllr_interval),
        ("Least Cllr", "{:.3f}", result.min_cllr, *result.min_cllr_interval),
    ]
    header = ("Measure", "Value", "95% from", "to")
    present_table(rows, False, header, lambda row: (row[0], *map(row[1].format, row[2:])))


@app.command()
def calibrate(
    data: _Data,
    output: _Folder,
    system: options.System = None,
    norm: _Norm = None,
    reduce: _Reduce = None,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Fit a system's back end and likelihood ratios to your own recordings. --system A+B fuses A and B."""
    with progress_bar() as progress:
        result = whosevoice.calibrate(
            data, output, system=system, norm=norm, reduce=reduce, jobs=jobs, progress=progress
        )
    present([result], as_json, wording.saved_system)


@app.command()
def train(
    system: Annotated[str, Argument(metavar="SYSTEM", help="A name from `systems`.")],
    data: _Data,
    output: _Folder,
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Steps of training for a network. Default: to suit the data.")
    ] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="For gmm-ubm and its kin: best or paper.")] = None,
    components: Annotated[int | None, Option(min=1, metavar="N", help="The size of their mixture.")] = None,
    norm: _Norm = None,
    reduce: _Reduce = None,
    gallery: options.UnusedGallery = None,
    device: options.Device = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Train a system on your own recordings. Networks need the extra `train`."""
    with progress_bar() as progress:
        result = whosevoice.train(
            system,
            data,
            output,
            steps=steps,
            preset=preset,
            components=components,
            norm=norm,
            reduce=reduce,
            jobs=jobs,
            progress=progress,
        )
    present([result], as_json, wording.saved_system)


@app.command()
def systems(
    gallery: options.UnusedGallery = None,
    system: options.UnusedSystem = None,
    as_json: options.Json = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """List the systems."""
    present_table(whosevoice.list_systems(), as_json, ("Name", "Summary"), lambda each: (each.name, each.summary))
