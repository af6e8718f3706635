"""Which bit patterns are infinite or NaN, and which instructions belong to the math library."""

import re
from functools import lru_cache

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.arithmetic.operation import DTYPES
from cuda_clinic.emulator.naming import source_name

FINITE, INFINITE, NAN = range(3)
# For each format: its width in bytes, and the bits of its infinity.
_FORMATS = {"f16": (2, 0x7C00), "bf16": (2, 0x7F80), "f32": (4, 0x7F800000), "f64": (8, 0x7FF << 52)}
_HIGH_WORD = 4, 0x7FF00000
_MATH_CALL = re.compile(
    r"\b((?:__|h2?)?(?:exp|exp2|exp10|expm1|log|log2|log10|log1p|pow|sinh|cosh|a(?:sin|cos)h?|atanh|[tl]gamma"
    r"|erfc?inv|erfcx|normcdfinv|ldexp|fmod)f?)\s*\("
)
# How a source may write an infinity or a NaN of its own. `fminf`, `sinf` and `isnan` write none.
_SPELLINGS = {
    INFINITE: re.compile(r"(?<![ms])inf(?!o)|[uo]sinf|huge|0x[7f]f[8f]0|(/|logf?\s*\()\s*0[.0f]*(?![\d.])", re.I),
    NAN: re.compile(r"(?<!is)nan(?![ot])|0x[7f]f[cf]", re.I),
}


def formats_of(instruction: ptx.Instruction) -> tuple[str | None, str | None]:
    """The float format of an instruction's result, and that of its operands. A pair counts as its halves."""
    types = [each.removesuffix("x2") for each in instruction.modifiers if each in DTYPES] or [""]
    result, source = (each if each in _FORMATS else None for each in (types[0], types[-1]))
    return result, source


def classify(values: np.ndarray, format: str | None) -> np.ndarray:
    """FINITE, INFINITE or NAN for each entry. One that packs several numbers gets the worst of them."""
    width, infinity = _FORMATS.get(format or "", (16, 0))
    if (width, values.itemsize) == (8, 4):
        width, infinity = _HIGH_WORD
    if values.itemsize < width:
        return np.zeros(len(values), np.int8)
    magnitudes = np.ascontiguousarray(values).view(f"u{width}") & ((1 << 8 * width - 1) - 1)
    if values.itemsize > width:
        magnitudes = magnitudes.reshape(len(values), -1).max(axis=1)
    return (magnitudes >= infinity).view(np.int8) + (magnitudes > infinity)


def as_doubles(values: np.ndarray, format: str | None) -> np.ndarray | None:
    """None where an entry is not one number of that format."""
    if format is None or values.itemsize != _FORMATS[format][0]:
        return None
    if format == "bf16":
        values = values.view(np.uint16).astype(np.uint32) << 16
    return values.view(f"f{values.itemsize}").astype(np.float64)


def literal(operand: ptx.Immediate, format: str | None) -> np.ndarray:
    return operand.array(DTYPES[format or "u64"])


def math_call(source: str, function: ptx.Function, instruction: ptx.Instruction) -> str:
    """The library function that the instruction's line calls, if it is one that can overflow or has a domain."""
    if not instruction.line:  # under -G it is a function of its own
        return _math_calls(source_name(function.name).removeprefix("__nv_") + "(")[0]
    calls = _math_calls(source)
    return calls[instruction.line - 1] if instruction.line <= len(calls) else ""


def is_library_limit(source: str, function: ptx.Function, instruction: ptx.Instruction) -> bool:
    """Whether the math library here answers with a literal infinity or NaN, as `logf(0)` does, without computing it."""
    format = formats_of(instruction)[0]
    if (
        format is None
        or instruction.opcode not in ("mov", "selp", "add")
        or not math_call(source, function, instruction)
    ):
        return False
    literals = [literal(each, format) for each in instruction.operands if isinstance(each, ptx.Immediate)]
    worst = max((classify(each, format).item() for each in literals), default=FINITE)
    # The library also moves an infinity into a register only to compute with it. Under -G it moves `log`'s answer too.
    is_answer = (
        instruction.opcode != "mov" or worst == NAN or (not instruction.line and any(each[0] < 0 for each in literals))
    )
    return worst > FINITE and is_answer and not _SPELLINGS[worst].search(source)


@lru_cache(maxsize=64)
def _math_calls(source: str) -> list[str]:
    return [match[1] if (match := _MATH_CALL.search(line)) else "" for line in source.split("\n")]
