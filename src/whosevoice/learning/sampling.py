"""Fewer rows that stand for all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def thin(rows: NDArray[Any], limit: int) -> NDArray[Any]:
    """At most `limit` rows, evenly spaced."""
    return rows if len(rows) <= limit else rows[np.arange(limit) * len(rows) // limit]
