"""Hooks that let a dying worker say where it was: a bad address, `os._exit`, or the end of its time."""

import ctypes
import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

TIME_IS_UP = signal.SIGUSR1
_SA_SIGINFO, _SA_RESETHAND = 4, 0x80000000


class _SignalInfo(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),
        ("address", ctypes.c_void_p),
    )


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class _SignalAction(ctypes.Structure):
    """glibc's `struct sigaction`."""

    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_ulong * 16),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    )


_installed: list[Any] = []  # the C library holds no reference of its own


def install(
    channel: int,
    on_fault: Callable[[int, int, FrameType | None], None],
    on_exit: Callable[[int, FrameType | None], None],
    on_timeout: Callable[[FrameType | None], None],
) -> None:
    """`on_fault` gets the signal and the address, `on_exit` the status. None of the three should return.

    Where Python cannot run, as in a loop inside a C library, faulthandler writes the stack to `channel` instead.
    """
    signal.signal(TIME_IS_UP, lambda number, frame: on_timeout(frame))
    faulthandler.register(TIME_IS_UP, channel, all_threads=False, chain=True)
    faulthandler.enable(channel, all_threads=False)

    # Python's own handlers run too late for a fault and never learn its address. This one runs at once.
    def fault(number: int, info: Any, context: Any) -> None:
        address = (info.contents.address or 0) if info.contents.code > 0 else 0
        on_fault(number, address, sys._getframe().f_back)

    action = _SignalAction(handler=_Handler(fault), flags=_SA_SIGINFO | _SA_RESETHAND)
    _installed.append(action)
    for number in (signal.SIGSEGV, signal.SIGBUS):
        ctypes.CDLL(None).sigaction(number, ctypes.byref(action), None)

    real_kill = os.kill

    def kill(pid: int, number: int) -> None:  # an unexplained SIGKILL counts as the machine's doing
        if pid == os.getpid() and number == signal.SIGKILL:
            on_exit(-number, sys._getframe(1))
        real_kill(pid, number)

    vars(os).update(kill=kill, _exit=lambda status: on_exit(status, sys._getframe(1)))
