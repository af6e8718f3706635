"""The parent of one worker: it enforces the limits, and leaves no process and no file behind."""

import contextlib
import ctypes
import os
import resource
import select
import shutil
import signal
import tempfile
import time
import traceback
from typing import Literal

import psutil

from cuda_clinic import codec
from cuda_clinic.runner.inside import worker
from cuda_clinic.runner.inside.exit_hooks import TIME_IS_UP
from cuda_clinic.runner.job import PAUSE, STOP, Ending, Limits

_TICK = 0.05
_GRACE = 2.0  # seconds that a worker gets to say where it was, once its time is up
_MAX_FILE_BYTES = 1 << 30
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_ANY_KIND_OF_CHILD = 0x40000000  # __WALL
_WAITING = (psutil.STATUS_SLEEPING, psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)


def adopt_orphans() -> None:
    """Keep descendants that detach themselves in our tree, where `end_descendants` finds them."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _has_children() -> bool:
    """Much quicker than listing them, which reads the entry of every process on the machine."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | _ANY_KIND_OF_CHILD)
    except ChildProcessError:
        return False
    return True


def end_descendants() -> None:
    while _has_children() and (processes := psutil.Process().children(recursive=True)):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        time.sleep(0.002)


class Meter:
    """Charges a job for the time that it computes or sleeps, and not for the time that it waits for a processor."""

    def __init__(self, pid: int, limits: Limits) -> None:
        self._worker, self._limits = psutil.Process(pid), limits
        self._seen, self._cpu = time.monotonic(), self._cpu_seconds([self._worker])
        self.seconds = 0.0

    @staticmethod
    def _cpu_seconds(processes: list[psutil.Process]) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    @staticmethod
    def _all_wait(processes: list[psutil.Process]) -> bool:
        threads = (psutil.Process(thread.id) for process in processes for thread in process.threads())
        return all(thread.status() in _WAITING for thread in threads)

    def exceeded(self) -> Literal["time", "memory", "processes"] | None:
        family = psutil.Process().children(recursive=True)
        if len(family) > self._limits.processes:
            return "processes"
        with contextlib.suppress(psutil.Error):  # one of them has just ended; the next look will do
            if sum(process.memory_info().rss for process in family) > self._limits.memory:
                return "memory"
            now, cpu = time.monotonic(), self._cpu_seconds(family)
            slept = min(now - self._seen, 2 * _TICK) if self._all_wait(family) else 0
            self.seconds += max(min(cpu - self._cpu, now - self._seen + _TICK / 5), slept)  # cores at once count as one
            self._seen, self._cpu = now, cpu
        return "time" if self.seconds > self._limits.seconds else None


def _watch(pid: int, limits: Limits, control: int) -> Ending:
    meter: Meter | None = None
    own, warned = limits, False
    while True:
        if select.select([control], [], [], _TICK if meter else 10 * _TICK)[0]:
            word = os.read(control, 1)
            if not word:
                return Ending(-signal.SIGKILL)
            if word == STOP:
                os.kill(pid, TIME_IS_UP)  # the worker then reports its line, and exits
                continue
            own = limits.for_start(word)
            meter = None if word == PAUSE else Meter(pid, own)
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return Ending(os.waitstatus_to_exitcode(status), "time" if warned else None)
        if meter is None or (limit := meter.exceeded()) is None:
            continue
        if limit != "time" or meter.seconds > own.seconds + _GRACE:
            return Ending(-signal.SIGKILL, limit)
        if not warned:
            os.kill(pid, TIME_IS_UP)
            warned = True


def _become_worker(backend: str, limits: Limits, channel: int, stdout: int, stderr: int, scratch: str) -> None:
    os.setsid()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, _MAX_FILE_BYTES)):
        with contextlib.suppress(ValueError):  # it is lower already
            resource.setrlimit(limit, (value, value))
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    os.chdir(scratch)
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    worker.serve(backend, limits, channel)


def supervise(backend: str, limits: Limits, control: int, channel: int, stdout: int, stderr: int) -> None:
    """Fork a worker and watch it until it ends, passes a limit, or the runner closes `control`."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    adopt_orphans()
    scratch = tempfile.mkdtemp(prefix="worker-")
    pid = os.fork()
    if pid == 0:
        leave = os._exit  # the worker replaces it
        try:
            os.close(control)
            _become_worker(backend, limits, channel, stdout, stderr, scratch)
        except BaseException:
            traceback.print_exc()
        finally:
            leave(1)
    for descriptor in (channel, stdout, stderr):
        os.close(descriptor)
    try:
        ending = _watch(pid, limits, control)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)  # all at once, which a program that forks without end cannot outrun
        end_descendants()
        shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.write(control, codec.dumps(ending).encode())
