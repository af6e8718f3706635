"""Finds an exercise by its id alone, and its starter in the released course."""

import difflib

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Exercise, LessonFolder, bundled, find_answers, load_lessons, read_notebook


def find_exercise(lessons: list[LessonFolder], exercise_id: str) -> tuple[LessonFolder, Exercise]:
    known = {exercise.id: (lesson, exercise) for lesson in lessons for exercise in lesson.exercises}
    if exercise_id in known:
        return known[exercise_id]
    similar = "".join(f" Did you mean `{name}`?" for name in difflib.get_close_matches(exercise_id, known, n=1))
    raise ClinicError(
        f"The course has no exercise `{exercise_id}`.{similar} An exercise's id follows `%%exercise` in its cell."
    )


def starter_of(exercise_id: str) -> tuple[LessonFolder, str]:
    """The released lesson that has the exercise, and the text of its answer cell there."""
    try:
        lesson, _ = find_exercise(load_lessons(bundled("notebooks")), exercise_id)
    except ClinicError as error:
        raise ClinicError(
            f"{error} Only the bundled lessons' starters are kept: for a lesson that your instructor wrote, "
            "copy the starter from a fresh download of its notebook."
        ) from None
    return lesson, find_answers(read_notebook(lesson.notebook), lesson).sources[exercise_id]
