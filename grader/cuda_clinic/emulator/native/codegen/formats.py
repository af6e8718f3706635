"""Rounding doubles into the narrower floating-point formats, as `arithmetic/formats.py` does."""

import math

from cuda_clinic.emulator.arithmetic.formats import FORMATS
from cuda_clinic.emulator.arithmetic.operation import F32, F64, S64, U16, U32, U64
from cuda_clinic.emulator.native.codegen.ir import Value

ROUNDINGS = {"rn": "nearbyint", "rz": "trunc", "rm": "floor", "rp": "ceil"}  # LLVM's names
SMALLEST_NORMAL = 2.0**-126
_EXPONENT_32, _SIGN_32 = 0x7F800000, 0x80000000
_HALF_SCALE = 2.0**112  # between a half, and a single with the same bits in its exponent


def flush(x: Value) -> Value:
    """Subnormal singles become zeros of the same sign."""
    if x.text in x.code.flushed:
        return x.code.flushed[x.text]
    bits = x.bits
    return (bits & _EXPONENT_32).eq(0).choose(bits & _SIGN_32, bits).view(F32)


def canonical(x: Value) -> Value:
    """Every NaN among singles becomes the hardware's one NaN."""
    return x.is_nan().choose(0x7FFFFFFF, x.bits).view(F32)


def widen(stored: Value, name: str, ftz: bool = False) -> Value:
    """The double that a stored value stands for."""
    if name == "f64":
        return stored
    if name == "f32":
        return (flush(stored) if ftz else stored).astype(F64)
    if name == "bf16":
        stored = (stored.bits.astype(U32) << 16).view(F32)
    if name == "f16":
        bits = stored.bits.astype(U32)
        body = (bits & 0x7FFF) << 13
        size = (body >= 0x7C00 << 13).choose(body | _EXPONENT_32, (body.view(F32) * _HALF_SCALE).bits)
        stored = (size | (bits & 0x8000) << 16).view(F32)
    return _flushed(stored.astype(F64), name) if ftz else stored.astype(F64)


def _flushed(x: Value, name: str) -> Value:
    return (abs(x) < 2.0 ** FORMATS[name].min_exponent).choose(x * 0, x)


def rounded(x: Value, name: str, mode: str = "rn", ftz: bool = False) -> Value:
    """Doubles rounded to a format, and still doubles."""
    format = FORMATS[name]
    lowest = format.min_exponent - (2 if ftz else 0)  # with `ftz`, it rounds as if there were no subnormals
    exponent = (x.bits >> 52 & 0x7FF).view(S64).maximum(1023 + lowest) - (format.precision - 1)
    quantum, inverse = ((each << 52).view(F64) for each in (exponent, exponent.like(2046) - exponent))
    result = (x * inverse).apply(ROUNDINGS[mode]) * quantum
    towards_zero = x > 0 if mode == "rm" else x < 0 if mode == "rp" else x.eq(x) if mode == "rz" else x.is_nan()
    limit = towards_zero.choose(x.like(format.largest), math.inf).apply("copysign", x)
    result = ((abs(result) > format.largest) & (abs(x) < math.inf)).choose(limit, result)
    return _flushed(result, name) if ftz else result


def truncated(single: Value, name: str) -> Value:
    """Singles that a format holds exactly, or NaNs, as it stores them."""
    if name == "f32":
        return single
    if name == "bf16":
        return (single.bits >> 16).astype(U16)
    size = abs(single)
    body = (size < math.inf).choose((size * (1 / _HALF_SCALE)).bits, size.bits) >> 13 & 0x7FFF
    return (body | single.bits >> 16 & 0x8000).astype(U16)


def stored(x: Value, name: str) -> Value:
    return truncated(canonical(x.astype(F32)), name)


def clamp_to_unit(x: Value) -> Value:
    return (x > 0).choose(x.minimum(1), 0)


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum and exactly what the rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def sum_to_odd(a: Value, b: Value) -> Value:
    """The sum if a double holds it, and otherwise the neighbour whose last bit is 1."""
    total, error = two_sum(a, b)
    inexact = abs(error) > 0
    rounded_away = inexact & ((error.bits ^ total.bits).view(S64) < 0)
    return ((total.bits - rounded_away.astype(U64)) | inexact.astype(U64)).view(F64)


def directed(nearest: Value, error: Value, mode: str) -> Value:
    """Step from the nearest double, which is not zero where there is an error, as a rounding mode asks."""
    if mode == "rn":
        return nearest
    inwards = (error.bits ^ nearest.bits).view(S64) < 0
    moves = error > 0 if mode == "rp" else error < 0 if mode == "rm" else inwards & (abs(error) > 0)
    return moves.choose(inwards.choose(nearest.bits - 1, nearest.bits + 1).view(F64), nearest)
