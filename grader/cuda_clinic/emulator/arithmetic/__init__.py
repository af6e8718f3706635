"""Every PTX instruction whose results depend only on its operands, computed as the hardware computes it."""

import functools

# Importing these modules fills the table of builders.
from cuda_clinic.emulator.arithmetic import approximate, bits, compare, convert, floating, integer, video  # noqa: F401
from cuda_clinic.emulator.arithmetic.fusion import fuse
from cuda_clinic.emulator.arithmetic.operation import DTYPES, Form, Operation, build

__all__ = ["Operation", "fuse", "lookup"]


@functools.cache
def lookup(opcode: str, modifiers: tuple[str, ...], paired: bool = False) -> Operation | None:
    """The operation for an instruction, or None. `paired` says that its destination is written `p|q`."""
    types = tuple(modifier for modifier in modifiers if modifier in DTYPES)
    flags = tuple(modifier for modifier in modifiers if modifier not in DTYPES)
    operation = build(Form(opcode, types, flags, paired))
    if operation and len(operation.results) - operation.writes_carry != 1 + paired:
        return None
    return operation
