"""Compiles CUDA C++ to PTX and runs it on the CPU, while checkers observe."""

from cuda_clinic.emulator.arguments import Argument, View
from cuda_clinic.emulator.device import Device
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.limits import Limits, Unsupported
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.module import Module
from cuda_clinic.emulator.naming import Names
from cuda_clinic.emulator.streams import Stream, Use

__all__ = [
    "Allocation",
    "Argument",
    "Device",
    "Kernel",
    "Limits",
    "Module",
    "Names",
    "Stream",
    "Unsupported",
    "Use",
    "View",
]
