"""One C++ program's run on the emulator: starts its code, and answers its requests until it ends."""

import ctypes
import signal
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cuda_clinic import listing
from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.findings import Finding, distinct
from cuda_clinic.hosts.cpp import heap_faults
from cuda_clinic.hosts.cpp.api import calls
from cuda_clinic.hosts.cpp.api.state import State
from cuda_clinic.hosts.cpp.builder.program import Build
from cuda_clinic.hosts.cpp.builder.sources import Project
from cuda_clinic.hosts.cpp.host import CppHost
from cuda_clinic.hosts.cpp.modules import Modules
from cuda_clinic.hosts.cpp.process import Process, Request
from cuda_clinic.hosts.cpp.unread import UnreadErrors
from cuda_clinic.runtime import session
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.trace import Trace


@dataclass
class Ended(Exception):
    """The program's process would have ended here."""

    status: int  # the exit status, or minus the signal
    line: int | None
    address: int | None = None  # that it could not use
    is_explained: bool = False  # a finding says why


class Session(session.Session):
    def __init__(self, project: Project, built: Build, arguments: list[str], legacy: bool, gpus: int = 1) -> None:
        self._built = built
        self.process = Process(Path(built.support), Path(built.program), arguments)
        self.host = CppHost(self.process, built.info)
        super().__init__(Runtime(self.host, legacy, project.architecture))
        modules = Modules(self.runtime, project, built)
        self._state = State(self.runtime, self.host, modules, UnreadErrors(built.listing))
        self._state.gpus, self.runtime.is_judging = gpus, bool(project.function)
        for finding in built.findings:
            self.runtime.add(finding)

    def construct(self) -> None:
        """Run the static constructors. Like the methods below, it raises Ended or Unsupported."""
        self._serve(0)
        table, nbytes = self._built.constructors
        for constructor in (ctypes.c_uint64 * (nbytes // 8)).from_address(self.process.base + table):
            self._serve(constructor)

    def call(self, name: str) -> None:
        """Call one of the program's functions. When `main` returns, the program exits."""
        assert self.process.request
        ctypes.c_int.from_address(self.process.request.arguments[0]).value = name == "main"
        self._serve(ctypes.cast(self.process.library[name], ctypes.c_void_p).value or 0)

    def _serve(self, result: int) -> None:
        """Answer the waiting request with `result`, and then all others until the program's thread is idle."""
        while True:
            request = self.process.resume(result)
            if request is None:  # Python's own signal handlers get their turn
                continue
            self.host.look()
            if request.name == b"idle":
                return
            try:
                result = self._answer(request)
            except Ended:
                raise
            except Unsupported as refusal:
                self.runtime.report_once(refusal)
                self.cut_short()
                raise
            except Exception as error:
                self.cut_short()
                detail = f"This is the emulator's fault, not the program's: {type(error).__name__}: {error}"
                raise self.runtime.unsupported(f"the emulator failed in `{request.name.decode()}`", detail) from error

    def _answer(self, request: Request) -> int:
        name, words = request.name.decode(), list(request.arguments)
        if name == "fault":
            if words[0] != signal.SIGSEGV or not self.runtime.tripwire.trip(words[1]):
                raise self._crash(words[0], words[1], is_overflow=bool(words[2]))
        elif name == "exit":
            if status := words[0] & 0xFF:
                self.cut_short()
            raise Ended(status, self.host.line())
        elif name == "bad_free":
            if heap_faults.report_bad_free(self.runtime, self.host, words[0], ctypes.string_at(words[1]).decode()):
                self.cut_short()
                on_device = words[0] in self.runtime.memory.reservation
                raise Ended(-(signal.SIGSEGV if on_device else signal.SIGABRT), self.host.line(), is_explained=True)
        elif name == "overrun":
            heap_faults.report_overrun(self.runtime, self.host)
        else:
            result = calls.answer(self._state, name, words)
            self.runtime.tripwire.resume()
            return result
        return 0

    def _crash(self, number: int, address: int, is_overflow: bool) -> Ended:
        is_bad_address = number in (signal.SIGSEGV, signal.SIGBUS)
        finding = self.host_fault(address if is_bad_address else 0)
        finding = finding or (heap_faults.past_argument(self.host, address) if is_bad_address else None)
        if is_overflow:
            lines = [
                "the host's stack overflowed",
                "The stack has 8 MiB, for all local variables and unfinished calls.",
            ]
            lines.append("A large array belongs on the heap, and a recursion needs an end.")
            finding = Finding("crash", "error", self.host.line(), "\n".join(lines))
        self.runtime.add(finding)
        return Ended(-number, self.host.line(), address if is_bad_address else None, finding is not None)

    def locate(self) -> int | None:
        """The line that the program has reached, also when it is not waiting for us."""
        if self.process.request is None:
            self.process.interrupt()
            self.host.look()
        return self.host.line()

    def interrupted(self) -> Finding | None:
        finding, request = super().interrupted(), self.process.request
        if finding or request is None or request.name != b"here":
            return finding
        lines = [
            f"the host's own code was still running after {self.runtime.device.limits.seconds:g} s",
            "Look for a loop whose condition never changes, or a wait for something that never happens.",
            "If it is only a long computation: host code is not optimised here, and `--timeout` lifts the limit.",
        ]
        return Finding("timeout", "error", self.host.line(), "\n".join(lines))

    def finish_call(self) -> None:
        """Wait for the device, as the judge does after an answer has returned. A caller may then choose any GPU."""
        self.runtime.recorder.gpu = self._state.gpus - 1
        self.runtime.timeline.wait()
        calls.show_printed(self._state)

    def cut_short(self) -> None:
        super().cut_short()
        calls.show_printed(self._state)

    def graded(self, value: object) -> None:
        """Report undefined bytes in an output that is about to be graded."""
        if isinstance(value, np.ndarray):
            self.runtime.add(self.runtime.readback.in_host_output(value))

    def collect(self) -> tuple[tuple[Finding, ...], Trace]:
        heap_faults.report_overrun(self.runtime, self.host)
        if self._state.printed:
            lines = ["what a kernel printed is never shown", "A kernel's `printf` only fills a buffer on the device."]
            lines.append("The buffer is emptied when the host waits for the device, and this program ends before that.")
            self.runtime.report("stream-race", lines, "warning", line=self._state.printed[0][0])
        self.runtime.recorder.timed |= self._built.reads_clock and self._state.modules.has_kernels
        findings, trace = super().collect()
        unread = None if self.runtime.legacy else self._state.unread.take()
        return distinct(map(self.with_file_names, [*findings, *filter(None, [unread])])), trace

    def with_file_names(self, finding: Finding) -> Finding:
        return replace(finding, message=listing.with_file_names(self._built.listing, finding.message))
