"""Streams and events."""

from ctypes import c_float, c_int

from cuda_clinic.hosts.cpp.api.state import Int, State, StreamHandle
from cuda_clinic.hosts.cpp.variables import word_at
from cuda_clinic.runtime import events
from cuda_clinic.runtime.status import CudaError

_NON_BLOCKING, _DISABLE_TIMING = 1, 2
_LEAST_PRIORITY, _GREATEST_PRIORITY = 0, -5


def cudaStreamCreateWithFlags(state: State, slot: int, flags: Int) -> None:
    handle = events.create_stream(state.runtime, blocking=not flags & _NON_BLOCKING)
    state.store(slot, handle)
    state.host.stream_names[state.runtime.handles.stream(handle).id] = state.host.slot(slot)[0]


def cudaStreamCreateWithPriority(state: State, slot: int, flags: Int, priority: Int) -> None:
    """A priority only changes what is likely to run first."""
    cudaStreamCreateWithFlags(state, slot, flags)
    state.settings[f"priority of {word_at(slot)}"] = min(max(priority, _GREATEST_PRIORITY), _LEAST_PRIORITY)


def cudaStreamGetPriority(state: State, stream: StreamHandle, slot: int) -> None:
    state.runtime.handles.stream(stream)
    state.store(slot, state.settings.get(f"priority of {stream}", _LEAST_PRIORITY), c_int)


def cudaStreamSetAttribute(state: State, stream: StreamHandle) -> None:
    """A stream's attributes only tune speed."""
    state.runtime.handles.stream(stream)


def cudaStreamCreate(state: State, slot: int) -> None:
    cudaStreamCreateWithFlags(state, slot, Int(0))


def cudaDeviceGetStreamPriorityRange(state: State, least_slot: int, greatest_slot: int) -> None:
    for slot, value in ((least_slot, _LEAST_PRIORITY), (greatest_slot, _GREATEST_PRIORITY)):
        if slot:
            state.store(slot, value, c_int)


def cudaStreamGetFlags(state: State, stream: StreamHandle, slot: int) -> None:
    state.store(slot, not state.runtime.handles.stream(stream).blocking, c_int)


def cudaStreamIsCapturing(state: State, stream: StreamHandle, slot: int) -> None:
    state.runtime.handles.stream(stream)
    state.store(slot, 0, c_int)


cudaStreamGetDevice = cudaStreamIsCapturing  # both answers are 0


def cudaStreamDestroy(state: State, stream: int) -> None:
    state.runtime.check()
    state.runtime.handles.destroy_stream(stream)


def cudaStreamSynchronize(state: State, stream: StreamHandle) -> None:
    events.wait_for_stream(state.runtime, stream)


def cudaStreamQuery(state: State, stream: StreamHandle) -> None:
    if not events.is_stream_done(state.runtime, stream):
        raise CudaError("cudaErrorNotReady")


def cudaStreamWaitEvent(state: State, stream: StreamHandle, event: int) -> None:
    events.make_stream_wait(state.runtime, stream, event)


def cudaLaunchHostFunc(state: State, stream: StreamHandle) -> None:
    """The support library calls the function as soon as this returns, which is one of the times that CUDA may."""
    events.call_on_host(state.runtime, stream, lambda: None)
    state.runtime.callbacks.run()


def cudaEventCreateWithFlags(state: State, slot: int, flags: Int) -> None:
    state.store(slot, events.create_event(state.runtime, is_timed=not flags & _DISABLE_TIMING))


def cudaEventCreate(state: State, slot: int) -> None:
    cudaEventCreateWithFlags(state, slot, Int(0))


def cudaEventDestroy(state: State, event: int) -> None:
    state.runtime.check()
    state.runtime.handles.destroy_event(event)


def cudaEventRecord(state: State, event: int, stream: StreamHandle) -> None:
    events.record(state.runtime, event, stream)


cudaEventRecordWithFlags = cudaEventRecord


def cudaEventSynchronize(state: State, event: int) -> None:
    events.wait_for_event(state.runtime, event)


def cudaEventQuery(state: State, event: int) -> None:
    if not events.is_event_done(state.runtime, event):
        raise CudaError("cudaErrorNotReady")


def cudaEventElapsedTime(state: State, slot: int, start: int, end: int) -> None:
    state.store(slot, events.elapsed_milliseconds(state.runtime, start, end), c_float)
