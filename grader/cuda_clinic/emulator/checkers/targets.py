"""Which allocations a launch can write to, as far as its code shows. Reads of any other cannot race."""

from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation


def written_allocations(launch: Launch) -> set[Allocation] | None:
    """None when the kernel stores through a pointer that it got from memory or passed to a function."""
    kernel = launch.kernel
    if kernel.store_bases is None:
        return None
    written: set[Allocation | None] = set()
    for name, offset in kernel.store_bases:
        if name in kernel.module.variables:
            written.add(kernel.module.variables[name])
        elif name in launch.arguments:
            address = int.from_bytes(launch.arguments[name].data[offset : offset + 8], "little")
            written.add(launch.memory.nearest(address))
    return {allocation for allocation in written if allocation}
