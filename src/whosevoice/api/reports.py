"""A comparison of two recordings, as a page that stands on its own."""

import hashlib
import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from importlib.metadata import version
from pathlib import PurePath

from whosevoice.api.comparison import System, compare
from whosevoice.api.inputs import EVERYTHING, Pick
from whosevoice.api.presentation import evidence_in_words, times_likelier
from whosevoice.api.results import Verdict
from whosevoice.diarization.names import as_line
from whosevoice.errors import FileError, file_errors
from whosevoice.features.inference import WEIGHTS
from whosevoice.media import sources
from whosevoice.scoring.decisions import FALSE_ACCEPT
from whosevoice.systems import registry
from whosevoice.systems.catalogue import PHRASE_SYSTEMS
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import MIN_SPEECH_SECONDS

_FINDINGS = {
    "same": "Same voice",
    "different": "Different voices",
    "inconclusive": "Cannot tell",
    "too-little-speech": "Too little speech",
    None: "No decision",
}
_BANDS = {"wideband": "Wideband", "narrowband": "Narrowband, as on a telephone", None: "Not judged"}
_LIMITS = (
    "The likelihood ratio is not the probability that the speakers are one person. That also depends on how likely"
    " it was beforehand, and on all other evidence.",
    "The ratio allows for what the recordings show of their language and channel. If both share an unusual one that"
    " does not show, it is too high for strangers. Adapt or calibrate the system on recordings like these before"
    " relying on it, above all in forensic work.",
    "Relatives and others with unusually similar voices are not the strangers against whom the ratio is measured.",
    "A voice match does not detect replayed, edited or cloned speech.",
    "This is the output of a program, and no person has checked it.",
)
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Voice comparison: {finding}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ font-size: 1.15rem; margin: 1.8rem 0 .4rem }} table {{ border-collapse: collapse; width: 100% }}
th, td {{ text-align: left; vertical-align: top; padding: .35rem .8rem .35rem 0; border-top: 1px solid #d5dae1 }}
th {{ width: 30%; font-weight: 500; color: #525d6c }} td {{ overflow-wrap: anywhere; unicode-bidi: plaintext }}
</style>
<h1>Voice comparison: {finding}</h1>
<p>{meaning}</p>
{tables}
<h2>Limits</h2>
<ul>{limits}</ul>
</html>
"""


@dataclass(frozen=True)
class Report:
    """`finding` and `meaning` are the verdict in words. `html` needs no other file, and holds no sound."""

    verdict: Verdict
    finding: str
    meaning: str
    html: str


def report(
    first: str | os.PathLike[str] | bytes,
    second: str | os.PathLike[str] | bytes,
    *,
    names: tuple[str, str] | None = None,
    system: System = None,
    false_accept: float = FALSE_ACCEPT,
    picks: tuple[Pick, Pick] = (EVERYTHING, EVERYTHING),
    jobs: int | None = None,
) -> Report:
    """`compare`, with all that a reader needs to weigh its answer. `names` are what to call the two files."""
    files = (first, second)
    digests = [_sha256(each) for each in files]
    verdict = compare(first, second, system=system, false_accept=false_accept, picks=picks, jobs=jobs)
    recogniser = registry.load(system)
    finding, meaning = _FINDINGS[verdict.decision], _meaning(verdict)
    if digests[0] == digests[1] and picks[0] == picks[1]:
        meaning += " Both sides are the very same sound, so this says nothing about a second recording."
    tables = [_table("Result", _result_rows(verdict, false_accept))]
    for side, title in enumerate(("First recording", "Second recording")):
        rows = [
            ("File", names[side] if names else sources.name_of(files[side])),
            ("SHA-256", digests[side]),
            ("Part used", _part(picks[side])),
            ("Speech found", f"{verdict.speech_seconds[side]:.1f} s"),
            ("Channel, judged from the signal", _BANDS[verdict.bands[side]]),
            ("Signal-to-noise ratio", "Not measured" if (snr := verdict.snr_db[side]) is None else f"{snr:.0f} dB"),
            ("Clipped samples", "Not measured" if (share := verdict.clipped[side]) is None else f"{share:.1%}"),
        ]
        tables.append(_table(title, rows))
    tables.append(_table("Method", _method_rows(recogniser)))
    limits = "".join(f"\n<li>{escape(each)}" for each in _LIMITS)
    html = _PAGE.format(finding=finding, meaning=escape(meaning), tables="\n".join(tables), limits=limits)
    return Report(verdict, finding, meaning, html)


def _sha256(file: str | os.PathLike[str] | bytes) -> str:
    name = sources.name_of(file)
    if not isinstance(file, bytes) and (name == sources.STANDARD_INPUT or sources.is_pipe(name)):
        raise FileError(name, "a report needs a saved file, not a pipe")
    with file_errors(name), sources.open_content(file).open() as binary:
        return hashlib.file_digest(binary, "sha256").hexdigest()  # type: ignore[call-overload]


def _meaning(verdict: Verdict) -> str:
    if verdict.decision == "too-little-speech":
        return f"Each recording needs at least {MIN_SPEECH_SECONDS} s of speech. Silence, noise and music do not count."
    if verdict.llr is None or verdict.llr_limits is None:
        return "This system has no calibration, so it gives no likelihood ratio."
    sides = ["one person spoke in both", "two similar-sounding people spoke"]
    likelier, rarer = sides if verdict.llr >= 0 else reversed(sides)
    sentences = [f"{evidence_in_words(verdict.llr, verdict.llr_limits)}."]
    if abs(verdict.llr) >= math.log(2):
        times = times_likelier(verdict.llr, verdict.llr_limits)
        sentences.append(f"What was heard is {times} times likelier if {likelier} than if {rarer}.")
    if not verdict.llr_limits[0] <= verdict.llr <= verdict.llr_limits[1]:
        sentences.append("The calibration has too few speakers to support a larger figure.")
    if verdict.reason:
        sentences.append(f"That is not enough for a decision: {verdict.reason}.")
    return " ".join(sentences)


def _result_rows(verdict: Verdict, false_accept: float) -> list[tuple[str, str]]:
    rows = [("Decision", _FINDINGS[verdict.decision])]
    if verdict.llr is not None and verdict.llr_limits:
        side = "for" if verdict.llr >= 0 else "against"
        rule = (
            f"“Same voice” needs an LLR of {verdict.threshold:+.3f}, which is set to accept at most"
            f" {100 * false_accept:g}% of strangers. “Different voices” needs evidence of at least 10 to 1 against."
        )
        rows += [
            ("Likelihood ratio", f"{times_likelier(verdict.llr, verdict.llr_limits)} to 1 {side} the same voice"),
            ("Its natural logarithm (LLR)", f"{verdict.llr:+.3f}"),
            ("Rule", rule),
        ]
    return rows


def _part(pick: Pick) -> str:
    parts = [
        pick.channel is not None and f"channel {pick.channel} (0 is the left)",
        pick.ssrc is not None and f"the RTP stream with SSRC {pick.ssrc}",
        pick.span and "{:g} to {:g} s".format(*pick.span),
        pick.talker and f"the clean speech of {pick.talker}",
        pick.talker and not pick.turns and "the talkers being numbered in the order in which they first talk",
        pick.turns and f"by the turns in {PurePath(pick.turns).name} (SHA-256 {_sha256(pick.turns)})",
    ]
    return ", ".join(part for part in parts if part) or "the whole recording"


def _method_rows(recogniser: Recogniser) -> list[tuple[str, str]]:
    return [
        ("System", PurePath(recogniser.name).name),
        ("Its fingerprint", recogniser.system.fingerprint),
        ("Calibration data", _calibration_data(recogniser)),
        ("Program", f"whosevoice {version('whosevoice')}"),
        ("Made", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"),
    ]


def _calibration_data(recogniser: Recogniser) -> str:
    if recogniser.calibration is None:
        return "None"
    manifest = WEIGHTS / recogniser.kind / registry.MANIFEST
    if not manifest.is_file() or json.loads(manifest.read_bytes())["calibration"] != recogniser.calibration.to_json():
        return "Not the data that whosevoice ships with. Whoever calibrated this system must describe it."
    adapted = f" It was adapted to {len(recogniser.reference)} voices of the user's." if recogniser.reference else ""
    if recogniser.kind in PHRASE_SYSTEMS:
        return f"30 speakers of Arabic who say one phrase, as recorded and through simulated distortions.{adapted}"
    return (
        "52 readers of English audiobooks (LibriSpeech), 64 speakers of Malayalam and 30 of Arabic, as recorded, in"
        f" simulated telephone copies and through simulated distortions.{adapted}"
    )


def _table(title: str, rows: Iterable[tuple[str, str]]) -> str:
    cells = "".join(f"\n<tr><th>{label}<td>{escape(as_line(value))}" for label, value in rows)
    return f"<h2>{title}</h2>\n<table>{cells}</table>"
