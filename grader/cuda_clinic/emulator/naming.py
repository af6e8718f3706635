"""The words that findings use for memory, streams and compiled symbols."""

import ctypes
import re
from functools import cache

import numpy as np

from cuda_clinic.emulator.memory import Allocation


class Names:
    """The student's own names for things. It is asked only when a finding needs one, so a subclass may be slow."""

    def allocation(self, allocation: Allocation) -> str:
        """An expression such as "d_image" or "planes[2]", or nothing. It may also set `allocation.dtype`."""
        return allocation.name

    def host(self, address: int) -> str:
        """What holds a host address, such as "the NumPy array `image`", or nothing."""
        return ""

    def stream(self, number: int) -> str:
        """A phrase for the stream with an id, such as "stream `second`"."""
        return f"stream {number}" if number else "the default stream"


def on_line(line: int | None) -> str:
    return f" on line {line}" if line else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def title(names: Names, allocation: Allocation) -> str:
    """An allocation as the subject or object of a sentence."""
    name = names.allocation(allocation) or allocation.name
    if name:
        return f"`{name}`"
    return f"the memory allocated{on_line(allocation.line)}" if allocation.line else "an unnamed allocation"


def element(names: Names, allocation: Allocation, offset: int, width: int) -> str:
    """The `width` bytes at an offset, such as `particles[3].mass`, or else a phrase that counts bytes."""
    name = names.allocation(allocation) or allocation.name
    dtype = allocation.dtype
    if name and dtype is not None and dtype.itemsize >= min(width, 2):
        index, rest = divmod(offset, dtype.itemsize)
        whose = " (as the dtype names that byte, not the kernel's struct)" if allocation.has_wrong_dtype else ""
        return f"`{name}[{_subscript(index, allocation.shape)}]{field_path(dtype, rest)}`{whose}"
    if name and offset % width == 0 and width > 1:
        return f"`{name}` at byte {offset:,}"
    return f"byte {offset:,} of {title(names, allocation)}"


def _subscript(index: int, shape: tuple[int, ...]) -> str:
    if len(shape) > 1 and 0 <= index < np.prod(shape):
        return ", ".join(str(part) for part in np.unravel_index(index, shape))
    return str(index)


def field_path(dtype: np.dtype | None, offset: int) -> str:
    """The way to a byte inside one record, such as ".planes[2].data"; empty for padding or a plain number."""
    if dtype is None:
        return ""
    if dtype.subdtype:
        inner, shape = dtype.subdtype
        index, rest = divmod(offset, inner.itemsize)
        return f"[{_subscript(index, shape)}]{field_path(inner, rest)}"
    for name, (inner, start, *_) in (dtype.fields or {}).items():
        if start <= offset < start + inner.itemsize:
            return f".{name}{field_path(inner, offset - start)}"
    return ""


def sentence(text: str) -> str:
    return text[0].upper() + text[1:] + "."


@cache
def demangle(symbol: str) -> str:
    """A compiled symbol as C++ spells it: `void scale<float>(float*)`. Any other name comes back as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    library = ctypes.CDLL("libstdc++.so.6")
    library.__cxa_demangle.restype = ctypes.c_void_p
    text = library.__cxa_demangle(symbol.encode(), None, None, None)
    if not text:
        return symbol
    name = ctypes.string_at(text).decode()
    library.free(ctypes.c_void_p(text))
    return name


def source_name(symbol: str) -> str:
    """The bare identifier that the source gives a function or variable: `tile` for `_ZZ7reverseE4tile`."""
    name, removed = demangle(re.split(r"#|_?\$", symbol)[0] or symbol), 1
    while removed:
        name, removed = re.subn(r"<[^<>()]*>|\([^<>()]*\)( const)?", "", name)
    return re.split(r"::| ", name)[-1]
