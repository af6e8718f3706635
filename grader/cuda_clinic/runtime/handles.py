"""The streams and events that exist, by the integers that a program knows them as."""

import itertools
from dataclasses import dataclass

from cuda_clinic.emulator.streams import Stream, Streams
from cuda_clinic.runtime.status import CudaError
from cuda_clinic.runtime.timeline import Moment

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
BAD_HANDLE = "cudaErrorInvalidResourceHandle"


@dataclass(eq=False)
class Event:
    is_timed: bool
    moment: Moment | None = None  # None until it is recorded


class Handles:
    def __init__(self, streams: Streams) -> None:
        self._device_streams = streams
        self.streams = {0: streams.default, LEGACY_STREAM: streams.default}
        self.events: dict[int, Event] = {}
        self.has_streams = False  # other than the default one
        self._numbers = itertools.count(0x1000, 0x10)

    def add_stream(self, blocking: bool) -> int:
        self.has_streams = True
        handle = next(self._numbers)
        self.streams[handle] = self._device_streams.create(blocking)
        return handle

    def add_event(self, is_timed: bool) -> int:
        handle = next(self._numbers)
        self.events[handle] = Event(is_timed)
        return handle

    def stream(self, handle: int) -> Stream:
        if handle == PER_THREAD_STREAM and handle not in self.streams:
            self.streams[handle] = self._device_streams.create(blocking=True)
        if handle not in self.streams:
            raise CudaError(BAD_HANDLE)
        return self.streams[handle]

    def event(self, handle: int) -> Event:
        if handle not in self.events:
            raise CudaError(BAD_HANDLE)
        return self.events[handle]

    def destroy_stream(self, handle: int) -> None:
        if handle <= PER_THREAD_STREAM:
            raise CudaError(BAD_HANDLE)
        self.stream(handle)
        del self.streams[handle]

    def destroy_event(self, handle: int) -> None:
        self.event(handle)
        del self.events[handle]
