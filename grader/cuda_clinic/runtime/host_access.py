"""The `stream-race` between the host and unfinished work that uses managed or pinned memory.

The host may not touch a byte that such work writes, nor write one that it reads. Copies are the timeline's concern.

The ends of registered memory share their pages with other data, so they cannot be closed. There, a kernel's writes
arrive only when the host waits, and the host's own writes are found by comparing.
"""

import contextlib
import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cuda_clinic.emulator.addresses import is_host_memory
from cuda_clinic.emulator.flow.idioms import is_volatile
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import element, on_line, sentence, title
from cuda_clinic.emulator.streams import VERBS, Stream, Use
from cuda_clinic.findings import Finding, other_lines
from cuda_clinic.runtime.host import Host
from cuda_clinic.runtime.timeline import Moment, PendingDownload, Timeline
from cuda_clinic.runtime.tripwire import Tripwire, Watch, pages_of

_USES_KEPT = 64


@dataclass(frozen=True)
class _Unfinished:
    what: str
    line: int | None
    use: Use
    ready: Moment

    def uses(self, offsets: np.ndarray) -> np.ndarray:
        use = self.use
        used = (use.start <= offsets) & (offsets < use.stop)
        if use.mask is not None:
            used[used] = use.mask[offsets[used] - use.start]
        return used

    def covers(self, address: int) -> bool:
        return bool(self.uses(np.array([address - self.use.allocation.address]))[0])


def _signals_the_host(kernel: Kernel) -> bool:
    """Whether a kernel has a system-wide fence or atomic, or a volatile access, for which the host may be polling."""
    return any(
        "sys" in each.modifiers or (is_volatile(each) and not {"shared", "local"} & set(each.modifiers))
        for each in kernel.instructions
    )


def _on_shared_pages(allocation: Allocation) -> np.ndarray:
    """The offsets of the bytes that lie before an allocation's first whole page, or after its last."""
    head = min(-allocation.address % mmap.PAGESIZE, allocation.nbytes)
    tail = (allocation.nbytes - head) % mmap.PAGESIZE
    return np.r_[:head, allocation.nbytes - tail : allocation.nbytes]


class HostAccess:
    def __init__(self, host: Host, timeline: Timeline, tripwire: Tripwire, add: Callable[[Finding], None]) -> None:
        self._host, self._timeline, self._tripwire, self._add = host, timeline, tripwire, add
        self._unfinished: dict[object, _Unfinished] = {}  # oldest first
        self._kernel: Kernel | None = None
        self._launched: list[_Unfinished] = []  # by the running launch
        tripwire.sources.append(self._watches)

    @contextlib.contextmanager
    def launching(self, kernel: Kernel, registered: Iterable[Allocation]) -> Iterator[None]:
        """The work that is submitted in this block is a launch of `kernel`."""
        self._kernel, self._launched = kernel, []
        before = {each: each.data[_on_shared_pages(each)] for each in registered}
        try:
            yield
        finally:
            self._kernel = None
        for allocation, old in before.items():
            if works := [work for work in self._launched if work.use.allocation is allocation]:
                self._hold_back(allocation, works, old)

    def _hold_back(self, allocation: Allocation, works: Sequence[_Unfinished], old: np.ndarray) -> None:
        offsets = _on_shared_pages(allocation)
        used = np.any([work.uses(offsets) for work in works], axis=0)
        offsets, old = offsets[used], old[used]
        new = allocation.data[offsets]
        written = new != old

        def deliver() -> None:
            if is_host_memory(allocation.address, allocation.nbytes):
                for offset in offsets[allocation.data[offsets] != old][:1]:
                    address = allocation.address + int(offset)
                    self._touched(next(work for work in works if work.covers(address)), None, address)
                allocation.data[offsets[written]] = new[written]

        allocation.data[offsets[written]] = old[written]
        self._timeline.hold_back(PendingDownload(allocation, works[0].ready, deliver, None, is_kernels=True))

    def submitted(self, stream: Stream, what: str, line: int | None, uses: Sequence[Use]) -> None:
        visible = [use for use in uses if use.allocation.space != "device"]
        if not visible or what == "the copy" or (self._kernel and _signals_the_host(self._kernel)):
            return
        ready = self._timeline.record(stream)
        for use in visible:
            key = stream.id, line, use.allocation, use.action, use.start, use.stop
            self._unfinished.pop(key, None)
            self._unfinished[key] = _Unfinished(what, line, use, ready)
            self._launched += [self._unfinished[key]] if self._kernel else []
        if self._kernel is None:  # the timeline arms it after a launch
            self._tripwire.arm()

    def _watches(self) -> Iterator[Watch]:
        self._unfinished = {
            key: work
            for key, work in list(self._unfinished.items())[-_USES_KEPT:]
            if not work.use.allocation.freed and not self._timeline.may_be_known(work.ready)
        }
        for work in self._unfinished.values():
            use = work.use
            pages = pages_of(use.allocation, use.start, use.stop)
            yield Watch(pages, partial(self._touched, work), work.covers, readable=use.action == "read")

    def _touched(self, work: _Unfinished, line: int | None, address: int) -> None:
        """`line` is None for a write that was found afterwards."""
        allocation, reads = work.use.allocation, work.use.action == "read"
        place = element(self._host, allocation, address - allocation.address, 1)
        host_does, device_is = ("changes", "reading") if reads else ("uses", "writing")
        touch, line = (f"line {line} reaches", line) if line else ("the program changes", work.line)
        lines = [
            f"the host {host_does} memory that the device may still be {device_is}",
            sentence(
                f"{work.what}{on_line(work.line)} {VERBS[work.use.action]} {title(self._host, allocation)}, "
                f"which is {allocation.space} memory"
            ),
            f"That work only joins a queue, and {touch} {place} before the host has waited for it.",
            f"So {'the work may see either contents' if reads else 'the host may find the old contents, or the new'}.",
        ]
        self._add(Finding("stream-race", "error", line, "\n".join(lines), other_lines(line, [work.line])))
