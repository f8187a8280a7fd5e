"""Fits the prediction of the upper filterbank bins from the telephone band."""

from collections.abc import Iterable

import numpy as np

from whosevoice.features import filterbank
from whosevoice.features.extension import KEPT_BINS, normalise, predictors
from whosevoice.training.corpus import over_telephone, without_pauses
from whosevoice.types import Floats

_RIDGE = 10


def fit_extension(recordings: Iterable[Floats]) -> Floats:
    """Ridge regression from each wideband recording's telephone copy to its own upper bins."""
    rng = np.random.default_rng(0)
    inputs, outputs = [], []
    for samples in map(without_pauses, recordings):
        narrow = filterbank.energies(over_telephone(samples, rng).samples(filterbank.RATE))
        wide = filterbank.energies(samples)[: len(narrow)]
        inputs.append(predictors(normalise(np.log(narrow[: len(wide)] + 1e-13))))
        outputs.append(normalise(np.log(wide + 1e-13))[:, KEPT_BINS:])
    x, y = np.vstack(inputs, dtype=np.float64), np.vstack(outputs)
    return np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ y).astype(np.float32)
