"""One program's run on the emulator, as the worker that runs it sees it."""

import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from cuda_clinic.emulator import compile as nvrtc
from cuda_clinic.emulator.naming import element, on_line, sentence, title
from cuda_clinic.findings import Finding, distinct
from cuda_clinic.standin import lifetimes, modules, uploads
from cuda_clinic.standin.context import Context
from cuda_clinic.standin.elements import Elements, Opened
from cuda_clinic.standin.places import history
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
            lines.append(f"The copy into {name} only joins a stream's queue, and the call returns at once.")
            lines.append("Until the host has waited for that stream, it may still see the old contents.")
            yield Finding("stream-race", "error", line, "\n".join(lines))

    def host_fault(self, address: int, frame: FrameType | None) -> Finding | None:
        """The finding for a segmentation fault at an address; None if that is not the device's."""
        context = self._context
        allocation, line = context.memory.nearest(address), context.program.line()
        if allocation is None or context.legacy:
            return None
        context.excused.update(context.names.holders())
        related = (allocation.line,) if allocation.line and allocation.line != line else ()
        if allocation.space != "device":
            if allocation.freed:
                return Finding(
                    "use-after-free", "error", line, f"the host used freed memory\n{history(allocation)}", related
                )
            message = (
                f"the host reached outside {title(context.names, allocation)}\nIt has {allocation.nbytes:,} bytes."
            )
            return Finding("out-of-bounds", "error", line, message, related)
        inside = address in allocation
        place = element(context.names, allocation, address - allocation.address, 1) if inside else ""
        made = f", allocated{on_line(allocation.line)}" if allocation.line and allocation.name else ""
        lines = [
            "the host followed a device address",
            sentence(
                f"the address is {f'that of {place}' if inside else f'near {title(context.names, allocation)}'}, in device memory{made}"
            ),
            "The host can hold a device address and pass it on, but only a kernel or a copy can reach what is there.",
        ]
        return Finding("device-pointer-on-host", "error", line, "\n".join(lines), related)

    def interrupted(self, frame: FrameType | None) -> Finding | None:
        """At the time limit: the `timeout` on the line that a kernel is running, if one is."""
        self._context.excused.update(self._context.names.holders())
        return self._context.device.interrupted()

    def graded(self, value: Any) -> None:
        """Report undefined bytes in an output that is about to be graded."""
        context = self._context
        if isinstance(value, np.ndarray):
            context.add(context.readback.in_host_output(value))
        elif isinstance(value, Elements):
            context.device.streams.synchronize()  # the judge waits for the whole device before it takes an output
            gap = None if context.device.fault else uploads.gap_in(Opened.of(value))
            context.add(gap and context.readback.in_output(gap, gap.allocation.line))

    def device_contents(self) -> Iterable[bytes]:
        """The bytes of each live allocation."""
        return [allocation.data.tobytes() for allocation in self._context.memory.live.values()]
