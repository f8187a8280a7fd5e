"""The demo, on synthetic voices that ship in the wheel."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from whosevoice.api.results import Enrolment, Identification
from whosevoice.api.voices import Voices

SAMPLES = Path(__file__).parents[1] / "samples"

_ENROLLED = {"Voice A": "voice-a.opus", "Voice B": "voice-b.opus"}
_QUESTIONED = ("message-a.opus", "call-b.g729", "message-c.opus")


def demo(system: str | os.PathLike[str] | None = None, jobs: int | None = None) -> list[Enrolment | Identification]:
    """Enrols two voices in a throwaway gallery, then identifies a message, a G.729 call and a stranger."""
    results: list[Enrolment | Identification] = []
    with tempfile.TemporaryDirectory() as folder, Voices(Path(folder, "demo.db"), system, jobs=jobs) as voices:
        for name, file in _ENROLLED.items():
            results += voices.enroll(name, SAMPLES / file)
        results += voices.identify(*(SAMPLES / file for file in _QUESTIONED))
    return [replace(result, file=Path(result.file).name) for result in results]
