"""What one run of an answer proves: its faults, or what stopped the emulator from analysing it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.cases import Case
from cuda_clinic.exercises.compare import compare
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.limits import CountRule
from cuda_clinic.exercises.verdict import Mismatch
from cuda_clinic.findings import Call, Finding, Run, distinct
from cuda_clinic.runner.job import NO_FUNCTION

# The reasons that a GPU decides, when there is one. The emulator alone decides all the others.
_ABOUT_VALUES = frozenset({"values", "shape", "dtype", "error", "compile-error"})


@dataclass(frozen=True)
class Fault:
    """One ground for failing an answer."""

    reason: str
    message: str
    case: int | None = None  # which input showed it; None for the program's body, or an input that is not shown
    mismatch: Mismatch | None = None
    emulator_only: bool = False  # found in a run that a GPU does not repeat
    symptom: str = ""  # the message without our guess at its cause, if it holds one


@dataclass(frozen=True)
class Assessment:
    """With no faults, `doubt` says what could not be checked, and so why this is still no pass."""

    run: Run
    faults: tuple[Fault, ...] = ()
    findings: tuple[Finding, ...] = ()
    doubt: str | None = None
    right: int = 0  # on how many inputs the values were right
    tolerated: tuple[Fault, ...] = ()  # findings that cost only the criteria that name their kind

    @property
    def passed(self) -> bool:
        return not self.faults and not self.doubt

    @property
    def final_faults(self) -> tuple[Fault, ...]:
        """The faults that stand whatever a GPU computes."""
        return tuple(fault for fault in self.faults if fault.emulator_only or fault.reason not in _ABOUT_VALUES)


def assess(exercise: Exercise, cases: Sequence[Case], run: Run, rules: bool = True) -> Assessment:
    """Judge the body of a run, and its first calls against `cases`."""
    body = Call(error=run.error, error_line=run.error_line, findings=run.findings)
    stages: list[tuple[int | None, Call]] = [(None, body), *enumerate(run.calls[: len(cases)])]
    faults: list[Fault] = []
    findings: list[Finding] = []
    right, doubt = 0, None
    for index, call in stages:
        beyond = next((finding for finding in call.findings if finding.kind == "unsupported"), None)
        difference = None
        if index is not None and not beyond and not call.error:
            difference = compare(exercise, cases[index].expected, call.outputs, cases[index].rounding_error)
        named = _without_excuses(call.findings) if difference or (call.error and not beyond) else call.findings
        findings += named
        faults += _from_findings(exercise, index, named)
        if beyond:
            doubt = f"The emulator cannot analyse this answer: {beyond.headline}."
            break  # later values mean nothing
        if call.error:
            faults.append(_from_error(index, call.error, call.error_line))
        elif index is not None:
            if difference:
                faults.append(Fault(difference.reason, difference.message, index, difference.mismatch))
            else:
                right += 1
            if rules:
                faults += _broken_rules(exercise, index, cases[index], call)
    if exercise.gpus > 1 and run.backend != "gpu":  # a real machine is asked for only one
        faults = [replace(fault, emulator_only=True) for fault in faults]
    tolerated = [fault for fault in faults if fault.reason in exercise.tolerated]
    if len(tolerated) == len(faults):
        faults = []
        if not doubt and len(stages) <= len(cases):
            faults.append(Fault("error", "The answer's process stopped before every input had been tried."))
    # A finding explains more than the wrong value that it led to.
    faults.sort(key=lambda fault: fault.reason in _ABOUT_VALUES - {"compile-error"})
    return Assessment(run, tuple(faults), distinct(findings), doubt, right, tuple(tolerated))


def _without_excuses(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(replace(each, severity="error") if each.needs_right_values else each for each in findings)


def _from_findings(exercise: Exercise, index: int | None, findings: Sequence[Finding]) -> Iterator[Fault]:
    for finding in distinct(findings):
        if finding.is_fault or finding.kind in (*exercise.forbid, *exercise.tolerated):
            place = f"Line {finding.line}" if finding.line else "The run failed"
            yield Fault(finding.kind, f"{place}: {finding.headline}.", index)


def _from_error(index: int | None, error: str, line: int | None) -> Fault:
    if error.startswith(NO_FUNCTION):
        return Fault("no-function", error)
    if line is None:  # an AssertionError with no line is a harness's message for the student
        return Fault("error", error.removeprefix("AssertionError: "), index)
    return Fault("error", f"Line {line} stopped the answer. {error}", index)


def _broken_rules(exercise: Exercise, index: int, case: Case, call: Call) -> Iterator[Fault]:
    for rule in (each for each in exercise.rules if each.on_edge_inputs or not case.is_edge):
        try:
            holds = rule.holds(call.trace, case.inputs)
            detail = rule.detail(call.trace, case.inputs) if isinstance(rule, CountRule) and not holds else ""
        except Exception as error:
            raise ClinicError(f"The lesson's rule `{rule.id}` failed: {type(error).__name__}: {error}") from error
        if not holds:
            yield Fault(f"rule:{rule.id}", f"{rule.message} {detail}".rstrip(), index)
