"""Happens-before between the threads of one launch.

Time counts memory accesses. A thread's access comes before another thread's present if since then
  - their block has passed a barrier, or
  - they share a warp and both have passed __syncwarp, or
  - the first has run a fence, and the second has read an atomic or volatile value.
Barriers and __syncwarp pass a fence or such a read on to the rest of the block or warp. Which value was read is not
kept, so two different locks look like one: where this errs, it is on the side of finding order.
"""

from functools import cached_property

import numpy as np

from cuda_clinic.emulator.addresses import sparse_zeros
from cuda_clinic.emulator.events import Access, Arrival, Observer
from cuda_clinic.emulator.flow.idioms import acquires
from cuda_clinic.emulator.grid import Grid, ResidentBlocks
from cuda_clinic.emulator.limits import WARP


class _Level:
    """The latest time of each kind of event, for every thread, warp or block."""

    def __init__(self, ids: int, size: int) -> None:
        self.size = size
        count = ids // size
        self.synced, self.released, self.released_in_block, self.acquiring, self.acquired = (
            sparse_zeros(count, np.int32) for _ in range(5)
        )
        self.refreshing, self.refreshed = (
            sparse_zeros(count, np.int32) for _ in range(2)
        )  # reads that a fence followed

    def share(self, members: np.ndarray | slice) -> None:
        """At a barrier, what one thread of a warp or block has seen passes to the rest."""
        self.acquired[members] = self.acquiring[members]
        self.refreshed[members] = self.refreshing[members]


class Ordering(Observer):
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.now = 1  # the time of the next access
        self._barriers: list[tuple[int, np.ndarray | slice, int | None]] = []  # time, blocks, line
        self._blocks = _Level(grid.ids, grid.stride)
        self._any_warp_sync = False
        self.any_acquire = False

    @cached_property
    def _warps(self) -> _Level:
        return _Level(self._grid.ids, WARP)

    @cached_property
    def _threads(self) -> _Level:
        return _Level(self._grid.ids, 1)

    def wave_started(self, blocks: range) -> None:
        self._wave = ResidentBlocks(self._grid, blocks)

    def exited(self, threads: np.ndarray) -> None:
        self._wave.retire(threads)

    def passed_barrier(self, arrivals: list[Arrival], everyone: bool) -> None:
        wave, level = self._wave, self._blocks
        blocks: np.ndarray | slice = slice(wave.first_block, wave.first_block + wave.blocks)
        if not everyone or wave.alive_count < wave.started_count:
            own = np.concatenate([wave.block_of(arrival.threads) for arrival in arrivals])
            blocks = np.bincount(own).nonzero()[0] + wave.first_block
        level.synced[blocks] = self.now
        if self.any_acquire:
            level.share(blocks)
        self._barriers.append((self.now, blocks, arrivals[0].line))

    def synced_warp(self, threads: np.ndarray) -> None:
        self._any_warp_sync = True
        warps, wave = threads >> 5, self._wave
        self._threads.synced[threads] = self._warps.synced[warps] = self.now
        if self.any_acquire:
            self._warps.share(warps)
        if wave.alive_count < wave.started_count:  # lanes that have exited count as having come
            gone = (~wave.alive.ravel()).nonzero()[0] + wave.first
            self._threads.synced[gone] = self._warps.synced[gone >> 5]

    def fenced(self, threads: np.ndarray, whole_device: bool) -> None:
        for level in (self._threads, self._warps, self._blocks):
            members = threads // level.size
            covered = self.now if level.size == 1 else level.synced[members]
            level.released_in_block[members] = covered
            if whole_device:
                level.released[members] = covered
        if whole_device and self.any_acquire:
            self._refresh(threads)

    def acquired(self, access: Access) -> None:
        threads = access.threads
        self.any_acquire = True
        self._threads.acquired[threads] = self.now
        self._warps.acquiring[threads >> 5] = self._blocks.acquiring[threads // self._grid.stride] = self.now
        if acquires(access.request.site.instruction):
            self._refresh(threads)

    def _refresh(self, threads: np.ndarray) -> None:
        seen = self._threads.refreshed[threads] = self._latest("acquired", threads)
        for level in (self._warps, self._blocks):
            np.maximum.at(level.refreshing, threads // level.size, seen)

    def lacks_fence(self, earlier: np.ndarray, times: np.ndarray, threads: np.ndarray) -> np.ndarray:
        """Of ordered pairs: whether the later thread is in another block, and ran no fence after it saw the signal."""
        return (earlier // self._grid.stride != threads // self._grid.stride) & (
            self._latest("refreshed", threads) <= times
        )

    def has_fenced(self, threads: np.ndarray) -> np.ndarray:
        return self._latest("released_in_block", threads) > 0

    def has_acquired(self, threads: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether each thread has read an atomic or volatile value, at or after a time."""
        return self._latest("acquired", threads) > times

    def _latest(self, event: str, threads: np.ndarray) -> np.ndarray:
        levels = (self._threads, self._warps, self._blocks)
        return np.maximum.reduce([getattr(level, event)[threads // level.size] for level in levels])

    def before(self, earlier: np.ndarray, times: np.ndarray, threads: np.ndarray) -> np.ndarray:
        """Whether what each earlier thread did at its time is ordered before what another thread does now."""
        blocks = threads // self._grid.stride
        same_block = earlier // self._grid.stride == blocks
        ordered = same_block & (self._blocks.synced[blocks] > times)
        if self._any_warp_sync:
            synced = self._threads.synced
            ordered |= (earlier >> 5 == threads >> 5) & (synced[earlier] > times) & (synced[threads] > times)
        if self.any_acquire and not ordered.all():
            released = np.where(
                same_block, self._latest("released_in_block", earlier), self._latest("released", earlier)
            )
            ordered |= (released > times) & self.has_acquired(threads, times)
        return ordered

    def barriers_before(self, thread: int, time: int) -> tuple[int, int | None]:
        """How many barriers a thread had passed at a time, and the line of the last."""
        block = thread // self._grid.stride
        lines = [
            line
            for when, blocks, line in self._barriers
            if when <= time and (blocks.start <= block < blocks.stop if isinstance(blocks, slice) else block in blocks)
        ]
        return len(lines), lines[-1] if lines else None
