"""Floating-point arithmetic, as `arithmetic/floating.py` and `arithmetic/approximate.py` define it."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace

from cuda_clinic.emulator.arithmetic.operation import F32, F64, S64, U16, U32, Form
from cuda_clinic.emulator.native.codegen.formats import (
    ROUNDINGS,
    SMALLEST_NORMAL,
    canonical,
    clamp_to_unit,
    directed,
    flush,
    rounded,
    stored,
    sum_to_odd,
    two_sum,
    widen,
)
from cuda_clinic.emulator.native.codegen.ir import Function, Value

_NEAREST: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "rcp": lambda a: a.like(1) / a,
    "sqrt": lambda a: a.apply("sqrt"),
    "rsqrt": lambda a: a.like(1) / a.apply("sqrt"),
    "fma": lambda a, b, c: a.apply("fma", b, c),
}
_FROM_LIBM = {"sin": "sin", "cos": "cos", "lg2": "log2", "tanh": "tanh"}
_HIGH_WORD = 0xFFFFFFFF_00000000


def float_result(form: Form, sources: list[Value]) -> Value | None:
    """None for a form that is not compiled."""
    if form.type.endswith("x2"):
        half = replace(form, types=(form.type.removesuffix("x2"),))
        low, high = (float_result(half, [(each >> shift).astype(U16) for each in sources]) for shift in (0, 16))
        return None if low is None or high is None else low.bits.astype(U32) | high.bits.astype(U32) << 16
    if form.opcode in ("mad", "fms", "fnma"):
        if form.opcode != "mad":
            at = 2 if form.opcode == "fms" else 0
            sources[at] = (sources[at].bits ^ 1 << form.bits - 1).view(sources[at].dtype)
        form = replace(form, opcode="fma")
    if form.opcode == "copysign":
        return sources[1].apply("copysign", sources[0])
    if form.opcode in ("abs", "neg", "min", "max"):
        return _unrounded(form, sources)
    if form.type == "f64":
        return _double(form, sources)
    exact = form.opcode in ("add", "sub", "mul", "div", "rcp", "sqrt", "fma") and form.choice(ROUNDINGS, "rn") == "rn"
    if form.type == "f32" and exact and not (form.opcode == "div" and "approx" in form):
        result = _single_to_nearest(form, sources)
        if "sat" in form:
            return clamp_to_unit(result)
        finished = canonical(result)
        if "ftz" in form:  # a chain of such instructions then flushes each value once, and fixes its NaNs at the end
            finished.code.flushed[finished.text] = result
        return finished
    return _through_doubles(form, sources)


def _single_to_nearest(form: Form, sources: list[Value]) -> Value:
    compute = _NEAREST[form.opcode]
    if "ftz" not in form:
        return compute(*sources)
    a, *others = map(flush, sources)
    result = compute(a, *others)
    if form.opcode in ("add", "sub", "rcp", "sqrt"):
        return flush(result)
    # A flushing instruction rounds as if there were no subnormals. Twice the result is rounded like that too.
    twice = compute(a + a, others[0], *(addend + addend for addend in others[1:]))
    return (abs(twice) < 2 * SMALLEST_NORMAL).choose(result.bits & 1 << 31, result.bits).view(F32)


def _through_doubles(form: Form, sources: list[Value]) -> Value | None:
    mode, ftz = form.choice(ROUNDINGS, "rn"), "ftz" in form
    add = (lambda a, b: -sum_to_odd(-a, -b)) if mode == "rm" else sum_to_odd
    match form.opcode, [widen(each, form.type, ftz or form.opcode == "sin") for each in sources]:
        case "add" | "sub", [a, b]:
            exact = add(a, b if form.opcode == "add" else -b)
        case "fma", [a, b, c]:
            exact = add(a * b, c)
        case "div", [a, b] if "approx" in form:
            inverse = b.like(1) / b
            exact = a * (abs(inverse) < SMALLEST_NORMAL).choose(inverse * 0, inverse)
        case "ex2", [a]:
            exact = _power_of_two(a)
        case opcode, [a] if opcode in _FROM_LIBM:
            exact = _from_libm(_FROM_LIBM[opcode], a)
        case opcode, wide if opcode in _NEAREST:
            exact = _NEAREST[opcode](*wide)
        case _:
            return None
    if form.type == "f32" and "approx" in form:
        return canonical(flush(exact.astype(F32)) if ftz else exact.astype(F32))
    result = rounded(exact, form.type, mode, ftz)
    result = clamp_to_unit(result) if "sat" in form else (result <= 0).choose(0, result) if "relu" in form else result
    return stored(result, form.type)


def _power_of_two(x: Value) -> Value:
    """To within a double's last bits, wherever a single can hold the result."""

    def write(code: Function, x: Value) -> None:
        bounded = x.maximum(-200).minimum(200)
        whole = bounded.apply("nearbyint")
        fraction, series = bounded - whole, x.like(0)
        for power in range(13, -1, -1):
            series = series * fraction + math.log(2) ** power / math.factorial(power)
        scale = (whole + (2.0**52 + 1023)).bits << 52  # the sum's lowest bits are the biased exponent
        code.finish(x.is_nan().choose(x, series * scale.view(F64)))

    return _shared("power_of_two", write, x)


def _from_libm(name: str, x: Value) -> Value:
    def write(code: Function, x: Value) -> None:
        with code.loop(x, code.constant(0, U32)) as loop:
            values, lane = loop.values
            result = code.external(name, (F64, False), values.lane(lane))
            values = code.lane_numbers().eq(lane).choose(result, values)
            with code.when(lane < 31):
                loop.repeat(values, lane + 1)
        code.finish(values)

    return _shared(f"each_{name}", write, x)


def _shared(name: str, write: Callable[[Function, Value], None], x: Value) -> Value:
    """A function of doubles that is compiled once, however many instructions use it."""
    result = x.code.call(x.code.module.function(name, (F64, True), [(F64, True)], write), x)
    return result if x.lanes else result.lane(0)


def _double(form: Form, sources: list[Value]) -> Value | None:
    mode = form.choice(ROUNDINGS, "rn")
    if "ftz" in form:
        result = _high_word(_NEAREST[form.opcode](_high_word(sources[0])))
        return result.is_nan().choose(0x7FFFFFFF_00000000, result.bits).view(F64)
    if mode == "rn":
        return _NEAREST[form.opcode](*sources)
    if form.opcode not in ("add", "sub"):
        return None
    a, b = sources[0], sources[1] if form.opcode == "add" else -sources[1]
    total, error = two_sum(a, b)
    overflows = abs(total).eq(math.inf) & (abs(a) < math.inf) & (abs(b) < math.inf)
    if mode == "rm":  # only in this mode is x - x negative
        total = total.eq(0).choose(-(-a - b), total)
    return directed(total, overflows.choose(-total, error), mode)


def _high_word(x: Value) -> Value:
    high = (x.bits & _HIGH_WORD).view(F64)
    return (abs(high) < 2.0**-1022).choose(high * 0, high)


def _unrounded(form: Form, sources: list[Value]) -> Value | None:
    """Instructions whose result is one of their operands, but for its sign."""
    if "xorsign" in form:
        return None
    ftz, is_half = "ftz" in form, form.bits == 16
    a, *others = (widen(each, form.type, ftz) if is_half else flush(each) if ftz else each for each in sources)
    if others:
        (b,), lower = others, form.opcode == "min"
        loses = b.is_nan() if "NaN" not in form else a.is_nan()
        result = ((a < b if lower else a > b) | loses).choose(a, b)
        result = a.eq(b).choose((a.bits | b.bits if lower else a.bits & b.bits).view(a.dtype), result)
    else:
        result = a.is_nan().choose(a, abs(a) if form.opcode == "abs" else -a)
    if form.type == "f64":
        return quiet(result)
    return stored(result, form.type) if is_half else canonical(result)


def quiet(x: Value) -> Value:
    """Doubles, with signalling NaNs made quiet."""
    return x.is_nan().choose(x.view(S64) | 1 << 51, x.view(S64)).view(F64)
