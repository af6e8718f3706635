"""Every PTX instruction whose results depend only on its operands, computed as the hardware computes it."""

from cuda_clinic.emulator.arithmetic.operation import Operation

__all__ = ["Operation", "lookup"]


def lookup(opcode: str, modifiers: tuple[str, ...], paired: bool = False) -> Operation | None:
    """The operation for an instruction, or None. `paired` says that its destination is written `p|q`."""
    return None
