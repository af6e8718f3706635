"""Parameters and return values. Each is kept like a register, as a row of bytes for every thread."""

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.execute.operands import Operands, bits_of, dtype_of, items_of
from cuda_clinic.emulator.execute.state import Group, Step
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import address_of
from cuda_clinic.emulator.lanes import spread


def named_parameter(operands: Operands, instruction: ptx.Instruction) -> tuple[ptx.Variable, int] | None:
    """The parameter and offset that a load or store names outright."""
    match address_of(instruction):
        case ptx.Address(ptx.Symbol(name, extra), offset) if name in operands.parameters:
            return operands.parameters[name], offset + extra
    return None


def column(rows: np.ndarray, offset: int, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(rows[:, offset : offset + dtype.itemsize]).view(dtype)[:, 0]


def as_rows(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1)


def load_parameter(operands: Operands, site: Site, parameter: ptx.Variable, start: int) -> Step:
    dtype = dtype_of(site.instruction.modifiers[-1])
    writers = [operands.writer(item, dtype) for item in items_of(site.instruction.operands[0])]
    offsets = [start + number * dtype.itemsize for number in range(len(writers))]
    name, function = parameter.name, operands.flow.function
    may_be_pointer = function.is_kernel and parameter in function.params and dtype.itemsize == 8 and dtype.kind != "f"

    def step(group: Group) -> None:
        rows, masks = group.registers[name], group.undefined.get(name)
        values = [column(rows, offset, dtype) for offset in offsets]
        for write, value, offset in zip(writers, values, offsets, strict=True):
            write(group, value, None if masks is None else column(masks, offset, bits_of(dtype)))
        if may_be_pointer:
            group.wave.observer.loaded_pointers(site, group.threads, None, values)

    return step


def store_parameter(operands: Operands, site: Site, parameter: ptx.Variable, start: int) -> Step:
    dtype = dtype_of(site.instruction.modifiers[-1])
    items = items_of(site.instruction.operands[1])
    readers = [(operands.reader(item, dtype), operands.mask_reader(item, dtype)) for item in items]
    name, clear = parameter.name, np.zeros(1, bits_of(dtype))

    def patched(rows: np.ndarray | None, offset: int, values: np.ndarray) -> np.ndarray:
        if dtype.itemsize == parameter.size:
            return as_rows(values)
        rows = np.zeros((1, parameter.size), np.uint8) if rows is None else rows
        rows = spread(rows, max(len(rows), len(values))).copy()
        rows[:, offset : offset + dtype.itemsize] = as_rows(values)
        return rows

    def step(group: Group) -> None:
        for number, (read, read_mask) in enumerate(readers):
            offset, mask, masks = start + number * dtype.itemsize, read_mask(group), group.undefined.get(name)
            if mask is not None or masks is not None:
                masks = patched(masks, offset, clear if mask is None else mask)
            group.set(name, patched(group.registers.get(name), offset, read(group)), masks)

    return step
