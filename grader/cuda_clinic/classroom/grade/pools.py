"""Where jobs run, and the usual place: this machine's processes."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Protocol

import psutil

from cuda_clinic.classroom.grade.jobs import Job, Judged, run_job
from cuda_clinic.exercises import judging_backend
from cuda_clinic.findings import Backend
from cuda_clinic.runner import Limits, Sandbox, gpus

JOBS_PER_GPU = 16  # each holds a context of half a gigabyte, and contexts are made one at a time
MEMORY_PER_JOB = 1 << 30


class Pool(Protocol):
    size: int  # how many jobs to keep in flight

    def prepare(self, on: str | None, sandboxed: bool) -> Backend:
        """Find the back end, or say why the pool cannot grade."""

    def submit(self, job: Job) -> Future[list[Judged]]: ...

    def check(self) -> None:
        """Raise if the jobs in flight can never end."""

    def close(self) -> None: ...


def prepare_machine(on: str | None, sandboxed: bool) -> Backend:
    backend = judging_backend(on)
    Limits()  # refuses a bad CLINIC_TIME_LIMIT now, and not once for each student
    if sandboxed:
        Sandbox.find()
    return backend


class LocalPool:
    """Processes, because comparing values and drawing pictures would otherwise queue for one interpreter."""

    def __init__(self, jobs: int | None, students: int) -> None:
        self.size = max(1, min(jobs or _affordable_jobs(), students))
        self._chosen = jobs is not None
        self._executor: Executor | None = None

    def prepare(self, on: str | None, sandboxed: bool) -> Backend:
        backend = prepare_machine(on, sandboxed)
        if backend == "gpu" and not self._chosen:
            self.size = min(self.size, JOBS_PER_GPU * len(gpus()))
        return backend

    def submit(self, job: Job) -> Future[list[Judged]]:
        self._executor = self._executor or self._start()
        try:
            return self._executor.submit(run_job, job)
        except BrokenExecutor:  # a process died, and took the pool with it
            self.close()
            return self.submit(job)

    def _start(self) -> Executor:
        if self.size == 1:
            return ThreadPoolExecutor(1)
        # A forked process would share the course's lock and the gradebook's connection.
        return ProcessPoolExecutor(self.size, multiprocessing.get_context("spawn"), _follow_parent)

    def check(self) -> None:
        """A dead process fails its job at once, so there is nothing to watch for."""

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
        self._executor = None


def _affordable_jobs() -> int:
    return min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // MEMORY_PER_JOB)


def _follow_parent() -> None:
    """End this process when the grader ends, even if the grader is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the whole group; one message is enough
    threading.Thread(target=watch, daemon=True).start()
