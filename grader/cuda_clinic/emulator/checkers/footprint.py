"""Which bytes of global memory a launch touched: for streams, for pictures, and for views with gaps."""

from collections import defaultdict
from typing import cast

import numpy as np

from cuda_clinic.emulator.addresses import round_up, sparse_zeros
from cuda_clinic.emulator.checkers.tally import Tally
from cuda_clinic.emulator.events import Access, InvalidAccess, Observer
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.streams import Action, Use
from cuda_clinic.trace import Touches

_LOGGED_THREADS = 1 << 16
_LOGGED_ACCESSES = 1 << 12
_PIECES_AT_ONCE = 1 << 20
_TALLIES = 64  # for allocations that are reached only many at a time, through tables of pointers


class Footprint(Observer):
    """Accesses are logged and entered in batches, since a few large array operations cost less than many small."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._log: dict[tuple[Allocation | None, Action, int], list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self._threads = self._accesses = 0
        self._marks: dict[tuple[Action, int], np.ndarray] = {}  # by width: a bool for each such piece of the storage
        self._spans: dict[tuple[Allocation, Action], tuple[int, int]] = {}
        self._tallies: dict[Allocation, Tally] = {}

    def freeing(self, allocation: Allocation) -> None:
        self.flush()

    def accessing(self, access: Access, values: list[np.ndarray] | None = None) -> None:
        if access.space != "global":
            return
        request = access.request
        key = cast(Allocation | None, access.region), request.action, request.width
        self._log[key].append((access.offsets, access.threads))
        self._threads += len(access.threads)
        self._accesses += 1
        if self._threads > _LOGGED_THREADS or self._accesses > _LOGGED_ACCESSES:
            self.flush()

    def invalid_access(self, access: InvalidAccess) -> None:
        owner, request = access.nearest, access.request
        if isinstance(owner, Allocation) and not owner.freed:
            offsets = access.addresses - owner.address
            self._tally(owner, request.width).add(request.action, request.width, offsets, access.threads)

    def _tally(self, allocation: Allocation, width: int) -> Tally:
        if allocation not in self._tallies:
            self._tallies[allocation] = Tally(allocation, width, self._launch.grid)
        return self._tallies[allocation]

    def flush(self) -> None:
        for (allocation, action, width), entries in self._log.items():
            offsets = np.concatenate([spread(offsets, len(threads)) for offsets, threads in entries])
            self._mark(action, width, offsets)
            threads = np.concatenate([threads for _, threads in entries])
            if allocation:
                self._enter(allocation, action, width, offsets, threads)
            else:
                self._enter_scattered(action, width, offsets, threads)
        self._log.clear()
        self._threads = self._accesses = 0

    def _mark(self, action: Action, width: int, offsets: np.ndarray) -> None:
        if (action, width) not in self._marks:
            self._marks[action, width] = sparse_zeros(self._launch.reach // width, np.bool_)
        self._marks[action, width][offsets >> (width.bit_length() - 1)] = True

    def _enter(
        self, allocation: Allocation, action: Action, width: int, offsets: np.ndarray, threads: np.ndarray
    ) -> None:
        low, high = int(offsets.min()) - allocation.offset, int(offsets.max()) - allocation.offset + width
        start, stop = self._spans.get((allocation, action), (low, high))
        self._spans[allocation, action] = min(low, start), max(high, stop)
        tally = self._tally(allocation, width)
        if low < tally.reach:
            tally.add(action, width, offsets - allocation.offset, threads)

    def _enter_scattered(self, action: Action, width: int, offsets: np.ndarray, threads: np.ndarray) -> None:
        (_, _, places), live = self._launch.memory.table()
        by_place = places.argsort()
        owners = by_place[places[by_place].searchsorted(offsets, "right") - 1]
        for owner in np.bincount(owners).nonzero()[0].tolist():
            allocation = live[owner]
            self._spans[allocation, action] = 0, allocation.nbytes
            if allocation in self._tallies or len(self._tallies) < _TALLIES:
                own = owners == owner
                self._tally(allocation, width).add(action, width, offsets[own] - allocation.offset, threads[own])

    def uses(self) -> list[Use]:
        self.flush()
        return [
            Use(allocation, action, start, stop, self._mask(action, allocation.offset + start, stop - start))
            for (allocation, action), (start, stop) in self._spans.items()
        ]

    def _mask(self, action: Action, start: int, nbytes: int) -> np.ndarray | None:
        """Which of some bytes of the storage were touched; None when all were."""
        mask = np.zeros(nbytes, bool)
        for (each, width), marks in self._marks.items():
            if each == action:
                pieces = marks[start // width : round_up(start + nbytes, width) // width]
                if pieces.all():
                    return None
                # In batches, so that a few bytes at both ends of a huge array cost no memory for those between.
                for first in range(0, pieces.size, _PIECES_AT_ONCE):
                    if (batch := pieces[first : first + _PIECES_AT_ONCE]).any():
                        offset = first * width - start % width
                        part = mask[max(offset, 0) : offset + batch.size * width]
                        part |= batch.repeat(width)[max(-offset, 0) :][: part.size]
        return None if mask.all() else mask

    def touches(self) -> tuple[Touches, ...]:
        """Of the program's own allocations, in the order that they were made."""
        self.flush()
        own = (each for each in self._tallies if each.origin in ("pool", "runtime", "registered"))
        return tuple(self._tallies[each].touches() for each in sorted(own, key=lambda each: each.id))
