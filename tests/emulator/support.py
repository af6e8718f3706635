"""Runs CUDA source on a bare Device. A kernel is called `k`, and `// here` marks the line that a finding must name."""

from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator import Allocation, Argument, Device
from cuda_clinic.emulator.signature import Program

ALLOCATED_ON, COPIED_ON, LAUNCHED_ON = 101, 102, 103


@dataclass(frozen=True)
class Empty:
    """An argument that is allocated and never written."""

    count: int
    dtype: type = np.int32


def ints(count):
    return np.arange(count, dtype=np.int32)


def zeros(count, dtype=np.int32):
    return np.zeros(count, dtype)


def load(device, source, debug=False):
    return device.load(Program(source.replace("KERNEL", 'extern "C" __global__ void k'), debug=debug).module)


def upload(device, value, name="", **options):
    """An allocation that holds a NumPy array, or nothing yet."""
    array = np.empty(value.count, value.dtype) if isinstance(value, Empty) else np.ascontiguousarray(value)
    allocation = device.memory.allocate(array.nbytes, line=ALLOCATED_ON, **{"origin": "pool", **options})
    allocation.name, allocation.dtype, allocation.shape = name, array.dtype, array.shape
    if not isinstance(value, Empty):
        device.copy(allocation.address, array.ctypes.data, array.nbytes, COPIED_ON)
    return allocation


def pointer(address, name="", **options):
    return Argument(int(address).to_bytes(8, "little"), name, **options)


def dim3(size):
    return (*size, 1, 1)[:3] if isinstance(size, tuple) else (size, 1, 1)


class Launched:
    """Launches `k`. Keywords are its arguments: arrays are uploaded, and a Python int is passed as it is."""

    def __init__(self, source, grid=1, block=32, *, device=None, debug=False, options=None, **arguments):
        self.source = source
        self.device = device or Device()
        self.allocations = {}
        given = [self._argument(name, value) for name, value in arguments.items()]
        kernel = load(self.device, source, debug).kernels["k"]
        self.touches = self.device.launch(kernel, dim3(grid), dim3(block), given, line=LAUNCHED_ON, **options or {})
        self.findings, self.fault = self.device.findings, self.device.fault

    def _argument(self, name, value):
        if isinstance(value, np.ndarray | Empty):
            value = upload(self.device, value, name)
        if isinstance(value, Allocation):
            self.allocations[name] = value
            return pointer(value.address, name)
        if isinstance(value, Argument):
            return value
        return Argument((np.int64(value) if isinstance(value, int) else value).tobytes(), name)

    def __getitem__(self, name):
        allocation = self.allocations[name]
        return allocation.data.view(allocation.dtype).reshape(allocation.shape).copy()

    @property
    def marked(self):
        return [number for number, text in enumerate(self.source.split("\n"), 1) if "// here" in text]

    def clean(self):
        assert (self.findings, self.fault) == ([], None), self.findings
        return self

    def only(self, kind, severity="error"):
        """The first finding, which must be on a marked line. No finding may be of another kind or severity."""
        assert {(each.kind, each.severity) for each in self.findings} == {(kind, severity)}, self.findings
        assert self.findings[0].line in self.marked, self.findings[0]
        return self.findings[0]
