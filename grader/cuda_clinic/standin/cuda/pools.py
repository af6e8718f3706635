"""CuPy's memory pools, and which allocator is in use.

A pool here only keeps accounts. Each block is a new allocation of the exact size asked for, and is never used again,
so that an overrun or a stale address is caught where a real pool would hide it.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from cuda_clinic.emulator.addresses import ALIGNMENT, round_up
from cuda_clinic.emulator.memory import Space
from cuda_clinic.runtime.lifetimes import LARGEST_DEVICE
from cuda_clinic.standin.boundary import as_size, exposed
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.memory import (
    Memory,
    MemoryPointer,
    PinnedMemory,
    PinnedMemoryPointer,
    malloc,
    malloc_managed,
)
from cuda_clinic.standin.errors import OutOfMemoryError

Allocator = Callable[[int], MemoryPointer]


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
