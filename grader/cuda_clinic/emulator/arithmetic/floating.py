"""Floating-point arithmetic that is exact or correctly rounded.

The general path computes in doubles and rounds once. Single precision to nearest, which is nearly all that programs
run, uses the CPU's operation and takes the general path only for results on which the two could differ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cuda_clinic.emulator.arithmetic import double
from cuda_clinic.emulator.arithmetic.formats import (
    FORMATS,
    MODES,
    ROUNDINGS,
    SMALLEST_NORMAL,
    canonical,
    clamp_to_unit,
    flush,
    rectify,
    sum_to_odd,
    unless_special,
)
from cuda_clinic.emulator.arithmetic.operation import F32, F64, U64, Form, Operation, build, by_halves, provides

Function = Callable[..., np.ndarray]

_NATIVE: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
}
_DIRECTED: dict[str, Function] = {
    function.__name__: function
    for function in (double.add, double.sub, double.mul, double.div, double.rcp, double.sqrt, double.fma)
}
# A subnormal term is less than half a unit in the last place of a sum above this, so flushing it changes nothing.
_SUM_IGNORES_SUBNORMALS = np.array(2.0**-100, F32)
# The 29 bits that a double loses on becoming a single, and their value when it lies halfway between two singles.
_DROPPED_BITS, _HALFWAY = np.array(2**29 - 1, U64), np.array(2**28, U64)

provides("add sub mul fma min max abs neg", "f16x2 bf16x2", "rn ftz sat relu NaN xorsign abs")(by_halves)


@provides("add sub mul fma div rcp sqrt", "f64", MODES)
def _double(form: Form) -> Operation:
    mode = form.choice(ROUNDINGS, "rn")
    if mode == "rn" and form.opcode != "fma":
        return form.uniform(_arity(form), _NATIVE[form.opcode])
    return form.uniform(_arity(form), partial(_DIRECTED[form.opcode], mode=mode))


@provides("add sub mul fma div rcp sqrt", "f32", f"{MODES} ftz sat")
@provides("add sub mul fma", "f16 bf16", "rn ftz sat relu")
def _narrow(form: Form) -> Operation:
    mode = form.choice(ROUNDINGS, "rn")
    general = through_doubles(form, _unrounded(form.opcode, mode))
    if form.type != "f32" or mode != "rn" or "sat" in form:
        return form.uniform(_arity(form), general)
    return form.uniform(_arity(form), _single_to_nearest(form, general))


@provides("mad", "f32 f64", f"{MODES} ftz sat")
def _multiply_add(form: Form) -> Operation | None:
    return build(replace(form, opcode="fma"))


def through_doubles(form: Form, compute: Function) -> Function:
    """Apply a function of doubles to a narrower type, with the instruction's rounding, flushing and clamping."""
    format, mode, ftz = FORMATS[form.type], form.choice(ROUNDINGS, "rn"), "ftz" in form
    finish = clamp_to_unit if "sat" in form else rectify if "relu" in form else None

    def apply(*sources: np.ndarray) -> np.ndarray:
        result = format.round(compute(*(format.widen(source, ftz) for source in sources)), mode, ftz)
        return format.store(finish(result) if finish else result)

    return apply


def _arity(form: Form) -> int:
    return 3 if form.opcode == "fma" else _NATIVE[form.opcode].nin


def _unrounded(opcode: str, mode: str) -> Function:
    """A double that rounds as the exact result would. Products are exact, and quotients and roots are close enough."""
    # Negating twice gives the -0 that x - x is when rounding down.
    add = (lambda a, b: -sum_to_odd(-a, -b)) if mode == "rm" else sum_to_odd
    sums: dict[str, Function] = {"add": add, "sub": lambda a, b: add(a, -b), "fma": lambda a, b, c: add(a * b, c)}
    return sums.get(opcode) or _NATIVE[opcode]


def _single_to_nearest(form: Form, general: Function) -> Function:
    is_sum = form.opcode in ("add", "sub")
    native = _fma_single if form.opcode == "fma" else _NATIVE[form.opcode]
    floor = _SUM_IGNORES_SUBNORMALS if is_sum else SMALLEST_NORMAL
    flushes = "ftz" in form

    def apply(*sources: np.ndarray) -> np.ndarray:
        result = native(*map(flush, sources)) if flushes and not is_sum else native(*sources)
        ordinary = np.abs(result) > floor
        if np.count_nonzero(ordinary) == ordinary.size:
            return result
        # A zero is right too, unless subnormal terms made it, in which case its sign may be wrong.
        doubtful = ~ordinary & ((result != 0) | (sources[0] != 0) if is_sum else result != 0)
        if np.count_nonzero(doubtful):
            result[doubtful] = general(*(source if source.size == 1 else source[doubtful] for source in sources))
        return result

    return apply


def _fma_single(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Rounding to a double first does harm only if it lands halfway between two singles, or among the subnormals."""
    product = np.multiply(a, b, dtype=F64)
    total = product + c
    if np.count_nonzero(total.view(U64) & _DROPPED_BITS == _HALFWAY):
        total = sum_to_odd(product, c.astype(F64))
    return total.astype(F32)


@provides("abs neg", "f32 f16 bf16", "ftz")
@provides("abs neg", "f64")
def _sign(form: Form) -> Operation:
    ufunc = np.absolute if form.opcode == "abs" else np.negative
    if form.type == "f64":
        return form.uniform(1, lambda a: np.where(np.isnan(a), a + a, ufunc(a)))
    return form.uniform(1, _unrounding(form, ufunc))


@provides("copysign", "f32 f64")
def _copy_sign(form: Form) -> Operation:
    return form.uniform(2, lambda sign, magnitude: np.copysign(magnitude, sign))


@provides("min max", "f32 f16 bf16", "ftz NaN xorsign abs")
@provides("min max", "f64")
def _extreme(form: Form) -> Operation:
    """A NaN loses to a number unless the instruction says `NaN`, and -0 is less than +0."""
    ignoring_nan, merge = (np.fmin, np.bitwise_or) if form.opcode == "min" else (np.fmax, np.bitwise_and)
    choose = _NATIVE[form.opcode] if "NaN" in form else ignoring_nan

    def extreme(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # Multiplying by one quietens a signalling NaN, which the C library's fmin would not let lose.
        chosen = choose(a * 1, b * 1)
        raw = f"u{a.itemsize}"
        return np.where(a == b, merge(a.view(raw), b.view(raw)).view(a.dtype), chosen)

    def by_magnitude(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        magnitude = extreme(abs(a), abs(b))
        return np.where(np.signbit(a) != np.signbit(b), -magnitude, magnitude)

    if form.type == "f64":
        return form.uniform(2, extreme)
    if form.type == "f32" and "xorsign" not in form:
        return form.uniform(2, unless_special(_NATIVE[form.opcode], _unrounding(form, extreme)))
    return form.uniform(2, _unrounding(form, by_magnitude if "xorsign" in form else extreme))


def _unrounding(form: Form, compute: Function) -> Function:
    """As `through_doubles`, for a function whose result needs no rounding."""
    format, ftz = FORMATS[form.type], "ftz" in form
    if form.type == "f32":
        return lambda *sources: canonical(compute(*(map(flush, sources) if ftz else sources)))
    return lambda *sources: format.store(compute(*(format.widen(source, ftz) for source in sources)))
