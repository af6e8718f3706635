"""`cupy.cuda.Stream` and `Event`, and the runtime's handles for them."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar

from cuda_clinic.emulator.streams import Stream as Queue
from cuda_clinic.standin.boundary import as_address, exposed, theirs
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import STATUS, CUDARuntimeError
from cuda_clinic.standin.names import Named
from cuda_clinic.standin.timeline import Moment

_BAD_HANDLE = STATUS["cudaErrorInvalidResourceHandle"]
_LEGACY, _PER_THREAD = 1, 2


class Handles:
    """The streams and events that exist, by the integers that the runtime knows them as."""

    def __init__(self) -> None:
        streams = current().device.streams
        self.queues = {0: streams.default, _LEGACY: streams.default}
        self.events: dict[int, Event] = {}
        self.stack: list[Stream] = [Stream.null]
        self.numbers = itertools.count(0x1000, 0x10)


def handles() -> Handles:
    return current().own(Handles)


def create_queue(blocking: bool) -> int:
    current().check()
    current().has_streams = True
    handle = next(handles().numbers)
    handles().queues[handle] = current().device.streams.create(blocking)
    return handle


def queue_at(handle: object) -> Queue:
    queues = handles().queues
    if handle == _PER_THREAD and handle not in queues:
        queues[_PER_THREAD] = current().device.streams.create(blocking=True)
    if as_address(handle) not in queues:
        raise CUDARuntimeError(_BAD_HANDLE)
    return queues[as_address(handle)]


def queue_of(stream: Any = None) -> Queue:
    """The queue behind a Stream, or behind the current one."""
    with theirs():
        handle = (get_current_stream() if stream is None else stream).ptr
    return queue_at(handle)


def event_at(handle: object) -> "Event":
    if as_address(handle) not in handles().events:
        raise CUDARuntimeError(_BAD_HANDLE)
    return handles().events[as_address(handle)]


def get_current_stream(device_id: int = -1) -> "Stream":
    return handles().stack[-1]


@exposed("cupy.cuda.Event")
class Event:
    def __init__(self, block: bool = False, disable_timing: bool = False, interprocess: bool = False) -> None:
        current().check()
        self.ptr = next(handles().numbers)
        handles().events[self.ptr] = self
        self._timed = not disable_timing
        self._moment: Moment | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        current().check()
        self._moment = current().timeline.record(queue_of(stream))

    def synchronize(self) -> None:
        current().wait(self._moment or Moment())

    @property
    def done(self) -> bool:
        """The emulator's work is always finished by the time that anyone asks, so asking is waiting."""
        self.synchronize()
        return True


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    current().check()
    start, end = start_event._moment, end_event._moment
    if not (start and end and start_event._timed and end_event._timed):
        raise CUDARuntimeError(_BAD_HANDLE)
    if not current().timeline.has_passed(end):
        raise CUDARuntimeError(STATUS["cudaErrorNotReady"])
    return (end.seconds - start.seconds) * 1000


@exposed("cupy.cuda.Stream")
class Stream(Named):
    null: ClassVar["Stream"]
    ptds: ClassVar["Stream"]
    device_id = 0

    def __init__(
        self, null: bool = False, non_blocking: bool = False, ptds: bool = False, priority: int | None = None
    ) -> None:
        self.ptr = 0 if null else _PER_THREAD if ptds else create_queue(blocking=not non_blocking)
        self.priority = priority or 0

    def _stream_number(self) -> int | None:
        queue = handles().queues.get(self.ptr)
        return queue.id if queue else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self) -> int:
        return self.ptr

    def __repr__(self) -> str:
        return f"<Stream {self.ptr} (device {self.device_id if self.ptr else -1})>"

    def __enter__(self) -> "Stream":
        handles().stack.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        handles().stack.pop()

    def use(self) -> "Stream":
        handles().stack[-1] = self
        return self

    @property
    def is_non_blocking(self) -> bool:
        return not queue_of(self).blocking

    @property
    def done(self) -> bool:
        self.synchronize()
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        current().wait(current().timeline.record(queue_of(self)))

    def record(self, event: Event | None = None) -> Event:
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        current().check()
        with theirs():
            handle = event.ptr
        if moment := event_at(handle)._moment:
            current().device.streams.wait(queue_of(self), moment.clock)

    def launch_host_func(self, callback: Callable[[Any], None], arg: Any) -> None:
        current().timeline.release(lambda _: True)
        callback(arg)

    def add_callback(self, callback: Callable[..., None], arg: Any) -> None:
        self.launch_host_func(lambda value: callback(self, 0, value), arg)


class ExternalStream(Stream):
    def __init__(self, ptr: int, device_id: int = -1) -> None:
        self.ptr = ptr


Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)
