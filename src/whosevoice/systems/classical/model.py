"""What a classical system is made of, and the background speakers that several of them share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from whosevoice.features.passages import Passage
from whosevoice.systems.classical.storage import Coarse
from whosevoice.types import Floats, Integers

Enrolled: TypeAlias = Sequence[Sequence[Floats]]
"""For each speaker, what the ear made of each recording."""


class Ear(Protocol):
    def summarise(self, passage: Passage) -> Floats: ...

    def merge(self, parts: Sequence[Floats]) -> Floats: ...


class Model(Protocol):
    """A frozen dataclass for one band. Each field is stored in a file of its name."""

    @property
    def ear(self) -> Ear: ...

    def enrol(self, enrolled: Enrolled) -> Any: ...

    def prepare(self, probes: Sequence[Floats]) -> Iterable[Any]:
        """The work on each probe that all its trials share."""

    def compare(self, voiceprints: Any, prepared: Sequence[Any]) -> Floats:
        """[n_probes, n_speakers]"""


class ModelWithCohort(Model, Protocol):
    def cohort(self) -> tuple[Sequence[Floats], Integers]:
        """Background recordings as the ear gives them, and their speakers."""


@dataclass(frozen=True, eq=False)
class Strangers:
    """Background recordings' statistics. Offsets are divided by their usual size, so that 8 bits suit them all."""

    counts: Floats
    offsets: Coarse
    speakers: Integers

    @classmethod
    def of(cls, statistics: Floats, speakers: Integers) -> Self:
        counts = statistics[..., 0].astype(np.float16)
        return cls(counts, statistics[..., 1:] / _usual_sizes(counts), speakers)

    def statistics(self) -> Floats:
        return np.concatenate([self.counts[..., None], self.offsets * _usual_sizes(self.counts)], axis=2)


class AmongStrangers:
    """The cohort of a model whose ear gives statistics."""

    strangers: Strangers

    def cohort(self) -> tuple[Sequence[Floats], Integers]:
        return list(self.strangers.statistics()), self.strangers.speakers


def _usual_sizes(counts: Floats) -> Floats:
    return np.sqrt(counts[..., None].astype(np.float32) + 1)
