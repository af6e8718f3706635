"""One answer on one group of inputs: the runs that it needs, and the verdict that they add up to."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cuda_clinic.errors import MachineError
from cuda_clinic.exercises.assessment import Assessment, Fault, assess
from cuda_clinic.exercises.cases import draw_cases, make_job
from cuda_clinic.exercises.declare import Exercise, Rule
from cuda_clinic.exercises.further import EdgeRun, FurtherRuns, coverage_of
from cuda_clinic.exercises.lessons import LessonFolder
from cuda_clinic.exercises.proof.kernel_work import KernelProof
from cuda_clinic.exercises.proof.muted import is_computed_without_kernels
from cuda_clinic.exercises.verdict import Example, Verdict
from cuda_clinic.findings import KINDS, Backend, Call, Finding, Run, distinct
from cuda_clinic.runner import Invocation, Job, Runner
from cuda_clinic.trace import Coverage

# Errors that a GPU raises for reasons outside the program.
_GPU_TROUBLE = re.compile(
    r"OutOfMemory|MemoryAllocation|OUT_OF_MEMORY|ECC|Unavailable|UNAVAILABLE|NoDevice|NO_DEVICE|ErrorUnknown"
    r"|ERROR_UNKNOWN|LaunchTimeout|LAUNCH_TIMEOUT|Initialization|NOT_INITIALIZED|SystemNotReady|No space left"
    r"|^Stopped after"
)


class Trial:
    """`rules` are all that its calls may be held to, by `with_rules` too. A mistake in the lesson is a ClinicError."""

    def __init__(
        self, runner: Runner, lesson: LessonFolder, exercise: Exercise, blank: Verdict, rules: Sequence[Rule]
    ) -> None:
        self.runner, self.lesson, self.exercise, self.blank = runner, lesson, exercise, blank
        self.cases = draw_cases(lesson, exercise, blank.seed)
        self.proof = KernelProof(lesson, exercise, self.cases, blank.seed)
        self._ruled = replace(exercise, rules=tuple(rules))
        self.job = make_job(lesson, self._ruled, blank.source, [case.invocation() for case in self.cases])
        self._further_coverage = Coverage()  # of the runs on other inputs than `cases`
        self.tolerated: list[Fault] = []  # from all of the runs
        self._tolerated_findings: list[Finding] = []
        self._first_run = Run("emulator")

    def with_rules(self, verdict: Verdict, rules: Sequence[Rule]) -> Verdict:
        """What `decide` gave, or a failure if its calls break one of these rules."""
        if verdict.status == "failed" or not rules:
            return verdict
        found = assess(replace(self.exercise, rules=tuple(rules)), self.cases, self._first_run)
        return self.failing(verdict, [fault for fault in found.faults if fault.reason.startswith("rule:")])

    def failing(self, verdict: Verdict, faults: Sequence[Fault]) -> Verdict:
        """The verdict as a failure for these faults, if there are any, with the input that showed the first."""
        if not faults:
            return verdict
        first, calls = faults[0], self._first_run.calls
        reasons = tuple(dict.fromkeys(fault.reason for fault in faults))
        symptoms = [each for each in faults if each.reason not in KINDS]
        seen = min(symptoms, key=lambda each: each.case != first.case, default=None)
        verdict = replace(
            verdict,
            status="failed",
            message=first.message,
            reasons=reasons,
            symptom=(seen.symptom or seen.message) if seen else "",
            symptom_example=self._example(seen.case, faults) if seen and seen.case != first.case else None,
        )
        if first.case is None:
            return verdict
        example = self._example(first.case, faults)
        is_edge = self.cases[first.case].is_edge
        trace = calls[first.case].trace if first.case < len(calls) else verdict.trace
        return replace(verdict, inputs=example.inputs, mismatch=example.mismatch, trace=trace, on_edge_input=is_edge)

    def _example(self, case: int | None, faults: Sequence[Fault]) -> Example:
        inputs = {} if case is None else self.cases[case].inputs
        mismatch = next((each.mismatch for each in faults if each.mismatch and each.case == case), None)
        return Example({name: as_array(value) for name, value in inputs.items()}, mismatch)

    def decide(self, on: Backend, quick: bool) -> Verdict:
        if on == "gpu":
            self.job = replace(self.job, architecture=self.runner.gpu.architecture)
            self.runner.warm("gpu")
        emulated = self._emulate()
        # What a GPU computes after such an error is luck, and luck must not decide a grade.
        lucky = any(finding.is_fault for finding in self._tolerated_findings)
        endless = any(fault.reason == "timeout" for fault in emulated.faults)
        if on != "gpu" or endless or lucky or (quick and emulated.final_faults):
            return self._verdict(emulated, emulated.run)
        try:
            real = self._on_gpu(reuse=quick, retry=not emulated.faults)
        except MachineError as error:
            if emulated.passed:
                raise MachineError(f"{error}\nThe answer passes on the emulator.") from error
            if not emulated.final_faults:
                raise
            return self._verdict(emulated, emulated.run)
        uncompiled = [fault for fault in emulated.faults if fault.reason == "compile-error" and real.faults]
        faults = (*emulated.final_faults, *uncompiled, *real.faults)
        doubt = emulated.doubt
        if emulated.faults and not faults:
            doubt = f"Those are the GPU's values, and the emulator's differ: {emulated.faults[0].message}"
        findings = emulated.findings if emulated.faults else (*emulated.findings, *real.findings)
        return self._verdict(Assessment(emulated.run, faults, findings, doubt, real.right), real.run)

    def _emulate(self) -> Assessment:
        found = self._assess(replace(self.job, invocations=self.proof.invocations()), "emulator")
        self._first_run = found.run
        if self.exercise.debug_pass and not found.final_faults:
            unoptimised = self._assess(replace(self.job, debug=True), "emulator")
            if unoptimised.final_faults or (found.passed and unoptimised.doubt):
                return replace(unoptimised, faults=(*unoptimised.final_faults, *found.faults), right=found.right)
        if found.passed:
            found = self._check_kernel_work(found)
        further = FurtherRuns(
            self.runner, self.lesson, self._ruled, self.job, self.cases, self.blank.seed, self._note_tolerated
        )
        found = further.add_to(found)
        self._further_coverage = further.coverage
        is_right = not found.faults and found.right == len(self.cases)
        return self._with_edge_inputs(found, further.edge_inputs()) if is_right else found

    def _with_edge_inputs(self, found: Assessment, edges: EdgeRun) -> Assessment:
        """They join `cases`, so a failure shows its input, and a GPU is given them too."""
        if not edges.cases:
            return replace(found, doubt=found.doubt or edges.doubt)
        self._first_run = replace(found.run, calls=(*found.run.calls[: len(self.cases)], *edges.calls))
        self.cases = [*self.cases, *edges.cases]
        self.job = replace(self.job, invocations=tuple(case.invocation() for case in self.cases))
        more = assess(self.exercise, self.cases, self._first_run)
        self._note_tolerated(more, more.tolerated)
        faults = more.faults or [
            Fault("not-from-kernel", "No kernel ran for this input, so the host computes the result.", number)
            for number, (case, call) in enumerate(zip(self.cases, self._first_run.calls, strict=False))
            if not more.doubt and is_computed_without_kernels(self.exercise, case, call)
        ]
        faults = sorted(faults, key=self._plainness)
        faults[:1] = map(self._with_word_on_earlier_calls, faults[:1])
        return replace(more, faults=tuple(faults), doubt=found.doubt or more.doubt)

    def _with_word_on_earlier_calls(self, fault: Fault) -> Fault:
        """Or a student who tries the input that is shown finds nothing wrong."""
        if fault.case is None or fault.reason in ("not-from-kernel", "timeout"):
            return fault
        case = self.cases[fault.case]
        alone = self.runner.execute(replace(self.job, invocations=(case.invocation(),)), "emulator")
        if not assess(self.exercise, [case], alone).passed:
            return fault
        clue = "This input alone gives the right result. It goes wrong after other calls, which leave something behind."
        return replace(fault, message=f"{fault.message} {clue}")

    def _plainness(self, fault: Fault) -> tuple[bool, int]:
        """A finding comes before a wrong value, and then the smallest input."""
        return fault.reason not in KINDS, sum(array.size for array in self.cases[fault.case or 0].arrays())

    def _check_kernel_work(self, found: Assessment) -> Assessment:
        doubt = self.proof.doubt(found.run.calls, self._call_again)
        if doubt and doubt.certain:
            return replace(found, faults=(Fault(doubt.reason, doubt.message, emulator_only=True),))
        return replace(found, doubt=doubt.message if doubt else None)

    def _call_again(self, invocations: Sequence[Invocation]) -> Sequence[Call]:
        return self.runner.execute(replace(self.job, invocations=tuple(invocations)), "emulator").calls

    def _on_gpu(self, reuse: bool, retry: bool) -> Assessment:
        found = self._assess(self.job, "gpu", reuse)
        if found.faults and reuse and retry:  # an earlier answer's leftovers must not cost this one anything
            self.runner.release_gpu()
            found = self._assess(self.job, "gpu")
        for error in (found.run.error, *(call.error for call in found.run.calls)):
            if error and _GPU_TROUBLE.search(error):
                raise MachineError(f"The GPU could not finish, and the answer may not be to blame: {error}")
        return found

    def _assess(self, job: Job, on: Backend, reuse: bool = False) -> Assessment:
        found = assess(self.exercise, self.cases, self.runner.execute(job, on, reuse), rules=on != "gpu")
        self._note_tolerated(found, found.tolerated)
        return found

    def _note_tolerated(self, found: Assessment, faults: Sequence[Fault]) -> None:
        self.tolerated += faults
        self._tolerated_findings += [each for each in found.findings if each.kind in self.exercise.tolerated]

    def _verdict(self, found: Assessment, decider: Run) -> Verdict:
        calls = found.run.calls
        verdict = replace(
            self.blank,
            backend=decider.backend,
            device=decider.device,
            findings=distinct([*found.findings, *self._tolerated_findings]),
            stdout=decider.stdout,
            calls=min(len(decider.calls), len(self.cases)),
            coverage=coverage_of(calls[: len(self.cases)]) + self._further_coverage,
            trace=calls[0].trace if calls else found.run.trace,
        )
        if found.faults:
            return self.failing(verdict, found.faults)
        if found.doubt:
            return replace(verdict, message=f"{_about_values(found.right, len(self.cases))} {found.doubt}")
        return replace(verdict, status="passed", message=f"Right on every input: {len(self.cases)} tried.")


def _about_values(right: int, tried: int) -> str:
    if right == tried:
        return f"The values were right on every input: {tried} tried."
    if right:
        return f"The values were right on {right} of the {tried} inputs, and the others could not be tried."
    return "The values could not be checked."


def as_array(value: object) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        return np.asarray(repr(value))
    return np.asarray(repr(value)) if array.dtype.hasobject else array
