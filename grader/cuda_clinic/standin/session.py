"""One program's run on the emulator, as the worker that runs it sees it."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.emulator import compile as nvrtc
from cuda_clinic.findings import Finding, distinct
from cuda_clinic.standin import lifetimes, modules, uploads
from cuda_clinic.standin.boundary import guarded
from cuda_clinic.standin.context import Context, note_collection
from cuda_clinic.standin.elements import Elements, Opened
from cuda_clinic.standin.places import followed_on_host
from cuda_clinic.standin.program import Program
from cuda_clinic.trace import Trace

# What is left of the findings in legacy mode, which checks nothing.
_UNCHECKED_KINDS = ("compile-error", "timeout", "crash", "unsupported")


def warm() -> None:
    """Do the slow set-up once, before workers are forked. Raises MachineError if there is no NVRTC."""
    nvrtc.warm()
    modules.build()


class Session:
    """`source` is the program that will be compiled as `filename`. `architecture` is a compute capability, as 90."""

    def __init__(
        self, source: str, filename: str, legacy: bool = False, architecture: int | None = None, debug: bool = False
    ) -> None:
        self._context = Context(Program(source, filename), legacy, architecture, debug)
        self._accounted: set[int] = set()  # the allocations that an earlier `collect` saw

    def install(self) -> None:
        """Make `import cupy` give the stand-in, and the host's clock show only the time that the host spends."""
        Context.active = self._context
        modules.install()
        if note_collection not in gc.callbacks:
            gc.callbacks.append(note_collection)
        time.perf_counter, time.time = self._context.timeline.perf_counter, self._context.timeline.time

    @property
    def on_muted_launch(self) -> Callable[[], None] | None:
        """When set, a launch calls this instead of running its kernel."""
        return self._context.on_muted_launch

    @on_muted_launch.setter
    def on_muted_launch(self, callback: Callable[[], None] | None) -> None:
        self._context.on_muted_launch = callback

    def collect(self) -> tuple[tuple[Finding, ...], Trace]:
        """The findings and the trace since the last call, with leaks of what was allocated since then."""
        context = self._context
        context.names.refresh()
        raw = [each for each in context.memory.live.values() if each.origin == "runtime"]
        leaked = [each for each in raw if each.id not in self._accounted and each not in context.excused]
        self._accounted = {each.id for each in raw}
        findings = [*context.device.findings, *self._unfinished_copies(), *lifetimes.leaks(leaked)]
        context.device.findings.clear()
        context.timeline.wait()
        context.readback.forget()
        if context.legacy:
            findings, leaked = [finding for finding in findings if finding.kind in _UNCHECKED_KINDS], []
        return distinct(findings), context.recorder.take(dict.fromkeys(leaked))

    def _unfinished_copies(self) -> Iterator[Finding]:
        if self._context.device.fault:
            return
        for line, name in self._context.timeline.unawaited:
            lines = ["the host never waits for an asynchronous copy"]
            lines.append(f"The copy into {name} only joins a queue, and the call returns at once.")
            lines.append("Until the host has waited for its stream, it may still see the old contents.")
            yield Finding("stream-race", "error", line, "\n".join(lines))

    def host_fault(self, address: int) -> Finding | None:
        """The finding for a segmentation fault at an address; None if that is not the device's."""
        context = self._context
        context.excused.update(context.memory.live.values())  # the program never reached its frees
        context.timeline.unawaited.clear()  # nor its waits
        allocation = context.memory.nearest(address)
        if allocation is None or context.legacy:
            return None
        context.names.refresh(anyway=True)
        context.recorder.host_faulted(allocation, context.program.line())
        return followed_on_host(allocation, address)

    def interrupted(self) -> Finding | None:
        """At the time limit: the `timeout` on the line that a kernel is running, if one is."""
        self._context.excused.update(self._context.memory.live.values())
        return self._context.device.interrupted()

    @guarded
    def graded(self, value: Any) -> None:
        """Report undefined bytes in an output that is about to be graded."""
        context = self._context
        if isinstance(value, np.ndarray):
            context.add(context.readback.in_host_output(value))
        elif isinstance(value, Elements):
            context.device.streams.synchronize()  # the judge waits for the whole device before it takes an output
            gap = None if context.device.fault else uploads.gap_in(Opened.of(value))
            if gap:
                context.add(context.readback.in_output(gap, gap.allocation.line))

    def device_contents(self) -> Iterable[bytes]:
        """The bytes of each live allocation."""
        return [allocation.data.tobytes() for allocation in self._context.memory.live.values()]
