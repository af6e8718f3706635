"""Making streams and events, and waiting for them. Both are given by their handles."""

from collections.abc import Callable

from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.handles import BAD_HANDLE
from cuda_clinic.runtime.status import CudaError
from cuda_clinic.runtime.timeline import Moment


def create_stream(runtime: Runtime, blocking: bool) -> int:
    runtime.check()
    return runtime.handles.add_stream(blocking)


def create_event(runtime: Runtime, is_timed: bool) -> int:
    runtime.check()
    return runtime.handles.add_event(is_timed)


def record(runtime: Runtime, event: int, stream: int) -> None:
    runtime.check()
    runtime.handles.event(event).moment = runtime.timeline.record(runtime.handles.stream(stream))


def wait_for_event(runtime: Runtime, event: int) -> None:
    runtime.wait(runtime.handles.event(event).moment or Moment())


def wait_for_stream(runtime: Runtime, stream: int) -> None:
    runtime.wait(runtime.timeline.record(runtime.handles.stream(stream)))


def make_stream_wait(runtime: Runtime, stream: int, event: int) -> None:
    runtime.check()
    if moment := runtime.handles.event(event).moment:
        runtime.device.streams.wait(runtime.handles.stream(stream), moment.point)


def is_event_done(runtime: Runtime, event: int) -> bool:
    return _is_done(runtime, runtime.handles.event(event).moment or Moment())


def is_stream_done(runtime: Runtime, stream: int) -> bool:
    return _is_done(runtime, runtime.timeline.record(runtime.handles.stream(stream)))


def _is_done(runtime: Runtime, moment: Moment) -> bool:
    """A yes counts as a wait. After a no the host's clock moves on, so a loop that polls asks only twice."""
    if runtime.timeline.seconds_until(moment):
        runtime.timeline.skip_to(moment)
        return False
    runtime.wait(moment)
    return True


def call_on_host(runtime: Runtime, stream: int, callback: Callable[[], None]) -> None:
    """Run a host function in its place in a stream."""
    runtime.check()
    moment = runtime.timeline.record(runtime.handles.stream(stream))
    runtime.timeline.announce(moment)
    runtime.callbacks.add(callback, runtime.timeline.seconds_until(moment))


def elapsed_milliseconds(runtime: Runtime, start: int, end: int) -> float:
    runtime.check()
    first, last = runtime.handles.event(start), runtime.handles.event(end)
    if not (first.moment and last.moment and first.is_timed and last.is_timed):
        raise CudaError(BAD_HANDLE)
    if not runtime.timeline.has_passed(last.moment):
        raise CudaError("cudaErrorNotReady")
    runtime.recorder.timed = True
    return (last.moment.seconds - first.moment.seconds) * 1000
