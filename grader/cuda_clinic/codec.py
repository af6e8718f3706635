"""Dataclasses and NumPy arrays to JSON and back.

A worker runs untrusted code, so what it sends is never unpickled: it is rebuilt from the type annotations of the
class that the reader expects, and anything else is refused.
"""

import base64
import dataclasses
import functools
import io
import json
import types
import typing
import zlib
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from cuda_clinic.errors import ClinicError

T = TypeVar("T")
MAX_ARRAY_BYTES = 256 << 20
_MALFORMED = (ValueError, TypeError, KeyError, EOFError, RecursionError, MemoryError, zlib.error)


class DecodeError(ValueError):
    """The text is not what its reader expects."""


def dumps(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def loads(kind: type[T], text: str | bytes) -> T:
    try:
        return _rebuild(kind, json.loads(text))
    except _MALFORMED as error:
        raise DecodeError(f"not a valid {kind.__name__}: {error}") from error


def read_stored(kind: type[T], path: Path, newest: int) -> T | None:
    """A file of ours that has a `format` number; None when there is none. Raises DecodeError if it is damaged."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    try:
        is_newer = json.loads(content)["format"] > newest  # asked first, since a newer file may hold anything
    except _MALFORMED as error:
        raise DecodeError(f"not a valid {kind.__name__}: {error}") from error
    if is_newer:
        raise ClinicError(f"{path} was written by a newer CUDA Clinic. Upgrade this one.")
    return loads(kind, content)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return base64.b64encode(zlib.compress(file.getvalue(), 1)).decode()
    if isinstance(value, np.generic):
        return value.item()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"{type(value).__name__} is not plain data")


@functools.cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _expect(value: Any, kind: type | tuple[type, ...]) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"unexpected {type(value).__name__}")
    return value


def _rebuild(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        (inner,) = (argument for argument in arguments if argument is not types.NoneType)
        return None if value is None else _rebuild(inner, value)
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"{value!r:.40} is not one of {arguments}")
        return value
    if origin is dict:
        return {key: _rebuild(arguments[1], item) for key, item in _expect(value, dict).items()}
    if origin in (list, tuple):
        repeated = origin is list or arguments[-1] is ...
        kinds = arguments[:1] * len(_expect(value, list)) if repeated else arguments
        return origin(_rebuild(inner, item) for inner, item in zip(kinds, value, strict=True))
    if kind is np.ndarray:
        content = zlib.decompressobj().decompress(base64.b64decode(value), MAX_ARRAY_BYTES)
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _hints(kind)
        return kind(**{name: _rebuild(hints[name], item) for name, item in _expect(value, dict).items()})
    if kind is str:  # a lone surrogate would break whatever prints or stores the text
        return _expect(value, str).encode(errors="replace").decode()
    return _expect(value, (int, float) if kind is float else kind)
