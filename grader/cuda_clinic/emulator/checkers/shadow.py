"""For each cell of a storage: who last wrote it, and two of those who have read it or updated it atomically.

An entry is a stamp: the time in the high half, the thread in the low. A cell is as wide as the kernel's narrowest
store. Most reads are never followed by a write, so they wait in a log and are entered only when one comes near.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cuda_clinic.emulator.addresses import sparse_zeros
from cuda_clinic.emulator.events import Access
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.storage import Region

THREAD = 0xFFFFFFFF
TIME_SHIFT = 32
_LOGGED_THREADS = 1 << 21
_LOGGED_ACCESSES = 1 << 14
_SIFTED = 24  # a longer log is entered whole, so that no access looks through many entries


@dataclass(slots=True)
class Visit:
    """An access, without the registers that its group holds."""

    time: int
    threads: np.ndarray
    offsets: np.ndarray
    width: int
    region: Region | None
    low: int
    high: int

    @classmethod
    def of(cls, access: Access, time: int) -> "Visit":
        return cls(time, access.threads, access.offsets, access.request.width, access.region, access.low, access.high)

    def cells(self, shift: int) -> tuple[np.ndarray, np.ndarray]:
        """Every cell that it covers, and the thread that covers it."""
        cells, each = spread(self.offsets >> shift, len(self.threads)), self.width >> shift
        if each <= 1:
            return cells, self.threads
        return (cells[:, None] + np.arange(each)).ravel(), self.threads.repeat(each)

    def repeats(self, other: "Visit") -> bool:
        """Whether the same threads cover the same bytes."""
        if (self.low, self.high, self.width) != (other.low, other.high, other.width):
            return False
        pairs = ((self.threads, other.threads), (self.offsets, other.offsets))
        return all(a is b or np.array_equal(a, b) for a, b in pairs)


class Extent:
    """A quick answer to whether a visit may overlap any of those added."""

    def __init__(self) -> None:
        self._spans: dict[Region | None, tuple[int, int]] = {}

    def add(self, visit: Visit) -> None:
        low, high = self._spans.get(visit.region) or (visit.low, visit.high)
        self._spans[visit.region] = min(low, visit.low), max(high, visit.high)

    def meets(self, visit: Visit) -> bool:
        spans = self._spans
        if not spans or visit.region is None or None in spans:
            return bool(spans)
        span = spans.get(visit.region)
        return span is not None and span[0] < visit.high and visit.low < span[1]

    def clear(self) -> None:
        self._spans.clear()


class Sharers:
    """Accesses that do not conflict with each other. A cell keeps the latest, and one by a different thread."""

    def __init__(self, cells: int, shift: int, stride: int) -> None:
        self._cells = cells
        self._shift = shift
        self._stride = stride
        self._log: dict[Region | None, list[Visit]] = {}
        self._threads = self._accesses = 0
        self._entered = Extent()

    @cached_property
    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        return sparse_zeros(self._cells, np.int64), sparse_zeros(self._cells, np.int64)

    def add(self, visit: Visit) -> None:
        self._log.setdefault(visit.region, []).append(visit)
        self._threads += len(visit.threads)
        self._accesses += 1
        if self._threads > _LOGGED_THREADS or self._accesses > _LOGGED_ACCESSES:
            self.enter_all()

    def enter_all(self) -> None:
        for visits in self._log.values():
            for visit in visits:
                self._enter(visit)
        self._drop_log()

    def may_conflict(self, visit: Visit, supersedes: bool = False) -> bool:
        """Bring `slots` up to date where a visit lies. False if there is surely nothing there.

        A store to distinct cells `supersedes` its own threads' reads of them: whatever races with those races with it.
        """
        if self._log and visit.region is None:
            self.enter_all()
        elif self._log:
            for logged in self._log.pop(None, ()):
                self._enter(logged)
            if visits := self._log.get(visit.region):
                visits[:] = [logged for logged in visits if self._stays(logged, visit, supersedes, len(visits))]
        return self._entered.meets(visit)

    def _stays(self, logged: Visit, visit: Visit, supersedes: bool, length: int) -> bool:
        if length <= _SIFTED and (logged.high <= visit.low or visit.high <= logged.low):
            return True
        if not (supersedes and logged.repeats(visit)):
            self._enter(logged)
        return False

    def _enter(self, visit: Visit) -> None:
        self._entered.add(visit)
        latest, other = self.slots
        cells, threads = visit.cells(self._shift)
        stamps = threads | (visit.time << TIME_SHIFT)
        previous = latest.take(cells)
        latest[cells] = stamps
        winners = latest.take(cells) & THREAD
        rivals = np.where(threads != winners, stamps, previous)
        chosen = ((rivals != 0) & (rivals & THREAD != winners)).nonzero()[0][::-1]  # so that the lowest thread is kept
        if len(chosen):
            cells, rivals, blocks = cells[chosen], rivals[chosen], winners[chosen] // self._stride
            # No barrier can order another block's access, so that is the one worth keeping.
            held = other.take(cells)
            keep = (held != 0) & ((held & THREAD) // self._stride != blocks)
            other[cells] = np.where(keep & ((rivals & THREAD) // self._stride == blocks), held, rivals)

    def _drop_log(self) -> None:
        self._log.clear()
        self._threads = self._accesses = 0

    def all_ordered(self) -> None:
        self._drop_log()
        self._entered.clear()


class Shadow:
    def __init__(self, nbytes: int, cell: int, stride: int) -> None:
        self.shift = cell.bit_length() - 1
        self._cells = (nbytes >> self.shift) + 1
        self.written = Extent()
        self.reads = Sharers(self._cells, self.shift, stride)
        self.atomics = Sharers(self._cells, self.shift, stride)

    @cached_property
    def writes(self) -> np.ndarray:
        return sparse_zeros(self._cells, np.int64)

    def all_ordered(self) -> None:
        """Everything so far comes before everything that follows. Old stamps may stay: they can no longer race."""
        self.written.clear()
        self.reads.all_ordered()
        self.atomics.all_ordered()

    def forget(self, offset: int, nbytes: int) -> None:
        self.reads.enter_all()
        self.atomics.enter_all()
        for stamps in (self.writes, *self.reads.slots, *self.atomics.slots):
            stamps[offset >> self.shift : ((offset + nbytes) >> self.shift) + 1] = 0
