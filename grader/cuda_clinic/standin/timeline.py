"""What the host has waited for, and the clock that it sees.

The emulator does all work at once, but a program must not be able to tell. So the time spent in a kernel is hidden
from the host's clock until the host waits for it, and an asynchronous copy into pinned memory is held back likewise.
"""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.streams import Clock, Stream, Streams, join
from cuda_clinic.standin.tripwire import Alarm, Tripwire

_LOANS_KEPT = 64
_real_counter, _real_time = time.perf_counter, time.time


@dataclass(frozen=True)
class Moment:
    """A point in a stream: the work before it, and when that work ends."""

    clock: Clock = field(default_factory=dict)
    seconds: float = 0.0


@dataclass(eq=False)
class Delivery:
    """A copy into pinned memory that the host has not waited for."""

    target: Allocation
    ready: Moment
    deliver: Callable[[], None]
    pages: range  # those that the host has no business touching until then
    on_touch: Alarm


@dataclass(eq=False)
class Loan:
    """Pinned bytes that a copy will read at some time before `ready`, so the host must leave them alone."""

    source: Allocation
    span: slice
    contents: np.ndarray
    ready: Moment
    line: int | None
    is_retained: bool = False  # CuPy keeps the source alive until `ready`

    @property
    def is_broken(self) -> bool:
        return not self.source.freed and not np.array_equal(self.source.data[self.span], self.contents)


class Timeline:
    def __init__(self, streams: Streams, tripwire: Tripwire, on_broken: Callable[[Loan], None]) -> None:
        self.loans: deque[Loan] = deque(maxlen=_LOANS_KEPT)
        self._deliveries: list[Delivery] = []
        self.unawaited: dict[tuple[int | None, str], Moment] = {}  # the line and target of each, delivered or not
        self._streams, self._tripwire, self._on_broken = streams, tripwire, on_broken
        self._abandoned: deque[Loan] = deque(maxlen=_LOANS_KEPT)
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
        self._tripwire.disarm()
        try:
            yield
        finally:
            seconds = _real_counter() - started
            self._hidden += seconds
            self._ends[stream.id] = start + seconds
            self._watch()

    def hold_back(self, delivery: Delivery) -> None:
        self._deliveries.append(delivery)
        self._watch()

    def _watch(self) -> None:
        self._tripwire.arm({each.pages: each.on_touch for each in self._deliveries})

    def record(self, stream: Stream) -> Moment:
        clock = self._streams.record(stream)
        return Moment(clock, max(self.perf_counter(), 0.0, *(self._ends.get(number, 0.0) for number in clock)))

    def has_passed(self, moment: Moment) -> bool:
        return all(self._waited.get(stream, 0) >= number for stream, number in moment.clock.items())

    def wait(self, moment: Moment | None = None) -> None:
        """The host waits for a moment, or for the whole device."""
        self._streams.synchronize(moment.clock if moment else None)
        moment = moment or self.record(self._streams.default)  # by now, that is after everything
        join(self._waited, moment.clock)
        self._hidden -= max(moment.seconds - self.perf_counter(), 0)
        self.unawaited = {copy: ready for copy, ready in self.unawaited.items() if not self.has_passed(ready)}
        self._settle(lambda ready, _: self.has_passed(ready))

    def release(self, is_needed: Callable[[Allocation], bool]) -> None:
        """Finish the copies to and from some pinned memory, because later work of the device's uses it."""
        self._settle(lambda _, allocation: is_needed(allocation))

    def retain(self, address: int) -> None:
        """CuPy has just queued a copy from an address, and will keep that memory alive itself."""
        if self.loans and address in self.loans[-1].source:
            self.loans[-1].is_retained = True

    def give_back(self, allocation: Allocation) -> None:
        """Memory is being freed. The runtime waits for the copies that read it, and the pool does not."""
        if allocation.origin == "pool":
            self._abandoned.extend(loan for loan in self.loans if loan.source is allocation and not loan.is_retained)
        self.release(lambda each: each is allocation)

    def abandoned(self, nbytes: int) -> Loan | None:
        """An unfinished copy whose source the pinned pool could hand out for a request of this size."""
        fitting = (loan for loan in self._abandoned if loan.source.nbytes == nbytes)
        return next((loan for loan in fitting if not self.has_passed(loan.ready)), None)

    def _settle(self, is_due: Callable[[Moment, Allocation], bool]) -> None:
        self._tripwire.disarm()
        for loan in [loan for loan in self.loans if is_due(loan.ready, loan.source)]:
            self.loans.remove(loan)
            if loan.is_broken:
                self._on_broken(loan)
        for delivery in [each for each in self._deliveries if is_due(each.ready, each.target)]:
            self._deliveries.remove(delivery)
            self.loans = deque((loan for loan in self.loans if loan.source is not delivery.target), _LOANS_KEPT)
            delivery.deliver()
        self._watch()
