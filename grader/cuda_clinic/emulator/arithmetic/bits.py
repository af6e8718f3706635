"""Moves, logic, shifts and bit fields. NumPy shifts by the width or more as PTX does: every bit goes out."""

import numpy as np

from cuda_clinic.emulator.arithmetic.operation import BITS, INTEGERS, U8, U32, U64, Form, Operation, provides

_LOGIC: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert}
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], U8)
# The selector that each mode of `prmt` stands for, by the low two bits of its third operand.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}
_NOT_FOUND = 0xFFFFFFFF


@provides("mov", f"pred {BITS} {INTEGERS} f32 f64")
def _move(form: Form) -> Operation:
    return form.uniform(1, lambda a: a)


@provides("and or xor not", f"pred {BITS}")
def _logic(form: Form) -> Operation:
    ufunc = _LOGIC[form.opcode]
    return form.uniform(ufunc.nin, ufunc)


@provides("cnot", BITS)
def _logical_not(form: Form) -> Operation:
    return form.uniform(1, lambda a: (a == 0).astype(a.dtype))


@provides("lop3", "b32")
def _truth_table(form: Form) -> Operation:
    def apply(a: np.ndarray, b: np.ndarray, c: np.ndarray, table: np.ndarray) -> np.ndarray:
        result = np.zeros(1, U32)
        for row in range(8):
            matches = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
            result = result | matches * (table >> row & 1)
        return result

    return form.uniform(4, apply)


@provides("shl", BITS)
@provides("shr", f"{BITS} {INTEGERS}")
def _shift(form: Form) -> Operation:
    shift, dtype = np.left_shift if form.opcode == "shl" else np.right_shift, form.dtype
    if dtype.itemsize == 8 or dtype == U32:
        return Operation((dtype, U32), (dtype,), shift)
    return Operation((dtype, U32), (dtype,), lambda a, count: shift(a, np.minimum(count, 32).astype(dtype)))


@provides("shf", "b32", "l r wrap clamp")
def _funnel_shift(form: Form) -> Operation:
    def apply(low: np.ndarray, high: np.ndarray, count: np.ndarray) -> np.ndarray:
        both, count = _concatenate(low, high), _limit(form, count)
        return (both << count >> 32 if "l" in form else both >> count).astype(U32)

    return form.uniform(3, apply)


@provides("prmt", "b32", " ".join(_PERMUTE_MODES))
def _permute(form: Form) -> Operation:
    if not form.flags:
        return form.uniform(3, _pick_bytes)
    selectors = np.array(_PERMUTE_MODES[form.flags[0]], U32)
    return form.uniform(3, lambda a, b, c: _pick_bytes(a, b, selectors[c & 3]))


def _pick_bytes(low: np.ndarray, high: np.ndarray, selector: np.ndarray) -> np.ndarray:
    both, result = _concatenate(low, high), np.zeros(1, U32)
    for place in range(4):
        nibble = selector >> 4 * place
        byte = (both >> (nibble & 7) * 8).astype(U32) & 0xFF
        result = result | np.where(nibble & 8, (byte >> 7) * 0xFF, byte) << 8 * place
    return result


@provides("popc", "b32 b64")
def _count_ones(form: Form) -> Operation:
    return Operation((form.dtype,), (U32,), lambda a: np.bitwise_count(a).astype(U32))


@provides("clz", "b32 b64")
def _count_leading_zeros(form: Form) -> Operation:
    return Operation((form.dtype,), (U32,), lambda a: form.bits - _bit_length(a))


@provides("bfind", "s32 u32 s64 u64", "shiftamt")
def _find_top_bit(form: Form) -> Operation:
    def apply(a: np.ndarray) -> np.ndarray:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length == 0, _NOT_FOUND, form.bits - length if "shiftamt" in form else length - 1)

    return Operation((form.dtype,), (U32,), apply)


@provides("brev", "b32 b64")
def _reverse(form: Form) -> Operation:
    return form.uniform(1, lambda a: _REVERSED_BYTES[a.byteswap().view(U8)].view(a.dtype))


@provides("fns", "b32")
def _find_nth_set_bit(form: Form) -> Operation:
    def apply(mask: np.ndarray, base: np.ndarray, offset: np.ndarray) -> np.ndarray:
        steps, places = offset.view("i4")[:, None], np.arange(32, dtype=U32)
        ahead = np.where(steps > 0, places >= base[:, None], places <= base[:, None])
        ones = (mask[:, None] >> places & 1 == 1) & np.where(steps == 0, places == base[:, None], ahead)
        rank = np.where(steps > 0, ones.cumsum(axis=1), ones[:, ::-1].cumsum(axis=1)[:, ::-1])
        hits = ones & (rank == np.maximum(abs(steps), 1))
        return np.where(hits.any(axis=1), hits.argmax(axis=1), _NOT_FOUND).astype(U32)

    return form.uniform(3, apply)


@provides("bfe", "s32 u32 s64 u64")
def _extract_field(form: Form) -> Operation:
    def apply(a: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
        return _extend(a >> (start & 0xFF).astype(a.dtype), length & 0xFF)

    return Operation((form.dtype, U32, U32), (form.dtype,), apply)


@provides("bfi", "b32 b64")
def _insert_field(form: Form) -> Operation:
    def apply(field: np.ndarray, into: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
        mask = _low_ones(length & 0xFF, form.dtype) << (start & 0xFF)
        return into & ~mask | field << (start & 0xFF) & mask

    return Operation((form.dtype, form.dtype, U32, U32), (form.dtype,), apply)


@provides("bmsk", "b32", "wrap clamp")
def _make_mask(form: Form) -> Operation:
    return form.uniform(2, lambda start, length: _low_ones(_limit(form, length), U32) << _limit(form, start))


@provides("szext", "s32 u32", "wrap clamp")
def _extend_low_bits(form: Form) -> Operation:
    return Operation((form.dtype, U32), (form.dtype,), lambda a, length: _extend(a, _limit(form, length)))


def _extend(a: np.ndarray, length: np.ndarray) -> np.ndarray:
    """The low `length` bits, extended by the signedness of the type. No bits give 0."""
    bits = 8 * a.dtype.itemsize
    spare = (bits - np.minimum(length, bits)).astype(a.dtype)
    return a << spare >> spare


def _limit(form: Form, count: np.ndarray) -> np.ndarray:
    return count & 31 if "wrap" in form else np.minimum(count, 32)


def _low_ones(count: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (np.ones(1, dtype) << count) - 1


def _concatenate(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high.astype(U64) << 32 | low


def _bit_length(a: np.ndarray) -> np.ndarray:
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.bitwise_count(a).astype(U32)
