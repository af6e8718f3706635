"""Proves that an exercise's inputs and reference can tell an answer from no answer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Case, Exercise, LessonFolder, compare, draw_cases
from cuda_clinic.exercises.cases import draw_edge_cases
from cuda_clinic.exercises.criteria import Group, groups_of


def reference_faults(lesson: LessonFolder, exercise: Exercise, seed: int) -> Iterator[str]:
    for group in groups_of(lesson, exercise):
        kind = "hidden inputs" if group.hidden else "inputs"
        place = f"on the {kind} of `{group.criteria[0].id}`, " if group.criteria else ""
        yield from (place + fault for fault in _faults(lesson, group, seed))


def _faults(lesson: LessonFolder, group: Group, seed: int) -> Iterator[str]:
    exercise = group.exercise
    try:
        cases, others = draw_cases(lesson, exercise, seed), draw_cases(lesson, exercise, seed + 1)
        edges = [draw_edge_cases(lesson, replace(exercise, edge_count=1), seed) for _ in range(2)]
    except ClinicError as error:
        yield str(error)
        return
    first, again = ([array.tobytes() for case in each for array in case.arrays()] for each in edges)
    if first != again:
        yield "one seed gives different edge inputs, so a check could not be repeated. Draw from `draw` or `draw.rng`"
    zero = [name for name in exercise.outputs if all(_zeros_fit(exercise, case, name) for case in cases)]
    for name in zero:
        if name in exercise.computed or len(zero) == len(exercise.outputs):
            yield f"zeros would satisfy the reference for `{name}`. Choose other inputs, or a smaller tolerance"
    memorised = (compare(exercise, a.expected, b.expected) is None for a, b in zip(cases, others, strict=False))
    if not zero and not group.hidden and all(memorised):
        yield "the expected values are the same on every seed, so they could be memorised. Draw the inputs from `rng`"


def _zeros_fit(exercise: Exercise, case: Case, name: str) -> bool:
    expected = case.expected[name]
    return compare(exercise, {name: expected}, {name: np.zeros_like(expected)}) is None
