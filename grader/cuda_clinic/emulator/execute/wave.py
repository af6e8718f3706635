"""The scheduler. A wave is a run of whole blocks that are resident together.

The group at the earliest block runs first, and groups that meet are merged, which is how threads reconverge. A
group in a loop that may be waiting for others is parked until they have had their turn, which makes it fair.
"""

import heapq
from functools import cached_property

import numpy as np

from cuda_clinic.emulator.execute.barriers import Barriers
from cuda_clinic.emulator.execute.launch import Launch
from cuda_clinic.emulator.execute.loops import Loops
from cuda_clinic.emulator.execute.meetings import Meetings
from cuda_clinic.emulator.execute.state import Group, merge
from cuda_clinic.emulator.kernel import RESERVED_SHARED
from cuda_clinic.emulator.limits import LANES_PER_STEP
from cuda_clinic.emulator.storage import Storage


class Wave:
    def __init__(self, launch: Launch, first_block: int, blocks: int) -> None:
        grid = launch.grid
        self.launch = launch
        self.observer = launch.observer
        self.first_block = first_block
        self.blocks = blocks
        self.first = first_block * grid.stride  # the id of its first thread
        self.alive = np.zeros((blocks, grid.stride), bool)
        self.alive[:, : grid.block_size] = True
        self.threads = self.alive.ravel().nonzero()[0] + self.first
        self.alive_count = len(self.threads)
        self.first_step = launch.steps
        self.barriers = Barriers(self)
        self.meetings = Meetings(self)
        self.loops = Loops(self)
        self._ready: dict[tuple[int, ...], list[Group]] = {}
        self._keys: list[tuple[int, ...]] = []

    @cached_property
    def shared(self) -> Storage:
        storage = Storage.fresh(self.blocks * self.launch.shared_stride)
        for region in self.launch.shared:
            if region.name == RESERVED_SHARED.name:  # the driver clears this one
                for array in (storage.data, storage.undefined):
                    array.reshape(self.blocks, -1)[:, region.offset : region.offset + region.nbytes] = 0
        return storage

    @property
    def has_waiters(self) -> bool:
        return bool(self.barriers.waiting or self.meetings.waiting)

    def block_of(self, threads: np.ndarray) -> np.ndarray:
        """Counted from the wave's first block."""
        return (threads - self.first) // self.launch.grid.stride

    def schedule(self, group: Group) -> None:
        key = group.key
        if key not in self._ready:
            self._ready[key] = []
            heapq.heappush(self._keys, key)
        self._ready[key].append(group)

    def retire(self, threads: np.ndarray) -> None:
        self.alive_count -= len(threads)
        if self.alive_count:
            self.alive.ravel()[threads - self.first] = False

    def run(self, group: Group) -> None:
        self.schedule(group)
        while self.alive_count:
            if self._keys:
                groups = self._ready.pop(heapq.heappop(self._keys))
                self._advance(merge(groups) if len(groups) > 1 else groups[0])
            else:
                self._unblock()

    def _advance(self, group: Group | None) -> None:
        """Run a group until it waits, ends, or is no longer the earliest."""
        launch, keys = self.launch, self._keys
        while group is not None:
            if keys and group.key >= keys[0]:
                self.schedule(group)
                return
            launch.running = group
            block = group.block
            launch.steps += block.cost + block.cost * len(group.threads) // LANES_PER_STEP
            for step in block.steps:
                step(group)
            group = block.end(group)

    def _unblock(self) -> None:
        """Every thread is waiting for something."""
        released = self.meetings.release() or self.barriers.release()
        if not self.loops.resume(others_can_run=released) and not released and not self.meetings.release(force=True):
            self.barriers.give_up()
