"""`cupy.cuda.memory` and `cupy.cuda.pinned_memory`: owners of memory, pointers into it, pools and allocators.

A pool here only keeps accounts. Each block is a new allocation of the exact size asked for, and is never used again,
so that an overrun or a stale address is caught where a real pool would hide it.
"""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.emulator.addresses import ALIGNMENT, round_up
from cuda_clinic.emulator.memory import Allocation, Space
from cuda_clinic.standin import transfers
from cuda_clinic.standin.boundary import as_address, as_integer, as_size, expect, exposed
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import OutOfMemoryError
from cuda_clinic.standin.lifetimes import LARGEST_DEVICE
from cuda_clinic.standin.names import Named
from cuda_clinic.standin.streams import Device, queue_at, queue_of

Allocator = Callable[[int], "MemoryPointer"]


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


@exposed("cupy.cuda.Memory", "cupy.cuda.memory.PooledMemory")
class PooledMemory(Memory):
    def __init__(self, pool: "MemoryPool", size: int) -> None:
        self._space, self._pool = pool._space, pool
        super().__init__(size)
        self.size = round_up(size, ALIGNMENT)
        pool._take(self.size)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._allocation and not is_finalizing():
            self._pool._give(self.size)
            super().__del__()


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
        transfers.copy(self.ptr, _address(mem), as_size(size), transfers.DEFAULT, queue_at(0), True)

    def copy_from_async(self, mem: Any, size: int, stream: Any = None) -> None:
        transfers.copy(self.ptr, _address(mem), as_size(size), transfers.DEFAULT, queue_of(stream), False)

    def copy_from_device(self, src: "MemoryPointer", size: int) -> None:
        expect(src, MemoryPointer, "src", "cupy.cuda.memory.MemoryPointer")
        self.copy_from(src, size)

    def copy_from_device_async(self, src: "MemoryPointer", size: int, stream: Any = None) -> None:
        expect(src, MemoryPointer, "src", "cupy.cuda.memory.MemoryPointer")
        self.copy_from_async(src, size, stream)

    def copy_from_host(self, mem: Any, size: int) -> None:
        transfers.copy(self.ptr, _address(mem), as_size(size), transfers.HOST_TO_DEVICE, queue_at(0), True)

    def copy_from_host_async(self, mem: Any, size: int, stream: Any = None) -> None:
        transfers.copy(self.ptr, _address(mem), as_size(size), transfers.HOST_TO_DEVICE, queue_of(stream), False)

    def copy_to_host(self, mem: Any, size: int) -> None:
        transfers.copy(_address(mem), self.ptr, as_size(size), transfers.DEVICE_TO_HOST, queue_at(0), True)

    def copy_to_host_async(self, mem: Any, size: int, stream: Any = None) -> None:
        transfers.copy(_address(mem), self.ptr, as_size(size), transfers.DEVICE_TO_HOST, queue_of(stream), False)

    def memset(self, value: int, size: int) -> None:
        transfers.fill(self.ptr, as_integer(value), as_size(size), queue_at(0))

    def memset_async(self, value: int, size: int, stream: Any = None) -> None:
        transfers.fill(self.ptr, as_integer(value), as_size(size), queue_of(stream))


def malloc(size: int) -> MemoryPointer:
    return MemoryPointer(Memory(size), 0)


def malloc_managed(size: int) -> MemoryPointer:
    return MemoryPointer(ManagedMemory(size), 0)


@exposed("cupy.cuda.MemoryPool", "cupy.cuda.memory.MemoryPool")
class MemoryPool:
    def __init__(self, allocator: Allocator | None = None) -> None:
        self._space: Space = "managed" if getattr(allocator, "__wrapped__", None) is malloc_managed else "device"
        if allocator is not None and self._space != "managed":
            raise current().unsupported("the emulator's pools cannot take an allocator other than `malloc_managed`")
        self._used = self._limit = 0
        self._idle: list[int] = []

    def _take(self, size: int) -> None:
        self._used += size
        if block := min((block for block in self._idle if block >= size), default=0):
            self._idle.remove(block)
            self._idle += [block - size] if block > size else []

    def _give(self, size: int) -> None:
        self._used -= size
        self._idle.append(size)

    def malloc(self, size: int) -> MemoryPointer:
        rounded = round_up(as_size(size), ALIGNMENT)
        if self._used + rounded > (self._limit or LARGEST_DEVICE):
            raise OutOfMemoryError(rounded, self._used, self._limit)
        return MemoryPointer(PooledMemory(self, as_size(size)) if rounded else Memory(0), 0)

    def free_all_blocks(self, stream: Any = None) -> None:
        self._idle.clear()

    def n_free_blocks(self) -> int:
        return len(self._idle)

    def used_bytes(self) -> int:
        return self._used

    def free_bytes(self) -> int:
        return sum(self._idle)

    def total_bytes(self) -> int:
        return self._used + sum(self._idle)

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        self._limit = as_size((fraction or 0) * current().memory.limit if size is None else size)

    def get_limit(self) -> int:
        return self._limit


@exposed("cupy.cuda.PinnedMemoryPool")
class PinnedMemoryPool(MemoryPool):
    def __init__(self, allocator: None = None) -> None:
        super().__init__(allocator)
        self._space = "pinned"

    def malloc(self, size: int) -> Any:
        return PinnedMemoryPointer(super().malloc(round_up(as_size(size), ALIGNMENT)).mem, 0)


def PinnedMemoryPointer(mem: BaseMemory, offset: int) -> Any:
    """Pinned memory as a buffer. Only a ctypes array can be one in Python 3.11, and each length is its own class."""
    size = mem.size - offset
    members = {"_type_": ctypes.c_ubyte, "_length_": size, "size": lambda self: size, "__int__": lambda self: self.ptr}
    kind: Any = type("PinnedMemoryPointer", (ctypes.Array,), members)
    pointer = kind.from_address(mem.ptr + offset)
    pointer.mem, pointer.ptr = mem, mem.ptr + offset
    return pointer


class Allocators:
    def __init__(self) -> None:
        self.pool, self.pinned_pool = MemoryPool(), PinnedMemoryPool()
        self.device: Allocator = self.pool.malloc
        self.pinned: Callable[[int], Any] = self.pinned_pool.malloc


def allocators() -> Allocators:
    return current().own(Allocators)


def alloc(size: int) -> MemoryPointer:
    return allocators().device(size)


def get_allocator() -> Allocator:
    return allocators().device


def set_allocator(allocator: Allocator | None = None) -> None:
    allocators().device = allocator or malloc


@contextlib.contextmanager
def using_allocator(allocator: Allocator | None = None) -> Iterator[None]:
    previous = get_allocator()
    set_allocator(allocator)
    try:
        yield
    finally:
        set_allocator(previous)


def alloc_pinned_memory(size: int) -> Any:
    return allocators().pinned(size)


def set_pinned_memory_allocator(allocator: Callable[[int], Any] | None = None) -> None:
    allocators().pinned = allocator or (lambda size: PinnedMemoryPointer(PinnedMemory(size), 0))


def pinned_array(shape: tuple[int, ...], dtype: np.dtype, order: Any) -> np.ndarray:
    """A NumPy array in pinned memory of its exact size."""
    memory = PinnedMemory(max(int(np.prod(shape)) * dtype.itemsize, 1))
    array: np.ndarray = np.ndarray(shape, dtype, PinnedMemoryPointer(memory, 0), order=order)
    if memory._allocation:
        memory._allocation.dtype, memory._allocation.shape = dtype, shape
    return array
