"""cudaHostRegister and cudaHostUnregister: the program's own buffers as pinned memory."""

from cuda_clinic.emulator.addresses import is_host_memory
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import on_line, title
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.places import Range, check_range
from cuda_clinic.runtime.status import CudaError

_KNOWN_FLAGS = 0b1111  # portable, mapped, I/O memory and read-only


def register(runtime: Runtime, address: int, nbytes: int, flags: int = 0) -> None:
    runtime.check()
    if not address or not nbytes or flags & ~_KNOWN_FLAGS:
        raise CudaError
    forget_unmapped(runtime)
    if any(each.address < address + nbytes and address < each.address + each.nbytes for each in runtime.registered):
        raise CudaError("cudaErrorHostMemoryAlreadyRegistered")
    span = Range.at(runtime, address, nbytes)
    if span.allocation or not is_host_memory(address, nbytes):
        raise CudaError
    check_range(span, "the registration", "covers")  # CUDA cannot see the end of a buffer, and accepts this
    buffer = runtime.host.buffer(address)
    allocation = runtime.memory.register(address, span.room or nbytes, runtime.host.line())
    if buffer:
        allocation.name = buffer.name
        if (buffer.address, buffer.nbytes) == (address, nbytes):
            allocation.dtype, allocation.shape = buffer.dtype, buffer.shape
    runtime.registered[allocation] = buffer.array() if buffer else None
    runtime.recorder.allocated(allocation)


def unregister(runtime: Runtime, address: int) -> None:
    runtime.check()
    if not address:
        raise CudaError
    allocation = runtime.memory.find(address)
    if allocation not in runtime.registered:
        raise CudaError("cudaErrorHostMemoryNotRegistered" if allocation is None else "cudaErrorInvalidValue")
    assert allocation
    if allocation.address != address:
        raise CudaError
    runtime.wait(traced=False)
    _forget(runtime, allocation)


def forget_unmapped(runtime: Runtime) -> None:
    """Call this before the device may touch registered memory, whose pages the program may have given up."""
    if runtime.registered:
        runtime.tripwire.pause()
    for allocation in [each for each in runtime.registered if not is_host_memory(each.address, each.nbytes)]:
        lines = [f"{title(runtime.host, allocation)} was freed while it was registered"]
        lines.append(f"It was registered{on_line(allocation.line)}, and has to be unregistered before it is freed.")
        runtime.report("leak", lines, "warning", line=allocation.line)
        _forget(runtime, allocation)


def _forget(runtime: Runtime, allocation: Allocation) -> None:
    runtime.free(allocation)
    del runtime.registered[allocation]
