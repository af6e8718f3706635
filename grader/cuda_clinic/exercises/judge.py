"""The judge. It passes an answer only on proof, fails it only on proof, and otherwise says `unchecked`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.exercises.compare import compare
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.kernel_work import doubt_kernels
from cuda_clinic.exercises.lessons import LessonFolder
from cuda_clinic.exercises.trial import Case, draw_cases, make_job
from cuda_clinic.exercises.verdict import Mismatch, Verdict
from cuda_clinic.findings import Backend, Call, Finding, Run, distinct
from cuda_clinic.runner import Job, Runner, choose_backend
from cuda_clinic.runner.job import NO_FUNCTION

# Errors that a GPU raises for reasons outside the program.
_GPU_TROUBLE = re.compile(
    r"OutOfMemory|MemoryAllocation|OUT_OF_MEMORY|ECC|Unavailable|UNAVAILABLE|NoDevice|NO_DEVICE|ErrorUnknown"
    r"|ERROR_UNKNOWN|LaunchTimeout|LAUNCH_TIMEOUT|Initialization|NOT_INITIALIZED|SystemNotReady|No space left"
    r"|^Stopped after"
)
# What a GPU has the last word on. The emulator alone decides everything else.
_ABOUT_VALUES = frozenset({"values", "shape", "dtype", "error", "compile-error"})


@dataclass(frozen=True)
class _Fault:
    reason: str
    message: str
    case: int | None = None  # None for the program's body
    mismatch: Mismatch | None = None


@dataclass(frozen=True)
class _Assessment:
    """What one run proves. With no faults, `doubt` says why that is still no pass."""

    run: Run
    faults: tuple[_Fault, ...] = ()
    findings: tuple[Finding, ...] = ()
    doubt: str | None = None

    @property
    def passed(self) -> bool:
        return not self.faults and not self.doubt

    @property
    def proofs(self) -> tuple[_Fault, ...]:
        """The faults that stand whatever a GPU computes."""
        return tuple(fault for fault in self.faults if fault.reason not in _ABOUT_VALUES)


def judging_backend(choice: str | None) -> Backend:
    """Like `choose_backend`, for work that ends in verdicts."""
    backend = choose_backend(choice)
    if backend == "legacy":
        raise ClinicError("The legacy back end checks nothing, so it cannot judge. Choose auto, gpu or emulator.")
    return backend


def unchecked_verdict(lesson: LessonFolder, exercise: Exercise, source: str, on: Backend, seed: int) -> Verdict:
    """What an answer has until something is proved about it."""
    return Verdict(
        exercise=exercise.id,
        status="unchecked",
        max_points=exercise.points,
        backend=on,
        seed=seed,
        lesson_version=lesson.version,
        source=source,
    )


def judge(
    runner: Runner,
    lesson: LessonFolder,
    exercise: Exercise,
    source: str | None,
    on: Backend,
    seed: int,
    quick: bool = False,
) -> Verdict:
    """Judge one answer; None is an answer that is missing.

    `quick` is for grading a class: an answer that the emulator has proved wrong is not run on the GPU as well, and
    one GPU context serves this runner's answers for as long as they pass.
    """
    if on == "legacy":
        raise ValueError("legacy cannot judge; get the back end from judging_backend")
    blank = unchecked_verdict(lesson, exercise, source or "", on, seed)
    if source is None:
        return replace(blank, status="missing", message=f"No cell starts with `%%exercise {exercise.id}`.")
    try:
        return _Hearing(runner, lesson, exercise, blank).decide(on, quick)
    except MachineError as error:
        return replace(blank, message=str(error), machine_fault=True)
    except ClinicError as error:  # a mistake in the lesson
        return replace(blank, message=str(error))


class _Hearing:
    def __init__(self, runner: Runner, lesson: LessonFolder, exercise: Exercise, blank: Verdict) -> None:
        self.runner, self.exercise, self.blank = runner, exercise, blank
        self.cases = draw_cases(lesson, exercise, blank.seed)
        self.muted = draw_cases(lesson, exercise, blank.seed, draw=1) if exercise.computed else []
        self.job = make_job(lesson, exercise, blank.source, [case.invocation() for case in self.cases])

    def decide(self, on: Backend, quick: bool) -> Verdict:
        if on == "gpu":
            self.job = replace(self.job, architecture=self.runner.gpu.architecture)
            self.runner.warm("gpu")
        emulated = self._emulate()
        endless = any(fault.reason == "timeout" for fault in emulated.faults)
        if on != "gpu" or endless or (quick and emulated.proofs):
            return self._verdict(emulated, emulated.run)
        try:
            real = self._on_gpu(reuse=quick, retry=not emulated.faults)
        except MachineError:
            if not emulated.proofs:
                raise
            return self._verdict(emulated, emulated.run)
        uncompiled = [fault for fault in emulated.faults if fault.reason == "compile-error" and real.faults]
        faults = (*emulated.proofs, *uncompiled, *real.faults)
        doubt = emulated.doubt
        if emulated.faults and not faults:
            doubt = f"The GPU gave the right values, but the emulator did not: {emulated.faults[0].message}"
        findings = emulated.findings if emulated.faults else (*emulated.findings, *real.findings)
        return self._verdict(replace(emulated, faults=faults, findings=findings, doubt=doubt), real.run)

    def _emulate(self) -> _Assessment:
        silenced = tuple(case.invocation(muted=True) for case in self.muted)
        found = self._assess(replace(self.job, invocations=self.job.invocations + silenced), "emulator")
        if self.exercise.debug_pass and not found.proofs:
            unoptimised = self._assess(replace(self.job, debug=True), "emulator")
            if unoptimised.proofs or (found.passed and unoptimised.doubt):
                return replace(unoptimised, faults=(*unoptimised.proofs, *found.faults))
        if not found.passed:
            return found
        judged = list(zip(self.cases, found.run.calls, strict=False))
        calls = [*found.run.calls[len(self.cases) :], *[Call()] * len(self.muted)]  # a muted call may die
        doubt = doubt_kernels(self.exercise, judged, list(zip(self.muted, calls, strict=False)))
        if doubt and doubt.certain:
            return replace(found, faults=(_Fault("not-from-kernel", doubt.message),))
        return replace(found, doubt=doubt.message if doubt else None)

    def _on_gpu(self, reuse: bool, retry: bool) -> _Assessment:
        found = self._assess(self.job, "gpu", reuse)
        if found.faults and reuse and retry:  # an earlier answer's leftovers must not cost this one anything
            self.runner.release_gpu()
            found = self._assess(self.job, "gpu")
        for error in (found.run.error, *(call.error for call in found.run.calls)):
            if error and _GPU_TROUBLE.search(error):
                raise MachineError(f"The GPU could not finish, and the answer may not be to blame: {error}")
        return found

    def _assess(self, job: Job, on: Backend, reuse: bool = False) -> _Assessment:
        run = self.runner.execute(job, on, reuse)
        body = Call(error=run.error, error_line=run.error_line, findings=run.findings)
        stages: list[tuple[int | None, Call]] = [(None, body), *enumerate(run.calls[: len(self.cases)])]
        faults: list[_Fault] = []
        findings: list[Finding] = []
        for index, call in stages:
            findings += call.findings
            faults += self._found(index, call.findings)
            if beyond := next((finding for finding in call.findings if finding.kind == "unsupported"), None):
                doubt = f"The emulator cannot analyse this answer: {beyond.headline}."
                return _Assessment(run, tuple(faults), distinct(findings), doubt)  # its values mean nothing from here
            faults += self._wrong(index, call, on)
        if not faults and len(stages) <= len(self.cases):
            faults.append(_Fault("error", "The answer's process stopped before every input had been tried."))
        # A finding explains more than the wrong value that it led to.
        faults.sort(key=lambda fault: fault.reason in _ABOUT_VALUES - {"compile-error"})
        return _Assessment(run, tuple(faults), distinct(findings))

    def _found(self, index: int | None, findings: Sequence[Finding]) -> Iterator[_Fault]:
        for finding in distinct(findings):
            if finding.is_fault or finding.kind in self.exercise.forbid:
                place = f"Line {finding.line}" if finding.line else "The run failed"
                yield _Fault(finding.kind, f"{place}: {finding.headline}.", index)

    def _wrong(self, index: int | None, call: Call, on: Backend) -> Iterator[_Fault]:
        if call.error:
            if call.error.startswith(NO_FUNCTION):
                yield _Fault("no-function", call.error)
            else:
                yield _Fault("error", _stopped(call.error, call.error_line), index)
        elif index is not None:
            case = self.cases[index]
            if difference := compare(self.exercise, case.expected, call.outputs):
                yield _Fault(difference.reason, difference.message, index, difference.mismatch)
            if on != "gpu":
                yield from self._broken_rules(index, case, call)

    def _broken_rules(self, index: int, case: Case, call: Call) -> Iterator[_Fault]:
        for rule in self.exercise.rules:
            try:
                holds = rule.holds(call.trace, case.inputs)
            except Exception as error:
                raise ClinicError(f"The lesson's rule `{rule.id}` failed: {type(error).__name__}: {error}") from error
            if not holds:
                yield _Fault(f"rule:{rule.id}", rule.message, index)

    def _verdict(self, found: _Assessment, decider: Run) -> Verdict:
        calls = found.run.calls
        verdict = replace(
            self.blank,
            backend=decider.backend,
            device=decider.device,
            findings=distinct(found.findings),
            stdout=decider.stdout,
            calls=min(len(decider.calls), len(self.cases)),
            trace=calls[0].trace if calls else found.run.trace,
        )
        if not found.faults:
            if found.doubt:
                return replace(verdict, message=f"{found.doubt} A person needs to look at it.")
            return replace(verdict, status="passed", message=f"Right on every input: {len(self.cases)} tried.")
        first = found.faults[0]
        reasons = tuple(dict.fromkeys(fault.reason for fault in found.faults))
        verdict = replace(verdict, status="failed", message=first.message, reasons=reasons)
        if first.case is None:
            return verdict
        return replace(
            verdict,
            inputs={name: _shown(value) for name, value in self.cases[first.case].inputs.items()},
            mismatch=next((f.mismatch for f in found.faults if f.mismatch and f.case == first.case), None),
            trace=calls[first.case].trace if first.case < len(calls) else verdict.trace,
        )


def _stopped(error: str, line: int | None) -> str:
    if line is None and error.startswith("AssertionError: "):  # a harness's own words
        return error.removeprefix("AssertionError: ")
    return f"Line {line} stopped the answer. {error}" if line else error


def _shown(value: object) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        return np.asarray(repr(value))
    return np.asarray(repr(value)) if array.dtype.hasobject else array
