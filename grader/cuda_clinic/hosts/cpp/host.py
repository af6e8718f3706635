"""A `Host` made from a C++ program's stack and debug information.

An allocation is first named after the variable in which `cudaMalloc` stores its address. If that variable has gone
before the name is shown, as a helper's does, it takes the name of one that holds it now.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType

import numpy as np

from cuda_clinic.emulator.addresses import host_bytes
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import on_line
from cuda_clinic.hosts.cpp.debuginfo import DebugInfo
from cuda_clinic.hosts.cpp.process import HeapBlock, Process
from cuda_clinic.hosts.cpp.variables import Frame, Object, Pointer, Variables
from cuda_clinic.runtime.host import Host, HostBuffer

_BUFFERS_KEPT = 4096
_LONGEST_WRAPPER = 6  # lines


@dataclass(eq=False, kw_only=True)
class CppBuffer(HostBuffer):
    noun: str  # such as "local array" or "vector"
    line: int | None = None  # where a heap block was allocated
    contents: Object | None = None
    sought: bool = False  # the variables have been searched for its name
    _bytes: np.ndarray | None = None

    @property
    def title(self) -> str:
        if self.name:
            return f"the {self.noun} `{self.name}`"
        return f"the host memory allocated{on_line(self.line)}" if self.line else "a block of the host's heap"

    def array(self) -> np.ndarray:
        if self._bytes is None:
            self._bytes = host_bytes(self.address, self.nbytes)
        return self._bytes


class CppHost(Host):
    def __init__(self, process: Process, info: DebugInfo) -> None:
        self.process, self.info = process, info
        self.variables = Variables(process, info)
        self.frames: list[Frame] = []
        self.device_variables: set[int] = set()  # the addresses of the host's placeholders for them
        self.stream_names: dict[int, str] = {}
        self._slot = 0
        self._stale = self._in_fault = False
        self._settled: set[int] = set()  # the allocations whose names will not change again
        self._buffers: dict[object, CppBuffer] = {}

    def look(self) -> None:
        """Take the stack from the request that the program is waiting in."""
        request = self.process.request
        self.frames = self.variables.frames(request)
        self._in_fault = request is not None and request.name == b"fault"

    def line(self) -> int | None:
        return self.frames[0].line if self.frames else None

    def faulting_line(self, frame: FrameType | None) -> int | None:
        return self.line() if self._in_fault and frame is None else None

    def wrapper_call(self) -> tuple[str, int] | None:
        function = self.frames[0].function if len(self.frames) > 1 else None
        if function is None or self.info.lines_in(function) > _LONGEST_WRAPPER:
            return None
        name = function.name.partition("<")[0]
        return (name, self.frames[1].line) if name.lstrip("~").isidentifier() else None

    def stream(self, number: int) -> str:
        name = self.stream_names.get(number)
        return f"stream `{name}`" if name else super().stream(number)

    def slot(self, address: int) -> tuple[str, int]:
        """The name and type of the variable, element or member at an address; no name if it has none."""
        if (allocation := self.memory.find(address)) and allocation.name:  # a table in managed memory
            return f"{allocation.name}[{(address - allocation.address) // 8}]", 0
        buffer = self.buffer(address)
        return self.variables.expression(buffer.contents, address) if buffer and buffer.contents else ("", 0)

    @contextlib.contextmanager
    def storing_at(self, slot: int) -> Iterator[None]:
        """What is allocated in this block will have its address stored at `slot`."""
        self._slot = slot
        try:
            yield
        finally:
            self._slot = 0

    def allocated(self, allocation: Allocation) -> None:
        self._stale = True
        allocation.name, kind = self.slot(self._slot) if self._slot else ("", 0)
        self.describe(allocation, self.info.type(kind).target)

    def describe(self, allocation: Allocation, item: int) -> None:
        """Raw bytes take on a type that the program sees in them, for messages and pictures."""
        dtype, shape = self.info.elements(item, allocation.nbytes)
        if dtype is not None and (allocation.dtype is None or allocation.dtype.itemsize == 1):
            allocation.dtype, allocation.shape = dtype, shape

    def allocation(self, allocation: Allocation) -> str:
        self.refresh()
        if allocation.name:
            self._settled.add(allocation.id)  # so that a finding and its picture agree
        return allocation.name

    def refresh(self, anyway: bool = False) -> None:
        if not (self._stale or anyway) or not self.frames:
            return
        self._stale = False
        live = self.memory.live.values()
        unsettled = {each.address: each for each in live if each.origin == "runtime" and each.id not in self._settled}
        holders: dict[int, list[Pointer]] = {}
        for pointer in self._pointers() if unsettled else ():
            if pointer.value in unsettled:
                holders.setdefault(pointer.value, []).append(pointer)
        for address, pointers in holders.items():
            allocation = unsettled[address]
            if all(pointer.expression != allocation.name for pointer in pointers):
                allocation.name = pointers[0].expression
            self.describe(allocation, pointers[0].target)
            self._settled.add(allocation.id)

    def _pointers(self) -> Iterator[Pointer]:
        """Outer frames come first: a caller's name for some memory says more than a helper's parameter."""
        return self.variables.pointers(self.frames[::-1])

    def buffer(self, address: int, named: bool = True) -> CppBuffer | None:
        if block := self.process.heap_block(address):
            is_inside = not block.freed_at and address < block.address + block.size
            return self.heap_buffer(block, named) if is_inside else None
        objects = self.variables.objects(self.frames)
        whole = next((each for each in objects if each.address <= address < each.address + each.nbytes), None)
        return self._variable_buffer(whole) if whole else None

    def buffers(self) -> list[HostBuffer]:
        found: list[HostBuffer | None] = [self.buffer(pointer.value) for pointer in self._pointers()]
        found += [self._variable_buffer(whole) for whole in self.variables.objects(self.frames) if whole.nbytes > 8]
        return list(dict.fromkeys(filter(None, found)))

    def _kept(self, key: object, new: CppBuffer) -> CppBuffer:
        """The same memory is one buffer each time, so that the trace shows it once."""
        if len(self._buffers) > _BUFFERS_KEPT:
            del self._buffers[next(iter(self._buffers))]
        return self._buffers.setdefault(key, new)

    def _variable_buffer(self, whole: Object) -> CppBuffer:
        is_array = whole.is_sequence or self.info.type(whole.type).kind == "array"
        noun = f"{whole.storage} {'array' if is_array else 'variable'}"
        if whole.address in self.device_variables:
            noun = "host's placeholder for the device variable"
        dtype, shape = self.info.elements(whole.type, whole.nbytes)
        new = CppBuffer(whole.address, whole.nbytes, whole.name, dtype, shape, noun=noun, contents=whole)
        return self._kept(whole, new)

    def heap_buffer(self, block: HeapBlock, named: bool = True) -> CppBuffer:
        line = self.variables.line_at(block.made_at - 1)
        buffer = self._kept(block.serial, CppBuffer(block.address, block.size, "", noun="heap array", line=line))
        if not buffer.name and not buffer.sought:
            buffer.sought = named
            holder = next((pointer for pointer in self._pointers() if pointer.value == block.address), None)
            if holder:
                buffer.name = holder.expression
                buffer.dtype, buffer.shape = self.info.elements(holder.target, block.size)
                buffer.noun = holder.container or ("heap object" if buffer.shape == (1,) else "heap array")
                buffer.contents = Object(buffer.name, block.address, block.size, holder.target, "heap", True)
        return buffer

    def host(self, address: int) -> str:
        block = self.process.heap_block(address)
        return self.heap_buffer(block).title if block else super().host(address)

    def is_library_copy(self, source: Allocation, target: int) -> bool:
        """Thrust fetches results in structs whose padding nothing sets."""
        buffer = self.buffer(target)
        return not (self.allocation(source) or (buffer and buffer.name) or self.memory.find(target))

    def dead_buffer(self, address: int, position: int, verb: str) -> list[str]:
        block = self.process.heap_block(address)
        if block is None or not block.freed_at:
            return []
        freed = on_line(self.variables.line_at(block.freed_at - 1))
        return [
            f"the copy {verb} host memory that has been freed",
            f"The address points into {self.heap_buffer(block).title}, which was freed{freed}.",
            "Keeping an address does not keep the memory, and a vector that grows or ends gives its memory back.",
        ]
