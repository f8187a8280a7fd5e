"""How the codec's loops are compiled.

They allocate nothing, so they do without reference counting, which would cost more than their arithmetic.
"""

from typing import Any

from numba import njit

from whosevoice.compiling import cached_njit

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_ORDERED: dict[str, Any] = _INNER | {"fastmath": {"contract"}}

# Called from Python. The others are called only from a kernel, and cached as a part of it.
kernel = cached_njit(**_OPTIONS)
routine = njit(**_INNER)
# Short enough to repeat wherever it is called.
step = njit(forceinline=True, **_INNER)
# Adds in the order written.
ordered_routine = njit(**_ORDERED)
