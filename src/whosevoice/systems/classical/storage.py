"""Frozen dataclasses of arrays as `.npz` files and back, by their type hints. Field names are the stored format."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

from whosevoice.types import Floats

Coarse: TypeAlias = Annotated[Floats, "coarse"]
"""A large array that is stored in 8 bits, in steps of an eighth of each row's root mean square."""

_STEPS_IN_RMS = 8

Arrays: TypeAlias = Mapping[str, np.ndarray]


def flatten_field(owner: Any, field: str, name: str) -> Iterator[tuple[str, np.ndarray]]:
    return flatten(getattr(owner, field), name, _hints(type(owner))[field])


def rebuild_field(owner: type, field: str, name: str, arrays: Arrays) -> Any:
    return rebuild(_hints(owner)[field], name, arrays)


def flatten(value: Any, name: str, hint: Any = None) -> Iterator[tuple[str, np.ndarray]]:
    """Arrays under dotted names. None leaves no trace."""
    if is_dataclass(value):
        for field, own_hint in _hints(type(value)).items():
            yield from flatten(getattr(value, field), f"{name}.{field}", own_hint)
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from flatten(item, f"{name}.{index}")
    elif hint == Coarse:
        steps = np.sqrt(np.mean(value**2, tuple(range(1, value.ndim)), keepdims=True)) / _STEPS_IN_RMS + 1e-30
        yield name, np.rint(value / steps).clip(-127, 127).astype(np.int8)
        yield f"{name}:steps", steps.astype(np.float32)
    elif value is not None:
        is_double = isinstance(value, np.ndarray) and value.dtype == np.float64
        yield name, value.astype(np.float32) if is_double else np.asarray(value)


def rebuild(hint: Any, name: str, arrays: Arrays) -> Any:
    """Of `A | B`, an `A` is stored if anything is. `B` is then None, or a class with no fields."""
    if isinstance(hint, UnionType):
        first, second = get_args(hint)
        return rebuild(first, name, arrays) if _holds(arrays, name) else second()
    if is_dataclass(hint) and isinstance(hint, type):
        return hint(**{field: rebuild(own, f"{name}.{field}", arrays) for field, own in _hints(hint).items()})
    if get_origin(hint) is tuple:
        names = [f"{name}.{index}" for index in range(len(arrays))]
        return tuple(rebuild(get_args(hint)[0], each, arrays) for each in names if _holds(arrays, each))
    if hint == Coarse:
        return arrays[name] * arrays[f"{name}:steps"]
    return hint(arrays[name].item()) if hint in (bool, int, float, str) else arrays[name]


def _holds(arrays: Arrays, name: str) -> bool:
    return any(f"{each}.".startswith(f"{name}.") for each in arrays)


def checked(content: bytes) -> bytes:
    """Arrays are unpacked late, so damage is looked for now, while it can be put down to a folder."""
    if damaged := zipfile.ZipFile(io.BytesIO(content)).testzip():
        raise ValueError(f"{damaged} is damaged")
    return content


def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind)}
