"""One job inside a worker: a Python program's body, then each call of its function."""

import contextlib
import linecache
import os
import re
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import replace
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from cuda_clinic.findings import Call, Finding
from cuda_clinic.runner.inside import figures, sessions
from cuda_clinic.runner.inside.libraries import library_finding
from cuda_clinic.runner.inside.outputs import BadResult, plain_outputs
from cuda_clinic.runner.job import NO_FUNCTION, Invocation, Job, Report, digest
from cuda_clinic.trace import Trace

_MAX_MUTED_LAUNCHES = 200  # a loop that waits for a muted kernel's result would never end
real_exit = os._exit


def _describe(error: BaseException, job: Job) -> str:
    if isinstance(error, BadResult):
        return str(error)
    if isinstance(error, SyntaxError):
        is_cpp = job.filename == "<cell>" and re.search(r"^(#include *<|int main\(|__global__ )", job.program, re.M)
        advice = "\nIf this cell is CUDA C++, add `--cpp` to its first line." if is_cpp and not job.function else ""
        return f"{type(error).__name__}: {error.msg}{advice}"
    text = f"{type(error).__name__}: {error}"[:4000].removesuffix(": ")
    if type(error) is NameError and job.filename == "<cell>":
        text += "\nThis cell runs alone, in a new process: it must import or define every name that it uses."
    if text == "EOFError: EOF when reading a line":  # what input() raises
        text += "\nA program cannot be given keyboard input here. Write the value into the code in place of input()."
    return text


def _error_line(error: BaseException, filename: str) -> int | None:
    if isinstance(error, SyntaxError) and error.filename == filename:
        return error.lineno
    frames = traceback.walk_tb(error.__traceback__)
    return next((line for frame, line in reversed(list(frames)) if frame.f_code.co_filename == filename), None)


class Execution:
    """One job: the program's body, then each call of its function, with a report after each."""

    def __init__(self, backend: str, job: Job, send: Callable[[Report], None]) -> None:
        self.backend, self.job, self.send = backend, job, send
        self.session = self._open_session()
        self.module = types.ModuleType("answer" if job.function else "__main__")
        self._preloaded = set(sys.modules)
        self._kept: dict[int, np.ndarray] = {}  # the arrays of `refilled` calls, by position

    def _open_session(self) -> sessions.Session:
        return sessions.open_session(self.backend, self.job)

    def run(self) -> None:
        call = self._stage(self._run_body)
        extra = False
        for invocation in self.job.invocations:
            faults = (each for each in call.findings if each.is_fault and each.kind not in self.job.tolerated)
            if not extra and (call.error or any(faults)):
                break
            self.send(Report(call))
            extra = invocation.extra or invocation.muted
            if extra:
                _discard_output()
            call = self._muted_call(invocation) if invocation.muted else self._real_call(invocation)
        self.send(Report(call, last=True))

    def _stage(self, action: Callable[..., dict[str, np.ndarray]], *arguments: Any) -> Call:
        library = None
        try:
            call = Call(outputs=action(*arguments))
        except BaseException as error:
            finished = isinstance(error, SystemExit) and not error.code and not self.job.function
            line = _error_line(error, self.job.filename)
            call = Call() if finished else Call(error=_describe(error, self.job), error_line=line)
            if not finished:
                library = library_finding(error, line, sys.modules.keys() - self._preloaded, self.backend != "gpu")
        shown = figures.take()
        sessions.wait_for_device(self.backend, strict=False)
        try:
            findings, trace = self.session.collect()
        except Exception as error:
            message = f"the emulator failed while it summed up this run\n{type(error).__name__}: {error}"
            return replace(call, findings=(Finding("unsupported", "error", None, message),))
        findings += (library,) if library else ()
        return replace(call, findings=findings, trace=trace, figures=() if self.job.function else shown)

    def _run_body(self) -> dict[str, np.ndarray]:
        job = self.job
        if job.folder:
            os.chdir(job.folder)
        if job.filename != "<cell>":
            self.module.__file__ = job.filename
        sys.path.insert(0, os.path.dirname(job.filename) or os.getcwd())
        sys.argv = [job.filename, *job.arguments]
        sys.modules[self.module.__name__] = self.module
        linecache.cache[job.filename] = (len(job.program), None, job.program.splitlines(True), job.filename)
        exec(compile(job.program, job.filename, "exec", dont_inherit=True), vars(self.module))
        if job.function and not callable(vars(self.module).get(job.function)):
            raise BadResult(f"{NO_FUNCTION} `{job.function}`. Define it at the top level of the cell, by that name.")
        if job.filename == "<cell>" and not job.function:  # a notebook shows its figures without being asked
            figures.show_open_figures()
        return {}

    def _answer(self) -> Callable[..., Any]:
        return vars(self.module)[self.job.function or ""]

    def _call(self, invocation: Invocation) -> dict[str, np.ndarray]:
        answer = self._answer()
        arguments = [argument.unpack() for argument in invocation.arguments]
        if invocation.refilled:
            self.session.recycle_addresses()
            arguments = [self._refill(position, value) for position, value in enumerate(arguments)]
        if self.job.harness:
            hooks = sys.modules["harness"] = types.ModuleType("harness")
            exec(compile(self.job.harness, "<harness>", "exec"), vars(hooks))
            result = hooks.harness(answer, *arguments)
        else:
            result = answer(*arguments)
        sessions.wait_for_device(self.backend, strict=True)
        return plain_outputs(result, self.job, self.session)

    def _refill(self, position: int, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        kept = self._kept.setdefault(position, value)
        if (kept.shape, kept.dtype, kept.flags.writeable) != (value.shape, value.dtype, True):
            self._kept[position] = value  # another shape, or the answer has altered the array itself
            return value
        kept[...] = value
        return kept

    def _real_call(self, invocation: Invocation) -> Call:
        if invocation.watched:
            self.session.start_watching(invocation.replacements)
        call = replace(self._stage(self._call, invocation), effects=self.session.stop_watching())
        return replace(call, trace=Trace()) if invocation.extra else call

    def _muted_call(self, invocation: Invocation) -> Call:
        """Call the answer while its launches do nothing, and note what was on the device at each."""
        launches: list[set[str]] = []

        def skip_launch() -> None:
            launches.append({digest(content) for content in self.session.device_contents()})
            if len(launches) > _MAX_MUTED_LAUNCHES:
                self.send(Report(Call(error="too many launches"), last=True))
                real_exit(0)

        self.session.on_muted_launch = skip_launch
        call = self._stage(self._call, invocation)
        return Call(outputs=call.outputs, error=call.error, device_digests=tuple(set().union(*launches)))

    def line_of(self, frame: FrameType | None) -> int | None:
        while frame and frame.f_code.co_filename != self.job.filename:
            frame = frame.f_back
        return frame.f_lineno if frame else None

    def report_and_exit(self, general: Call, explain: Callable[[], Finding | None] = lambda: None) -> NoReturn:
        """Report an ending, with the emulator's own account of it where there is one."""
        call = general
        with contextlib.suppress(Exception):  # the program may have damaged anything; `general` is still true
            specific = explain()
            findings, trace = self.session.collect()
            call = replace(general, findings=(*findings, *([specific] if specific else general.findings)), trace=trace)
        self.send(Report(call, last=True))
        real_exit(1)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _discard_output() -> None:
    flush()
    with open(os.devnull, "wb") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
