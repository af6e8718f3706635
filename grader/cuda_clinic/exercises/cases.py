"""The inputs, expected outputs and job for one exercise and seed. Only the job goes to a worker."""

import copy
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cuda_clinic import codec
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.compare import leaves
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.edges.draw import edge_inputs
from cuda_clinic.exercises.harness import harness_source
from cuda_clinic.exercises.lessons import HIDDEN_FILE, LessonFolder, describe_mistake, lines_in
from cuda_clinic.exercises.limits import CountRule
from cuda_clinic.exercises.sizes import written_numbers
from cuda_clinic.runner import Argument, Cpp, Invocation, Job
from cuda_clinic.runner.job import MAX_OUTPUT_BYTES
from cuda_clinic.trace import Probes


@dataclass(frozen=True)
class Case:
    inputs: dict[str, Any]
    expected: dict[str, np.ndarray]
    is_edge: bool = False
    rounding_error: dict[str, np.ndarray] = field(default_factory=dict)  # in place of `atol`, for these outputs

    def invocation(self, **how: Any) -> Invocation:
        return Invocation(tuple(map(Argument.of, self.inputs.values())), **{"refilled": self.is_edge, **how})

    def arrays(self) -> Iterator[np.ndarray]:
        """The inputs as plain arrays of numbers: each field of a record apart, and a text as its bytes."""
        return _arrays(self.inputs.values())


def _arrays(values: Iterable[Any]) -> Iterator[np.ndarray]:
    for value in values:
        if isinstance(value, str):
            yield np.frombuffer(value.encode(errors="replace"), np.uint8)
        elif isinstance(value, list | tuple) and not all(isinstance(item, int | float) for item in value):
            yield from _arrays(value)
        else:
            yield from (array for _, array in leaves("", np.asarray(value)) if array.dtype.kind in "biufc")


def draw_cases(lesson: LessonFolder, exercise: Exercise, seed: int, draw: int = 0) -> list[Case]:
    """The same seed and draw always give the same cases. Raises ClinicError for a mistake in the lesson."""
    cases = _cases(lesson, exercise, lambda: exercise.inputs(generator(exercise, seed, draw)))
    if not cases:
        raise ClinicError(f"The exercise `{exercise.id}` yields no inputs, so nothing could be proved.")
    return cases


def draw_large_cases(lesson: LessonFolder, exercise: Exercise, seed: int, size: int) -> list[Case]:
    """The cases of the exercise's `large_inputs` whose outputs a worker can send. There may be none."""
    inputs = exercise.large_inputs
    if inputs is None or size > MAX_OUTPUT_BYTES // 4:
        return []
    widest = MAX_OUTPUT_BYTES // 8  # an answer may return doubles
    for length in (size, size // 2 + 1):  # an image of two such rows still has `size` elements
        cases = _cases(lesson, exercise, partial(inputs, generator(exercise, seed, 0), length))
        fitting = [case for case in cases if all(each.size <= widest for each in case.expected.values())]
        if fitting or not cases or size > widest:
            break
    return fitting


def draw_sampled_cases(lesson: LessonFolder, exercise: Exercise, seed: int) -> list[Case]:
    inputs = exercise.sampled_inputs
    cases = _cases(lesson, exercise, lambda: inputs(generator(exercise, seed, 0))) if inputs else []
    if any(each.size > MAX_OUTPUT_BYTES // 8 for case in cases for each in case.expected.values()):
        most = f"{MAX_OUTPUT_BYTES // 8:,} elements"
        raise ClinicError(f"An output for the `sampled_inputs` of `{exercise.id}` has more than {most}.")
    return cases


def draw_edge_cases(lesson: LessonFolder, exercise: Exercise, seed: int, source: str = "") -> list[Case]:
    """The cases of the exercise's `edge_inputs`, which also hold the numbers that the answer's `source` names."""
    if (inputs := exercise.edge_inputs) is None:
        return []

    def draw() -> Iterator[Mapping[str, Any]]:
        usual = [tuple(each) for each in exercise.inputs(generator(exercise, seed, 0))]
        for call in edge_inputs(inputs, exercise.edge_count, _entropy(exercise, seed, 4), written_numbers(source)):
            if not isinstance(call, Mapping):
                raise TypeError("`edge_inputs` must return one call's arguments as a dict")
            if tuple(call) not in usual:  # an answer gets its arguments by position
                raise TypeError(f"`edge_inputs` gives ({', '.join(call)}), and `inputs` gives ({', '.join(usual[0])})")
            yield call

    return _cases(lesson, exercise, draw, are_edges=True)


def generator(exercise: Exercise, seed: int, draw: int) -> np.random.Generator:
    return np.random.default_rng(_entropy(exercise, seed, draw))


def _entropy(exercise: Exercise, seed: int, draw: int) -> list[int]:
    return [abs(seed), zlib.crc32(exercise.id.encode()), draw]


def _cases(
    lesson: LessonFolder,
    exercise: Exercise,
    draw: Callable[[], Iterable[Mapping[str, Any]]],
    are_edges: bool = False,
) -> list[Case]:
    make, source = (_make_edge_case, "edge inputs") if are_edges else (make_case, "inputs")
    try:
        return [make(exercise, copy.deepcopy(dict(inputs))) for inputs in draw()]
    except Exception as error:
        file = HIDDEN_FILE if lines_in(error, lesson.path / HIDDEN_FILE) else "exercises.py"
        mistake = describe_mistake(error, lesson.path / file)
        raise ClinicError(f"The {source} or the reference of `{exercise.id}` failed in {file}{mistake}") from error


def _by_output(exercise: Exercise, function: Callable[..., Any], inputs: dict[str, Any]) -> dict[str, np.ndarray]:
    result = function(**copy.deepcopy(inputs))
    values = [result] if len(exercise.outputs) == 1 else result
    return {name: np.asarray(value) for name, value in zip(exercise.outputs, values, strict=True)}


def _make_edge_case(exercise: Exercise, inputs: dict[str, Any]) -> Case:
    errors = _by_output(exercise, exercise.rounding_error, inputs) if exercise.rounding_error else {}
    return replace(make_case(exercise, inputs), is_edge=True, rounding_error=errors)


def make_case(exercise: Exercise, inputs: dict[str, Any]) -> Case:
    case = Case(inputs, _by_output(exercise, exercise.reference, inputs))
    if any(array.dtype.kind not in "biufcV" for array in case.expected.values()):
        raise TypeError("the reference must return arrays or numbers")
    # This raises for what cannot reach a worker.
    codec.dumps([Argument.of(value).value for value in inputs.values()], compress=False)
    return case


def make_job(lesson: LessonFolder, exercise: Exercise, source: str, invocations: Sequence[Invocation]) -> Job:
    harness = harness_source(lesson.code, exercise.harness.__name__) if exercise.harness else ""
    return Job(
        source,
        function=exercise.function,
        harness=harness,
        outputs=exercise.outputs,
        invocations=tuple(invocations),
        cpp=Cpp(declaration=exercise.cpp.strip().removesuffix(";"), gpus=exercise.gpus) if exercise.cpp else None,
        probes=Probes(counts=any(isinstance(rule, CountRule) for rule in exercise.rules)),
        files=lesson.files,
        tolerated=exercise.tolerated,
    )
