"""The state of one program's run: the device, its sticky error, and what has been found so far."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from cuda_clinic.emulator.compile import DEFAULT_ARCHITECTURE
from cuda_clinic.emulator.device import Device
from cuda_clinic.emulator.dispatch import Probe
from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.emulator.memory import Allocation, Origin, Space
from cuda_clinic.emulator.naming import title
from cuda_clinic.findings import Finding, Kind, Severity, other_lines
from cuda_clinic.runtime.callbacks import Callbacks
from cuda_clinic.runtime.handles import Handles
from cuda_clinic.runtime.host import Host, HostBuffer
from cuda_clinic.runtime.host_access import HostAccess
from cuda_clinic.runtime.readback import Readback
from cuda_clinic.runtime.recorder import Recorder
from cuda_clinic.runtime.status import CudaError
from cuda_clinic.runtime.timeline import Moment, PendingUpload, Timeline
from cuda_clinic.runtime.tripwire import Tripwire
from cuda_clinic.runtime.watch import Watch

_MOST_FINDINGS = 1000


class Runtime:
    """`architecture` is a compute capability, as 90. `legacy` has one address space and checks nothing."""

    def __init__(self, host: Host, legacy: bool = False, architecture: int | None = None) -> None:
        self.host, self.legacy = host, legacy
        self.architecture = architecture or DEFAULT_ARCHITECTURE
        self.device = Device(host, legacy=legacy)
        self.memory = host.memory = self.device.memory
        self.handles = Handles(self.device.streams)
        self.tripwire = Tripwire(self.memory.reservation, host)
        self.timeline = Timeline(self.device.streams, self.tripwire, self._upload_changed)
        self.host_access = HostAccess(host, self.timeline, self.tripwire, self.add)
        if not legacy:
            self.device.streams.on_submit = self.host_access.submitted
        self.callbacks = Callbacks()
        self.recorder = Recorder(self.memory, host)
        self.readback = Readback(host)
        self.limits: dict[int, int] = {}  # those set with cudaDeviceSetLimit that change nothing here
        self.has_used_heap = False  # a kernel that calls malloc has been launched, which fixes the heap's size
        self.on_muted_launch: Callable[[], None] | None = None  # when set, a launch calls this and runs no kernel
        self.is_judging = False  # the program is an answer, whose function is called and whose values are compared
        self.watch: Watch | None = None
        self.probes: list[Probe] = []  # every launch gets them
        self.not_leaks: set[Allocation] = set()  # the program was cut short while it held these
        self.uploaded: dict[Allocation, HostBuffer] = {}  # raw memory just filled from one host buffer
        self.registered: dict[Allocation, object] = {}  # each with its owner, if that can be kept alive
        self.waits = 0  # how often the host has waited
        self._fault_seen = False

    @property
    def findings(self) -> Sequence[Finding]:
        """Those so far. It is no copy, since every launch asks for it."""
        return self.device.findings

    def take_findings(self) -> tuple[Finding, ...]:
        taken = tuple(self.findings)
        self.device.findings.clear()
        return taken

    def add(self, finding: Finding | None) -> None:
        if finding and (finding.severity == "error" or len(self.device.findings) < _MOST_FINDINGS):
            self.device.findings.append(finding)

    def report(self, kind: Kind, lines: Iterable[str], severity: Severity = "error", **more: Any) -> None:
        """Record a finding on the running line. Empty lines are left out of its message."""
        line = more.pop("line", None) or self.host.line()
        others = set(more.pop("related", ()))
        if line == self.host.line() and (call := self.host.wrapper_call()) and call[1] != line:
            lines = [*lines, f"This happens in the call of `{call[0]}` on line {call[1]}."]
            others.add(call[1])
        related = tuple(sorted(other_lines(line, others)))
        self.add(Finding(kind, severity, line, "\n".join(filter(None, lines)), related, **more))

    def explain(self, since: int, kind: Kind, mention: str, sentence: str) -> None:
        """Add a sentence to the findings of a kind that mention something, from the one numbered `since` on."""
        for number, finding in enumerate(self.device.findings[since:], since):
            if finding.kind == kind and mention in finding.message:
                self.device.findings[number] = replace(finding, message=f"{finding.message}\n{sentence}")

    def place(self, since: int, sentence: str) -> None:
        """Put the findings that have no line, from the one numbered `since` on, on the running line."""
        for number, finding in enumerate(self.device.findings[since:], since):
            if finding.line is None:
                message = f"{finding.message}\n{sentence}"
                self.device.findings[number] = replace(finding, line=self.host.line(), message=message)

    def unsupported(
        self, headline: str, detail: str = "The program may be right: only a GPU can run it."
    ) -> Unsupported:
        """The exception to raise for something that the emulator lacks. The finding stays if it is caught."""
        self.report("unsupported", [headline, detail])
        return Unsupported(f"{headline}\n{detail}")

    def report_once(self, refusal: Unsupported) -> None:
        """Record a refusal, unless whatever raised it has done so."""
        if not any(finding.message == str(refusal) for finding in self.device.findings):
            self.report("unsupported", [str(refusal)])

    def _upload_changed(self, upload: PendingUpload) -> None:
        lines = [
            "the host changes memory that an asynchronous copy is still reading",
            f"The copy from {title(self.host, upload.source)} only joins a queue, and the call returns at once.",
            "The host then writes to that memory without having waited, so the copy may take either contents.",
        ]
        self.report("stream-race", lines, line=upload.line)

    def _upload_recycled(self, upload: PendingUpload) -> None:
        source = title(self.host, upload.source)
        lines = [
            "pinned memory is handed out again while an asynchronous copy is still reading it",
            f"The copy from {source} only joins a queue, and does not keep that array alive.",
            "The array went back to the pool before the host had waited, and a new one can take its place.",
        ]
        self.report("stream-race", lines, line=upload.line, related=(self.host.line(),))

    def check(self) -> None:
        """Raise a kernel's fault, as every CUDA call does once some call has waited for that kernel.

        Host functions that are still queued run first, since the call may depend on what they do.
        """
        self.callbacks.run()
        if self._fault_seen:
            raise CudaError(self.device.fault or "")

    def wait(self, moment: Moment | None = None, traced: bool = True) -> None:
        """Block until a moment, or until the device is idle. This is where a kernel's fault comes out."""
        self.waits += 1
        self.timeline.wait(moment)
        self.callbacks.run()
        self._fault_seen = self.device.fault is not None
        if traced or self._fault_seen:
            self.recorder.waited(self.host.line(), failed=self._fault_seen)
        self.check()

    def allocate(self, nbytes: int, space: Space, origin: Origin) -> Allocation:
        self.check()
        if (space, origin) == ("pinned", "pool") and (upload := self.timeline.abandoned(nbytes)):
            self._upload_recycled(upload)
        allocation = self.memory.allocate(nbytes, space, self.host.line(), origin)
        self.host.allocated(allocation)
        self.recorder.allocated(allocation)
        return allocation

    def free(self, allocation: Allocation) -> None:
        line = self.host.line()
        self.timeline.give_back(allocation)
        self.uploaded.pop(allocation, None)
        self.tripwire.pause()
        self.memory.free(allocation, line)
        self.tripwire.resume()
        self.recorder.freed(allocation.address, line, allocation)
