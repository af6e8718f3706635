"""What the host has waited for, and the clock that it sees.

The emulator does all work at once, but a program must not be able to tell. So the time spent in a kernel is hidden
from the host's clock until the host waits for it, and an asynchronous copy into pinned memory is held back likewise.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.streams import Clock, Stream, Streams

_real_counter, _real_time = time.perf_counter, time.time


@dataclass(frozen=True)
class Moment:
    """A point in a stream: the work before it, and when that work ends."""

    clock: Clock = field(default_factory=dict)
    seconds: float = 0.0


@dataclass(frozen=True)
class Delivery:
    """A copy into pinned memory that the host has not waited for."""

    target: Allocation
    ready: Moment
    deliver: Callable[[], None]


class Timeline:
    def __init__(self, streams: Streams) -> None:
        self.deliveries: list[Delivery] = []
        self.unawaited: dict[tuple[int | None, str], Moment] = {}  # the line and target of each, delivered or not
        self._streams = streams
        self._hidden = 0.0
        self._waited: Clock = {}
        self._ends: dict[int, float] = {}  # when each stream's work so far will end

    def perf_counter(self) -> float:
        return _real_counter() - self._hidden

    def time(self) -> float:
        return _real_time() - self._hidden

    @contextlib.contextmanager
    def working(self, stream: Stream) -> Iterator[None]:
        """Do a stream's work, which takes the device's time and none of the host's."""
        start, started = self.record(stream).seconds, _real_counter()
        try:
            yield
        finally:
            seconds = _real_counter() - started
            self._hidden += seconds
            self._ends[stream.id] = start + seconds

    def record(self, stream: Stream) -> Moment:
        clock = self._streams.record(stream)
        return Moment(clock, max(self.perf_counter(), 0.0, *(self._ends.get(number, 0.0) for number in clock)))

    def has_passed(self, moment: Moment) -> bool:
        return all(self._waited.get(stream, 0) >= number for stream, number in moment.clock.items())

    def wait(self, moment: Moment | None = None) -> None:
        """The host waits for a moment, or for the whole device."""
        self._streams.synchronize(moment and moment.clock)
        moment = moment or self.record(self._streams.default)  # by now, that is after everything
        for stream, number in moment.clock.items():
            self._waited[stream] = max(self._waited.get(stream, 0), number)
        self._hidden -= max(moment.seconds - self.perf_counter(), 0)
        self.unawaited = {copy: ready for copy, ready in self.unawaited.items() if not self.has_passed(ready)}
        self.deliver(lambda delivery: self.has_passed(delivery.ready))

    def deliver(self, is_due: Callable[[Delivery], bool]) -> None:
        pending, self.deliveries = self.deliveries, []
        for delivery in pending:
            if is_due(delivery):
                delivery.deliver()
            else:
                self.deliveries.append(delivery)
