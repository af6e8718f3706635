"""Notice work that answers another lesson, before it takes the place of work that answers this one."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from cuda_clinic.classroom.collect.platforms import Attempt
from cuda_clinic.classroom.collect.sources import Entry, Refused
from cuda_clinic.classroom.collect.unpacking import ANSWER_SUFFIXES
from cuda_clinic.classroom.course import Course
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder, load_lesson
from cuda_clinic.text import decode

ATTEMPTS_SAMPLED = 50


def other_exercises(entries: Iterable[Entry], lesson: LessonFolder) -> set[str]:
    """The exercises that the files name, if none of them is the lesson's."""
    named = _named_exercises(entries)
    return named if named.isdisjoint(exercise.id.lower() for exercise in lesson.exercises) else set()


def refuse_other_lesson(course: Course, lesson: LessonFolder, attempts: list[Attempt], source: str) -> None:
    """Refuse a source in which most of the recognisable work answers another lesson."""
    own = {exercise.id.lower() for exercise in lesson.exercises}
    named = [_named_exercises(entry for _, entry in attempt.files) for attempt in attempts[:ATTEMPTS_SAMPLED]]
    foreign = [ids for ids in named if ids and ids.isdisjoint(own)]
    if 2 * len(foreign) <= sum(map(bool, named)):
        return
    ((commonest, _),) = Counter(id for ids in foreign for id in sorted(ids)).most_common(1)
    other = f"another lesson, with an exercise `{commonest}`"
    for name in course.assignments():
        with suppress(ClinicError):
            load_lesson(course.folder("source", name)).exercise(commonest)
            other = name
    raise ClinicError(
        f"{source} holds answers to {other}, not to {lesson.name}. Nothing was collected. "
        "Check the download and the assignment; --replace takes it all the same."
    )


def _named_exercises(entries: Iterable[Entry]) -> set[str]:
    named: set[str] = set()
    for entry in entries:
        if entry.name.lower().endswith(ANSWER_SUFFIXES):
            with suppress(Refused):
                named.update(re.findall(r"%%exercise +([\w-]+)", decode(entry.read()).text.lower()))
    return named
