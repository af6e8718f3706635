"""A job whose program is CUDA C++: built by nvcc, then run on the emulator's runtime or as it is on a GPU."""

import ctypes
import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from cuda_clinic.emulator.compile import DEFAULT_ARCHITECTURE
from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.findings import Call
from cuda_clinic.hosts.cpp import answers
from cuda_clinic.hosts.cpp.builder.errors import BuildFailed
from cuda_clinic.hosts.cpp.builder.program import build
from cuda_clinic.hosts.cpp.builder.sources import CELL, Project
from cuda_clinic.hosts.cpp.session import Ended, Session
from cuda_clinic.runner import endings
from cuda_clinic.runner.inside import sessions
from cuda_clinic.runner.inside.execution import Execution
from cuda_clinic.runner.job import NO_FUNCTION, Job, Progress, Report

_GPU_SLACK = 1 << 20  # bytes after each argument on a GPU, where a small overrun damages nothing of ours


def run_cpp(backend: str, job: Job, send: Callable[[Report], None], start: Callable[[Execution], None]) -> None:
    """Build the job's program, and hand its execution to `start`. Raises MachineError if there is no compiler."""
    assert job.cpp
    project = Project(
        text=job.program,
        path=CELL if job.filename == "<cell>" else job.filename,
        folder=job.folder,
        other_files=job.cpp.other_files,
        options=job.cpp.options,
        architecture=job.architecture or DEFAULT_ARCHITECTURE,
        gpu_cuda=job.cpp.gpu_cuda if backend == "gpu" else None,
        debug=job.debug,
        function=job.function or "",
        declaration=job.cpp.declaration,
    )
    send(Report(progress=Progress("Compiling")))
    try:
        execution = (_OnGpu if backend == "gpu" else _Emulated)(backend, job, send, project)
    except BuildFailed as failure:
        send(Report(_unbuilt(failure, job), last=True, listing=failure.listing))
    else:
        send(Report(progress=Progress(), built=True, listing=execution.built.listing))
        start(execution)


def _unbuilt(failure: BuildFailed, job: Job) -> Call:
    assert job.cpp
    if failure.finding is None:
        return Call(error=f"{NO_FUNCTION} `{job.function}` so that it can be called as `{job.cpp.declaration}`.")
    return Call(findings=(failure.finding,))


class _Built(Execution):
    def __init__(self, backend: str, job: Job, send: Callable[[Report], None], project: Project) -> None:
        self.project, self.built = project, build(project)
        self.arguments = [os.path.splitext(project.path)[0], *job.arguments]
        if job.cpp and job.cpp.input_file:
            with open(job.cpp.input_file, "rb") as file:
                os.dup2(file.fileno(), 0)
        if job.folder:
            os.chdir(job.folder)
        self._made: answers.Answer | None = None
        super().__init__(backend, job, send)

    def _make_answer(self) -> answers.Answer:
        raise NotImplementedError

    def _answer(self) -> Callable[..., Any]:
        self._made = self._made or self._make_answer()
        return self._made


class _OnGpu(_Built):
    def _open_session(self) -> sessions.Session:
        return sessions.GpuSession()

    def _run_body(self) -> dict[str, np.ndarray]:
        if self.job.function:
            self._library = ctypes.CDLL(self.built.program)
        elif status := subprocess.run(self.arguments, executable=self.built.program).returncode:
            self.report_and_exit(endings.exited(status, None))
        return {}

    def _make_answer(self) -> answers.Answer:
        libc = ctypes.CDLL(None)
        libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
        return answers.Answer(self._library, lambda nbytes: libc.malloc(nbytes + _GPU_SLACK), self._enter)

    def _enter(self) -> None:
        self._library[answers.ENTRY]()
        sessions.wait_for_device(self.backend, strict=True)


class _Emulated(_Built):
    session: Session

    def _open_session(self) -> Session:
        return Session(self.project, self.built, self.arguments, self.backend == "legacy", self._gpus)

    @property
    def _gpus(self) -> int:
        return self.job.cpp.gpus if self.job.cpp else 1

    def _run_body(self) -> dict[str, np.ndarray]:
        self._follow(self.session.construct)
        if not self.job.function:
            self._follow(lambda: self.session.call("main"))
        return {}

    def _make_answer(self) -> answers.Answer:
        return answers.Answer(self.session.process.library, self.session.process.guarded, self._enter, self._gpus)

    def _enter(self) -> None:
        self._follow(lambda: self.session.call(answers.ENTRY))
        self.session.finish_call()

    def _follow(self, action: Callable[[], None]) -> None:
        """Nothing of a program can run once it has ended, or has stopped in a call that we cannot answer."""
        try:
            action()
        except Unsupported:
            self.report_and_exit(Call())
        except Ended as ended:
            self._report_ending(ended)

    def _report_ending(self, ended: Ended) -> NoReturn:
        if ended.status >= 0 and self.job.function:
            ending = endings.crashed(ended.status, ended.line)
        else:
            ending = endings.exited(ended.status, ended.line, ended.address)
        self.report_and_exit(replace(ending, findings=()) if ended.is_explained else ending)

    def line_of(self, frame: FrameType | None) -> int | None:
        return self.session.locate()
