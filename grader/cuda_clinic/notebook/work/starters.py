"""Finds an exercise by its id alone, and its starter."""

import difflib
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Exercise, LessonFolder, bundled, load_lessons
from cuda_clinic.exercises.cells import STARTERS_KEY, STARTERS_VERSION

_DOWNLOAD = "Copy the starter from a fresh download of the notebook."


def find_exercise(lessons: list[LessonFolder], exercise_id: str) -> tuple[LessonFolder, Exercise]:
    known = {exercise.id: (lesson, exercise) for lesson in lessons for exercise in lesson.exercises}
    if exercise_id in known:
        return known[exercise_id]
    similar = "".join(f" Did you mean `{name}`?" for name in difflib.get_close_matches(exercise_id, known, n=1))
    raise ClinicError(
        f"The course has no exercise `{exercise_id}`.{similar} An exercise's id follows `%%exercise` in its cell."
    )


def grade_id_of(cell: NotebookNode) -> str:
    return cell.metadata.get("nbgrader", {}).get("grade_id", "")


def open_notebook(path: Path) -> NotebookNode:
    if not path.is_file():
        raise ClinicError(f"{path} does not exist. `clinic start` puts a fresh copy of a bundled lesson there.")
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        raise ClinicError(
            f"{path} is not a readable notebook, so it is unchanged. Rename it, and `clinic start` gives a fresh copy."
        ) from error


def _recorded_starters(path: Path | None) -> list[NotebookNode]:
    record = open_notebook(path).metadata.get(STARTERS_KEY) if path and path.is_file() else None
    if record is None:
        return []
    try:
        if record.version > STARTERS_VERSION:
            raise ClinicError(f"{path} was released by a newer CUDA Clinic. Upgrade this one; the file is unchanged.")
        return nbformat.v4.new_notebook(cells=record.starters).cells
    except (AttributeError, TypeError, nbformat.ValidationError) as error:
        raise ClinicError(f"The starters in the metadata of {path} are damaged. {_DOWNLOAD}") from error


def starter_of(exercise_id: str, notebook: Path | None) -> NotebookNode:
    """An answer's cell as it was released: from the student's `notebook` if that records it, or else from ours."""
    cells = [cell for cell in _recorded_starters(notebook) if grade_id_of(cell) == exercise_id]
    if cells:
        return cells[0]
    try:
        lesson, _ = find_exercise(load_lessons(bundled("notebooks")), exercise_id)
    except ClinicError as error:
        raise ClinicError(
            f"{error} If it is in a lesson that your instructor wrote, no record of its starter is here. {_DOWNLOAD}"
        ) from None
    return next(cell for cell in open_notebook(lesson.notebook).cells if grade_id_of(cell) == exercise_id)
