"""One program's run on the emulator, as the worker that runs it sees it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

from cuda_clinic.emulator.limits import Blocks
from cuda_clinic.emulator.pace import OnProgress
from cuda_clinic.emulator.probes.counts import Counts
from cuda_clinic.findings import Finding, distinct
from cuda_clinic.runtime import lifetimes
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.places import followed_on_host
from cuda_clinic.runtime.watch import Watch
from cuda_clinic.steps import Stepping
from cuda_clinic.trace import Coverage, Effect, Probes, Replacement, Trace

# What is left of the findings in legacy mode, which checks nothing.
_UNCHECKED_KINDS = ("compile-error", "timeout", "crash", "unsupported")


class Session:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._accounted: set[int] = set()  # the allocations that an earlier `collect` saw
        self._counts: Counts | None = None
        self._take_steps: Callable[[], Stepping | None] = lambda: None

    @property
    def on_muted_launch(self) -> Callable[[], None] | None:
        """When set, a launch calls this instead of running its kernel."""
        return self.runtime.on_muted_launch

    @on_muted_launch.setter
    def on_muted_launch(self, callback: Callable[[], None] | None) -> None:
        self.runtime.on_muted_launch = callback

    def configure(self, blocks: Blocks, seconds: float, memory: int | None, on_progress: OnProgress) -> None:
        """Before the program runs. `memory` is what its process may use; with None the device has the usual limits."""
        device = self.runtime.device
        limits = replace(device.limits, blocks=blocks, seconds=seconds)
        device.set_limits(limits if memory is None else limits.raised(memory))
        device.on_progress = lambda activity, errors: on_progress(
            activity, distinct([*(each for each in device.findings if each.is_fault), *errors])
        )

    def attach(self, probes: Probes, finish: Callable[[], NoReturn]) -> None:
        """Before the program runs. `collect` puts what they record in the trace. `finish` reports and exits."""
        self.runtime.recorder.has_pictures = probes.pictures
        if probes.counts:
            self._counts = Counts()
            self.runtime.probes.append(self._counts)
        if probes.steps:
            from cuda_clinic.emulator.probes.steps.stepper import Stepper  # its DWARF library takes long to load

            stepper = Stepper(self.runtime.device, probes.steps, finish)
            self.runtime.probes.append(stepper)
            self._take_steps = stepper.take

    def recycle_addresses(self) -> None:
        self.runtime.memory.recycle_addresses()

    def start_watching(self, replacements: Sequence[Replacement]) -> None:
        self.runtime.watch = Watch(self.runtime.device, replacements)

    def stop_watching(self) -> tuple[Effect, ...] | None:
        """The effect of each launch since `start_watching`; None if they were not recorded."""
        watch, self.runtime.watch = self.runtime.watch, None
        return None if watch is None or watch.effects is None else tuple(watch.effects)

    def collect(self) -> tuple[tuple[Finding, ...], Trace]:
        """The findings and the trace since the last call, with leaks of what was allocated since then."""
        runtime = self.runtime
        runtime.callbacks.run()
        runtime.host.refresh()
        # A kernel that was stopped had no chance to free what it had allocated.
        origins = ("runtime", "registered", *(() if runtime.device.fault else ("kernel",)))
        raw = [each for each in runtime.memory.live.values() if each.origin in origins]
        leaked = [each for each in raw if each.id not in self._accounted and each not in runtime.not_leaks]
        self._accounted = {each.id for each in raw}
        findings = [*runtime.take_findings(), *self._unfinished_copies(), *lifetimes.leaks(runtime, leaked)]
        runtime.timeline.wait()
        runtime.readback.forget()
        if runtime.legacy:
            findings, leaked = [finding for finding in findings if finding.kind in _UNCHECKED_KINDS], []
        trace = runtime.recorder.take(dict.fromkeys(each for each in leaked if each.origin != "kernel"))
        coverage, runtime.device.coverage = runtime.device.coverage, Coverage()
        profile = self._counts.take() if self._counts else None
        return distinct(findings), replace(trace, coverage=coverage, profile=profile, stepping=self._take_steps())

    def _unfinished_copies(self) -> Iterator[Finding]:
        if self.runtime.device.fault:
            return
        for line, name in self.runtime.timeline.unawaited:
            lines = ["the host never waits for an asynchronous copy"]
            lines.append(f"The copy into {name} only joins a queue, and the call returns at once.")
            lines.append("Until the host has waited for its stream, it may still see the old contents.")
            yield Finding("stream-race", "error", line, "\n".join(lines))

    def cut_short(self) -> None:
        """The program will never reach its frees or its waits, so it is not blamed for missing them."""
        self.runtime.not_leaks.update(self.runtime.memory.live.values())
        self.runtime.timeline.unawaited.clear()

    def host_fault(self, address: int) -> Finding | None:
        """The finding for a segmentation fault at an address; None if that is not the device's."""
        runtime = self.runtime
        self.cut_short()
        allocation = runtime.memory.nearest(address)
        if allocation is None or runtime.legacy:
            return None
        runtime.host.refresh(anyway=True)
        runtime.recorder.host_faulted(allocation, runtime.host.line())
        return followed_on_host(runtime, allocation, address)

    def interrupted(self) -> Finding | None:
        """At the time limit: the `timeout` on the line that a kernel is running, if one is."""
        self.cut_short()
        if self.runtime.timeline.is_busy_with_launches():
            lines = ["this program launches too much work for the emulator"]
            lines.append("Its kernels were all finishing, and it was still launching more when the time was up.")
            lines.append("A GPU may finish it, unless the loop that launches them never ends.")
            if self.runtime.device.limits.has_options:
                lines.append("Try fewer launches or smaller arrays, or lift the limit with `--timeout`.")
            return Finding("unsupported", "error", self.runtime.host.line(), "\n".join(lines))
        return self.runtime.device.interrupted()

    def device_contents(self) -> Iterable[bytes]:
        """The bytes of each live allocation."""
        return [allocation.data.tobytes() for allocation in self.runtime.memory.live.values()]
