"""Address ranges of this process: the one that device addresses come from, and those that the host has mapped."""

import ctypes
import gc
import mmap
import re
import weakref
from pathlib import Path

import numpy as np

from cuda_clinic.errors import MachineError

GPU_PAGE = 2 << 20  # a GPU maps memory in pages of this size, so an overrun within one goes unnoticed
ALIGNMENT = 512  # as CuPy's pool gives
_PROT_NONE = 0
_MAP_NORESERVE = 0x4000
_UNBACKED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = ctypes.c_void_p
_LIBC.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_LIBC.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_LIBC.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_LIBC.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_MAP_FAILED = ctypes.c_void_p(-1).value
# Readable ones, and writable ones. Those of the operating system have 16 digits.
_MAPPINGS = [re.compile(rb"\n(\w{1,15})-(\w{1,15}) " + access) for access in (b"r", b"rw")]
_AnyLength = ctypes.c_ubyte * (1 << 62)  # making a type for each length is slow


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def sparse_zeros(count: int, dtype: type) -> np.ndarray:
    """An array of zeros that costs memory only where it is written."""
    nbytes = count * np.dtype(dtype).itemsize
    if nbytes < 1 << 20:
        return np.zeros(count, dtype)
    return np.frombuffer(mmap.mmap(-1, nbytes, flags=_UNBACKED), dtype)


def host_bytes(address: int, nbytes: int) -> np.ndarray:
    """This process's own bytes at an address, without a copy."""
    return np.frombuffer(memoryview(_AnyLength.from_address(address)), np.uint8, nbytes)


def host_ranges(writable: bool = False) -> list[tuple[int, int]]:
    """The start and end of every run of addresses that this process can read, or also write, in order."""
    ranges: list[tuple[int, int]] = []
    for first, last in _MAPPINGS[writable].findall(b"\n" + Path("/proc/self/maps").read_bytes()):
        start, end = int(first, 16), int(last, 16)
        if ranges and ranges[-1][1] == start:
            start = ranges.pop()[0]
        ranges.append((start, end))
    return ranges


def is_host_memory(address: int, nbytes: int = 1) -> bool:
    return any(start <= address and address + nbytes <= end for start, end in host_ranges())


class Reservation:
    """Addresses that nothing else in this process will get, and that crash the host when it follows them.

    It gives no address out twice, so a freed one stays recognisable. Allocations lie far apart at uneven
    distances, so an overrun does not land in a neighbour.
    """

    def __init__(self) -> None:
        self.start, self.size = self._reserve()
        weakref.finalize(self, _LIBC.munmap, self.start, self.size).atexit = False
        self._next = self.start
        self._taken = 0

    @staticmethod
    def _reserve() -> tuple[int, int]:
        for bits in range(41, 32, -1):
            start = _LIBC.mmap(None, 1 << bits, _PROT_NONE, _UNBACKED, -1, 0)
            if start != _MAP_FAILED:
                return start, 1 << bits
            gc.collect()  # devices that are no longer used may still hold theirs
        raise MachineError(
            "The emulator cannot reserve address space. Lift the limit on it with `ulimit -v unlimited`."
        )

    def __contains__(self, address: int) -> bool:
        return self.start <= address < self.start + self.size

    def take(self, nbytes: int) -> int | None:
        """A fresh address at the start of a page, or None when none is left."""
        # The gaps shrink so that they sum to half of the reservation, however many there are.
        gap = self.size * 512 // (self._taken + 1024) ** 2
        address = round_up(self._next + gap + 1, mmap.PAGESIZE)
        if address + nbytes not in self:
            return None
        self._next = address + nbytes
        self._taken += 1
        return address

    def open(self, address: int, nbytes: int) -> bool:
        """Let the host use a range. False when the system has no mapping to spare."""
        return _LIBC.mprotect(address, nbytes, mmap.PROT_READ | mmap.PROT_WRITE) == 0

    def close(self, address: int, nbytes: int, readable: bool = False) -> None:
        """Make a range crash the host again: on any access, or with `readable` only on a write."""
        _LIBC.mprotect(address, nbytes, mmap.PROT_READ if readable else _PROT_NONE)

    def discard(self, address: int, nbytes: int, close: bool) -> None:
        """Give a range's pages back, and with `close` make it crash the host again."""
        _LIBC.madvise(address, nbytes, mmap.MADV_DONTNEED)
        if close:
            self.close(address, nbytes)
