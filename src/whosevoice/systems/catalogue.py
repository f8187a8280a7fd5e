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
}


@dataclass(frozen=True)
class SystemSummary:
    name: str
    summary: str


def list_systems() -> list[SystemSummary]:
    return [SystemSummary(name, entry.summary) for name, entry in SYSTEMS.items()]
