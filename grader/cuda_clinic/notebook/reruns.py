"""From a result on the screen back to the job that gave it, which the stepper runs again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Verdict, parse_magic
from cuda_clinic.exercises.cases import Case, draw_cases, draw_edge_cases, make_job
from cuda_clinic.exercises.compare import leaves
from cuda_clinic.exercises.criteria import groups_of
from cuda_clinic.exercises.trial import as_array
from cuda_clinic.findings import Run
from cuda_clinic.listing import first_file
from cuda_clinic.notebook import kernel
from cuda_clinic.runner import Job
from cuda_clinic.runner.stepping import Rerun


@contextmanager
def rerun_of(result: Run | Verdict) -> Iterator[Rerun]:
    source = first_file(result.source)
    magic = parse_magic(source) if isinstance(result, Run) else None
    with kernel.runner_for(magic.timeout if magic else None) as runner:
        yield Rerun(runner, runner.job(source) if isinstance(result, Run) else _failed_call(result))


def _failed_call(verdict: Verdict) -> Job:
    """The answer on the inputs that the verdict shows, after those that came before them. Never on hidden ones."""
    lesson = kernel.lesson()
    for group in groups_of(lesson, lesson.exercise(verdict.exercise)):
        if group.hidden:
            continue
        arguments = lesson, group.exercise, verdict.seed
        calls = _up_to(draw_cases(*arguments), verdict.inputs)
        if calls := calls or _up_to(draw_edge_cases(*arguments, verdict.source), verdict.inputs):
            return make_job(lesson, group.exercise, verdict.source, [case.invocation() for case in calls])
    raise ClinicError("The inputs of this check cannot be made again. Run the check again, and step from there.")


def _up_to(cases: Sequence[Case], shown: dict[str, np.ndarray]) -> Sequence[Case]:
    """A verdict that shows no inputs has the first case's trace."""
    for number, case in enumerate(cases, start=1):
        if all(name in case.inputs and _same(as_array(case.inputs[name]), value) for name, value in shown.items()):
            return cases[:number]
    return ()


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    pairs = zip(leaves("", first), leaves("", second), strict=False)
    return first.shape == second.shape and all(one.tobytes() == other.tobytes() for (_, one), (_, other) in pairs)
