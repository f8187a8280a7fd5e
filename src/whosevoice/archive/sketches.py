"""Voiceprints at one byte a dimension, to find the few among very many that are worth scoring exactly.

Scoring many voices is bound by the speed of memory, so a quarter of the bytes take a quarter of the time.
A sketch's cosine is off by about 0.001, which is a fiftieth of the spread of strangers' cosines.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from whosevoice.features.inference import Network
from whosevoice.scoring.backend import Backend
from whosevoice.scoring.quality import Quality
from whosevoice.systems.embedding import EmbeddingSystem
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence, Floats, Integers, Mask

_PRODUCT_GRAPH = bytes.fromhex(
    "08083a690a1a0a01610a0162120163220d4d61744d756c496e74656765723a00120870726f64756374735a140a0161120f0a0d08021209"
    "0a0208010a031201645a150a016212100a0e0803120a0a031201640a0312016e62140a0163120f0a0d080612090a0208010a0312016e42"
    "040a00100d"
)
"""ONNX for `c = MatMulInteger(uint8[1, d] a, int8[d, n] b)`. NumPy has no quick product of bytes, and importing
`onnx` to build this would take longer than a search."""

_LARGEST_CODE = 127
_LARGEST_PROBE_CODE = 63  # some processors add pairs of products in 16 bits, which a larger code could overflow
_VOICES_AT_ONCE = 1024


class Probe:
    """One recording, made ready for any number of `Sketches`."""

    def __init__(self, backend: Backend, evidence: Evidence) -> None:
        rounded, self.step = _quantise(backend.project([evidence]), _LARGEST_PROBE_CODE)
        self.codes = (rounded + _LARGEST_PROBE_CODE).astype(np.uint8)
        self.is_narrow, self.mixed_length = evidence.band == "narrowband", backend.mixed_length


@dataclass(frozen=True, eq=False)
class Sketches:
    """`codes` is [n_dimensions, n_voices]. A voiceprint is its codes times its step. The last three are its quality.

    A probe's codes are raised to be positive, which adds `offsets` to the products.
    """

    codes: NDArray[np.int8]
    steps: NDArray[np.float32]
    offsets: NDArray[np.float32]
    seconds: NDArray[np.float32]
    narrow: Mask
    measures: NDArray[np.float16]

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """Each has the voices on its last axis."""
        return self.codes, self.steps, self.offsets, self.seconds, self.narrow, self.measures

    def quality(self, places: Integers) -> Quality:
        return Quality(self.seconds[places], self.narrow[places], self.measures.T[places].astype(np.float32))

    def cosines(self, probe: Probe) -> Floats:
        cosines = np.subtract(_product().of(probe.codes, self.codes), self.offsets, dtype=np.float32)
        cosines *= self.steps
        cosines *= probe.step
        if probe.mixed_length != 1:
            cosines[self.narrow != probe.is_narrow] /= probe.mixed_length
        return cosines

    def patched(self, places: Sequence[int], new: "Sketches") -> "Sketches":
        """A copy with `new` at these places, which may lie past its end."""
        n_added = max(max(places) + 1 - len(self.steps), 0)
        arrays = [
            np.concatenate([each, np.zeros_like(each, shape=(*each.shape[:-1], n_added))], -1) for each in self.arrays
        ]
        for array, values in zip(arrays, new.arrays, strict=True):
            array[..., places] = values
        return Sketches(*arrays)


def backend_of(recogniser: Recogniser) -> Backend | None:
    """None unless the system scores by calibrated cosines, as sketches need."""
    system = recogniser.system
    return system.backend if isinstance(system, EmbeddingSystem) and recogniser.calibration else None


def sketch(backend: Backend, voices: Sequence[Sequence[Evidence]]) -> Sketches:
    def some(voices: Sequence[Sequence[Evidence]]) -> tuple[np.ndarray, ...]:
        (rounded, steps), quality = _quantise(backend.voiceprints(voices), _LARGEST_CODE), backend.quality(voices)
        offsets, seconds = np.array([_LARGEST_PROBE_CODE * rounded.sum(axis=1), quality.seconds], np.float32)
        codes = rounded.T.astype(np.int8, order="C")
        return codes, steps, offsets, seconds, quality.narrow, quality.measures.T.astype(np.float16)

    parts = (some(voices[start : start + _VOICES_AT_ONCE]) for start in range(0, len(voices), _VOICES_AT_ONCE))
    return Sketches(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


def _quantise(vectors: Floats, largest: int) -> tuple[Floats, Floats]:
    steps = (np.abs(vectors).max(axis=1).clip(1e-12) / largest).astype(np.float32)
    return np.rint(vectors / steps[:, None]), steps


class _ByteProduct(Network):
    def of(self, row: NDArray[np.uint8], matrix: NDArray[np.int8]) -> NDArray[np.int32]:
        return self._session.run(None, {"a": row, "b": matrix})[0][0]


@cache
def _product() -> _ByteProduct:
    return _ByteProduct(_PRODUCT_GRAPH, "the product of sketches", stays_on_cpu=True)
