"""Fuses multiplications and additions as the GPU's assembler does."""

from cuda_clinic.emulator.ptx import Module


def fuse(module: Module) -> None:
    """Rewrite the module in place."""
