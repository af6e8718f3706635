"""The emulator's further runs of an answer that is right on the usual inputs: other GPUs, large sizes, edge inputs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cuda_clinic.exercises.assessment import Assessment, Fault, assess
from cuda_clinic.exercises.cases import Case, draw_edge_cases, draw_large_cases, draw_sampled_cases
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.lessons import LessonFolder
from cuda_clinic.exercises.limits import CountRule
from cuda_clinic.exercises.sizes import suspect_sizes, threads_of_fixed_grid
from cuda_clinic.findings import Call, Run
from cuda_clinic.runner import Job, Runner
from cuda_clinic.trace import Coverage, Probes

_NO_PICTURES = Probes(pictures=False)
_MOST_BLOCKS = 65_535  # along y and z
_AT_OUR_LIMIT = re.compile(r"^Stopped|OutOfMemory|MemoryError|MemoryAllocation|OUT_OF_MEMORY|bad_alloc")


@dataclass(frozen=True)
class EdgeRun:
    """The edge cases that count, with a call for each. `doubt` says why there are none."""

    cases: Sequence[Case] = ()
    calls: Sequence[Call] = ()
    doubt: str | None = None


@dataclass
class FurtherRuns:
    """`exercise` has its criteria's rules too, and `job` runs the usual `cases`.

    `on_tolerated` is told of each run's findings that cost only some criteria.
    """

    runner: Runner
    lesson: LessonFolder
    exercise: Exercise
    job: Job
    cases: Sequence[Case]
    seed: int
    on_tolerated: Callable[[Assessment, Sequence[Fault]], None]
    coverage: Coverage = field(default_factory=Coverage)  # of all but the edge inputs

    def add_to(self, found: Assessment) -> Assessment:
        """Try one kind after another, for as long as the answer passes."""
        for attempt in (self._other_architectures, self._past_fixed_grid, self._sampled_inputs, self._suspect_sizes):
            if found.passed:
                found = attempt(found)
        return found

    def edge_inputs(self) -> EdgeRun:
        """An answer that is merely too slow for the emulator is judged on the cases that it finished."""
        cases = draw_edge_cases(self.lesson, self.exercise, self.seed, self.job.source)
        if not cases:
            return EdgeRun()
        pictures = any(rule.on_edge_inputs and not isinstance(rule, CountRule) for rule in self.exercise.rules)
        run = self._run(self.job, cases, replace(self.job.probes, pictures=pictures))
        if not run.calls:
            return EdgeRun(doubt=f"It could not be started again for further inputs: {run.error}")
        last = len(run.calls) - 1
        if self._is_merely_slow(cases[last], run.calls[last]):
            return EdgeRun(cases[:last], run.calls[:last])
        if _is_at_our_limit(run.calls[last]) or _may_be_endless(run.calls[last]):
            return EdgeRun(doubt=f"With {_sizes(cases[last])}, it reached a limit on time or memory.")
        if run.calls[last].error or run.calls[last].findings:  # a GPU must get none that the emulator has not run
            cases = cases[: last + 1]
        if not pictures and assess(self.exercise, cases, run).faults:
            run = self._run(self.job, cases, self.job.probes)
        return EdgeRun(cases, run.calls)

    def _is_merely_slow(self, case: Case, call: Call) -> bool:
        """Where the time ran out on the host, the call is tried alone to see whether it ends."""
        if any("too much work" in finding.headline for finding in call.findings):
            return True
        if not (call.error or "").startswith("Stopped after"):
            return False
        return any(again.outputs for again in self._run(replace(self.job, is_brief=True), [case]).calls)

    def _other_architectures(self, found: Assessment) -> Assessment:
        others = (90 if self.job.architecture == 80 else 80, 120) if self.exercise.any_architecture else ()
        for other in others:
            if found.passed:
                run = self._run(replace(self.job, architecture=other), self.cases)
                found = self._add(found, run, self.cases, f"On a GPU of compute capability {other / 10}")
        return found

    def _past_fixed_grid(self, found: Assessment) -> Assessment:
        threads = threads_of_fixed_grid([call.trace for call in found.run.calls[: len(self.cases)]])
        cases = draw_large_cases(self.lesson, self.exercise, self.seed, threads + 1) if threads else []
        if not cases:
            return found
        clue = f", for a grid that stays at {threads:,} threads"
        return self._add(found, self._run(self.job, cases), cases, "With {sizes}", clue)

    def _sampled_inputs(self, found: Assessment) -> Assessment:
        if cases := draw_sampled_cases(self.lesson, self.exercise, self.seed):
            return self._add(found, self._run(replace(self.job, blocks="auto"), cases), cases, "On a large input")
        return found

    def _suspect_sizes(self, found: Assessment) -> Assessment:
        """The largest of them that the answer gets through. Meeting a limit of ours, or of a grid's, costs nothing."""
        traces = [call.trace for call in found.run.calls[: len(self.cases)]]
        dtypes = {array.dtype for case in self.cases for array in (*case.arrays(), *case.expected.values())}
        for size in suspect_sizes(self.job.source, self.exercise.language, traces, dtypes):
            if cases := draw_large_cases(self.lesson, self.exercise, self.seed, size):
                run = self._run(replace(self.job, blocks="auto", is_brief=True), cases)
                within = next((k for k, call in enumerate(run.calls) if _is_excused(call)), len(run.calls))
                more = self._add(found, run, cases[:within], "With {sizes}") if within else found
                if more.faults or within == len(cases):
                    return more
        return found

    def _run(self, job: Job, cases: Sequence[Case], probes: Probes = _NO_PICTURES) -> Run:
        invocations = tuple(case.invocation() for case in cases)
        return self.runner.execute(replace(job, invocations=invocations, probes=probes), "emulator")

    def _add(self, found: Assessment, run: Run, cases: Sequence[Case], when: str, clue: str = "") -> Assessment:
        """Add what one more run shows.

        `when` opens its messages, with the input's `{sizes}`. `clue` follows it, except in a symptom.
        """

        def opening(case: int | None, ending: str = clue) -> str:
            return when.format(sizes=_sizes(cases[case or 0])) + ending

        def told(fault: Fault) -> Fault:
            message, symptom = (f"{opening(fault.case, ending)}: {fault.message}" for ending in (clue, ""))
            return Fault(fault.reason, message, emulator_only=True, symptom=symptom)

        more = assess(self.exercise, cases, run, rules=False)
        self.coverage += coverage_of(run.calls)
        tolerated = [Fault(each.reason, f"{opening(each.case)}: {each.message}") for each in more.tolerated]
        self.on_tolerated(more, tolerated)
        if more.passed:
            return found
        stopped = next((k for k, call in enumerate(run.calls[: len(cases)]) if _is_at_our_limit(call)), None)
        if stopped is not None and not more.doubt:
            return replace(found, doubt=f"{opening(stopped)}, it reached a limit on time or memory.")
        faults = tuple(map(told, more.faults))
        doubt = more.doubt and f"{opening(min(more.right, len(cases) - 1))}: {more.doubt}"
        return replace(found, faults=faults, doubt=doubt, findings=(*found.findings, *more.findings))


def coverage_of(calls: Sequence[Call]) -> Coverage:
    return sum((call.trace.coverage for call in calls), Coverage())


def _is_at_our_limit(call: Call) -> bool:
    return bool(_AT_OUR_LIMIT.search(call.error or ""))


def _may_be_endless(call: Call) -> bool:
    """The emulator gave up on a loop with no proof that it never ends. On these inputs, it may only be long."""
    return any(finding.kind == "timeout" and "never finishes" not in finding.headline for finding in call.findings)


def _is_excused(call: Call) -> bool:
    grids = [step.launch.grid for step in call.trace.steps if step.launch]
    is_beyond_us = _may_be_endless(call) or any(finding.kind == "unsupported" for finding in call.findings)
    return is_beyond_us or _is_at_our_limit(call) or any(max(grid[1:]) > _MOST_BLOCKS for grid in grids)


def _sizes(case: Case) -> str:
    """Such as "`image` of 2 × 1,025 elements and `steps` = 3"."""
    parts = []
    for name, value in case.inputs.items():
        if isinstance(value, np.ndarray) and value.ndim:
            parts.append(f"`{name}` of {' × '.join(f'{length:,}' for length in value.shape)} elements")
        elif isinstance(value, int | np.integer):
            parts.append(f"`{name}` = {value:,}")
    return " and ".join(parts) or "a larger input"
