"""`cupy.cuda.runtime`. Every public function here is one of CuPy's, under CuPy's name."""

from types import SimpleNamespace
from typing import Any

from cuda_clinic.emulator.compile import nvrtc_version
from cuda_clinic.standin import devices, lifetimes, real_cupy, streams, transfers
from cuda_clinic.standin.boundary import as_address, as_integer, as_size
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import INVALID_VALUE, STATUS, CUDARuntimeError

_MEMORY_TYPES = {"pinned": 1, "device": 2, "managed": 3}
_USUAL_LIMITS = {"cudaLimitStackSize": 1024, "cudaLimitMallocHeapSize": 8 << 20}  # as CUDA documents them


def malloc(size: int) -> int:
    return lifetimes.allocate(as_size(size), "device")


def mallocManaged(size: int, flags: int = 1) -> int:
    return lifetimes.allocate(as_size(size), "managed")


def mallocAsync(size: int, stream: int) -> int:
    streams.queue_at(stream)
    return malloc(size)


def hostAlloc(size: int, flags: int) -> int:
    return lifetimes.allocate(as_size(size), "pinned")


def free(ptr: int) -> None:
    lifetimes.free(as_address(ptr), "free")


def freeAsync(ptr: int, stream: int) -> None:
    streams.queue_at(stream)
    lifetimes.free(as_address(ptr), "freeAsync")


def freeHost(ptr: int) -> None:
    lifetimes.free(as_address(ptr), "freeHost")


def memcpy(dst: int, src: int, size: int, kind: int) -> None:
    transfers.copy(as_address(dst), as_address(src), as_size(size), as_integer(kind), streams.queue_at(0), True)


def memcpyAsync(dst: int, src: int, size: int, kind: int, stream: int) -> None:
    transfers.copy(as_address(dst), as_address(src), as_size(size), as_integer(kind), streams.queue_at(stream), False)


def _rows(dst: int, dpitch: int, src: int, spitch: int, width: int, height: int) -> list[tuple[int, int, int]]:
    dst, src = as_address(dst), as_address(src)
    dpitch, spitch, width, height = map(as_size, (dpitch, spitch, width, height))
    if width > min(dpitch, spitch):
        lines = ["the rows of the copy are wider than its pitch"]
        lines.append(f"Each row has {width:,} bytes, and the rows start {min(dpitch, spitch):,} bytes apart.")
        current().report("out-of-bounds", lines)
        raise CUDARuntimeError(STATUS["cudaErrorInvalidPitchValue"])
    if dpitch == spitch == width:
        return [(dst, src, width * height)]
    return [(dst + row * dpitch, src + row * spitch, width) for row in range(height)]


def memcpy2D(dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int) -> None:
    for row in _rows(dst, dpitch, src, spitch, width, height):
        memcpy(*row, kind)


def memcpy2DAsync(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int, stream: int
) -> None:
    for row in _rows(dst, dpitch, src, spitch, width, height):
        memcpyAsync(*row, kind, stream)


def memset(ptr: int, value: int, size: int) -> None:
    memsetAsync(ptr, value, size, 0)


def memsetAsync(ptr: int, value: int, size: int, stream: int) -> None:
    transfers.fill(as_address(ptr), as_integer(value), as_size(size), streams.queue_at(stream))


def memPrefetchAsync(devPtr: int, count: int, dstDevice: int, stream: int) -> None:
    """Only a hint about speed, so all that is left of it is its refusal."""
    if pointerGetMemoryType(devPtr) != _MEMORY_TYPES["managed"]:
        raise CUDARuntimeError(INVALID_VALUE)


def memAdvise(devPtr: int, count: int, advice: int, device: int) -> None:
    memPrefetchAsync(devPtr, count, device, 0)


def pointerGetAttributes(ptr: int) -> SimpleNamespace:
    current().check()
    allocation = current().memory.find(as_address(ptr))
    if allocation is None or (allocation.freed and allocation.origin != "pool"):
        return SimpleNamespace(type=0, device=-2, devicePointer=0, hostPointer=ptr)
    on_host = 0 if allocation.space == "device" else ptr
    return SimpleNamespace(type=_MEMORY_TYPES[allocation.space], device=0, devicePointer=ptr, hostPointer=on_host)


def pointerGetMemoryType(ptr: int) -> int:
    return pointerGetAttributes(ptr).type


def memGetInfo() -> tuple[int, int]:
    return devices.memory_info()


def deviceSynchronize() -> None:
    current().wait()


def getDevice() -> int:
    return 0


def getDeviceCount() -> int:
    return 1


def setDevice(device: int) -> None:
    devices.check_device(device)


def getDeviceProperties(device: int) -> dict[str, Any]:
    devices.check_device(device)
    major, minor = divmod(current().architecture, 10)
    ours = {"name": b"CUDA Clinic emulator", "major": major, "minor": minor, "totalGlobalMem": current().memory.limit}
    return real_cupy.PROPERTIES | ours


def deviceGetAttribute(attrib: int, device: int) -> int:
    devices.check_device(device)
    for name, value in devices.device_attributes().items():
        if real_cupy.CONSTANTS.get(f"cudaDevAttr{name}") == attrib:
            return value
    raise current().unsupported(f"the emulator does not know device attribute {attrib}")


class _DeviceLimits(dict[int, int]):
    """The limits that the program has set. The emulator's own stack and heap do not depend on them."""


def deviceSetLimit(limit: int, value: int) -> None:
    current().own(_DeviceLimits)[as_integer(limit)] = as_size(value)


def deviceGetLimit(limit: int) -> int:
    known = {real_cupy.CONSTANTS[name]: value for name, value in _USUAL_LIMITS.items()} | current().own(_DeviceLimits)
    if limit not in known:
        raise current().unsupported(f"the emulator does not know device limit {limit}")
    return known[limit]


def runtimeGetVersion() -> int:
    major, minor = nvrtc_version()
    return major * 1000 + minor * 10


def driverGetVersion() -> int:
    return runtimeGetVersion()


def streamCreate() -> int:
    return streams.create_queue(blocking=True)


def streamCreateWithFlags(flags: int) -> int:
    return streams.create_queue(blocking=not as_integer(flags) & real_cupy.CONSTANTS["streamNonBlocking"])


def streamDestroy(stream: int) -> None:
    streams.queue_at(stream)
    del streams.handles().queues[stream]


def streamSynchronize(stream: int) -> None:
    streams.ExternalStream(stream).synchronize()


def streamQuery(stream: int) -> int:
    streamSynchronize(stream)
    return 0


def streamWaitEvent(stream: int, event: int, flags: int = 0) -> None:
    streams.ExternalStream(stream).wait_event(streams.event_at(event))


def eventCreate() -> int:
    return streams.Event().ptr


def eventCreateWithFlags(flags: int) -> int:
    return streams.Event(disable_timing=bool(as_integer(flags) & real_cupy.CONSTANTS["eventDisableTiming"])).ptr


def eventDestroy(event: int) -> None:
    del streams.handles().events[streams.event_at(event).ptr]


def eventRecord(event: int, stream: int) -> None:
    streams.event_at(event).record(streams.ExternalStream(stream))


def eventSynchronize(event: int) -> None:
    streams.event_at(event).synchronize()


def eventQuery(event: int) -> int:
    eventSynchronize(event)
    return 0


def eventElapsedTime(start: int, end: int) -> float:
    return streams.get_elapsed_time(streams.event_at(start), streams.event_at(end))
