"""The runner's handle on one worker process."""

import contextlib
import os
import re
import selectors
import signal
import socket
import time
from collections.abc import Callable

from cuda_clinic import codec
from cuda_clinic.errors import MachineError
from cuda_clinic.findings import Call
from cuda_clinic.runner import endings
from cuda_clinic.runner.forkserver import ForkServer
from cuda_clinic.runner.job import PAUSE, START, START_BRIEF, START_PROGRAM, STOP, Ending, Job, Progress, Report

_START_SECONDS = 180
_BUILD_SECONDS = 900  # on a busy machine; the compiler has a limit of its own on processor time
_STOP_SECONDS = 3  # how long a stopped program gets to report its line
_WATCH_SECONDS = 0.25
_MAX_REPORT_BYTES = 256 << 20
_OUTPUT_FACTOR = 64  # a program that prints this many times the output limit is stopped


class Output:
    """The start of what a program wrote to one stream."""

    def __init__(self, limit: int) -> None:
        self._limit, self._kept, self.total = limit, bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk[: self._limit - len(self._kept)]
        self.total += len(chunk)

    def text(self) -> str:
        cut = f"\n[output cut after {self._limit:,} bytes]\n" if self.total > self._limit else ""
        return self._kept.decode(errors="replace") + cut


class WorkerHandle:
    """One worker. It starts getting ready at once, and `run` waits for that."""

    def __init__(self, server: ForkServer) -> None:
        self._server, self._limits = server, server.limits
        (self._control, control), (self._channel, channel) = socket.socketpair(), socket.socketpair()
        (self._stdout, stdout), (self._stderr, stderr) = os.pipe(), os.pipe()
        child_ends = [control.detach(), channel.detach(), stdout, stderr]
        server.fork(child_ends)
        for descriptor in child_ends:
            os.close(descriptor)
        self._ready = self._closed = False
        self._clear()

    def _clear(self) -> None:
        self.stdout, self.stderr = Output(self._limits.output), Output(self._limits.output)
        self._reports: list[Report] = []
        self._pending, self._ending, self._stack = bytearray(), bytearray(), ""
        self._received = 0
        self.progress = Progress()
        self.listing = ""
        self._is_building = False
        self._start = START

    def run(self, job: Job, watch: Callable[[], None] | None = None) -> list[Call]:
        """The result of the program's body, then of each call that it got to. Raises only for the machine's faults.

        `watch` is called a few times a second while the job runs.
        """
        if not self._ready:
            if not self._read_reports(_START_SECONDS):
                cause = self.stderr.text().strip().rpartition("\n")[2] or self._server.error_output()
                raise MachineError(cause or "A worker process ended before it was ready. Run `clinic doctor`.")
            self._ready = True
        self._clear()
        self._is_building = job.cpp is not None
        self._start = START_BRIEF if job.is_brief else START if job.function else START_PROGRAM
        with contextlib.suppress(OSError):  # if it is gone, reading finds that out
            self._control.sendall(PAUSE if self._is_building else self._start)
            self._channel.sendall(codec.dumps(job, compress=False).encode() + b"\n")
        finished = self._read_reports(self._limits.wall_seconds + _BUILD_SECONDS * self._is_building, watch)
        calls = [report.call for report in self._reports]
        if not finished:
            return [*calls, self._explain_early_end(job)]
        with contextlib.suppress(OSError):
            self._control.sendall(PAUSE)
        return calls

    def stop(self, job: Job) -> Call:
        """End the job after `run` was interrupted, and return where it was."""
        if self._ready and not self._is_building:
            with contextlib.suppress(OSError, MachineError):
                self._control.sendall(STOP)
                self._read_reports(_STOP_SECONDS)
        unreported = endings.past_limit("time", self._limits, self._line_in_stack(job))
        reported = (report.call for report in self._reports if report.call.error == unreported.error)
        return endings.stopped(next((call for call in reported if call.findings), unreported))

    @property
    def _sent_too_much(self) -> bool:
        printed = self.stdout.total + self.stderr.total
        return printed > _OUTPUT_FACTOR * self._limits.output or self._received > _MAX_REPORT_BYTES

    def _read_reports(self, seconds: float, watch: Callable[[], None] | None = None) -> bool:
        """Read until the worker's last report (True), or until it can send no more (False)."""
        watched = time.monotonic()
        deadline = watched + seconds
        readers: dict[int, Callable[[bytes], None]] = {
            self._channel.fileno(): self._receive,
            self._control.fileno(): self._ending.extend,
            self._stdout: self.stdout.add,
            self._stderr: self.stderr.add,
        }
        with selectors.PollSelector() as selector:
            for descriptor in readers:
                selector.register(descriptor, selectors.EVENT_READ)
            while not self._sent_too_much:
                finished = bool(self._reports) and self._reports[-1].last
                over = finished or self._control.fileno() not in selector.get_map()
                events = selector.select(0 if over else _WATCH_SECONDS)
                if over and not events:
                    return finished
                if time.monotonic() > deadline:
                    raise MachineError("The machine is too busy to run this in reasonable time. Try again later.")
                for key, _ in events:
                    if chunk := _read(key.fd):
                        readers[key.fd](chunk)
                    else:
                        selector.unregister(key.fd)
                if watch and not over and time.monotonic() - watched >= _WATCH_SECONDS:
                    watch()
                    watched = time.monotonic()
        return False

    def _receive(self, chunk: bytes) -> None:
        self._received += len(chunk)
        self._pending += chunk
        if b"\n" not in chunk:
            return
        *lines, self._pending = self._pending.split(b"\n")
        for line in lines:
            try:
                report = codec.loads(Report, bytes(line))
            except codec.DecodeError:  # faulthandler's stack, or whatever the program wrote here
                self._stack = (self._stack + line.decode(errors="replace") + "\n")[: 1 << 16]
                continue
            if report.machine_error:
                cause = report.machine_error
                raise MachineError(f"A worker could not run the program: {cause}. Run `clinic doctor`.")
            if self._is_building:
                self._note_build(report)
            if report.progress:
                self.progress = report.progress
            else:
                self._reports.append(report)

    def _note_build(self, report: Report) -> None:
        self.listing = report.listing
        if report.built:
            self._is_building = False
            with contextlib.suppress(OSError):
                self._control.sendall(self._start)

    def _line_in_stack(self, job: Job) -> int | None:
        place = re.search(rf'File "{re.escape(job.filename)}", line (\d{{1,9}})', self._stack)
        return int(place[1]) if place else None

    def _explain_early_end(self, job: Job) -> Call:
        line = self._line_in_stack(job)
        if self._is_building:
            raise MachineError("The worker ended while it was compiling the program. Run `clinic doctor`.")
        if self._sent_too_much:
            return endings.past_limit("output", self._limits, line)
        if not self._ending:
            raise MachineError("The process that watched the program was ended from outside. Try again.")
        ending = codec.loads(Ending, bytes(self._ending))
        if ending.limit:
            if ending.limit == "memory" and not job.function and self._limits.program_memory > self._limits.memory:
                return endings.out_of_memory(self._limits.program_memory, line)
            return endings.past_limit(ending.limit, self._limits, line)
        if ending.status in (-signal.SIGKILL, -signal.SIGTERM):
            raise MachineError("The program was killed from outside, perhaps for lack of memory. Try again.")
        return endings.crashed(ending.status, line)

    def cancel(self) -> None:
        """End it from any thread. Whoever is in `run` gets a MachineError or a crash, and must still `close`."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def close(self, wait: bool = True) -> None:
        """End it; with `wait`, return only once it and all that it started are gone."""
        if self._closed:
            return
        self._closed = True
        self.cancel()
        if wait and self._ready:
            self._control.settimeout(10)
            with contextlib.suppress(OSError):
                self._control.recv(1024)
        self._control.close()
        self._channel.close()
        os.close(self._stdout)
        os.close(self._stderr)


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except ConnectionResetError:
        return b""
