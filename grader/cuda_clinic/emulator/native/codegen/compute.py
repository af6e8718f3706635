"""Instructions that only use registers. Comparisons and conversions are here, and arithmetic is passed on."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuda_clinic.emulator.arithmetic.operation import DTYPES, F32, F64, FLOATS, U16, U32, Form
from cuda_clinic.emulator.native.codegen.floats import float_result, quiet
from cuda_clinic.emulator.native.codegen.formats import (
    ROUNDINGS,
    canonical,
    clamp_to_unit,
    directed,
    flush,
    rounded,
    stored,
    sum_to_odd,
    truncated,
    two_sum,
    widen,
)
from cuda_clinic.emulator.native.codegen.integers import BINARY, integer_result, saturate
from cuda_clinic.emulator.native.codegen.ir import Value

_FLOATS = FLOATS.split()
_TO_WHOLE = {f"{mode}i": name for mode, name in ROUNDINGS.items()}
_TESTS: dict[str, Callable[[Value, Value], Value]] = {
    **dict.fromkeys(("lt", "lo"), operator.lt),
    **dict.fromkeys(("le", "ls"), operator.le),
    **dict.fromkeys(("gt", "hi"), operator.gt),
    **dict.fromkeys(("ge", "hs"), operator.ge),
    "eq": lambda a, b: a.eq(b),
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a.ne(b),
    "nan": lambda a, b: a.is_nan() | b.is_nan(),
}
_OPPOSITES = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "num": "nan"}


def results_of(form: Form, sources: list[Value]) -> list[Value] | None:
    """The results of a form that `arithmetic.lookup` knows, or None if it is not compiled."""
    found: Value | list[Value] | None
    match form.opcode, sources:
        case "setp" | "set", _:
            found = _comparison(form, sources)
        case "selp", [a, b, first]:
            found = first.choose(a, b)
        case "slct", [a, b, c]:
            found = ((flush(c) if "ftz" in form else c) >= 0).choose(a, b)
        case "testp", [a]:
            found = _is_in_class(form.flags[0], a)
        case "cvt", _:
            found = _conversion(form, sources)
        case opcode, _ if form.type in _FLOATS and opcode != "mov":
            found = float_result(form, sources)
        case _:
            found = integer_result(form, sources)
    return [found] if isinstance(found, Value) else found


def _comparison(form: Form, sources: list[Value]) -> Value | list[Value] | None:
    if form.type.endswith("x2"):
        return None
    a, b = (_comparable(form, each) for each in sources[:2])
    name = form.choice(_TESTS.keys() | _OPPOSITES.keys())
    holds = _TESTS[name](a, b) if name in _TESTS else ~_TESTS[_OPPOSITES[name]](a, b)
    results = [holds, ~holds] if form.paired else [holds]
    if combiner := form.choice(("and", "or", "xor")):
        results = [BINARY[combiner](each, sources[2]) for each in results]
    if form.opcode == "setp":
        return results
    kind = form.types[0]
    true = stored(a.code.constant(1, F64), kind).bits if kind in _FLOATS else a.code.constant(-1, DTYPES[kind])
    return results[0].choose(true, 0)


def _comparable(form: Form, value: Value) -> Value:
    if form.type in ("f16", "bf16"):
        return widen(value, form.type, "ftz" in form)
    return flush(value) if "ftz" in form else value


def _is_in_class(name: str, x: Value) -> Value:
    finite, subnormal = abs(x) < math.inf, x.ne(0) & (abs(x) < float(np.finfo(x.dtype).smallest_normal))
    classes = {"finite": finite, "infinite": abs(x).eq(math.inf), "subnormal": subnormal, "normal": finite & ~subnormal}
    return {**classes, "number": x.eq(x), "notanumber": x.is_nan()}[name]


def _conversion(form: Form, sources: list[Value]) -> Value | None:
    target, source = form.types[0], form.type
    if target in ("f16x2", "bf16x2") and source == "f32":
        high, low = (_conversion(replace(form, types=(target[:-2], source)), [each]) for each in sources)
        return None if high is None or low is None else high.view(U16).astype(U32) << 16 | low.view(U16).astype(U32)
    if len(sources) > 1 or "x2" in target + source or "tf32" in form.types or {"rna", "satfinite"} & {*form.flags}:
        return None
    (a,) = sources
    if source not in _FLOATS:
        if target in _FLOATS:
            return _integer_to_float(form, a)
        return saturate(a, DTYPES[target]) if "sat" in form else a.astype(DTYPES[target])
    ftz = "ftz" in form and source == "f32" and target != "f16"
    if target not in _FLOATS:
        return _float_to_integer(form, widen(a, source) if form.bits == 16 else flush(a) if ftz else a)
    whole = _TO_WHOLE.get(form.choice(_TO_WHOLE))
    match (*form.types, *(flag for flag in form.flags if flag != "ftz")):
        case ("f64", "f32") if ftz:
            return canonical(flush(a)).astype(F64)
        case ("f32", "f32", _) if whole:
            return canonical((flush(a) if ftz else a).apply(whole))
        case ("f32", "bf16") if not form.flags:
            return (a.astype(U32) << 16).view(F32)
    wide = widen(a, source, ftz)
    return _from_double(form, wide.apply(whole) if whole else wide)


def _integer_to_float(form: Form, a: Value) -> Value:
    target, mode = form.types[0], form.choice(ROUNDINGS, "rn")
    if target in ("f32", "f64") and mode == "rn" and "sat" not in form:
        return a.astype(DTYPES[target])
    if form.bits < 64:
        return _from_double(form, a.astype(F64))
    high, low = (a >> 32 << 32).astype(F64), (a & 0xFFFFFFFF).astype(F64)
    return _from_double(form, directed(*two_sum(high, low), mode) if target == "f64" else sum_to_odd(high, low))


def _float_to_integer(form: Form, x: Value) -> Value:
    """Out of range, the result is the nearest end of the range."""
    dtype = DTYPES[form.types[0]]
    limits, x = np.iinfo(dtype), x.apply(_TO_WHOLE[form.choice(_TO_WHOLE, "rzi")])
    fits = x < float(limits.max + 1)
    for_nan = 1 << limits.bits - 1 if form.type == "f64" or limits.bits == 64 else 0
    beyond = x.is_nan().choose(x.code.constant(for_nan, dtype), limits.max)
    return fits.choose(fits.choose(x.maximum(limits.min), 0).astype(dtype), beyond)


def _from_double(form: Form, x: Value) -> Value:
    target = form.types[0]
    if target != "f64":
        x = rounded(x, target, form.choice(ROUNDINGS, "rn"), "ftz" in form and target == "f32")
    x = clamp_to_unit(x) if "sat" in form else (x <= 0).choose(0, x) if "relu" in form else x
    if target == "f64":
        return quiet(x)
    return truncated(x.astype(F32), target) if form.type == "f64" else stored(x, target)
