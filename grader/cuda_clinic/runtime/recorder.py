"""Builds the Trace: what the host asked for, step by step, within fixed bounds on size."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from cuda_clinic.emulator.addresses import host_bytes, is_host_memory
from cuda_clinic.emulator.arguments import Argument
from cuda_clinic.emulator.memory import Allocation, Memory
from cuda_clinic.runtime.host import Host, HostBuffer
from cuda_clinic.runtime.pointers import Arrow, arrows
from cuda_clinic.trace import Block, Launch, Pointer, Step, Trace

Place = Allocation | HostBuffer
# Each action has its own allowance, so that a thousand allocations do not push the launches out.
_MOST_STEPS = {"allocate": 100, "free": 100, "copy": 100, "launch": 100, "wait": 30, "failed": 10}
_MOST_TOUCHED = 1 << 21  # elements, over all launches
_MOST_REACHED = 40  # blocks whose pointers one step shows
_MOST_LEAKS = 100
_FIRST_HOST_ID = 1 << 30


class Recorder:
    def __init__(self, memory: Memory, host: Host) -> None:
        self._memory, self._host = memory, host
        self.has_pictures = True
        self.gpu = 0  # the one that the program has chosen
        self._reset()

    def _reset(self) -> None:
        self._steps: list[Step] = []
        self._counts: Counter[str] = Counter()
        self._ids: dict[Place, int] = {}
        self._omitted = self._touched = 0
        self._launches_at_clock: int | None = None
        self.timed = False  # the program has measured how long the device took

    def clock_read(self) -> None:
        """The program has read the host's clock. Two readings with a launch between them measure the device."""
        self.timed |= self._launches_at_clock not in (None, self._counts["launch"])
        self._launches_at_clock = self._counts["launch"]

    def _admit(self, action: str, failed: bool = False) -> bool:
        account = "failed" if failed and self._counts[action] >= _MOST_STEPS[action] else action
        self._counts[account] += 1
        admitted = self._counts[account] <= _MOST_STEPS[account]
        self._omitted += not admitted
        return admitted

    @property
    def wants_launches(self) -> bool:
        return self._counts["launch"] < _MOST_STEPS["launch"]

    def _id(self, place: Place | None) -> int | None:
        if place is None:
            return None
        return self._ids.setdefault(
            place, place.id if isinstance(place, Allocation) else _FIRST_HOST_ID + len(self._ids)
        )

    def _place(self, address: int) -> Place | None:
        if address in self._memory.reservation:
            return self._memory.find(address)
        return self._memory.find(address) or (self._host.buffer(address) if address else None)

    def allocated(self, allocation: Allocation) -> None:
        if self._admit("allocate"):
            step = Step("allocate", allocation.line, self._id(allocation), nbytes=allocation.nbytes, gpu=self.gpu)
            self._steps.append(step)

    def freed(self, address: int, line: int | None, allocation: Allocation | None = None) -> None:
        """A free of `allocation`, or without one, a free that was refused."""
        if self._admit("free", failed=allocation is None):
            block = self._id(allocation or self._place(address))
            self._steps.append(Step("free", line, block, failed=allocation is None))

    def waited(self, line: int | None, failed: bool) -> None:
        if self._admit("wait", failed):
            self._steps.append(Step("wait", line, failed=failed))

    def copied(self, target: int, source: int, nbytes: int, line: int | None, failed: bool = False) -> None:
        if self.has_pictures and self._admit("copy", failed):
            place = self._place(target)
            pointers = () if failed or place is None else self._pointers(place, self._inside(place))
            block, origin = self._id(place), self._id(self._place(source))
            self._steps.append(Step("copy", line, block, origin, nbytes, pointers=pointers, failed=failed))

    def reach(self, arguments: Sequence[Argument], are_pointers: Sequence[bool]) -> tuple[Pointer, ...]:
        """A launch's arguments and the pointers in what they lead to. Ask before the kernel changes any."""
        if not (self.has_pictures and self.wants_launches):
            return ()
        found = [arrow for pair in zip(arguments, are_pointers, strict=True) for arrow in self._argument(*pair)]
        pointers = list(self._pointers(None, found))
        reached = list(dict.fromkeys(arrow.target for arrow in found))
        for place in reached:
            if isinstance(place, Allocation):
                inside = self._inside(place)
                pointers += self._pointers(place, inside)
                further = dict.fromkeys(arrow.target for arrow in inside if arrow.target not in reached)
                reached += list(further)[: max(_MOST_REACHED - len(reached), 0)]
        return tuple(pointers)

    def wild_pointers(self, tables: Iterable[int]) -> tuple[Pointer, ...]:
        """The entries that are no address at all, in the tables of pointers at some addresses."""
        found = []
        for table in filter(None, map(self._memory.find, tables)):
            words = table.data[: table.data.size // 8 * 8].view(np.uint64)[:_MOST_TOUCHED]
            known = [arrow.target for arrow in self._inside(table) if arrow.target]
            for target in known:
                words = words[(words < target.address) | (words >= target.address + target.nbytes)]
            if words.size:
                found.append(Pointer(self._id(table), "", None, int(words[0]), words.size, "invalid-pointer"))
        return tuple(found)

    def host_faulted(self, allocation: Allocation, line: int | None) -> None:
        """The host writes to its own arrays unobserved, so read their pointers afresh."""
        held = (self._pointers(place, self._inside(place)) for place in self._host.buffers()[:_MOST_REACHED])
        pointers = tuple(chain.from_iterable(held))
        self._steps.append(Step("access", line, self._id(allocation), pointers=pointers, failed=True))

    def launched(self, launch: Launch, line: int | None, pointers: tuple[Pointer, ...], failed: bool) -> None:
        if not self._admit("launch", failed):
            return
        self._touched += sum(touches.writes.size for touches in launch.touches)
        if not self.has_pictures or (self._touched > _MOST_TOUCHED and self._counts["launch"] > 1 and not failed):
            launch = replace(launch, touches=())
        launch = replace(launch, touches=tuple(each for each in launch.touches if self._mention(each.block)))
        self._steps.append(Step("launch", line, launch=launch, pointers=pointers, failed=failed, gpu=self.gpu))

    def _mention(self, block: int) -> bool:
        return self._id(self._memory.live.get(block)) is not None

    def _argument(self, argument: Argument, is_pointer: bool) -> Iterable[Arrow]:
        if is_pointer:
            address = int.from_bytes(argument.data, "little")
            return [Arrow(argument.name, self._place(address), address, 1)] if address else []
        if argument.dtype is None:
            return []
        inside = arrows(np.frombuffer(argument.data, np.uint8), argument.dtype, self._memory, self._host)
        return [replace(arrow, label=f"{argument.name}.{arrow.label}".strip(".")) for arrow in inside]

    def _inside(self, place: Place) -> list[Arrow]:
        data = place.data if isinstance(place, Allocation) else host_bytes(place.address, place.nbytes)
        return list(arrows(data, place.dtype, self._memory, self._host))

    def _pointers(self, source: Place | None, found: Iterable[Arrow]) -> tuple[Pointer, ...]:
        on_host = isinstance(source, HostBuffer)
        return tuple(
            Pointer(self._id(source), each.label, self._id(each.target), each.address, each.count, fault)
            for each in found
            for fault in ["" if self._memory.legacy else self._fault(each, on_host)]
        )

    def _fault(self, arrow: Arrow, followed_on_host: bool) -> str:
        """The finding that following a pointer gives."""
        if isinstance(arrow.target, Allocation):
            if followed_on_host and arrow.target.space == "device":
                return "device-pointer-on-host"
            return "use-after-free" if arrow.target.freed else ""
        if arrow.target or is_host_memory(arrow.address):
            return "" if followed_on_host else "host-pointer"
        return "out-of-bounds" if arrow.address in self._memory.reservation else "invalid-pointer"

    def take(self, leaked: Collection[Allocation]) -> Trace:
        """The trace since the last one."""
        for allocation in list(leaked)[:_MOST_LEAKS]:
            self._id(allocation)
        blocks = tuple(_block(number, place, place in leaked) for place, number in self._ids.items())
        trace = Trace(blocks if self.has_pictures else (), tuple(self._steps), self._omitted, timed=self.timed)
        self._reset()
        self._host.renew()
        return trace


def _block(number: int, place: Place, leaked: bool) -> Block:
    dtype = "" if place.dtype is None else "struct" if place.dtype.names else str(place.dtype)
    if isinstance(place, HostBuffer):
        return Block(number, "host", place.name, place.address, place.nbytes, None, dtype, place.shape)
    return Block(number, place.space, place.name, place.address, place.nbytes, place.line, dtype, place.shape, leaked)
