"""Owners of device, managed and pinned memory, and pointers into it, under CuPy's names."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from cuda_clinic.emulator.memory import Allocation, Space
from cuda_clinic.hosts.python.host import Named
from cuda_clinic.runtime import transfers
from cuda_clinic.standin.boundary import as_address, as_integer, as_size, expect, exposed
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.devices import Device
from cuda_clinic.standin.cuda.streams import queue_at, queue_of


@exposed("cupy.cuda.Memory")
class BaseMemory(Named):
    ptr = size = device_id = 0

    @property
    def device(self) -> Device:
        return Device(self.device_id)

    def __int__(self) -> int:
        return self.ptr

    def _holds(self) -> tuple[int, None, tuple[()]]:
        return self.ptr, None, ()


@exposed("cupy.cuda.Memory")
class Memory(BaseMemory):
    """Memory that is freed when the last reference to it goes."""

    _space: Space = "device"
    _allocation: Allocation | None = None

    def __init__(self, size: int, flags: int = 0) -> None:
        self.size = as_size(size)
        self._context = current()
        if self.size:
            self._allocation = self._context.allocate(self.size, self._space, "pool")
            self.ptr = self._allocation.address

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._allocation and not is_finalizing():
            self._context.drop(self._allocation)


class ManagedMemory(Memory):
    _space = "managed"


class PinnedMemory(Memory):
    _space = "pinned"


@exposed("cupy.cuda.Memory")
class UnownedMemory(BaseMemory):
    def __init__(self, ptr: int, size: int, owner: object, device_id: int = -1) -> None:
        self.ptr, self.size, self._owner = as_address(ptr), as_size(size), owner
        self.device_id = device_id if device_id >= 0 else 0 if current().memory.find(self.ptr) else -2


def _address(memory: Any) -> int:
    return memory.value or 0 if isinstance(memory, ctypes.c_void_p) else as_size(memory)


@exposed("cupy.cuda.MemoryPointer", "cupy.cuda.memory.MemoryPointer")
class MemoryPointer(Named):
    def __init__(self, mem: BaseMemory, offset: int) -> None:
        expect(mem, BaseMemory, "mem", "cupy.cuda.memory.BaseMemory")
        self.mem, self.ptr, self.device_id = mem, mem.ptr + as_integer(offset), mem.device_id

    def _holds(self) -> tuple[int, None, tuple[()]]:
        return self.ptr, None, ()

    @property
    def device(self) -> Device:
        return Device(self.device_id)

    def __int__(self) -> int:
        return self.ptr

    def __repr__(self) -> str:
        return f"<MemoryPointer {self.ptr:#x} device={self.device_id} mem={self.mem!r}>"

    def __add__(self, offset: int) -> "MemoryPointer":
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + as_integer(offset))

    __radd__ = __add__

    def __sub__(self, offset: int) -> "MemoryPointer":
        return self + -as_integer(offset)

    def copy_from(self, mem: Any, size: int) -> None:
        transfers.copy(current(), self.ptr, _address(mem), as_size(size), transfers.DEFAULT, queue_at(0), True)

    def copy_from_async(self, mem: Any, size: int, stream: Any = None) -> None:
        transfers.copy(current(), self.ptr, _address(mem), as_size(size), transfers.DEFAULT, queue_of(stream), False)

    def copy_from_device(self, src: "MemoryPointer", size: int) -> None:
        expect(src, MemoryPointer, "src", "cupy.cuda.memory.MemoryPointer")
        self.copy_from(src, size)

    def copy_from_device_async(self, src: "MemoryPointer", size: int, stream: Any = None) -> None:
        expect(src, MemoryPointer, "src", "cupy.cuda.memory.MemoryPointer")
        self.copy_from_async(src, size, stream)

    def copy_from_host(self, mem: Any, size: int) -> None:
        transfers.copy(current(), self.ptr, _address(mem), as_size(size), transfers.HOST_TO_DEVICE, queue_at(0), True)

    def copy_from_host_async(self, mem: Any, size: int, stream: Any = None) -> None:
        transfers.copy(
            current(), self.ptr, _address(mem), as_size(size), transfers.HOST_TO_DEVICE, queue_of(stream), False
        )

    def copy_to_host(self, mem: Any, size: int) -> None:
        transfers.copy(current(), _address(mem), self.ptr, as_size(size), transfers.DEVICE_TO_HOST, queue_at(0), True)

    def copy_to_host_async(self, mem: Any, size: int, stream: Any = None) -> None:
        transfers.copy(
            current(), _address(mem), self.ptr, as_size(size), transfers.DEVICE_TO_HOST, queue_of(stream), False
        )

    def memset(self, value: int, size: int) -> None:
        transfers.fill(current(), self.ptr, as_integer(value), as_size(size), queue_at(0), blocking=True)

    def memset_async(self, value: int, size: int, stream: Any = None) -> None:
        transfers.fill(current(), self.ptr, as_integer(value), as_size(size), queue_of(stream))


def malloc(size: int) -> MemoryPointer:
    return MemoryPointer(Memory(size), 0)


def malloc_managed(size: int) -> MemoryPointer:
    return MemoryPointer(ManagedMemory(size), 0)


def PinnedMemoryPointer(mem: BaseMemory, offset: int) -> Any:
    """Pinned memory as a buffer. Only a ctypes array can be one in Python 3.11, and each length is its own class."""
    size = mem.size - offset
    members = {"_type_": ctypes.c_ubyte, "_length_": size, "size": lambda self: size, "__int__": lambda self: self.ptr}
    kind: Any = type("PinnedMemoryPointer", (ctypes.Array,), members)
    pointer = kind.from_address(mem.ptr + offset)
    pointer.mem, pointer.ptr = mem, mem.ptr + offset
    return pointer


def pinned_array(shape: tuple[int, ...], dtype: np.dtype, order: Any) -> np.ndarray:
    """A NumPy array in pinned memory of its exact size."""
    memory = PinnedMemory(max(int(np.prod(shape)) * dtype.itemsize, 1))
    array: np.ndarray = np.ndarray(shape, dtype, PinnedMemoryPointer(memory, 0), order=order)
    if memory._allocation:
        memory._allocation.dtype, memory._allocation.shape = dtype, shape
    return array
