"""`cupy.cuda.runtime`. Every public function here is one of CuPy's, under CuPy's name."""

from collections.abc import Callable
from typing import Any

from cuda_clinic.runtime import events, lifetimes, queries, registration, transfers
from cuda_clinic.runtime.status import STATUS
from cuda_clinic.standin import real_cupy
from cuda_clinic.standin.boundary import as_address, as_integer, as_size
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda import streams

_NOT_READY = STATUS["cudaErrorNotReady"]


def malloc(size: int) -> int:
    return lifetimes.allocate(current(), as_size(size), "device")


def mallocManaged(size: int, flags: int = 1) -> int:
    return lifetimes.allocate(current(), as_size(size), "managed")


def mallocAsync(size: int, stream: int) -> int:
    streams.queue_at(stream)
    return malloc(size)


def hostAlloc(size: int, flags: int) -> int:
    return lifetimes.allocate(current(), as_size(size), "pinned")


def hostRegister(ptr: int, size: int, flags: int) -> None:
    registration.register(current(), as_address(ptr), as_size(size), as_size(flags))


def hostUnregister(ptr: int) -> None:
    registration.unregister(current(), as_address(ptr))


def free(ptr: int) -> None:
    lifetimes.free(current(), as_address(ptr), "free")


def freeAsync(ptr: int, stream: int) -> None:
    streams.queue_at(stream)
    lifetimes.free(current(), as_address(ptr), "freeAsync")


def freeHost(ptr: int) -> None:
    lifetimes.free(current(), as_address(ptr), "freeHost")


def memcpy(dst: int, src: int, size: int, kind: int) -> None:
    transfers.copy(
        current(), as_address(dst), as_address(src), as_size(size), as_integer(kind), streams.queue_at(0), True
    )


def memcpyAsync(dst: int, src: int, size: int, kind: int, stream: int) -> None:
    transfers.copy(
        current(), as_address(dst), as_address(src), as_size(size), as_integer(kind), streams.queue_at(stream), False
    )


def _rows(dst: int, dpitch: int, src: int, spitch: int, width: int, height: int) -> list[tuple[int, int, int]]:
    target, source = (as_address(dst), as_size(dpitch)), (as_address(src), as_size(spitch))
    return transfers.rows(current(), *target, *source, as_size(width), as_size(height))


def memcpy2D(dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int) -> None:
    for row in _rows(dst, dpitch, src, spitch, width, height):
        memcpy(*row, kind)


def memcpy2DAsync(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int, stream: int
) -> None:
    for row in _rows(dst, dpitch, src, spitch, width, height):
        memcpyAsync(*row, kind, stream)


def memset(ptr: int, value: int, size: int) -> None:
    transfers.fill(current(), as_address(ptr), as_integer(value), as_size(size), streams.queue_at(0), blocking=True)


def memsetAsync(ptr: int, value: int, size: int, stream: int) -> None:
    transfers.fill(current(), as_address(ptr), as_integer(value), as_size(size), streams.queue_at(stream))


def memPrefetchAsync(devPtr: int, count: int, dstDevice: int, stream: int) -> None:
    queries.check_managed(current(), as_address(devPtr))


def memAdvise(devPtr: int, count: int, advice: int, device: int) -> None:
    memPrefetchAsync(devPtr, count, device, 0)


def pointerGetAttributes(ptr: int) -> queries.PointerAttributes:
    return queries.pointer_attributes(current(), as_address(ptr))


def pointerGetMemoryType(ptr: int) -> int:
    return pointerGetAttributes(ptr).type


def memGetInfo() -> tuple[int, int]:
    return queries.memory_info(current())


def deviceSynchronize() -> None:
    current().wait()


def getDevice() -> int:
    return 0


def getDeviceCount() -> int:
    return 1


def setDevice(device: int) -> None:
    queries.check_device(as_integer(device))


def getDeviceProperties(device: int) -> dict[str, Any]:
    queries.check_device(as_integer(device))
    return queries.properties(current())


def deviceGetAttribute(attrib: int, device: int) -> int:
    queries.check_device(as_integer(device))
    return queries.attribute(current(), attrib)


def deviceSetLimit(limit: int, value: int) -> None:
    queries.set_limit(current(), as_integer(limit), as_size(value))


def deviceGetLimit(limit: int) -> int:
    return queries.limit(current(), limit)


def runtimeGetVersion() -> int:
    return queries.version()


def driverGetVersion() -> int:
    return runtimeGetVersion()


def streamCreate() -> int:
    return events.create_stream(current(), blocking=True)


def streamCreateWithFlags(flags: int) -> int:
    return events.create_stream(current(), blocking=not as_integer(flags) & real_cupy.CONSTANTS["streamNonBlocking"])


def streamDestroy(stream: int) -> None:
    current().handles.destroy_stream(as_address(stream))


def streamSynchronize(stream: int) -> None:
    events.wait_for_stream(current(), as_address(stream))


def streamQuery(stream: int) -> int:
    return 0 if events.is_stream_done(current(), as_address(stream)) else _NOT_READY


def launchHostFunc(stream: int, callback: Callable[[int], None], arg: int) -> None:
    events.call_on_host(current(), as_address(stream), lambda: callback(arg))


def streamAddCallback(stream: int, callback: Callable[[int, int, int], None], arg: int, flags: int = 0) -> None:
    events.call_on_host(current(), as_address(stream), lambda: callback(stream, 0, arg))


def streamWaitEvent(stream: int, event: int, flags: int = 0) -> None:
    events.make_stream_wait(current(), as_address(stream), as_address(event))


def eventCreate() -> int:
    return events.create_event(current(), is_timed=True)


def eventCreateWithFlags(flags: int) -> int:
    return events.create_event(current(), is_timed=not as_integer(flags) & real_cupy.CONSTANTS["eventDisableTiming"])


def eventDestroy(event: int) -> None:
    current().handles.destroy_event(as_address(event))


def eventRecord(event: int, stream: int) -> None:
    events.record(current(), as_address(event), as_address(stream))


def eventSynchronize(event: int) -> None:
    events.wait_for_event(current(), as_address(event))


def eventQuery(event: int) -> int:
    return 0 if events.is_event_done(current(), as_address(event)) else _NOT_READY


def eventElapsedTime(start: int, end: int) -> float:
    return events.elapsed_milliseconds(current(), as_address(start), as_address(end))
