"""Comparisons and selections."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuda_clinic.emulator.arithmetic.formats import FORMATS, flush
from cuda_clinic.emulator.arithmetic.operation import (
    BITS,
    DTYPES,
    FLOATS,
    INTEGERS,
    PRED,
    Form,
    Operation,
    on_pairs,
    paired_sources,
    provides,
    split_sources,
)

_Test = Callable[[np.ndarray, np.ndarray], np.ndarray]

ORDERED: dict[str, _Test] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_INTEGER_TESTS: dict[str, _Test] = {
    **ORDERED,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
}
# With a NaN on either side, the tests that end in `u` hold and the others do not.
_FLOAT_TESTS: dict[str, _Test] = {
    **ORDERED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINERS = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}
_CLASSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda x: ~np.isnan(x),
    "notanumber": np.isnan,
    "normal": lambda x: np.isfinite(x) & ~_is_subnormal(x),  # PTX counts zero as normal.
    "subnormal": lambda x: _is_subnormal(x),
}
_FLAGS = " ".join([*_INTEGER_TESTS, *_FLOAT_TESTS, *_COMBINERS, "ftz"])
_SCALARS = f"{BITS} {INTEGERS} f32 f64"


@provides("setp", f"{BITS} {INTEGERS} {FLOATS}", _FLAGS)
def _set_predicate(form: Form) -> Operation | None:
    if form.type.endswith("x2"):
        return _set_predicate_per_half(form)
    test = _test(form)
    if test is None:
        return None
    sources, results = (form.dtype, form.dtype), (PRED,) * (1 + form.paired)
    combine = _COMBINERS.get(form.choice(_COMBINERS))
    if combine is None:
        return Operation(sources, results, (lambda a, b: (holds := test(a, b), ~holds)) if form.paired else test)

    def combined(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        holds = test(a, b)
        return (combine(holds, c), combine(~holds, c)) if form.paired else combine(holds, c)

    return Operation((*sources, PRED), results, combined)


def _set_predicate_per_half(form: Form) -> Operation | None:
    single = _set_predicate(replace(form, types=(form.type.removesuffix("x2"),), paired=False))
    if single is None:
        return None
    return Operation(
        paired_sources(single),
        (PRED, PRED),
        lambda *sources: tuple(single.apply(*half) for half in split_sources(single, sources)),
    )


def _test(form: Form) -> _Test | None:
    tests = _FLOAT_TESTS if form.type in FLOATS.split() else _INTEGER_TESTS
    test, ftz = tests.get(form.choice(tests)), "ftz" in form
    if test and form.type in ("f16", "bf16"):
        widen = FORMATS[form.type].widen
        return lambda a, b: test(widen(a, ftz), widen(b, ftz))
    if test and ftz:
        return lambda a, b: test(flush(a), flush(b))
    return test


@provides("set", f"{BITS} {INTEGERS} {FLOATS}", _FLAGS, type_count=2)
def _set_value(form: Form) -> Operation | None:
    """True is 1.0 in a floating type, and all ones in an integer type."""
    result, source = form.types
    if source.endswith("x2"):
        half = result.removesuffix("x2") if result == source else "u16"
        single = _set_value(replace(form, types=(half, source.removesuffix("x2"))))
        return on_pairs(single) if single else None
    predicate = _set_predicate(replace(form, types=(source,)))
    if predicate is None:
        return None
    false = np.zeros(1, DTYPES[result])
    true = FORMATS[result].store(np.ones(1)) if result in FORMATS else ~false
    return Operation(
        predicate.sources, (false.dtype,), lambda *sources: np.where(predicate.apply(*sources), true, false)
    )


@provides("selp", _SCALARS)
def _select(form: Form) -> Operation:
    return Operation((form.dtype, form.dtype, PRED), (form.dtype,), lambda a, b, first: np.where(first, a, b))


@provides("slct", _SCALARS, "ftz", type_count=2)
def _select_by_sign(form: Form) -> Operation:
    value, ftz = DTYPES[form.types[0]], "ftz" in form
    return Operation(
        (value, value, form.dtype), (value,), lambda a, b, c: np.where((flush(c) if ftz else c) >= 0, a, b)
    )


@provides("testp", "f32 f64", " ".join(_CLASSES))
def _classify(form: Form) -> Operation | None:
    return Operation((form.dtype,), (PRED,), _CLASSES[form.flags[0]]) if form.flags else None


def _is_subnormal(x: np.ndarray) -> np.ndarray:
    return (x != 0) & (abs(x) < np.finfo(x.dtype).smallest_normal)
