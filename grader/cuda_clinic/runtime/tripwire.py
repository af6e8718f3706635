"""Notices the host using managed or pinned memory that the device has not finished with.

The host touches memory without asking us, so the pages are closed. A touch faults, the handler opens pages again, and
the instruction is repeated as if nothing had happened. A fault elsewhere is repeated too, and then reaches the handler
that was there before.

A page that is closed only to writes tells a write from a read. So after an innocent touch a page is first opened to
reads, and then wholly. It is closed again by the program's next CUDA call.
"""

import mmap
import signal
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FrameType

from cuda_clinic.emulator.addresses import Reservation, round_up
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.runtime.host import Host
from cuda_clinic.sigaction import Action


@dataclass(frozen=True, eq=False)
class Watch:
    """Bytes that the host must not write, nor read unless they are `readable`."""

    pages: range
    alarm: Callable[[int, int], None]  # is given the line and the address
    covers: Callable[[int], bool]  # whether an address on the pages is one of the bytes
    readable: bool = False


def pages_of(allocation: Allocation, start: int, stop: int) -> range:
    """The addresses of the pages to close for some bytes of an allocation.

    A system call fails on a closed page, where an instruction would fault and go on. So pages that also hold other
    bytes are closed only if no page is filled, and never if those bytes lie outside registered memory.
    """
    low, high = allocation.address + start, allocation.address + stop
    is_registered = allocation.origin == "registered"
    if stop >= allocation.nbytes and not is_registered:
        high = round_up(high, mmap.PAGESIZE)
    filled = range(round_up(low, mmap.PAGESIZE), high - high % mmap.PAGESIZE)
    around = range(low - low % mmap.PAGESIZE, round_up(high, mmap.PAGESIZE))
    first, end = allocation.address, allocation.address + allocation.nbytes
    may_close = not is_registered or (first <= around.start and around.stop <= end)
    return around if may_close and not filled else filled


class Tripwire:
    def __init__(self, reservation: Reservation, host: Host) -> None:
        self.sources: list[Callable[[], Iterable[Watch]]] = []  # each says what to watch now
        self._reservation, self._host = reservation, host
        self._watches: list[Watch] = []
        self._readable: set[int] = set()  # pages that were opened to reads
        self._is_due = False  # some pages are open that should be closed
        self._action = Action.once(self._faulted)
        self._previous = Action()

    def arm(self) -> None:
        """Watch what the sources name, and nothing else."""
        self.pause()
        self._is_due = False
        self._watches = [watch for source in self.sources for watch in source() if watch.pages]
        if self._watches:
            self._previous = self._action.install(signal.SIGSEGV)
        for watch in sorted(self._watches, key=lambda watch: not watch.readable):
            self._reservation.close(watch.pages.start, len(watch.pages), watch.readable)

    def pause(self) -> None:
        """Open every page until the next `arm` or `resume`."""
        for watch in self._watches:
            self._reservation.open(watch.pages.start, len(watch.pages))
        if self._watches:
            self._previous.install(signal.SIGSEGV)
            self._is_due = True
        self._watches = []
        self._readable.clear()

    def resume(self) -> None:
        """Close what has been opened. Call it when a CUDA call returns to the program."""
        if self._is_due:
            self.arm()

    def _faulted(self, number: int, address: int, frame: FrameType | None) -> None:
        self.trip(address, frame)
        if self._watches:
            self._action.install(signal.SIGSEGV)

    def trip(self, address: int, frame: FrameType | None = None) -> bool:
        """Handle a fault. False if it was not on a watched page."""
        watches = [watch for watch in self._watches if address in watch.pages]
        line = self._host.faulting_line(frame) if watches else None
        if not line:
            self.pause()
            return bool(watches)
        page = address - address % mmap.PAGESIZE
        is_write = page in self._readable or all(watch.readable for watch in watches)
        broken = [watch for watch in watches if (is_write or not watch.readable) and watch.covers(address)]
        if broken:
            self.pause()
            broken[-1].alarm(line, address)
        elif is_write:
            self._reservation.open(page, mmap.PAGESIZE)
        else:
            self._reservation.close(page, mmap.PAGESIZE, readable=True)
            self._readable.add(page)
        self._is_due = True
        return True
