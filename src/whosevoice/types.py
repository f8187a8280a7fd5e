"""Plain types that several rooms share."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Integers: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]

Band: TypeAlias = Literal["wideband", "narrowband"]

FRAMES_PER_SECOND = 100
