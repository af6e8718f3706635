"""Data races in shared and global memory.

Two accesses race when different threads make them to the same cell, one of them writes, not both are atomic, and
`Ordering` puts neither before the other. So a race is found whichever of the two happened to run first. The shadow
keeps only two readers of a cell, so a race with a third can go unseen; none is ever invented.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from cuda_clinic.emulator.checkers.conflicts import Conflict, Conflicts, Event
from cuda_clinic.emulator.checkers.ordering import Ordering
from cuda_clinic.emulator.checkers.shadow import THREAD, TIME_SHIFT, Shadow, Visit
from cuda_clinic.emulator.checkers.targets import written_allocations
from cuda_clinic.emulator.execute.launch import Launch
from cuda_clinic.emulator.execute.observer import Access
from cuda_clinic.emulator.execute.state import spread
from cuda_clinic.emulator.execute.transfers import element_indices
from cuda_clinic.emulator.execute.wave import Wave
from cuda_clinic.emulator.memory import Allocation


@dataclass(slots=True)
class _Probe:
    """The access being checked, cell by cell."""

    access: Access
    event: Event
    cells: np.ndarray
    threads: np.ndarray

    def entries(self, chosen: np.ndarray) -> np.ndarray:
        """From positions among the cells to positions among the access's threads."""
        return chosen // (len(self.cells) // len(self.access.threads))


class Races:
    def __init__(self, launch: Launch, ordering: Ordering) -> None:
        self._launch = launch
        self._ordering = ordering
        self._conflicts = Conflicts(launch, ordering)
        self._events: list[Event] = []  # the access at time t is at t - 1
        self._agreed: dict[int, np.ndarray] = {}  # by time: the threads that stored one value to the same cells
        self._written = written_allocations(launch)
        self._shadows = {"global": self._shadow("global", launch.reach)}

    def _shadow(self, space: str, nbytes: int) -> Shadow | None:
        """None where nothing can race."""
        cell, grid = self._launch.kernel.narrowest_stores.get(space), self._launch.grid
        return Shadow(nbytes, cell, grid.stride) if cell and nbytes and grid.blocks * grid.block_size > 1 else None

    def start(self, wave: Wave) -> None:
        self._shadows["shared"] = self._shadow("shared", wave.blocks * self._launch.shared_stride)

    def all_ordered(self) -> None:
        """Every block of the wave has passed a barrier."""
        for space, shadow in self._shadows.items():
            if shadow and (space == "shared" or self._launch.grid.blocks == 1):
                shadow.all_ordered()

    def forget(self, allocation: Allocation) -> None:
        if shadow := self._shadows["global"]:
            shadow.forget(allocation.offset, allocation.nbytes)

    def check(self, access: Access, values: list[np.ndarray] | None) -> None:
        shadow = self._shadows[access.space]
        is_read = access.request.action == "read"
        if is_read and self._written is not None and isinstance(access.region, Allocation):
            shadow = shadow if access.region in self._written else None
        if shadow is None:
            return
        event = self._conflicts.event(access)
        visit = Visit.of(access, self._ordering.now)
        self._events.append(event)
        self._ordering.now += 1
        if event.action == "write" and values:
            self._write(shadow, access, event, visit, values)
            return
        own, rivals = (shadow.atomics, shadow.reads) if event.action == "atomic" else (shadow.reads, shadow.atomics)
        tables = [shadow.writes] if shadow.written.meets(visit) else []
        if rivals.may_conflict(visit):
            tables += rivals.slots
        if tables:
            probe = _Probe(access, event, *visit.cells(shadow.shift))
            for table in tables:
                self._compare(probe, table.take(probe.cells))
        own.add(visit)

    def _write(self, shadow: Shadow, access: Access, event: Event, visit: Visit, values: list[np.ndarray]) -> None:
        probe = _Probe(access, event, *visit.cells(shadow.shift))
        stamps = probe.threads | (visit.time << TIME_SHIFT)
        previous = shadow.writes.take(probe.cells) if shadow.written.meets(visit) else None
        shadow.writes[probe.cells] = stamps
        shadow.written.add(visit)
        winners = shadow.writes.take(probe.cells)
        crowded = bool(np.count_nonzero(winners != stamps))
        if crowded:
            self._together(probe, winners, values)
        repeated = None if previous is None else self._overwrite(probe, previous, values)
        for sharers in (shadow.reads, shadow.atomics):
            if sharers.may_conflict(visit, supersedes=not crowded):
                for table in sharers.slots:
                    self._compare(probe, table.take(probe.cells), repeated)

    def _together(self, probe: _Probe, winners: np.ndarray, values: list[np.ndarray]) -> None:
        """Threads that store to one cell in the very same instruction."""
        threads = probe.access.threads
        chosen = (winners & THREAD != probe.threads).nonzero()[0]
        entries, theirs = probe.entries(chosen), threads.searchsorted(winners[chosen] & THREAD)
        values = [spread(value, len(threads)) for value in values]
        same = reduce(np.logical_and, (value[entries] == value[theirs] for value in values))
        self._agreed[self._ordering.now - 1] = threads
        self._report(probe, chosen, winners[chosen], same)

    def _overwrite(self, probe: _Probe, previous: np.ndarray, values: list[np.ndarray]) -> np.ndarray | None:
        """Check against earlier stores. Returns the cells where this one only repeats another thread's."""
        chosen = self._unordered(probe, previous)
        if not len(chosen):
            return None
        access, size = probe.access, values[0].itemsize
        pairs = zip(element_indices(access, size, len(values)), values, strict=True)
        unchanged = reduce(np.logical_and, (access.storage.words[size][index] == value for index, value in pairs))
        same = spread(unchanged, len(access.threads))[probe.entries(chosen)]
        self._report(probe, chosen, previous[chosen], same)
        repeated = np.zeros(len(previous), bool)
        repeated[chosen] = same
        return repeated

    def _compare(self, probe: _Probe, stamps: np.ndarray, repeated: np.ndarray | None = None) -> None:
        chosen = self._unordered(probe, stamps)
        if len(chosen):
            same = np.zeros(len(chosen), bool) if repeated is None else repeated[chosen]
            self._report(probe, chosen, stamps[chosen], same)

    def _unordered(self, probe: _Probe, stamps: np.ndarray) -> np.ndarray:
        """The positions whose stamps are another thread's and not ordered before now."""
        if not np.count_nonzero(stamps):
            return stamps[:0]
        chosen = ((stamps & THREAD != probe.threads) & (stamps != 0)).nonzero()[0]
        if not len(chosen):
            return chosen
        stamps = stamps[chosen]
        return chosen[~self._ordering.before(stamps & THREAD, stamps >> TIME_SHIFT, probe.threads[chosen])]

    def _report(self, probe: _Probe, chosen: np.ndarray, stamps: np.ndarray, same: np.ndarray) -> None:
        """Pass the conflicts on, one earlier instruction at a time."""
        times, which = np.unique(stamps >> TIME_SHIFT, return_inverse=True)
        events = [self._events[time - 1] for time in times.tolist()]
        if probe.event.action == "read":
            same = same | self._stored_it_too(probe.threads[chosen], times, which)
        kinds = {event: number for number, event in enumerate(dict.fromkeys(events))}
        kind_of = np.array([kinds[event] for event in events])[which]
        for event, number in kinds.items():
            here = kind_of == number
            earlier, entries = stamps[here], probe.entries(chosen[here])
            conflict = Conflict(
                event, earlier & THREAD, earlier >> TIME_SHIFT, probe.event, probe.access, entries, same[here]
            )
            self._conflicts.judge(conflict)

    def _stored_it_too(self, readers: np.ndarray, times: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Whether each reader was one of many that stored to the cell together."""
        result = np.zeros(len(readers), bool)
        for number, time in enumerate(times.tolist()):
            if time in self._agreed:
                result |= (which == number) & np.isin(readers, self._agreed[time])
        return result
