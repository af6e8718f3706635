"""Data races in shared and global memory.

Two accesses race when different threads make them to the same cell, one of them writes, not both are atomic, and
`Ordering` puts neither before the other. So a race is found whichever of the two happened to run first. The shadow
keeps only two readers of a cell, so a race with a third can go unseen; none is ever invented.

Two atomics race only if one holds within a block and the other comes from another, or if one is an exchange that merely
stores, and may so wipe out the other's update.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from cuda_clinic.emulator.checkers.conflicts import Accessor, Conflict, Conflicts
from cuda_clinic.emulator.checkers.ordering import Ordering
from cuda_clinic.emulator.checkers.places import is_reserved
from cuda_clinic.emulator.checkers.shadow import THREAD, TIME_SHIFT, Shadow, Visit
from cuda_clinic.emulator.checkers.targets import written_allocations
from cuda_clinic.emulator.events import Access, Arrival, Observer
from cuda_clinic.emulator.flow.idioms import may_read_stale
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation


@dataclass(slots=True)
class _Checked:
    """The access being checked, cell by cell."""

    access: Access
    accessor: Accessor
    cells: np.ndarray
    threads: np.ndarray

    def entries(self, chosen: np.ndarray) -> np.ndarray:
        """From positions among the cells to positions among the access's threads."""
        return chosen // (len(self.cells) // len(self.access.threads))


class Races(Observer):
    def __init__(self, launch: Launch, ordering: Ordering) -> None:
        self._launch = launch
        self._ordering = ordering
        self._conflicts = Conflicts(launch, ordering)
        self._accessors: list[Accessor] = []  # the access at time t is at t - 1
        self._agreed: dict[int, np.ndarray] = {}  # by time: the threads that stored one value to the same cells
        self._written = written_allocations(launch)
        self._shadows = {"global": self._shadow("global", launch.reach)}

    def _shadow(self, space: str, nbytes: int) -> Shadow | None:
        """None where nothing can race."""
        cell, grid = self._launch.kernel.narrowest_stores.get(space), self._launch.grid
        return Shadow(nbytes, cell, grid.stride) if cell and nbytes and grid.blocks * grid.block_size > 1 else None

    def wave_started(self, blocks: range) -> None:
        self._shadows["shared"] = self._shadow("shared", len(blocks) * self._launch.shared_stride)

    def passed_barrier(self, arrivals: list[Arrival], everyone: bool) -> None:
        if not everyone:
            return
        for space, shadow in self._shadows.items():
            if shadow and (space == "shared" or self._launch.grid.blocks == 1):
                shadow.all_ordered()

    def freeing(self, allocation: Allocation) -> None:
        if shadow := self._shadows["global"]:
            shadow.forget(allocation.offset, allocation.nbytes)

    def copy_finished(self, target: Access, by_issuer: bool) -> None:
        """Its threads still have to hand the data on to others, as if they stored it now."""
        if by_issuer:
            self.accessing(
                target, [target.storage.words[4][each] for each in target.element_indices(4, target.request.width // 4)]
            )

    def accessing(self, access: Access, values: list[np.ndarray] | None = None) -> None:
        if access.space == "local":
            return
        if is_reserved(access):  # cooperative groups order these accesses by means of their own
            self._ordering.fenced(access.threads, whole_device=False)
            return
        shadow = self._shadows[access.space]
        is_read = access.request.action == "read"
        if is_read and self._written is not None and isinstance(access.region, Allocation):
            shadow = shadow if access.region in self._written else None
        if shadow is None:
            return
        accessor = self._conflicts.accessor(access)
        visit = Visit.of(access, self._ordering.now)
        self._accessors.append(accessor)
        self._ordering.now += 1
        if accessor.action == "write" and values:
            self._write(shadow, access, accessor, visit, values)
            return
        own, rivals = (shadow.atomics, shadow.reads) if accessor.action == "atomic" else (shadow.reads, shadow.atomics)
        tables = [shadow.writes] if shadow.written.meets(visit) else []
        if rivals.may_conflict(visit):
            tables += rivals.slots
        if tables:
            checked = _Checked(access, accessor, *visit.cells(shadow.shift))
            for table in tables:
                self._compare(checked, table.take(checked.cells))
        own.add(visit)
        kernel = self._launch.kernel
        if accessor.action == "atomic" and (
            kernel.has_exchanges or (access.space == "global" and kernel.has_block_atomics)
        ):
            self._compare_atomics(shadow, _Checked(access, accessor, *visit.cells(shadow.shift)), visit)

    def _compare_atomics(self, shadow: Shadow, checked: _Checked, visit: Visit) -> None:
        """The visit is entered first, as the rivals may be in the very same instruction."""
        shadow.atomics.may_conflict(visit)
        for table in shadow.atomics.slots:
            self._compare(checked, table.take(checked.cells))

    def _write(
        self, shadow: Shadow, access: Access, accessor: Accessor, visit: Visit, values: list[np.ndarray]
    ) -> None:
        checked = _Checked(access, accessor, *visit.cells(shadow.shift))
        stamps = checked.threads | (visit.time << TIME_SHIFT)
        previous = shadow.writes.take(checked.cells) if shadow.written.meets(visit) else None
        shadow.writes[checked.cells] = stamps
        shadow.written.add(visit)
        winners = shadow.writes.take(checked.cells)
        crowded = bool(np.count_nonzero(winners != stamps))
        if crowded:
            self._together(checked, winners, values)
        repeated = None if previous is None else self._overwrite(checked, previous, values)
        for sharers in (shadow.reads, shadow.atomics):
            if sharers.may_conflict(visit, supersedes=not crowded):
                for table in sharers.slots:
                    self._compare(checked, table.take(checked.cells), repeated)

    def _together(self, checked: _Checked, winners: np.ndarray, values: list[np.ndarray]) -> None:
        """Threads that store to one cell in the very same instruction."""
        threads = checked.access.threads
        chosen = (winners & THREAD != checked.threads).nonzero()[0]
        entries, theirs = checked.entries(chosen), threads.searchsorted(winners[chosen] & THREAD)
        values = [spread(value, len(threads)) for value in values]
        same = reduce(np.logical_and, (value[entries] == value[theirs] for value in values))
        self._agreed[self._ordering.now - 1] = threads
        self._report(checked, chosen, winners[chosen], same)

    def _overwrite(self, checked: _Checked, previous: np.ndarray, values: list[np.ndarray]) -> np.ndarray | None:
        """Check against earlier stores. Returns the cells where this one only repeats another thread's."""
        chosen = self._unordered(checked, previous)
        if not len(chosen):
            return None
        access, size = checked.access, values[0].itemsize
        pairs = zip(access.element_indices(size, len(values)), values, strict=True)
        unchanged = reduce(np.logical_and, (access.storage.words[size][index] == value for index, value in pairs))
        same = spread(unchanged, len(access.threads))[checked.entries(chosen)]
        self._report(checked, chosen, previous[chosen], same)
        repeated = np.zeros(len(previous), bool)
        repeated[chosen] = same
        return repeated

    def _compare(self, checked: _Checked, stamps: np.ndarray, repeated: np.ndarray | None = None) -> None:
        chosen = self._unordered(checked, stamps)
        if len(chosen):
            same = np.zeros(len(chosen), bool) if repeated is None else repeated[chosen]
            self._report(checked, chosen, stamps[chosen], same)

    def _unordered(self, checked: _Checked, stamps: np.ndarray) -> np.ndarray:
        """The positions whose stamps are another thread's and not ordered before now."""
        if not np.count_nonzero(stamps):
            return stamps[:0]
        chosen = ((stamps & THREAD != checked.threads) & (stamps != 0)).nonzero()[0]
        if not len(chosen):
            return chosen
        stamps = stamps[chosen]
        ordered = self._ordering.before(stamps & THREAD, stamps >> TIME_SHIFT, checked.threads[chosen])
        if self._ordering.any_acquire and checked.accessor.action == "read" and checked.access.space == "global":
            self._check_fence(checked, chosen[ordered], stamps[ordered])
        return chosen[~ordered]

    def _check_fence(self, checked: _Checked, chosen: np.ndarray, stamps: np.ndarray) -> None:
        """A read that a flag has ordered after another block's store can still get an old value from a cache."""
        if not len(chosen) or not may_read_stale(checked.accessor.site.instruction):
            return
        writers, times = stamps & THREAD, stamps >> TIME_SHIFT
        stale = self._ordering.lacks_fence(writers, times, checked.threads[chosen])
        if stale.any():
            earlier, entries = self._accessors[times[stale][0] - 1], checked.entries(chosen[stale])
            same = np.zeros(len(entries), bool)
            self._conflicts.unfenced(
                Conflict(earlier, writers[stale], times[stale], checked.accessor, checked.access, entries, same)
            )

    def _report(self, checked: _Checked, chosen: np.ndarray, stamps: np.ndarray, same: np.ndarray) -> None:
        """Pass the conflicts on, one earlier instruction at a time."""
        times, which = np.unique(stamps >> TIME_SHIFT, return_inverse=True)
        accessors = [self._accessors[time - 1] for time in times.tolist()]
        if checked.accessor.action == "read":
            same = same | self._stored_it_too(checked.threads[chosen], times, which)
        kinds = {accessor: number for number, accessor in enumerate(dict.fromkeys(accessors))}
        kind_of = np.array([kinds[accessor] for accessor in accessors])[which]
        for accessor, number in kinds.items():
            here = kind_of == number
            earlier, entries = stamps[here], checked.entries(chosen[here])
            conflict = Conflict(
                accessor, earlier & THREAD, earlier >> TIME_SHIFT, checked.accessor, checked.access, entries, same[here]
            )
            self._conflicts.judge(conflict)

    def _stored_it_too(self, readers: np.ndarray, times: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Whether each reader was one of many that stored to the cell together."""
        result = np.zeros(len(readers), bool)
        for number, time in enumerate(times.tolist()):
            if time in self._agreed:
                result |= (which == number) & np.isin(readers, self._agreed[time])
        return result
