"""Signal handlers that run at once and learn a fault's address, which Python's own do not."""

import ctypes
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

_SA_SIGINFO, _SA_RESETHAND = 4, 0x80000000
_LIBC = ctypes.CDLL(None)


class _SignalInfo(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),
        ("address", ctypes.c_void_p),
    )


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class Action(ctypes.Structure):
    """glibc's `struct sigaction`. Keep one alive while it is installed: the C library holds no reference."""

    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_ulong * 16),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    )

    @classmethod
    def once(cls, on_fault: Callable[[int, int, FrameType | None], object]) -> "Action":
        """Handles one signal for each time that it is installed, given its number, address and frame."""

        def fault(number: int, info: Any, context: Any) -> None:
            address = (info.contents.address or 0) if info.contents.code > 0 else 0
            on_fault(number, address, sys._getframe().f_back)

        return cls(handler=_Handler(fault), flags=_SA_SIGINFO | _SA_RESETHAND)

    def install(self, number: int) -> "Action":
        """Returns the action that this one replaces."""
        previous = Action()
        _LIBC.sigaction(number, ctypes.byref(self), ctypes.byref(previous))
        return previous
