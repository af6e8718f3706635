"""What the C interface's functions share, and how they hand results to the program."""

import ctypes
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NewType

import numpy as np

from cuda_clinic.emulator.addresses import host_bytes
from cuda_clinic.hosts.cpp.host import CppHost
from cuda_clinic.hosts.cpp.modules import Modules
from cuda_clinic.hosts.cpp.unread import UnreadErrors
from cuda_clinic.hosts.cpp.variables import Frame
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.queries import check_device
from cuda_clinic.runtime.status import CudaError

Int = NewType("Int", int)
StreamHandle = NewType("StreamHandle", int)


@dataclass
class ThreadState:
    """What CUDA keeps for each of the host's threads."""

    last_error: int = 0
    configurations: list[tuple[tuple[int, ...], list[Frame]]] = field(default_factory=list)  # `<<<...>>>` and its place
    launching_from: list[Frame] = field(default_factory=list)


class State:
    def __init__(self, runtime: Runtime, host: CppHost, modules: Modules, unread: UnreadErrors) -> None:
        self.runtime, self.host, self.modules, self.unread = runtime, host, modules, unread
        self.function = ""  # the one that is being called
        self.gpus = 1  # they share one memory, and differ only in the number that the trace records
        self.default_stream = 0  # for that call
        self._threads: defaultdict[int, ThreadState] = defaultdict(ThreadState)
        self.settings: dict[str, int] = {}  # those that only tune speed, kept for the calls that read them back
        self.managed: list[int] = []  # the host's pointers to `__managed__` variables
        self.faulted_on: int | None = None  # the line that launched the kernel which has faulted
        self.printed: list[tuple[int | None, str]] = []  # by kernels that the host has not waited for, with the line

    @property
    def thread(self) -> ThreadState:
        """That of the caller."""
        assert self.host.process.request
        return self._threads[self.host.process.request.thread]

    def check_devices(self, *numbers: int) -> None:
        for number in numbers:
            check_device(number, self.gpus)

    def bind_managed(self) -> None:
        for slot in self.managed:
            if allocation := self.modules.variable(slot):
                self.store(slot, allocation.address)

    def needs(self, address: int) -> int:
        """An address at which a result is to be stored."""
        if not address:
            lines = [f"`{self.function}` was given a null pointer where it stores its result"]
            self.runtime.report("invalid-pointer", [*lines, "It needs the address of a variable, as `&` gives."])
            raise CudaError
        return address

    def store(self, address: int, value: float, kind: Any = ctypes.c_uint64) -> None:
        """As in CUDA's own library, an address that the host may not use is a crash."""
        kind.from_address(self.needs(address)).value = value

    def struct(self, name: str, address: int, index: int = 0) -> Any:
        """A writable view of one of CUDA's structs, laid out as this program's compiler laid it out."""
        key = self.host.info.cuda_structs.get(name)
        dtype = self.host.info.dtype(key) if key else None
        if dtype is None:
            raise self.runtime.unsupported(f"the emulator does not know the layout of `{name}` in this program")
        return np.ndarray((), dtype, host_bytes(self.needs(address) + index * dtype.itemsize, dtype.itemsize))

    def fill(self, name: str, address: int, values: dict[str, Any]) -> None:
        """Set the fields that both this version of a struct and `values` have, and clear the others."""
        struct = self.struct(name, address)
        ctypes.memset(address, 0, struct.nbytes)
        for member in values.keys() & struct.dtype.names:
            if isinstance(value := values[member], bytes):
                struct[member][: len(value)] = list(value)
            else:
                struct[member] = value
