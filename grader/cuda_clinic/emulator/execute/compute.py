"""Instructions that only read and write the thread's own registers."""

from collections.abc import Callable

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.arithmetic import Operation, lookup
from cuda_clinic.emulator.execute.operands import BOOL, U64, Operands, Reader, Undecodable, bits_of, dtype_of, items_of
from cuda_clinic.emulator.execute.state import Group, Step
from cuda_clinic.emulator.execute.undefined import Rule, rule_for
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import CARRY
from cuda_clinic.emulator.loading import WINDOW_SHIFT, WINDOWS
from cuda_clinic.emulator.storage import UNSIGNED


def compute(operands: Operands, site: Site) -> Step:
    instruction = site.instruction
    if not instruction.operands:
        raise Undecodable
    target, *sources = instruction.operands
    if instruction.opcode == "mov" and any(isinstance(each, ptx.Vector) for each in instruction.operands):
        operation = _packing(dtype_of(instruction.modifiers[-1]), len(items_of(target)), len(items_of(sources[0])))
        return _step(operands, site, operation, list(items_of(target)), list(items_of(sources[0])))
    found = _address_operation(instruction) or lookup(
        instruction.opcode, instruction.modifiers, isinstance(target, ptx.Pair)
    )
    if found is None:
        raise Undecodable
    carry = ptx.Register(CARRY)
    targets = [*items_of(target), *[carry] * found.writes_carry]
    return _step(operands, site, found, targets, sources + [carry] * found.reads_carry)


def _step(
    operands: Operands, site: Site, operation: Operation, targets: list[ptx.Operand], sources: list[ptx.Operand]
) -> Step:
    if len(sources) != len(operation.sources) or len(targets) != len(operation.results):
        raise Undecodable
    typed = list(zip(sources, operation.sources, strict=True))
    readers = [operands.reader(*each) for each in typed]
    mask_readers = [operands.mask_reader(*each) for each in typed]
    writers = [operands.writer(*each) for each in zip(targets, operation.results, strict=True)]
    clear = [np.zeros(1, bits_of(dtype)) for dtype in operation.sources]
    packs = site.instruction.opcode == "mov" and len(sources) + len(targets) > 2
    rule = _moved(operation) if packs else rule_for(site.instruction, operation)
    names = operands.flow.reads[site]

    def general(group: Group) -> None:
        values = [read(group) for read in readers]
        results = _as_tuple(operation.apply(*values))
        masks: list[np.ndarray] | list[None] = [None] * len(results)
        if not group.undefined.keys().isdisjoint(names):
            found = (read(group) for read in mask_readers)
            masks = rule(values, [none if mask is None else mask for mask, none in zip(found, clear, strict=True)])
        for write, result, mask in zip(writers, results, masks, strict=True):
            write(group, result, mask)

    match targets:
        case [ptx.Register(name)] if operands.register_type(name).itemsize == operation.results[0].itemsize:
            return _quick(name, operation.apply, readers, general)
    return general


def _as_tuple(results: np.ndarray | tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return results if isinstance(results, tuple) else (results,)


def _quick(name: str, apply: Callable[..., np.ndarray], readers: list[Reader], general: Step) -> Step:
    """The usual case, with one result and nothing undefined, spelt out for each number of operands."""
    if not 1 <= len(readers) <= 3:
        return general
    a, b, c = (readers * 3)[:3]

    def unary(group: Group) -> None:
        if group.undefined:
            general(group)
        else:
            group.registers[name] = apply(a(group))

    def binary(group: Group) -> None:
        if group.undefined:
            general(group)
        else:
            group.registers[name] = apply(a(group), b(group))

    def ternary(group: Group) -> None:
        if group.undefined:
            general(group)
        else:
            group.registers[name] = apply(a(group), b(group), c(group))

    return (unary, binary, ternary)[len(readers) - 1]


def _packing(whole: np.dtype, targets: int, sources: int) -> Operation:
    """`mov` between one register and a vector of its parts."""
    count = max(targets, sources)
    if min(targets, sources) != 1 or whole.itemsize // count not in UNSIGNED:
        raise Undecodable
    whole, part = bits_of(whole), np.dtype(UNSIGNED[whole.itemsize // count])
    shifts = [8 * part.itemsize * number for number in range(count)]

    def pack(*parts: np.ndarray) -> np.ndarray:
        return sum((each.astype(whole) << shift for each, shift in zip(parts, shifts, strict=True)), np.zeros(1, whole))

    if targets == 1:
        return Operation((part,) * count, (whole,), pack)
    return Operation((whole,), (part,) * count, lambda value: tuple((value >> shift).astype(part) for shift in shifts))


def _moved(operation: Operation) -> Rule:
    return lambda values, masks: list(_as_tuple(operation.apply(*masks)))


def _address_operation(instruction: ptx.Instruction) -> Operation | None:
    """`cvta` and `isspacep`. Global and constant addresses are generic as they stand."""
    if instruction.opcode not in ("cvta", "isspacep"):
        return None
    space = next(each for each in instruction.modifiers if each != "to").partition("::")[0]
    window = WINDOWS.get("local" if space == "param" else space, 0)
    if instruction.opcode == "isspacep" and space != "const":
        return Operation((U64,), (BOOL,), lambda address: address >> WINDOW_SHIFT == window >> WINDOW_SHIFT)
    if instruction.modifiers[-1] != "u64":
        return None
    shift = np.uint64(-window % 2**64 if "to" in instruction.modifiers else window)
    return Operation((U64,), (U64,), (lambda address: address + shift) if window else (lambda address: address))
