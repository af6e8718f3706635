"""What the compiler recorded about a program's host code: its lines, variables and types.

Addresses count from the start of the library, and lines count through the program's listing.
"""

import functools
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

VOID = 0  # the key of the type that has no entry


@dataclass(frozen=True)
class Member:
    name: str  # empty for a base class or an anonymous struct
    offset: int
    type: int


@dataclass(frozen=True)
class Type:
    kind: Literal["number", "pointer", "reference", "array", "struct", "other"]
    size: int = 0
    name: str = ""  # for a number, its NumPy type
    target: int = VOID  # what it points to, or holds several of
    members: tuple[Member, ...] = ()
    is_library: bool = False  # a class whose members mean nothing to the student, such as std::vector


@dataclass(frozen=True)
class Variable:
    name: str
    type: int
    place: int  # its address if it is static, and otherwise its distance from the frame's base
    line: int = 0
    # An array whose length is not constant: `place` holds its address, and `type` is that of its innermost elements.
    last_indices: tuple[int, ...] = ()  # where in the frame each dimension's last index is kept
    fixed_length: int = 1  # the product of its constant dimensions


@dataclass(frozen=True)
class Function:
    name: str
    start: int
    stop: int
    parameters: tuple[int, ...] = ()  # their types
    variables: tuple[Variable, ...] = ()


@dataclass
class DebugInfo:
    line_starts: list[int] = field(default_factory=list)  # in order
    lines: list[int] = field(default_factory=list)  # for the code from each start on; 0 if it is not the student's
    functions: list[Function] = field(default_factory=list)  # in order
    statics: list[Variable] = field(default_factory=list)
    types: dict[int, Type] = field(default_factory=dict)
    cuda_structs: dict[str, int] = field(default_factory=dict)  # the types of CUDA's own structs, by name

    def line(self, address: int) -> int | None:
        index = bisect_right(self.line_starts, address) - 1
        return (self.lines[index] or None) if index >= 0 else None

    def function(self, address: int) -> Function | None:
        index = bisect_right(self.functions, address, key=lambda function: function.start) - 1
        return self.functions[index] if index >= 0 and address < self.functions[index].stop else None

    def lines_in(self, function: Function) -> int:
        """How many different lines a function's code comes from."""
        first, last = (bisect_right(self.line_starts, end - 1) for end in (function.start, function.stop))
        return len(set(self.lines[first:last]))

    def type(self, key: int) -> Type:
        return self.types.get(key) or Type("other")

    def stars(self, key: int) -> int:
        kind = self.type(key)
        return 1 + self.stars(kind.target) if kind.kind in ("pointer", "reference") else 0

    def fields(self, key: int) -> list[Member]:
        """A struct's members, with those of its base classes."""
        found = []
        for member in self.type(key).members:
            inner = [member] if member.name else self.fields(member.type)
            shift = 0 if member.name else member.offset
            found += [Member(each.name, each.offset + shift, each.type) for each in inner]
        return found

    @functools.cached_property
    def _dtypes(self) -> dict[int, np.dtype | None]:
        return {}

    def dtype(self, key: int) -> np.dtype | None:
        """None for a type with no size."""
        if key not in self._dtypes:
            self._dtypes[key] = self._dtype(key) if 0 < self.type(key).size < 1 << 31 else None
        return self._dtypes[key]

    def _dtype(self, key: int) -> np.dtype:
        kind = self.type(key)
        if kind.kind == "number":
            return np.dtype(kind.name)
        if kind.kind in ("pointer", "reference"):
            return np.dtype(np.uint64)
        if kind.kind == "array" and (item := self.dtype(kind.target)) is not None:
            return np.dtype((item.base, (kind.size // item.itemsize, *item.shape)))
        members = {each.name: each for each in self.fields(key) if self.dtype(each.type) is not None}
        if not members:
            return np.dtype(f"V{kind.size}")
        formats = [self.dtype(each.type) for each in members.values()]
        offsets = [each.offset for each in members.values()]
        return np.dtype({"names": list(members), "formats": formats, "offsets": offsets, "itemsize": kind.size})

    def elements(self, key: int, nbytes: int) -> tuple[np.dtype | None, tuple[int, ...]]:
        """The dtype and shape of some bytes that hold values of a type; None if they cannot."""
        dtype = self.dtype(key)
        if dtype is None or nbytes % dtype.itemsize:
            return None, ()
        count = nbytes // dtype.itemsize
        return dtype.base, dtype.shape if count == 1 and dtype.shape else (count, *dtype.shape)

    def path(self, key: int, offset: int) -> tuple[str, int]:
        """The way to the pointer or number at an offset in a value, such as ".planes[2]", and its type."""
        kind = self.type(key)
        if kind.kind == "array" and (size := self.type(kind.target).size):
            rest, found = self.path(kind.target, offset % size)
            return f"[{offset // size}]{rest}", found
        for member in self.fields(key):
            if member.offset <= offset < member.offset + self.type(member.type).size:
                rest, found = self.path(member.type, offset - member.offset)
                return ("" if kind.is_library else f".{member.name}") + rest, found
        return "", key
