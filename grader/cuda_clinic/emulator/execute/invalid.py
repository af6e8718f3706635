"""What a kernel does after it uses an invalid address: it carries on wherever a GPU would, and stops otherwise."""

from collections.abc import Iterator

import numpy as np

from cuda_clinic.emulator.addresses import GPU_PAGE
from cuda_clinic.emulator.events import InvalidAccess, Request, StateSpace
from cuda_clinic.emulator.execute.calls import CALL_SHIFT
from cuda_clinic.emulator.execute.execution import ILLEGAL_ADDRESS
from cuda_clinic.emulator.execute.state import Group
from cuda_clinic.emulator.limits import Fault

_ON_CHIP_SLACK = 1024  # an overrun of up to this many bytes stays within a block's shared memory or a thread's stack


def handle_invalid(request: Request, group: Group, space: StateSpace, index: np.ndarray, addresses: np.ndarray) -> None:
    """`index` picks the group's threads that used the addresses. In `legacy` mode nothing guards on-chip memory."""
    classify = {"global": _global, "shared": _shared, "local": _local}[space]
    for access in classify(request, group, group.threads[index], addresses):
        group.wave.observer.invalid_access(access)
        if access.fatal and not group.wave.launch.memory.legacy:
            raise Fault(ILLEGAL_ADDRESS)


def _global(request: Request, group: Group, threads: np.ndarray, addresses: np.ndarray) -> Iterator[InvalidAccess]:
    """One event for each allocation that the addresses lie near."""
    line = group.line(request.site)
    while len(threads):
        address = int(addresses[0]) % 2**64
        owner = group.wave.launch.memory.nearest(address)
        if owner is None or owner.distance(address) >= GPU_PAGE or (owner.freed and owner.origin == "runtime"):
            yield InvalidAccess(request, line, threads, "global", addresses, owner, fatal=True)
            return
        near = (addresses >= owner.address - GPU_PAGE) & (addresses < owner.address + owner.nbytes + GPU_PAGE)
        yield InvalidAccess(request, line, threads[near], "global", addresses[near], owner, fatal=False)
        threads, addresses = threads[~near], addresses[~near]


def _shared(request: Request, group: Group, threads: np.ndarray, addresses: np.ndarray) -> Iterator[InvalidAccess]:
    launch, address = group.wave.launch, int(addresses[0])
    region = min(launch.shared, key=lambda each: each.distance(address), default=None)
    fatal = True
    if region is not None and launch.shared_stride:
        offsets = addresses - region.address + region.offset
        fatal = not ((offsets >= -_ON_CHIP_SLACK) & (offsets < launch.shared_stride + _ON_CHIP_SLACK)).all()
    yield InvalidAccess(request, group.line(request.site), threads, "shared", addresses, region, fatal)


def _local(request: Request, group: Group, threads: np.ndarray, addresses: np.ndarray) -> Iterator[InvalidAccess]:
    address = int(addresses[0])
    live = [region for region, _ in group.regions("local")]
    region = min(live, key=lambda each: each.distance(address), default=None)
    same_call = region is not None and region.address >> CALL_SHIFT == address >> CALL_SHIFT
    returned = not same_call and 0 < address >> CALL_SHIFT <= group.wave.execution.calls
    near = region is not None and bool((abs(addresses - region.address) < region.nbytes + _ON_CHIP_SLACK).all())
    line, fatal = group.line(request.site), not (returned or near)
    yield InvalidAccess(request, line, threads, "local", addresses, region, fatal, returned)
