"""Fuses multiplications into the additions that follow them, as the GPU's assembler does after PTX.

PTX lets `mul` and `add` without a rounding modifier become one `fma`, which rounds once instead of twice. These rules
were read from what ptxas 13 makes of small examples:

- A product is fused only if every use of it, also through `mov` and `neg`, is such an addition.
- They must be in its basic block, unless one factor is a literal or a kernel's parameter. A block also ends at each
  instruction that the assembler expands into branches, such as a division.
- An addition takes one product. It prefers one that nothing else uses, and then its first operand.
- Nothing is fused in a debug build.

The assembler also moves code between blocks to save registers, and now and then fuses a pair that these rules do not.

`mul t, a, b` becomes `mov t, a` and `add d, t, c` becomes `fma d, t, b, c`, so no instruction changes its place.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.arithmetic.operation import FLOATS, Form, Operation, build, provides

_FLOAT_TYPES = frozenset(FLOATS.split())
_ENDS_BLOCK = frozenset({"bra", "brx", "call", "ret", "exit", "membar", "fence"})


def fuse(module: ptx.Module) -> None:
    """Rewrite the module in place."""
    if "debug" in module.target:
        return
    for function in module.functions.values():
        if any(_is_unrounded(instruction, "mul") for instruction in function.body):
            _fuse_function(function)


@provides("fms fnma", FLOATS, "rn ftz sat")
def _signed_fma(form: Form) -> Operation | None:
    """Our own opcodes for a * b - c and c - a * b. The hardware negates operands for free; PTX cannot say that."""
    fma = build(replace(form, opcode="fma"))
    if fma is None:
        return None
    raw = np.dtype(f"u{form.dtype.itemsize}")
    sign = np.array([0x80008000 if form.type.endswith("x2") else 1 << form.bits - 1], raw)

    def negate(x: np.ndarray) -> np.ndarray:
        return (x.view(raw) ^ sign).view(x.dtype)

    if form.opcode == "fms":
        return form.uniform(3, lambda a, b, c: fma.apply(a, b, negate(c)))
    return form.uniform(3, lambda a, b, c: fma.apply(negate(a), b, c))


@dataclass(frozen=True, order=True)
class _Use:
    """An operand of the instruction at `index`. `position` is 1 for its first source."""

    index: int
    position: int


class _Flow:
    """Where each register of a function is read and written, and which basic block each instruction is in."""

    def __init__(self, function: ptx.Function) -> None:
        self.body = function.body
        self.parameters = {ptx.Symbol(parameter.name) for parameter in function.params if function.is_kernel}
        self.reads: defaultdict[ptx.Operand, list[_Use]] = defaultdict(list)
        self.writes: defaultdict[ptx.Operand, list[int]] = defaultdict(list)
        self.blocks: list[int] = []
        targets, block = _branch_targets(function), 0
        for index, instruction in enumerate(self.body):
            block += index in targets
            self.blocks.append(block)
            block += _ends_block(instruction)
            for position, operand in enumerate(instruction.operands):
                for register in _registers(operand):
                    if position == 0 and not isinstance(operand, ptx.Address):
                        self.writes[register].append(index)
                    else:
                        self.reads[register].append(_Use(index, position))

    def additions_of(self, start: int) -> list[_Use]:
        """The additions that the product at `start` feeds, or none if it cannot be fused into them all."""
        product = self.body[start]
        uses = sorted(self._final_uses(start, product))
        factor = product.operands[2]
        for use in uses:
            addition = self.body[use.index]
            if not (_is_unrounded(addition, "add", "sub") and _same_kind(product, addition)):
                return []
            if self.blocks[use.index] != self.blocks[start] and not self.is_constant(factor):
                return []
            if any(start <= index < use.index for index in self.writes[factor]):
                return []
        return uses if len({use.index for use in uses}) == len(uses) else []

    def is_constant(self, operand: ptx.Operand) -> bool:
        """Whether the assembler can write it into an instruction, and so needs no register for it."""
        if len(self.writes[operand]) != 1:
            return isinstance(operand, ptx.Immediate)
        match self.body[self.writes[operand][0]]:
            case ptx.Instruction("mov", _, (_, ptx.Immediate()), None):
                return True
            case ptx.Instruction("ld", _, (_, ptx.Address(base)), None):
                return base in self.parameters
        return False

    def _final_uses(self, index: int, product: ptx.Instruction) -> Iterator[_Use]:
        """Follows copies and negations. A value that cannot be followed yields its writer, which is no addition."""
        result = self.body[index].operands[0]
        if len(self.writes[result]) != 1 or self.body[index].guard:
            yield _Use(index, 0)
            return
        for use in self.reads[result]:
            user = self.body[use.index]
            is_copy = user.opcode == "mov" and user.operands[1] == result
            if use.index <= index:
                yield _Use(index, 0)
            elif is_copy or (user.opcode == "neg" and _same_kind(product, user)):
                yield from self._final_uses(use.index, product)
            else:
                yield use


def _fuse_function(function: ptx.Function) -> None:
    flow, body = _Flow(function), function.body
    products = []
    for index, instruction in enumerate(body):
        if _is_unrounded(instruction, "mul"):
            result, first, second = instruction.operands
            if flow.is_constant(first):
                instruction.operands = result, second, first
            products.append((flow.additions_of(index), index))
    taken: set[int] = set()
    for uses, index in sorted(products, key=lambda product: (len(product[0]) > 1, product[0][:1])):
        if uses and taken.isdisjoint(use.index for use in uses):
            taken.update(use.index for use in uses)
            _rewrite(body[index], [(body[use.index], use.position) for use in uses])


def _rewrite(product: ptx.Instruction, additions: list[tuple[ptx.Instruction, int]]) -> None:
    result, first, second = product.operands
    for addition, position in additions:
        operands = addition.operands
        addition.opcode = "fma" if addition.opcode == "add" else "fms" if position == 1 else "fnma"
        addition.modifiers = ("rn", *addition.modifiers)
        addition.operands = (operands[0], operands[position], second, operands[3 - position])
    kind = product.modifiers[-1]
    product.opcode, product.operands = "mov", (result, first)
    product.modifiers = (kind if kind in ("f32", "f64") else f"b{8 * ptx.TYPE_SIZES[kind]}",)


def _branch_targets(function: ptx.Function) -> set[int]:
    jumps = (step for step in function.body if step.opcode == "bra")
    names = {operand.name for jump in jumps for operand in jump.operands if isinstance(operand, ptx.Symbol)}
    names.update(*function.branch_targets.values())
    return {index for name, index in function.labels.items() if name in names}


def _ends_block(instruction: ptx.Instruction) -> bool:
    if instruction.opcode in ("div", "rem", "rcp", "sqrt"):
        return not {"approx", "full", "u32"} & {*instruction.modifiers}
    return instruction.opcode in _ENDS_BLOCK or instruction.guard is not None or instruction.name == "rsqrt.approx.f64"


def _is_unrounded(instruction: ptx.Instruction, *opcodes: str) -> bool:
    if instruction.opcode not in opcodes or len(instruction.operands) != 3 or not instruction.modifiers:
        return False
    *flags, kind = instruction.modifiers
    return kind in _FLOAT_TYPES and {*flags} <= ({"ftz"} if instruction.opcode == "mul" else {"ftz", "sat"})


def _same_kind(a: ptx.Instruction, b: ptx.Instruction) -> bool:
    return a.modifiers[-1:] == b.modifiers[-1:] and ("ftz" in a.modifiers) == ("ftz" in b.modifiers)


def _registers(operand: ptx.Operand | None) -> Iterator[ptx.Register]:
    match operand:
        case ptx.Register():
            yield operand
        case ptx.Address():
            yield from _registers(operand.base)
        case ptx.Pair():
            yield from _registers(operand.first)
        case ptx.Vector() | ptx.OperandList():
            for item in operand.items:
                yield from _registers(item)
