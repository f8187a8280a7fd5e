"""Integers out of byte arrays, for compiled loops. Callers check the bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from whosevoice.compiling import cached_njit

Octets = NDArray[np.uint8]

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
# The loops allocate nothing, so they do without reference counting, which is slow to compile.
_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

compiled: _Decorator = cached_njit(**_OPTIONS)
inner: _Decorator = njit(**_INNER)
"""Only for compiled callers, and cached as a part of them."""


def octets(data: bytes) -> Octets:
    """A read-only view. Every loop is given this one type, so that it is compiled only once."""
    return np.frombuffer(data, np.uint8)


@inner
def u8(data: Octets, at: int) -> np.int64:
    return np.int64(data[at])


@inner
def u16(data: Octets, at: int) -> np.int64:
    return np.int64(data[at]) << 8 | np.int64(data[at + 1])


@inner
def u32(data: Octets, at: int) -> int:
    return u16(data, at) << 16 | u16(data, at + 2)


@inner
def signed_step(new: int, old: int, n_bits: int) -> int:
    """The shortest way from one value of a wrapping counter to another."""
    half = 1 << (n_bits - 1)
    return ((new - old + half) & (2 * half - 1)) - half
