"""Arrays kept on the disk, so that training data can be larger than memory."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from whosevoice.errors import file_errors
from whosevoice.types import Floats, Integers

_AT_ONCE = 200


class Spool:
    """Arrays of one width, written in turn and then read in any order. The file has no name, and goes with this."""

    def __init__(self, arrays: Iterable[Floats] = (), dtype: type = np.float32) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by the finaliser)
        weakref.finalize(self, self._file.close)
        self._dtype, self._ends = dtype, [0]
        self._shape: tuple[int, ...] = ()
        for array in arrays:
            self.append(array)

    def append(self, array: Floats) -> None:
        with file_errors(tempfile.gettempdir()):
            self._file.write(array.astype(self._dtype).tobytes())
            self._file.flush()
        self._ends.append(self._ends[-1] + len(array))
        self._shape = array.shape[1:]

    @cached_property
    def rows(self) -> Floats:
        """All the arrays' rows, mapped and not read."""
        shape = (self._ends[-1], *self._shape)
        return np.memmap(self._file, self._dtype, "r", shape=shape).view(np.ndarray) if shape[0] else np.empty(shape)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int | np.integer) -> Floats:
        return self.rows[self._ends[index] : self._ends[index + 1]].astype(np.float32)

    def __iter__(self) -> Iterator[Floats]:
        return map(self.__getitem__, range(len(self)))

    def stack(self, indices: Integers) -> Floats:
        """For arrays of one shape."""
        return np.array([self[at] for at in indices])

    def batches(self) -> Iterator[Floats]:
        return (self.stack(np.arange(at, min(at + _AT_ONCE, len(self)))) for at in range(0, len(self), _AT_ONCE))

    def sample(self, at_most: int) -> Floats:
        """Rows from all over."""
        return self.rows[:: len(self.rows) // at_most + 1].astype(np.float32)
