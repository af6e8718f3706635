"""The `cvt` instruction."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuda_clinic.emulator.arithmetic.double import direct
from cuda_clinic.emulator.arithmetic.formats import (
    FORMATS,
    MODES,
    ROUNDINGS,
    Format,
    canonical,
    clamp_to_unit,
    flush,
    rectify,
    sum_to_odd,
    two_sum,
    unless_special,
)
from cuda_clinic.emulator.arithmetic.operation import (
    DTYPES,
    F32,
    F64,
    INTEGERS,
    S32,
    U16,
    U32,
    Form,
    Operation,
    halves,
    join,
    provides,
    saturate,
)

_Unary = Callable[[np.ndarray], np.ndarray]

_INTEGERS = f"s8 u8 {INTEGERS}"
_FLOATS = "f16 bf16 tf32 f32 f64"
_TO_WHOLE = {f"{mode}i": ROUNDINGS[mode] for mode in MODES.split()}
_FLAGS = " ".join([*ROUNDINGS, *_TO_WHOLE, "ftz sat relu satfinite"])
_BYTE_FORMATS = {"e4m3x2": Format("e4m3", 4, -6, 448.0), "e5m2x2": Format("e5m2", 3, -14, 57344.0)}
_BYTE_NAN = 0x7F


@provides("cvt", f"{_INTEGERS} {_FLOATS}", _FLAGS, type_count=2)
def _scalar(form: Form) -> Operation:
    to_float, from_float = (name in _FLOATS.split() for name in form.types)
    if from_float:
        apply = _float_to_float(form) if to_float else _float_to_integer(form)
    else:
        apply = _integer_to_float(form) if to_float else _integer_to_integer(form)
    return Operation((form.dtype,), (DTYPES[form.types[0]],), apply)


def _integer_to_integer(form: Form) -> _Unary:
    result = DTYPES[form.types[0]]
    return (lambda a: saturate(a, result)) if "sat" in form else lambda a: a.astype(result)


def _integer_to_float(form: Form) -> _Unary:
    target, mode, finish = form.types[0], form.choice(ROUNDINGS, "rn"), _finisher(form)
    if target in ("f32", "f64") and mode == "rn" and "sat" not in form and form.bits < 64:
        return lambda a: a.astype(DTYPES[target])
    if form.bits < 64:
        return lambda a: finish(a.astype(F64))

    def apply(a: np.ndarray) -> np.ndarray:
        high, low = (a >> 32 << 32).astype(F64), (a & 0xFFFFFFFF).astype(F64)
        return finish(direct(*two_sum(high, low), mode) if target == "f64" else sum_to_odd(high, low))

    return apply


def _float_to_integer(form: Form) -> _Unary:
    """Out of range, the result is the nearest end of the range."""
    result, widen, whole = DTYPES[form.types[0]], _widener(form), _TO_WHOLE[form.choice(_TO_WHOLE, "rzi")]
    limits = np.iinfo(result)
    top_bit = np.array([1 << limits.bits - 1], f"u{result.itemsize}").view(result)
    for_nan = top_bit if form.type == "f64" or limits.bits == 64 else np.zeros(1, result)

    def apply(a: np.ndarray) -> np.ndarray:
        x = whole(widen(a))
        converted = np.maximum(x, limits.min).astype(result)
        fits = x < float(limits.max + 1)
        if np.count_nonzero(fits) == fits.size:
            return converted
        return np.where(fits, converted, np.where(np.isnan(x), for_nan, limits.max))

    return apply


def _float_to_float(form: Form) -> _Unary:
    """The special cases are the common ones, made quick, and those that the GPU does without making NaNs canonical."""
    widen, finish, whole = _widener(form), _finisher(form), _TO_WHOLE.get(form.choice(_TO_WHOLE))
    single = flush if "ftz" in form else _unchanged
    match (*form.types, *(flag for flag in form.flags if flag != "ftz")):
        case ("f64", "f32") if "ftz" in form:
            return lambda a: canonical(flush(a)).astype(F64)
        case ("f32", "f64", "rn"):
            return unless_special(lambda a: a.astype(F32), finish)
        case ("f32", "f32", _) if whole:
            return lambda a: canonical(whole(single(a)))
        case ("f32", "bf16") if not form.flags:
            return lambda a: (a.astype(U32) << 16).view(F32)
        case ("tf32", "f32", "rna"):
            return lambda a: np.where(np.isnan(a), FORMATS["tf32"].truncate(a), finish(widen(a)))
    return (lambda a: finish(whole(widen(a)))) if whole else lambda a: finish(widen(a))


def _unchanged(a: np.ndarray) -> np.ndarray:
    return a


def _widener(form: Form) -> _Unary:
    """The source as doubles. Here `ftz` concerns single precision only, and the GPU ignores it on the way to a half."""
    if form.type == "f64":
        return _unchanged
    format, ftz = FORMATS[form.type], "ftz" in form and form.type == "f32" and form.types[0] != "f16"
    return lambda a: format.widen(a, ftz)


def _finisher(form: Form) -> _Unary:
    """Doubles to the result's type. The GPU's double-precision unit quietens a NaN, but keeps its payload."""
    if form.types[0] == "f64":
        return clamp_to_unit if "sat" in form else lambda x: x * 1
    format = FORMATS[form.types[0]]
    if form.type == "f64":
        return lambda x: format.truncate(_round(form, format, x).astype(F32))
    return lambda x: format.store(_round(form, format, x))


def _round(form: Form, format: Format, x: np.ndarray) -> np.ndarray:
    x = format.round(x, form.choice(ROUNDINGS, "rn"), "ftz" in form and format.name == "f32")
    if "satfinite" in form:
        x = np.clip(x, -format.largest, format.largest)
    return clamp_to_unit(x) if "sat" in form else rectify(x) if "relu" in form else x


@provides("cvt", "f16x2 bf16x2 f32", "rn rz relu satfinite", type_count=2)
def _two_singles_to_halves(form: Form) -> Operation | None:
    if form.type != "f32":
        return None
    convert = _float_to_float(replace(form, types=(form.types[0].removesuffix("x2"), "f32")))
    return Operation((F32, F32), (U32,), lambda high, low: join(convert(low), convert(high)))


@provides("cvt", "e4m3x2 e5m2x2 f16x2 f32", "rn relu satfinite", type_count=2)
def _eight_bit(form: Form) -> Operation | None:
    target, source = form.types
    if target == "f16x2" and source in _BYTE_FORMATS:
        values = _byte_values(_BYTE_FORMATS[source])
        table = FORMATS["f16"].store(rectify(values) if "relu" in form else values)
        return Operation((U16,), (U32,), lambda a: join(table[a & 0xFF], table[a >> 8]))
    if target not in _BYTE_FORMATS or source in _BYTE_FORMATS or "satfinite" not in form:
        return None
    format = _BYTE_FORMATS[target]
    ascending = _byte_values(format)[:128]

    def encode(a: np.ndarray) -> np.ndarray:
        x = _round(form, format, a.astype(F64))
        return np.where(np.isnan(x), _BYTE_NAN, np.searchsorted(ascending, abs(x)) | np.signbit(x) << 7).astype(U16)

    def pack(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return encode(low) | encode(high) << 8

    if source == "f32":
        return Operation((F32, F32), (U16,), lambda high, low: pack(low, high))
    return Operation((U32,), (U16,), lambda a: pack(*halves(a, DTYPES["f16"])))


def _byte_values(format: Format) -> np.ndarray:
    """What each of the 256 codes stands for."""
    exponent, fraction = np.divmod(np.arange(128), 2 ** (format.precision - 1))
    significand = fraction / 2 ** (format.precision - 1) + (exponent > 0)
    values = np.ldexp(significand, np.maximum(exponent - 1, 0) + format.min_exponent)
    values = np.where(values <= format.largest, values, np.where(fraction == 0, np.inf, np.nan))
    return np.concatenate([values, -values])


@provides("cvt", "s16 u16 s32", "pack sat", type_count=2)
def _pack_halves(form: Form) -> Operation:
    half = DTYPES[form.types[0]]
    return Operation((S32, S32), (U32,), lambda high, low: join(saturate(low, half), saturate(high, half)))


@provides("cvt", "s8 u8 s32 b32", "pack sat", type_count=3)
def _pack_bytes(form: Form) -> Operation:
    def byte(a: np.ndarray) -> np.ndarray:
        return saturate(a, DTYPES[form.types[0]]).astype(U32) & 0xFF

    return Operation((S32, S32, U32), (U32,), lambda high, low, rest: rest << 16 | byte(high) << 8 | byte(low))
