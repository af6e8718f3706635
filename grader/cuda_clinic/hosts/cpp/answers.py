"""An answer's C++ function as a Python one, for a harness to call. `support/answer.cuh` is its other half."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cuda_clinic.emulator.addresses import host_bytes

ENTRY = "clinic_answer"
_MOST_ARGUMENTS = 32


class _Value(ctypes.Structure):
    _fields_ = (("pointer", ctypes.c_void_p), ("integer", ctypes.c_longlong), ("real", ctypes.c_double))


@dataclass(frozen=True)
class Answer:
    """An array is passed as a pointer to a copy in the program's heap, and gets that copy's contents afterwards.

    A parameter gets the same memory whenever its size is the same, as a caller that refills one buffer would give.
    """

    library: ctypes.CDLL
    allocate: Callable[[int], int]
    enter: Callable[[], object]  # runs ENTRY
    gpus: int = 1  # how many a harness may ask the function to use
    _buffers: dict[tuple[int, int], int] = field(default_factory=dict)

    def __call__(self, *arguments: Any) -> int | float | None:
        values = (_Value * _MOST_ARGUMENTS).in_dll(self.library, "clinic_values")
        copies = []
        for position, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                key = position, argument.nbytes
                address = self._buffers[key] = self._buffers.get(key) or self.allocate(argument.nbytes)
                copy: np.ndarray = np.ndarray(argument.shape, argument.dtype, host_bytes(address, argument.nbytes))
                copy[...] = argument
                copies.append((argument, copy))
                values[position] = _Value(address)
            else:
                values[position] = _Value(None, int(argument) if np.isfinite(argument) else 0, float(argument))
        self.enter()
        for argument, copy in copies:
            if argument.flags.writeable:
                argument[...] = copy
        return (None, values[0].integer, values[0].real)[ctypes.c_int.in_dll(self.library, "clinic_result_kind").value]
