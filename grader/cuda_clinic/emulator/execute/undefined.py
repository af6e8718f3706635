"""How undefined bits pass through arithmetic.

Bits are followed exactly through the instructions that compilers use to pack and unpack struct fields, so padding
never taints its neighbours. Anything else makes its whole result undefined.
"""

from collections.abc import Callable, Sequence

import numpy as np

from cuda_clinic.emulator.arithmetic import Operation
from cuda_clinic.emulator.execute.operands import bits_of, fill
from cuda_clinic.emulator.ptx import Instruction

# From the operands' values and masks, all arrays, to the mask of each result.
Rule = Callable[[Sequence[np.ndarray], Sequence[np.ndarray]], list[np.ndarray]]
# For instructions that only move or combine single bits: how many leading operands are data rather than control.
_DATA_OPERANDS = {
    **dict.fromkeys(("mov", "not", "shl", "shr", "bfe", "brev", "cvt"), 1),
    **dict.fromkeys(("and", "or", "xor", "prmt", "shf", "bfi", "selp", "slct"), 2),
    "lop3": 3,
}


def rule_for(instruction: Instruction, operation: Operation) -> Rule:
    opcode, modifiers = instruction.opcode, instruction.modifiers
    integers = not any(modifier.startswith(("f", "bf", "tf", "e4", "e5", "sat", "pack")) for modifier in modifiers)
    if len(operation.results) == 1 and opcode in _DATA_OPERANDS and (integers or opcode != "cvt"):
        return _bitwise(operation, _DATA_OPERANDS[opcode])
    if integers and len(operation.results) == 1 and opcode in ("add", "sub", "mul", "mad") and "hi" not in modifiers:
        return _carried(bits_of(operation.results[0]), multiplies=opcode in ("mul", "mad"))
    if opcode == "setp" and integers and len(operation.sources) == 2 and modifiers[0] in ("eq", "ne"):
        return _equality(len(operation.results))
    return lambda values, masks: [fill(_any(masks), dtype) for dtype in operation.results]


def _any(masks: Sequence[np.ndarray]) -> np.ndarray:
    tainted = np.zeros(1, bool)
    for mask in masks:
        tainted = tainted | (mask != 0)
    return tainted


def _bitwise(operation: Operation, data: int) -> Rule:
    """A result bit is undefined if it changes when the operands' undefined bits are set rather than clear."""
    bits = bits_of(operation.results[0])

    def rule(values: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> list[np.ndarray]:
        def attempt(raised: int) -> np.ndarray:
            operands = list(values)
            for number, mask in enumerate(masks[:data]):
                raw = values[number].view(mask.dtype)
                operands[number] = (raw | mask if raised >> number & 1 else raw & ~mask).view(values[number].dtype)
            return operation.apply(*operands).view(bits)

        base, changed = attempt(0), fill(_any(masks[data:]), bits)
        for raised in range(1, 1 << data):
            changed = changed | (attempt(raised) ^ base)
        return [changed]

    return rule


def _carried(bits: np.dtype, multiplies: bool) -> Rule:
    """Carries move upwards only, and a defined zero times anything is zero."""

    def rule(values: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> list[np.ndarray]:
        mask = masks[0] | masks[1]
        if multiplies:
            zero = ((values[0] == 0) & (masks[0] == 0)) | ((values[1] == 0) & (masks[1] == 0))
            mask = (mask * ~zero).astype(bits)
        if len(masks) > 2:
            mask = mask | masks[2]
        return [mask | -mask]

    return rule


def _equality(results: int) -> Rule:
    """Two values that differ in a defined bit are unequal, whatever their other bits are."""

    def rule(values: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> list[np.ndarray]:
        mask = masks[0] | masks[1]
        differing = (values[0].view(mask.dtype) ^ values[1].view(mask.dtype)) & ~mask
        return [(mask != 0) & (differing == 0)] * results

    return rule
