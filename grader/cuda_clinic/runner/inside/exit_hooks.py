"""Hooks that report the program's line when a worker ends early: on a bad address, `os._exit` or the time limit."""

import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType

from cuda_clinic.sigaction import Action

TIME_IS_UP = signal.SIGUSR1
_installed: list[Action] = []  # the C library holds no reference of its own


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

    action = Action.once(on_fault)
    _installed.append(action)
    for number in (signal.SIGSEGV, signal.SIGBUS):
        action.install(number)

    real_kill = os.kill

    def kill(pid: int, number: int) -> None:  # an unexplained SIGKILL counts as the machine's doing
        if pid == os.getpid() and number == signal.SIGKILL:
            on_exit(-number, sys._getframe(1))
        real_kill(pid, number)

    vars(os).update(kill=kill, _exit=lambda status: on_exit(status, sys._getframe(1)))
