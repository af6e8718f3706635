"""A built program, loaded into this process and running on a thread of its own.

It gets a namespace of the dynamic linker to itself, with its own C and C++ libraries. So it has its own `stdout`,
`exit` and `rand`, and the `malloc` in `support/heap.cpp` serves all of it, as in an ordinary executable.
"""

import ctypes
import os
import threading
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_long, c_size_t, c_uint64, c_void_p
from pathlib import Path

from cuda_clinic.errors import MachineError

_NEW_NAMESPACE, _NAMESPACE_ID, _LINK_MAP = -1, 1, 2
_LIBC = ctypes.CDLL(None)
_LIBC.dlmopen.restype, _LIBC.dlmopen.argtypes = c_void_p, [c_long, c_char_p, c_int]
_LIBC.dlinfo.argtypes = [c_void_p, c_int, c_void_p]
_LIBC.dlerror.restype = c_char_p


class Frame(ctypes.Structure):
    _fields_ = (("code", c_uint64), ("base", c_uint64))


class Request(ctypes.Structure):
    """A call that the program is waiting in, with its stack. `support/bridge.h` has these structs."""

    _fields_ = (
        ("name", c_char_p),
        ("arguments", c_uint64 * 12),
        ("thread", c_int64),
        ("result", c_int64),
        ("depth", c_int64),
        ("frames", Frame * 48),
    )


class HeapBlock(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in ("address", "size", "capacity", "made_at", "freed_at", "serial"))


def _load(namespace: int, path: Path) -> ctypes.CDLL:
    handle = _LIBC.dlmopen(namespace, os.fsencode(path), os.RTLD_NOW)
    if not handle:
        raise MachineError(f"The built program cannot be loaded: {_LIBC.dlerror().decode(errors='replace')}")
    return ctypes.CDLL(str(path), handle=handle)


class Process:
    """`base` is where the program's code starts in memory. Nothing of it runs until its first request is answered."""

    def __init__(self, support: Path, program: Path, arguments: Sequence[str]) -> None:
        # The dynamic linker allocates for the program's threads with our C library, which must know to take locks.
        threading.Thread().start()
        self._support = _load(_NEW_NAMESPACE, support)
        namespace, link_map = c_long(), POINTER(c_uint64)()
        _LIBC.dlinfo(self._support._handle, _NAMESPACE_ID, ctypes.byref(namespace))
        self.library = _load(namespace.value, program)
        _LIBC.dlinfo(self.library._handle, _LINK_MAP, ctypes.byref(link_map))
        self.base: int = link_map[0]
        self._support.clinic_next.restype = POINTER(Request)
        self._support.clinic_find_block.argtypes = [c_uint64]
        self._support.clinic_find_block.restype = self._support.clinic_overrun_block.restype = POINTER(HeapBlock)
        for allocator in (self._support.malloc, self._support.clinic_guarded):
            allocator.restype, allocator.argtypes = c_void_p, [c_size_t]
        self._constants: dict[str, int] = {}
        self.request: Request | None = None  # None while the program runs
        self._arguments = (c_uint64 * (len(arguments) + 1))(*(self.text(os.fsencode(each)) for each in arguments))
        if self._support.clinic_start(len(arguments), self._arguments):
            raise MachineError("A thread for the program could not be started. Check `ulimit -v` and `ulimit -u`.")

    def resume(self, result: int = 0, milliseconds: int = 200) -> Request | None:
        """Answer the request that is waiting, if one is. None if no other has come within the time."""
        waiting, self.request = self.request, None
        if waiting:
            waiting.result = result
        found = self._support.clinic_next(waiting is not None, milliseconds)
        self.request = found.contents if found else None
        return self.request

    def interrupt(self) -> Request | None:
        """Stop the program wherever it is, to see its stack."""
        if self.request is None:
            self._support.clinic_interrupt()
            self.resume(milliseconds=1000)
        return self.request

    def allocate(self, nbytes: int) -> int:
        """Memory in the program's heap."""
        return self._support.malloc(nbytes)

    def guarded(self, nbytes: int) -> int:
        """Such memory, past whose end the program cannot read or write."""
        return self._support.clinic_guarded(nbytes)

    def text(self, content: bytes) -> int:
        """A C string in the program's heap."""
        return ctypes.memmove(self.allocate(len(content) + 1), content + b"\0", len(content) + 1)

    def constant(self, text: str) -> int:
        """A C string that is made once and lives for ever."""
        if text not in self._constants:
            self._constants[text] = self.text(text.encode())
        return self._constants[text]

    def heap_block(self, address: int) -> HeapBlock | None:
        found = self._support.clinic_find_block(address)
        return found.contents if found else None

    def overrun_block(self) -> HeapBlock | None:
        found = self._support.clinic_overrun_block()
        return found.contents if found else None
