"""The state behind the stand-in: one device, its sticky error, and what has been found so far."""

from collections.abc import Iterable
from typing import Any

from cuda_clinic.emulator.compile import DEFAULT_ARCHITECTURE
from cuda_clinic.emulator.device import Device
from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.emulator.memory import Allocation, Origin, Space
from cuda_clinic.emulator.naming import title
from cuda_clinic.findings import Finding, Kind, Severity, other_lines
from cuda_clinic.standin.errors import STATUS, CUDADriverError, CUDARuntimeError
from cuda_clinic.standin.names import ProgramNames
from cuda_clinic.standin.program import Program
from cuda_clinic.standin.readback import Readback
from cuda_clinic.standin.recorder import Recorder
from cuda_clinic.standin.timeline import Loan, Moment, Timeline
from cuda_clinic.standin.tripwire import Tripwire

_MOST_FINDINGS = 1000


class Context:
    active: "Context"
    collecting = False  # the garbage collector is running

    def __init__(self, program: Program, legacy: bool, architecture: int | None, debug: bool) -> None:
        self.program, self.legacy, self.debug = program, legacy, debug
        self.architecture = architecture or DEFAULT_ARCHITECTURE
        self.names = ProgramNames(program)
        self.device = Device(self.names, legacy=legacy)
        self.memory = self.names.memory = self.device.memory
        self.timeline = Timeline(self.device.streams, Tripwire(self.memory.reservation), self._loan_broken)
        self.recorder = Recorder(self.memory, self.names)
        self.readback = Readback(self.names)
        self.has_streams = False  # other than the default one
        self.on_muted_launch: Any = None
        self.excused: set[Allocation] = set()  # no leaks: an exception cut the program short while it held them
        self.uploaded: dict[Allocation, Any] = {}  # raw memory just filled from one host array, and that array
        self._singletons: dict[type, Any] = {}
        self._fault_seen = False
        self._garbage: list[Allocation] = []

    def own(self, kind: type[Any]) -> Any:
        """This context's one instance of a class that holds some module's state."""
        if kind not in self._singletons:
            self._singletons[kind] = kind()
        return self._singletons[kind]

    def report(self, kind: Kind, lines: Iterable[str], severity: Severity = "error", **more: Any) -> None:
        """Record a finding on the running line. Empty lines are left out of its message."""
        line = more.pop("line", None) or self.program.line()
        others = set(more.pop("related", ()))
        if line == self.program.line() and (call := self.program.wrapper_call()) and call[1] != line:
            lines = [*lines, f"This happens in the call of `{call[0]}` on line {call[1]}."]
            others.add(call[1])
        related = tuple(sorted(other_lines(line, others)))
        self.add(Finding(kind, severity, line, "\n".join(filter(None, lines)), related, **more))

    def add(self, finding: Finding | None) -> None:
        if finding and (finding.severity == "error" or len(self.device.findings) < _MOST_FINDINGS):
            self.device.findings.append(finding)

    def unsupported(
        self, headline: str, detail: str = "The program may be right: only a GPU can run it."
    ) -> Unsupported:
        """The exception to raise for something that the stand-in lacks. The finding stays if it is caught."""
        self.report("unsupported", [headline, detail])
        return Unsupported(f"{headline}\n{detail}")

    def _loan_broken(self, loan: Loan) -> None:
        lines = [
            "the host changes memory that an asynchronous copy is still reading",
            f"The copy from {title(self.names, loan.source)} only joins a queue, and the call returns at once.",
            "The host then writes to that memory without having waited, so the copy may take either contents.",
        ]
        self.report("stream-race", lines, line=loan.line)

    def _loan_recycled(self, loan: Loan) -> None:
        lines = [
            "pinned memory is handed out again while an asynchronous copy is still reading it",
            f"The copy from {title(self.names, loan.source)} only joins a queue, and does not keep that array alive.",
            "The array went back to the pool before the host had waited, and a new one can take its place.",
        ]
        self.report("stream-race", lines, line=loan.line, related=(self.program.line(),))

    def check(self, error: type[CUDARuntimeError | CUDADriverError] = CUDARuntimeError) -> None:
        """Raise a kernel's fault, as every CUDA call does once some call has waited for that kernel."""
        if self._fault_seen:
            raise error(STATUS[self.device.fault or ""])

    def wait(self, moment: Moment | None = None, traced: bool = True) -> None:
        """Block until a moment, or until the device is idle. This is where a kernel's fault comes out."""
        self.timeline.wait(moment)
        self._fault_seen = self.device.fault is not None
        if traced or self._fault_seen:
            self.recorder.waited(self.program.line(), failed=self._fault_seen)
        self.check()

    def allocate(self, nbytes: int, space: Space, origin: Origin) -> Allocation:
        self.check()
        self.free_garbage()
        if (space, origin) == ("pinned", "pool") and (loan := self.timeline.abandoned(nbytes)):
            self._loan_recycled(loan)
        allocation = self.memory.allocate(nbytes, space, self.program.line(), origin)
        self.names.allocated(allocation)
        self.recorder.allocated(allocation)
        return allocation

    def drop(self, allocation: Allocation) -> None:
        """Free memory whose owner has gone. The garbage collector may strike in mid-launch, so its frees wait."""
        if Context.collecting:
            self._garbage.append(allocation)
        else:
            self.free(allocation)

    def free_garbage(self) -> None:
        while self._garbage:
            self.free(self._garbage.pop())

    def free(self, allocation: Allocation) -> None:
        line = self.program.line()
        self.timeline.give_back(allocation)
        self.uploaded.pop(allocation, None)
        self.memory.free(allocation, line)
        self.recorder.freed(allocation.address, line, allocation)


def note_collection(phase: str, _: object) -> None:
    Context.collecting = phase == "start"


def current() -> Context:
    return Context.active
