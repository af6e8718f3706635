"""What the host has waited for, and the clock that it sees.

The emulator does all work at once, but a program must not be able to tell. So the time spent in a kernel is hidden
from the host's clock until the host waits for it, and an asynchronous copy into pinned memory is held back likewise.
"""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.order import START, Known, Point
from cuda_clinic.emulator.streams import Stream, Streams
from cuda_clinic.runtime.tripwire import Tripwire, Watch

_UPLOADS_KEPT = 1024
_real_counter, _real_time = time.perf_counter, time.time


@dataclass(frozen=True)
class Moment:
    """A point in a stream: the work before it, and when that work ends."""

    point: Point = START
    seconds: float = 0.0


@dataclass(eq=False)
class PendingDownload:
    """A copy into pinned memory that the host has not waited for, or a kernel's writes that are held back as one."""

    target: Allocation
    ready: Moment
    deliver: Callable[[], None]
    watch: Watch | None
    is_kernels: bool = False  # any later work may use it, through pointers that we do not see


@dataclass(eq=False)
class PendingUpload:
    """Pinned bytes that a copy will read at some time before `ready`, so the host must leave them alone."""

    source: Allocation
    span: slice
    contents: np.ndarray
    ready: Moment
    line: int | None
    is_retained: bool = False  # CuPy keeps the source alive until `ready`

    @property
    def was_changed(self) -> bool:
        return not self.source.freed and not np.array_equal(self.source.data[self.span], self.contents)

    def overlaps(self, address: int, nbytes: int) -> bool:
        return self.span.start - nbytes < address - self.source.address < self.span.stop


class Timeline:
    def __init__(self, streams: Streams, tripwire: Tripwire, on_changed: Callable[[PendingUpload], None]) -> None:
        self.uploads: deque[PendingUpload] = deque(maxlen=_UPLOADS_KEPT)
        self._downloads: list[PendingDownload] = []
        self.unawaited: dict[tuple[int | None, str], Moment] = {}  # the line and target of each, delivered or not
        self._streams, self._tripwire, self._on_changed = streams, tripwire, on_changed
        self._abandoned: deque[PendingUpload] = deque(maxlen=_UPLOADS_KEPT)
        self._hidden = 0.0
        self._began = self._last_finished = _real_counter()
        self._worked = 0.0  # seconds spent on work that has finished
        tripwire.sources.append(lambda: [each.watch for each in self._downloads if each.watch])

    def perf_counter(self) -> float:
        return _real_counter() - self._hidden

    def time(self) -> float:
        return _real_time() - self._hidden

    @contextlib.contextmanager
    def working(self, stream: Stream) -> Iterator[None]:
        """Do a stream's work, which takes the device's time and none of the host's."""
        if any(download.is_kernels for download in self._downloads):
            self._settle(lambda upload: False, lambda download: download.is_kernels)
        start, started = self.record(stream), _real_counter()
        self._tripwire.pause()
        try:
            yield
        finally:
            seconds = _real_counter() - started
            self._hidden += seconds
            self._worked, self._last_finished = self._worked + seconds, started + seconds
            self._streams.ends_at(stream, start.point, start.seconds + seconds)
            self._tripwire.arm()

    def is_busy_with_launches(self) -> bool:
        """Whether launches that finished have taken much of the time so far, and one of them was recent."""
        now = _real_counter()
        return self._worked > (now - self._began) / 4 > now - self._last_finished

    def hold_back(self, download: PendingDownload) -> None:
        self._downloads.append(download)
        self._tripwire.arm()

    def record(self, stream: Stream) -> Moment:
        return self._moment(self._streams.record(stream))

    def _moment(self, point: Point) -> Moment:
        return Moment(point, max(self.perf_counter(), point.seconds))

    def has_passed(self, moment: Moment) -> bool:
        return moment.point.is_known(Known.FINISHED)

    def may_be_known(self, moment: Moment) -> bool:
        """Whether the host has any way to know that a moment has passed."""
        return moment.point.is_known(Known.ANNOUNCED)

    def announce(self, moment: Moment) -> None:
        """A host function runs at a moment. It may tell the rest of the program so, in ways that we cannot see."""
        moment.point.mark(Known.ANNOUNCED)
        self.unawaited = {copy: ready for copy, ready in self.unawaited.items() if not self.may_be_known(ready)}
        self._settle(lambda upload: self.may_be_known(upload.ready), lambda download: self.may_be_known(download.ready))

    def seconds_until(self, moment: Moment) -> float:
        return 0.0 if self.has_passed(moment) else max(moment.seconds - self.perf_counter(), 0.0)

    def skip_to(self, moment: Moment) -> None:
        """Move the host's clock on to a moment."""
        self._hidden -= max(moment.seconds - self.perf_counter(), 0)

    def wait(self, moment: Moment | None = None) -> None:
        """The host waits for a moment, or for the whole device."""
        moment = moment or self._moment(self._streams.everything)
        self._streams.synchronize(moment.point)
        self.skip_to(moment)
        self.announce(moment)

    def release(self, is_needed: Callable[[Allocation], bool]) -> None:
        """Finish the copies to and from some pinned memory, because later work of the device's uses it."""
        self._settle(lambda upload: is_needed(upload.source), lambda download: is_needed(download.target))

    def release_for_copy(self, ends: Mapping[int, Allocation | None], nbytes: int) -> None:
        """Like `release`, for a copy between two addresses. Uploads from other bytes of their memory stay pending."""
        self._settle(
            lambda upload: any(upload.overlaps(address, nbytes) for address in ends),
            lambda download: any(download.target is each for each in ends.values()),
        )

    def retain(self, address: int) -> None:
        """CuPy has just queued a copy from an address, and will keep that memory alive itself."""
        if self.uploads and address in self.uploads[-1].source:
            self.uploads[-1].is_retained = True

    def give_back(self, allocation: Allocation) -> None:
        """Memory is being freed. The runtime waits for the copies that read it, and the pool does not."""
        if allocation.origin == "pool":
            self._abandoned.extend(
                upload for upload in self.uploads if upload.source is allocation and not upload.is_retained
            )
        self.release(lambda each: each is allocation)

    def abandoned(self, nbytes: int) -> PendingUpload | None:
        """An unfinished copy whose source the pinned pool could hand out for a request of this size."""
        fitting = (upload for upload in self._abandoned if upload.source.nbytes == nbytes)
        return next((upload for upload in fitting if not self.has_passed(upload.ready)), None)

    def _settle(self, was_read: Callable[[PendingUpload], bool], arrives: Callable[[PendingDownload], bool]) -> None:
        self._tripwire.pause()
        for upload in list(filter(was_read, self.uploads)):
            self.uploads.remove(upload)
            if upload.was_changed:
                self._on_changed(upload)
        for download in list(filter(arrives, self._downloads)):
            self._downloads.remove(download)
            self.uploads = deque(
                (upload for upload in self.uploads if upload.source is not download.target), _UPLOADS_KEPT
            )
            download.deliver()
        self._tripwire.arm()
