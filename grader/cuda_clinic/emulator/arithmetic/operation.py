"""What an arithmetic instruction is to the executor, and the table from opcodes to their builders."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Operation:
    """A pure function of an instruction's source operands, for many lanes at once.

    `apply` takes one 1-D array for each of `sources`, of that dtype and of length n or 1. It returns an array of the
    dtype in `results`, or a tuple of them when there are several. It never writes to an argument, but may return one
    or a view of one. Call it under `np.errstate(all="ignore")`.

    Predicates are bool, f16 is float16, bf16 is uint16, and packed pairs are uint32. A register that is wider than
    its operand's dtype is cut down on the way in, and extended by the dtype's signedness on the way out.
    The carry flag is an extra last bool source if `reads_carry`, and an extra last bool result if `writes_carry`.
    """

    sources: tuple[np.dtype, ...]
    results: tuple[np.dtype, ...]
    apply: Callable[..., Any]
    reads_carry: bool = False
    writes_carry: bool = False


PRED, U8, U16, U32, U64, S32, S64, F32, F64 = map(np.dtype, ("?", "u1", "u2", "u4", "u8", "i4", "i8", "f4", "f8"))

DTYPES: dict[str, np.dtype] = {
    **{f"{kind}{8 * size}": np.dtype(f"{code}{size}") for kind, code in ("bu", "uu", "si") for size in (1, 2, 4, 8)},
    **dict.fromkeys(("f16x2", "bf16x2", "tf32", "s16x2", "u16x2"), U32),
    **dict.fromkeys(("bf16", "e4m3x2", "e5m2x2"), U16),
    **{"pred": PRED, "f16": np.dtype("f2"), "f32": F32, "f64": F64},
}
SIGNED = "s16 s32 s64"
INTEGERS = f"{SIGNED} u16 u32 u64"
BITS = "b16 b32 b64"
HALVES = "f16 bf16 f16x2 bf16x2"
FLOATS = f"f32 f64 {HALVES}"


@dataclass(frozen=True)
class Form:
    """An instruction without its operands. The modifiers are split into types and the rest."""

    opcode: str
    types: tuple[str, ...]
    flags: tuple[str, ...]
    paired: bool = False

    @property
    def type(self) -> str:
        return self.types[-1]

    @property
    def dtype(self) -> np.dtype:
        return DTYPES[self.type]

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    def choice(self, options: Container[str], default: str = "") -> str:
        return next((flag for flag in self.flags if flag in options), default)

    def uniform(self, count: int, apply: Callable[..., np.ndarray]) -> Operation:
        """An operation whose `count` sources and whose result all have the instruction's type."""
        return Operation((self.dtype,) * count, (self.dtype,), apply)


Builder = Callable[[Form], Operation | None]


@dataclass(frozen=True)
class _Entry:
    types: frozenset[str]
    type_count: int
    flags: frozenset[str]
    build: Builder


_TABLE: dict[str, list[_Entry]] = {}


def provides(opcodes: str, types: str, flags: str = "", type_count: int = 1) -> Callable[[Builder], Builder]:
    """Register a builder. It sees only forms made of these words, so an unknown modifier is never ignored."""

    def register(builder: Builder) -> Builder:
        entry = _Entry(frozenset(types.split()), type_count, frozenset(flags.split()), builder)
        for opcode in opcodes.split():
            _TABLE.setdefault(opcode, []).append(entry)
        return builder

    return register


def build(form: Form) -> Operation | None:
    for entry in _TABLE.get(form.opcode, ()):
        fits = len(form.types) == entry.type_count and entry.types >= {*form.types} and entry.flags >= {*form.flags}
        if fits and (operation := entry.build(form)):
            return operation
    return None


def halves(packed: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high half of 32-bit words."""
    return packed.astype(U16).view(dtype), (packed >> 16).astype(U16).view(dtype)


def join(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return low.view(U16) | high.view(U16).astype(U32) << 16


def on_pairs(single: Operation) -> Operation:
    """An operation on 16-bit values, applied to both halves of words. Predicates are shared by the two."""

    def apply(*sources: np.ndarray) -> np.ndarray:
        low, high = split_sources(single, sources)
        return join(single.apply(*low), single.apply(*high))

    return Operation(paired_sources(single), (U32,), apply)


def paired_sources(single: Operation) -> tuple[np.dtype, ...]:
    return tuple(PRED if dtype == PRED else U32 for dtype in single.sources)


def split_sources(single: Operation, sources: tuple[np.ndarray, ...]) -> Iterator[tuple[np.ndarray, ...]]:
    """The sources for the low halves, and then those for the high halves."""
    pairs = ((x, x) if dtype == PRED else halves(x, dtype) for x, dtype in zip(sources, single.sources, strict=True))
    return zip(*pairs, strict=True)


def by_halves(form: Form) -> Operation | None:
    """The builder for a packed type: the same instruction on the type of one half, twice."""
    single = build(replace(form, types=(form.type.removesuffix("x2"),)))
    return on_pairs(single) if single else None


def saturate(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert integers, clamping to the range of `dtype`."""
    source, target = np.iinfo(values.dtype), np.iinfo(dtype)
    return np.clip(values, max(source.min, target.min), min(source.max, target.max)).astype(dtype)
