"""Notices the host using pinned memory that an asynchronous copy has yet to fill.

The host reads memory without asking us, so the pages are closed. The first touch faults, the handler opens them all
again, and the instruction is repeated as if nothing had happened. Any other fault is then repeated too, and reaches
the handler that was there before.
"""

import mmap
import signal
from collections.abc import Callable, Mapping
from types import FrameType

from cuda_clinic.emulator.addresses import Reservation, round_up
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.runtime.host import Host
from cuda_clinic.sigaction import Action

Alarm = Callable[[int], None]


def whole_pages(allocation: Allocation, offset: int, nbytes: int) -> range:
    """The addresses of the pages on which an allocation has no bytes but these. The host may use any other page."""
    stop = allocation.address + offset + nbytes
    if offset + nbytes == allocation.nbytes:
        stop = round_up(stop, mmap.PAGESIZE)
    return range(round_up(allocation.address + offset, mmap.PAGESIZE), stop - stop % mmap.PAGESIZE)


class Tripwire:
    def __init__(self, reservation: Reservation, host: Host) -> None:
        self._reservation, self._host = reservation, host
        self._alarms: Mapping[range, Alarm] = {}
        self._action = Action.once(lambda number, address, frame: self.trip(address, frame))
        self._previous = Action()

    def arm(self, alarms: Mapping[range, Alarm]) -> None:
        """Watch these pages, and no others. An alarm is given the line that touched its pages."""
        self.disarm()
        self._alarms = {pages: alarm for pages, alarm in alarms.items() if pages}
        if self._alarms:
            self._previous = self._action.install(signal.SIGSEGV)
        for pages in self._alarms:
            self._reservation.close(pages.start, len(pages))

    def disarm(self) -> None:
        for pages in self._alarms:
            self._reservation.open(pages.start, len(pages))
        if self._alarms:
            self._previous.install(signal.SIGSEGV)
        self._alarms = {}

    def trip(self, address: int, frame: FrameType | None = None) -> bool:
        """Handle a fault. False if it was not on a watched page."""
        alarms = [alarm for pages, alarm in self._alarms.items() if address in pages]
        self.disarm()
        if alarms and (line := self._host.faulting_line(frame)):
            for alarm in alarms:
                alarm(line)
        return bool(alarms)
