"""Integer arithmetic. It wraps around unless an instruction says `sat`."""

from collections.abc import Callable

import numpy as np

from cuda_clinic.emulator.arithmetic.operation import (
    INTEGERS,
    PRED,
    S32,
    S64,
    SIGNED,
    U64,
    Form,
    Operation,
    by_halves,
    provides,
    saturate,
)

_Binary = Callable[[np.ndarray, np.ndarray], np.ndarray]
_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.absolute,
    "neg": np.negative,
}
_WORDS = "s32 u32 s64 u64"


@provides("add sub min max", INTEGERS)
@provides("abs neg", SIGNED)
def _plain(form: Form) -> Operation:
    ufunc = _UFUNCS[form.opcode]
    return form.uniform(ufunc.nin, ufunc)


provides("add min max", "s16x2 u16x2", "relu")(by_halves)


@provides("min max", "s16 s32", "relu")
def _rectified(form: Form) -> Operation:
    ufunc = _UFUNCS[form.opcode]
    return form.uniform(2, lambda a, b: np.maximum(ufunc(a, b), 0))


@provides("add sub", "s32", "sat")
def _saturating(form: Form) -> Operation:
    ufunc = _UFUNCS[form.opcode]
    return form.uniform(2, lambda a, b: saturate(ufunc(a, b, dtype=S64), S32))


@provides("sad", INTEGERS)
def _sum_of_difference(form: Form) -> Operation:
    return form.uniform(3, lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c)


@provides("mul mad", INTEGERS, "lo hi wide")
@provides("mul24 mad24", "s32 u32", "lo hi")
def _multiply(form: Form) -> Operation | None:
    if len(form.flags) != 1 or ("wide" in form and form.bits == 64):
        return None
    product = _product(form)
    result = _doubled(form.dtype) if "wide" in form else form.dtype
    if form.opcode.startswith("mul"):
        return Operation((form.dtype, form.dtype), (result,), product)
    return Operation((form.dtype, form.dtype, result), (result,), lambda a, b, c: product(a, b) + c)


@provides("mad mad24", "s32", "hi sat")
def _saturating_multiply_add(form: Form) -> Operation:
    product = _product(form)
    return form.uniform(3, lambda a, b, c: saturate(np.add(product(a, b), c, dtype=S64), S32))


def _product(form: Form) -> _Binary:
    dtype, bits = form.dtype, form.bits
    if form.opcode.endswith("24"):
        shift = 16 if "hi" in form else 0
        return lambda a, b: (np.multiply(a << 8 >> 8, b << 8 >> 8, dtype=S64) >> shift).astype(dtype)
    if "lo" in form:
        return np.multiply
    if bits == 64:
        return _high_product_64
    wide = _doubled(dtype)
    if "wide" in form:
        return lambda a, b: np.multiply(a, b, dtype=wide)
    return lambda a, b: (np.multiply(a, b, dtype=wide) >> bits).astype(dtype)


def _doubled(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")


def _high_product_64(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Long multiplication with 32-bit digits."""
    a_high, a_low = a.view(U64) >> 32, a.view(U64) & 0xFFFFFFFF
    b_high, b_low = b.view(U64) >> 32, b.view(U64) & 0xFFFFFFFF
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & 0xFFFFFFFF)
    high = (a_high * b_high + (first >> 32) + (second >> 32)).view(a.dtype)
    if a.dtype.kind == "u":
        return high
    # Read as unsigned, a negative factor is too large by 2**64, which added the other factor to the high word.
    return high - (a >> 63 & b) - (b >> 63 & a)


@provides("div rem", INTEGERS)
def _divide(form: Form) -> Operation:
    """Division rounds towards zero. PTX leaves division by zero open; the hardware sets every bit."""
    exact: _Binary = np.fmod if form.opcode == "rem" else np.floor_divide if form.dtype.kind == "u" else _quotient
    all_ones = ~np.zeros(1, form.dtype)

    def apply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        result = exact(a, b)
        return result if np.count_nonzero(b) == b.size else np.where(b == 0, all_ones, result)

    return form.uniform(2, apply)


def _quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b


@provides("add sub addc subc", _WORDS, "cc")
@provides("mad madc", _WORDS, "lo hi cc")
def _with_carry(form: Form) -> Operation:
    """A GPU subtracts by adding the complement, so the flag is set when nothing was borrowed.

    That shows only when `addc` follows `sub.cc`, as in the compiler's division of 128-bit integers.
    """
    reads, writes, subtracts = form.opcode.endswith("c"), "cc" in form, form.opcode.startswith("sub")
    product = _product(form) if form.opcode.startswith("mad") else None
    unsigned = np.dtype(f"u{form.dtype.itemsize}")

    def apply(*sources: np.ndarray) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        a, b, *carry = (product(*sources[:2]), *sources[2:]) if product else sources
        a, b = a.view(unsigned), ~b.view(unsigned) if subtracts else b.view(unsigned)
        total, carry_out = _add_with_carry(a, b, carry[0] if reads else np.bool_(subtracts))
        return (total.view(form.dtype), carry_out) if writes else total.view(form.dtype)

    sources = (form.dtype,) * (3 if product else 2) + (PRED,) * reads
    return Operation(sources, (form.dtype,) + (PRED,) * writes, apply, reads, writes)


def _add_with_carry(a: np.ndarray, b: np.ndarray, carry: np.ndarray | np.bool_) -> tuple[np.ndarray, np.ndarray]:
    total = a + b + carry
    return total, (total < a) | (carry & (total == a))
