"""Frames: entering a kernel or a function, and leaving it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.execute.operands import BOOL, Operands, bits_of, fill
from cuda_clinic.emulator.execute.state import BasicBlock, Frame, Group
from cuda_clinic.emulator.flow.values import Flow, address_of, names_in
from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.emulator.storage import Region, Storage, poison

# A local address is the number of the call, then that of the variable, then the offset. No call's number is reused.
CALL_SHIFT = 32
VARIABLE_SHIFT = 24


@dataclass(frozen=True)
class Routine:
    """A decoded function."""

    flow: Flow
    entry: BasicBlock
    variables: Sequence[tuple[ptx.Variable, int]]  # those in local memory, with their offsets
    stride: int
    unset: dict[str, tuple[np.ndarray, np.ndarray]]  # value and mask for registers that may be read before written

    @classmethod
    def of(cls, operands: Operands, entry: BasicBlock) -> "Routine":
        variables, offset = [], 0
        for variable in local_variables(operands):
            variables.append((variable, offset))
            offset += round_up(variable.size, 16)
        unset = {name: _unset(operands.register_type(name)) for name in operands.flow.unset}
        return cls(operands.flow, entry, variables, offset, unset)

    def start(self, group: Group) -> Group:
        """Prepare a group that has a new frame, and the parameters in its registers."""
        for name, (value, mask) in self.unset.items():
            group.set(name, value, mask)
        if self.stride:
            self._allocate(group, group.frame)
        return group

    def _allocate(self, group: Group, frame: Frame) -> None:
        launch, count = group.wave.launch, len(group.threads)
        if count * self.stride * (len(frame.path) // 2 + 1) > launch.limits.memory:
            raise Unsupported(
                "the emulator has no room for this kernel's local variables\n"
                f"Its limit is {launch.limits.memory:,} bytes for all running threads together."
            )
        storage = frame.storage = Storage.fresh(count * self.stride)
        frame.stride = self.stride
        for number, (variable, offset) in enumerate(self.variables, start=1):
            address = (group.wave.execution.calls << CALL_SHIFT) + (number << VARIABLE_SHIFT)
            frame.regions[variable.name] = Region(address, variable.size, offset)
            if variable.space == "param":
                span = np.s_[:, offset : offset + variable.size]
                storage.data.reshape(count, -1)[span] = group.registers[variable.name]
                storage.undefined.reshape(count, -1)[span] = group.undefined.get(variable.name, 0)


def local_variables(operands: Operands) -> list[ptx.Variable]:
    """The function's own, and the parameters whose address it takes."""
    function = operands.flow.function
    instructions = (each for each in function.body if each.opcode != "call" and not address_of(each))
    taken = {name for each in instructions for operand in each.operands[1:] for name in names_in(operand)}
    own = [variable for variable in function.variables.values() if variable.space == "local"]
    return own + [parameter for parameter in function.params if parameter.name in taken]


def _unset(dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    value = np.zeros(1, BOOL) if dtype == BOOL else poison(dtype.itemsize).view(bits_of(dtype))
    return value, fill(np.ones(1, bool), dtype)


def leave(group: Group) -> Group | None:
    """`ret`: hand the results to the caller's registers, or end the threads."""
    frame, caller = group.frame, group.frame.caller
    if caller is None:
        group.wave.retire(group.threads)
        return None
    if len(group.threads) != len(caller.threads):
        caller = caller.part(caller.threads.searchsorted(group.threads), caller.basic_block)
    for name, returned in zip(frame.results, frame.flow.function.returns, strict=False):
        if returned.name in group.registers:
            caller.set(name, group.registers[returned.name], group.undefined.get(returned.name))
        else:  # the function ran off its end without a value
            caller.set(name, poison(returned.size)[None], np.full((1, returned.size), 0xFF, np.uint8))
    return caller
