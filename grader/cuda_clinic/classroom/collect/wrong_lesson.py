"""Notice work for another assignment, before it takes the place of work that answers this lesson."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cuda_clinic.classroom.collect.platforms import Attempt
from cuda_clinic.classroom.collect.sources import (
    MAX_ATTEMPT_BYTES,
    MAX_ATTEMPT_FILES,
    Entry,
    Refused,
    open_inner_zip,
    open_source,
)
from cuda_clinic.classroom.collect.unpacking import ANSWER_SUFFIXES, MAX_ZIPS
from cuda_clinic.classroom.course import Course
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder, load_lesson
from cuda_clinic.text import decode

ATTEMPTS_SAMPLED = 50
ADVICE = "Nothing was collected. Check the download and the assignment; --replace takes it all the same."


def answers(named: set[str], lesson: LessonFolder) -> bool:
    """Whether one of the named exercises is the lesson's."""
    return any(exercise.id.lower() in named for exercise in lesson.exercises)


def is_foreign(named: set[str], lesson: LessonFolder) -> bool:
    """Whether exercises are named, and all are other lessons'."""
    return bool(named) and not answers(named, lesson)


def refuse_other_lesson(course: Course, lesson: LessonFolder, attempts: list[Attempt], source: str) -> None:
    """Refuse a source in which most of the recognisable work answers another lesson."""
    named = [named_exercises(attempt.entries) for attempt in attempts[:ATTEMPTS_SAMPLED]]
    foreign = [ids for ids in named if is_foreign(ids, lesson)]
    if 2 * len(foreign) <= sum(map(bool, named)):
        return
    ((commonest, _),) = Counter(id for ids in foreign for id in sorted(ids)).most_common(1)
    other = f"another lesson, with an exercise `{commonest}`"
    for name in course.assignments():
        with suppress(ClinicError):
            load_lesson(course.folder("source", name)).exercise(commonest)
            other = name
    raise ClinicError(f"{source} holds answers to {other}, not to {lesson.name}. {ADVICE}")


def refuse_displacement(course: Course, lesson: LessonFolder, attempts: Mapping[str, Attempt], source: str) -> None:
    """Refuse a source, such as a class's essays, that has no answers from most students who have handed some in.
    One or two may well have resubmitted a PDF. `attempts` are by student."""
    folders = {student: course.folder("submitted", lesson.name, student) for student in attempts}
    answered = (student for student, path in folders.items() if path.is_dir() and answers(exercises_in(path), lesson))
    sample = list(itertools.islice(answered, ATTEMPTS_SAMPLED))
    lost = sum(not answers(named_exercises(attempts[student].entries), lesson) for student in sample)
    if lost > max(2, len(sample) / 2):
        raise ClinicError(
            f"{source} holds no answer to {lesson.name} from {lost} of {len(sample)} students "
            f"whose collected work has some. {ADVICE}"
        )


def exercises_in(folder: Path) -> set[str]:
    with open_source(folder) as entries:
        return named_exercises(entries)


def named_exercises(entries: list[Entry]) -> set[str]:
    """The ids after `%%exercise` in one student's files, and in the zips among them that grading would open."""
    named = _named_in_files(entries)
    for entry in [entry for entry in entries if entry.name.lower().endswith(".zip") and not entry.refusal][:MAX_ZIPS]:
        with suppress(ClinicError), open_inner_zip(entry) as inside:
            named |= _named_in_files(inside)
    return named


def _named_in_files(entries: Iterable[Entry]) -> set[str]:
    """Reads no more than the limits on an attempt allow."""
    named: set[str] = set()
    size = 0
    for entry in [entry for entry in entries if entry.name.lower().endswith(ANSWER_SUFFIXES)][:MAX_ATTEMPT_FILES]:
        if not entry.refusal and (size := size + entry.size) <= MAX_ATTEMPT_BYTES:
            with suppress(Refused):
                named.update(re.findall(r"%%exercise +([\w-]+)", decode(entry.read()).text.lower()))
    return named
