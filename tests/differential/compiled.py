"""Makes the stand-in run every block as compiled code.

A kernel mixes many instructions, and one that is not compiled would send the whole of it to the NumPy executor. So
here the rare arithmetic that compiled code leaves out calls back into NumPy, and all the rest is put to the test.
"""

import ctypes
import re
from unittest.mock import patch

import numpy as np

from cuda_clinic.emulator import Limits
from cuda_clinic.emulator.arithmetic import lookup
from cuda_clinic.emulator.native.codegen import instructions
from cuda_clinic.emulator.native.codegen.compute import results_of
from cuda_clinic.emulator.native.large import LargeLaunch
from cuda_clinic.trace import Coverage

NOT_COMPILED = re.compile(
    r"^(v\w+|fns|dp2a)\.|[su]16x2|^m(in|ax)\.relu|^mad(24)?\.hi\.sat|^prmt\.\w+\.b32|^setp?\..*x2|xorsign"
    r"|^(mul|fma|mad|div|rcp|sqrt)\.r[zmp]\.f64|^cvt\..*(tf32|satfinite|pack|e[45]m)"
)
_kept = []  # compiled code has only their addresses


def compile_everything(device):
    device.set_limits(Limits(blocks="sample", cores=1))
    patch.object(LargeLaunch, "_check_sample", return_value=False).start()
    patch.object(instructions, "results_of", _results_of).start()


def blocks_given_up(device):
    """Since the last call."""
    checked, device.coverage = device.coverage.checked, Coverage()
    return checked


def _results_of(form, sources):
    results = results_of(form, list(sources))
    if results is not None or not NOT_COMPILED.search(".".join((form.opcode, *form.flags, *form.types))):
        return results
    operation, code = lookup(form.opcode, form.flags + form.types, form.paired), sources[0].code
    given, made = ([np.zeros(32, dtype) for dtype in dtypes] for dtypes in (operation.sources, operation.results))

    @ctypes.CFUNCTYPE(None, ctypes.c_uint64)
    def apply(_):
        with np.errstate(all="ignore"):
            found = operation.apply(*given)
        for array, values in zip(made, found if len(made) > 1 else [found], strict=True):
            array[:] = values

    def place(address):
        return code.constant(address, np.dtype("u8"))

    _kept.append(apply)
    for array, source in zip(given, sources, strict=True):
        place(array.ctypes.data).store((source.astype(np.dtype("u1")) if array.dtype == bool else source).spread())
    code.call_address(place(ctypes.cast(apply, ctypes.c_void_p).value), place(0))
    loaded = [place(array.ctypes.data).load(np.dtype(f"u{array.itemsize}"), lanes=True) for array in made]
    return [value.ne(0) if array.dtype == bool else value for value, array in zip(loaded, made, strict=True)]
