"""Integer and bit instructions, as `arithmetic/integer.py` and `arithmetic/bits.py` define them."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from cuda_clinic.emulator.arithmetic.operation import DTYPES, S32, S64, U32, U64, Form
from cuda_clinic.emulator.native.codegen.ir import Value

BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": Value.minimum,
    "max": Value.maximum,
}


def integer_result(form: Form, sources: list[Value]) -> Value | list[Value] | None:
    """None for a form that is not compiled."""
    opcode, flags = form.opcode, set(form.flags)
    if form.type.endswith("x2") or "relu" in flags:
        return None
    if "cc" in flags or opcode in ("addc", "subc", "madc"):
        return _with_carry(form, sources)
    match opcode, sources:
        case "mov", [a]:
            return a
        case "add" | "sub", [a, b] if flags:
            return saturate(BINARY[opcode](a.astype(S64), b.astype(S64)), S32)
        case _, [a, b] if opcode in BINARY:
            return BINARY[opcode](a, b)
        case "abs" | "neg" | "not", [a]:
            return abs(a) if opcode == "abs" else -a if opcode == "neg" else ~a
        case "cnot", [a]:
            return a.eq(0).astype(a.dtype)
        case "sad", [a, b, c]:
            return a.maximum(b) - a.minimum(b) + c
        case "mul" | "mul24", [a, b]:
            return _product(form, a, b)
        case "mad" | "mad24", [a, b, c] if "sat" not in flags:
            return _product(form, a, b) + c
        case "div" | "rem", [a, b]:
            return _divide(opcode, a, b)
        case "dp4a", [a, b, c]:
            a, b = a.view(DTYPES[form.types[0]]), b.view(DTYPES[form.types[1]])
            return reduce(operator.add, (_byte(a, place).bits * _byte(b, place).bits for place in range(4)), c)
    return _bit_result(form, sources)


def _bit_result(form: Form, sources: list[Value]) -> Value | None:
    match form.opcode, sources:
        case "shl", [a, count]:
            return _left(a, count)
        case "shr", [a, count]:
            return _right(a, count)
        case "shf", [low, high, count]:
            both, count = _joined(low, high), _limited(form, count).astype(U64)
            return (both << count >> 32 if "l" in form else both >> count).astype(U32)
        case "lop3", [a, b, c, table]:
            rows = (
                (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & -(table >> row & 1)
                for row in range(8)
            )
            return reduce(operator.or_, rows)
        case "prmt", [low, high, selector] if not form.flags:
            return reduce(operator.or_, (_picked(low, high, selector >> 4 * at) << 8 * at for at in range(4)))
        case "popc", [a]:
            return a.apply("ctpop").astype(U32)
        case "clz", [a]:
            return _leading_zeros(a)
        case "brev", [a]:
            return a.apply("bitreverse")
        case "bfind", [a]:
            zeros = _leading_zeros((a < 0).choose(~a, a))
            return zeros.eq(form.bits).choose(-1, zeros if "shiftamt" in form else zeros.like(form.bits - 1) - zeros)
        case "bfe", [a, start, length]:
            return _extended(_right(a, start & 0xFF), length & 0xFF)
        case "bfi", [field, into, start, length]:
            mask = _left(_left(into.like(1), length & 0xFF) - 1, start & 0xFF)
            return into & ~mask | _left(field, start & 0xFF) & mask
        case "bmsk", [start, length]:
            return _left(_left(start.like(1), _limited(form, length)) - 1, _limited(form, start))
        case "szext", [a, length]:
            return _extended(a, _limited(form, length))
    return None


def saturate(value: Value, dtype: np.dtype) -> Value:
    source, target = np.iinfo(value.dtype), np.iinfo(dtype)
    return value.maximum(max(source.min, target.min)).minimum(min(source.max, target.max)).astype(dtype)


def _product(form: Form, a: Value, b: Value) -> Value:
    if form.opcode.endswith("24"):
        product = (a << 8 >> 8).astype(S64) * (b << 8 >> 8).astype(S64)
        return (product >> (16 if "hi" in form else 0)).astype(a.dtype)
    if "lo" in form:
        return a * b
    if form.bits == 64:
        return _high_product_64(a, b)
    wide = np.dtype(f"{a.dtype.kind}{2 * a.dtype.itemsize}")
    product = a.astype(wide) * b.astype(wide)
    return product if "wide" in form else (product >> form.bits).astype(a.dtype)


def _high_product_64(a: Value, b: Value) -> Value:
    (a_high, a_low), (b_high, b_low) = ((each.bits >> 32, each.bits & 0xFFFFFFFF) for each in (a, b))
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & 0xFFFFFFFF)
    high = (a_high * b_high + (first >> 32) + (second >> 32)).view(a.dtype)
    return high if a.dtype.kind == "u" else high - (a >> 63 & b) - (b >> 63 & a)


def _divide(opcode: str, a: Value, b: Value) -> Value:
    """No divisor reaches the processor that would trap there: zero, or -1 under the smallest integer."""
    negates = b.eq(-1) & (b < 0)
    divisor = (b.eq(0) | negates).choose(1, b)
    if a.width == 64:
        quotient = a / divisor
    else:  # doubles divide these exactly enough, and a whole vector at once
        quotient = (a.astype(np.dtype("f8")) / divisor.astype(np.dtype("f8"))).astype(a.dtype)
    quotient = negates.choose(-a, quotient)
    return b.eq(0).choose(-1, quotient if opcode == "div" else a - quotient * b)


def _with_carry(form: Form, sources: list[Value]) -> Value | list[Value]:
    a, b, *rest = (_product(form, *sources[:2]), *sources[2:]) if form.opcode.startswith("mad") else sources
    a, b, first_carry = (a.bits, ~b.bits, a.eq(a)) if form.opcode.startswith("sub") else (a.bits, b.bits, a.ne(a))
    carry = rest[0] if rest else first_carry
    total = a + b + carry.astype(a.dtype)
    carried = (total < a) | (carry & total.eq(a))
    return [total, carried] if "cc" in form else total


def _left(a: Value, count: Value) -> Value:
    return (count < a.width).choose(a << (count & a.width - 1).astype(a.dtype), 0)


def _right(a: Value, count: Value) -> Value:
    shifted = a >> count.minimum(a.width - 1).astype(a.dtype)
    return shifted if a.dtype.kind == "i" else (count < a.width).choose(shifted, 0)


def _extended(a: Value, length: Value) -> Value:
    spare = length.like(a.width) - length.minimum(a.width)
    return _right(_left(a, spare), spare)


def _limited(form: Form, count: Value) -> Value:
    return count & 31 if "wrap" in form else count.minimum(32)


def _joined(low: Value, high: Value) -> Value:
    return high.astype(U64) << 32 | low.astype(U64)


def _byte(a: Value, place: int) -> Value:
    return a << 24 - 8 * place >> 24


def _picked(low: Value, high: Value, selector: Value) -> Value:
    byte = (selector & 4).eq(0).choose(low, high) >> (selector & 3) * 8 & 0xFF
    return (selector & 8).eq(0).choose(byte, (byte >> 7) * 0xFF)


def _leading_zeros(a: Value) -> Value:
    return a.bits.apply("ctlz", flags=[False]).astype(U32)
