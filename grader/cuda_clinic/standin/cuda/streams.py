"""`cupy.cuda.Stream` and `Event`."""

from collections.abc import Callable
from typing import Any, ClassVar

from cuda_clinic.emulator.streams import Stream as Queue
from cuda_clinic.hosts.python.host import Named
from cuda_clinic.runtime import events
from cuda_clinic.runtime.handles import PER_THREAD_STREAM
from cuda_clinic.standin.boundary import as_address, exposed, program_errors
from cuda_clinic.standin.context import current


class _InUse:
    """Leaving a `with` block makes the stream of the enclosing block current, whatever `use` has chosen since."""

    def __init__(self) -> None:
        self.stream = Stream.null
        self.blocks = [Stream.null]


def _handle(owner: Any) -> int:
    with program_errors():
        return as_address(owner.ptr)


def queue_at(handle: object) -> Queue:
    return current().handles.stream(as_address(handle))


def queue_of(stream: Any = None) -> Queue:
    """The queue behind a Stream, or behind the current one."""
    return queue_at(_handle(get_current_stream() if stream is None else stream))


def get_current_stream(device_id: int = -1) -> "Stream":
    return current().own(_InUse).stream


@exposed("cupy.cuda.Event")
class Event:
    def __init__(self, block: bool = False, disable_timing: bool = False, interprocess: bool = False) -> None:
        self.ptr = events.create_event(current(), is_timed=not disable_timing)

    def record(self, stream: "Stream | None" = None) -> None:
        events.record(current(), self.ptr, _handle(get_current_stream() if stream is None else stream))

    def synchronize(self) -> None:
        events.wait_for_event(current(), self.ptr)

    @property
    def done(self) -> bool:
        return events.is_event_done(current(), self.ptr)


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    return events.elapsed_milliseconds(current(), _handle(start_event), _handle(end_event))


@exposed("cupy.cuda.Stream")
class Stream(Named):
    null: ClassVar["Stream"]
    ptds: ClassVar["Stream"]
    device_id = 0

    def __init__(
        self, null: bool = False, non_blocking: bool = False, ptds: bool = False, priority: int | None = None
    ) -> None:
        self.ptr = 0 if null else PER_THREAD_STREAM if ptds else events.create_stream(current(), not non_blocking)
        self.priority = priority or 0

    def _stream_number(self) -> int | None:
        queue = current().handles.streams.get(self.ptr)
        return queue.id if queue else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self) -> int:
        return self.ptr

    def __repr__(self) -> str:
        return f"<Stream {self.ptr} (device {self.device_id if self.ptr else -1})>"

    def __enter__(self) -> "Stream":
        current().own(_InUse).blocks.append(self)
        return self.use()

    def __exit__(self, *_: object) -> None:
        in_use = current().own(_InUse)
        in_use.blocks.pop()
        in_use.stream = in_use.blocks[-1]

    def use(self) -> "Stream":
        current().own(_InUse).stream = self
        return self

    @property
    def is_non_blocking(self) -> bool:
        return not queue_of(self).blocking

    @property
    def done(self) -> bool:
        return events.is_stream_done(current(), _handle(self))

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        events.wait_for_stream(current(), _handle(self))

    def record(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        events.make_stream_wait(current(), _handle(self), _handle(event))

    def launch_host_func(self, callback: Callable[[Any], None], arg: Any) -> None:
        events.call_on_host(current(), _handle(self), lambda: callback(arg))

    def add_callback(self, callback: Callable[..., None], arg: Any) -> None:
        self.launch_host_func(lambda value: callback(self, 0, value), arg)


class ExternalStream(Stream):
    def __init__(self, ptr: int, device_id: int = -1) -> None:
        self.ptr = ptr


Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)
