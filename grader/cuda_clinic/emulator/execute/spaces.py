"""From addresses to places in storage. Addresses that have no place go to `invalid`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from cuda_clinic.emulator.addresses import host_bytes, host_ranges
from cuda_clinic.emulator.events import Access, Request, StateSpace
from cuda_clinic.emulator.execute.execution import ILLEGAL_ADDRESS
from cuda_clinic.emulator.execute.invalid import handle_invalid
from cuda_clinic.emulator.execute.state import Frame, Group
from cuda_clinic.emulator.lanes import pick, spread
from cuda_clinic.emulator.limits import Fault
from cuda_clinic.emulator.loading import WINDOW_SHIFT, WINDOWS
from cuda_clinic.emulator.storage import Region, Storage

_SPACES: dict[int, StateSpace] = {
    WINDOWS["shared"] >> WINDOW_SHIFT: "shared",
    WINDOWS["local"] >> WINDOW_SHIFT: "local",
}
_FIRST_PAGE = 4096


def resolve(request: Request, group: Group, addresses: np.ndarray, displacement: int) -> list[Access]:
    """Where `addresses + displacement` lead. Nearly always that is one region, which two comparisons prove."""
    low, high = _bounds(addresses)
    low, high = low + displacement, high + displacement + request.width
    space = request.space or _SPACES.get(low >> WINDOW_SHIFT, "global")
    window = 0 if request.space else WINDOWS.get(space, 0)
    region, frame = _region_at(request, group, space, low - window)
    if region is not None and high - window <= region.address + region.nbytes:
        start = region.address + window
        offsets = addresses + (displacement - start + region.offset)
        accesses = [_access(request, group, None, space, frame, region, offsets, low - start, high - start)]
    else:
        accesses = list(_scattered(request, group, spread(addresses + displacement, len(group.threads))))
    for access in accesses:
        if request.width > 1 and _any_bits(access.offsets) & (request.width - 1):
            group.wave.observer.misaligned(access)
            raise Fault("cudaErrorMisalignedAddress")
    return accesses


def _bounds(values: np.ndarray) -> tuple[int, int]:
    return values.item(values.argmin()), values.item(values.argmax())  # quicker than min and max on short arrays


def _any_bits(values: np.ndarray) -> int:
    return values.item() if len(values) == 1 else int(np.bitwise_or.reduce(values))


def _region_at(request: Request, group: Group, space: StateSpace, address: int) -> tuple[Region | None, Frame | None]:
    if space == "global":
        last_reached = group.wave.execution.last_reached
        allocation = last_reached.get(request)
        if allocation is None or allocation.freed or address not in allocation:
            allocation = last_reached[request] = group.wave.launch.memory.find(address)
        return (None if allocation is None or allocation.freed else allocation), None
    for region, frame in group.regions(space):
        if address in region:
            return region, frame
    return None, None


def _access(
    request: Request,
    group: Group,
    index: np.ndarray | None,
    space: StateSpace,
    frame: Frame | None,
    region: Region | None,
    offsets: np.ndarray,
    low: int,
    high: int,
) -> Access:
    """Offsets come as if there were one block and one thread, and are moved to each thread's own copy."""
    wave = group.wave
    threads = group.threads if index is None else group.threads[index]
    storage = wave.launch.memory.storage
    if space == "shared":
        storage = wave.shared
        if wave.blocks > 1:
            if group.shared_base is None:
                group.shared_base = wave.block_of(group.threads) * wave.launch.shared_stride
            offsets = offsets + (group.shared_base if index is None else group.shared_base[index])
    elif frame is not None and frame.storage is not None:
        storage = frame.storage
        rows = np.arange(len(threads)) if len(threads) == len(frame.threads) else frame.threads.searchsorted(threads)
        offsets = offsets + rows * frame.stride
    return Access(
        request, request.site.line or group.frame.line, index, threads, space, storage, offsets, region, low, high,
        wave.execution.steps, wave.has_waiters,
    )  # fmt: skip


def _scattered(request: Request, group: Group, addresses: np.ndarray) -> Iterator[Access]:
    if request.space:
        yield from _within(request, group, request.space, np.arange(len(addresses)), addresses)
        return
    rest = np.ones(len(addresses), bool)
    for top, space in _SPACES.items():
        index = (addresses >> WINDOW_SHIFT == top).nonzero()[0]
        rest[index] = False
        yield from _within(request, group, space, index, addresses[index] - WINDOWS[space])
    yield from _within(request, group, "global", rest.nonzero()[0], addresses[rest])


def _within(
    request: Request, group: Group, space: StateSpace, index: np.ndarray, addresses: np.ndarray
) -> Iterator[Access]:
    if not len(index):
        return
    if space == "global":
        valid, access = _in_allocations(request, group, index, addresses)
        accesses = [access] if access else []
    else:
        valid, accesses = _in_regions(request, group, space, index, addresses)
    if not valid.all():
        handle_invalid(request, group, space, index[~valid], addresses[~valid])
    yield from accesses


def _in_regions(
    request: Request, group: Group, space: StateSpace, index: np.ndarray, addresses: np.ndarray
) -> tuple[np.ndarray, list[Access]]:
    valid, accesses = np.zeros(len(index), bool), []
    for region, frame in group.regions(space):
        inside = (addresses >= region.address) & (addresses <= region.address + region.nbytes - request.width)
        if inside.any():
            valid |= inside
            offsets = addresses[inside] + (region.offset - region.address)
            accesses.append(_access(request, group, index[inside], space, frame, region, offsets, 0, region.nbytes))
    return valid, accesses


def _in_allocations(
    request: Request, group: Group, index: np.ndarray, addresses: np.ndarray
) -> tuple[np.ndarray, Access | None]:
    memory = group.wave.launch.memory
    (starts, sizes, places), live = memory.table()
    if memory.legacy:
        return np.ones(len(index), bool), _in_process(request, group, index, addresses)
    if not live:
        return np.zeros(len(index), bool), None
    owners = starts.searchsorted(addresses, "right") - 1
    inside = addresses - starts[owners]
    valid = (owners >= 0) & (inside <= sizes[owners] - request.width)
    if not valid.any():
        return valid, None
    index, owners, inside = index[valid], owners[valid], inside[valid]
    first, last = _bounds(owners)
    low, high = _bounds(inside)
    region = live[first] if first == last else None
    return valid, _access(
        request, group, index, "global", None, region, inside + places[owners], low, high + request.width
    )


@cache
def _process_storage() -> Storage:
    everything = host_bytes(_FIRST_PAGE, 1 << WINDOW_SHIFT)
    return Storage(everything, np.zeros(0, np.uint8))


def _in_process(request: Request, group: Group, index: np.ndarray, addresses: np.ndarray) -> Access:
    """In `legacy` mode a kernel is ordinary host code: whatever this process may touch, it may touch."""
    execution = group.wave.execution
    writing = request.action != "read"
    if writing not in execution.host_ranges:
        execution.host_ranges[writing] = np.array(host_ranges(writing), np.int64).T
    starts, ends = execution.host_ranges[writing]
    owners = starts.searchsorted(addresses, "right") - 1
    outside = (owners < 0) | (addresses > ends[owners] - request.width)
    threads = pick(group.threads, index)
    if outside.any():
        message = "the kernel crashed\nIt used an address that belongs to nothing in this process."
        execution.stop("crash", group.line(request.site), message, threads[outside], ILLEGAL_ADDRESS)
    access = _access(request, group, index, "global", None, None, addresses - _FIRST_PAGE, 0, 0)
    return replace(access, storage=_process_storage())
