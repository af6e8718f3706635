"""Global memory: allocations, their addresses, their bytes and which of those are defined."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from cuda_clinic.emulator.addresses import ALIGNMENT, Reservation, host_bytes, round_up
from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.emulator.paging import drop_if_zero, is_zero
from cuda_clinic.emulator.storage import POISON, UNDEFINED, Region, Storage, poison

Space = Literal["device", "managed", "pinned"]
# Who made it: the runtime's malloc, a pool, a module (`__device__` or `__constant__`), a kernel's malloc, or the host,
# which then registered it.
Origin = Literal["runtime", "pool", "global", "constant", "kernel", "registered"]
_COPIES_KEPT = 4096
_LARGE = 32 << 20  # bytes


@dataclass(frozen=True)
class UndefinedSource:
    """Where an undefined value that a kernel stored first arose."""

    line: int | None
    sentences: tuple[str, ...]  # for a finding on that line, starting with "The value comes from ..."
    related: tuple[int, ...] = ()
    who: str = ""
    span: range = range(0)  # covers the bytes that were stored to. Undefined bytes outside it have another cause.


@dataclass(eq=False, kw_only=True)
class Allocation(Region):
    """One allocation, live or freed. `dtype` and `shape` are for messages and pictures: its owner may set them."""

    id: int
    space: Space
    origin: Origin
    line: int | None
    data: np.ndarray = field(repr=False)  # its bytes, writable
    _undefined: np.ndarray = field(repr=False)
    dtype: np.dtype | None = None
    shape: tuple[int, ...] = ()
    has_wrong_dtype: bool = False  # a kernel takes it for structs that are laid out otherwise
    freed: bool = False
    freed_line: int | None = None
    undefined_source: UndefinedSource | None = None
    copies: dict[tuple[int, int], int | None] = field(default_factory=dict, repr=False)

    @property
    def undefined(self) -> np.ndarray:
        """A writable byte for each of `data`: 0 where that is defined. Whoever writes `data` updates this."""
        if self.space != "device":
            self._notice_host_writes(0, self.nbytes)
        return self._undefined

    def _notice_host_writes(self, start: int, stop: int) -> None:
        """The host writes managed and pinned memory unseen, so a word that lost its poison counts as defined."""
        whole = self.nbytes // 4 * 4
        words = slice(start // 4 * 4, min(round_up(stop, 4), whole))
        if not is_zero(self._undefined[words]):
            self._undefined[words].view(np.uint32)[self.data[words].view(np.uint32) != POISON] = 0
        self._undefined[whole:] = 0

    def note_copy(self, offset: int, nbytes: int, line: int | None) -> None:
        """Remember which host line filled a range."""
        self.copies.pop((offset, nbytes), None)
        self.copies[offset, nbytes] = line
        if len(self.copies) > _COPIES_KEPT:
            del self.copies[next(iter(self.copies))]

    def copy_line(self, offset: int) -> int | None:
        """The host line that last filled the byte at an offset."""
        lines = (line for (start, nbytes), line in reversed(self.copies.items()) if start <= offset < start + nbytes)
        return next(lines, None)


class _FreeList:
    """First-fit bookkeeping of the ranges of one storage."""

    def __init__(self, nbytes: int) -> None:
        self._holes = [(0, nbytes)]

    def take(self, nbytes: int) -> int | None:
        for index, (start, end) in enumerate(self._holes):
            if end - start >= nbytes:
                self._holes[index : index + 1] = [(start + nbytes, end)] if end - start > nbytes else []
                return start
        return None

    def give(self, start: int, nbytes: int) -> None:
        end = start + nbytes
        index = bisect_left(self._holes, (start, end))
        if index < len(self._holes) and self._holes[index][0] == end:
            end = self._holes.pop(index)[1]
        if index and self._holes[index - 1][1] == start:
            index -= 1
            start = self._holes.pop(index)[0]
        self._holes.insert(index, (start, end))


class Memory:
    """Every allocation of one device. Their bytes share one storage, so one gather can serve many of them.

    In `legacy` mode an allocation's address is simply where its bytes lie in this process.
    """

    def __init__(self, limit: int, legacy: bool = False) -> None:
        self.legacy = legacy
        self.reservation = Reservation()
        self.live: dict[int, Allocation] = {}  # by id
        self.used = 0  # bytes in live allocations
        self.extent = 0  # no allocation has reached past this offset of the storage
        self._count = 0
        self._as_sent: dict[Allocation, np.ndarray] = {}  # registered memory, when the running launch began
        self._addresses: list[int] = []
        self._by_address: list[Allocation] = []
        self._recycled: dict[int, list[int]] = {}  # by padded size
        self._table: tuple[np.ndarray, list[Allocation]] | None = None
        self._latest_large: Allocation | None = None
        self.resize(limit)

    def resize(self, limit: int) -> None:
        """Only while nothing has been allocated."""
        assert not self._count
        self.limit = limit
        self.storage = Storage.sparse(limit)
        self._holes = _FreeList(limit)

    def allocate(
        self, nbytes: int, space: Space = "device", line: int | None = None, origin: Origin = "runtime"
    ) -> Allocation:
        """Poisoned, undefined memory. Raises Unsupported past the limit."""
        padded = _padded(nbytes)
        offset = self._holes.take(padded)
        if offset is None:
            raise self._refusal(nbytes)
        if nbytes >= _LARGE and self._latest_large and not self._latest_large.freed:
            self.is_defined(self._latest_large)  # it has probably been filled by now, and this saves memory
        self.storage.poison(offset, padded)
        data = self.storage.data[offset : offset + nbytes]
        address = self.storage.data.ctypes.data + offset if self.legacy else self._new_address(padded, space)
        mirrored = space != "device" and not self.legacy
        if address is None or (mirrored and not self.reservation.open(address, padded)):
            self._holes.give(offset, padded)
            raise Unsupported("the emulator has run out of addresses\nThe program makes too many allocations.")
        if mirrored:
            data = host_bytes(address, nbytes)
            data[:] = poison(nbytes)
        undefined = self.storage.undefined[offset : offset + nbytes]
        allocation = Allocation(
            address, nbytes, offset, id=self._count, space=space, origin=origin, line=line, data=data,
            _undefined=undefined,
        )  # fmt: skip
        self._enter(allocation)
        self._latest_large = allocation if nbytes >= _LARGE else self._latest_large
        return allocation

    def _new_address(self, padded: int, space: Space) -> int | None:
        if space != "device" or not self._recycled.get(padded):
            return self.reservation.take(padded)
        address = self._recycled[padded].pop()
        self._forget(address)
        return address

    def _forget(self, address: int) -> None:
        index = bisect_left(self._addresses, address)
        del self._addresses[index], self._by_address[index]

    def recycle_addresses(self) -> None:
        """Give out again, as a GPU does, the device addresses that have been freed so far."""
        self._recycled = {}
        for allocation in reversed(self._by_address):
            if allocation.freed and allocation.space == "device":
                self._recycled.setdefault(_padded(allocation.nbytes), []).append(allocation.address)

    def is_defined(self, allocation: Allocation) -> bool:
        """Whether all of a live allocation is. Its record of undefined bits then takes no memory."""
        return drop_if_zero(self.storage.undefined[allocation.offset : allocation.offset + allocation.nbytes])

    def register(self, address: int, nbytes: int, line: int | None = None) -> Allocation:
        """Make some of the host's own bytes a pinned allocation, at the address that they have."""
        skew = address % ALIGNMENT  # an address that is aligned must be aligned in the storage too
        offset = self._holes.take(_padded(skew + nbytes))
        if offset is None:
            raise self._refusal(nbytes)
        undefined = self.storage.undefined[offset + skew : offset + skew + nbytes]
        undefined[:] = 0
        allocation = Allocation(
            address, nbytes, offset + skew, id=self._count, space="pinned", origin="registered", line=line,
            data=host_bytes(address, nbytes), _undefined=undefined,
        )  # fmt: skip
        self._enter(allocation)
        return allocation

    def _refusal(self, nbytes: int) -> Unsupported:
        return Unsupported(
            f"the emulator has no room for {nbytes:,} more bytes\n"
            f"Its limit is {self.limit:,} bytes of device memory, and {self.used:,} are in use."
        )

    def _enter(self, allocation: Allocation) -> None:
        index = bisect_right(self._addresses, allocation.address)
        self._addresses.insert(index, allocation.address)
        self._by_address.insert(index, allocation)
        self.live[allocation.id] = allocation
        self._count += 1
        self.used += allocation.nbytes
        self.extent = max(self.extent, _padded(allocation.offset + max(allocation.nbytes, 1)))
        self._table = None

    def free(self, allocation: Allocation, line: int | None = None) -> None:
        """End a live allocation. Its address stays known; its `data` becomes empty."""
        del self.live[allocation.id]
        skew = allocation.offset % ALIGNMENT
        padded = _padded(skew + allocation.nbytes)
        self._holes.give(allocation.offset - skew, padded)
        if self.legacy or allocation.origin == "registered":  # the address will be used again
            self._forget(allocation.address)
        elif allocation.space != "device":
            self.reservation.discard(allocation.address, padded, close=allocation.origin != "pool")
        allocation.freed, allocation.freed_line = True, line
        allocation.copies.clear()
        allocation.data = allocation._undefined = np.empty(0, np.uint8)
        self.used -= allocation.nbytes
        self._table = None

    def find(self, address: int) -> Allocation | None:
        """The allocation, live or freed, that holds an address."""
        index = bisect_right(self._addresses, address) - 1
        return self._by_address[index] if index >= 0 and address in self._by_address[index] else None

    def nearest(self, address: int) -> Allocation | None:
        """The allocation, live or freed, closest to a device address. None for any other address."""
        if address not in self.reservation:
            return self.find(address)
        index = bisect_right(self._addresses, address)
        neighbours = self._by_address[max(index - 1, 0) : index + 1]
        return min(neighbours, key=lambda allocation: allocation.distance(address), default=None)

    def table(self) -> tuple[np.ndarray, list[Allocation]]:
        """The live allocations in order of address, after rows of their addresses, sizes and offsets."""
        if self._table is None:
            live = sorted(self.live.values(), key=lambda allocation: allocation.address)
            rows = np.array([(each.address, each.nbytes, each.offset) for each in live], np.int64).reshape(-1, 3)
            self._table = np.ascontiguousarray(rows.T), live
        return self._table

    def bytes_at(self, address: int, nbytes: int) -> tuple[np.ndarray, np.ndarray]:
        """Writable views of the data and undefined bytes of a range that starts in an allocation or on the host.

        The caller has checked the range. Host bytes count as defined; freed ones are undefined and keep no write.
        """
        allocation = self.find(address)
        if allocation is None:
            return host_bytes(address, nbytes), np.zeros(nbytes, np.uint8)
        if allocation.freed:
            return poison(nbytes), np.full(nbytes, UNDEFINED, np.uint8)
        span = slice(address - allocation.address, address - allocation.address + nbytes)
        if allocation.space != "device":
            allocation._notice_host_writes(span.start, span.stop)
        return allocation.data[span], allocation._undefined[span]

    def exchange_with_host(self, to_device: bool, unreached: Collection[Allocation] = ()) -> None:
        """Kernels work on the storage and the host on the real address, so the two are matched around a launch."""
        for allocation in self.live.values():
            if allocation.space != "device" and not self.legacy and allocation not in unreached:
                mirror = self.storage.data[allocation.offset : allocation.offset + allocation.nbytes]
                if to_device:
                    allocation._notice_host_writes(0, allocation.nbytes)
                    mirror[:] = allocation.data
                    if allocation.origin == "registered":
                        self._as_sent[allocation] = mirror.copy()
                elif allocation.origin == "registered":
                    # The host may have given these bytes to another owner, so only a kernel's changes go back.
                    np.copyto(allocation.data, mirror, where=mirror != self._as_sent.pop(allocation))
                else:
                    allocation.data[:] = mirror


def _padded(nbytes: int) -> int:
    return round_up(max(nbytes, 1), ALIGNMENT)
