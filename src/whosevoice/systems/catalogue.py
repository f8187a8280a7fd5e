"""The systems by name. Each is one module with a `load`, imported only when it is used."""

from dataclasses import dataclass
from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    summary: str


SYSTEMS = {
    "campplus": Entry("pretrained", "Pretrained CAM++ from the hub: the most accurate, and the default"),
    "compact": Entry("network", "Our own small network on audio; needs no download"),
    "coded": Entry("network", "Our own small network on G.729 parameters, with no speech synthesis; the fastest"),
    "dtw": Entry("dtw", "Pass phrases, matched by time warping on G.729's envelope, pitch and gains"),
    "dtw-lsf": Entry("dtw", "Pass phrases on G.729's LSF, LPC and LPCC alone; less accurate than dtw"),
    "dtw-fields": Entry("dtw", "Pass phrases on seven raw G.729 fields; far less accurate than dtw"),
    "coded-gmm": Entry("coded_gmm", "A 64-component Gaussian mixture on the features of dtw, for any wording"),
}

PHRASE_SYSTEMS = tuple(name for name, entry in SYSTEMS.items() if entry.module == "dtw")
"""These know a speaker only by the words that were enrolled."""


@dataclass(frozen=True)
class SystemSummary:
    name: str
    summary: str


def list_systems() -> list[SystemSummary]:
    return [SystemSummary(name, entry.summary) for name, entry in SYSTEMS.items()]
